// Waits for a draining tree to run out of work.
#pragma once

#include <coppice/detail/control/kernel.hpp>
#include <coppice/detail/control/supervisor_node.hpp>

namespace coppice::detail {

/// It seals the tree once all of it is marked. It completes with success when all of it is idle,
/// with `timeout` at the deadline, and with `not_running` if the tree ends first.
///
/// Each sealed node tells its supervisor when it becomes busy or idle, so one look at the top says
/// how the whole tree stands, whatever its size. The wait takes that look every millisecond.
class idle_wait final : public operation {
public:
    idle_wait(supervisor_node& top, duration limit) noexcept
        : operation(top, need::nothing), top_(top), deadline_(later(top.home.now(), limit)) {}

    void expire(shard_lock& held) noexcept override {
        constexpr duration interval = std::chrono::milliseconds{1};
        if (!top_.status(held).is_open) return complete(held, errc::not_running);
        const time_point now = home().now();
        time_point next_look = later(now, interval);
        if (seal(with_control(held))) {
            if (is_idle(with_control(held))) return complete(held, success);
            if (now >= deadline_) return complete(held, errc::timeout);
            if (deadline_ < next_look) next_look = deadline_;
        }
        expire_at(held, next_look, errc::timeout);
    }

private:
    /// Returns whether the seal has reached every node.
    bool seal(control_lock& held) noexcept {
        if (is_sealed_) return true;
        held.run_chores();
        if (top_.is_settled(held) && top_.own_drain(held) != drain_stage::sealed) {
            top_.seal(held);
            held.run_chores();
        }
        is_sealed_ = top_.is_settled(held);
        return is_sealed_;
    }

    /// News of a busy node travels up by its ancestors' steps, so none of those may be waiting.
    bool is_idle(control_lock& held) noexcept {
        held.collect_all();
        held.run_chores();
        return !held.has_new_chores() && top_.is_settled(held) && !top_.status(held).holds_up_drain;
    }

    supervisor_node& top_;
    time_point deadline_;
    bool is_sealed_ = false;
};

}  // namespace coppice::detail
