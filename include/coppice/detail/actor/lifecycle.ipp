// How an actor's instances start and stop, as the holders of the lock see it.
#pragma once

#include <coppice/detail/actor/actor_cell.hpp>
#include <coppice/detail/actor/request.hpp>
#include <coppice/detail/control/supervisor_node.hpp>

#include <utility>

namespace coppice::detail {

// What is done to it.

[[COPPICE_FLATTEN]] COPPICE_INLINE void actor_cell::start(control_lock& held) noexcept {
    if (spec.fresh_mailbox && generation_ != 0) empty_mailbox(held, loss::fresh_mailbox);
    begin_start(held);
    if (!has_chores(held)) schedule(held, true);
}

[[COPPICE_COLD]] COPPICE_INLINE void actor_cell::chores_ended(control_lock& held) noexcept {
    reconsider(held);
}

void actor_cell::stop(control_lock& held, bool for_good) noexcept {
    if (status(held).now != phase::down) ends_for_good_ |= for_good;
    if (!status(held).is_active()) return;
    interrupt(held);
    if (for_good && status(held).drain == drain_stage::sealed) [[unlikely]]
        finish_drain(held);
    if (thread_ == nullptr) return reconsider(held);
    cut_turn_short(held);
    thread_->hook_began = end_of_time;
    status(held).is_out_of_time ? overdue(held) : arm_deadline(held);
    // Its handler may be blocked until its stop token fires.
    if (!held.stop_requests().empty()) home.host().hurry_stop_requests(held);
}

void actor_cell::crash(control_lock& held, std::string_view why) noexcept {
    if (!status(held).is_active()) return;
    is_imposed_ = true;
    keep_exit_text(held, why);
    stop(held, false);
}

[[COPPICE_COLD]] COPPICE_INLINE void actor_cell::crash_and_discard(control_lock& held,
                                                                   std::string_view why) noexcept {
    if (status(held).now == phase::down) return empty_mailbox(held, loss::overrun);
    discards_mail_ = true;
    crash(held, why);
}

/// If the drain itself is stopping it, it refuses what it could not handle, and counts as idle.
[[COPPICE_NOINLINE]] COPPICE_INLINE void actor_cell::finish_drain(control_lock& held) noexcept {
    if (!parent->is_finishing(held)) return;
    set_gate(held, gate::nobody);
    enter_drain_stage(held, drain_stage::finished);
}

COPPICE_INLINE void actor_cell::retired(control_lock& held) noexcept {
    cold_if_any(held)->flow.bequeath(held);
}

/// The instance is going to end, and so does all that it began.
COPPICE_INLINE void actor_cell::interrupt(control_lock& held) noexcept {
    is_plain_ = false;
    enter_phase(held, phase::stopping);
    cancel_waits(held);
    actor_cold* const mine = cold_if_any(held);
    if (mine != nullptr && mine->stop.source.stop_possible())
        held.stop_requests().push_back(mine->stop);
}

// Its deadlines.

[[COPPICE_COLD]] void actor_cell::overdue(control_lock& held) noexcept {
    const bool is_starting = status(held).now == phase::starting;
    if (thread_ != nullptr) {
        held.report(*this, event_kind::stuck, label(activation_.activity()),
                    is_starting ? "still running at the start deadline"
                                : "still running at the stop deadline");
    }
    if (is_starting) return crash(held, "the start deadline passed");
    run_out_of_time(held);
    reconsider(held);
}

/// A pool's watcher notes when it first sees a start or stop, which spares the quick ones the
/// clock. That is late by a tick, so a short limit is timed from here.
COPPICE_INLINE void actor_cell::start_clock(shard_lock& held) noexcept {
    thread_->hook_began = end_of_time;
    if (thread_->role == thread_role::pooled && time_limit(held) >= long_limit) return;
    if (thread_->role == thread_role::dedicated) return arm_deadline(held);
    thread_->hook_began = home.now();
}

[[COPPICE_COLD]] COPPICE_INLINE void actor_cell::check_on(control_lock& held,
                                                          time_point now) noexcept {
    if (actor_cold* const mine = cold_if_any(held)) mine->flow.release_senders(held);
    if (status(held).now == phase::running) return;
    if (now < thread_->hook_began) thread_->hook_began = now;
    check_deadline(held);
}

// The locked parts of its turns.

COPPICE_INLINE orders actor_cell::take_orders(control_lock& held) noexcept {
    const node_status& mine = status(held);
    const orders given{.resume = std::exchange(is_suspended_, false),
                       .stop = mine.now == phase::stopping,
                       .abandon = mine.is_out_of_time && is_in_stop_hook_};
    if (mine.now != phase::running) start_clock(held);
    if (given.abandon) [[unlikely]] {
        cancel_waits(held);
        held.report(*this, event_kind::stuck, label(hook::stopping),
                    "abandoned at the stop deadline");
    }
    return given;
}

[[COPPICE_FLATTEN]] COPPICE_INLINE void actor_cell::begin_stop(control_lock& held) noexcept {
    check_deadline(held);
    exit_reason& verdict = thread_->verdict;
    const bool has_failed = activation_.has_failed();
    const bool has_started = status(held).has_started;
    if (is_imposed_) {
        is_imposed_ = false;
        const bool has_own_crash = has_failed && verdict == exit_kind::crashed && has_started;
        if (!has_own_crash) assign(verdict, exit_kind::crashed, exit_text(held));
    } else if (!has_failed) {
        assign(verdict, activation_.quits() ? exit_kind::normal : exit_kind::shutdown);
    }
    is_crashing_ = verdict == exit_kind::crashed;
    const event_kind failure = has_started ? event_kind::crashed : event_kind::start_failed;
    if (is_crashing_ && held.reports(failure)) {
        held.report(*this, failure, has_failed ? label(activation_.activity()) : "", verdict.text);
    }
    if (is_crashing_ && has_debts_) keep_exit_text(held, verdict.text);
    if (status(held).now != phase::stopping) {
        const bool may_return = spec.make_key_table != nullptr && verdict == exit_kind::normal;
        ends_for_good_ = has_started && !may_return && !is_due_restart(spec.restart, verdict.kind);
        interrupt(held);
        start_clock(held);
    }
    is_in_stop_hook_ = true;
    // Its own thread fires its token next.
    if (actor_cold* const mine = cold_if_any(held)) {
        list<stop_request>::remove(mine->stop);
        mine->stop.source = std::stop_source(std::nostopstate);
    }
}

[[COPPICE_NOINLINE, COPPICE_FLATTEN]] COPPICE_INLINE void actor_cell::end_eventful_turn(
    control_lock& held, progress made) noexcept {
    if (made == progress::waits) list_wait(held);
    if (actor_cold* const mine = cold_if_any(held); mine != nullptr && !mine->flow.is_at_ease(held))
        mine->flow.end_turn(held);
    if (sorter* const order = sorting(held)) [[unlikely]]
        order->end_turn(held);
    if (status(held).now != phase::running) check_deadline(held);
    thread_context& on = *std::exchange(thread_, nullptr);
    const time_point hook_began = std::exchange(on.hook_began, end_of_time);
    if (made == progress::ended) return end_instance(held, on.verdict);
    if (made == progress::started && status(held).now == phase::starting) {
        announce_start(held);
        if (activation_.quits()) return stop(held, false);
        // A pause from before now holds it back only from here on, which may close a cycle.
        if (is_paused(held)) mark_wait(held);
        if (status(held).drain == drain_stage::sealed) call_drain_hook(held);
    } else if (made == progress::started) {
        if (!is_imposed_) count_as_started(held);
    } else if (made == progress::waits) {
        suspend(held, hook_began);
    }
    is_plain_ = is_serving(held) && cold_if_any(held) == nullptr && admits() == gate::anyone;
    reconsider(held);
}

COPPICE_INLINE void actor_cell::list_wait(control_lock& held) noexcept {
    coroutine_state& frames = activation_.coroutine();
    operation* const wait = std::exchange(frames.unlisted, nullptr);
    if (wait == nullptr || wait->done()) return;
    if (!refuses_waits(held)) return wait_on(held, *wait);
    ++frames.refusals;
    wait->complete(held, errc::stopping);
}

COPPICE_INLINE void actor_cell::suspend(control_lock& held, time_point hook_began) noexcept {
    is_suspended_ = true;
    if (status(held).now != phase::running) arm_deadline(held, hook_began);
    if (awaited_ == nullptr || !awaited_->is_open_ended) return;
    // That wait is idle, but the ask that it serves may not be.
    const envelope* const served = activation_.coroutine().message;
    if (served != nullptr && served->kind == mail::ask)
        downcast<request>(*served->attachment).owe(held);
}

COPPICE_INLINE void actor_cell::end_instance(control_lock& held,
                                             const exit_reason& reason) noexcept {
    COPPICE_ASSERT(awaited_ == nullptr);
    cancel_waits(held);
    if (sorter* const order = sorting(held)) [[unlikely]]
        order->give_back(held, false);
    if (spec.make_key_table != nullptr) [[unlikely]]
        returns_ = reason == exit_kind::normal && is_wanted_again(held);
    ++generation_;
    if (discards_mail_) [[unlikely]]
        empty_mailbox(held, loss::overrun);
    if (actor_cold* const mine = cold_if_any(held)) {
        mine->last_early = nullptr;
        mine->early_messages = 0;
        mine->notices = {};
    }
    is_in_stop_hook_ = is_crashing_ = ends_for_good_ = false;
    discards_mail_ = has_debts_ = has_heard_of_drain_ = false;
    if (status(held).drain == drain_stage::finished) [[unlikely]]
        enter_drain_stage(held, drain_stage::sealed);
    announce_end(held, reason);
}

}  // namespace coppice::detail
