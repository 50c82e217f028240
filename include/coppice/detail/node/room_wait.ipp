// How a wait for room begins and ends, and when it is in doubt.
#pragma once

#include <coppice/detail/base/attempt.hpp>
#include <coppice/detail/node/room_wait.hpp>
#include <coppice/detail/node/wait_graph.hpp>

#include <utility>

namespace coppice::detail {

/// Most waits end before the first look, and a timer that expires would end a solo.
[[COPPICE_NOINLINE]] COPPICE_INLINE bool room_wait::begin(worker* me, node& keeper) noexcept {
    hold held(*this, me);
    if (done()) return true;
    const duration first = first_look() < visit_interval ? first_look() : visit_interval;
    began_ = keeper.home.rough_now(me);
    bool is_kept = false;
    const bool has_memory = attempt([&] { is_kept = keep_by(held.after, keeper, first); });
    if (!is_kept) finish(held, has_memory && !is_pause ? errc::stopping : success, {});
    return has_memory;
}

[[COPPICE_NOINLINE]] COPPICE_INLINE void room_wait::complete_all(worker* me, node& subject,
                                                                 lock::hold held, line& released,
                                                                 errc outcome) noexcept {
    while (room_wait* const first = released.pop_front()) {
        const bool is_last = released.empty();
        held.release();
        first->complete(me, outcome, {}, 1);
        if (is_last) return;
        held = subject.hold(me);
    }
}

COPPICE_INLINE void room_wait::leave_subject(hold& held, errc /*outcome*/) noexcept {
    const lock::hold subject = subject_->hold(held.after.me);
    if (!line::is_linked(*this)) return;
    line::remove(*this);
    held.drop();
}

[[COPPICE_COLD]] COPPICE_INLINE void room_wait::let_in(worker* me) noexcept {
    hold held(*this, me);
    if (done()) return;
    was_let_in_ = true;
    finish(held, success, {});
}

[[COPPICE_COLD]] COPPICE_INLINE void room_wait::look_soon(worker* me) noexcept {
    hold held(*this, me);
    if (done() || keeper_ == nullptr || std::exchange(is_hastened_, true)) return;
    if (time_left(me) > shortest_interval) expire_again(held, shortest_interval);
}

[[COPPICE_NOINLINE]] COPPICE_INLINE void room_wait::resume_looking(worker* me) noexcept {
    hold held(*this, me);
    if (!done() && has_looked_) expire_again(held, shortest_interval);
}

[[COPPICE_COLD]] COPPICE_INLINE void room_wait::break_off(worker* me, std::string_view chain,
                                                          node& waiter,
                                                          node& before_waiter) noexcept {
    if (!is_pause && !is_passed_on) return complete(me, errc::deadlock, chain);
    waiter.go_on_in_cycle(me, *this, before_waiter);
}

[[COPPICE_COLD]] COPPICE_INLINE void room_wait::expire(worker* me) noexcept {
    lock::hold before = hold_plainly(me);
    const std::uint32_t looks_before = looks_;
    before.release();
    duration next = look(me);
    if (const duration ahead = look_ahead(me); ahead < next) next = ahead;
    hold held(*this, me);
    if (done() || keeper_ == nullptr) return;
    // A look that has ended meanwhile may have seen more.
    if (looks_++ != looks_before && time_left(me) < next) next = time_left(me);
    const kernel& home = keeper_->home;
    const bool visits =
        subject_->home.needs_visits && &subject_->home != &home && home.keeps_real_time;
    if (visits && visit_interval < next) next = visit_interval;
    expire_again(held, next);
    if (!visits || done()) return;
    subject_->retain(me);
    held.follow_up_on(*subject_);
}

/// While all goes well it looks the more seldom the longer it has waited.
[[COPPICE_COLD]] COPPICE_INLINE duration room_wait::look_ahead(worker* me) noexcept {
    constexpr duration longest_interval = std::chrono::seconds{5};
    const ref<node> full = find_subject(me);
    const ref<node> waiter = find_keeper(me);
    if (!full || !waiter) return forever;
    int forks_left = 16;
    const outlook seen = outlook_beyond(me, *full, forks_left);
    const time_point now = waiter->home.now();

    lock::hold held = hold_plainly(me);
    if (!std::exchange(has_looked_, true)) {
        still_since_ = seen.cause == standstill::deferring ? now : began_;
    } else if (seen.progress != last_progress_) {
        still_since_ = now;
    }
    last_progress_ = seen.progress;
    const duration still = now - still_since_;
    const duration interval = shortest_interval + (now - began_) / 2;
    held.release();

    duration patience = patience_with(seen.cause);
    if (blocks() && let_in_after > patience) patience = let_in_after;
    duration next = interval < longest_interval ? interval : longest_interval;
    if (still < patience && (patience - still < next || (blocks() && patience != forever)))
        next = patience - still;
    if (!blocks()) return waiter->bear_doubt(me, *this, {seen.cause, seen.progress, still, next});
    if (still >= patience) let_in(me);
    return still < std::chrono::seconds{1} && interval < next ? interval : next;
}

}  // namespace coppice::detail
