// The right to touch a kernel's state: a lock that is lent out whenever users' code runs.
#pragma once

#include <atomic>
#include <chrono>
#include <mutex>
#include <thread>

namespace coppice::detail {

inline void relax_cpu(int times) noexcept {
    for (int i = 0; i < times; ++i) {
#if defined(__x86_64__) || defined(__i386__)
        __builtin_ia32_pause();
#elif defined(__aarch64__)
        asm volatile("isb");
#endif
    }
}

/// Lending is a plain store and taking back is one exchange, which is half of what a mutex costs.
/// The price is that nobody is woken by a release. So one contender at a time polls, with the
/// right of way, and the others sleep on a mutex behind it.
class lease {
public:
    [[nodiscard]] bool try_acquire() noexcept {
        // Relaxed: only a hint for fairness. Acquire: pairs with `release`.
        return !claimed_.load(std::memory_order_relaxed) &&
               !held_.exchange(true, std::memory_order_acquire);
    }

    void acquire() noexcept {
        if (!try_acquire()) contend();
    }

    /// Release: publishes the kernel's state to the next holder.
    void release() noexcept { held_.store(false, std::memory_order_release); }

private:
    [[gnu::noinline]] void contend() noexcept {
        // Backing off lets the holder finish a run of steps with the state in its own cache.
        for (int pauses = 64; pauses <= 256; pauses *= 2) {
            relax_cpu(pauses);
            if (looks_free() && try_acquire()) return;
        }
        const std::lock_guard first_in_line(line_);
        claimed_.store(true, std::memory_order_relaxed);
        for (int tries = 0; !looks_free() || held_.exchange(true, std::memory_order_acquire);) {
            if (++tries < 64) {
                relax_cpu(2);
            } else if (tries < 128) {
                std::this_thread::yield();
            } else {
                std::this_thread::sleep_for(std::chrono::microseconds{50});
            }
        }
        claimed_.store(false, std::memory_order_relaxed);
    }

    /// Relaxed: the exchange that follows decides.
    [[nodiscard]] bool looks_free() const noexcept {
        return !held_.load(std::memory_order_relaxed);
    }

    std::atomic<bool> held_{false};
    std::atomic<bool> claimed_{false};
    std::mutex line_;
};

}  // namespace coppice::detail
