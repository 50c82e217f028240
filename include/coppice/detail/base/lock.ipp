// How a thread waits for a lock, and how a solo begins and ends. tests/models/solo.pml models it.
#pragma once

#include <coppice/detail/base/lock.hpp>

#include <chrono>
#include <thread>

namespace coppice::detail {

[[COPPICE_NOINLINE, COPPICE_COLD]] COPPICE_INLINE void spinner::wait() noexcept {
    if (++waits_ < 64) return relax_cpu(waits_ < 8 ? 1 : 4);
    if (waits_ < 128) return std::this_thread::yield();
    std::this_thread::sleep_for(std::chrono::microseconds{50});
}

// A solo.

COPPICE_INLINE bool solo::begin(const lock_user& thread) noexcept {
    const lock_user* claimant = nullptr;
    if (!claimant_.compare_exchange_strong(claimant, &thread) && claimant != &thread) return false;
    const void* expected = nobody();
    return soloist_.compare_exchange_strong(expected, &thread);
}

COPPICE_INLINE void solo::resign(const lock_user& thread) noexcept {
    if (claimant_.load() != &thread) return;
    const void* expected = &thread;
    soloist_.compare_exchange_strong(expected, nobody());
    claimant_.store(nullptr);
}

/// After the fence, each lock that the soloist holds shows it, and it takes no more that way.
[[COPPICE_COLD]] COPPICE_INLINE void solo::end_unless_by(const lock_user* thread) noexcept {
    for (spinner patience;; patience.wait()) {
        const void* found = soloist_.load();
        if (found == nobody() || found == thread) return;
        if (found == ending() || !soloist_.compare_exchange_strong(found, ending())) continue;
        heavy_fence();
        ended_at_.store(std::chrono::steady_clock::now(), std::memory_order_relaxed);
        return soloist_.store(nobody());
    }
}

// A lock.

[[COPPICE_NOINLINE]] COPPICE_INLINE lock::hold lock::take() noexcept {
    // Acquire: pairs with `hold::release`.
    if (is_taken_.exchange(true, std::memory_order_acquire)) contend();
    return hold(is_taken_);
}

[[COPPICE_NOINLINE]] COPPICE_INLINE void lock::take_shared(solo& set, lock_user* me) noexcept {
    if (me != nullptr && --me->locks_until_solo == 0) [[unlikely]]
        me->seek_solo();
    if (is_taken_.exchange(true)) [[unlikely]]
        contend();
    if (set.soloist_.load() != set.nobody() || is_taken_solo_.load()) [[unlikely]]
        wait_for_soloist(set, me);
}

[[COPPICE_NOINLINE, COPPICE_COLD]] COPPICE_INLINE lock::hold lock::try_take(
    solo& set, lock_user* me) noexcept {
    if (is_taken_.exchange(true)) return {};
    hold taken(is_taken_);
    set.end_unless_by(me);
    if (is_taken_solo_.load()) taken.release();
    return taken;
}

/// Relaxed: the exchange that follows the load decides.
[[COPPICE_NOINLINE]] COPPICE_INLINE void lock::contend() noexcept {
    for (spinner patience; is_taken_.load(std::memory_order_relaxed) || is_taken_.exchange(true);)
        patience.wait();
}

[[COPPICE_NOINLINE, COPPICE_COLD]] COPPICE_INLINE void lock::wait_for_soloist(
    solo& set, const lock_user* me) noexcept {
    set.end_unless_by(me);
    for (spinner patience; is_taken_solo_.load();) patience.wait();
}

// An owned lock.

[[COPPICE_NOINLINE, COPPICE_COLD]] COPPICE_INLINE owned_lock::visit::visit(
    owned_lock& wanted) noexcept
    : it_(wanted), turn_(wanted.visitors_.take()) {
    it_.is_shared_.store(true);
    if (it_.has_heavy_fence_) heavy_fence();
    for (spinner patience; it_.is_taken_by_owner_.load();) patience.wait();
}

/// The next visitor sees the flag, as it is set under their lock.
[[COPPICE_NOINLINE]] COPPICE_INLINE void owned_lock::wait_for_visitor() noexcept {
    is_taken_by_owner_.store(false, std::memory_order_release);
    const lock::hold turn = visitors_.take();
    is_taken_by_owner_.store(true, std::memory_order_relaxed);
}

}  // namespace coppice::detail
