// Where messages from other shards wait for the holder of one shard's lock.
#pragma once

#include <coppice/detail/base/compiler.hpp>
#include <coppice/detail/base/lock.hpp>
#include <coppice/detail/shard/envelope.hpp>
#include <coppice/detail/shard/resident.hpp>

#include <array>
#include <atomic>
#include <cstdint>

namespace coppice::detail {

/// A message that is between shards.
struct transit {
    resident* to;
    envelope* message;
    std::uint64_t batch;  ///< See `split::publish`.
};

/// A ring whose producers take turns under a lock of its own. Its consumer does not take that.
class inbox {
public:
    static constexpr std::uint32_t capacity = 512;

    /// Appends `first` and those behind it, up to `last`, unless they do not all fit.
    [[nodiscard]] bool append(const transit* first, const transit* last) noexcept {
        producers_.acquire_another();
        std::uint32_t tail = tail_.load(std::memory_order_relaxed);
        const auto fits = [&] { return tail - known_head_ + (last - first) <= capacity; };
        if (!fits()) known_head_ = head_.load(std::memory_order_acquire);  // Pairs with `take`.
        const bool has_room = fits();
        for (; has_room && first != last; ++first) slots_[tail++ % capacity] = *first;
        tail_.store(tail, std::memory_order_release);  // Publishes the slots and the messages.
        producers_.release();
        return has_room;
    }

    /// Any thread may ask. Relaxed: `take` acquires.
    [[nodiscard]] bool empty() const noexcept {
        return tail_.load(std::memory_order_relaxed) == head_.load(std::memory_order_relaxed);
    }

    /// Offers each in order to `accept`, until that refuses one. Returns whether it refused none.
    template <class Accept>
    bool take(shard_lock& /*held*/, Accept accept) noexcept {
        std::uint32_t head = head_.load(std::memory_order_relaxed);  // The lock orders it.
        const std::uint32_t tail = tail_.load(std::memory_order_acquire);
        if (head == tail) return true;
        // Each was written by another core, and these misses overlap.
        for (std::uint32_t at = head; at != tail; ++at)
            prefetch_to_write(slots_[at % capacity].message);
        while (head != tail && accept(slots_[head % capacity])) ++head;
        head_.store(head, std::memory_order_release);
        return head == tail;
    }

private:
    alignas(64) std::atomic<std::uint32_t> head_{0};
    alignas(64) std::atomic<std::uint32_t> tail_{0};
    std::uint32_t known_head_ = 0;
    lock producers_;
    alignas(64) std::array<transit, capacity> slots_{};
};

}  // namespace coppice::detail
