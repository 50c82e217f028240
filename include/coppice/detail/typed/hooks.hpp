// Calls an actor's hooks and handlers, in whichever of their forms it has them.
#pragma once

#include <coppice/context.hpp>
#include <coppice/detail/typed/dispatch.hpp>
#include <coppice/rules.hpp>

#include <type_traits>
#include <utility>

namespace coppice::detail {

template <class Returned>
concept hook_result = std::is_void_v<Returned> || std::is_same_v<Returned, task<>>;

/// To find a member by name whatever its signature: beside these, the name is ambiguous.
struct hook_names {
    void on_start();
    void on_drain();
    void on_stop();
};
template <class Actor>
struct beside_hook_names : Actor, hook_names {};

template <class Actor>
concept names_start_hook =
    (std::is_final_v<Actor> && requires { &Actor::on_start; }) ||
    (!std::is_final_v<Actor> && !requires { &beside_hook_names<Actor>::on_start; });
template <class Actor>
concept names_stop_hook =
    (std::is_final_v<Actor> && requires { &Actor::on_stop; }) ||
    (!std::is_final_v<Actor> && !requires { &beside_hook_names<Actor>::on_stop; });

template <class Actor>
concept names_drain_hook =
    (std::is_final_v<Actor> && requires { &Actor::on_drain; }) ||
    (!std::is_final_v<Actor> && !requires { &beside_hook_names<Actor>::on_drain; });

template <class Actor, class... Arguments>
concept drains_with = requires(Actor& self, Arguments... arguments) {
    { self.on_drain(arguments...) } -> hook_result;
};

template <class Actor, class... Arguments>
concept starts_with = requires(Actor& self, Arguments... arguments) {
    { self.on_start(arguments...) } -> hook_result;
};

template <class Actor, class... Arguments>
concept stops_with = requires(Actor& self, Arguments... arguments) {
    { self.on_stop(arguments...) } -> hook_result;
};

// Each of these three returns what the hook does, and does nothing if there is none.

template <class Actor>
auto call_on_start([[maybe_unused]] Actor& self, [[maybe_unused]] context& its) {
    if constexpr (starts_with<Actor, context&>) {
        return self.on_start(its);
    } else if constexpr (starts_with<Actor>) {
        return self.on_start();
    } else {
        enforce<
            !names_start_hook<Actor>,
            rule::on_start_is_public_takes_an_optional_context_and_returns_void_or_a_task<Actor>>();
    }
}

template <class Actor>
auto call_on_drain([[maybe_unused]] Actor& self, [[maybe_unused]] context& its) {
    if constexpr (drains_with<Actor, context&>) {
        return self.on_drain(its);
    } else if constexpr (drains_with<Actor>) {
        return self.on_drain();
    } else {
        enforce<
            !names_drain_hook<Actor>,
            rule::on_drain_is_public_takes_an_optional_context_and_returns_void_or_a_task<Actor>>();
    }
}

template <class Actor>
auto call_on_stop([[maybe_unused]] Actor& self, [[maybe_unused]] const exit_reason& reason,
                  [[maybe_unused]] context& its) {
    if constexpr (stops_with<Actor, const exit_reason&, context&>) {
        return self.on_stop(reason, its);
    } else if constexpr (stops_with<Actor, const exit_reason&>) {
        return self.on_stop(reason);
    } else if constexpr (stops_with<Actor, context&>) {
        return self.on_stop(its);
    } else if constexpr (stops_with<Actor>) {
        return self.on_stop();
    } else {
        enforce<!names_stop_hook<Actor>,
                rule::on_stop_is_public_may_take_a_reason_and_context_and_returns_void_or_a_task<
                    Actor>>();
    }
}

/// `rest` is the `reply_to`, if the handler takes one.
template <class Actor, class Message, class... Rest>
decltype(auto) call_on(Actor& self, [[maybe_unused]] context& its, Message& message,
                       Rest&&... rest) {
    using choice = handler_choice<Actor, Message>;
    using argument = typename choice::template argument<>;
    if constexpr (choice::takes_context) {
        return self.on(static_cast<argument>(message), std::forward<Rest>(rest)..., its);
    } else {
        return self.on(static_cast<argument>(message), std::forward<Rest>(rest)...);
    }
}

}  // namespace coppice::detail
