// Puts one thread to sleep until another wakes it.
#pragma once

#include <coppice/detail/base/wakeup.hpp>
#include <coppice/time.hpp>

#include <atomic>
#include <condition_variable>
#include <mutex>
#include <thread>

namespace coppice::detail {

/// A wakeup that comes before the thread parks is kept. The wakeup releases and the reset acquires,
/// so whoever swallows a wakeup sees its cause, and cannot go back to sleep on it. The other
/// accesses are relaxed, as a reset follows each.
class parker final : public wakeup {
public:
    /// Polls briefly before it sleeps, as a sleep and a wakeup cost some ten microseconds.
    void park() noexcept {
        poll();
        park_until(end_of_time);
    }

    void poll() const noexcept {
        for (int polls = 0; polls < 64 && !is_woken(); ++polls) std::this_thread::yield();
    }

    [[COPPICE_NOINLINE]] void park_until(time_point deadline) noexcept {
        if (!is_woken()) sleep(deadline);
        state_.exchange(quiet, std::memory_order_acquire);
    }

private:
    enum state : unsigned char { quiet, asleep, woken };

    void fire_and_release() noexcept override {
        if (state_.exchange(woken, std::memory_order_release) == asleep) {
            // The sleeper holds the mutex from announcing itself until it is on the condition.
            mutex_.lock();
            mutex_.unlock();
            changed_.notify_one();
        }
        release();
    }

    [[nodiscard]] bool is_woken() const noexcept {
        return state_.load(std::memory_order_relaxed) == woken;
    }

    void sleep(time_point deadline) noexcept {
        std::unique_lock held(mutex_);
        state expected = quiet;
        if (!state_.compare_exchange_strong(expected, asleep, std::memory_order_relaxed)) return;
        while (!is_woken()) {
            if (deadline == end_of_time) {
                changed_.wait(held);
            } else if (changed_.wait_until(held, deadline) == std::cv_status::timeout) {
                return;
            }
        }
    }

    std::atomic<state> state_{quiet};
    std::mutex mutex_;
    std::condition_variable changed_;
};

}  // namespace coppice::detail
