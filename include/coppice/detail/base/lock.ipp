// How a thread waits for a lock.
#pragma once

#include <coppice/detail/base/lock.hpp>

#include <chrono>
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

[[gnu::noinline, gnu::cold]] COPPICE_INLINE void lock::contend() noexcept {
    // Backing off lets the holder finish a run of turns with the state in its own cache.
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
    if constexpr (is_debug) this_thread_holds_one() = true;
}

}  // namespace coppice::detail
