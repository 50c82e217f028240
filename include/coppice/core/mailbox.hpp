// The queue of one actor's messages, and its depth.
#pragma once

#include <coppice/core/envelope.hpp>
#include <coppice/core/list.hpp>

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

    /// How many messages were ever put in, and taken out. Both wrap.
    [[nodiscard]] std::uint32_t put() const noexcept {
        return put_.load(std::memory_order_relaxed);
    }
    [[nodiscard]] std::uint32_t taken() const noexcept {
        return taken_.load(std::memory_order_relaxed);
    }

    /// Where the message numbered `mark` stands: 1 at the front, 0 or less once taken.
    [[nodiscard]] std::int32_t place_of(std::uint32_t mark) const noexcept {
        return static_cast<std::int32_t>(mark - taken());
    }
    [[nodiscard]] std::int32_t depth() const noexcept { return place_of(put()); }

    void push(envelope& message) noexcept {
        queue_.push_back(message);
        put_.store(put() + 1, std::memory_order_relaxed);
    }
    void push_notice(envelope& notice) noexcept { queue_.push_back(notice); }

    chain<envelope> borrow() noexcept { return queue_.take_all(); }
    void count_taken() noexcept { taken_.store(taken() + 1, std::memory_order_relaxed); }
    void give_back(chain<envelope> rest) noexcept { queue_.prepend(rest); }

private:
    chain<envelope> queue_;
    std::atomic<std::uint32_t> put_{0};
    std::atomic<std::uint32_t> taken_{0};
};

}  // namespace coppice::detail
