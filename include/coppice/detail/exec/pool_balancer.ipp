// When the pool splits and merges, and which actors it moves. The watcher does this on its ticks.
//
// While jobs keep waiting, it has a *survey* of turns taken now and then. From that it places the
// actors, and estimates the gain. If that looks good it splits, and the `split_judge` sees whether
// it was. A worker that blocks, or too little to do, ends a split at once.
#pragma once

#include <coppice/detail/actor/split.ipp>
#include <coppice/detail/exec/placement.ipp>
#include <coppice/detail/exec/pool.hpp>

#include <algorithm>
#include <array>
#include <chrono>
#include <new>

namespace coppice::detail {

// The decisions.

[[COPPICE_COLD, COPPICE_NOINLINE]] COPPICE_INLINE void pool::balance(control_lock& held,
                                                                     time_point at) noexcept {
    if (held.is_split() && !is_split_alive(held)) {
        if (judge_.is_on_trial()) judge_.fail(at, split_->count(held));
        merge(held);
        return end_survey(held);
    }
    if (is_forced_) return held.is_split() ? void() : split_by_force(held);
    held.is_split() ? review_split(held, at) : consider_split(held, at);
}

/// It is not if a worker is deep in a turn, or none has had work since the last tick.
COPPICE_INLINE bool pool::is_split_alive(const control_lock& held) noexcept {
    bool has_work = std::exchange(handled_at_tick_, held.totals().handled) != held.totals().handled;
    bool is_blocked = false;
    workers_.for_each([&](const worker& each) {
        if (each.duty == no_shard || split_->is_polling(held, each.duty)) return;
        has_work = true;
        is_blocked |= each.is_held_up;
    });
    return has_work && !is_blocked;
}

COPPICE_INLINE void pool::consider_split(control_lock& held, time_point at) noexcept {
    if (held.jobs().empty() || held.senders().empty()) {
        end_survey(held);
        return begin_window(held, at);
    }
    if (survey_.empty()) {
        if (at >= next_survey_ && at - window_.began >= tick) begin_survey(held, 1024);
        return;
    }
    next_survey_ = at + 20 * tick;
    const window_report seen = end_window(held, at);
    std::size_t ready = held.jobs().length(max_shards);
    held.senders().for_each([&](const thread_context&) { ++ready; });
    const std::size_t shards = std::min({ready, free_workers(), most_shards_, judge_.ceiling()});
    const double turn_cost = close_survey(held, nullptr);
    // Longer turns spread well enough over one shard.
    const bool is_candidate = shards > 1 && turn_cost > 0 &&
                              turn_cost < 2000.0 * static_cast<double>(shards) &&
                              judge_.may_try(at, seen.rate);
    // A wide hold has to fetch a few cache lines from each shard.
    const double serial = seen.wide_rate * 200e-9 * static_cast<double>(shards);
    const bool is_promising = is_candidate && place(held, shards, serial) > 1.2F;
    end_survey(held);
    if (!is_promising || !begin_split(held, shards)) return;
    judge_.begin_trial(at, seen.rate);
    is_warming_up_ = true;
}

COPPICE_INLINE void pool::review_split(control_lock& held, time_point at) noexcept {
    if (std::exchange(is_warming_up_, false)) return begin_window(held, at);
    const std::size_t shards = split_->count(held);
    if (survey_.empty()) {
        if (at - window_.began >= (judge_.is_on_trial() ? 2 : 9) * tick)
            begin_survey(held, 512 * shards);
        return;
    }
    const window_report seen = end_window(held, at);
    close_survey(held, &seen);
    const bool keeps = judge_.keeps(at, seen.rate, seen.all_busy, shards);
    place(held, shards, 0);
    end_survey(held);
    if (!keeps) merge(held);
}

// Measuring.

COPPICE_INLINE void pool::begin_window(const control_lock& held, time_point at) noexcept {
    window_.began = at;
    window_.handled = held.totals().handled;
    window_.wide_holds = held.wide_holds();
    for (std::size_t index = 0; held.is_split() && index < split_->count(held); ++index)
        window_.idle[index] = split_->idle_time(held, index, at);
}

/// The next one begins.
[[COPPICE_COLD, COPPICE_NOINLINE]] COPPICE_INLINE pool::window_report pool::end_window(
    const control_lock& held, time_point at) noexcept {
    using seconds = std::chrono::duration<double>;
    const window before = window_;
    begin_window(held, at);
    const double lasted = seconds(at - before.began).count();
    window_report seen{
        .rate = static_cast<double>(window_.handled - before.handled) / lasted,
        .wide_rate = static_cast<double>(window_.wide_holds - before.wide_holds) / lasted};
    for (std::size_t index = 0; held.is_split() && index < split_->count(held); ++index) {
        const double idle = seconds(window_.idle[index] - before.idle[index]).count();
        seen.busy[index] = static_cast<float>(std::max(1 - idle / lasted, 0.0));
        seen.all_busy += seen.busy[index];
    }
    return seen;
}

/// It shares out room for the samples among the waking workers. Short of memory, there is no
/// survey.
[[COPPICE_COLD, COPPICE_NOINLINE]] COPPICE_INLINE void pool::begin_survey(
    const control_lock& held, std::size_t size) noexcept {
    size = std::min<std::size_t>(size, 4096);
    auto* samples = new (std::nothrow) turn_sample[size];
    if (samples == nullptr) return;
    survey_ = {samples, size};
    const auto takes_part = [&](const worker& each) {
        return held.is_split() ? each.duty != no_shard
                               : list<thread_context>::is_linked(each.context);
    };
    std::size_t parts = 0;
    workers_.for_each([&](const worker& each) { parts += takes_part(each) ? 1U : 0U; });
    workers_.for_each([&, next = survey_.data()](worker& each) mutable {
        each.takes_care = true;
        if (takes_part(each)) each.room = {std::exchange(next, next + size / parts), size / parts};
    });
}

/// Returns the mean cost of a turn, or 0 with too few. In a split pool it scales each shard's
/// samples to the time for which that was busy.
[[COPPICE_COLD, COPPICE_NOINLINE]] COPPICE_INLINE double pool::close_survey(
    const control_lock& /*held*/, const window_report* of_split) noexcept {
    workers_.for_each([](worker& each) { each.room = {}; });
    std::array<float, max_shards> costs{};
    std::size_t turns = 0;
    for (const turn_sample& each : survey_) {
        costs[of_split != nullptr ? each.home : 0] += each.cost;
        turns += each.actor != nullptr ? 1 : 0;
    }
    for (turn_sample& each : of_split != nullptr ? survey_ : survey_.first(0)) {
        if (each.actor != nullptr) each.cost *= of_split->busy[each.home] / costs[each.home];
    }
    return turns < 16 ? 0 : costs[0] / static_cast<double>(turns);
}

/// Plans outside the lock, and returns the gain to expect.
[[COPPICE_COLD, COPPICE_NOINLINE]] COPPICE_INLINE float pool::place(control_lock& held,
                                                                    std::size_t shards,
                                                                    double serial) noexcept {
    constexpr float per_crossing = 100;
    const bool afresh = !held.is_split();
    const unlocked meanwhile(held);
    float gain = 0;
    attempt([&] {
        gain = placement(survey_, shards, afresh).gain(per_crossing, static_cast<float>(serial));
    });
    return gain;
}

/// Makes the moves that have been planned, and lets go of the actors.
[[COPPICE_COLD, COPPICE_NOINLINE]] COPPICE_INLINE void pool::end_survey(
    control_lock& held) noexcept {
    if (survey_.empty()) return;
    workers_.for_each([](worker& each) { each.room = {}; });
    for (const turn_sample& each : survey_) {
        if (each.actor == nullptr) continue;
        actor_cell& actor = actor_cell::of(*static_cast<resident*>(each.actor));
        if (each.moves) actor.move_to(held, each.home);
        actor.let_go(held);
        if (!held.spend()) held.yield();
    }
    delete[] std::exchange(survey_, {}).data();
}

// Splitting and merging.

COPPICE_INLINE std::size_t pool::free_workers() const noexcept {
    std::size_t count = 0;
    workers_.for_each([&](const worker& each) { count += each.is_free() ? 1U : 0U; });
    return count;
}

/// The waking workers come first. It returns false if there are not so many, or no memory.
[[COPPICE_COLD, COPPICE_NOINLINE]] COPPICE_INLINE bool pool::begin_split(
    control_lock& held, std::size_t shards) noexcept {
    held.yield();  // The hold may have the locks of a split that has ended.
    const auto make = [&] { split_ = std::make_unique<split>(home.routing(), most_shards_); };
    if (watcher_.is_ending || held.is_split() || free_workers() < shards ||
        (!split_ && !attempt(make)))
        return false;
    std::array<thread_context*, max_shards> chosen{};
    std::uint8_t count = 0;
    for (const bool wakes : {false, true}) {
        workers_.for_each([&](worker& each) {
            const bool is_parked = list<worker, parked_tag>::is_linked(each);
            if (count == shards || each.duty != no_shard || !each.is_free() || is_parked != wakes)
                return;
            if (is_parked) call(held, each);
            each.duty = count;
            each.has_new_duty = true;
            each.is_in_old_turn = false;
            chosen[count++] = &each.context;
        });
    }
    split_->begin(held, std::span(chosen).first(count));
    if (watcher_pace_ != tick) wake_watcher(held);
    while (!split_->deal_jobs(held)) held.yield();
    return true;
}

[[COPPICE_COLD, COPPICE_NOINLINE]] COPPICE_INLINE void pool::merge(control_lock& held) noexcept {
    if (!held.is_split()) return;
    split_->merge(held);
    workers_.for_each([](worker& each) {
        each.has_new_duty |= std::exchange(each.duty, no_shard) != no_shard;
        each.context.set_yield(true);
    });
    next_survey_ = {};
    begin_window(held, now());
}

// The test mode.

[[COPPICE_COLD]] COPPICE_INLINE void pool::split_by_force(control_lock& held) noexcept {
    const std::size_t most = std::min(free_workers(), most_shards_);
    if (most > 1 && !held.is_split() && !held.jobs().empty())
        begin_split(held, std::max(most - static_cast<std::size_t>(held.random() % 2 *
                                                                   (held.random() % most)),
                                   std::size_t{2}));
}

/// Moves an actor that is waiting and one that is in mid-turn. Now and then it splits anew.
[[COPPICE_COLD, COPPICE_NOINLINE]] COPPICE_INLINE void pool::shuffle(control_lock& held,
                                                                     job* waiting) noexcept {
    if (waiting != nullptr && !held.is_upkeep(*waiting))
        actor_cell::of(*waiting).move_to(held, held.random() % max_shards);
    held.senders().for_each([&](const thread_context& each) {
        if (each.actor != nullptr && held.random() % 2 == 0)
            actor_cell::of(*each.actor).move_to(held, held.random() % max_shards);
    });
    if (held.random() % 256 != 0) return;
    merge(held);
    split_by_force(held);
}

}  // namespace coppice::detail
