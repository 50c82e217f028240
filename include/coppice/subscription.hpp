// The typed notices behind timers, monitors and pipes, and the handle that cancels one.
#pragma once

#include <coppice/detail/base/hide_macros.inc>

#include <coppice/detail/actor/notice.hpp>
#include <coppice/detail/actor/sending.hpp>
#include <coppice/detail/actor/services.hpp>
#include <coppice/detail/base/type_name.hpp>
#include <coppice/pending.hpp>
#include <coppice/rules.hpp>

#include <type_traits>
#include <utility>

namespace coppice {

/// The default message of a monitor. A message that derives from it gets the reason too.
struct down {
    exit_reason reason{};
};

/// A timer, monitor, pipe or background task. Dropping it cancels nothing: each ends with its
/// instance.
class subscription {
public:
    subscription() noexcept = default;

    /// From one of that instance's handlers: the message is never handled, even if already queued.
    /// A task is destroyed where it waits.
    void cancel() noexcept {
        if (notice_) notice_.detach()->cancel();
    }

private:
    friend detail::backstage;
    explicit subscription(detail::ref<detail::notice> begun) noexcept : notice_(std::move(begun)) {}

    detail::ref<detail::notice> notice_;
};

namespace detail {

/// Where `actor`, which is an `Actor` or derives from it, lists `Message`.
template <class Actor, class Message>
message_index own_index(const actor_cell& actor) {
    if (*actor.spec.protocol != id_of<typename Actor::messages>) {
        return index_in(actor, id_of<Message>, type_name<Message>);
    }
    return row_for<Message, typename Actor::messages::table>::index;
}

/// A notice whose message is what `Make` returns.
template <class Actor, class Make>
class notice_from : public notice {
    static_assert(require<accepted_message<std::invoke_result_t<Make&>, typename Actor::messages>,
                          rule::the_actor_must_list_the_message_that_it_arranges_for_itself<
                              Actor, std::invoke_result_t<Make&>>>());

public:
    notice_from(actor_cell& of, Make make)
        : notice(of, own_index<Actor, std::remove_cvref_t<std::invoke_result_t<Make&>>>(of)),
          make_(std::move(make)) {}

    bool make_message(worker& me, letter& into) override {
        auto message = make_();
        into.copy_from(layout<decltype(message)>::seal(&me, type(), std::move(message)));
        return true;
    }

private:
    Make make_;
};

}  // namespace detail
}  // namespace coppice

#include <coppice/detail/base/restore_macros.inc>
