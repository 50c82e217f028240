// Turns a tree's type into its outline.
#pragma once

#include <coppice/detail/actor/outline.hpp>
#include <coppice/detail/typed/hosted.hpp>
#include <coppice/supervisor.hpp>

#include <array>
#include <cstddef>
#include <span>
#include <string_view>

namespace coppice::detail {

template <class Supervisor>
constexpr std::span<const outline> outlines_below() noexcept;

template <class Child>
constexpr outline outline_for() noexcept {
    using type = typename Child::type;
    if constexpr (!enforce<requires { sizeof(type); },
                           rule::a_childs_type_must_be_defined_before_its_tree_is_used<
                               typename Child::label, type>>()) {
        return {.spec = {.name = Child::name}};
    } else if constexpr (supervisor_type<type>) {
        enforce<!Child::template has_option<topic::mailbox, topic::fresh_mailbox,
                                            topic::dedicated_thread>,
                rule::mailbox_and_thread_options_are_for_actors_not_supervisors<
                    typename Child::label>>();
        enforce<!Child::template has_option<topic::handler_timeout>,
                rule::a_handler_timeout_is_for_actors_not_supervisors<typename Child::label>>();
        enforce<!Child::template has_option<topic::key>,
                rule::a_keyed_child_is_a_transient_or_temporary_actor_of_a_dynamic_supervisor<
                    typename Child::label>>();
        return {.spec = Child::configure(supervisor_defaults(Child::name, type::rules.is_dynamic)),
                .rules = type::rules,
                .declared_children = &outlines_below<type>};
    } else if constexpr (enforce<actor<type>, rule::an_actor_must_declare_its_messages<type>>()) {
        outline plan{.spec = Child::configure({.name = Child::name,
                                               .type = type_name<type>,
                                               .protocol = &id_of<typename type::messages>}),
                     .needs_arguments = !constructible_actor<type>};
        if constexpr (constructible_actor<type>) plan.vtable = &hosted_with<type, false>::vtable;
        if constexpr (requires { type::obstacle_to_start(); })
            plan.spec.obstacle = &type::obstacle_to_start;
        return plan;
    } else {
        return {};
    }
}

template <class Child>
inline constexpr outline outline_of = outline_for<Child>();

template <class Supervisor, class Indexes = std::make_index_sequence<Supervisor::child_count>>
struct child_outlines;

template <class Supervisor, std::size_t... Indexes>
struct child_outlines<Supervisor, std::index_sequence<Indexes...>> {
    static constexpr std::array<outline, sizeof...(Indexes)> all{
        outline_for<child_at<Supervisor, Indexes>>()...};
};

template <class Supervisor>
constexpr std::span<const outline> outlines_below() noexcept {
    return child_outlines<Supervisor>::all;
}

}  // namespace coppice::detail
