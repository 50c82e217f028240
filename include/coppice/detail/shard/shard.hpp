// The state that moves messages: mailboxes, a run queue and timers, under one lock.
#pragma once

#include <coppice/detail/base/block_depot.hpp>
#include <coppice/detail/base/lock.hpp>
#include <coppice/detail/base/timer_heap.hpp>
#include <coppice/detail/base/wakeup.hpp>
#include <coppice/detail/shard/run_queue.hpp>
#include <coppice/detail/shard/thread_context.hpp>
#include <coppice/event.hpp>

#include <cstdint>
#include <utility>

namespace coppice::detail {

/// Something that happens at a time, under the lock.
class timer : public heap_entry {
public:
    /// It has been disarmed by now.
    virtual void expire(shard_lock& held) noexcept = 0;

protected:
    ~timer() = default;
};

/// What was thrown away under the lock, and has destructors that belong to users.
struct garbage {
    [[nodiscard]] bool empty() const noexcept { return messages.empty() && unreferenced.empty(); }

    chain<envelope> messages;
    chain<counted> unreferenced;
};

/// Its public members need no lock. All the others are reached through a `shard_lock`.
class shard {
public:
    /// The calling thread's context, in this runtime or another; null outside all of them. Each
    /// shared library has its own copy of a thread-local, so all use that of the shard's maker.
    [[nodiscard]] thread_context*& this_thread() const noexcept {
        if (was_made_in_this_library()) [[likely]]
            return local_context();
        return find_context_();
    }

    [[nodiscard]] bool was_made_in_this_library() const noexcept {
        return find_context_ == &local_context;
    }

    [[nodiscard]] bool may_have_blocks(std::uint8_t size_class) const noexcept {
        return depot_.has_stock(size_class);
    }

private:
    friend class shard_lock;

    static thread_context*& local_context() noexcept {
        static thread_local thread_context* mine = nullptr;
        return mine;
    }

    // Every send reads this, so it is kept off the cache lines that the lock's holder writes.
    thread_context*& (*find_context_)() noexcept = &local_context;

    alignas(64) lock lock_;
    run_queue jobs_;
    chain<counted> wakeups_;
    statistics totals_;
    list<thread_context> senders_;
    timer_heap timers_;
    block_depot depot_;
    block_cache blocks_;
    garbage garbage_;
    job upkeep_;
    bool is_upkeep_urgent_ = false;
    bool is_reaping_ = false;
};

/// The proof that its thread holds a shard's lock. A function that needs the lock takes one, and
/// runs no users' code.
class shard_lock {
public:
    /// How many units of work a long job may do in one hold. A unit is one step of a walk.
    static constexpr int slice = 256;

    shard_lock(const shard_lock&) = delete;
    shard_lock& operator=(const shard_lock&) = delete;

    [[nodiscard]] run_queue& jobs() const noexcept { return state().jobs_; }
    [[nodiscard]] timer_heap& timers() const noexcept { return state().timers_; }
    [[nodiscard]] block_depot& depot() const noexcept { return state().depot_; }
    [[nodiscard]] statistics& totals() const noexcept { return state().totals_; }

    /// The threads that may have something in their outbox.
    [[nodiscard]] list<thread_context>& senders() const noexcept { return state().senders_; }

    /// The blocks for messages from threads that have no cache of their own.
    [[nodiscard]] block_cache& blocks() const noexcept { return state().blocks_; }

    /// Takes one unit from this hold's slice. Once that fails, the rest of a long job must wait for
    /// a later hold.
    [[nodiscard]] bool spend() noexcept { return --units_ >= 0; }

    [[nodiscard]] int units_left() const noexcept { return units_; }

    /// Has `sleeper` fired when the lock is next let go.
    [[gnu::noinline]] void wake(wakeup& sleeper) const noexcept {
        sleeper.add_to(state().wakeups_);
    }
    [[nodiscard]] bool has_wakeups() const noexcept { return !state().wakeups_.empty(); }

    /// Drops a reference without running a destructor.
    void let_go(counted& object) const noexcept {
        if (object.drop()) throw_away(object);
    }

