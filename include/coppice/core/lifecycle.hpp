// What happens around every cell's start, end and removal, whether actor or supervisor.
#pragma once

#include <coppice/core/operation.hpp>

namespace coppice::detail {

inline void disarm_deadline(cell& node) noexcept {
    if (annex* const extra = node.extra_if_any()) node.home.timers.disarm(*extra);
}

/// For a cell that is starting or stopping.
inline duration time_limit(const cell& node) noexcept {
    return node.state == phase::starting ? node.spec.start_timeout : node.spec.stop_timeout;
}

/// Starts the clock on a start or stop that is taking a while. Quick ones never read it.
inline void arm_deadline(cell& node) noexcept {
    if (node.state == phase::down || node.state == phase::running || node.out_of_time) return;
    const duration limit = time_limit(node);
    if (limit == forever) return;
    attempt([&] {
        annex& extra = node.extra();
        if (!extra.armed()) node.home.timers.arm(extra, later(node.home.now(), limit));
    });
}

inline void enter_phase(cell& node, phase next) noexcept {
    disarm_deadline(node);
    node.state = next;
}

inline void begin_start(cell& node) noexcept {
    enter_phase(node, phase::starting);
    node.has_started = false;
    node.out_of_time = false;
}

inline void watch(cell& node, operation& watcher) noexcept {
    watcher.hold();
    node.watchers.push_back(watcher);
}

inline void announce_start(cell& node) noexcept {
    enter_phase(node, phase::running);
    node.has_started = true;
    node.first_start = false;
    if (node.spec.backoff.enabled()) node.extra_if_any()->started_at = node.home.now();
    report(node, event_kind::started);
    node.watchers.for_each([](operation& watcher) {
        if (watcher.needs == need::start) watcher.complete(success);
    });
    node.parent->child_started(node);
}

inline void tell_exit(operation& monitor, exit_kind kind, std::string_view text = {}) noexcept {
    assign(static_cast<valued<exit_reason>&>(monitor).value.emplace(), kind, text);
    monitor.complete(success);
}

/// What `start_child` and `restart_child` say of an instance that ended before it had started.
inline errc start_outcome(const cell& node, const exit_reason& reason) noexcept {
    if (reason == exit_kind::declined) return errc::declined;
    if (reason == exit_kind::shutdown) return errc::stopping;
    const bool is_retried = node.spec.retry_first_start && !node.is_static_child;
    return is_retried ? success : errc::start_failed;
}

inline void announce_end(cell& node, const exit_reason& reason) noexcept {
    enter_phase(node, phase::down);
    if (node.has_started && node.home.reports(event_kind::exited)) {
        write_event(node, {.kind = event_kind::exited, .reason = reason.text, .exit = reason.kind});
    }
    node.watchers.for_each([&](operation& watcher) {
        if (watcher.needs == need::start) {
            watcher.complete_after_sweep(start_outcome(node, reason), reason.text);
        } else if (watcher.needs == need::end) {
            watcher.complete_after_sweep(success);
        } else if (watcher.needs == need::exit && node.has_started) {
            tell_exit(watcher, reason.kind, reason.text);
        }
    });
    node.parent->child_ended(node, reason);
}

/// Says whether everything under `top` is going to run. Closing is only for what is down.
inline void set_open(cell& top, bool open) noexcept {
    for_subtree(top, [open](cell& node) {
        if (std::exchange(node.open, open) == open) return;
        node.gate_changed();
        if (open) return;
        disarm_deadline(node);
        node.watchers.for_each([](operation& watcher) {
            if (watcher.needs == need::start) watcher.complete_after_sweep(errc::not_running);
            if (watcher.needs == need::end) watcher.complete_after_sweep(success);
        });
    });
}

inline void set_draining(cell& top, bool draining) noexcept {
    for_subtree(top, [draining](cell& node) {
        node.draining = draining;
        node.gate_changed();
    });
}

/// Ends the subtree `top`, which is down and no longer listed by its parent, for ever.
inline void retire(cell& top) noexcept {
    set_open(top, false);
    for_subtree(top, [](cell& node) {
        node.retired = true;
        node.watchers.for_each([](operation& watcher) {
            if (watcher.needs == need::exit) tell_exit(watcher, exit_kind::not_running);
        });
    });
    top.home.waste.retired.push_back(top);
    top.home.call_janitor();
}

/// Outside the lease: frees what a retired or never adopted subtree holds, and drops the tree's
/// references to it. Arguments go first because they may hold addresses within the subtree.
inline void dismantle(cell& top) noexcept {
    for_subtree(top, [&top](cell& node) {
        node.drop_arguments();
        if (node.spec.dedicated_thread && node.extra_if_any() != nullptr) {
            node.extra_if_any()->thread.reset();
        }
        if (&node != &top) node.release();  // Deletes nothing while `top` lives.
    });
    top.release();
}

}  // namespace coppice::detail
