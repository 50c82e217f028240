// A node keeps its own deadlines, and stands in a timer stripe once, for the earliest.
#pragma once

#include <coppice/detail/base/attempt.hpp>
#include <coppice/detail/node/node.hpp>
#include <coppice/detail/node/room_wait.hpp>
#include <coppice/detail/node/wait_graph.hpp>

#include <utility>

namespace coppice::detail {

// A node's place in the stripes.

inline timer_stripe& stripe_for(kernel& home, worker* me) noexcept {
    return me != nullptr && &me->home == &home ? me->timers : home.guests_timers();
}

[[COPPICE_NOINLINE]] COPPICE_INLINE wait_state& node::add_waits(worker* me) {
    wait_state& made = make_waits(me);
    waits_.store(&made, std::memory_order_release);
    return made;
}

[[COPPICE_NOINLINE]] COPPICE_INLINE void node::stand_in_stripe(todo& after,
                                                               time_point due) noexcept {
    wait_state& mine = *waits();
    const bool may_move =
        mine.stripe == nullptr || (after.me != nullptr && after.me->serves == &home);
    if (std::exchange(mine.armed_for, due) == end_of_time && may_move)
        mine.stripe = &stripe_for(home, after.me);
    timer_stripe& stripe = *mine.stripe;
    const lock::hold held = stripe.guard_.take(home.shared.locks, after.me);
    mine.is_listed() ? mine.unlist() : retain_held();
    mine.due = due;
    stripe.heap_.insert(mine);
    if (due >= stripe.earliest()) return;
    stripe.earliest_.store(due);
    if (due < home.next_look.load()) after.alert(home);
}

/// The caller has a reference of its own.
[[COPPICE_NOINLINE]] COPPICE_INLINE void node::leave_stripe(worker* me) noexcept {
    wait_state& mine = *waits();
    if (std::exchange(mine.armed_for, end_of_time) == end_of_time) return;
    const lock::hold held = mine.stripe->guard_.take(home.shared.locks, me);
    if (!mine.is_listed()) return;
    mine.unlist();
    --references_;
}

/// Returns its earliest deadline.
COPPICE_INLINE time_point node::rearm(todo& after) noexcept {
    const wait_state& mine = *waits();
    time_point earliest = mine.timed.earliest();
    for (const time_point other : {mine.deadline, mine.poll}) {
        if (other < earliest) earliest = other;
    }
    leave_stripe(after.me);
    arm(after, earliest);
    return earliest;
}

/// A worker sees to its own reviews, on its next tick or before it sleeps.
[[COPPICE_NOINLINE]] COPPICE_INLINE void node::join_reviews(todo& after) noexcept {
    waits()->is_under_review = true;
    retain_held();
    timer_stripe& stripe = stripe_for(home, after.me);
    const lock::hold held = stripe.guard_.take(home.shared.locks, after.me);
    if (stripe.reviews_.empty()) {
        stripe.has_reviews_.store(true, std::memory_order_relaxed);
        if (&stripe == &home.guests_timers()) after.alert(home);
    }
    stripe.reviews_.push_back(*waits());
}

// Its start and stop deadlines.

[[COPPICE_NOINLINE, COPPICE_COLD]] COPPICE_INLINE void node::arm_deadline(
    todo& after, time_point began) noexcept {
    if (phase_ == phase::down || phase_ == phase::running) return;
    if (is_out_of_time_ || time_limit() == forever) return;
    if (!attempt([&] { need_waits(after.me); }) || waits()->deadline != end_of_time) return;
    waits()->deadline = later(began != end_of_time ? began : home.now(), time_limit());
    arm(after, waits()->deadline);
}

[[COPPICE_NOINLINE]] COPPICE_INLINE void node::enforce_deadline(todo& after,
                                                                time_point began) noexcept {
    if (phase_ == phase::down || phase_ == phase::running || is_out_of_time_) return;
    const bool is_armed = waits() != nullptr && waits()->deadline != end_of_time;
    const time_point due = is_armed ? waits()->deadline : later(began, time_limit());
    if (due == end_of_time || home.now() <= due) return;
    pass_deadline(after);
}

// What is done to it later.

/// Until the end it stays armed for a time that is past, so no other thread expires it meanwhile,
/// and its operations complete in order.
[[COPPICE_NOINLINE]] COPPICE_INLINE void node::expire(worker* me, time_point now) noexcept {
    wait_state& mine = *waits();
    todo after(me);
    lock::hold held = hold(me);
    while (mine.timed.earliest() <= now) {
        auto& due = static_cast<operation&>(*mine.timed.first());
        due.unlist();
        held.release();
        due.expire(me);
        due.release(me);
        held = hold(me);
    }
    if (mine.poll <= now) {
        mine.poll = end_of_time;
        wake(after);
    }
    const bool is_late = mine.deadline <= now;
    const bool ends_backoff = is_late && phase_ == phase::down;
    if (is_late) ends_backoff ? disarm_deadline() : pass_deadline(after);
    static_cast<void>(rearm(after));
    held.release();
    if (ends_backoff) parent->backoff_ended(after, *this);
}

/// The clock is read under the lock, so that no deadline is counted from before its operation
/// began.
COPPICE_INLINE bool node::review(worker* me) noexcept {
    using suspicion = wait_state::suspicion;
    wait_state& mine = *waits();
    bool searches = false;
    {
        todo after(me);
        const lock::hold held = hold(me);
        mine.is_under_review = false;
        const time_point now = mine.young.empty() ? time_point{} : home.now();
        while (deadline_entry* const young = mine.young.pop_front()) {
            static_cast<operation*>(young)->come_of_age(now);
            mine.timed.insert(*young);
        }
        arm(after, mine.timed.earliest());
        const bool may_wait = turn_ != turn_state::idle || mine.waits_in_tasks;
        const bool is_suspect = mine.suspected != suspicion::none && may_wait;
        searches = is_suspect && mine.suspected == suspicion::aged;
        mine.suspected = is_suspect && !searches ? suspicion::aged : suspicion::none;
        if (mine.suspected == suspicion::aged) join_reviews(after);
    }
    reviewed(me);
    return searches;
}

[[COPPICE_NOINLINE]] COPPICE_INLINE std::uint64_t node::cancel_waits(
    worker* me, errc outcome, bool is_all_work_missed) noexcept {
    wait_state& mine = *waits();
    std::uint64_t missed = 0;
    deadline_list pauses;
    todo after(me);
    for (lock::hold held = hold(me);; held = hold(me)) {
        deadline_entry* next = mine.young.front();
        if (next == nullptr) next = mine.untimed.front();
        if (next == nullptr) next = mine.timed.first();
        if (next == nullptr) {
            while (deadline_entry* const pause = pauses.pop_front()) mine.timed.insert(*pause);
            arm(after, mine.timed.earliest());
            return missed;
        }
        next->unlist();
        auto& wait = static_cast<operation&>(*next);
        const bool is_pause = wait.is_pause;
        if (is_pause) pauses.push_front(wait);
        const bool is_work = is_all_work_missed && wait.counts_as >= effort::work;
        missed += wait.is_missed || is_work ? 1 : 0;
        // Only a notice whose letter is held back is listed when it is done.
        if (wait.done()) --mine.begun(wait.counts_as);
        held.release();
        if (!is_pause) wait.complete(me, outcome, {}, 1);
    }
}

/// The runtime's own supervisor inherits no pause, as its trees are unrelated.
[[COPPICE_NOINLINE]] COPPICE_INLINE void node::end_waits(worker* me) noexcept {
    cancel_waits(me, errc::stopping);
    node* heir = this;
    while (heir->is_static_child_) heir = heir->parent;
    heir = heir->parent;
    for (spinner patience;;) {
        lock::hold held = hold(me);
        if (!has_pauses()) {
            waits()->poll = end_of_time;
            return leave_stripe(me);
        }
        const ref<operation> pause = waits()->pauses.front()->try_retain(me);
        held.release();
        if (!pause) {
            patience.wait();
        } else if (heir->parent == nullptr || !pause->pass_to(me, *heir)) {
            pause->complete(me, success);
        }
    }
}

// The stripes.

COPPICE_INLINE node* timer_stripe::pop_due(kernel& home, worker* me, time_point now) noexcept {
    const lock::hold held = guard_.take(home.shared.locks, me);
    auto* const first = heap_.earliest() <= now ? static_cast<wait_state*>(heap_.first()) : nullptr;
    if (first != nullptr) first->unlist();
    earliest_.store(heap_.earliest());
    return first != nullptr ? &first->owner : nullptr;
}

[[COPPICE_NOINLINE]] COPPICE_INLINE void timer_stripe::expire(kernel& home, worker* me,
                                                              time_point now) noexcept {
    while (node* const due = earliest() <= now ? pop_due(home, me, now) : nullptr) {
        due->expire(me, now);
        due->release(me);
    }
}

COPPICE_INLINE time_point timer_stripe::exactly_earliest(kernel& home, worker* me) noexcept {
    while (node* const first =
               earliest() != end_of_time ? pop_due(home, me, end_of_time) : nullptr) {
        const auto owned = ref<node>::adopt(first);
        todo after(me);
        const lock::hold held = first->hold(me);
        if (const time_point armed_for = first->waits()->armed_for;
            first->rearm(after) == armed_for)
            return armed_for;
    }
    return end_of_time;
}

[[COPPICE_NOINLINE]] COPPICE_INLINE void timer_stripe::review(kernel& home, worker* me) noexcept {
    if (!has_reviews()) return;
    lock::hold held = guard_.take(home.shared.locks, me);
    chain<wait_state> all = reviews_.take_all();
    has_reviews_.store(false, std::memory_order_relaxed);
    held.release();
    for (cycle_search search(me, true); wait_state* const each = all.pop_front();) {
        node& owner = each->owner;
        if (owner.review(me)) search.from(owner);
        owner.release(me);
    }
}

}  // namespace coppice::detail
