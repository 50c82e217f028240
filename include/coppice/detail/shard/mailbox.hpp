// The queue of one actor's messages, and its depth.
#pragma once

#include <coppice/detail/base/list.hpp>
#include <coppice/detail/shard/envelope.hpp>

#include <atomic>
#include <cstdint>

namespace coppice::detail {

/// The queue is touched under the lease. A turn borrows all of it, works through it outside the
/// lease, and gives back the rest. Notices are queued but not counted.
///
/// Each counter has one writer at a time, so a relaxed load and store does for an increment.
/// Readers outside the lease get an estimate, which they use only to end a turn early.
class mailbox {
public:
    [[nodiscard]] bool empty() const noexcept { return queue_.empty(); }
    [[nodiscard]] const envelope* front() const noexcept { return queue_.front(); }

    /// How many messages were ever put in, and taken out.
    [[nodiscard]] std::int64_t put() const noexcept { return put_.load(std::memory_order_relaxed); }
    [[nodiscard]] std::int64_t taken() const noexcept {
        return taken_.load(std::memory_order_relaxed);
    }
    [[nodiscard]] std::int64_t depth() const noexcept { return put() - taken(); }

    /// Returns the new depth.
    std::int64_t push(envelope& message) noexcept {
        queue_.push_back(message);
        const std::int64_t count = put() + 1;
        put_.store(count, std::memory_order_relaxed);
        return count - taken();
    }

    void push_notice(envelope& notice) noexcept { queue_.push_back(notice); }

    chain<envelope> borrow() noexcept { return queue_.take_all(); }
    void count_taken() noexcept { taken_.store(taken() + 1, std::memory_order_relaxed); }
    void give_back(chain<envelope> rest) noexcept { queue_.prepend(rest); }

private:
    chain<envelope> queue_;
    std::atomic<std::int64_t> put_{0};
    std::atomic<std::int64_t> taken_{0};
};

}  // namespace coppice::detail
