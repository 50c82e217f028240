// What a sender reads of an actor, kept away from the cache lines that the actor's turns write.
#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>

namespace coppice::detail {

class shard_lock;

inline constexpr std::size_t max_shards = 64;

/// Who may send to a mailbox through an outbox, with no answer from the shard.
enum class gate : std::uint8_t {
    anyone,
    insiders,  ///< Its tree is draining, so only actors that are draining too.
    nobody,    ///< It is closed, or it refuses messages at its limit.
};

/// An actor is in one of 64 *buckets*, and lives on the shard that has its bucket. So a pool splits
/// and merges by changing a table, and touches no actor that is idle.
class entrance {
public:
    /// A route is a bucket, and a bit that says whether the actor is crowded.
    static constexpr std::size_t routes = 2 * max_shards;

    /// Relaxed: a send that races with a change is accepted, and then counted as undelivered if
    /// need be.
    [[nodiscard]] gate admits() const noexcept { return gate_.load(std::memory_order_relaxed); }

    /// Relaxed: the bucket changes only under every lock, and the rest is a hint.
    [[nodiscard]] std::size_t route() const noexcept {
        return route_.load(std::memory_order_relaxed);
    }
    [[nodiscard]] std::size_t bucket() const noexcept { return route() % max_shards; }

    /// Mail for a crowded actor goes in no batch, so that its senders are paused in time.
    [[nodiscard]] bool is_crowded() const noexcept { return route() >= max_shards; }

    void set_gate(shard_lock& /*held*/, gate to) noexcept {
        gate_.store(to, std::memory_order_relaxed);
    }
    void set_route(shard_lock& /*held*/, std::size_t to, bool is_so_crowded) noexcept {
        store_route(to, is_so_crowded);
    }

protected:
    /// Before anyone else can reach it. Actors that are made together often work together, so those
    /// in one page of memory begin in one bucket.
    void open_entrance(gate first, bool is_so_crowded) noexcept {
        gate_.store(first, std::memory_order_relaxed);
        store_route(reinterpret_cast<std::uintptr_t>(this) / 4096 % max_shards, is_so_crowded);
    }

    std::uint16_t place_in_page = 0;  ///< It is for the `cell_heap`, and only fills the same gap.

private:
    void store_route(std::size_t to, bool is_so_crowded) noexcept {
        route_.store(static_cast<std::uint8_t>(to + (is_so_crowded ? max_shards : 0)),
                     std::memory_order_relaxed);
    }

    std::atomic<gate> gate_{gate::nobody};
    std::atomic<std::uint8_t> route_{0};
};

}  // namespace coppice::detail
