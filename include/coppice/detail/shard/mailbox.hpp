// The queue of one actor's messages, its depth and its limit.
#pragma once

#include <coppice/detail/base/list.hpp>
#include <coppice/detail/shard/envelope.hpp>

#include <atomic>
#include <cstdint>

namespace coppice::detail {

class shard_lock;

/// A turn borrows the whole queue, works through it outside the lock, and gives back the rest.
/// Notices are queued but not counted.
///
/// Each counter has one writer at a time, so a relaxed load and store does for an increment.
/// Readers outside the lock get an estimate, which they use only to end a turn early.
class mailbox {
public:
    explicit mailbox(std::int32_t most) noexcept : limit(most) {}

    // Any thread may call these.

    /// How many messages were ever put in, and taken out.
    [[nodiscard]] std::int64_t put() const noexcept { return put_.load(std::memory_order_relaxed); }
    [[nodiscard]] std::int64_t taken() const noexcept {
        return taken_.load(std::memory_order_relaxed);
    }
    [[nodiscard]] std::int64_t depth() const noexcept { return put() - taken(); }

    /// Only whoever has borrowed the queue may call this.
    void count_taken(std::int64_t count = 1) noexcept {
        taken_.store(taken() + count, std::memory_order_relaxed);
    }

    [[nodiscard]] bool empty(const shard_lock& /*held*/) const noexcept { return queue_.empty(); }
    [[nodiscard]] const envelope& front(const shard_lock& /*held*/) const noexcept {
        return *queue_.front();
    }

    /// Its depth, with the messages that are accepted and still being moved in.
    [[nodiscard]] std::int64_t load(const shard_lock& /*held*/) const noexcept {
        return depth() + reserved_;
    }
    /// The same for `put`.
    [[nodiscard]] std::int64_t last_accepted(const shard_lock& /*held*/) const noexcept {
        return put() + reserved_;
    }

    void reserve(shard_lock& /*held*/) noexcept { ++reserved_; }
    void unreserve(shard_lock& /*held*/) noexcept { --reserved_; }

    /// Returns the new depth.
    std::int64_t push(shard_lock& /*held*/, envelope& message) noexcept {
        queue_.push_back(message);
        const std::int64_t count = put() + 1;
        put_.store(count, std::memory_order_relaxed);
        return count - taken();
    }

    /// For the rarer changes to its order. Notices count for nothing, and other messages by
    /// `count_put`.
    [[nodiscard]] chain<envelope>& queue(shard_lock& /*held*/) noexcept { return queue_; }

    /// A negative count is of messages that are withdrawn, and will never be taken.
    void count_put(shard_lock& /*held*/, std::int64_t count) noexcept {
        put_.store(put() + count, std::memory_order_relaxed);
    }

    chain<envelope> borrow(shard_lock& /*held*/) noexcept { return queue_.take_all(); }
    void give_back(shard_lock& /*held*/, chain<envelope> rest) noexcept { queue_.prepend(rest); }

    const std::int32_t limit;

private:
    std::uint16_t reserved_ = 0;  // Each thread reserves one place at a time.
    chain<envelope> queue_;
    std::atomic<std::int64_t> put_{0};
    std::atomic<std::int64_t> taken_{0};
};

}  // namespace coppice::detail
