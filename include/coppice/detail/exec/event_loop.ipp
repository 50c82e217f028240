// The executor of `cp::event_loop`, which runs on whichever thread calls it.
#pragma once

#include <coppice/detail/base/parker.hpp>
#include <coppice/detail/exec/engine.hpp>
#include <coppice/detail/exec/loop_attendance.hpp>
#include <coppice/detail/exec/runtimes.hpp>
#include <coppice/detail/exec/trimmer.hpp>

#include <algorithm>
#include <functional>
#include <mutex>
#include <thread>
#include <utility>

namespace coppice::detail {

/// Calls the host's callback, and never after `disable` has returned.
class host_wakeup final : public wakeup {
public:
    explicit host_wakeup(std::function<void()> callback) noexcept
        : callback_(std::move(callback)) {}

    void disable() noexcept {
        const std::lock_guard in_use(mutex_);
        callback_ = nullptr;
    }

private:
    void fire_and_release() noexcept override {
        if (const std::lock_guard in_use(mutex_); callback_) attempt(callback_);
        release();
    }

    std::recursive_mutex mutex_;  // The callback may itself send.
    std::function<void()> callback_;
};

class loop_engine final : public engine {
public:
    loop_engine(kernel& of, std::shared_ptr<observer> audience, std::function<void()> wake)
        : engine(of, std::move(audience)),
          context_(of, thread_role::lone),
          host_(make_ref<host_wakeup>(std::move(wake))) {}

    void react(control_lock& held) noexcept override {
        if (is_running_ || !(has_work(held) || held.timers().earliest() < announced_)) return;
        if (driver_ != nullptr) return held.wake(*driver_);
        if (!std::exchange(is_woken_, true)) held.wake(*host_);
    }

    void hurry_stop_requests(control_lock& /*held*/) noexcept override {}

    void after_command(control_lock& held) noexcept override {
        interrupt_lone_thread(held, context_);
    }

    [[nodiscard]] bool lets_caller_wait(const shard_lock& /*held*/,
                                        std::int64_t excess) const noexcept override {
        if (attendance_.is_owner()) return false;
        return is_running_ || (excess >= allowance_ && !attendance_.shares_it());
    }

    [[nodiscard]] bool pauses_guest(const shard_lock& /*held*/,
                                    std::int64_t excess) const noexcept override {
        return is_running_ || excess >= allowance_;
    }

    [[nodiscard]] duration time_to_visit(const shard_lock& /*held*/,
                                         const operation& awaited) const noexcept override {
        constexpr duration interval = std::chrono::milliseconds{250};
        if (awaited.is_armed())
            return std::clamp(awaited.due() - now(), duration::zero(), interval);
        return needs_turn(awaited.needs) && !awaited.is_open_ended ? interval : forever;
    }

    void receive_visit(control_lock& held, operation& awaited) noexcept override {
        const time_point visited_at = now();
        while (!held.expire_timers(visited_at)) held.yield();
        if (is_running_ || !has_work(held) || awaited.done()) return;
        neglected_since_ = std::min(neglected_since_, visited_at);
        bear_neglect(held, awaited, visited_at - neglected_since_);
        if (awaited.done()) neglected_since_ = visited_at;
    }

    /// The owner runs the loop. Any other thread waits for that, and meanwhile sees to the limits.
    void block_until(operation& awaited) override {
        const ref<parker> thread = make_ref<parker>();
        control_lock held(home);
        if (awaited.done()) return;
        awaited.set_sleeper(held, *thread);
        time_point attended_at = now();
        for (duration nap{}; !awaited.done();) {
            if (may_drive() && awaited.needs != need::room)
                return drive_until(held, awaited, *thread);
            const std::uint64_t runs_before = runs_;
            nap = next_nap(nap);
            const time_point due =
                std::min(later(now(), nap), awaited.is_armed() ? awaited.due() : end_of_time);
            {
                const unlocked meanwhile(held);
                thread->park_until(due);
            }
            const time_point woken_at = now();
            if (is_running_ || runs_ != runs_before || !has_work(held)) attended_at = woken_at;
            while (!held.expire_timers(woken_at)) held.yield();
            interrupt_lone_thread(held, context_);
            if (!awaited.done()) awaited.look_in(held);
            if (!awaited.done()) bear_neglect(held, awaited, woken_at - attended_at);
        }
    }

    [[nodiscard]] private_thread* make_private_thread() override { return nullptr; }

    bool run(std::size_t max_steps, bool by_host) noexcept {
        control_lock held(home);
        if (is_closed_ || std::exchange(is_running_, true)) return false;
        runner_ = std::this_thread::get_id();
        attendance_.note_run(by_host);
        ++runs_;
        allowance_ = 0;
        neglected_since_ = end_of_time;
        is_woken_ = false;
        const context_scope scope(context_);
        held.senders().push_back(context_);
        const time_point began = now();
        const bool has_more_timers = take_steps(held, began, max_steps);
        events.deliver(held);
        next_trim_ = trimmer_.trim(held, began);
        list<thread_context>::remove(context_);
        is_running_ = false;
        announced_ = has_more_timers ? end_of_time : held.timers().earliest();
        return has_more_timers || has_work(held);
    }

