// What a kernel asks of the runtime that drives it.
#pragma once

#include <coppice/detail/base/counted.hpp>
#include <coppice/detail/base/list.hpp>
#include <coppice/time.hpp>

#include <memory>
#include <string>

namespace coppice::detail {

class lane;
class operation;

/// Something that waits in a run queue for a thread.
class job : public counted, public link<job> {
public:
    /// Entered and left holding the lease, which it lends out while users' code runs.
    virtual void take_turn(lane& /*on*/) noexcept {}

    /// What a supervisor does in place of turns, wholly under the lease.
    virtual void take_step() noexcept {}

    /// Under the lease, while its turn runs on any thread: delivers what it has sent so far.
    virtual void collect() noexcept {}

    /// Under the lease, while a long turn runs on another thread: does what cannot wait.
    virtual void check_on(time_point /*now*/) noexcept {}

    /// Appends what its next turn will do, for a simulation's trace.
    virtual void describe(std::string& /*out*/) const {}
};

/// A thread that runs one job only. Destroying it joins it.
class private_thread {
public:
    private_thread() = default;
    private_thread(const private_thread&) = delete;
    private_thread& operator=(const private_thread&) = delete;
    virtual ~private_thread() = default;

    /// Under the lease.
    virtual void schedule(job& its_job) noexcept = 0;
};

/// By itself, one that runs nothing.
class executor {
public:
    executor() = default;
    executor(const executor&) = delete;
    executor& operator=(const executor&) = delete;
    virtual ~executor() = default;

    /// From any thread.
    [[nodiscard]] virtual time_point now() const noexcept {
        return std::chrono::steady_clock::now();
    }

    /// Under the lease: there may be new jobs, timers or events to wake a thread for.
    virtual void react() noexcept {}

    /// Under the lease: whether nothing runs unless the calling thread runs it.
    [[nodiscard]] virtual bool is_driven_by_caller() const noexcept { return false; }

    /// Outside the lease, if driven by the caller: runs jobs until `awaited` has completed.
    virtual void drive_until(operation& /*awaited*/) noexcept {}

    /// Outside the lease. Null if such jobs run with all the others.
    virtual std::unique_ptr<private_thread> make_private_thread() { return nullptr; }

    /// Outside the lease, when every tree has ended: joins whatever threads it started.
    virtual void join() noexcept {}
};

}  // namespace coppice::detail
