// A pool's routing while it is spread over several shards, each with one worker.
//
// A worker holds only its own shard's lock around a turn of an *ordinary* actor: one that runs, and
// has no part in a pause or a drain. What that sends to other shards gathers in a batch. An ask
// between two ordinary actors takes the locks of their two shards. All else takes every lock, which
// first delivers the batches, so the rest of the core never sees a split pool.
//
// Messages keep their causal order. A shard delivers its inbox in order, and a batch counts in no
// inbox until it is in all of them. So whatever a message causes is behind all that came before it.
#pragma once

#include <coppice/detail/actor/turn.hpp>
#include <coppice/detail/shard/inbox.hpp>

#include <array>
#include <atomic>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>

namespace coppice::detail {

class split final : public splitter {
public:
    struct port;

    /// It can make up to `most` shards. The caller holds no lock.
    split(shard_set& of, std::size_t most);
    virtual ~split() = default;

    // For a wide hold. The bodies are in split.ipp.

    /// Makes a shard for each of `workers`, and deals the buckets among them. `deal_jobs` follows.
    void begin(control_lock& held, std::span<thread_context* const> workers) noexcept;

    /// Moves a slice of the jobs that were waiting to their shards. Returns whether none is left.
    [[nodiscard]] bool deal_jobs(control_lock& held) noexcept;

    void merge(control_lock& held) noexcept;

    [[nodiscard]] std::size_t count(const control_lock& /*held*/) const noexcept { return count_; }

    /// Expires a slice of the other shards' timers, or after a merge moves a slice to the first.
    /// Returns whether none is left.
    [[nodiscard]] bool tend_timers(control_lock& held, time_point now) noexcept;

    /// For how long the worker of a shard has had nothing to do since the split.
    [[nodiscard]] duration idle_time(const control_lock& /*held*/, std::size_t index,
                                     time_point now) const noexcept {
        const port& it = ports_[index];
        return it.idle + (it.polls_since < now ? now - it.polls_since : duration::zero());
    }
    [[nodiscard]] bool is_polling(const control_lock& /*held*/, std::size_t index) const noexcept {
        return ports_[index].polls_since != end_of_time;
    }

    /// Has `mine`, the calling thread's context, serve a shard that `begin` gave it, or `no_shard`.
    void enter(const control_lock& held, thread_context& mine, std::size_t index) const noexcept;

    // For a worker. Each begins with the narrow hold of `take_own`, and may end with a wide one.

    [[nodiscard]] port& port_of(const thread_context& mine) const noexcept {
        return ports_[mine.shard];
    }

    /// Takes the next job of its shard. With none it waits until there may be one, and returns
    /// null.
    [[nodiscard]] job* next_job(control_lock& held, port& own, thread_context& mine) noexcept;

    /// `actor` is ordinary.
    void take_turn(control_lock& held, port& own, actor_cell& actor, thread_context& mine) noexcept;

    // For the locks.

    COPPICE_INLINE void take_others(shard_lock& held) noexcept override;
    [[nodiscard]] COPPICE_INLINE bool take_own(shard_lock& held,
                                               thread_context& mine) noexcept override;
    [[nodiscard]] COPPICE_INLINE bool take_also(shard_lock& held,
                                                std::size_t other) noexcept override;
    COPPICE_INLINE void let_go(shard_mask locks) noexcept override;
    [[nodiscard]] shard& at(std::size_t index) noexcept override { return *ports_[index].state; }

    /// A batch has at most so many messages.
    static constexpr std::uint32_t batch_size = 64;

    /// A shard's dealings with the others. Its lock guards all but the first three.
    struct port {
        /// Its worker is to stop polling. Relaxed: that takes the lock next.
        void ring() noexcept {
            rings.store(rings.load(std::memory_order_relaxed) + 1, std::memory_order_relaxed);
        }

        inbox in;
        alignas(64) std::atomic<std::uint64_t> committed{0};  ///< The last of its whole batches.
        alignas(64) std::atomic<std::uint32_t> rings{0};

        shard own;
        shard* state = &own;  ///< The first shard is the kernel's.
        shard_mask bit = 0;
        const thread_context* worker = nullptr;
        std::uint64_t handled = 0;  ///< These are not yet in the totals.
        std::uint32_t since_exchange = 0;
        std::uint32_t exported = 0;
        time_point polls_since = end_of_time;
        duration idle{};
        std::uint64_t batch = 0;  ///< Its number times 64, plus the shard's.
        std::array<transit, batch_size> exports{};
        std::array<std::uint64_t, max_shards> known_committed{};
    };

private:
    [[nodiscard]] bool take_own(shard_lock& held, port& own, thread_context& mine) noexcept;
    /// An exchange costs a few cache misses, and other shards may be waiting for what it brings.
    static constexpr std::uint32_t messages_per_exchange = 32;

    static void lend_own(shard_lock& held, port& own) noexcept;
    [[nodiscard]] bool route_outbox(shard_lock& held, port& own, thread_context& mine) noexcept;
    [[nodiscard]] bool publish(port& from) noexcept;
    bool take_inbox(shard_lock& held, port& of) noexcept;
    void poll(control_lock& held, thread_context& mine) noexcept;
    void set_count(std::size_t count) noexcept;

    shard_set& set_;
    const std::size_t most_;
    const std::unique_ptr<port[]> ports_;

    // These change only under every lock.
    std::size_t count_ = 1;
    run_queue undealt_;
};

}  // namespace coppice::detail