    [[gnu::noinline]] void throw_away(envelope& message) const noexcept {
        state().garbage_.messages.push_back(message);
        call_upkeep();
    }

    [[nodiscard]] garbage& thrown_away() const noexcept { return state().garbage_; }

    /// Delivers what every running handler has sent so far.
    void collect_all() noexcept;

    /// Expires a slice of the timers that are due by `now`. Returns whether none is left.
    [[nodiscard]] bool expire_timers(time_point now) noexcept;

    // The upkeep is the job that destroys garbage and goes on with long work. It waits in the run
    // queue beside the actors, so that the two take turns.

    [[nodiscard]] bool is_upkeep(const job& next) const noexcept {
        return &next == &shard_.upkeep_;
    }

    /// The upkeep, if it is in the run queue.
    [[nodiscard]] job* queued_upkeep() const noexcept {
        return list<job>::is_linked(state().upkeep_) ? &shard_.upkeep_ : nullptr;
    }

    /// Queues the upkeep behind the waiting actors, so that garbage gathers into batches.
    void queue_upkeep() const noexcept {
        shard& it = state();
        if (!list<job>::is_linked(it.upkeep_)) it.jobs_.push(it.upkeep_);
    }

    /// The same for garbage, which a thread that is reaping looks for by itself.
    void call_upkeep() const noexcept {
        if (!state().is_reaping_) queue_upkeep();
    }

    /// Queues it on the fast track, where it comes after the starts and stops that it has caused.
    [[gnu::noinline]] void hurry_upkeep() const noexcept {
        shard& it = state();
        if (!std::exchange(it.is_upkeep_urgent_, true)) it.jobs_.push_urgent(it.upkeep_);
    }

    /// Returns whether this thread is to destroy the garbage, which one at a time does.
    [[nodiscard]] bool begin_upkeep() const noexcept {
        state().is_upkeep_urgent_ = false;
        return !std::exchange(state().is_reaping_, true);
    }

    void end_reaping() const noexcept { state().is_reaping_ = false; }

    /// Lets go of the lock while this token lives on, and fires the wakeups.
    void lend() noexcept {
        if (has_wakeups()) [[unlikely]]
            return lend_and_wake();
        release();
    }

    /// Takes the lock back, for a new slice.
    void reclaim() noexcept {
        shard_.lock_.acquire();
        acquired();
    }

    /// The same, and adds the time that it had to wait to the account of `mine`.
    void reclaim(thread_context& mine) noexcept {
        if (!shard_.lock_.try_acquire()) [[unlikely]]
            wait_for_lock(mine);
        acquired();
    }

protected:
    explicit shard_lock(shard& of) noexcept : shard_(of) {}
    ~shard_lock() = default;

    /// Takes the lock, so that the caller sees the effect of every send that it knows of.
    void acquire_and_collect() noexcept;

    void assert_held() const noexcept { COPPICE_ASSERT(is_held_); }

private:
    [[nodiscard]] shard& state() const noexcept {
        assert_held();
        return shard_;
    }

    [[gnu::noinline]] void throw_away(counted& unreferenced) const noexcept {
        state().garbage_.unreferenced.push_back(unreferenced);
        call_upkeep();
    }

    void acquired() noexcept {
        units_ = slice;
        if constexpr (is_debug) is_held_ = true;
    }

    void release() noexcept {
        if constexpr (is_debug) is_held_ = false;
        shard_.lock_.release();
    }

    void lend_and_wake() noexcept;
    void wait_for_lock(thread_context& mine) noexcept;

    shard& shard_;
    int units_ = 0;
    bool is_held_ = false;
};

/// Makes `mine` the calling thread's context for a scope.
class context_scope {
public:
    explicit context_scope(thread_context& mine) noexcept
        : slot_(mine.home.this_thread()), outer_(std::exchange(slot_, &mine)) {}
    context_scope(const context_scope&) = delete;
    context_scope& operator=(const context_scope&) = delete;
    ~context_scope() { slot_ = outer_; }

private:
    thread_context*& slot_;
    thread_context* outer_;
};

}  // namespace coppice::detail
