// The rarer parts of a turn: failures, asks, notices, and an instance's start and stop.
#pragma once

#include <coppice/detail/actor/notice.hpp>
#include <coppice/detail/actor/request.hpp>
#include <coppice/detail/actor/sending.hpp>
#include <coppice/detail/actor/turn.hpp>

#include <utility>

namespace coppice::detail {

// Failures.

[[COPPICE_NOINLINE]] COPPICE_INLINE void fail_on(actor_cell& actor,
                                                 const std::exception* error) noexcept {
    actor.active().fail(
        actor.thread(), exit_kind::crashed,
        error != nullptr ? error->what() : "an exception that is no std::exception");
}

/// `(co_await ...).value()` throws this when a stop ends the wait, and that is no crash.
[[COPPICE_NOINLINE]] COPPICE_INLINE void fail_on(actor_cell& actor,
                                                 const bad_result_access* error) noexcept {
    const bool is_stop = error->code() == errc::stopping &&
                         actor.active().reached() != stage::stopping &&
                         actor.status(control_lock(actor.home)).now == phase::stopping;
    if (is_stop) return actor.active().fail(actor.thread(), exit_kind::shutdown, {});
    actor.active().fail(actor.thread(), exit_kind::crashed, error->what());
}

// Messages.

/// Nobody watches a dedicated thread, so what its turn has caused so far is seen to first.
inline void react_if_dedicated(control_lock& held, const thread_context& on) noexcept {
    if (on.role != thread_role::dedicated) return;
    held.run_chores();
    held.home().host().react(held);
}

[[COPPICE_NOINLINE]] COPPICE_INLINE std::uint32_t prepare_with_cold_state(
    control_lock& held, actor_cell& actor) noexcept {
    const thread_context& on = actor.thread();
    if (sorter* const order = actor.sorting(held)) [[unlikely]] {
        const bool has_next = order->choose_next(held);
        actor.cold_if_any(held)->tidied_up_to = nullptr;
        actor.cold_if_any(held)->flow.release_senders(held);
        react_if_dedicated(held, on);
        actor.cold_if_any(held)->tidied_up_to = nullptr;
        return has_next ? 1 : 0;
    }
    if (actor.cold_if_any(held)->flow.is_at_ease(held) && on.role != thread_role::dedicated) {
        actor.cold_if_any(held)->tidied_up_to = nullptr;
        return on.budget;
    }
    const std::int64_t about_to_take = actor.box.front(held).kind == mail::notice ? 0 : 1;
    const std::int64_t until_room =
        actor.cold_if_any(held)->flow.release_senders(held, about_to_take);
    react_if_dedicated(held, on);
    actor.cold_if_any(held)->tidied_up_to = nullptr;
    return until_room < on.budget ? static_cast<std::uint32_t>(until_room) : on.budget;
}

[[COPPICE_NOINLINE]] COPPICE_INLINE void finish_message(actor_cell& actor,
                                                        envelope& message) noexcept {
    if (actor.active().is_waiting()) {
        actor.active().coroutine().message = &message;
        return;
    }
    thread_context& on = actor.thread();
    if (message.kind != mail::ask) return dispose(message, on.blocks);
    auto& ask = downcast<request>(*message.attachment);
    if (envelope* const answer = ask.answer_for_outbox()) {
        post_quietly(on, actor, *answer);
        return dispose_plain(message, on.blocks);
    }
    ask.handler_returned();
    dispose(message, on.blocks);
}

inline void serve_notice(actor_cell& actor, notice& due) noexcept {
    const auto owned = ref<notice>::adopt(&due);
    actor.active().set_activity(hook::noticing);
    if (!due.claim()) return;
    envelope* made = nullptr;
    run_users_code(actor, hook::noticing, [&] { made = due.make_message(); });
    if (made == nullptr) return;
    call_handler(actor, *made);
    finish_message(actor, *made);
}

/// Null if the ask has been withdrawn, which leaves just its place to let go of.
inline envelope* claim_ask(actor_cell& actor, request& ask) noexcept {
    actor.active().set_activity(ask.message_type());
    if (actor.active().is_overloaded() && !ask.done()) [[unlikely]]
        ask.go_through_triage();
    envelope* const message = ask.claim();
    if (message == nullptr) ask.release();
    return message;
}

[[COPPICE_NOINLINE, COPPICE_FLATTEN]] COPPICE_INLINE bool serve_special(actor_cell& actor,
                                                                        envelope& place) noexcept {
    if (place.kind == mail::notice) {
        serve_notice(actor, downcast<notice>(*place.attachment));
        return false;
    }
    const bool is_ask = place.kind == mail::ask;
    envelope* const claimed =
        is_ask ? claim_ask(actor, downcast<request>(*place.attachment)) : &place;
    if (claimed == nullptr) return false;
    envelope& message = *claimed;
    const bool is_void = is_ask ? downcast<request>(*message.attachment).done()
                                : message.generation != actor.generation();
    if (is_void) {
        actor.active().set_activity(message.index);
        {
            control_lock held(actor.home);
            actor.box.count_taken();
            actor.count_undelivered(held, message.index,
                                    is_ask ? loss::expired : loss::instance_ended);
        }
        dispose(message, actor.thread().blocks);
        return false;
    }
    actor.box.count_taken();
    call_handler(actor, message);
    finish_message(actor, message);
    return true;
}

// The life of an instance.

/// Tells the holders of the lock that the instance ends, and leaves why in its thread's `verdict`.
[[COPPICE_NOINLINE, COPPICE_FLATTEN]] inline void announce_stop(control_lock& lent,
                                                                actor_cell& actor) noexcept {
    lent.reclaim(actor.thread());
    if (!actor.thread().out.empty()) actor.thread().deliver_outbox(lent);
    actor.begin_stop(lent);
    lent.run_chores();
    // If the stop takes long, a pool's watcher sees to what it has caused so far.
    actor.thread().role == thread_role::pooled ? lent.lend() : lent.leave();
    actor.active().set_activity(hook::stopping);
    actor.active().fire_stop_token();
}

[[COPPICE_NOINLINE, COPPICE_FLATTEN]] inline progress end_instance(actor_cell& actor) noexcept {
    activation& mine = actor.active();
    const thread_context& on = actor.thread();
    const bool has_hook_crashed = mine.reached() == stage::stopping && mine.has_failed() &&
                                  on.stop_hook_verdict == exit_kind::crashed;
    // Nobody watches a lone thread, and a watcher may miss a short limit. So a late stop hook is
    // reported here, under its own label.
    if (has_hook_crashed || on.role == thread_role::lone || actor.spec.stop_timeout < long_limit) {
        control_lock held(actor.home);
        actor.check_deadline(held);
        if (has_hook_crashed) {
            held.report(actor, event_kind::crashed, actor.label(hook::stopping),
                        on.stop_hook_verdict.text);
        }
    }
    mine.set_activity(hook::destructing);
    mine.end_tasks();
    if (mine.reached() != stage::absent) actor.vtable.destruct(actor);
    mine.drop_stop_token();
    mine.enter(stage::absent);
    return progress::ended;
}

/// As in OTP, an instance that did not start gets no stop hook.
inline progress end_unstarted(control_lock& lent, actor_cell& actor) noexcept {
    announce_stop(lent, actor);
    return end_instance(actor);
}

inline void resume_handler(actor_cell& actor, orders given) noexcept {
    activation& mine = actor.active();
    if (given.stop) [[unlikely]] {
        mine.note_refusal();
        mine.fire_stop_token();
    }
    run_users_code(actor, mine.activity(), [&] { mine.resume(actor.thread(), given.abandon); });
    if (envelope* const message = std::exchange(mine.coroutine().message, nullptr)) {
        finish_message(actor, *message);
    }
}

[[COPPICE_NOINLINE]] COPPICE_INLINE progress advance(control_lock& lent, actor_cell& actor,
                                                     orders given) noexcept {
    activation& mine = actor.active();
    const actor_vtable& type = actor.vtable;
    if (mine.reached() == stage::absent) {
        if (!given.stop) run_users_code(actor, hook::constructing, [&] { type.construct(actor); });
        if (given.stop || mine.has_failed()) return end_unstarted(lent, actor);
        mine.enter(stage::starting);
        run_users_code(actor, hook::starting, [&] { type.call_start_hook(actor); });
    } else if (given.resume) {
        resume_handler(actor, given);
    }
    if (mine.is_waiting()) return progress::waits;

    exit_reason& verdict = actor.thread().verdict;
    if (mine.reached() == stage::starting) {
        if (mine.has_failed()) return end_unstarted(lent, actor);
        mine.enter(stage::serving);
        return progress::started;
    }
    if (mine.reached() == stage::stopping) {
        std::swap(verdict, mine.coroutine().reason);
        return end_instance(actor);
    }
    if (!mine.has_failed() && !mine.quits() && !given.stop) return progress::none;
    announce_stop(lent, actor);
    mine.enter(stage::stopping);
    run_users_code(actor, hook::stopping, [&] { type.call_stop_hook(actor, verdict); });
    return mine.is_waiting() ? progress::waits : end_instance(actor);
}

[[COPPICE_NOINLINE, COPPICE_FLATTEN]] COPPICE_INLINE void take_lifecycle_turn(
    control_lock& held, actor_cell& actor, thread_context& on) noexcept {
    const orders given = actor.take_orders(held);
    react_if_dedicated(held, on);
    held.lend();
    const progress made = advance(held, actor, given);
    held.reclaim(on);
    actor.end_turn(held, on, made);
}

}  // namespace coppice::detail
