// Splitting and merging, the batches between shards, and a turn under one shard's lock.
#pragma once

#include <coppice/detail/actor/request.hpp>
#include <coppice/detail/actor/split.hpp>

#include <bit>
#include <chrono>
#include <thread>
#include <utility>

namespace coppice::detail {

// Splitting and merging.

[[COPPICE_COLD]] COPPICE_INLINE split::split(shard_set& of, std::size_t most)
    : set_(of), most_(most), ports_(new port[most]) {
    ports_[0].state = &of.first_;
    for (std::size_t index = 0; index < most; ++index) {
        ports_[index].batch = index;
        ports_[index].bit = shard_mask{1} << index;
    }
}

[[COPPICE_COLD]] COPPICE_INLINE void split::begin(
    control_lock& held, std::span<thread_context* const> workers) noexcept {
    if (set_.splitter_ == nullptr) set_.splitter_ = this;
    for (std::size_t index = 0; index < workers.size(); ++index) {
        port& each = ports_[index];
        if (index > 0) each.state->guard.acquire_another();
        each.worker = workers[index];
        each.polls_since = end_of_time;
        each.idle = {};
    }
    undealt_.take_over(held.jobs());
    set_count(workers.size());
    held.locks_ = set_.in_use_;
    held.is_slow_ = true;
}

[[COPPICE_COLD]] COPPICE_INLINE bool split::deal_jobs(control_lock& held) noexcept {
    while (!undealt_.empty() && held.spend()) {
        const bool is_urgent = !undealt_.urgent().empty();
        job& next = is_urgent ? *undealt_.urgent().front() : *undealt_.pop();
        run_queue& to = held.is_upkeep(next) ? held.jobs() : held.jobs_of(actor_cell::of(next));
        is_urgent ? to.push_urgent(next) : to.push(next);
    }
    return undealt_.empty();
}

/// The hold keeps the other locks until it ends.
[[COPPICE_COLD]] COPPICE_INLINE void split::merge(control_lock& held) noexcept {
    held.jobs().take_over(undealt_);
    for (std::size_t index = 0; index < count_; ++index) {
        port& each = ports_[index];
        if (index > 0) held.jobs().take_over(each.state->jobs);
        each.worker = nullptr;
        each.ring();
    }
    set_count(1);
}

[[COPPICE_COLD]] COPPICE_INLINE void split::set_count(std::size_t count) noexcept {
    count_ = set_.totals_.shards = count;
    set_.in_use_ = count == 1 ? 0 : ~shard_mask{0} >> (max_shards - count);
    for (std::size_t route = 0; route < entrance::routes; ++route) {
        set_.homes_[route] = static_cast<std::uint8_t>(route % max_shards % count);
        set_.queues_[route] = &at(set_.homes_[route]).jobs;
    }
}

[[COPPICE_COLD]] COPPICE_INLINE bool split::tend_timers(control_lock& held,
                                                        time_point now) noexcept {
    for (std::size_t index = 1; index < most_; ++index) {
        timer_heap& heap = at(index).timers;
        if (!arm_young_asks(held, at(index))) return false;
        if (index < count_ && !held.expire_timers(now, heap)) return false;
        while (index >= count_ && !heap.empty()) {
            if (!held.spend()) return false;
            auto& first = static_cast<timer&>(*heap.first());
            heap.disarm(first);
            first.heap = 0;
            held.timers().arm(first, first.due());
        }
    }
    return true;
}

// The locks.

inline void deliver_from_afar(shard_lock& held, const transit& it) noexcept {
    actor_cell::of(*it.to).deliver_from_afar(held, *it.message);
}

/// What is in an inbox was sent before what its shard has yet to publish. Batches of different
/// shards that are not yet published cannot have caused one another.
COPPICE_INLINE void split::take_others(shard_lock& held) noexcept {
    for (std::size_t index = 1; index < count_; ++index) at(index).guard.acquire_another();
    held.locks_ = set_.in_use_;
    held.is_slow_ = true;
    for (port& each : std::span(ports_.get(), count_)) {
        each.in.take(held,
                     [&held](const transit& it) { return deliver_from_afar(held, it), true; });
    }
    for (port& each : std::span(ports_.get(), count_)) {
        for (const transit& it : std::span(each.exports).first(each.exported))
            deliver_from_afar(held, it);
        if (each.exported != 0) each.exported = 0;
        if (each.handled != 0) held.totals().handled += std::exchange(each.handled, 0);
    }
}

COPPICE_INLINE bool split::take_own(shard_lock& held, thread_context& mine) noexcept {
    return take_own(held, port_of(mine), mine);
}

COPPICE_INLINE bool split::take_own(shard_lock& held, port& own, thread_context& mine) noexcept {
    own.state->guard.acquire_soon();
    held.locks_ = own.bit;
    held.is_narrow_ = held.is_slow_ = true;
    held.mark_held(true);
    if (own.worker == &mine && (mine.out.empty() || route_outbox(held, own, mine))) [[likely]]
        return true;
    held.lend();
    return false;
}

/// `lend`, for a worker between two turns, which has woken nobody and is not polling.
COPPICE_INLINE void split::lend_own(shard_lock& held, port& own) noexcept {
    COPPICE_ASSERT(std::has_single_bit(held.locks_) && !held.has_wakeups());
    held.mark_held(false);
    held.is_narrow_ = held.is_slow_ = false;
    held.locks_ = 0;
    own.state->guard.release();
}

/// It only tries the lock, as it may be taking the two out of order.
COPPICE_INLINE bool split::take_also(shard_lock& held, std::size_t other) noexcept {
    if (!std::has_single_bit(held.locks_)) return false;
    port& own = ports_[static_cast<std::size_t>(std::countr_zero(held.locks_))];
    if (!publish(own) || !at(other).guard.try_acquire_another()) return false;
    held.locks_ |= shard_mask{1} << other;
    return take_inbox(held, ports_[other]);
}

/// The first lock goes last, so that whoever takes it next finds the others free.
COPPICE_INLINE void split::let_go(shard_mask locks) noexcept {
    while (locks != 0) {
        const auto index = static_cast<std::size_t>(63 - std::countl_zero(locks));
        port& each = ports_[index];
        if (each.polls_since != end_of_time && !each.state->jobs.empty()) each.ring();
        locks ^= shard_mask{1} << index;
        each.state->guard.release();
    }
}

// The batches.

/// An ask or its answer, between two ordinary actors of this shard. Otherwise it returns false.
[[COPPICE_NOINLINE, COPPICE_FLATTEN]] inline bool route_for_ask(shard_lock& held,
                                                                actor_cell& sender, actor_cell& to,
                                                                envelope& message) noexcept {
    auto& ask = downcast<request>(*message.attachment);
    if (message.kind == mail::answer) {
        if (!ask.can_be_answered_here(held)) return false;
        ask.complete(held, success);
        held.let_go(ask);
        return true;
    }
    if (!held.covers(sender) || !held.covers(to) || !sender.is_ordinary(held) ||
        !to.is_ordinary(held) || !to.takes_nearby(held))
        return false;
    ask.deliver(held, &sender);
    return true;
}

/// Returns false if it stopped at a message that needs a wide hold.
COPPICE_INLINE bool split::route_outbox(shard_lock& held, port& own,
                                        thread_context& mine) noexcept {
    run_queue& jobs = own.state->jobs;
    actor_cell& sender = actor_cell::of(*mine.actor);
    return mine.out.drain_while(held, [&](resident& receiver, envelope& message) {
        actor_cell& to = actor_cell::of(receiver);
        if (message.kind != mail::plain) [[unlikely]]
            return route_for_ask(held, sender, to, message);
        if (set_.queues_[to.route()] == &jobs)
            return to.deliver_nearby(held, message, sender, jobs);
        if (to.is_crowded() || to.admits() != gate::anyone || &to == &sender) return false;
        if (own.exported == batch_size && !publish(own)) return false;
        own.exports[own.exported++] = {&to, &message, held.home_of(to)};
        return true;
    });
}

/// In `exports`, `transit::batch` is the shard that a message is for. In an inbox it is the batch
/// that must be committed first, or 0. Returns false if an inbox is full, and then a wide hold must
/// follow.
[[COPPICE_NOINLINE]] COPPICE_INLINE bool split::publish(port& from) noexcept {
    if (from.exported == 0) return true;
    std::array<std::uint32_t, max_shards + 1> begins{};
    const std::span<transit> all = std::span(from.exports).first(from.exported);
    const auto shard_of = [](const transit& it) { return static_cast<std::size_t>(it.batch); };
    for (const transit& each : all) ++begins[shard_of(each) + 1];
    const bool is_for_one = begins[shard_of(all.front()) + 1] == all.size();
    for (std::size_t index = 0; index < count_; ++index) begins[index + 1] += begins[index];
    from.batch += max_shards;
    std::array<transit, batch_size> sorted;
    for (const transit& each : all)
        sorted[begins[shard_of(each)]++] = {each.to, each.message, is_for_one ? 0 : from.batch};

    from.exported = 0;
    for (std::uint32_t index = 0, first = 0; index < count_; first = begins[index++]) {
        if (first == begins[index]) continue;
        if (ports_[index].in.append(&sorted[first], sorted.data() + begins[index])) continue;
        for (; first < begins[index]; ++first)
            from.exports[from.exported++] = {sorted[first].to, sorted[first].message, index};
    }
    // Release: pairs with `take_inbox`, and orders every append before what any of them causes.
    if (from.exported == 0 && !is_for_one)
        from.committed.store(from.batch, std::memory_order_release);
    return from.exported == 0;
}

/// Returns false if it stopped at a batch that is not yet in every inbox.
[[COPPICE_NOINLINE]] COPPICE_INLINE bool split::take_inbox(shard_lock& held, port& of) noexcept {
    return of.in.take(held, [&](const transit& it) {
        std::uint64_t& known = of.known_committed[it.batch % max_shards];
        if (it.batch > known) {
            known = ports_[it.batch % max_shards].committed.load(std::memory_order_acquire);
            if (it.batch > known) return false;
        }
        deliver_from_afar(held, it);
        return true;
    });
}

// A worker.

[[COPPICE_COLD]] COPPICE_INLINE void split::enter(const control_lock& /*held*/,
                                                  thread_context& mine,
                                                  std::size_t index) const noexcept {
    mine.shard = static_cast<std::uint8_t>(index);
    for (std::size_t bucket = 0; bucket < max_shards; ++bucket)
        mine.is_far[bucket] = index != no_shard && set_.homes_[bucket] != index;
}

COPPICE_INLINE job* split::next_job(control_lock& held, port& own, thread_context& mine) noexcept {
    run_queue& jobs = own.state->jobs;
    if (own.since_exchange >= messages_per_exchange || jobs.empty()) [[unlikely]] {
        own.since_exchange = 0;
        if (!publish(own)) return held.widen(), nullptr;
        take_inbox(held, own);
        if (jobs.empty()) return poll(held, mine), nullptr;
    }
    return jobs.pop();
}

/// It never sleeps: the watcher merges a pool that has too little to do.
[[COPPICE_NOINLINE]] COPPICE_INLINE void split::poll(control_lock& held,
                                                     thread_context& mine) noexcept {
    port& own = ports_[mine.shard];
    own.polls_since = std::chrono::steady_clock::now();
    const std::uint32_t rings = own.rings.load(std::memory_order_relaxed);
    held.lend();
    int polls = 0;
    do {
        ++polls < 256 ? relax_cpu(1) : std::this_thread::yield();
    } while (own.in.empty() && own.rings.load(std::memory_order_relaxed) == rings);
    if (!take_own(held, mine)) return held.reclaim(mine);
    if (own.polls_since == end_of_time) return;  // The pool has merged and split meanwhile.
    own.idle += std::chrono::steady_clock::now() - std::exchange(own.polls_since, end_of_time);
}

/// Its await may have been left for the end of its turn to list. This takes no second lock, as the
/// hold goes on into the next turn.
inline bool can_suspend_nearby(shard_lock& held, actor_cell& actor) noexcept {
    const operation* const wait = actor.active().coroutine().unlisted;
    return wait == nullptr || (held.covers(*wait->subject) && actor.can_wait_nearby(held, *wait));
}

/// The same steps as in turn.hpp.
COPPICE_INLINE void split::take_turn(control_lock& held, port& own, actor_cell& actor,
                                     thread_context& mine) noexcept {
    const bool is_serving = actor.begin_turn(held, mine) || actor.is_serving(held);
    const orders given = is_serving ? orders{} : actor.take_orders(held);
    if (is_serving && actor.cold_if_any(held) != nullptr) prepare_with_cold_state(held, actor);
    chain<envelope> batch = is_serving ? actor.box.borrow(held) : chain<envelope>();
    actor.review_crowding(held);
    lend_own(held, own);
    const std::uint32_t handled = is_serving ? serve(actor, mine, batch, mine.budget) : 0;
    const bool may_advance = !is_serving || mine.should_yield();
    const progress made = may_advance ? advance(held, actor, given) : progress::none;
    if (!take_own(held, own, mine)) [[unlikely]] {
        held.reclaim(mine);
    } else if (made > progress::waits || set_.queues_[actor.route()] != &own.state->jobs ||
               !actor.is_ordinary(held) ||
               (made == progress::waits && !can_suspend_nearby(held, actor))) [[unlikely]] {
        held.widen();
    }
    actor.box.give_back(held, batch);
    mine.handled += handled;
    if (!held.is_narrow()) [[unlikely]] {
        held.totals().handled += handled;
        return actor.end_turn(held, mine, made);
    }
    own.handled += handled;
    own.since_exchange += handled | 1U;
    actor.end_delivered_turn(held, mine, made);
}

}  // namespace coppice::detail
