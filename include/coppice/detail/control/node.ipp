// What happens around every node's start, end and removal, whether actor or supervisor.
#pragma once

#include <coppice/detail/base/attempt.hpp>
#include <coppice/detail/base/downcast.hpp>
#include <coppice/detail/control/kernel.hpp>
#include <coppice/detail/control/mass_completion.hpp>
#include <coppice/detail/control/node.hpp>
#include <coppice/detail/control/supervisor_node.hpp>

#include <utility>

namespace coppice::detail {

/// Completes a monitor.
inline void tell_exit(shard_lock& held, operation& monitor, const exit_reason& reason) noexcept {
    assign(downcast<valued<exit_reason>>(monitor).value.emplace(), reason.kind, reason.text);
    monitor.complete(held, success);
}

/// What `start_child` and `restart_child` say of an instance that ended before it had started.
inline errc start_outcome(const node& child, const exit_reason& reason) noexcept {
    if (reason == exit_kind::declined) return errc::declined;
    if (reason == exit_kind::shutdown) return errc::stopping;
    const bool is_retried = child.spec.retry_first_start && !child.is_static_child();
    return is_retried ? success : errc::start_failed;
}

COPPICE_INLINE void cold_state::expire(shard_lock& held) noexcept {
    if (owner_.status_.now == phase::down) {
        owner_.parent->backoff_ended(with_control(held), owner_);
    } else {
        owner_.overdue(with_control(held));
    }
}

// Its memory.

COPPICE_INLINE node::node(kernel& owner, supervisor_node* supervisor,
                          const child_spec& declared) noexcept
    : home(owner), parent(supervisor), spec(declared) {
    if (parent != nullptr) parent->retain();
}

node::~node() { delete cold_; }

COPPICE_INLINE bool node::is_child_of(const node& supervisor) const noexcept {
    return parent == &supervisor;
}

COPPICE_INLINE ref<node> node::revive() noexcept {
    for (node* at = this; at->retain() == 0;) at = at->parent;
    return ref<node>::adopt(this);
}

COPPICE_INLINE void node::destroy() noexcept {
    for (node* at = this; at != nullptr;) {
        node* const above = at->parent;
        if (!at->is_static_child_) {
            // An outbox may name this node though the address that it was sent to is gone.
            control_lock(at->home).collect_all();
            at->erase();
        }
        at = above != nullptr && above->drop() ? above : nullptr;
    }
}

[[COPPICE_NOINLINE]] COPPICE_INLINE void node::let_go(shard_lock& held) noexcept {
    node* at = this;
    for (; at->is_static_child_; at = at->parent) {
        if (!at->drop()) return;
    }
    held.let_go(*at);
}

[[COPPICE_NOINLINE]] COPPICE_INLINE cold_state& node::cold(shard_lock& /*held*/) {
    if (cold_ == nullptr) cold_ = make_cold();
    return *cold_;
}

COPPICE_INLINE void node::prepare_cold() {
    if (cold_ == nullptr) cold_ = make_cold();
}

[[COPPICE_NOINLINE]] COPPICE_INLINE void node::keep_exit_text(shard_lock& held,
                                                              std::string_view text) noexcept {
    // A supervisor keeps the reason of its last end anyway.
    if (spec.is_supervisor || (text.empty() && cold_ == nullptr)) return;
    attempt([&] { assign(cold(held).exit_text, text); });
}

[[COPPICE_NOINLINE]] COPPICE_INLINE std::string_view node::exit_text(
    const shard_lock& held) const noexcept {
    if (spec.is_supervisor) return downcast<const supervisor_node>(*this).reason(held).text;
    return cold_ != nullptr ? std::string_view(cold_->exit_text) : std::string_view();
}

// Its chores.

[[COPPICE_NOINLINE, COPPICE_COLD]] COPPICE_INLINE void node::begin_chore(control_lock& held,
                                                                         chore& long_job) noexcept {
    if (cold_->chores++ == 0) parent->count_unsettled_child(held, true);
    held.postpone(long_job);
}

[[COPPICE_NOINLINE, COPPICE_COLD]] COPPICE_INLINE void node::end_chore(
    control_lock& held) noexcept {
    if (--cold_->chores > 0) return;
    parent->count_unsettled_child(held, false);
    chores_ended(held);
}

[[COPPICE_NOINLINE, COPPICE_COLD]] COPPICE_INLINE bool node::is_at_rest(
    const control_lock& held) const noexcept {
    if (has_chores(held)) return false;
    if (status_.now != phase::down) return true;
    const bool is_unheard = is_static_child_ && record_.kept_exit != exit_kind::not_running;
    return !is_unheard &&
           (!spec.is_supervisor || downcast<const supervisor_node>(*this).is_settled(held));
}

// Starts and ends.

COPPICE_INLINE void node::enter_phase(control_lock& held, phase next) noexcept {
    disarm_deadline(held);
    status_.now = next;
    review_idleness(held);
}

COPPICE_INLINE void node::begin_start(control_lock& held) noexcept {
    enter_phase(held, phase::starting);
    status_.has_started = false;
    status_.is_out_of_time = false;
}

COPPICE_INLINE void node::count_as_started(control_lock& held) noexcept {
    status_.has_started = true;
    held.report(*this, event_kind::started);
}

COPPICE_INLINE void node::announce_start(control_lock& held) noexcept {
    enter_phase(held, phase::running);
    count_as_started(held);
    while (operation* const started = start_watcher()) started->complete(held, success);
    parent->child_started(held, *this);
}

COPPICE_INLINE void node::announce_end(control_lock& held, const exit_reason& reason) noexcept {
    enter_phase(held, phase::down);
    if (status_.has_started && held.reports(event_kind::exited)) {
        held.write_event(*this,
                         {.kind = event_kind::exited, .reason = reason.text, .exit = reason.kind});
    }
    while (operation* const started = start_watcher()) {
        started->complete_after_reaping(held, start_outcome(*this, reason), reason.text);
    }
    release_end_watchers(held);
    if (status_.has_started) complete_all(held, *this, watchers_, &tell_exit, reason);
    parent->child_ended(held, *this, reason);
}

// What comes down from its supervisor.

[[COPPICE_NOINLINE]] COPPICE_INLINE void node::set_open(control_lock& held, bool is_open) noexcept {
    COPPICE_ASSERT(is_open || status_.now == phase::down);
    const bool has_changed = std::exchange(status_.is_open, is_open) != is_open;
    // A supervisor that is open already may have children that are not.
    if (has_changed || (is_open && spec.is_supervisor)) status_changed(held, true);
    if (!has_changed) return;
    review_idleness(held);
    if (is_open) return;
    disarm_deadline(held);
    refuse_start(held);
    release_end_watchers(held);
}

[[COPPICE_NOINLINE]] COPPICE_INLINE void node::inherit(control_lock& held) noexcept {
    const node_status& above = parent->status_;
    drain_stage drain = above.drain;
    if (spec.is_supervisor) {
        const drain_stage own = downcast<supervisor_node>(*this).own_drain(held);
        if (own > drain) drain = own;
    }
    if (status_.drain == drain_stage::finished) drain = drain_stage::finished;
    bool has_changed = std::exchange(status_.drain, drain) != drain;
    if (above.is_retired && !status_.is_retired) {
        mark_retired(held);
        has_changed = true;
    }
    if (above.is_out_of_time && !status_.is_out_of_time) {
        if (status_.now == phase::stopping && !spec.is_supervisor) overdue(held);
        run_out_of_time(held);
        has_changed = true;
    }
    if (!has_changed) return;
    status_changed(held, false);
    report_idleness(held);
}

COPPICE_INLINE void node::retire(control_lock& held) noexcept {
    // An actor's lost mail is reported under its whole path. A supervisor passes both on at once.
    if (!spec.is_supervisor) set_open(held, false);
    mark_retired(held);
    if (spec.is_supervisor) status_.is_open ? set_open(held, false) : status_changed(held, false);
    held.graveyard().bury(held, *this);
}

COPPICE_INLINE void node::mark_retired(control_lock& held) noexcept {
    status_.is_retired = true;
    if (cold_ != nullptr) retired(held);
    if (watchers_.empty()) return;
    refuse_start(held);
    complete_all(held, *this, watchers_, &tell_exit, {exit_kind::not_running});
}

[[COPPICE_NOINLINE]] COPPICE_INLINE void node::report_idleness(shard_lock& held) noexcept {
    const bool holds_up = status_.drain == drain_stage::sealed && !is_idle(held);
    if (std::exchange(status_.holds_up_drain, holds_up) == holds_up) return;
    parent->count_busy_child(with_control(held), holds_up);
}

// Deadlines.

COPPICE_INLINE void node::run_out_of_time(control_lock& held) noexcept {
    status_.is_out_of_time = true;
    if (status_.now == phase::stopping) disarm_deadline(held);
}

[[COPPICE_NOINLINE, COPPICE_COLD]] COPPICE_INLINE void node::arm_deadline(
    shard_lock& held, time_point began) noexcept {
    if (status_.now == phase::down || status_.now == phase::running) return;
    if (status_.is_out_of_time || time_limit(held) == forever) return;
    if (!attempt([&] { cold(held); }) || cold_->is_armed()) return;
    held.timers().arm(*cold_, later(began != end_of_time ? began : home.now(), time_limit(held)));
}

[[COPPICE_NOINLINE]] COPPICE_INLINE void node::enforce_deadline(control_lock& held,
                                                                time_point began) noexcept {
    if (status_.now == phase::down || status_.now == phase::running || status_.is_out_of_time)
        return;
    const bool is_armed = cold_ != nullptr && cold_->is_armed();
    const time_point due = is_armed ? cold_->due() : later(began, time_limit(held));
    if (due != end_of_time && home.now() > due) overdue(held);
}

// Those who watch it.

COPPICE_INLINE void node::watch_start(control_lock& held, operation& started) noexcept {
    started.hold(held);
    watchers_.push_front(started);
}

COPPICE_INLINE ref<operation> node::take_forsaken_watcher(control_lock& held) noexcept {
    operation* const started = start_watcher();
    if (started == nullptr || !started->is_forsaken(held)) return {};
    list<operation, subject_tag>::remove(*started);
    return ref<operation>::adopt(started);
}

COPPICE_INLINE void node::watch_end(control_lock& held, operation& ended) noexcept {
    ended.hold(held);
    cold_->end_watchers.push_back(ended);
}

COPPICE_INLINE void node::watch_exit(control_lock& held, operation& monitor) noexcept {
    if (!status_.is_retired) {
        monitor.hold(held);
        return watchers_.push_back(monitor);
    }
    exit_reason last{record_.kept_exit};
    if (last.kind != exit_kind::not_running) assign(last.text, exit_text(held));
    tell_exit(held, monitor, last);
}

COPPICE_INLINE operation* node::start_watcher() const noexcept {
    operation* const first = watchers_.front();
    return first != nullptr && first->needs == need::start ? first : nullptr;
}

[[COPPICE_NOINLINE]] COPPICE_INLINE void node::refuse_start(control_lock& held) noexcept {
    while (operation* const started = start_watcher()) {
        started->complete_after_reaping(held, errc::not_running);
    }
}

COPPICE_INLINE void node::release_end_watchers(control_lock& held) noexcept {
    if (cold_ != nullptr) held.graveyard().complete_later(held, cold_->end_watchers);
}

[[COPPICE_COLD]] COPPICE_INLINE void node::check_invariants(control_lock& held) const noexcept {
    COPPICE_ASSERT(!status_.is_retired);
    COPPICE_ASSERT(status_.is_open || status_.now == phase::down);
    COPPICE_ASSERT(status_.now == phase::down || parent->status_.now != phase::down);
    COPPICE_ASSERT(status_.drain >= parent->status_.drain);
    COPPICE_ASSERT(status_.holds_up_drain ==
                   (status_.drain == drain_stage::sealed && !is_idle(held)));
    COPPICE_ASSERT(status_.now != phase::running || cold_ == nullptr || !cold_->is_armed());
    COPPICE_ASSERT(status_.is_open || start_watcher() == nullptr);
    COPPICE_ASSERT(!is_in_unbroken_cycle(held, *this));
}

}  // namespace coppice::detail
