// What the three executors share: an observer, the way a job is run, and the way it all ends.
#pragma once

#include <coppice/detail/actor/turn.hpp>
#include <coppice/detail/control/forest.hpp>
#include <coppice/detail/exec/reporter.hpp>

#include <memory>
#include <utility>

namespace coppice::detail {

class engine : public executor {
public:
    /// Makes a kernel, an `Engine` from that and `arguments`, and their forest.
    template <class Engine, class... Arguments>
    [[COPPICE_COLD]] static ref<node> make(std::uint64_t seed, Arguments&&... arguments) {
        auto core = std::make_unique<kernel>();
        engine& made = *new Engine(*core, std::forward<Arguments>(arguments)...);
        core->attach(made);
        return made.plant(std::move(core), seed);
    }

    /// The engine of the runtime whose forest is `root`.
    template <class Engine>
    static Engine& of(const node& root) noexcept {
        return downcast<Engine>(root.home.host());
    }

    [[nodiscard]] time_point now() const noexcept override {
        return std::chrono::steady_clock::now();
    }

    void shut_down() noexcept;

protected:
    engine(kernel& of, std::shared_ptr<observer> audience)
        : home(of), events(std::move(audience)) {}

    /// Every tree has ended. It joins whatever threads it has started, and holds no lock.
    virtual void join() noexcept = 0;

    /// Whether the calling thread is in the middle of running something for this runtime.
    [[nodiscard]] virtual bool is_inside(const control_lock& held) const noexcept = 0;

    /// The calling thread is inside, and so can stop nothing in order. Other threads are to take no
    /// more turns.
    virtual void abandon(control_lock& held) noexcept = 0;

    kernel& home;
    reporter events;
    forest* trees = nullptr;

private:
    ref<node> plant(std::unique_ptr<kernel> core, std::uint64_t seed);
};

inline std::uint64_t seed_from_clock() noexcept {
    return static_cast<std::uint64_t>(std::chrono::steady_clock::now().time_since_epoch().count());
}

/// Runs one job's turn on the calling thread, whose context is `mine`, and all that follows from
/// it.
inline void run_job(control_lock& held, job& next, thread_context& mine,
                    int hand_offs = 0) noexcept {
    if (held.is_upkeep(next)) [[unlikely]] {
        held.take_upkeep_turn(mine);
    } else {
        take_turn(held, actor_cell::of(next), mine, hand_offs);
    }
    if (mine.blocks.has_surplus()) [[unlikely]]
        held.home().routing().depot().take_surplus(mine.blocks);
    held.run_chores();
    if (held.has_wakeups()) [[unlikely]] {
        held.leave();
        held.reclaim(mine);
    }
}

/// The same, out of line, for the threads on which a call costs nothing that matters.
void run_one_job(control_lock& held, job& next, thread_context& mine) noexcept;

/// Fires one of the stop tokens that are due, outside the lock. The calling thread has a context,
/// so that no callback blocks in a send.
void fire(control_lock& held, stop_request& due) noexcept;

/// How long a blocked thread sleeps before it looks in on what it waits for, after a sleep of
/// `before`.
constexpr duration next_nap(duration before) noexcept {
    constexpr duration shortest = std::chrono::milliseconds{10};
    return before < shortest ? shortest : (before < 8 * shortest ? 2 * before : before);
}

/// A runtime with no thread of its own calls this after a command, which may have stopped the actor
/// whose turn is running on `only`. That may be blocked until its token fires, and nobody else is
/// there to fire it.
void interrupt_lone_thread(control_lock& held, const thread_context& only) noexcept;

}  // namespace coppice::detail
