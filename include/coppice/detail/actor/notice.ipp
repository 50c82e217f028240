// When a notice takes its place in the mailbox.
#pragma once

#include <coppice/detail/actor/notice.hpp>
#include <coppice/detail/actor/sending.hpp>
#include <coppice/detail/control/supervisor_node.hpp>

namespace coppice::detail {

COPPICE_INLINE notice::notice(actor_cell& owner, message_index type) noexcept
    : operation(owner, need::nothing),
      place_{.attachment = this,
             .index = type,
             .kind = mail::notice,
             .is_from_itself = true,
             .generation = owner.generation()} {}

COPPICE_INLINE void notice::count_begun(shard_lock& held) {
    ++owner().cold(held).notices.begun_since_taken;
    if (owner().vtable.messages[type()].is_urgent) owner().make_ready_for_urgent(held);
}

COPPICE_INLINE void notice::begin_timer(duration delay, duration period) {
    const time_point first = later(home().now(), delay);
    control_lock held(home());
    count_begun(held);
    period_ = period;
    owner().own(held, *this);
    if (done()) return;
    // One that is due at once, and is set in a start, comes before the mail that was kept.
    const bool is_early = delay == duration::zero() && owner().status(held).now == phase::starting;
    is_early ? complete(held, success) : expire_at(held, first, success);
}

COPPICE_INLINE void notice::begin_pipe(operation* source, bool is_for_task) {
    {
        control_lock held(home());
        count_begun(held);
        owner().own(held, *this);
        if (source == nullptr) return complete(held, success);
        is_under_way_ = !done() && !source->is_open_ended &&
                        (source->needs != need::room || is_for_task) && source->needs != need::exit;
        if (is_under_way_) owner().count_under_way(held, true);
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
    if (place_.generation != owner().generation()) return false;
    actor_cold* const cold = owner().cold_if_any(held);
    if (cold != nullptr && cold->notices.runs_away()) [[unlikely]] {
        owner().crash(held,
                      "a cycle grew its mailbox to the ceiling: its timers or pipes multiply");
        return false;
    }
    if (is_cancelled_) return false;
    if (!done()) arm_next_tick(held);
    return true;
}

COPPICE_INLINE void notice::expire(shard_lock& held) noexcept {
    if (period_ == duration::zero()) return operation::expire(held);
    // When many are due, ticks wait outside the run queue, so that they cannot fill it.
    if (with_control(held).has_unhurried_chores() || held.units_left() < shard_lock::slice / 2)
        return with_control(held).queue_unhurried(*this);
    run(with_control(held));
}

COPPICE_INLINE void notice::run(control_lock& held) noexcept {
    owner().status(held).drain == drain_stage::none ? post(held) : arm_next_tick(held);
}

/// It keeps to its grid, and skips the ticks that it has missed.
COPPICE_INLINE void notice::arm_next_tick(shard_lock& held) noexcept {
    const time_point now = home().now();
    held.timers().arm(*this, later(now, period_ - (now - due()) % period_));
}

COPPICE_INLINE void notice::completed(shard_lock& held) noexcept {
    list<chore>::remove(*this);
    post(held);
    if (is_under_way_) owner().count_under_way(held, false);
}

COPPICE_INLINE void notice::post(shard_lock& held) noexcept {
    actor_cell& actor = owner();
    if (is_queued_ || is_cancelled_ || !actor.status(held).is_active()) return;
    is_queued_ = true;
    retain();
    if (actor_cold* const cold = actor.cold_if_any(held)) ++cold->notices.queued;
    actor.deliver_notice(held, place_);
}

class drain_notice final : public notice {
public:
    using notice::notice;

    envelope* make_message() override {
        thread_context& on = owner().thread();
        void* const block = owner().vtable.sends->take_block(
            home(), on.blocks, layout<char>::size_class, layout<char>::size);
        return &layout<char>::seal(block, type(), char{});
    }
};

COPPICE_INLINE void queue_drain_hook(shard_lock& held, actor_cell& actor) noexcept {
    const bool is_queued = attempt([&] {
        notice& call = *make_ref<drain_notice>(actor).detach();
        call.complete(held, success);
        held.let_go(call);
    });
    if (!is_queued) actor.parent->count_lost(with_control(held), 1);
}

}  // namespace coppice::detail
