// When a notice puts its letter in the mailbox.
#pragma once

#include <coppice/detail/actor/notice.hpp>

namespace coppice::detail {

/// Returns false if its actor has failed, and so begins no more waits.
COPPICE_INLINE bool notice::count_begun() {
    std::uint8_t& begun = owner_.own_waits().notices_begun;
    if (begun < 2) ++begun;
    return !owner_.has_failed();
}

/// One that is due at once, and is set in a start, comes before the mail that was kept.
[[COPPICE_NOINLINE]] COPPICE_INLINE void notice::begin_timer(worker* me, duration delay,
                                                             duration period) {
    if (delay == duration::zero() && owner_.reached() <= stage::starting)
        return begin_pipe(me, nullptr);
    period_ = period;
    if (todo after(me); count_begun() && keep_by(after, owner_, delay)) return;
    complete(me, errc::stopping);
}

[[COPPICE_NOINLINE]] COPPICE_INLINE void notice::begin_pipe(worker* me, operation* source,
                                                            bool is_for_task) {
    if (source == nullptr) {
        if (todo after(me); count_begun()) keep_by(after, owner_, forever);
        return complete(me, success);
    }
    is_work = !source->is_open_ended && source->needs != need::exit &&
              (source->needs != need::room || is_for_task);
    if (count_begun() && begin(me, owner_, *source)) return;
    complete(me, errc::stopping);
    source->complete(me, errc::stopping);
}

COPPICE_INLINE void notice::cancel() noexcept {
    is_cancelled_.store(true, std::memory_order_relaxed);
    complete(shared.this_worker(), errc::stopping, {}, 1);
}

COPPICE_INLINE void notice::came(todo& after) noexcept {
    if (period_ == duration::zero() && !is_cancelled_.load(std::memory_order_relaxed)) post(after);
}

/// Its own lock and its actor's are held.
[[COPPICE_NOINLINE]] COPPICE_INLINE void notice::post(todo& after) noexcept {
    if (generation_ != owner_.generation() || !owner_.is_active()) return;
    if (owner_.deliver_notice(after, this, type_)) retain_unshared();
}

/// A periodic timer is armed again only when its tick is taken, so ticks that nobody takes cost
/// nothing. A drain silences it.
COPPICE_INLINE void notice::expire(worker* me) noexcept {
    if (source() != nullptr) return proxy::expire(me);
    if (period_ == duration::zero()) return complete(me, success);
    hold held(*this, me);
    if (done()) return;
    lock::hold actor = owner_.hold(me);
    if (generation_ != owner_.generation() || !owner_.is_active()) {
        actor.release();
        return finish(held, errc::stopping, {});
    }
    last_due_ = due;
    if (owner_.is_sealed()) return arm_next_tick(held.after);
    keep_until(held.after, end_of_time);
    post(held.after);
}

/// It keeps to its grid, and skips the ticks that it has missed.
COPPICE_INLINE void notice::arm_next_tick(todo& after) noexcept {
    const time_point now = owner_.home.now();
    keep_until(after, later(now, period_ - (now - last_due_) % period_));
}

COPPICE_INLINE void notice::count_taken() const noexcept {
    std::atomic<std::uint32_t>& taken = owner_.waits()->notices_taken;
    taken.store(taken.load(std::memory_order_relaxed) + 1, std::memory_order_relaxed);
}

COPPICE_INLINE void notice::drop_letter(worker* me) noexcept {
    count_taken();
    release(me);
}

/// With very many queued, notices that each have long been making more crash their actor.
COPPICE_INLINE bool notice::claim(worker& me, bool is_stale) noexcept {
    constexpr int most_strikes = 1000;
    count_taken();
    if (is_stale) return false;
    actor_waits& waits = *owner_.waits();
    const bool has_multiplied = std::exchange(waits.notices_begun, 0) > 1;
    if (waits.notices_queued() <= ceiling) {
        waits.strikes = 0;
    } else if (has_multiplied && ++waits.strikes > most_strikes) {
        waits.strikes = 0;
        owner_.fail(exit_kind::crashed,
                    "a cycle grew its mailbox to the ceiling: its timers or pipes multiply");
        return false;
    }
    if (is_cancelled_.load(std::memory_order_relaxed)) return false;
    if (period_ == duration::zero()) return true;
    hold held(*this, &me);
    const lock::hold actor = owner_.hold(&me);
    if (!done()) arm_next_tick(held.after);
    return true;
}

}  // namespace coppice::detail
