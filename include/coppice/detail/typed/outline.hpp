// A tree type as constant data, so that plain functions can search, check and build it.
#pragma once

#include <coppice/detail/typed/hosted.hpp>
#include <coppice/supervisor.hpp>

#include <array>
#include <cstddef>
#include <span>
#include <string_view>

namespace coppice::detail {

using cell_maker = worker* (*)(kernel&, cell* parent, const child_spec&);

template <class Cell>
worker* make_cell(kernel& home, cell* parent, const child_spec& spec) {
    return new Cell(home, parent, spec);
}

struct outline {
    child_spec spec;
    supervisor_spec rules{};
    bool needs_arguments = false;
    cell_maker make = nullptr;  ///< For an actor that needs none.

    /// A function, so that a dynamic supervisor's template can be of its own type.
    std::span<const outline> (*children)() noexcept = []() noexcept {
        return std::span<const outline>{};
    };
};

template <class Supervisor>
constexpr std::span<const outline> children_of() noexcept;

template <class Child>
constexpr outline outline_for() noexcept {
    using type = typename Child::type;
    if constexpr (supervisor_type<type>) {
        enforce<!Child::template has_option<topic::mailbox, topic::fresh_mailbox,
                                            topic::dedicated_thread>,
                rule::mailbox_and_thread_options_are_for_actors_not_supervisors<
                    typename Child::label>>();
        return {.spec = Child::configure(supervisor_defaults(Child::name, type::rules.is_dynamic)),
                .rules = type::rules,
                .children = &children_of<type>};
    } else if constexpr (enforce<actor<type>, rule::an_actor_must_declare_its_messages<type>>()) {
        outline node{.spec = Child::configure({.name = Child::name,
                                               .type = type_name<type>,
                                               .protocol = type_hash<typename type::messages>}),
                     .needs_arguments = !constructible_actor<type>};
        if constexpr (constructible_actor<type>) node.make = &make_cell<hosted_with<type, false>>;
        return node;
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
constexpr std::span<const outline> children_of() noexcept {
    return child_outlines<Supervisor>::all;
}

/// How many children a static supervisor has before its declaration number `end`.
constexpr std::size_t positions_before(std::span<const outline> declared,
                                       std::size_t end) noexcept {
    std::size_t count = 0;
    for (const outline& each : declared.first(end)) count += each.spec.replicas;
    return count;
}

}  // namespace coppice::detail
