// Awaits, sleeps, monitors and stop tokens.
#pragma once

#include <coppice/detail/actor/sending.hpp>
#include <coppice/detail/actor/services.hpp>
#include <coppice/detail/base/text.hpp>

#include <stdexcept>
#include <utility>

namespace coppice::detail {

COPPICE_INLINE bool await(actor_cell& actor, frame awaiting, operation* wait) {
    // A handler that goes on waiting when it is told to stop is in a loop, and is destroyed. A loop
    // that is paced by a sleep would do harm soonest.
    constexpr std::uint32_t max_refusals = 19;
    const std::uint32_t weight = wait != nullptr && wait->needs == need::time ? 10 : 1;
    coroutine_state& frames = actor.active().coroutine();
    if (frames.is_in_task) [[unlikely]]
        return frames.tasks->await(awaiting, wait);
    if (wait != nullptr && wait->needs == need::reply && &wait->home() == &actor.home &&
        actor.active().may_ask_quickly() && !actor.thread().is_far[wait->subject->route()] &&
        !actor.thread().should_yield()) {
        if (!wait->done()) {
            frames.unlisted = wait;
            frames.waiting = awaiting;
            actor.thread().set_yield(true);
            return true;
        }
        if (wait->status() != errc::stopping && actor.thread().shard == no_shard) return false;
    }
    ref<operation> stand_in;
    if (wait != nullptr && &wait->home() != &actor.home) [[unlikely]] {
        stand_in = make_ref<valued<void>>(actor, need::nothing);
        stand_in->is_open_ended = wait->is_open_ended;
        stand_in->tie_to(*std::exchange(wait, stand_in.get()));
    }
    bool is_stopping = false;
    {
        control_lock held(actor.home, narrowly{});
        if (held.is_narrow() && (wait == nullptr || !actor.can_wait_nearby(held, *wait)))
            held.widen();
        if (!actor.refuses_waits(held)) {
            if (wait == nullptr || wait->done()) return false;
            actor.wait_on(held, *wait);
            actor.cut_turn_short(held);
            frames.waiting = awaiting;
            return true;
        }
        if (wait != nullptr) wait->complete(held, errc::stopping);
        is_stopping = actor.status(held).now == phase::stopping;
    }
    actor.active().note_refusal();
    // A handler that is told `stopping` finds its token fired.
    if (is_stopping) actor.active().fire_stop_token();
    return (frames.refusals += weight) > max_refusals;
}

[[COPPICE_NOINLINE]] COPPICE_INLINE message_index index_in(const actor_cell& actor,
                                                           const type_id& type,
                                                           std::string_view name) {
    for (message_index at = 0; at < actor.vtable.message_count; ++at) {
        if (*actor.vtable.messages[at].id == type) return at;
    }
    std::string complaint;
    append(complaint, {"a context was given the `this` of another kind of actor: ", actor.spec.type,
                       " does not list ", name});
    throw_or_abort(std::logic_error(complaint));
}

[[COPPICE_COLD]] COPPICE_INLINE std::stop_token stop_token_of(actor_cell& actor) {
    std::stop_source& own = actor.active().stop_source();
    if (own.stop_possible()) return own.get_token();
    std::stop_source made;
    bool is_running = false;
    {
        control_lock held(actor.home);
        is_running = actor.fire_at_stop(held, made);
    }
    own = std::move(made);
    if (!is_running) actor.active().fire_stop_token();
    return own.get_token();
}

COPPICE_INLINE std::uint64_t random_for(actor_cell& actor) noexcept {
    return control_lock(actor.home).random();
}

COPPICE_INLINE void report_stuck(actor_cell& actor, std::string_view why) noexcept {
    control_lock(actor.home).report(actor, event_kind::stuck, {}, why);
}

COPPICE_INLINE ref<operation> begin_sleep(actor_cell& actor, duration delay) {
    ref<operation> wait = make_operation<valued<void>>(own_slow_sends, actor, need::time);
    wait->is_open_ended = delay == forever;
    const time_point due = later(actor.home.now(), delay);
    control_lock held(actor.home);
    // Were it piped, a timer would let the mail that was kept overtake it.
    const bool is_early = delay == duration::zero() && actor.status(held).now == phase::starting;
    is_early ? wait->complete(held, success) : wait->expire_at(held, due, success);
    return wait;
}

COPPICE_INLINE void begin_wait_for_callback(request& wait, duration timeout) {
    actor_cell& actor = actor_cell::of(*wait.subject);
    const time_point due = later(actor.home.now(), timeout);
    control_lock held(actor.home);
    actor.cold(held);
    wait.expire_at(held, due, errc::timeout);
    wait.set_asker(held, actor, actor.refuses_waits(held));
}

COPPICE_INLINE ref<valued<exit_reason>> begin_monitor(node& peer) {
    ref<valued<exit_reason>> exit =
        make_operation<valued<exit_reason>>(own_slow_sends, peer, need::exit);
    control_lock held(peer.home);
    peer.watch_exit(held, *exit);
    return exit;
}

}  // namespace coppice::detail
