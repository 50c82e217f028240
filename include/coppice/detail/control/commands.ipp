// Turns each command into an operation, and gives it to the supervisor that can carry it out.
#pragma once

#include <coppice/detail/base/attempt.hpp>
#include <coppice/detail/base/downcast.hpp>
#include <coppice/detail/control/commands.hpp>
#include <coppice/detail/control/kernel.hpp>
#include <coppice/detail/control/static_supervisor.hpp>
#include <coppice/detail/control/tree_drain.hpp>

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
    return command(supervisor, need::end, [&](control_lock& held, operation& done) {
        downcast<supervisor_node>(supervisor).cut_drain_short(held, errc::not_running);
        stop_supervisor(held, supervisor, done);
    });
}

COPPICE_INLINE void end_wait::prepare_value(shard_lock& held) noexcept {
    const exit_reason& reason = downcast<supervisor_node>(*subject).reason(held);
    assign(downcast<valued<exit_reason, end_wait>>(*this).value.emplace(), reason.kind,
           reason.text);
}

COPPICE_INLINE ref<valued<exit_reason, end_wait>> await_end(node& supervisor, duration limit) {
    auto done = make_ref<valued<exit_reason, end_wait>>(supervisor, need::end);
    done->is_open_ended = limit == forever;
    control_lock held(supervisor.home);
    supervisor.cold(held);
    if (!supervisor.status(held).is_open) {
        done->complete_after_reaping(held, success);
        return done;
    }
    supervisor.watch_end(held, *done);
    if (limit != forever) done->expire_at(held, later(supervisor.home.now(), limit), errc::timeout);
    return done;
}

COPPICE_INLINE ref<operation> terminate_child(node& child) {
    return command(child, need::end, [&child](control_lock& held, operation& done) {
        if (child.spec.is_supervisor)
            downcast<supervisor_node>(child).cut_drain_short(held, errc::not_running);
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

[[COPPICE_COLD]] COPPICE_INLINE void refuse(operation& unbegun, errc code,
                                            std::string_view why) noexcept {
    control_lock held(unbegun.home());
    unbegun.complete(held, code, why);
}

COPPICE_INLINE void crash(node& victim, std::string_view why) noexcept {
    control_lock held(victim.home);
    victim.crash(held, why);
    victim.home.host().after_command(held);
}

/// What whoever drains waits for. Its limit holds though nobody runs the stop that follows it.
class drain_outcome final : public operation {
public:
    drain_outcome(node& top, time_point deadline) noexcept
        : operation(top, need::end), deadline_(deadline) {}

    void bear_neglect(control_lock& held, duration how_long) noexcept override {
        if (deadline_ == end_of_time) return operation::bear_neglect(held, how_long);
        const bool is_late =
            how_long >= std::chrono::milliseconds{100} && home().now() >= deadline_;
        if (is_late) complete(held, errc::timeout, neglected_loop);
    }

private:
    time_point deadline_;
};

COPPICE_INLINE ref<operation> begin_drain(node& supervisor, duration limit, const node* caller) {
    auto& top = downcast<supervisor_node>(supervisor);
    const time_point deadline = later(top.home.now(), limit);
    ref<operation> outcome = make_ref<drain_outcome>(top, deadline);
    while (caller != nullptr && caller != &supervisor) caller = caller->parent;
    outcome->is_open_ended = caller != nullptr;
    const ref<tree_drain> drain = make_ref<tree_drain>(top, deadline, *outcome);
    control_lock held(top.home);
    top.cold(held);
    top.status(held).is_open ? drain->begin(held) : outcome->complete(held, errc::not_running);
    return outcome;
}

}  // namespace coppice::detail
