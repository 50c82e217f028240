// An operation that someone answers: an ask, or a wait for a callback.
#pragma once

#include <coppice/detail/actor/actor_cell.hpp>

#include <atomic>

namespace coppice::detail {

class request : public operation {
public:
    /// With `need::reply` it is an ask of `actor`. With `need::nothing` it is a wait of `actor`,
    /// and no handler is called for it.
    request(actor_cell& actor, need what) noexcept
        : operation(actor, what), has_handler_returned_(what != need::reply) {}

    /// A `reply_to` has been made, so the answer may come from anywhere. Relaxed: the handler's
    /// thread takes the lock before anything depends on it.
    void defer() noexcept { is_deferred_.store(true, std::memory_order_relaxed); }

    /// `asker`, whose cold state exists, has made it in its own turn.
    void set_asker(shard_lock& held, actor_cell& asker) noexcept;

    // These take the lock themselves.

    /// Its value has been stored.
    void answer() noexcept;

    /// Its `reply_to` has been dropped unanswered.
    void drop_reply() noexcept;

    /// Its handler has ended, on the calling thread.
    void handler_returned() noexcept;

    [[nodiscard]] COPPICE_INLINE edge_kind as_edge(const shard_lock& held) const noexcept override;

private:
    COPPICE_INLINE void completed(shard_lock& held) noexcept override;

    [[nodiscard]] bool is_deferred() const noexcept {
        return is_deferred_.load(std::memory_order_relaxed);
    }

    actor_cell* asker_ = nullptr;  // It ends the request before it is itself reaped.
    std::atomic<bool> is_deferred_{false};
    bool has_handler_returned_;
    bool is_reply_dropped_ = false;
    bool is_owed_ = false;  // Its subject counts it among its open asks.
};

}  // namespace coppice::detail
