// The pool's watcher: timers, and what must be done for workers that are deep in a handler.
#pragma once

#include <coppice/detail/actor/request.hpp>
#include <coppice/detail/exec/pool.hpp>

#include <algorithm>
#include <ctime>
#include <utility>

namespace coppice::detail {

/// A turn that has lasted this long counts as blocked.
inline constexpr duration blocked_after = std::chrono::milliseconds{5};

/// Workers that are only computing, and a pool that may not grow, are given this long.
inline constexpr duration long_standstill = std::chrono::milliseconds{100};

[[COPPICE_COLD]] COPPICE_INLINE void pool::watch() noexcept {
    control_lock held(home);
    while (!watcher_.is_ending) {
        const time_point next_trim = trimmer_.trim(held, now());
        if (standstill_since_ != end_of_time) answer_standstill(held, now());
        const time_point began = now();
        const bool is_tick = began >= next_check_;
        pace_watcher(held, !is_tick || check_on_workers(held, began));
        if (is_tick && most_shards_ > 1) balance(held, began);
        bool has_more_timers = !arm_young_asks(held, held.shard_at(0));
        if (held.units_left() < shard_lock::slice / 2) held.yield();
        // An answer may lie in an outbox.
        if (held.timers().earliest() <= began) held.collect_all();
        has_more_timers |= !held.expire_timers(began);
        has_more_timers |= split_ && !split_->tend_timers(held, began);
        held.run_chores();
        if (!held.stop_requests().empty()) hurry_stop_requests(held);
        // Long work must go on though every worker is blocked.
        const bool stands_in = held.has_chores() && light_ == 0 && called_ == 0 && parked_.empty();
        if (stands_in) {
            held.yield();
            held.run_all_chores();
        }
        watcher_due_ = std::min({held.timers().earliest(), later(began, watcher_pace_), next_trim});
        if (has_more_timers || stands_in) watcher_due_ = began;
        watcher_.park_until(held, watcher_due_);
    }
    merge(held);
    end_survey(held);
    while (!arm_young_asks(held, held.shard_at(0)) || (split_ && !split_->tend_timers(held, now())))
        held.yield();
}

/// Returns whether any of them has done anything since the last look.
COPPICE_INLINE bool pool::check_on_workers(control_lock& held, time_point at) noexcept {
    next_check_ = later(at, tick / 2);
    bool has_moved = std::exchange(has_worked_, false);
    std::size_t blocked = 0;
    std::size_t moving = 0;
    for (worker* each = workers_.front(); each != nullptr; each = workers_.after(*each)) {
        has_moved |= each->is_called;
        if (!list<thread_context>::is_linked(each->context)) continue;
        if (each->duty != no_shard && split_->is_polling(held, each->duty))
            each->is_in_old_turn = false;
        each->is_held_up = each->is_in_old_turn;
        has_moved |= check_on(held, *each, at);
        const bool is_blocked = at - each->turn_seen_at >= blocked_after;
        blocked += is_blocked ? 1 : 0;
        // Spares that were blocked and are so no longer would crowd the cores.
        if (!is_blocked && each->is_heavy && ++moving > 2 * usual_size_) each->must_rest = true;
    }
    if (worker* const relief = relief_.front();
        relief != nullptr && relief->context.actor != nullptr) {
        relief->context.deliver_outbox(held);
        actor_cell::of(*relief->context.actor).check_on(held, at);
    }
    if (blocked < size_) {
        standstill_since_ = end_of_time;
    } else if (standstill_since_ == end_of_time) {
        standstill_since_ = at;
        cpu_time_at_standstill_ = std::clock();
    }
    return has_moved;
}

COPPICE_INLINE bool pool::check_on(control_lock& held, worker& awake, time_point at) noexcept {
    actor_thread& context = awake.context;
    context.recent_time.store(thread_context::unread, std::memory_order_relaxed);
    const bool was_seen = std::exchange(awake.is_in_old_turn, true);
    const bool has_moved = !was_seen || !context.out.empty();
    if (!was_seen) awake.turn_seen_at = at;
    if (was_seen && !awake.is_heavy && !held.jobs().empty()) {
        // The waiting jobs may block too: until one is light, each worker wakes the next.
        parked_.for_each([](worker& idle) { idle.is_heavy = true; });
    }
    if (was_seen) set_heavy(awake, true);
    if (context.actor == nullptr) return has_moved;
    context.set_yield(true);
    context.deliver_outbox(held);
    actor_cell::of(*context.actor).check_on(held, at);
    return has_moved;
}

/// It slows down while workers are only blocked, and stops when all are parked.
COPPICE_INLINE void pool::pace_watcher(const shard_lock& held, bool has_moved) noexcept {
    constexpr duration slowest_tick = std::chrono::milliseconds{8};
    const bool may_add_spares = size_ < max_size_ && !held.jobs().empty();
    if (has_moved || may_add_spares || held.is_split() || !survey_.empty()) {
        watcher_pace_ = tick;
    } else if (held.senders().empty()) {
        watcher_pace_ = forever;
    } else {
        watcher_pace_ = std::min(watcher_pace_, slowest_tick / 2) * 2;
    }
}

/// Every worker was blocked at the last look.
[[COPPICE_COLD, COPPICE_NOINLINE]] COPPICE_INLINE void pool::answer_standstill(
    control_lock& held, time_point at) noexcept {
    bool has_moved = held.jobs().empty() || at - standstill_since_ < tick;
    workers_.for_each([&](const worker& each) {
        has_moved |= !each.is_in_old_turn || !list<thread_context>::is_linked(each.context);
    });
    if (!has_moved && (size_ == max_size_ || !add_spares(held, at))) call_relief(held, at);
}

/// Returns false if a thread could not be made. More threads do little for workers that are
/// computing, so those get one at a time. Blocked ones get half as many again as there are spares.
[[COPPICE_COLD]] COPPICE_INLINE bool pool::add_spares(control_lock& held, time_point at) noexcept {
    const std::chrono::duration<double> lasted = at - standstill_since_;
    const double computed =
        static_cast<double>(std::clock() - cpu_time_at_standstill_) / CLOCKS_PER_SEC;
    const bool is_computing = computed > lasted.count() * static_cast<double>(usual_size_) / 2;
    if (is_computing && lasted < long_standstill) return true;
    const std::size_t wanted =
        std::min(max_size_, size_ + 1 + (is_computing ? 0 : (size_ - usual_size_) / 2));
    return attempt([&] {
        for (; size_ < wanted && !watcher_.is_ending; ++size_) {
            add_worker(held, workers_, [](pool& me, worker* it) noexcept { me.work(*it); });
            standstill_since_ = end_of_time;
        }
    });
}

/// No worker can be had. Starts are timed while they wait, and stops get a thread of their own.
[[COPPICE_COLD]] COPPICE_INLINE void pool::call_relief(control_lock& held, time_point at) noexcept {
    const list<job>& urgent = held.jobs().urgent();
    for (job* each = urgent.back(); each != nullptr && held.spend(); each = urgent.before(*each)) {
        if (!held.is_upkeep(*each)) actor_cell::of(*each).wait_for_thread(held);
    }
    held.yield();
    if (standstill_since_ == end_of_time || at - standstill_since_ < long_standstill) return;
    if (urgent.empty() && held.queued_upkeep() == nullptr) return;
    if (worker* const relief = relief_.front()) {
        if (relief->is_parked) relief->wake(held);
    } else {
        attempt([&] {
            add_worker(held, relief_, [](pool& me, worker* it) noexcept { me.relieve(*it); });
        });
    }
}

}  // namespace coppice::detail
