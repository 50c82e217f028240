// A supervisor's own life, its step, and what it charges for a child's restart.
#pragma once

#include <coppice/detail/base/attempt.hpp>
#include <coppice/detail/base/text.hpp>
#include <coppice/detail/node/node.ipp>
#include <coppice/detail/node/path.hpp>
#include <coppice/detail/node/wait_graph.hpp>
#include <coppice/detail/supervision/supervisor_node.hpp>

#include <utility>

namespace coppice::detail {

/// Appends "db: connection refused".
[[COPPICE_NOINLINE]] inline void blame(std::string& text, const node& child,
                                       const exit_reason& exit) {
    append_name(text, child);
    append(text, {": ", exit.text.empty() ? to_string(exit.kind) : exit.text});
}

// Its own life.

COPPICE_INLINE void supervisor_node::start(todo& after) noexcept {
    pacer_ = {};
    begin_start();
    if (spec.start_timeout != forever) arm_deadline(after);
    window_.clear();
    is_for_good_ = must_stop_ = false;
    has_orders_ = must_start_ = true;
    wake(after);
}

COPPICE_INLINE void supervisor_node::stop(todo& after, bool for_good, drain_state* pacer) noexcept {
    if (is_active()) {
        if (pacer != nullptr && !pacer_) pacer_ = ref<drain_state>(*pacer);
        assign(reason_, exit_kind::shutdown);
        return begin_stop(after, for_good);
    }
    if (pacer_ && pacer == nullptr && parent->now() == phase::stopping) {
        pacer_->cut_short(errc::not_running);
        wake(after);
    }
    if (phase_ == phase::down || !for_good || is_for_good_) return;
    is_for_good_ = has_orders_ = must_stop_ = true;
    wake(after);
}

[[COPPICE_COLD]] COPPICE_INLINE void supervisor_node::crash(todo& after,
                                                            std::string_view why) noexcept {
    if (!is_active()) return;
    report(after, has_started_ ? event_kind::crashed : event_kind::start_failed, {}, why);
    assign(reason_, exit_kind::crashed, why);
    end_by_itself(after);
}

[[COPPICE_COLD]] COPPICE_INLINE void supervisor_node::overdue(todo& after) noexcept {
    if (phase_ == phase::starting) return crash(after, "the start deadline passed");
    report(after, event_kind::stuck, {}, "its children have no more time to stop");
    is_out_of_time_ = true;
    status_changed(after, false);
}

[[COPPICE_NOINLINE]] COPPICE_INLINE void supervisor_node::end_cleanly(todo& after) noexcept {
    assign(reason_, exit_kind::normal);
    end_by_itself(after);
}

[[COPPICE_COLD, COPPICE_NOINLINE]] COPPICE_INLINE void supervisor_node::fail_start(
    todo& after, const node& child, const exit_reason& exit) noexcept {
    assign(reason_, exit_kind::crashed);
    attempt([&] { blame(reason_.text, child, exit); });
    end_by_itself(after);
}

/// It ends for the reason that has just been set.
[[COPPICE_NOINLINE]] COPPICE_INLINE void supervisor_node::end_by_itself(todo& after) noexcept {
    if (has_started_) return begin_stop(after, !is_due_restart(spec.restart, reason_.kind));
    reason_.kind = exit_kind::crashed;
    // Whether a failed start is retried is for the ancestors to say.
    begin_stop(after, !is_static_child() && spec.restart == restart_type::temporary);
}

[[COPPICE_NOINLINE]] COPPICE_INLINE void supervisor_node::begin_stop(todo& after,
                                                                     bool for_good) noexcept {
    enter_phase(phase::stopping);
    if (spec.stop_timeout != forever) arm_deadline(after);
    is_for_good_ = for_good;
    must_start_ = false;
    has_orders_ = must_stop_ = true;
    wake(after);
}

[[COPPICE_NOINLINE]] COPPICE_INLINE void supervisor_node::finish_start(todo& after) noexcept {
    announce_start(after);
    owes_news_of_start_ = true;
    wake(after);
}

[[COPPICE_NOINLINE]] COPPICE_INLINE void supervisor_node::finish_stop(todo& after) noexcept {
    if (drain_) drain_->has_ended = drain_->is_stopping;
    announce_end(after, reason_);
    owes_news_of_end_ = true;
    wake(after);
}

/// Its supervisor makes no decision until the change has reached the bottom. So no child starts
/// beside a mailbox that is yet to open, and no end is announced above one that is yet to close.
COPPICE_INLINE void supervisor_node::status_changed(todo& after, bool of_openness) noexcept {
    if (has_left_) return;
    has_chores_ = has_orders_ = must_pass_status_ = true;
    must_pass_openness_ |= of_openness;
    wake(after);
}

COPPICE_INLINE wait_state& supervisor_node::make_waits(worker* me) {
    return make_in_block<wait_state>(me, *this);
}

COPPICE_INLINE void supervisor_node::free_waits(worker* me) const noexcept {
    if (waits() != nullptr) erase_from_block(me, *waits());
}

// Its step.

COPPICE_INLINE void supervisor_node::wake(todo& after) noexcept {
    if (has_left_) return;
    is_steady_.store(false, std::memory_order_relaxed);
    is_woken_ = true;
    if (std::exchange(turn_, turn_state::scheduled) != turn_state::scheduled)
        after.schedule(home, *this, track::ordinary);
}

[[COPPICE_NOINLINE]] COPPICE_INLINE void supervisor_node::obey_orders(todo& after) noexcept {
    if (must_pass_status_) pass_down(after, must_pass_openness_);
    if (must_start_) start_children(after);
    if (must_stop_) stop_children(after);
    has_orders_ = must_start_ = must_stop_ = must_pass_status_ = must_pass_openness_ = false;
}

COPPICE_INLINE supervisor_node::errand supervisor_node::next_errand(todo& after) noexcept {
    if (waits() != nullptr) enforce_deadline(after);
    if (is_settled()) decide(after);
    if (owes_news_of_start_) return owes_news_of_start_ = false, errand::report_start;
    if (owes_news_of_end_) return owes_news_of_end_ = false, errand::report_end;
    // Until its supervisor has heard of its end, it counts as idle by having a pacer.
    if (pacer_ && phase_ == phase::down) pacer_ = {}, review_standing();
    if (drain_ && is_settled() && tend_drain(after)) return errand::request_stop;
    if (has_chores_ && is_settled()) return has_chores_ = has_new_limit_ = false, errand::settle;
    return is_woken_ ? errand::again : errand::none;
}

COPPICE_INLINE void supervisor_node::step(todo& after) noexcept {
    worker* const me = after.me;
    for (;;) {
        lock::hold held = hold(me);
        is_woken_ = false;
        catch_up(after);
        if (is_sweeping_ && !sweep(after)) return after.schedule(home, *this, track::ordinary);
        if (!released_.empty()) {
            room_wait::complete_all(me, *this, std::move(held), released_, success);
            continue;
        }
        const errand next = next_errand(after);
        if (next == errand::none) {
            turn_ = turn_state::waiting;
            has_left_ = is_retired_ && is_settled();
            if (!has_left_) return rested();
        }
        const bool reports = next == errand::settle && owes_report_;
        const bool is_watched = !watchers_.empty();
        held.release();

        if (next == errand::none) break;
        if (next == errand::again) continue;
        if (next == errand::report_start) parent->child_started(after, *this);
        if (next == errand::report_end) parent->child_ended(after, *this, reason_);
        if (next == errand::request_stop) static_cast<void>(request_stop(after, nullptr));
        if (reports && !parent->child_settled(after, *this)) continue;
        if (is_watched) tell_watchers(me, next == errand::settle);
    }
    if (waits() != nullptr) end_waits(me);
    left_tree(me);
    release(me);
}

// Its children.

[[COPPICE_ALWAYS_INLINE]] inline void supervisor_node::start_child(todo& after,
                                                                   node& child) noexcept {
    child.record.known = phase::starting;
    const lock::hold held = child.hold(after.me);
    child.start(after);
}

[[COPPICE_NOINLINE]] COPPICE_INLINE bool supervisor_node::stop_child(todo& after, node& child,
                                                                     bool for_good) noexcept {
    const lock::hold held = child.hold(after.me);
    const bool is_pacing = pacer_ && phase_ == phase::stopping;
    if (is_pacing && child.holds_up_drain() && child.is_active() && !child.spec.is_supervisor &&
        !has_had_its_time(after, child))
        return false;
    stop_polling();
    child.record.known = phase::stopping;
    child.stop(after, for_good, is_pacing ? pacer_.get() : nullptr);
    return true;
}

[[COPPICE_NOINLINE]] COPPICE_INLINE void supervisor_node::pass_status(todo& after,
                                                                      node& child) noexcept {
    const lock::hold held = child.hold(after.me);
    child.inherit(after, seals_children(), is_out_of_time_, has_new_limit_);
    if (is_retired_ && !child.is_retired()) child.retire(after);
    if (child.spec.is_supervisor || is_retired_) await_settling(child);
}

[[COPPICE_NOINLINE]] COPPICE_INLINE bool supervisor_node::watch_child(worker* me, node& child,
                                                                      watch* done) noexcept {
    const lock::hold held = child.hold(me);
    return done != nullptr && child.add_watch(*done);
}

/// A static supervisor that is not running refuses to terminate a child, but stops it all the same.
[[COPPICE_NOINLINE]] COPPICE_INLINE bool supervisor_node::request_stop(todo& after,
                                                                       watch* done) noexcept {
    for (;;) {
        {
            const lock::hold above = parent->hold(after.me);
            const lock::hold held = hold(after.me);
            const bool is_left_to_parent = is_static_child() && !parent->is_active();
            if (is_open_ && is_left_to_parent && phase_ == phase::down) {
                if (done != nullptr) done->plan(errc::restarting, {}, {});
                return false;
            }
            if (!is_open_ || is_left_to_parent) return done != nullptr && add_watch(*done);
        }
        const bool is_listed = of(*parent).terminate(after, *this, done);
        if (is_listed || done == nullptr) return is_listed;
        // It has ended meanwhile, or its supervisor has begun to.
        done->reason.reset();
    }
}

// Restarts.

/// A tick does not matter to a long window that is far from full.
[[COPPICE_ALWAYS_INLINE]] inline bool supervisor_node::charge(todo& after, node& child,
                                                              const exit_reason& exit) noexcept {
    const auto is_in_window = [&] {
        restart_window* const window = child.spec.is_keyed ? child.own_window() : &window_;
        if (window == nullptr || rules.max_restarts == 0) return false;
        const bool is_roomy =
            rules.period >= std::chrono::seconds{1} && window->size() + 100 < rules.max_restarts;
        return window->admit(is_roomy ? home.rough_now(after.me) : home.now(), rules.max_restarts,
                             rules.period);
    };
    if (!(child.spec.backoff.enabled() ? back_off(after, child) : is_in_window())) [[unlikely]] {
        child.spec.is_keyed ? give_up_on_key(after, child, exit) : give_up(after, child, exit);
        return false;
    }
    ++child.record.restarts;
    if (after.me != nullptr && &after.me->home == &home) [[likely]] {
        after.me->restarts.add();
    } else {
        home.other_restarts.fetch_add(1, std::memory_order_relaxed);
    }
    return true;
}

[[COPPICE_NOINLINE]] COPPICE_INLINE bool supervisor_node::back_off(todo& after,
                                                                   node& child) noexcept {
    const backoff_spec& pace = child.spec.backoff;
    const time_point now = home.now();
    const lock::hold held = child.hold(after.me);
    wait_state& waits = *child.waits();
    if (child.has_started() && now - waits.started_at >= pace.max) waits.failures = 0;
    const duration delay = backoff_delay(pace, waits.failures, home.random(after.me));
    if (waits.failures < UINT32_MAX) ++waits.failures;
    if (waits.failures == pace.give_up_after) return false;
    waits.deadline = later(now, delay);
    child.arm(after, waits.deadline);
    return true;
}

[[COPPICE_NOINLINE]] COPPICE_INLINE void supervisor_node::explain_giving_up(
    std::string& why, const node& child, const exit_reason& exit) const noexcept {
    attempt([&] {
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
}

/// Its mail may call for another instance at once, which begins afresh.
[[COPPICE_COLD, COPPICE_NOINLINE]] COPPICE_INLINE void supervisor_node::give_up_on_key(
    todo& after, node& child, const exit_reason& exit) const noexcept {
    std::string why;
    explain_giving_up(why, child, exit);
    child.report(after, event_kind::gave_up, {}, why);
    if (restart_window* const window = child.own_window()) window->clear();
    const lock::hold held = child.hold(after.me);
    if (child.waits() != nullptr) child.waits()->failures = 0;
}

[[COPPICE_NOINLINE]] COPPICE_INLINE void supervisor_node::give_up(
    todo& after, node& child, const exit_reason& exit) noexcept {
    assign(reason_, exit_kind::gave_up);
    explain_giving_up(reason_.text, child, exit);
    report(after, event_kind::gave_up, {}, reason_.text);
    {
        const lock::hold held = child.hold(after.me);
        child.discard_mail(after, loss::gave_up);
    }
    end_by_itself(after);
}

// What others see of it.

[[COPPICE_NOINLINE, COPPICE_COLD]] COPPICE_INLINE void supervisor_node::suspect_itself(
    todo& after) noexcept {
    if (attempt([&] { need_waits(after.me); })) suspect(after);
}

[[COPPICE_COLD]] COPPICE_INLINE wait_edge supervisor_node::blocker(worker* me) noexcept {
    lock::hold held = hold(me);
    if (phase_ == phase::starting || phase_ == phase::stopping) return {awaited_child(me)};
    const bool is_down = phase_ == phase::down;
    if (!is_open_) return {};
    held.release();
    if (is_down) return {parent->start_blocker(me, *this)};
    // It is the last to go on in a cycle, as it can hold back less than an actor on leave can.
    wait_edge edge = edge_of_pause(me, *this);
    edge.pressure = -0.5;
    return edge;
}

[[COPPICE_COLD]] COPPICE_INLINE void supervisor_node::describe(worker* me, node_info& into) {
    const time_point now = home.now();
    const lock::hold held = hold(me);
    into.state = state();
    into.restarts_left = rules.max_restarts - window_.recent(now, rules.period);
    if (!is_active()) into.reason = reason_.text;
}

}  // namespace coppice::detail
