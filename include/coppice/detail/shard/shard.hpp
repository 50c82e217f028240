// The state that moves messages: mailboxes, run queues and timers, in one shard or several.
#pragma once

#include <coppice/detail/base/block_depot.hpp>
#include <coppice/detail/base/lock.hpp>
#include <coppice/detail/base/timer_heap.hpp>
#include <coppice/detail/base/wakeup.hpp>
#include <coppice/detail/shard/run_queue.hpp>
#include <coppice/detail/shard/thread_context.hpp>
#include <coppice/event.hpp>

#include <array>
#include <cstdint>
#include <utility>

namespace coppice::detail {

class operation;
struct subject_tag;

/// Something that happens at a time, under the lock.
class timer : public heap_entry {
public:
    /// It has been disarmed by now.
    virtual void expire(shard_lock& held) noexcept = 0;

    std::uint8_t heap = 0;  ///< The shard whose heap it uses. Only an ask's is ever not the first.

protected:
    ~timer() = default;
};

/// What was thrown away under the lock, and has destructors that belong to users.
struct garbage {
    [[nodiscard]] bool empty() const noexcept { return messages.empty() && unreferenced.empty(); }

    chain<envelope> messages;
    chain<counted> unreferenced;
};

/// Its lock also guards the mailbox and the turns of each actor that lives on it.
struct alignas(64) shard {
    lock guard;
    run_queue jobs;
    timer_heap timers;

    /// Most asks with a long timeout end within a tick, so a pool's watcher arms those that have
    /// not.
    list<operation, subject_tag> young_asks;
};

/// One bit for each shard.
using shard_mask = std::uint64_t;

/// What a lock asks of a pool that can split. `split` is the only kind, and this stands between so
/// that a program with no pool compiles none of that.
class splitter {
public:
    /// The caller has the first lock. This takes the others, and delivers all that is between
    /// shards.
    virtual void take_others(shard_lock& held) noexcept = 0;

    /// Takes the lock of the shard that `mine` serves, and routes its outbox. If that cannot be
    /// done it returns false, and holds nothing.
    [[nodiscard]] virtual bool take_own(shard_lock& held, thread_context& mine) noexcept = 0;

    /// Adds the lock of another shard to a narrow hold, and delivers there all that its thread
    /// knows of. Returns false if that cannot be done.
    [[nodiscard]] virtual bool take_also(shard_lock& held, std::size_t other) noexcept = 0;

    virtual void let_go(shard_mask locks) noexcept = 0;
    [[nodiscard]] virtual shard& at(std::size_t index) noexcept = 0;

protected:
    ~splitter() = default;
};

/// The shards of one runtime. There is just the first, unless a pool is split.
///
/// Its public members need no lock. All the others are reached through a `shard_lock`.
class shard_set {
public:
    shard_set() noexcept { queues_.fill(&first_.jobs); }

    /// The calling thread's context, in this runtime or another; null outside all of them. Each
    /// shared library has its own copy of a thread-local, so all use that of the set's maker.
    [[nodiscard]] thread_context*& this_thread() const noexcept {
        if (was_made_in_this_library()) [[likely]]
            return local_context();
        return find_context_();
    }

    [[nodiscard]] bool was_made_in_this_library() const noexcept {
        return find_context_ == &local_context;
    }

    [[nodiscard]] block_depot& depot() const noexcept { return depot_; }

private:
    friend class shard_lock;
    friend class split;

    static thread_context*& local_context() noexcept {
        static thread_local thread_context* mine = nullptr;
        return mine;
    }

    // Every send reads some of these, so they are kept off the cache lines that are often written.
    // The last three change only under every lock, and `splitter_` only once.
    thread_context*& (*find_context_)() noexcept = &local_context;
    splitter* splitter_ = nullptr;
    std::array<std::uint8_t, entrance::routes> homes_{};
    std::array<run_queue*, entrance::routes> queues_{};

    shard first_;

    // Only a holder of every lock may touch these.
    shard_mask in_use_ = 0;  // It is 0 while there is one shard.
    statistics totals_;
    std::uint64_t wide_holds_ = 0;
    std::uint32_t outside_sends_ = 0;
    list<thread_context> senders_;
    job upkeep_;
    bool is_upkeep_urgent_ = false;
    bool is_reaping_ = false;
    garbage garbage_;
    block_cache blocks_;

