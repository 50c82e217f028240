// A supervisor's own life, and what it charges for a child's restart.
#pragma once

#include <coppice/detail/base/attempt.hpp>
#include <coppice/detail/base/downcast.hpp>
#include <coppice/detail/base/text.hpp>
#include <coppice/detail/control/kernel.hpp>
#include <coppice/detail/control/node_record.hpp>
#include <coppice/detail/control/path.hpp>
#include <coppice/detail/control/supervisor_node.hpp>

#include <utility>

namespace coppice::detail {

/// Appends "db: connection refused".
[[gnu::noinline]] inline void blame(std::string& text, const node& child, const exit_reason& exit) {
    append_name(text, child);
    append(text, {": ", exit.text.empty() ? to_string(exit.kind) : exit.text});
}

// Its own life.

COPPICE_INLINE void supervisor_node::start(control_lock& held) noexcept {
    begin_start(held);
    if (spec.start_timeout != forever) arm_deadline(held);
    window_.clear();
    is_for_good_ = false;
    start_children(held);
    queue_step(held);
}

COPPICE_INLINE void supervisor_node::stop(control_lock& held, bool for_good) noexcept {
    if (status(held).is_active()) {
        assign(reason_, exit_kind::shutdown);
        return begin_stop(held, for_good);
    }
    if (status(held).now == phase::down || !for_good || std::exchange(is_for_good_, true)) return;
    stop_children(held);
    queue_step(held);
}

[[gnu::cold]] COPPICE_INLINE void supervisor_node::crash(control_lock& held,
                                                         std::string_view why) noexcept {
    if (!status(held).is_active()) return;
    const bool has_started = status(held).has_started;
    held.report(*this, has_started ? event_kind::crashed : event_kind::start_failed, {}, why);
    assign(reason_, exit_kind::crashed, why);
    end_by_itself(held);
}

[[gnu::cold]] COPPICE_INLINE void supervisor_node::overdue(control_lock& held) noexcept {
    if (status(held).now == phase::starting) return crash(held, "the start deadline passed");
    held.report(*this, event_kind::stuck, {}, "its children have no more time to stop");
    run_out_of_time(held);
    status_changed(held, false);
}

[[gnu::noinline]] COPPICE_INLINE void supervisor_node::end_cleanly(control_lock& held) noexcept {
    assign(reason_, exit_kind::normal);
    end_by_itself(held);
}

[[gnu::cold, gnu::noinline]] COPPICE_INLINE void supervisor_node::fail_start(
    control_lock& held, const node& child, const exit_reason& exit) noexcept {
    assign(reason_, exit_kind::crashed);
    attempt([&] { blame(reason_.text, child, exit); });
    end_by_itself(held);
}

/// It ends for the reason that has just been set.
[[gnu::noinline]] COPPICE_INLINE void supervisor_node::end_by_itself(control_lock& held) noexcept {
    if (status(held).has_started)
        return begin_stop(held, !is_due_restart(spec.restart, reason_.kind));
    reason_.kind = exit_kind::crashed;
    // Whether a failed start is retried is for the ancestors to say.
    begin_stop(held, !is_static_child() && spec.restart == restart_type::temporary);
}

[[gnu::noinline]] COPPICE_INLINE void supervisor_node::begin_stop(control_lock& held,
                                                                  bool for_good) noexcept {
    enter_phase(held, phase::stopping);
    if (spec.stop_timeout != forever) arm_deadline(held);
    is_for_good_ = for_good;
    stop_children(held);
    queue_step(held);
}

COPPICE_INLINE bool supervisor_node::stops_for_good(const control_lock& held) const noexcept {
    return status(held).now == phase::stopping && is_for_good_;
}

COPPICE_INLINE cold_state* supervisor_node::make_cold() { return new cold_state(*this); }

// Its two chores.

COPPICE_INLINE void supervisor_node::queue_step(control_lock& held) noexcept { held.queue(step_); }

[[gnu::noinline]] COPPICE_INLINE void supervisor_node::step(control_lock& held) noexcept {
    review_idleness(held);
    if (cold_if_any(held) != nullptr) [[unlikely]]
        enforce_deadline(held);
    if (!is_settled(held)) return;
    if (is_counted_unsettled_) [[unlikely]] {
        is_counted_unsettled_ = false;
        parent->count_unsettled_child(held, false);
    }
    decide(held);
}

[[gnu::noinline]] COPPICE_INLINE void supervisor_node::sweep_now(control_lock& held) noexcept {
    if (visit_children(held)) return;
    is_sweeping_ = true;
    held.postpone(sweep_);
}

COPPICE_INLINE void supervisor_node::queue_sweep(control_lock& held) noexcept {
    is_sweeping_ = true;
    held.queue(sweep_);
}

[[gnu::cold]] COPPICE_INLINE void supervisor_node::resume_sweep(control_lock& held) noexcept {
    if (!visit_children(held)) return held.postpone(sweep_);
    is_sweeping_ = false;
    queue_step(held);
}

/// Its parent makes no decision until the change has reached the bottom. So no child starts beside
/// a mailbox that is yet to open, and no end is announced above one that is yet to close.
COPPICE_INLINE void supervisor_node::status_changed(control_lock& held, bool of_openness) noexcept {
    pass_down(held, of_openness);
    if (is_settled(held) || std::exchange(is_counted_unsettled_, true)) return;
    parent->count_unsettled_child(held, true);
}

[[gnu::noinline]] COPPICE_INLINE void supervisor_node::count_unsettled_child(
    control_lock& held, bool is_unsettled) noexcept {
    const bool has_crossed_zero =
        is_unsettled ? unsettled_children_++ == 0 : --unsettled_children_ == 0;
    if (has_crossed_zero) queue_step(held);
}

// Drains.

COPPICE_INLINE void supervisor_node::begin_drain(control_lock& held) noexcept {
    if (drains_++ == 0) own_drain_ = drain_stage::marked;
    inherit(held);
}

COPPICE_INLINE void supervisor_node::seal(control_lock& held) noexcept {
    own_drain_ = drain_stage::sealed;
    inherit(held);
}

COPPICE_INLINE void supervisor_node::end_drain(control_lock& held) noexcept {
    if (--drains_ == 0) own_drain_ = drain_stage::none;
    // The reaper may be at work on a retired tree, which must then get no more chores.
    if (!status(held).is_retired) inherit(held);
}

COPPICE_INLINE void supervisor_node::count_busy_child(control_lock& held, bool is_busy) noexcept {
    const bool has_crossed_zero = is_busy ? busy_children_++ == 0 : --busy_children_ == 0;
    if (has_crossed_zero) queue_step(held);
}

COPPICE_INLINE bool supervisor_node::is_idle(const shard_lock& held) const noexcept {
    const node_status& mine = status(held);
    return busy_children_ == 0 && unsettled_children_ == 0 &&
           (mine.now == phase::running || !mine.is_open);
}

// Restarts.

COPPICE_INLINE void supervisor_node::child_started(control_lock& held, node& child) noexcept {
    child.record(held).is_first_start = false;
    if (child.spec.backoff.enabled()) child.cold_if_any(held)->backoff.started_at = home.now();
}

COPPICE_INLINE bool supervisor_node::charge(control_lock& held, node& child,
                                            const exit_reason& exit) noexcept {
    const bool is_paid = child.spec.backoff.enabled()
                             ? back_off(held, child)
                             : window_.admit(home.now(), rules.max_restarts, rules.period);
    if (!is_paid) [[unlikely]] {
        give_up(held, child, exit);
        return false;
    }
    ++child.record(held).restarts;
    ++held.totals().restarts;
    return true;
}

[[gnu::noinline]] COPPICE_INLINE bool supervisor_node::back_off(control_lock& held,
                                                                node& child) noexcept {
    const backoff_spec& pace = child.spec.backoff;
    cold_state& cold = *child.cold_if_any(held);
    backoff_history& history = cold.backoff;
    const time_point now = home.now();
    if (child.status(held).has_started && now - history.started_at >= pace.max)
        history.failures = 0;
    const duration delay = backoff_delay(pace, history.failures, held.random());
    if (history.failures < UINT32_MAX) ++history.failures;
    if (history.failures == pace.give_up_after) return false;
    held.timers().arm(cold, later(now, delay));
    return true;
}

[[gnu::noinline]] COPPICE_INLINE void supervisor_node::give_up(control_lock& held, node& child,
                                                               const exit_reason& exit) noexcept {
    assign(reason_, exit_kind::gave_up);
    attempt([&] {
        std::string& why = reason_.text;
        why.reserve(56 + child.spec.name.size() + exit.text.size());
        if (child.spec.backoff.enabled()) {
            append(why, {decimal(child.spec.backoff.give_up_after),
                         " failures in a row, the last for "});
        } else {
            const auto period =
                static_cast<std::uint64_t>(rules.period / std::chrono::milliseconds{1});
            append(why, {"more than ", decimal(rules.max_restarts), " restarts in ",
                         decimal(period), " ms, the last for "});
        }
        blame(why, child, exit);
    });
    held.report(*this, event_kind::gave_up, {}, reason_.text);
    if (!child.spec.is_supervisor) downcast<leaf_node>(child).empty_mailbox(held, loss::gave_up);
    end_by_itself(held);
}

// What others see of it.

COPPICE_INLINE wait_edge supervisor_node::blocker(const shard_lock& held) const noexcept {
    const node_status& mine = status(held);
    if (mine.now == phase::down)
        return {mine.is_open ? parent->start_blocker(held, *this) : nullptr};
    return {mine.now != phase::running ? awaited_child(held) : nullptr};
}

[[gnu::cold]] COPPICE_INLINE void supervisor_node::describe(control_lock& held,
                                                            node_record& into) const {
    into.restarts_left = rules.max_restarts - window_.recent(home.now(), rules.period);
    if (!status(held).is_active()) into.reason = reason_.text;
    into.add_blocker(blocker(held).to);
}

}  // namespace coppice::detail
