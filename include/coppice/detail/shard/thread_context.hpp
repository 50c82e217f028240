// What one thread needs to take turns.
#pragma once

#include <coppice/core/executor.hpp>
#include <coppice/detail/base/block_cache.hpp>
#include <coppice/detail/shard/outbox.hpp>
#include <coppice/exit_reason.hpp>

#include <atomic>
#include <cstdint>

namespace coppice::detail {

class kernel;

/// Its own thread's, except where it says otherwise.
class alignas(64) lane : public link<lane> {
public:
    /// A private lane serves one actor, whose sends go straight to the kernel and may block.
    explicit lane(kernel& owner, bool for_one_actor = false) noexcept
        : home(owner), buffers_for(for_one_actor ? nullptr : &owner), is_private(for_one_actor) {}

    /// Any thread may ask a turn to end after the running handler. Relaxed: where it matters that
    /// no further message is handled, the lease or a stop token orders the request.
    [[nodiscard]] bool should_yield() const noexcept {
        return yield_.load(std::memory_order_relaxed);
    }
    void set_yield(bool wanted) noexcept { yield_.store(wanted, std::memory_order_relaxed); }

    /// Whether sends to actors of `to` may go through the outbox just now.
    [[nodiscard]] bool buffers(const kernel& to) const noexcept {
        return buffers_for == &to && actor != nullptr;
    }

    kernel& home;
    const kernel* const buffers_for;
    job* actor = nullptr;  ///< The actor whose turn it is. Written under the lease.
    const bool is_private;
    bool failed = false;  ///< The running handler or hook has thrown, failed or declined.

    /// What the running handler is on, for reports by other threads. Relaxed: it is only a label.
    std::atomic<message_index> activity{0};

private:
    std::atomic<bool> yield_{false};

public:
    std::uint32_t budget = 1;   ///< The most messages that one turn may handle.
    std::uint32_t handled = 0;  ///< So far, modulo 2^32.
    duration contended{};       ///< Spent waiting for the lease so far.

    /// When another thread first saw the running start or stop. Under the lease.
    time_point hook_seen_at = end_of_time;

    block_cache blocks;
    outbox out;

    exit_reason verdict;       ///< Why the handler failed, and then why its instance ends.
    exit_reason late_verdict;  ///< Why the stop hook failed.
};

}  // namespace coppice::detail
