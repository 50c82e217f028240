// The executor of `cp::event_loop`, which runs on whichever thread calls it.
#pragma once

#include <coppice/detail/base/parker.hpp>
#include <coppice/detail/exec/engine.hpp>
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
        if (is_waiting_) return held.wake(*parker_);
        if (!std::exchange(is_woken_, true)) held.wake(*host_);
    }

    void hurry_stop_requests(control_lock& /*held*/) noexcept override {}

    void after_command(control_lock& held) noexcept override {
        interrupt_lone_thread(held, context_);
    }

    [[nodiscard]] bool is_driven_by_caller(const shard_lock& /*held*/) const noexcept override {
        return owner_ == std::this_thread::get_id();
    }

    void drive_until(control_lock& held, operation& awaited) noexcept override {
        awaited.set_sleeper(held, *parker_);
        is_waiting_ = true;
        {
            const unlocked meanwhile(held);
            while (!awaited.done()) {
                if (!run(1) && !awaited.done()) parker_->park_until(next_deadline());
            }
        }
        is_waiting_ = false;
        announced_ = end_of_time;  // The host has not heard of the timers that were set meanwhile.
    }

    [[nodiscard]] private_thread* make_private_thread() override { return nullptr; }

    bool run(std::size_t max_steps) noexcept {
        control_lock held(home);
        if (std::exchange(is_running_, true)) return false;
        owner_ = std::this_thread::get_id();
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

    [[nodiscard]] time_point next_deadline() noexcept {
        control_lock held(home);
        announced_ = held.timers().earliest();
        return has_work(held) ? now() : std::min({announced_, events.flush_due(held), next_trim_});
    }

private:
    static constexpr std::size_t longest_batch = 64;

    void join() noexcept override { host_->disable(); }

    /// A slice of the timers that are due comes before each turn. Returns whether any are left.
    bool take_steps(control_lock& held, time_point began, std::size_t left) noexcept {
        bool has_more_timers = !held.expire_timers(began);
        held.run_chores();
        while (left > 0 && (has_more_timers || !held.jobs().empty())) {
            const std::uint64_t before = held.totals().handled;
            context_.budget = static_cast<std::uint32_t>(std::min(left, longest_batch));
            while (stop_request* const due = held.stop_requests().front()) fire(held, *due);
            if (job* const next = held.jobs().pop()) run_one_job(held, *next, context_);
            left -= std::max<std::size_t>(held.totals().handled - before, 1);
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
    ref<parker> parker_ = make_ref<parker>();
    trimmer trimmer_;

    // The lock guards these.
    std::thread::id owner_ = std::this_thread::get_id();
    time_point announced_ = end_of_time;  // This is the earliest timer that the host knows of.
    time_point next_trim_ = end_of_time;
    bool is_running_ = false;
    bool is_waiting_ = false;  // The owner is inside `get()` or `wait()`, not in its own loop.
    bool is_woken_ = false;
};

COPPICE_INLINE ref<node> make_event_loop(std::shared_ptr<observer> audience,
                                         std::function<void()> wake) {
    return engine::make<loop_engine>(seed_from_clock(), std::move(audience), std::move(wake));
}

COPPICE_INLINE bool run_event_loop(node& root, std::size_t max_steps) noexcept {
    return engine::of<loop_engine>(root).run(max_steps);
}

COPPICE_INLINE time_point next_deadline_of(node& root) noexcept {
    return engine::of<loop_engine>(root).next_deadline();
}

}  // namespace coppice::detail