    alignas(64) mutable block_depot depot_;
};

/// The proof that its thread holds a lock. A function that needs one takes this, and runs no users'
/// code.
///
/// A hold is *wide*, and has the locks of all shards, unless it was asked to be *narrow*. A wide
/// hold finds nothing between shards, so to it a split pool is one shard. A narrow hold has one or
/// two locks, and may touch only the actors and operations that it `covers`.
class shard_lock {
public:
    /// How many units of work a long job may do in one hold. A unit is one step of a walk.
    static constexpr int slice = 256;

    shard_lock(const shard_lock&) = delete;
    shard_lock& operator=(const shard_lock&) = delete;

    // For any hold.

    [[nodiscard]] bool is_narrow() const noexcept { return is_narrow_; }

    /// If not, every actor is on the first shard.
    [[nodiscard]] bool may_be_split() const noexcept { return locks_ != 0; }

    [[nodiscard]] std::uint8_t home_of(const entrance& actor) const noexcept {
        return set_.homes_[actor.route()];
    }
    [[nodiscard]] bool covers(std::size_t index) const noexcept {
        return !is_narrow_ || (locks_ >> index & 1U) != 0;
    }
    [[nodiscard]] bool covers(const entrance& actor) const noexcept {
        return covers(home_of(actor));
    }

    /// Tries to cover `actor` too. If it fails, the hold must be widened.
    [[nodiscard]] bool reach(const entrance& actor) noexcept {
        return covers(actor) || set_.splitter_->take_also(*this, home_of(actor));
    }

    [[nodiscard]] run_queue& jobs_of(const entrance& actor) const noexcept {
        COPPICE_ASSERT(is_held_ && covers(actor));
        return locks_ == 0 ? set_.first_.jobs : *set_.queues_[actor.route()];
    }

    [[nodiscard]] shard& shard_at(std::size_t index) const noexcept {
        COPPICE_ASSERT(is_held_ && covers(index));
        return index == 0 ? set_.first_ : set_.splitter_->at(index);
    }
    [[nodiscard]] timer_heap& timers_of(const timer& it) const noexcept {
        return shard_at(it.heap).timers;
    }

    /// Takes one unit from this hold's slice. Once that fails, the rest of a long job must wait for
    /// a later hold.
    [[nodiscard]] bool spend() noexcept { return --units_ >= 0; }

    [[nodiscard]] int units_left() const noexcept { return units_; }

    /// Has `sleeper` fired when the lock is next let go.
    [[COPPICE_NOINLINE]] void wake(wakeup& sleeper) const noexcept {
        sleeper.add_to(wakeups_);
        is_slow_ = true;
    }
    [[nodiscard]] bool has_wakeups() const noexcept { return !wakeups_.empty(); }

    /// Drops a reference without running a destructor. In a narrow hold it must not be the last.
    void let_go(counted& object) const noexcept {
        if (object.drop()) throw_away(object);
    }

    /// Lets go of the lock while this token lives on, and fires the wakeups.
    void lend() noexcept {
        if (is_slow_) [[unlikely]]
            return lend_slowly();
        mark_held(false);
        set_.first_.guard.release();
    }

    /// Takes the lock back, for a new slice of a wide hold.
    void reclaim() noexcept {
        set_.first_.guard.acquire();
        acquired();
    }

    /// The same, and adds the time that it had to wait to the account of `mine`.
    void reclaim(thread_context& mine) noexcept {
        if (!set_.first_.guard.try_acquire()) [[unlikely]]
            wait_for_lock(mine);
        acquired();
    }

    /// Takes it back for a narrow hold if the calling thread serves a shard, and otherwise for a
    /// wide one. Either way the caller sees the effect of every send that it knows of.
    void reclaim_narrowly() noexcept;

    /// Lets go of a narrow hold, and takes a wide one.
    void widen() noexcept;

    // For a wide hold.

    [[nodiscard]] bool is_split() const noexcept { return state().in_use_ != 0; }

    /// Those of the first shard.
    [[nodiscard]] run_queue& jobs() const noexcept { return state().first_.jobs; }
    [[nodiscard]] timer_heap& timers() const noexcept { return state().first_.timers; }

