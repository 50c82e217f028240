// Parks one thread until another rings for it.
#pragma once

#include <coppice/detail/base/counted.hpp>
#include <coppice/time.hpp>

#include <atomic>
#include <condition_variable>
#include <mutex>
#include <thread>

namespace coppice::detail {

/// A ring that comes before the wait is kept. The ring releases and the reset acquires, so whoever
/// swallows a ring sees its cause, and cannot go back to sleep on it. The other accesses are
/// relaxed, as a reset follows each.
class bell final : public signal {
public:
    void fire() noexcept override {
        if (state_.exchange(rung, std::memory_order_release) != asleep) return;
        // The sleeper holds the mutex from announcing itself until it is on the condition.
        {
            const std::lock_guard wait_for_sleeper(mutex_);
        }
        changed_.notify_one();
    }

    /// Polls briefly before it sleeps, as a sleep and a wake-up cost some ten microseconds.
    void wait() noexcept {
        for (int polls = 0; polls < 64 && !has_rung(); ++polls) std::this_thread::yield();
        wait_until(end_of_time);
    }

    void wait_until(time_point deadline) noexcept {
        if (!has_rung()) sleep(deadline);
        state_.exchange(quiet, std::memory_order_acquire);
    }

private:
    enum state : unsigned char { quiet, asleep, rung };

    [[nodiscard]] bool has_rung() const noexcept {
        return state_.load(std::memory_order_relaxed) == rung;
    }

    void sleep(time_point deadline) noexcept {
        std::unique_lock lock(mutex_);
        state expected = quiet;
        if (!state_.compare_exchange_strong(expected, asleep, std::memory_order_relaxed)) return;
        if (deadline == end_of_time) {
            changed_.wait(lock, [this] { return has_rung(); });
        } else {
            changed_.wait_until(lock, deadline, [this] { return has_rung(); });
        }
    }

    std::atomic<state> state_{quiet};
    std::mutex mutex_;
    std::condition_variable changed_;
};

}  // namespace coppice::detail
