// Turns each command into an operation, and gives it to the supervisor that can carry it out.
#pragma once

#include <coppice/detail/base/attempt.hpp>
#include <coppice/detail/base/downcast.hpp>
#include <coppice/detail/control/commands.hpp>
#include <coppice/detail/control/idle_wait.hpp>
#include <coppice/detail/control/kernel.hpp>
#include <coppice/detail/control/static_supervisor.hpp>

namespace coppice::detail {

/// Calls `issue(held, done)` with a new operation on `subject`, and returns that.
template <class Issue>
ref<operation> command(node& subject, need needs, Issue issue) {
    ref<operation> done = make_ref<valued<void>>(subject, needs);
    control_lock held(subject.home);
    if (needs == need::end) subject.cold(held);
    issue(held, *done);
    subject.home.host().after_command(held);
    return done;
}

COPPICE_INLINE ref<operation> request_stop(node& supervisor) {
    return command(supervisor, need::end, [&it = supervisor](control_lock& held, operation& done) {
        if (!it.status(held).is_open) return done.complete_after_reaping(held, success);
        if (!it.is_static_child() || it.parent->status(held).is_active()) {
            return it.parent->terminate(held, it, done);
        }
        if (it.status(held).now == phase::down) return done.complete(held, errc::restarting);
        it.watch_end(held, done);
    });
}

COPPICE_INLINE ref<operation> await_end(node& supervisor, duration limit) {
    return command(supervisor, need::end, [&](control_lock& held, operation& done) {
        if (!supervisor.status(held).is_open) return done.complete_after_reaping(held, success);
        supervisor.watch_end(held, done);
        if (limit != forever)
            done.expire_at(held, later(supervisor.home.now(), limit), errc::timeout);
    });
}

COPPICE_INLINE ref<operation> terminate_child(node& child) {
    return command(child, need::end, [&child](control_lock& held, operation& done) {
        child.parent->terminate(held, child, done);
    });
}

COPPICE_INLINE ref<operation> restart_child(node& static_child) {
    return command(static_child, need::start, [&](control_lock& held, operation& done) {
        downcast<static_supervisor>(*static_child.parent).restart(held, static_child, done);
    });
}

COPPICE_INLINE exit_reason last_reason(node& supervisor) {
    const control_lock held(supervisor.home);
    return downcast<supervisor_node>(supervisor).reason(held);
}

COPPICE_INLINE void crash(node& victim, std::string_view why) noexcept {
    control_lock held(victim.home);
    victim.crash(held, why);
    victim.home.host().after_command(held);
}

COPPICE_INLINE result<void> drain(node& supervisor, duration limit) {
    auto& top = downcast<supervisor_node>(supervisor);
    const ref<idle_wait> idle = make_ref<idle_wait>(top, limit);
    {
        control_lock held(top.home);
        if (!top.status(held).is_open) return errc::not_running;
        top.begin_drain(held);
        idle->expire(held);
    }
    const rollback end_drain([&] {
        control_lock held(top.home);
        idle->complete(held, errc::stopping);
        top.end_drain(held);
    });
    idle->block_until_done();
    request_stop(top)->block_until_done();
    if (idle->status() != success) return idle->status();
    return {};
}

}  // namespace coppice::detail