    [[nodiscard]] statistics& totals() const noexcept { return state().totals_; }

    /// How many holds could not have been narrow.
    [[nodiscard]] std::uint64_t& wide_holds() const noexcept { return state().wide_holds_; }

    /// It counts the sends from users' threads, until a worker takes note of them.
    [[nodiscard]] std::uint32_t& outside_sends() const noexcept { return state().outside_sends_; }

    /// The threads that may have something in their outbox.
    [[nodiscard]] list<thread_context>& senders() const noexcept { return state().senders_; }

    /// The blocks for messages from threads that have no cache of their own.
    [[nodiscard]] block_cache& blocks() const noexcept { return state().blocks_; }

    [[COPPICE_NOINLINE]] void throw_away(envelope& message) const noexcept {
        state().garbage_.messages.push_back(message);
        call_upkeep();
    }

    [[nodiscard]] garbage& thrown_away() const noexcept { return state().garbage_; }

    /// Delivers what every running handler has sent so far.
    void collect_all() noexcept;

    /// Expires a slice of the timers of `heap` that are due by `now`. Returns whether none is left.
    [[nodiscard]] bool expire_timers(time_point now, timer_heap& heap) noexcept;
    [[nodiscard]] bool expire_timers(time_point now) noexcept {
        return expire_timers(now, timers());
    }

    // The upkeep is the job that destroys garbage and goes on with long work. It waits in the first
    // run queue beside the actors, so that the two take turns.

    [[nodiscard]] bool is_upkeep(const job& next) const noexcept { return &next == &set_.upkeep_; }

    /// The upkeep, if it is in the run queue.
    [[nodiscard]] job* queued_upkeep() const noexcept {
        return list<job>::is_linked(state().upkeep_) ? &set_.upkeep_ : nullptr;
    }

    /// Queues the upkeep behind the waiting actors, so that garbage gathers into batches.
    void queue_upkeep() const noexcept {
        if (queued_upkeep() == nullptr) jobs().push(set_.upkeep_);
    }

    /// The same for garbage, which a thread that is reaping looks for by itself.
    void call_upkeep() const noexcept {
        if (!state().is_reaping_) queue_upkeep();
    }

    /// Queues it on the fast track, where it comes after the starts and stops that it has caused.
    [[COPPICE_NOINLINE]] void hurry_upkeep() const noexcept {
        if (!std::exchange(state().is_upkeep_urgent_, true)) jobs().push_urgent(set_.upkeep_);
    }

    /// Returns whether this thread is to destroy the garbage, which one at a time does.
    [[nodiscard]] bool begin_upkeep() const noexcept {
        state().is_upkeep_urgent_ = false;
        return !std::exchange(state().is_reaping_, true);
    }

    void end_reaping() const noexcept { state().is_reaping_ = false; }

protected:
    explicit shard_lock(shard_set& of) noexcept : set_(of) {}
    ~shard_lock() = default;

    /// Takes a wide hold, so that the caller sees the effect of every send that it knows of.
    void acquire_and_collect(thread_context* mine) noexcept;

    void assert_wide() const noexcept { COPPICE_ASSERT(is_held_ && !is_narrow_); }

private:
    friend class split;

    [[nodiscard]] shard_set& state() const noexcept {
        assert_wide();
        return set_;
    }

    [[COPPICE_NOINLINE]] void throw_away(counted& unreferenced) const noexcept {
        state().garbage_.unreferenced.push_back(unreferenced);
        call_upkeep();
    }

    void mark_held([[maybe_unused]] bool is_held) noexcept {
        if constexpr (is_debug) is_held_ = is_held;
    }

    void acquired() noexcept {
        units_ = slice;
        mark_held(true);
        if (set_.in_use_ != 0) [[unlikely]]
            set_.splitter_->take_others(*this);
    }

    void lend_slowly() noexcept;
    void wait_for_lock(thread_context& mine) noexcept;

    shard_set& set_;
    mutable chain<counted> wakeups_;
    shard_mask locks_ = 0;  // It is 0 for the first lock of a pool that is not split.
    int units_ = 0;
    mutable bool is_slow_ = false;  // There are wakeups, or `locks_`.
    bool is_narrow_ = false;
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
