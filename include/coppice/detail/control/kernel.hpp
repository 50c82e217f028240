// The state that a runtime's threads share, and the way in and out of it.
#pragma once

#include <coppice/detail/base/cell_heap.hpp>
#include <coppice/detail/control/chore.hpp>
#include <coppice/detail/control/executor.hpp>
#include <coppice/detail/control/journal.hpp>
#include <coppice/detail/control/reaper.hpp>
#include <coppice/detail/control/wait_graph.hpp>
#include <coppice/detail/shard/shard.hpp>

#include <array>
#include <cstdint>
#include <stop_token>
#include <string_view>

namespace coppice::detail {

/// A stop token that is to be fired. Its callbacks are users' code, so it waits in a list for a
/// thread of the runtime.
struct stop_request : link<stop_request> {
    std::stop_source source{std::nostopstate};
};

enum class kernel_life : std::uint8_t {
    open,
    closing,    ///< Every tree has ended, and the last waits are being ended.
    closed,     ///< No job will run again.
    abandoned,  ///< It was destroyed from one of its own threads, and takes no more turns.
};

/// The state of the tree that belongs to no one node. It is reached through a `control_lock`.
class control {
    friend class control_lock;

    list<chore> chores_;
    std::array<bool, event_kinds> is_reported_{};
    kernel_life life_ = kernel_life::open;
    list<chore> postponed_;
    list<chore> unhurried_;
    list<stop_request> stop_requests_;
    wait_graph waits_;
    reaper reaper_;
    journal events_;
    std::uint64_t random_state_ = 0;
};

/// Its public members need no lock. It lasts as long as any of its nodes.
class kernel {
public:
    [[COPPICE_NOINLINE, COPPICE_COLD]] kernel() = default;
    kernel(const kernel&) = delete;
    kernel& operator=(const kernel&) = delete;
    [[COPPICE_NOINLINE, COPPICE_COLD]] ~kernel() { delete host_; }

    /// Takes over `driver`, before anyone takes the lock.
    void attach(executor& driver) noexcept { host_ = &driver; }

    [[nodiscard]] executor& host() const noexcept { return *host_; }
    [[nodiscard]] time_point now() const noexcept { return host_->now(); }

    /// For a pool's worker it may be a tick old, which saves most of its readings of the clock.
    [[nodiscard]] time_point rough_now() const noexcept;

    [[nodiscard]] cell_heap& cells() noexcept { return cells_; }
    [[nodiscard]] shard_set& routing() noexcept { return shards_; }
    [[nodiscard]] const shard_set& routing() const noexcept { return shards_; }
    [[nodiscard]] thread_context* this_thread() const noexcept { return shards_.this_thread(); }

    /// Whether the code that made it, and so runs its turns, was compiled with exceptions.
    [[nodiscard]] bool catches_exceptions() const noexcept { return catches_exceptions_; }

private:
    friend class control_lock;

    shard_set shards_;
    control control_;
    cell_heap cells_;
    executor* host_ = nullptr;
    const bool catches_exceptions_ = has_exceptions;
};

struct narrowly {};

/// Holds the control lock for a scope, and is the proof of it. That lock guards the tree, the wait
/// graph and the events. It is a wide hold: the locks of all the shards together.
///
/// Before it lets go it runs a slice of the chores, and tells the executor what needs a thread.
class control_lock final : public shard_lock {
public:
    /// The holder sees the effect of every send that it knows of.
    [[COPPICE_NOINLINE, COPPICE_FLATTEN]] COPPICE_INLINE explicit control_lock(kernel& of) noexcept;

    /// For a thread that takes turns, and delivers its outbox itself.
    control_lock(kernel& of, thread_context& mine) noexcept : shard_lock(of.shards_), home_(of) {
        reclaim(mine);
    }

    /// The hold may be narrow. The caller must `widen` it unless all that it will touch is covered,
    /// and ordinary.
    control_lock(kernel& of, narrowly /*if_possible*/) noexcept
        : shard_lock(of.shards_), home_(of) {
        reclaim_narrowly();
    }

