// The state that a runtime's threads share, and the way in and out of it.
//
// Mailboxes, run queues, timers, supervisors and the wait graph are plain single-threaded data.
// One lease guards them all, and no handler, hook, destructor or observer runs under it.
#pragma once

#include <coppice/core/executor.hpp>
#include <coppice/core/journal.hpp>
#include <coppice/detail/base/block_cache.hpp>
#include <coppice/detail/base/lock.hpp>
#include <coppice/detail/base/timer_heap.hpp>
#include <coppice/detail/shard/envelope.hpp>
#include <coppice/detail/shard/run_queue.hpp>
#include <coppice/detail/shard/thread_context.hpp>

#include <atomic>
#include <concepts>
#include <cstdint>
#include <memory>
#include <vector>

namespace coppice::detail {

class cell;
class operation;
struct subject_tag;

/// Things whose destructors belong to users, waiting for the janitor's turn.
struct litter {
    chain<envelope> messages;
    chain<counted> unreferenced;
    chain<counted> retired;  ///< Cells that were removed from their supervisors.
};

/// One step of a search through the wait graph.
struct search_step {
    cell* at;
    operation* via;
    std::size_t from;
    std::uint8_t strength;
};

/// Everything here needs the lease, unless it says otherwise.
class kernel {
public:
    /// The calling thread's lane, in this kernel or another; null outside all of them. No lease.
    /// Each shared library has its own copy of a thread-local, so all use the kernel maker's.
    [[nodiscard]] lane*& lane_of_this_thread() const noexcept {
        if (was_made_in_this_library()) [[likely]]
            return local_lane();
        return find_lane_();
    }

    [[nodiscard]] bool was_made_in_this_library() const noexcept {
        return find_lane_ == &local_lane;
    }

    [[nodiscard]] time_point now() const noexcept { return host->now(); }

    /// Has `wake` fired when the lease is next let go.
    void raise(signal& wake) noexcept {
        if (std::exchange(wake.raised, true)) return;
        wake.retain();
        signals_.push_back(wake);
    }

    /// Drops a reference without running a destructor.
    void let_go(counted& object) noexcept {
        if (!object.drop()) return;
        waste.unreferenced.push_back(object);
        call_janitor();
    }

    void call_janitor() noexcept {
        if (!sweeping && !list<job>::is_linked(*janitor)) jobs.push(*janitor);
    }

    /// Has the supervisor `due` take a step before the lease is let go. Steps that follow from it
    /// are queued in turn, so a deep tree needs no deep stack.
    void queue_step(job& due) noexcept {
        if (!list<job>::is_linked(due)) steps_.push_back(due);
    }

    /// Delivers what every running handler has sent so far.
    void collect_all() const noexcept {
        for (lane* each = lanes.front(); each != nullptr; each = lanes.after(*each)) {
            if (!each->out.empty()) each->actor->collect();
        }
    }

    /// Takes the lease, so that the caller sees the effect of every send that it knows of.
    [[gnu::noinline]] void enter() noexcept {
        lock.acquire();
        const lane* const mine = lane_of_this_thread();
        if (mine != nullptr && mine->buffers(*this)) {
            if (!mine->out.empty()) mine->actor->collect();
        } else {
            collect_all();
        }
    }

    [[gnu::noinline]] void leave() noexcept {
        take_steps();
        host->react();
        lend();
    }

    /// Lets go of the lease, and fires what was raised under it.
    void lend() noexcept {
        if (signals_.empty()) [[likely]] {
            lock.release();
        } else {
            lend_and_fire();
        }
    }

    /// Nobody watches a private lane, so what its turn has queued or armed so far is seen to first.
    void react_if_private(const lane& mine) const noexcept {
        if (mine.is_private) host->react();
    }

    /// Takes the lease back at the end of a turn.
    void reclaim(lane& mine) noexcept {
        if (!lock.try_acquire()) [[unlikely]]
            wait_for_lease(mine);
    }

