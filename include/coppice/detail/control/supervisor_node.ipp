// A supervisor's own life, and what it charges for a child's restart.
#pragma once

#include <coppice/detail/base/attempt.hpp>
#include <coppice/detail/base/downcast.hpp>
#include <coppice/detail/base/text.hpp>
#include <coppice/detail/control/kernel.hpp>
#include <coppice/detail/control/node_record.hpp>
#include <coppice/detail/control/path.hpp>
#include <coppice/detail/control/supervisor_node.hpp>
#include <coppice/detail/control/tree_drain.hpp>

#include <utility>

namespace coppice::detail {

/// Appends "db: connection refused".
[[COPPICE_NOINLINE]] inline void blame(std::string& text, const node& child,
                                       const exit_reason& exit) {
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
        if (parent->finishing_ != nullptr && finishing_ == nullptr)
            set_finishing(held, parent->finishing_);
        assign(reason_, exit_kind::shutdown);
        return begin_stop(held, for_good);
    }
    if (parent->status(held).now == phase::stopping && parent->finishing_ == nullptr)
        cut_drain_short(held, errc::not_running);
    if (status(held).now == phase::down || !for_good || std::exchange(is_for_good_, true)) return;
    stop_children(held);
    queue_step(held);
}

[[COPPICE_COLD]] COPPICE_INLINE void supervisor_node::crash(control_lock& held,
                                                            std::string_view why) noexcept {
    if (!status(held).is_active()) return;
    const bool has_started = status(held).has_started;
    held.report(*this, has_started ? event_kind::crashed : event_kind::start_failed, {}, why);
    assign(reason_, exit_kind::crashed, why);
    end_by_itself(held);
}

[[COPPICE_COLD]] COPPICE_INLINE void supervisor_node::overdue(control_lock& held) noexcept {
    if (status(held).now == phase::starting) return crash(held, "the start deadline passed");
    held.report(*this, event_kind::stuck, {}, "its children have no more time to stop");
    run_out_of_time(held);
    status_changed(held, false);
}

[[COPPICE_NOINLINE]] COPPICE_INLINE void supervisor_node::end_cleanly(control_lock& held) noexcept {
    assign(reason_, exit_kind::normal);
    end_by_itself(held);
}

[[COPPICE_COLD, COPPICE_NOINLINE]] COPPICE_INLINE void supervisor_node::fail_start(
    control_lock& held, const node& child, const exit_reason& exit) noexcept {
    assign(reason_, exit_kind::crashed);
    attempt([&] { blame(reason_.text, child, exit); });
    end_by_itself(held);
}

/// It ends for the reason that has just been set.
[[COPPICE_NOINLINE]] COPPICE_INLINE void supervisor_node::end_by_itself(
    control_lock& held) noexcept {
    if (status(held).has_started)
        return begin_stop(held, !is_due_restart(spec.restart, reason_.kind));
    reason_.kind = exit_kind::crashed;
    // Whether a failed start is retried is for the ancestors to say.
    begin_stop(held, !is_static_child() && spec.restart == restart_type::temporary);
}

