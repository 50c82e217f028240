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
        // Relaxed: the claim is only a hint for fairness. Acquire: pairs with `release`.
        const bool taken = !claimed_.load(std::memory_order_relaxed) &&
                           !held_.exchange(true, std::memory_order_acquire);
        if constexpr (is_debug) this_thread_holds_one() = taken;
        return taken;
    }

    void acquire() noexcept {
        if (!try_acquire()) contend();
    }

    /// Release: publishes what the lock guards to its next holder.
    void release() noexcept {
        if constexpr (is_debug) this_thread_holds_one() = false;
        held_.store(false, std::memory_order_release);
    }

    /// Stands before users' code, and before taking a lock, as no thread ever holds two.
    static void assert_none_held() noexcept { COPPICE_ASSERT(!this_thread_holds_one()); }

private:
    static bool& this_thread_holds_one() noexcept {
        static thread_local bool holds = false;
        return holds;
    }

    void contend() noexcept;

    /// Relaxed: the exchange that follows decides.
    [[nodiscard]] bool looks_free() const noexcept {
        return !held_.load(std::memory_order_relaxed);
    }

    std::atomic<bool> held_{false};
    std::atomic<bool> claimed_{false};
    std::mutex line_;
};

}  // namespace coppice::detail
