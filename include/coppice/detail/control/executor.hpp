// What a kernel asks of the runtime that drives it.
#pragma once

#include <coppice/detail/control/operation.hpp>
#include <coppice/time.hpp>

namespace coppice::detail {

inline constexpr std::string_view no_thread = "a thread could not be made: ";

/// A thread that runs one job only. Destroying it joins it.
class private_thread {
public:
    private_thread() = default;
    private_thread(const private_thread&) = delete;
    private_thread& operator=(const private_thread&) = delete;
    virtual ~private_thread() = default;

    virtual void schedule(shard_lock& held, job& its_job) noexcept = 0;
};

class executor {
public:
    executor() = default;
    executor(const executor&) = delete;
    executor& operator=(const executor&) = delete;
    virtual ~executor() = default;

    /// Any thread may call it.
    [[nodiscard]] virtual time_point now() const noexcept = 0;

    /// The lock is about to be let go, and there may be jobs, timers or events to wake a thread
    /// for.
    virtual void react(control_lock& held) noexcept = 0;

    /// A stop request is for an actor that is in mid-turn, and so cannot fire it itself.
    virtual void hurry_stop_requests(control_lock& held) noexcept = 0;

    /// The calling thread has given a command, which may have stopped an actor.
    virtual void after_command(control_lock& held) noexcept = 0;

    /// Whether the calling thread, which takes no turns, should wait for room in a mailbox that is
    /// `excess` messages past its limit. It must not if it is the one to make that room.
    [[nodiscard]] virtual bool lets_caller_wait(const shard_lock& held,
                                                std::int64_t excess) const noexcept = 0;

    /// Whether an actor of another runtime is paused by a mailbox that is so far past its limit.
    [[nodiscard]] virtual bool pauses_guest(const shard_lock& /*held*/,
                                            std::int64_t /*excess*/) const noexcept {
        return true;
    }

    /// How soon another runtime that waits for `awaited` should call `receive_visit`. That is for a
    /// runtime with no thread of its own, whose limits must hold though nobody runs it.
    [[nodiscard]] virtual duration time_to_visit(const shard_lock& /*held*/,
                                                 const operation& /*awaited*/) const noexcept {
        return forever;
    }
    virtual void receive_visit(control_lock& /*held*/, operation& /*awaited*/) noexcept {}

    [[nodiscard]] virtual bool keeps_real_time() const noexcept { return true; }

    /// Returns when `awaited` has completed. The caller holds no lock.
    virtual void block_until(operation& awaited) = 0;

    /// The caller owns the thread, and holds no lock. Null if such jobs run with all the others.
    [[nodiscard]] virtual private_thread* make_private_thread() = 0;
};

}  // namespace coppice::detail
