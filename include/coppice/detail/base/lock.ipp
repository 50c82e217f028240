// How a thread waits for a lock.
#pragma once

#include <coppice/detail/base/compiler.hpp>
#include <coppice/detail/base/lock.hpp>

#include <chrono>
#include <thread>

namespace coppice::detail {

[[COPPICE_NOINLINE, COPPICE_COLD]] COPPICE_INLINE void lock::contend() noexcept {
    // Backing off lets the holder finish a run of turns with the state in its own cache.
    for (int pauses = 64; pauses <= 256; pauses *= 2) {
        relax_cpu(pauses);
        if (looks_free() && try_acquire()) return;
    }
    wait_in_line();
}

[[COPPICE_NOINLINE]] COPPICE_INLINE bool lock::spin() noexcept {
    for (int tries = 0; tries < 64; ++tries) {
        relax_cpu(1);
        if (looks_free() && try_once()) return true;
    }
    return false;
}

[[COPPICE_NOINLINE, COPPICE_COLD]] COPPICE_INLINE void lock::wait_in_line() noexcept {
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
    if constexpr (is_debug) ++held_by_this_thread();
}

}  // namespace coppice::detail
