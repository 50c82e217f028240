// The steps of a turn that take an instance through its life, and the choice among them.
#pragma once

#include <coppice/detail/actor/turn.ipp>
#include <coppice/detail/supervision/restart_rules.hpp>

#include <optional>
#include <utility>

namespace coppice::detail {

/// A pool leaves a start or stop with such a limit for its watcher to time.
inline constexpr duration long_limit = std::chrono::seconds{5};

// Under the lock.

/// Empty if the instance is running, and is to go on.
inline std::optional<step> actor_cell::next_step_in_life(todo& after) noexcept {
    if (has_chores_) return has_chores_ = false, step::tidy;
    if (phase_ == phase::down) return (has_left_ = is_retired_) ? step::leave : step::wait;
    if (is_suspended_) {
        if (phase_ == phase::running) return std::nullopt;
        return next_step_when_suspended(after);
    }
    if (stage_ == stage::destroyed) return finish_instance(after), step::report_end;
    if (stage_ == stage::stopping) return step::destroy;
    if (stage_ == stage::absent && phase_ == phase::starting && !has_failed_) {
        // After a start that has failed, others have their turns before the next.
        if (std::exchange(after.me->has_failed_start, false) || !after.me->may_go_on()) return step::yield;
        return start_clock(after), step::start;
    }
    if (stage_ == stage::starting && !has_failed_) {
        finish_start(after);
        if (phase_ == phase::running && is_static_child()) return step::report_start;
        if (has_chores_) return has_chores_ = false, step::tidy;
    }
    if (!has_failed_ && !quits_ && phase_ == phase::running) return std::nullopt;
    return begin_stop(after), step::stop;
}

/// It is starting or stopping.
[[COPPICE_NOINLINE]] inline step actor_cell::next_step_when_suspended(todo& after) noexcept {
    if (must_cancel_) return must_cancel_ = false, step::cancel;
    if (stage_ == stage::stopping && is_out_of_time_) {
        report(after, event_kind::stuck, label(hook::stopping), "abandoned at the stop deadline");
        return step::abandon;
    }
    arm_deadline(after, std::exchange(after.me->hook_began, end_of_time));
    if (!waits()->resumer->done()) return step::wait;
    return phase_ == phase::stopping || after.me->may_go_on() ? step::work : step::yield;
}

/// A pool's watcher notes when it first sees a start or stop, which spares the quick ones the clock.
/// That is late by a tick, so a short limit is timed from here. A lone thread learns that it is late
/// only when its hook returns.
inline void actor_cell::start_clock(todo& after) noexcept {
    worker& me = *after.me;
    if (me.role == worker_role::lone) {
        if (home.keeps_real_time) me.hook_began = home.now();
    } else {
        me.role == worker_role::pooled && time_limit() >= long_limit ? me.enter_hook(*this)
                                                                     : arm_deadline(after);
    }
}

/// Acts on a deadline that has passed in this turn, if nobody else has.
inline void actor_cell::check_deadline(todo& after) noexcept {
    time_point& began = after.me->hook_began;
    if (began != end_of_time || (waits() != nullptr && waits()->deadline != end_of_time))
        [[unlikely]]
        enforce_deadline(after, std::exchange(began, end_of_time));
}

/// The start hook has returned. One that was too late, or was crashed meanwhile, has not started,
/// but its stop hook runs all the same.
inline void actor_cell::finish_start(todo& after) noexcept {
    check_deadline(after);
    stage_ = stage::serving;
    if (phase_ == phase::stopping) {
        if (!is_imposed_) count_as_started(after);
        return;
    }
    announce_start(after);
    if (sorter* const order = extras() != nullptr ? extras()->order : nullptr) [[unlikely]] {
        if (!attempt([&] { order->finish_start(after.me); })) crash(after, "out of memory");
    }
    if (is_sealed()) call_drain_hook(after);
}

/// The instance is going to end. This leaves the reason in the worker's `verdict`.
inline void actor_cell::begin_stop(todo& after) noexcept {
    check_deadline(after);
    exit_reason& verdict = after.me->verdict;
    if (is_imposed_) [[unlikely]] {
        const bool has_own_crash = has_failed_ && verdict == exit_kind::crashed && has_started_;
        if (!has_own_crash) assign(verdict, exit_kind::crashed, exit_text());
    } else if (!has_failed_) {
        assign(verdict, quits_ ? exit_kind::normal : exit_kind::shutdown);
    }
    is_crashing_ = verdict == exit_kind::crashed;
    const event_kind failure = has_started_ ? event_kind::crashed : event_kind::start_failed;
    if (is_crashing_ && home.events.wants(failure))
        report(after, failure, has_failed_ ? label(activity()) : "", verdict.text);
    if (is_crashing_ && waits() != nullptr && waits()->debts > 0) keep_exit_text(after.me, verdict.text);
    if (phase_ != phase::stopping) {
        const bool may_return = spec.make_key_table != nullptr && verdict == exit_kind::normal;
        ends_for_good_ = has_started_ && !may_return && !is_due_restart(spec.restart, verdict.kind);
        enter_phase(phase::stopping);
    }
    start_clock(after);
    refuses_waits_ = must_cancel_ = is_imposed_ = false;
}

inline void actor_cell::finish_instance(todo& after) noexcept {
    check_deadline(after);
    stage_ = stage::absent;
    has_failed_ = quits_ = false;
    after.me->has_failed_start = !has_started_;
    ++generation_;
    if (box.has_first || !box.batch.empty()) box.put_back(after.me);
    const bool is_at_ceiling = is_at_ceiling_;
    is_crashing_ = ends_for_good_ = has_heard_of_drain_ = is_at_ceiling_ = false;
    if (extras() != nullptr) extras()->stop = std::stop_source(std::nostopstate);
    set_activity(hook::resting);
    announce_end(after, after.me->verdict);
    if (is_at_ceiling) discard_mail(after, loss::overrun);
}

// With no lock.

inline void actor_cell::end_waits_and_fire_token(worker& me) noexcept {
    if (waits() != nullptr) cancel_waits(&me, errc::stopping);
    if (extras() != nullptr) fire_stop_token();
}

inline void actor_cell::destroy_instance(worker& me) noexcept {
    const bool has_hook_crashed =
        stage_ == stage::stopping && has_failed_ && me.stop_hook_verdict == exit_kind::crashed;
    // Nobody watches a lone thread, and a watcher may miss a short limit. So a late stop hook is
    // reported here, under its own label.
    if (has_hook_crashed || me.hook_began != end_of_time || spec.stop_timeout < long_limit) {
        todo after(&me);
        const lock::hold held = hold(&me);
        const time_point began = me.hook_began;
        check_deadline(after);
        me.hook_began = began;
        if (has_hook_crashed)
            report(after, event_kind::crashed, label(hook::stopping), me.stop_hook_verdict.text);
    }
    set_activity(hook::destructing);
    if (extras() != nullptr && extras()->tasks != nullptr) extras()->tasks->end_all();
    if (stage_ != stage::absent) vtable.destruct(*this);
    if (waits() != nullptr) cancel_waits(&me, errc::stopping);
    stage_ = stage::destroyed;
}

/// Monitors hear first, as the destructors here may be slow.
[[COPPICE_NOINLINE]] inline void actor_cell::tidy(worker& me) noexcept {
    lock::hold held = hold(&me);
    const bool is_watched = !watchers_.empty();
    const bool reports = owes_report_;
    const bool leaves = is_retired_ && !has_let_go_;
    has_let_go_ = is_retired_;
    const std::optional<loss> why = std::exchange(discards_, std::nullopt);
    letter_queue lost;
    std::optional<letter> first;
    if (why) {
        lost = std::move(box.batch);
        if (std::exchange(box.has_first, false)) first = box.slot;
    }
    held.release();

    me.actor = nullptr;
    if (is_watched) tell_watchers(&me, false);
    if (why) {
        release_senders(&me);
        throw_away_all(&me, std::move(lost), first, *why);
    }
    if (leaves && waits() != nullptr) end_waits(&me);
    if (leaves) release_resources(&me);
    me.actor = this;
    if (todo after(&me); reports && !parent->child_settled(after, *this)) return;
    if (is_watched) tell_watchers(&me, true);
}

[[COPPICE_NOINLINE]] inline void actor_cell::take_step(worker& me, step next) noexcept {
    switch (next) {
        case step::start:
            --me.budget;
            run_users_code(hook::constructing, [this] { vtable.construct(*this); });
            if (has_failed_) return;
            stage_ = stage::starting;
            return run_users_code(hook::starting, [this] { vtable.call_start_hook(*this); });
        case step::report_start: {
            todo after(&me);
            return parent->child_started(after, *this);
        }
        case step::stop:
            set_activity(hook::stopping);
            end_waits_and_fire_token(me);
            // As in OTP, an instance whose start hook did not return gets no stop hook.
            if (stage_ == stage::serving) {
                stage_ = stage::stopping;
                has_failed_ = false;
                run_users_code(hook::stopping, [&] { vtable.call_stop_hook(*this, me.verdict); });
            }
            if (!is_suspended_) destroy_instance(me);
            return;
        case step::destroy:
            std::swap(me.verdict, extras()->stop_reason);
            return destroy_instance(me);
        case step::report_end: {
            todo after(&me);
            return parent->child_ended(after, *this, me.verdict);
        }
        case step::cancel:
            return end_waits_and_fire_token(me);
        case step::abandon:
            cancel_waits(&me, errc::stopping);
            return resume(me, true);
        case step::tidy:
            return tidy(me);
        case step::work_on_one:
            return work_on_one(me);
        case step::release:
            return release_senders(&me);
        case step::search:
            cycle_search(&me).from(*this);
            [[fallthrough]];
        default:
            return release(&me);
    }
}

[[COPPICE_NOINLINE]] inline void actor_cell::work_on_one(worker& me) noexcept { handle_slot(me); }

}  // namespace coppice::detail
