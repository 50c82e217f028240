// When a notice takes its place in the mailbox.
#pragma once

#include <coppice/detail/actor/notice.hpp>

namespace coppice::detail {

COPPICE_INLINE notice::notice(actor_cell& owner) noexcept
    : operation(owner, need::nothing),
      place_{.attachment = this, .kind = mail::notice, .generation = owner.generation()} {}

COPPICE_INLINE void notice::begin_timer(duration delay, duration period) {
    const time_point first = later(home().now(), delay);
    control_lock held(home());
    owner().cold(held);
    period_ = period;
    owner().own(held, *this);
    if (!done()) expire_at(held, first, success);
}

COPPICE_INLINE void notice::begin_pipe(operation* source) {
    {
        control_lock held(home());
        owner().cold(held);
        owner().own(held, *this);
        if (source == nullptr) return complete(held, success);
    }
    tie_to(*source);
}

COPPICE_INLINE void notice::cancel() noexcept {
    control_lock held(home());
    is_cancelled_ = true;
    complete(held, errc::stopping);
}

/// A periodic timer is armed again only now, so ticks that nobody takes cost nothing.
COPPICE_INLINE bool notice::claim() noexcept {
    control_lock held(home());
    is_queued_ = false;
    if (is_cancelled_ || place_.generation != owner().generation()) return false;
    if (!done()) arm_next_tick(held);
    return true;
}

COPPICE_INLINE void notice::expire(shard_lock& held) noexcept {
    if (period_ == duration::zero()) return operation::expire(held);
    owner().status(held).drain == drain_stage::none ? post(held) : arm_next_tick(held);
}

/// It keeps to its grid, and skips the ticks that it has missed.
COPPICE_INLINE void notice::arm_next_tick(shard_lock& held) noexcept {
    const time_point now = home().now();
    held.timers().arm(*this, later(now, period_ - (now - due()) % period_));
}

COPPICE_INLINE void notice::completed(shard_lock& held) noexcept { post(held); }

COPPICE_INLINE void notice::post(shard_lock& held) noexcept {
    actor_cell& actor = owner();
    if (is_queued_ || is_cancelled_ || !actor.status(held).is_active()) return;
    is_queued_ = true;
    retain();
    actor.box.push_notice(held, place_);
    actor.mail_changed(held);
}

}  // namespace coppice::detail