    [[COPPICE_NOINLINE]] COPPICE_INLINE ~control_lock();

    [[nodiscard]] kernel& home() const noexcept { return home_; }
    [[nodiscard]] wait_graph& waits() const noexcept { return state().waits_; }
    [[nodiscard]] reaper& graveyard() const noexcept { return state().reaper_; }
    [[nodiscard]] list<stop_request>& stop_requests() const noexcept {
        return state().stop_requests_;
    }

    [[nodiscard]] kernel_life& life() const noexcept { return state().life_; }

    /// Lets go as the destructor does, while this token lives on. `reclaim` must follow.
    void leave() noexcept;

    /// Lets others have the lock between two slices of a long job.
    void yield() noexcept;

    /// Any hold may read it, as only a wide one changes it.
    [[nodiscard]] std::uint64_t marks() const noexcept { return home_.control_.waits_.marks(); }

    // Chores.

    /// Has `due` run before the lock is let go, if the slice allows.
    void queue(chore& due) const noexcept {
        if (!list<chore>::is_linked(due)) state().chores_.push_back(due);
    }

    /// Has `unfinished` go on in a turn of the upkeep.
    void postpone(chore& unfinished) const noexcept;

    /// Has `due` run when the upkeep has waited its turn behind the actors. It is no part of any
    /// change to the tree.
    void queue_unhurried(chore& due) const noexcept {
        state().unhurried_.push_back(due);
        queue_upkeep();
    }
    [[nodiscard]] bool has_unhurried_chores() const noexcept { return !state().unhurried_.empty(); }

    void run_chores() noexcept {
        if (has_new_chores()) [[unlikely]]
            run_new_chores();
    }

    /// Runs the postponed ones too, as far as the slice allows.
    void run_all_chores() noexcept;

    [[nodiscard]] bool has_new_chores() const noexcept { return !state().chores_.empty(); }
    [[nodiscard]] bool has_chores() const noexcept {
        return has_new_chores() || !state().postponed_.empty();
    }

    /// Runs a slice of the chores, and gives the reaper a turn.
    void take_upkeep_turn(thread_context& mine) noexcept;

    // Events.

    [[nodiscard]] journal& events() const noexcept { return state().events_; }

    [[nodiscard]] bool reports(event_kind kind) const noexcept {
        return state().is_reported_[static_cast<std::size_t>(kind)];
    }
    void set_reported(const std::array<bool, event_kinds>& kinds) const noexcept {
        state().is_reported_ = kinds;
    }

    void report(node& about, event_kind kind, std::string_view message_type = {},
                std::string_view reason = {}, std::uint64_t count = 1) const noexcept {
        if (reports(kind)) [[unlikely]]
            write_event(
                about,
                {.kind = kind, .message_type = message_type, .reason = reason, .count = count});
    }

    /// Adds the time and the subject to `happened`. A retired node may be past its last reference,
    /// so it goes by its bare name, unless the caller knows that it `is_referenced`.
    void write_event(node& about, event happened, bool is_referenced = false) const noexcept;

    // Chance.

    void seed(std::uint64_t from) const noexcept { state().random_state_ = from; }
    [[nodiscard]] std::uint64_t random() const noexcept;

private:
    [[nodiscard]] control& state() const noexcept {
        assert_wide();
        return home_.control_;
    }

    void run_new_chores() noexcept;
    void leave_closed() noexcept;

    kernel& home_;
};

/// It marks each place where messaging touches the tree, which a narrow hold must never reach.
inline control_lock& with_control(shard_lock& held) noexcept {
    return static_cast<control_lock&>(held);
}

/// Lets go of a lock for a scope, in which users' code may run.
class unlocked {
public:
    explicit unlocked(control_lock& held) noexcept : held_(held) { held.leave(); }
    unlocked(const unlocked&) = delete;
    unlocked& operator=(const unlocked&) = delete;
    ~unlocked() { held_.reclaim(); }

private:
    control_lock& held_;
};

}  // namespace coppice::detail
