// What the holder of the control lock does on the way in and out, and for the upkeep.
#pragma once

#include <coppice/detail/control/kernel.hpp>

#include <utility>

namespace coppice::detail {

COPPICE_INLINE time_point kernel::rough_now() const noexcept {
    thread_context* const mine = this_thread();
    if (mine == nullptr || &mine->home != &shards_) return now();
    const time_point recent = mine->recent_time.load(std::memory_order_relaxed);
    if (recent != thread_context::unread) return recent != end_of_time ? recent : now();
    const time_point fresh = now();
    mine->recent_time.store(fresh, std::memory_order_relaxed);
    return fresh;
}

control_lock::control_lock(kernel& of) noexcept : shard_lock(of.shards_), home_(of) {
    acquire_and_collect(of.this_thread());
    ++wide_holds();
}

control_lock::~control_lock() {
    if (is_narrow()) [[unlikely]] {
        lend();
        return;
    }
    if (life() == kernel_life::closed) [[unlikely]] {
        leave_closed();
        return;
    }
    run_chores();
    home_.host().react(*this);
    lend();
}

[[COPPICE_NOINLINE]] COPPICE_INLINE void control_lock::leave() noexcept {
    run_chores();
    home_.host().react(*this);
    lend();
}

/// No reaper is left, so the thread destroys what it has thrown away. That may destroy the kernel.
[[COPPICE_NOINLINE, COPPICE_COLD]] COPPICE_INLINE void control_lock::leave_closed() noexcept {
    garbage left = std::exchange(thrown_away(), {});
    lend();
    block_cache blocks;
    while (envelope* const message = left.messages.pop_front()) dispose(*message, blocks);
    while (counted* const object = left.unreferenced.pop_front()) object->destroy();
}

[[COPPICE_NOINLINE]] COPPICE_INLINE void control_lock::yield() noexcept {
    leave();
    reclaim();
}

[[COPPICE_NOINLINE]] COPPICE_INLINE void control_lock::postpone(chore& unfinished) const noexcept {
    if (!list<chore>::is_linked(unfinished)) state().postponed_.push_back(unfinished);
    hurry_upkeep();
}

[[COPPICE_NOINLINE]] COPPICE_INLINE void control_lock::run_new_chores() noexcept {
    do {
        if (!spend()) return hurry_upkeep();
        state().chores_.pop_front()->run(*this);
    } while (has_new_chores());
}

COPPICE_INLINE void control_lock::run_all_chores() noexcept {
    run_chores();
    while (!state().postponed_.empty() && spend()) {
        state().postponed_.pop_front()->run(*this);
        run_chores();
    }
}

/// A slow destructor holds up no chore, as another thread can take the next turn meanwhile.
[[COPPICE_NOINLINE, COPPICE_COLD]] COPPICE_INLINE void control_lock::take_upkeep_turn(
    thread_context& mine) noexcept {
    const bool reaps = begin_upkeep();
    // Long work gets a hold of its own.
    if (has_chores() || has_unhurried_chores() || (reaps && graveyard().is_in_mid_batch(*this)))
        yield();
    run_all_chores();
    if (has_chores()) {
        hurry_upkeep();
        yield();
    }
    while (has_unhurried_chores() && spend()) state().unhurried_.pop_front()->run(*this);
    if (waits().leads_abroad(*this)) waits().search_abroad(*this);
    if (has_unhurried_chores() || waits().leads_abroad(*this)) queue_upkeep();
    if (reaps) {
        graveyard().take_turn(*this, mine);
        end_reaping();
    }
    if (has_chores() || (reaps && graveyard().is_in_mid_batch(*this))) {
        // Behind a long run queue it would fall behind, so it alternates with the waiting actors.
        hurry_upkeep();
        jobs().give_way();
    } else if (graveyard().has_next_batch(*this)) {
        call_upkeep();
    }
}

[[COPPICE_NOINLINE]] COPPICE_INLINE void control_lock::write_event(
    node& about, event happened, bool is_referenced) const noexcept {
    happened.time = home_.now();
    happened.path = about.spec.name;
    happened.actor_type = about.spec.type;
    events().write(happened, is_referenced || !about.status(*this).is_retired ? &about : nullptr);
}

/// SplitMix64, which gives the same numbers with every standard library.
COPPICE_INLINE std::uint64_t control_lock::random() const noexcept {
    std::uint64_t bits = (state().random_state_ += 0x9e3779b97f4a7c15U);
    bits = (bits ^ (bits >> 30U)) * 0xbf58476d1ce4e5b9U;
    bits = (bits ^ (bits >> 27U)) * 0x94d049bb133111ebU;
    return bits ^ (bits >> 31U);
}

}  // namespace coppice::detail
