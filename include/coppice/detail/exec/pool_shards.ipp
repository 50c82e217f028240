// What a worker does while the pool is split, or is being surveyed.
#pragma once

#include <coppice/detail/exec/pool.hpp>

#include <algorithm>
#include <chrono>

namespace coppice::detail {

[[COPPICE_NOINLINE, COPPICE_FLATTEN]] COPPICE_INLINE void pool::serve_shard(control_lock& held,
                                                                            worker& me) noexcept {
    thread_context& mine = me.context;
    held.senders().push_back(mine);
    me.is_heavy = me.has_new_duty = false;
    ++light_;
    me.takes_care = true;
    me.turns_to_shed = 256;
    mine.budget = load_meter::longest_batch;
    split& shards = *split_;
    shards.enter(held, mine, me.duty);
    split::port& own = shards.port_of(mine);
    while (held.is_narrow() || !me.has_new_duty) {
        if (!held.is_narrow()) [[unlikely]] {
            held.leave();
            if (!shards.take_own(held, mine)) {
                held.reclaim(mine);
                continue;
            }
        }
        me.is_in_old_turn = false;
        job* const next = shards.next_job(held, own, mine);
        if (next == nullptr) continue;
        if (held.is_upkeep(*next) || !actor_cell::of(*next).is_ordinary(held) || me.takes_care)
            [[unlikely]] {
            take_rare_turn(held, me, *next);
        } else {
            shards.take_turn(held, own, actor_cell::of(*next), mine);
        }
        if (mine.blocks.has_surplus()) [[unlikely]]
            home.routing().depot().take_surplus(mine.blocks);
    }
    shards.enter(held, mine, no_shard);
    light_ -= me.is_heavy ? 0 : 1;
    list<thread_context>::remove(mine);
    has_worked_ = true;
}

/// While the hold is widened, `next` must be in a queue, where others expect it.
[[COPPICE_NOINLINE]] COPPICE_INLINE void pool::take_rare_turn(control_lock& held, worker& me,
                                                              job& next) noexcept {
    // Blocks that were mixed up before the split would have neighbours in use on other cores.
    if (me.turns_to_shed > 0 && --me.turns_to_shed % 4 == 0) me.context.blocks.shed();
    me.takes_care = is_forced_ || me.turns_to_shed > 0 || !me.room.empty();
    const bool shuffles = is_forced_ && me.turns_to_shuffle-- == 0;
    if (!shuffles && !held.is_upkeep(next) && actor_cell::of(next).is_ordinary(held))
        return take_sampled_turn(held, me, next);
    run_queue& own = split_->at(me.context.shard).jobs;
    own.put_back(next);
    held.widen();
    if (me.has_new_duty) return;
    if (shuffles) {
        me.turns_to_shuffle = static_cast<std::uint8_t>(held.random() % 256 >> held.random() % 6);
        return shuffle(held, own.urgent().front());
    }
    if (job* const first = own.pop()) take_sampled_turn(held, me, *first);
}

[[COPPICE_NOINLINE]] COPPICE_INLINE void pool::take_sampled_turn(control_lock& held, worker& me,
                                                                 job& next) noexcept {
    constexpr float clock_cost = 30;
    thread_context& mine = me.context;
    const auto take_turn = [&] {
        held.is_narrow()
            ? split_->take_turn(held, split_->port_of(mine), actor_cell::of(next), mine)
            : run_one_job(held, next, mine);
    };
    if (me.room.empty() || held.is_upkeep(next)) return take_turn();
    actor_cell& actor = actor_cell::of(next);
    actor.revive().detach();
    const bool was_ordinary = actor.is_ordinary(held);
    const std::size_t where = mine.shard != no_shard ? mine.shard : actor.bucket();
    const std::uint32_t pushed = mine.out.pushed();
    mine.last_asked = nullptr;
    const time_point began = std::chrono::steady_clock::now() - mine.contended;
    take_turn();
    const std::chrono::duration<float, std::nano> took =
        std::chrono::steady_clock::now() - mine.contended - began;
    if (me.room.empty()) return actor.let_go(held);
    // An ask that crosses costs several times as much as a message in a batch.
    const std::uint32_t sent = mine.out.pushed() - pushed;
    me.room.front() = {.actor = static_cast<resident*>(&actor),
                       .partner = mine.last_asked == nullptr && sent > 0 ? mine.out.last_receiver()
                                                                         : mine.last_asked,
                       .cost = std::max(took.count() - clock_cost, 10.0F),
                       .sent = sent + (mine.last_asked != nullptr ? 16 : 0),
                       .is_wide = !was_ordinary || (!held.is_narrow() && !actor.is_ordinary(held)),
                       .home = static_cast<std::uint8_t>(where)};
    me.room = me.room.subspan(1);
}

}  // namespace coppice::detail