    /// Runs one job's turn on the calling thread, whose lane is `mine`, and all that follows.
    template <std::derived_from<job> Job>
    void run(Job& next, lane& mine) noexcept {
        next.take_turn(mine);
        if (mine.blocks.has_surplus()) [[unlikely]]
            depot.take_surplus(mine.blocks);
        take_steps();
        if (!signals_.empty()) [[unlikely]] {
            host->react();
            lend();
            reclaim(mine);
        }
    }

    void take_steps() noexcept {
        while (job* const due = steps_.pop_front()) due->take_step();
    }

    /// SplitMix64, which gives the same numbers with every standard library.
    std::uint64_t random() noexcept {
        std::uint64_t bits = (random_state += 0x9e3779b97f4a7c15U);
        bits = (bits ^ (bits >> 30U)) * 0xbf58476d1ce4e5b9U;
        bits = (bits ^ (bits >> 27U)) * 0x94d049bb133111ebU;
        return bits ^ (bits >> 31U);
    }

    [[nodiscard]] bool reports(event_kind kind) const noexcept {
        return reported[static_cast<std::size_t>(kind)];
    }

private:
    static lane*& local_lane() noexcept {
        static thread_local lane* mine = nullptr;
        return mine;
    }

    [[gnu::noinline]] void lend_and_fire() noexcept {
        while (counted* const next = signals_.pop_front()) {
            auto& wake = static_cast<signal&>(*next);
            wake.raised = false;
            const bool was_last = signals_.empty();
            lock.release();
            wake.fire();
            wake.release();
            if (was_last) return;
            lock.acquire();
        }
        lock.release();
    }

    [[gnu::noinline]] void wait_for_lease(lane& mine) noexcept {
        const time_point from = std::chrono::steady_clock::now();
        lock.acquire();
        mine.contended += std::chrono::steady_clock::now() - from;
    }

    // Read by every send, so kept off the cache lines that the lease's holder writes.
    lane*& (*find_lane_)() noexcept = &local_lane;

public:
    std::unique_ptr<executor> host;
    ref<job> janitor;

    alignas(64) lease lock;
    run_queue jobs;
    list<lane> lanes;  ///< Those that may have something in their outbox.
    statistics totals;
    timer_store timers;

    block_depot depot;
    block_cache blocks;  ///< For messages that are sealed under the lease.

    litter waste;
    list<operation, subject_tag> after_sweep;  ///< To complete once today's waste is gone.
    bool sweeping = false;

    std::array<bool, event_kinds> reported{};
    journal events;

    std::vector<search_step> search;
    std::uint64_t random_state = 0;
    bool closing = false;  ///< Every tree has ended.
    bool closed = false;   ///< No job will run again.

private:
    list<job> steps_;
    chain<counted> signals_;
};

/// Holds a kernel's lease for a scope.
class access {
public:
    explicit access(kernel& held) noexcept : held_(held) { held.enter(); }
    access(const access&) = delete;
    access& operator=(const access&) = delete;
    ~access() { held_.leave(); }

private:
    kernel& held_;
};

/// Makes `mine` the calling thread's lane for a scope.
class lane_scope {
public:
    explicit lane_scope(lane& mine) noexcept
        : slot_(mine.home.lane_of_this_thread()), outer_(std::exchange(slot_, &mine)) {}
    lane_scope(const lane_scope&) = delete;
    lane_scope& operator=(const lane_scope&) = delete;
    ~lane_scope() { slot_ = outer_; }

private:
    lane*& slot_;
    lane* outer_;
};

/// A block for an envelope, from a thread that does not hold the lease.
[[gnu::noinline]] inline void* take_block(lane& mine, std::uint8_t size_class, std::size_t size) {
    if (void* const block = mine.blocks.take(size_class)) return block;
    if (mine.home.depot.has_stock(size_class)) {
        const access held(mine.home);
        mine.home.depot.restock(mine.blocks, size_class);
    }
    void* const block = mine.blocks.take(size_class);
    return block != nullptr ? block : allocate_block(size_class, size);
}

}  // namespace coppice::detail
