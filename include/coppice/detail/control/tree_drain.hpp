// A drain: it waits for a tree to run out of work, and then paces its stop.
#pragma once

#include <coppice/detail/control/kernel.hpp>
#include <coppice/detail/control/supervisor_node.hpp>

#include <cstdint>

namespace coppice::detail {

/// It seals the tree once all of it is marked. Each sealed node tells its supervisor when it
/// becomes busy or idle, so one look at the top says how the whole tree stands, whatever its size.
///
/// As a timer it takes that look every millisecond until the tree is idle. As an operation it is
/// then the command to stop. As a chore it lets each supervisor stop its next child when all is
/// idle again.
class tree_drain final : public operation, public chore {
public:
    /// Whoever drains waits for `outcome`, which may give up first.
    tree_drain(supervisor_node& top, time_point deadline, operation& outcome) noexcept
        : operation(top, need::end), top_(top), deadline_(deadline), outcome_(outcome) {}

    /// The top's cold state must exist.
    void begin(control_lock& held) noexcept;

    /// Whether it has stopped waiting for the tree's work.
    [[nodiscard]] bool is_cut_short(const control_lock& /*held*/) const noexcept {
        return failure_ != success || done();
    }

    void cut_short(control_lock& held, errc why) noexcept {
        if (failure_ == success) failure_ = why;
        look_again(held);
    }

    /// `waiting` gets leave when no actor that is still running has work.
    void wait_for_quiet(control_lock& held, supervisor_node& waiting) noexcept {
        if (!list<supervisor_node, drain_tag>::is_linked(waiting)) waiting_.push_back(waiting);
        look_again(held);
    }

    /// A postponed chore runs after all steps, and so after all news of idleness has reached the
    /// top.
    void look_again(control_lock& held) noexcept {
        if (waiting_.empty() || list<chore>::is_linked(*this)) return;
        retain();
        held.postpone(*this);
    }

private:
    COPPICE_INLINE void expire(shard_lock& held) noexcept override;
    COPPICE_INLINE void run(control_lock& held) noexcept override;
    COPPICE_INLINE void completed(shard_lock& held) noexcept override;

    [[nodiscard]] bool seal(control_lock& held) noexcept;
    [[nodiscard]] bool is_idle(control_lock& held) noexcept;
    void stop_tree(control_lock& held) noexcept;

    supervisor_node& top_;
    const time_point deadline_;
    const ref<operation> outcome_;
    list<supervisor_node, drain_tag> waiting_;
    std::uint64_t lost_before_ = 0;
    errc failure_ = success;
    bool is_sealed_ = false;
    bool is_stopping_ = false;
};

/// Stops `supervisor` as `terminate_child` would, but succeeds if it has ended already. Its cold
/// state must exist.
void stop_supervisor(control_lock& held, node& supervisor, operation& done) noexcept;

}  // namespace coppice::detail
