// The runtime for a program that has a loop of its own.
#pragma once

#include <coppice/basic_runtime.hpp>
#include <coppice/log_observer.hpp>
#include <coppice/runtime/trimmer.hpp>

#include <algorithm>
#include <cstddef>
#include <functional>
#include <memory>
#include <mutex>
#include <optional>
#include <thread>

namespace coppice {

namespace detail {

/// Calls the host's callback, and never after `disable` has returned.
class host_wake final : public signal {
public:
    explicit host_wake(std::function<void()> callback) noexcept : callback_(std::move(callback)) {}

    void fire() noexcept override {
        const std::lock_guard in_use(mutex_);
        if (callback_) attempt(callback_);
    }

    void disable() noexcept {
        const std::lock_guard in_use(mutex_);
        callback_ = nullptr;
    }

private:
    std::recursive_mutex mutex_;  // The callback may itself send.
    std::function<void()> callback_;
};

class loop_executor final : public executor {
public:
    loop_executor(kernel& home, reporter& events, std::function<void()> wake)
        : lane_(home), events_(events), wake_(make_ref<host_wake>(std::move(wake))) {
        home.lanes.push_back(lane_);
    }

    void react() noexcept override {
        kernel& home = lane_.home;
        if (running_ || !(has_work() || home.timers.earliest() < announced_)) return;
        if (waiting_) return home.raise(*bell_);
        if (!std::exchange(woken_, true)) home.raise(*wake_);
    }

    [[nodiscard]] bool is_driven_by_caller() const noexcept override {
        return owner_ == std::this_thread::get_id();
    }

    void drive_until(operation& awaited) noexcept override {
        kernel& home = lane_.home;
        {
            const access held(home);
            awaited.sleeper = bell_;
            waiting_ = true;
        }
        while (!awaited.done()) {
            if (!run(1) && !awaited.done()) bell_->wait_until(next_deadline());
        }
        const access held(home);
        waiting_ = false;
        announced_ = end_of_time;  // The host has not heard of the timers that were set meanwhile.
    }

    void join() noexcept override { wake_->disable(); }

    bool run(std::size_t max_steps) noexcept {
        kernel& home = lane_.home;
        const lane_scope scope(lane_);
        home.lock.acquire();
        if (std::exchange(running_, true)) {
            home.lend();
            return false;
        }
        owner_ = std::this_thread::get_id();
        woken_ = false;
        const time_point now = home.now();
        home.timers.expire_until(now);
        home.take_steps();
        for (std::size_t left = max_steps; left > 0 && !home.jobs.empty();) {
            const std::uint64_t before = home.totals.handled;
            lane_.budget = static_cast<std::uint32_t>(std::min<std::size_t>(left, longest_batch));
            home.run(*home.jobs.pop(), lane_);
            left -= std::max<std::size_t>(home.totals.handled - before, 1);
        }
        events_.deliver();
        next_trim_ = trimmer_.trim(home, now);
        running_ = false;
        announced_ = home.timers.earliest();
        const bool has_more = has_work();
        home.leave();
        trimmer_.free_unused();
        return has_more;
    }

    [[nodiscard]] time_point next_deadline() noexcept {
        kernel& home = lane_.home;
        home.lock.acquire();
        announced_ = home.timers.earliest();
        const time_point due =
            has_work() ? home.now() : std::min({announced_, events_.flush_due(), next_trim_});
        home.lend();
        return due;
    }

private:
    static constexpr std::size_t longest_batch = 64;

    [[nodiscard]] bool has_work() const noexcept {
        return !lane_.home.jobs.empty() || !lane_.home.events.empty();
    }

    lane lane_;
    reporter& events_;
    ref<host_wake> wake_;
    ref<bell> bell_ = make_ref<bell>();
    trimmer trimmer_;

    // Under the lease.
    std::thread::id owner_ = std::this_thread::get_id();
    time_point announced_ = end_of_time;  // The earliest timer that the host knows of.
    time_point next_trim_ = end_of_time;
    bool running_ = false;
    bool waiting_ = false;  // The owner is inside `get()` or `wait()`, not in its own loop.
    bool woken_ = false;
};

}  // namespace detail

struct event_loop_options {
    /// Called, from any thread, when `run()` should be called again: there is work, or an earlier
    /// deadline. At most once between runs. Typically writes to an eventfd or posts to a GUI.
    std::function<void()> wake{};
    /// Called from within `run()`. Null for silence.
    std::shared_ptr<coppice::observer> observer = default_observer();
};

/// Starts no thread: everything, dedicated children too, runs inside `run()`. The loop's owner is
/// the thread that last called `run()`, or at first the one that made it. There `start`, `get`,
/// `wait` and the destructor run the loop themselves; on other threads they wait for the owner to.
class event_loop : public basic_runtime {
public:
    explicit event_loop(event_loop_options options = {})
        : basic_runtime(std::type_identity<detail::loop_executor>{}, std::move(options.observer),
                        std::move(options.wake)) {
        home().random_state = static_cast<std::uint64_t>(now().time_since_epoch().count());
    }

    /// Whichever thread destroys it becomes its owner.
    ~event_loop() { run(0); }

    /// Fires the timers that are due, then takes at most `max_steps` messages, starts and stops.
    /// Never waits. Returns whether there is more to do, in which case it also calls `wake`.
    bool run(std::size_t max_steps = 1024) noexcept { return host().run(max_steps); }

    /// When to call `run()` at the latest, unless woken first. Ask again after each run.
    [[nodiscard]] std::optional<time_point> next_deadline() const noexcept {
        const time_point due = host().next_deadline();
        return due == detail::end_of_time ? std::nullopt : std::optional(due);
    }

private:
    [[nodiscard]] detail::loop_executor& host() const noexcept {
        return static_cast<detail::loop_executor&>(*home().host);
    }
};

}  // namespace coppice
