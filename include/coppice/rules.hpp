// The rules that a program can break at compile time.
//
// Each is a template that is never defined. Using it is an error whose first line, on GCC and Clang
// alike, has both the rule and the user's own type or path, which a static_assert's cannot.
#pragma once

#include <coppice/detail/base/hide_macros.inc>

#include <algorithm>
#include <cstddef>
#include <string_view>
#include <utility>

namespace coppice {

/// A string literal as a template argument.
template <std::size_t Size>
struct fixed_string {
    constexpr fixed_string(const char (&text)[Size]) noexcept { std::copy_n(text, Size, chars); }
    constexpr explicit fixed_string(std::string_view text) noexcept {
        std::copy_n(text.data(), Size - 1, chars);
    }

    [[nodiscard]] constexpr std::string_view view() const noexcept { return {chars, Size - 1}; }

    char chars[Size]{};
};

namespace rule {

// Clang prints a string in a template argument as numbers, but letters as letters: always before
// version 15, and since then if the string is `composed` and not a literal.
template <char... Letters>
struct letters;
template <fixed_string Text, std::size_t... At>
letters<Text.chars[At]...> spell(std::index_sequence<At...>);
template <fixed_string Text>
using spelt = decltype(spell<Text>(std::make_index_sequence<Text.view().size()>{}));

#if defined(__clang__) && __clang_major__ < 15
template <fixed_string Text>
using named = spelt<Text>;
#else
template <fixed_string Text>
struct named;
#endif

template <fixed_string Text>
#if defined(__clang__)
using composed = spelt<Text>;
#else
using composed = named<Text>;
#endif

// clang-format off
template <class Message, class Address> struct the_address_does_not_accept_this_message;
template <class Actor> struct an_actor_must_declare_its_messages;
template <class Actor, class Message> struct a_message_may_be_listed_only_once;
template <class Actor, class Message> struct each_message_needs_a_public_on_handler;
template <class Actor, class Message> struct two_handlers_match_this_message_equally_well;
template <class Actor, class Message> struct the_handler_must_return_the_messages_reply_type;
template <class Actor, class Message> struct the_actor_must_list_the_message_that_it_arranges_for_itself;
template <class Actor> struct on_start_is_public_takes_an_optional_context_and_returns_void_or_a_task;
template <class Actor> struct on_drain_is_public_takes_an_optional_context_and_returns_void_or_a_task;
template <class Actor> struct on_stop_is_public_may_take_a_reason_and_context_and_returns_void_or_a_task;
template <class Awaited> struct a_handler_may_await_only_a_coppice_task_or_pending;
template <class Actor, class Message> struct an_actor_can_defer_only_messages_that_it_lists;
template <class Message> struct an_urgent_message_cannot_be_deferred;
template <class Given> struct a_background_task_is_the_result_of_calling_a_coroutine_that_returns_a_task;
template <class Message, class Reply> struct a_forwarded_message_must_have_the_askers_reply_type;
template <class Message> struct a_routers_key_function_must_give_a_hashable_key_for_each_message;
template <class Message> struct a_topics_message_must_be_copyable;

template <class Path> struct no_child_has_this_path;
template <class Path> struct a_dynamic_child_is_reached_through_start_child_not_by_path;
template <class Name> struct sibling_names_must_differ;
template <class Name> struct a_name_must_be_nonempty_with_no_slash_hash_or_bracket;
template <class Path> struct this_child_needs_constructor_arguments;
template <class Path, class Actor, class... Given> struct the_child_cannot_be_constructed_from_these_arguments;
template <class Path> struct arguments_may_be_given_only_once_per_path;
template <class Path> struct arguments_go_to_actors_not_supervisors;
template <class Path, class Argument> struct replicas_need_copyable_arguments;

template <class Name, class Option> struct not_an_option_of_a_child;
template <class Part> struct neither_a_child_nor_an_option_of_this_kind_of_supervisor;
template <class Name, class Option> struct a_childs_option_repeats_or_contradicts_another;
template <class Option> struct a_supervisors_option_repeats_or_contradicts_another;
template <class Name> struct a_significant_child_cannot_be_permanent;
template <class Name> struct a_significant_child_needs_auto_shutdown_on_its_supervisor;
template <class Name> struct a_temporary_child_cannot_have_backoff;
template <class Name> struct retry_first_start_needs_backoff;
template <class Name> struct mailbox_and_thread_options_are_for_actors_not_supervisors;
template <class Name> struct a_dynamic_child_cannot_have_replicas;
template <class... Parts> struct a_dynamic_supervisor_has_exactly_one_child_template;
template <class Name> struct a_keyed_child_is_a_transient_or_temporary_actor_of_a_dynamic_supervisor;
template <class Name> struct a_keyed_child_cannot_have_a_fresh_mailbox;
template <class Name> struct a_keyed_child_is_started_by_child_for_not_start_child;
template <class Supervisor> struct child_for_needs_a_dynamic_supervisor_whose_child_is_keyed;
// clang-format on

}  // namespace rule

namespace detail {

/// Breaks `Rule` unless `Holds`.
template <bool Holds, class Rule>
constexpr bool enforce() noexcept {
    if constexpr (!Holds) static_cast<void>(sizeof(Rule));
    return Holds;
}

}  // namespace detail
}  // namespace coppice

#include <coppice/detail/base/restore_macros.inc>