[[COPPICE_NOINLINE]] COPPICE_INLINE void supervisor_node::begin_stop(control_lock& held,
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

COPPICE_INLINE void supervisor_node::end(control_lock& held) noexcept {
    if (finishing_ != nullptr) set_finishing(held, nullptr);
    announce_end(held, reason_);
}

COPPICE_INLINE void supervisor_node::wait_ended(shard_lock& held, operation& /*wait*/) noexcept {
    queue_step(with_control(held));
}

// Its two chores.

COPPICE_INLINE void supervisor_node::queue_step(control_lock& held) noexcept { held.queue(step_); }

[[COPPICE_NOINLINE]] COPPICE_INLINE void supervisor_node::step(control_lock& held) noexcept {
    if (status(held).drain != drain_stage::none) [[unlikely]]
        report_to_drain(held);
    if (cold_if_any(held) != nullptr) [[unlikely]]
        enforce_deadline(held);
    if (!is_settled(held)) return;
    if (is_counted_unsettled_) [[unlikely]] {
        is_counted_unsettled_ = false;
        parent->count_unsettled_child(held, false);
    }
    decide(held);
}

[[COPPICE_NOINLINE]] COPPICE_INLINE void supervisor_node::sweep_now(control_lock& held) noexcept {
    if (visit_children(held)) return;
    is_sweeping_ = true;
    held.postpone(sweep_);
}

COPPICE_INLINE void supervisor_node::queue_sweep(control_lock& held) noexcept {
    is_sweeping_ = true;
    held.queue(sweep_);
}

[[COPPICE_COLD]] COPPICE_INLINE void supervisor_node::resume_sweep(control_lock& held) noexcept {
    if (!visit_children(held)) {
        if (!list<supervisor_node, drain_tag>::is_linked(*this)) held.postpone(sweep_);
        return;
    }
    is_sweeping_ = false;
    queue_step(held);
}

/// Its parent makes no decision until the change has reached the bottom. So no child starts beside
/// a mailbox that is yet to open, and no end is announced above one that is yet to close.
COPPICE_INLINE void supervisor_node::status_changed(control_lock& held, bool of_openness) noexcept {
    if (list<supervisor_node, drain_tag>::is_linked(*this)) [[unlikely]] {
        list<supervisor_node, drain_tag>::remove(*this);
        is_sweeping_ ? queue_sweep(held) : queue_step(held);
    }
    pass_down(held, of_openness);
    if (is_settled(held) || std::exchange(is_counted_unsettled_, true)) return;
    parent->count_unsettled_child(held, true);
}

[[COPPICE_NOINLINE]] COPPICE_INLINE void supervisor_node::count_unsettled_child(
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
    if (finishing_ != nullptr && finishing_->done() && status(held).now != phase::stopping)
        set_finishing(held, nullptr);
    // The reaper may be at work on a retired tree, which must then get no more chores.
    if (!status(held).is_retired) inherit(held);
}

COPPICE_INLINE void supervisor_node::count_busy_child(control_lock& held, bool is_busy) noexcept {
    const bool has_crossed_zero = is_busy ? busy_children_++ == 0 : --busy_children_ == 0;
    if (has_crossed_zero) queue_step(held);
}

COPPICE_INLINE bool supervisor_node::is_idle(const shard_lock& held) const noexcept {
    const node_status& mine = status(held);
    const bool is_steady = mine.now == phase::running || !mine.is_open || finishing_ != nullptr;
    return is_steady && busy_children_ == 0 && unsettled_children_ == 0;
}

/// News of idleness and of losses travels up by these steps, so that no hold grows with the depth.
[[COPPICE_NOINLINE]] COPPICE_INLINE void supervisor_node::report_to_drain(
    control_lock& held) noexcept {
    review_idleness(held);
    if (lost_ != lost_and_reported_) {
        const std::uint64_t news = lost_ - lost_and_reported_;
        lost_and_reported_ = lost_;
        parent->count_lost(held, news);
    }
    if (finishing_ != nullptr && busy_children_ == 0) finishing_->look_again(held);
}

[[COPPICE_COLD]] COPPICE_INLINE void supervisor_node::count_lost(control_lock& held,
                                                                 std::uint64_t count) noexcept {
    if (status(held).drain == drain_stage::none) return;
    lost_ += count;
    // A retired one may be with the reaper by now, and must get no more chores.
    if (!status(held).is_retired) return queue_step(held);
    lost_and_reported_ += count;
    parent->count_lost(held, count);
}

[[COPPICE_NOINLINE]] COPPICE_INLINE void supervisor_node::set_finishing(
    control_lock& held, tree_drain* drain) noexcept {
    list<supervisor_node, drain_tag>::remove(*this);
    if (drain != nullptr) drain->retain();
    if (tree_drain* const before = std::exchange(finishing_, drain)) held.let_go(*before);
    has_leave_ = false;
    review_idleness(held);
}

[[COPPICE_NOINLINE]] COPPICE_INLINE bool supervisor_node::has_leave_to_stop(
    control_lock& held, const node& child) noexcept {
    if (status(held).is_out_of_time || finishing_->is_cut_short(held)) return true;
    if (std::exchange(has_leave_, false) && !child.status(held).holds_up_drain) return true;
    finishing_->wait_for_quiet(held, *this);
    return false;
}

[[COPPICE_NOINLINE]] COPPICE_INLINE void supervisor_node::cut_drain_short(control_lock& held,
                                                                          errc why) noexcept {
    if (finishing_ != nullptr) finishing_->cut_short(held, why);
}

COPPICE_INLINE void supervisor_node::get_leave(control_lock& held) noexcept {
    has_leave_ = true;
    is_sweeping_ ? queue_sweep(held) : queue_step(held);
}

// Restarts.

COPPICE_INLINE void supervisor_node::child_started(control_lock& held, node& child) noexcept {
    child.record(held).is_first_start = false;
    if (child.spec.backoff.enabled()) child.cold_if_any(held)->backoff.started_at = home.now();
}

/// A tick does not matter to a long window that is far from full.
COPPICE_INLINE time_point supervisor_node::time_of_restart() const noexcept {
    const bool is_roomy =
        rules.period >= std::chrono::seconds{1} && window_.size() + 100 < rules.max_restarts;
    return is_roomy ? home.rough_now() : home.now();
}

COPPICE_INLINE bool supervisor_node::charge(control_lock& held, node& child,
                                            const exit_reason& exit) noexcept {
    const bool is_paid = child.spec.backoff.enabled()
                             ? back_off(held, child)
                             : window_.admit(time_of_restart(), rules.max_restarts, rules.period);
    if (!is_paid) [[unlikely]] {
        give_up(held, child, exit);
        return false;
    }
    ++child.record(held).restarts;
    ++held.totals().restarts;
    return true;
}

[[COPPICE_NOINLINE]] COPPICE_INLINE bool supervisor_node::back_off(control_lock& held,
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

[[COPPICE_NOINLINE]] COPPICE_INLINE void supervisor_node::give_up(
    control_lock& held, node& child, const exit_reason& exit) noexcept {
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

[[COPPICE_COLD]] COPPICE_INLINE void supervisor_node::describe(control_lock& held,
                                                               node_record& into) const {
    into.restarts_left = rules.max_restarts - window_.recent(home.now(), rules.period);
    if (!status(held).is_active()) into.reason = reason_.text;
    into.add_blocker(blocker(held).to);
}

}  // namespace coppice::detail
