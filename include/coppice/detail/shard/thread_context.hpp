// What a thread needs to take turns.
#pragma once

#include <coppice/detail/base/block_cache.hpp>
#include <coppice/detail/shard/entrance.hpp>
#include <coppice/detail/shard/outbox.hpp>
#include <coppice/exit_reason.hpp>
#include <coppice/time.hpp>

#include <array>
#include <atomic>
#include <cstdint>

namespace coppice::detail {

class shard_set;

inline constexpr std::uint8_t no_shard = max_shards;

enum class thread_role : std::uint8_t {
    pooled,     ///< It is a pool's worker, which the pool's watcher looks in on.
    dedicated,  ///< It serves one actor, whose sends go straight to the shard and may block.
    lone,       ///< It runs a loop or a simulation, or is a helper that takes no turns.
};

/// It belongs to its thread, except where a member says otherwise. Nothing in it describes an actor
/// for longer than one turn. A thread that has one never blocks in coppice, unless it is dedicated.
class alignas(64) thread_context : public link<thread_context> {
public:
    thread_context(const thread_context&) = delete;
    thread_context& operator=(const thread_context&) = delete;

    /// Any thread may ask a turn to end after the running handler. Relaxed: where it matters that
    /// no further message is handled, the lock or a stop token orders the request.
    [[nodiscard]] bool should_yield() const noexcept {
        return yield_.load(std::memory_order_relaxed);
    }
    void set_yield(bool wanted) noexcept { yield_.store(wanted, std::memory_order_relaxed); }

    /// Whether sends to the residents of `to` may go through the outbox just now.
    [[nodiscard]] bool buffers(const shard_set& to) const noexcept {
        return buffers_for_ == &to && actor != nullptr;
    }

    /// Delivers what the running handler has sent so far. Any holder of the lock may call it.
    virtual void deliver_outbox(shard_lock& held) noexcept = 0;

    const shard_set& home;

private:
    const shard_set* const buffers_for_;
    std::atomic<bool> yield_{false};

public:
    const thread_role role;
    std::uint8_t shard = no_shard;  ///< It has served this shard of a split pool, and may still.
    std::uint32_t budget = 1;       ///< One turn may handle this many messages.
    resident* actor = nullptr;      ///< Whose turn it is. Its thread writes it under the lock.
    std::uint32_t handled = 0;      ///< How many messages it has handled, modulo 2^32.
    duration contended{};           ///< How long it has waited for the lock.

    /// When the start or stop in this turn began, if anyone has looked at the clock. The lock
    /// guards it.
    time_point hook_began = end_of_time;

    /// By route: whether such an actor is on another shard and not crowded, so that a send need
    /// not look at its mailbox.
    std::array<bool, entrance::routes> is_far{};

    /// A reading of the clock since the watcher's last tick, `unread`, or for a thread that nobody
    /// watches `end_of_time`. Relaxed: it stands alone.
    std::atomic<time_point> recent_time{end_of_time};
    static constexpr time_point unread = time_point::min();

    // These two actors may be gone.
    const resident* last_asked = nullptr;
    const resident* last_seen = nullptr;
    std::int64_t room_seen = 0;  ///< How much room that one's mailbox had.

    block_cache blocks;
    outbox out;

    /// Why the actor has failed and then why it ends, and why its stop hook has failed. A turn
    /// borrows these, so that a crash allocates nothing and an idle actor has no room for text.
    exit_reason verdict;
    exit_reason stop_hook_verdict;

protected:
    thread_context(const shard_set& of, thread_role its_role) noexcept
        : home(of),
          buffers_for_(its_role == thread_role::dedicated ? nullptr : &of),
          role(its_role) {}
    ~thread_context() = default;
};

}  // namespace coppice::detail
