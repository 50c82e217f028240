// Where a handler's sends wait, in order, until someone holds the lease.
#pragma once

#include <coppice/core/envelope.hpp>

#include <array>
#include <atomic>
#include <cstdint>

namespace coppice::detail {

class receiver;

/// A ring with one producer, the thread that runs the handler, and one consumer, whoever holds
/// the lease. That may be another thread, while the handler still runs or is blocked.
class outbox {
public:
    static constexpr std::uint32_t capacity = 64;

    /// For the producer. Acquire: the consumer has finished with the slots that it passed.
    [[nodiscard]] std::uint32_t size() const noexcept {
        return tail_.load(std::memory_order_relaxed) - head_.load(std::memory_order_acquire);
    }

    /// For the consumer. Relaxed: `drain` acquires.
    [[nodiscard]] bool empty() const noexcept {
        return tail_.load(std::memory_order_relaxed) == head_.load(std::memory_order_relaxed);
    }

    /// Returns the size before.
    std::uint32_t push(receiver& to, envelope& message) noexcept {
        const std::uint32_t earlier = size();
        const std::uint32_t tail = tail_.load(std::memory_order_relaxed);
        slots_[tail % capacity] = {&to, &message};
        tail_.store(tail + 1, std::memory_order_release);  // Publishes the slot and the message.
        return earlier;
    }

    /// Returns how many there were.
    template <class Deliver>
    std::uint32_t drain(Deliver deliver) noexcept {
        const std::uint32_t head = head_.load(std::memory_order_relaxed);  // The lease orders it.
        const std::uint32_t tail = tail_.load(std::memory_order_acquire);  // Pairs with `push`.
        for (std::uint32_t at = head; at != tail; ++at) {
            deliver(*slots_[at % capacity].to, *slots_[at % capacity].message);
        }
        head_.store(tail, std::memory_order_release);  // Pairs with `size`.
        return tail - head;
    }

private:
    struct slot {
        receiver* to;
        envelope* message;
    };

    std::atomic<std::uint32_t> head_{0};
    std::atomic<std::uint32_t> tail_{0};
    std::array<slot, capacity> slots_{};
};

}  // namespace coppice::detail
