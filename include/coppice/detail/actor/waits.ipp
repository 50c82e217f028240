// What an actor waits for, and when it is put in line for a thread.
#pragma once

#include <coppice/detail/actor/actor_cell.hpp>
#include <coppice/detail/actor/request.hpp>
#include <coppice/detail/control/mass_completion.hpp>
#include <coppice/detail/control/supervisor_node.hpp>

namespace coppice::detail {

COPPICE_INLINE void actor_cell::own(shard_lock& held, operation& begun) const noexcept {
    refuses_waits(held) ? begun.complete(held, errc::stopping) : keep(held, begun);
}

COPPICE_INLINE void actor_cell::keep(shard_lock& held, operation& begun) const noexcept {
    begun.hold(held);
    cold_if_any(held)->begun.push_back(begun);
}

COPPICE_INLINE void actor_cell::wait_on(control_lock& held, operation& wait) noexcept {
    wait.hold(held);
    wait.set_waiter(held, *this);
    awaited_ = &wait;
    if (held.is_narrow()) return wait_graph::mark_harmless(held, wait);
    if (wait.is_edge(held)) held.waits().mark(held, wait);
    if (actor_cold* const mine = cold_if_any(held); mine != nullptr && !mine->flow.is_at_ease(held))
        mine->flow.release_senders(held);
}

COPPICE_INLINE bool actor_cell::can_wait_nearby(shard_lock& held,
                                                const operation& wait) const noexcept {
    if (wait.needs != need::reply || !held.covers(*this) || !is_ordinary(held) ||
        refuses_waits(held))
        return false;
    if (wait.done()) return downcast<const request>(wait).is_asked_by(held, *this);
    const actor_cell& asked = of(*wait.subject);
    const auto& ask = downcast<const request>(wait);
    if (&asked == this || !held.reach(asked) || !ask.is_asked_by(held, *this) ||
        ask.is_passed_on(held))
        return false;
    return !may_be_awaited(held) || (asked.is_ordinary(held) && asked.awaited_ == nullptr);
}

COPPICE_INLINE bool actor_cell::fire_at_stop(shard_lock& held, const std::stop_source& source) {
    if (status(held).now == phase::stopping) return false;
    cold(held).stop.source = source;
    return true;
}

COPPICE_INLINE void actor_cell::count_under_way(shard_lock& held, bool begins) noexcept {
    begins ? ++under_way_ : --under_way_;
    review_idleness(held);
}

/// The next of its waits becomes its edge.
COPPICE_INLINE void actor_cell::wait_ended(shard_lock& held, operation& wait) noexcept {
    if (&wait == awaited_) awaited_ = nullptr;
    if (is_paused(held)) [[unlikely]]
        mark_wait(with_control(held));
    reconsider(held);
}

COPPICE_INLINE void actor_cell::cancel_waits(shard_lock& held) noexcept {
    if (awaited_ != nullptr) awaited_->complete(held, errc::stopping);
    if (actor_cold* const mine = cold_if_any(held)) {
        complete_all(held, *this, mine->begun, &end_with<errc::stopping>);
    }
}

COPPICE_INLINE bool actor_cell::is_paused(const shard_lock& held) const noexcept {
    return cold_if_any(held) != nullptr && !cold_if_any(held)->flow.pauses(held).empty();
}

/// A pause holds back only messages, so it is no edge while the actor starts or stops.
COPPICE_INLINE wait_edge actor_cell::blocker(const shard_lock& held) const noexcept {
    const node_status& mine = status(held);
    if (mine.now == phase::down)
        return {mine.is_open ? parent->start_blocker(held, *this) : nullptr};
    if (const wait_edge awaited = awaited_ != nullptr ? awaited_->edge(held) : wait_edge{};
        awaited.via != nullptr)
        return awaited;
    if (mine.now != phase::running) return {};
    if (is_paused(held)) return cold_if_any(held)->flow.pauses(held).front()->edge(held);
    return {sorting(held) != nullptr ? sorting(held)->likely_blocker(held) : nullptr};
}

void actor_cell::mark_wait(control_lock& held) noexcept {
    if (operation* const wait = blocker(held).via) held.waits().mark(held, *wait);
}

/// Puts it in line for a thread if it can run.
COPPICE_INLINE void actor_cell::reconsider(shard_lock& held) noexcept {
    const node_status& mine = status(held);
    if (thread_ != nullptr || mine.now == phase::down) return;
    review_idleness(held);
    const bool is_running = mine.now == phase::running;
    if (is_running && list<job>::is_linked(*this)) return;
    is_receptive_ = false;
    if (is_suspended_) {
        const bool is_abandoned = mine.is_out_of_time && is_in_stop_hook_;
        if (awaited_ == nullptr || is_abandoned) schedule(held, !is_running);
    } else if (!is_running) {
        if (mine.now == phase::stopping || !has_chores(held)) schedule(held, true);
    } else if (const sorter* const order = sorting(held)) [[unlikely]] {
        if (order->has_work(held)) schedule(held, false);
    } else if (!is_paused(held)) {
        if (!box.empty(held)) return schedule(held, box.depth() > box.limit);
        is_receptive_ = mine.drain != drain_stage::sealed;
    }
}

}  // namespace coppice::detail