    /// The calling thread is about to destroy it, and so may run it whoever did last.
    void begin_closing() noexcept {
        const control_lock held(home);
        closer_ = std::this_thread::get_id();
    }

    [[nodiscard]] time_point next_deadline() noexcept {
        control_lock held(home);
        announced_ = held.timers().earliest();
        return has_work(held) ? now() : std::min({announced_, events.flush_due(held), next_trim_});
    }

private:
    static constexpr std::size_t longest_batch = 64;

    /// Another thread may still be running it, from a `get()`.
    void join() noexcept override {
        host_->disable();
        control_lock held(home);
        is_closed_ = true;
        while (is_running_) {
            const unlocked meanwhile(held);
            std::this_thread::sleep_for(std::chrono::milliseconds{1});
        }
    }

    [[nodiscard]] bool is_inside(const control_lock& /*held*/) const noexcept override {
        return is_running_ && runner_ == std::this_thread::get_id();
    }

    void abandon(control_lock& held) noexcept override {
        const unlocked meanwhile(held);
        host_->disable();
    }

    [[nodiscard]] bool may_drive() const noexcept {
        if (driver_ != nullptr || is_running_) return false;
        if (closer_ == std::this_thread::get_id()) return true;
        return attendance_.is_owner() || attendance_.is_orphaned() || attendance_.shares_it();
    }

    void drive_until(control_lock& held, operation& awaited, parker& thread) noexcept {
        driver_ = &thread;
        {
            const unlocked meanwhile(held);
            while (!awaited.done()) {
                if (run(1, false) || awaited.done()) continue;
                thread.park_until(next_deadline());
            }
        }
        driver_ = nullptr;
        announced_ = end_of_time;  // The host has not heard of the timers that were set meanwhile.
    }

    /// A thread that waits for room may be the very one that would run the loop next. That cannot
    /// be known, so each spell of neglect lets in twice as much, up to the ceiling.
    void bear_neglect(control_lock& held, operation& awaited, duration how_long) noexcept {
        if (awaited.needs != need::room) return awaited.bear_neglect(held, how_long);
        if (how_long < std::chrono::seconds{1}) return;
        if (allowance_ >= backpressure::ceiling) return awaited.complete(held, errc::full);
        allowance_ = std::max<std::int64_t>(2 * allowance_, 4096);
        awaited.complete(held, success);
    }

    /// A slice of the timers that are due comes before each turn. Returns whether any are left.
    bool take_steps(control_lock& held, time_point began, std::size_t left) noexcept {
        bool has_more_timers = !held.expire_timers(began);
        held.run_chores();
        while (left > 0 && held.life() == kernel_life::open &&
               (has_more_timers || !held.jobs().empty())) {
            const std::uint64_t before = held.totals().handled;
            context_.budget = static_cast<std::uint32_t>(std::min(left, longest_batch));
            while (stop_request* const due = held.stop_requests().front()) fire(held, *due);
            if (job* const next = held.jobs().pop()) run_one_job(held, *next, context_);
            left -=
                std::max<std::size_t>(static_cast<std::size_t>(held.totals().handled - before), 1);
            if (!has_more_timers) continue;
            held.yield();
            has_more_timers = !held.expire_timers(began);
            held.run_chores();
        }
        return has_more_timers;
    }

    [[nodiscard]] static bool has_work(const control_lock& held) noexcept {
        return !held.jobs().empty() || !held.events().empty();
    }

    actor_thread context_;
    ref<host_wakeup> host_;
    trimmer trimmer_;

    // The lock guards these.
    loop_attendance attendance_;
    std::thread::id runner_;
    std::thread::id closer_;
    std::uint64_t runs_ = 0;
    std::int64_t allowance_ = 0;  // Until the next run, any thread may send so far past a limit.
    parker* driver_ = nullptr;    // That thread is running the loop from `get()` or `wait()`.
    time_point announced_ = end_of_time;  // This is the earliest timer that the host knows of.
    time_point next_trim_ = end_of_time;
    time_point neglected_since_ = end_of_time;  // A visitor found work waiting then.
    bool is_running_ = false;
    bool is_woken_ = false;
    bool is_closed_ = false;
};

COPPICE_INLINE ref<node> make_event_loop(std::shared_ptr<observer> audience,
                                         std::function<void()> wake) {
    return engine::make<loop_engine>(seed_from_clock(), std::move(audience), std::move(wake));
}

COPPICE_INLINE bool run_event_loop(node& root, std::size_t max_steps) noexcept {
    return engine::of<loop_engine>(root).run(max_steps, true);
}

COPPICE_INLINE void begin_closing_event_loop(node& root) noexcept {
    engine::of<loop_engine>(root).begin_closing();
}

COPPICE_INLINE time_point next_deadline_of(node& root) noexcept {
    return engine::of<loop_engine>(root).next_deadline();
}

}  // namespace coppice::detail
