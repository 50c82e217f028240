// A lock that is cheap to let go of and take back, as happens around every run of users' code.
#pragma once

#include <coppice/detail/base/config.hpp>

#include <atomic>
#include <mutex>

namespace coppice::detail {

/// Letting go is a plain store and taking back is one exchange, which is half of what a mutex
/// costs. The price is that a release wakes nobody. So one contender at a time polls, with the
/// right of way, and the others sleep on a mutex behind it.
class lock {
public:
    [[nodiscard]] bool try_acquire() noexcept {
        assert_none_held();
        return try_once();
    }

    /// For a lock that all threads share, where a contender does best to back off.
    void acquire() noexcept {
        if (!try_acquire()) contend();
    }

    /// For a lock that one thread nearly always has to itself.
    void acquire_soon() noexcept {
        assert_none_held();
        acquire_another();
    }

    /// The same, for a thread that holds others. All must take them in one order.
    void acquire_another() noexcept {
        if (!try_acquire_another()) wait_in_line();
    }

    /// It gives up after about as long as a hold lasts.
    [[nodiscard]] bool try_acquire_another() noexcept { return try_once() || spin(); }

    /// Release: publishes what the lock guards to its next holder.
    void release() noexcept {
        if constexpr (is_debug) --held_by_this_thread();
        held_.store(false, std::memory_order_release);
    }

    /// Stands before users' code, and before taking a first lock.
    static void assert_none_held() noexcept { COPPICE_ASSERT(held_by_this_thread() == 0); }

private:
    static int& held_by_this_thread() noexcept {
        static thread_local int count = 0;
        return count;
    }

    [[nodiscard]] bool try_once() noexcept {
        // Relaxed: the claim is only a hint for fairness. Acquire: pairs with `release`.
        const bool taken = !claimed_.load(std::memory_order_relaxed) &&
                           !held_.exchange(true, std::memory_order_acquire);
        if constexpr (is_debug) held_by_this_thread() += taken ? 1 : 0;
        return taken;
    }

    [[nodiscard]] bool spin() noexcept;
    void contend() noexcept;
    void wait_in_line() noexcept;

    /// Relaxed: the exchange that follows decides.
    [[nodiscard]] bool looks_free() const noexcept {
        return !held_.load(std::memory_order_relaxed);
    }

    std::atomic<bool> held_{false};
    std::atomic<bool> claimed_{false};
    std::mutex line_;
};

}  // namespace coppice::detail
