// The slower ways in and out of a shard's lock.
#pragma once

#include <coppice/detail/shard/shard.hpp>

#include <chrono>

namespace coppice::detail {

COPPICE_INLINE void shard_lock::collect_all() noexcept {
    for (thread_context* each = senders().front(); each != nullptr; each = senders().after(*each)) {
        if (!each->out.empty()) each->deliver_outbox(*this);
    }
}

COPPICE_INLINE void shard_lock::acquire_and_collect() noexcept {
    reclaim();
    thread_context* const mine = shard_.this_thread();
    if (mine == nullptr || !mine->buffers(shard_)) return collect_all();
    if (!mine->out.empty()) mine->deliver_outbox(*this);
}

[[gnu::noinline]] COPPICE_INLINE bool shard_lock::expire_timers(time_point now) noexcept {
    while (!timers().empty() && timers().earliest() <= now) {
        if (!spend()) return false;
        auto& first = static_cast<timer&>(*timers().first());
        timers().disarm(first);
        first.expire(*this);
    }
    return true;
}

[[gnu::noinline]] COPPICE_INLINE void shard_lock::lend_and_wake() noexcept {
    const chain<counted> due = state().wakeups_.take_all();
    release();
    wakeup::fire_all(due);
}

[[gnu::noinline]] COPPICE_INLINE void shard_lock::wait_for_lock(thread_context& mine) noexcept {
    const time_point from = std::chrono::steady_clock::now();
    shard_.lock_.acquire();
    mine.contended += std::chrono::steady_clock::now() - from;
}

}  // namespace coppice::detail
