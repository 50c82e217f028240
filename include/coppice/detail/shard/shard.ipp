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

COPPICE_INLINE void shard_lock::acquire_and_collect(thread_context* mine) noexcept {
    reclaim();
    if (mine == nullptr || !mine->buffers(set_)) return collect_all();
    if (!mine->out.empty()) mine->deliver_outbox(*this);
}

[[COPPICE_NOINLINE, COPPICE_FLATTEN]] COPPICE_INLINE void shard_lock::reclaim_narrowly() noexcept {
    thread_context* const mine = set_.this_thread();
    const bool is_in_turn = mine != nullptr && mine->buffers(set_);
    if (is_in_turn && mine->shard != no_shard && set_.splitter_->take_own(*this, *mine)) return;
    acquire_and_collect(mine);
    if (!is_in_turn || mine->shard != no_shard) ++wide_holds();
}

[[COPPICE_NOINLINE]] COPPICE_INLINE void shard_lock::widen() noexcept {
    lend();
    reclaim();
    ++wide_holds();
}

[[COPPICE_NOINLINE]] COPPICE_INLINE bool shard_lock::expire_timers(time_point now,
                                                                   timer_heap& heap) noexcept {
    while (!heap.empty() && heap.earliest() <= now) {
        if (!spend()) return false;
        auto& first = static_cast<timer&>(*heap.first());
        heap.disarm(first);
        first.expire(*this);
    }
    return true;
}

[[COPPICE_NOINLINE]] COPPICE_INLINE void shard_lock::lend_slowly() noexcept {
    mark_held(false);
    is_narrow_ = is_slow_ = false;
    locks_ == 0 ? set_.first_.guard.release() : set_.splitter_->let_go(std::exchange(locks_, 0));
    wakeup::fire_all(wakeups_.take_all());
}

[[COPPICE_NOINLINE]] COPPICE_INLINE void shard_lock::wait_for_lock(thread_context& mine) noexcept {
    const time_point from = std::chrono::steady_clock::now();
    set_.first_.guard.acquire();
    mine.contended += std::chrono::steady_clock::now() - from;
}

}  // namespace coppice::detail
