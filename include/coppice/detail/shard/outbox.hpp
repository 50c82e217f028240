// Where a handler's sends wait, in order, until someone holds the lock.
#pragma once

#include <coppice/detail/shard/envelope.hpp>
#include <coppice/detail/shard/resident.hpp>

#include <array>
#include <atomic>
#include <cstdint>

namespace coppice::detail {

/// A ring with one producer, the thread that runs the handler, and one consumer, whoever holds
/// the lock. That may be another thread, while the handler still runs or is blocked.
class outbox {
public:
    static constexpr std::uint32_t capacity = 64;

    /// For the producer. Acquire: the consumer has finished with the slots that it passed.
    [[nodiscard]] std::uint32_t size() const noexcept {
        return pushed() - head_.load(std::memory_order_acquire);
    }

    /// For the consumer. Relaxed: `drain` acquires.
    [[nodiscard]] bool empty() const noexcept {
        return tail_.load(std::memory_order_relaxed) == head_.load(std::memory_order_relaxed);
    }

    /// Returns the size before.
    std::uint32_t push(resident& to, envelope& message) noexcept {
        const std::uint32_t tail = pushed();
        const std::uint32_t earlier = tail - head_.load(std::memory_order_acquire);
        receivers_[tail % capacity] = &to;
        messages_[tail % capacity] = &message;
        tail_.store(tail + 1, std::memory_order_release);  // Publishes the slot and the message.
        return earlier;
    }

    /// For the producer: how many it has ever pushed, modulo 2^32.
    [[nodiscard]] std::uint32_t pushed() const noexcept {
        return tail_.load(std::memory_order_relaxed);
    }

    template <class Deliver>
    void drain(shard_lock& /*held*/, Deliver deliver) noexcept {
        const std::uint32_t head = head_.load(std::memory_order_relaxed);  // The lock orders it.
        const std::uint32_t tail = tail_.load(std::memory_order_acquire);  // Pairs with `push`.
        for (std::uint32_t at = head; at != tail; ++at) {
            deliver(*receivers_[at % capacity], *messages_[at % capacity]);
        }
        head_.store(tail, std::memory_order_release);  // Pairs with `size`.
    }

    /// The same, until `deliver` refuses one. Returns whether it refused none.
    template <class Deliver>
    bool drain_while(shard_lock& /*held*/, Deliver deliver) noexcept {
        std::uint32_t head = head_.load(std::memory_order_relaxed);
        const std::uint32_t tail = tail_.load(std::memory_order_acquire);
        while (head != tail && deliver(*receivers_[head % capacity], *messages_[head % capacity]))
            ++head;
        head_.store(head, std::memory_order_release);
        return head == tail;
    }

    /// For the producer, once it has pushed any. That actor may be gone.
    [[nodiscard]] resident* last_receiver() const noexcept {
        return receivers_[(pushed() - 1) % capacity];
    }
    [[nodiscard]] envelope& last_message() const noexcept {
        return *messages_[(pushed() - 1) % capacity];
    }

    /// For the producer, which has taken what was in it.
    void clear(shard_lock& /*held*/) noexcept { head_.store(pushed(), std::memory_order_relaxed); }

private:
    std::atomic<std::uint32_t> head_{0};
    std::atomic<std::uint32_t> tail_{0};
    // Not pairs, which GCC would write through a vector register, at a cost on every hop.
    std::array<resident*, capacity> receivers_{};
    std::array<envelope*, capacity> messages_{};
};

}  // namespace coppice::detail
