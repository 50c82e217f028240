// How the pool's threads begin and end, and what all but the watcher do.
#pragma once

#include <coppice/detail/base/text.hpp>
#include <coppice/detail/exec/dedicated.hpp>
#include <coppice/detail/exec/pool.hpp>
#include <coppice/detail/exec/pool_balancer.ipp>
#include <coppice/detail/exec/pool_shards.ipp>
#include <coppice/detail/exec/pool_watcher.ipp>
#include <coppice/detail/exec/runtimes.hpp>

#include <algorithm>
#include <memory>
#include <system_error>
#include <thread>
#include <utility>

namespace coppice::detail {

// Their beginning and end.

[[COPPICE_COLD]] COPPICE_INLINE ref<node> make_pool(std::shared_ptr<observer> audience,
                                                    std::size_t threads, std::size_t forced_shards,
                                                    std::string& failure) {
    ref<node> root = engine::make<pool>(seed_from_clock(), std::move(audience));
    pool& made = engine::of<pool>(*root);
    rollback end_threads([&root] { shut_down(*root); });
    catch_only<std::system_error>([&] { made.launch(threads, forced_shards); },
                                  [&](const std::system_error& error) {
                                      made.join();
                                      append(failure, {no_thread, error.what()});
                                  });
    end_threads.dismiss();
    return root;
}

[[COPPICE_COLD]] COPPICE_INLINE void pool::launch(std::size_t threads, std::size_t forced_shards) {
    const std::size_t cores = std::thread::hardware_concurrency();
    usual_size_ = threads > 0 ? threads : std::max({cores, forced_shards, std::size_t{2}});
    max_size_ = threads > 0 ? threads : usual_size_ + max_spares;
    is_forced_ = forced_shards > 1;
    most_shards_ = std::min({is_forced_ ? forced_shards : cores, usual_size_, max_shards});
    for (control_lock held(home); size_ < usual_size_; ++size_) {
        add_worker(held, workers_, [](pool& me, worker* it) noexcept { me.work(*it); });
    }
    start_thread(notifier_, [](pool& me, worker*) noexcept { me.notify(); });
    if (events.has_audience())
        start_thread(reporter_, [](pool& me, worker*) noexcept { me.report(); });
    start_thread(watcher_, [](pool& me, worker*) noexcept { me.watch(); });
}

[[COPPICE_COLD, COPPICE_NOINLINE]] COPPICE_INLINE void pool::start_thread(pool_thread& which,
                                                                          thread_body body,
                                                                          worker* whose) {
    which.thread = std::thread([this, body, whose] { body(*this, whose); });
}

/// It lets go of the lock meanwhile. The new worker waits until it is listed.
[[COPPICE_COLD, COPPICE_NOINLINE]] COPPICE_INLINE void pool::add_worker(control_lock& held,
                                                                        list<worker>& to,
                                                                        thread_body body) {
    worker* added = nullptr;
    {
        const unlocked meanwhile(held);
        auto made = std::make_unique<worker>(home);
        start_thread(*made, body, made.get());
        added = made.release();
    }
    to.push_back(*added);
    if (&to == &workers_) {
        // The jobs that wait for a spare may block too: until one is light, each wakes the next.
        added->is_heavy = size_ >= usual_size_;
        added->is_called = true;
        ++called_;
    }
    added->wake(held);
}

/// Users' callbacks may still need the workers, so their threads end first. The watcher, which adds
/// workers, ends before those do.
[[COPPICE_COLD]] COPPICE_INLINE void pool::join() noexcept {
    for (pool_thread* const each : {&notifier_, &reporter_, &watcher_}) join(*each);
    for (list<worker>* const each : {&workers_, &relief_, &retired_}) join_all(*each);
}

[[COPPICE_COLD, COPPICE_NOINLINE]] COPPICE_INLINE void pool::join(pool_thread& one) noexcept {
    {
        control_lock held(home);
        one.is_ending = true;
        one.wake(held);
    }
    if (one.thread.joinable()) one.thread.join();
}

[[COPPICE_COLD, COPPICE_NOINLINE]] COPPICE_INLINE void pool::join_all(
    list<worker>& workers) noexcept {
    for (;;) {
        std::unique_ptr<worker> next;
        if (const control_lock held(home); !workers.empty()) {
            next.reset(workers.pop_front());
            next->is_ending = true;
        }
        if (!next) return;
        join(*next);
    }
}

[[COPPICE_COLD]] COPPICE_INLINE private_thread* pool::make_private_thread() {
    return new dedicated(home, dedicated_turns_);
}

COPPICE_INLINE bool pool::is_inside(const control_lock& /*held*/) const noexcept {
    const thread_context* const mine = home.this_thread();
    return (mine != nullptr && &mine->home == &home.routing()) ||
           reporter_.thread.get_id() == std::this_thread::get_id();
}

/// The process is ending, so it gives the running handlers and the observer a moment to finish
/// before more statics are destroyed.
[[COPPICE_COLD]] COPPICE_INLINE void pool::abandon(control_lock& held) noexcept {
    watcher_.is_ending = true;
    merge(held);
    workers_.for_each([&](worker& each) {
        each.must_rest = true;
        if (!list<thread_context>::is_linked(each.context)) return;
        set_heavy(each, true);
        each.context.set_yield(true);
    });
    while (const long_wait* const each = long_waits_.pop_front()) {
        each->awaited->complete(held, errc::not_running);
    }
    const thread_context* const mine = home.this_thread();
    const int own_turns = mine != nullptr && mine->role == thread_role::dedicated ? 1 : 0;
    const bool is_reporter = reporter_.thread.get_id() == std::this_thread::get_id();
    for (int naps = 0; naps < 250; ++naps) {
        bool is_quiet = is_reporter || !events.has_audience() || reporter_.is_parked;
        is_quiet &= dedicated_turns_ <= own_turns;
        held.senders().for_each([&](const thread_context& each) { is_quiet &= &each == mine; });
        if (is_quiet && (is_reporter || held.events().empty())) break;
        const unlocked meanwhile(held);
        std::this_thread::sleep_for(tick);
    }
    held.set_reported({});
}

// A thread of the user's.

[[COPPICE_COLD]] COPPICE_INLINE void pool::block_until(operation& awaited) {
    const ref<parker> thread = make_ref<parker>();
    {
        control_lock held(home);
        if (awaited.done()) return;
        awaited.set_sleeper(held, *thread);
    }
    thread->poll();
    duration nap = next_nap({});
    if (!awaited.done()) thread->park_until(later(now(), nap));
    if (awaited.done()) return;

    control_lock held(home);
    if (held.life() == kernel_life::abandoned) return awaited.complete(held, errc::not_running);
    long_wait listed;
    listed.awaited = &awaited;
    long_waits_.push_back(listed);
    const bool looks_in = needs_turn(awaited.needs) && awaited.needs != need::end;
    while (!awaited.done()) {
        awaited.look_in(held);
        nap = next_nap(nap);
        const unlocked meanwhile(held);
        if (!awaited.done()) thread->park_until(looks_in ? later(now(), nap) : end_of_time);
    }
    list<long_wait>::remove(listed);
}

// The workers.

[[COPPICE_NOINLINE]] COPPICE_INLINE void pool::weigh(const shard_lock& held,
                                                     worker& awake) noexcept {
    const bool in_company = held.senders().front() != held.senders().back();
    set_heavy(awake, awake.meter.reading(awake.context, in_company) || awake.must_rest);
}

/// Between runs of turns it does what the watcher has asked for. Returns false if the pool has
/// split.
[[COPPICE_NOINLINE]] COPPICE_INLINE bool pool::look_up(control_lock& held, worker& me) noexcept {
    weigh(held, me);
    if (me.room.empty()) return !held.is_split();
    while (!me.room.empty() && !held.is_split() && may_go_on(me) && !held.jobs().empty()) {
        job& next = *held.jobs().pop();
        if (me.is_heavy) react(held);
        me.is_in_old_turn = false;
        take_sampled_turn(held, me, next);
    }
    me.meter.restart(me.context);
    return !held.is_split();
}

/// A worker that keeps up with a stream from a user's thread would take the lock from it for every
/// few messages. So with little else to do it lets the stream gather for a moment.
[[COPPICE_NOINLINE]] COPPICE_INLINE void pool::linger(control_lock& held, worker& me) noexcept {
    const std::uint32_t sends = std::exchange(held.outside_sends(), 0);
    const time_point began = now();
    const bool is_stream =
        began - std::exchange(me.lingered_at, began) < sends * std::chrono::microseconds{1};
    if (!is_stream || held.jobs().length(2) > 1 || !held.jobs().urgent().empty()) return;
    const unlocked meanwhile(held);
    while (now() - began < std::chrono::microseconds{8}) relax_cpu(16);
    me.context.contended += now() - began;
}

COPPICE_INLINE void pool::work(worker& me) noexcept {
    me.sleep->park_until(end_of_time);
    const context_scope scope(me.context);
    control_lock held(home, me.context);
    do {
        if (std::exchange(me.is_called, false)) --called_;
        me.context.recent_time.store(thread_context::unread, std::memory_order_relaxed);
        do {
            if (is_forced_ && me.duty == no_shard) split_by_force(held);
            if (me.duty != no_shard) serve_shard(held, me);
            take_turns(held, me);
        } while (me.duty != no_shard);
        me.is_held_up = false;
    } while (!me.is_ending && rest(held, me));
}

/// It goes on until there is no job, or other workers are enough for the jobs there are. An actor's
/// turn is flattened into this loop, which saves a tenth of a hop's cost.
[[COPPICE_FLATTEN, COPPICE_NOINLINE]] COPPICE_INLINE void pool::take_turns(control_lock& held,
                                                                           worker& me) noexcept {
    if (held.jobs().empty() || held.is_split() || held.life() == kernel_life::abandoned) return;
    held.senders().push_back(me.context);
    light_ += me.is_heavy ? 0 : 1;
    if (watcher_pace_ != tick) wake_watcher(held);
    me.meter.restart(me.context);
    constexpr int hand_offs = 7;  // The meter takes them for one turn.
    while (may_go_on(me)) {
        job* const next = held.jobs().pop();
        if (next == nullptr) break;
        if (me.is_heavy) react(held);
        me.is_in_old_turn = false;
        run_job(held, *next, me.context, me.is_heavy ? 0 : hand_offs);
        if (held.outside_sends() >= stream_length) [[unlikely]]
            linger(held, me);
        if ((me.meter.count_turn() || me.is_in_old_turn) && !look_up(held, me)) break;
    }
    if (me.meter.has_turns()) weigh(held, me);
    light_ -= me.is_heavy ? 0 : 1;
    list<thread_context>::remove(me.context);
    has_worked_ = true;
}

/// Parks it until it is called. Returns false if it is to end instead: any worker does that has had
/// nothing to do for a second while the pool has spares.
[[COPPICE_NOINLINE]] COPPICE_INLINE bool pool::rest(control_lock& held, worker& me) noexcept {
    const bool is_surplus = std::exchange(me.must_rest, false);
    if (held.life() == kernel_life::abandoned) {
        for (;;) me.park_until(held, end_of_time);
    }
    // One that was told to rest would be called back at once if it were listed.
    if (!is_surplus) parked_.push_back(me);
    const time_point retires_at =
        size_ > usual_size_ ? later(now(), std::chrono::seconds{1}) : end_of_time;
    if (!is_surplus) {
        const unlocked meanwhile(held);
        me.sleep->poll();
        me.sleep->park_until(retires_at);
    }
    list<worker, parked_tag>::remove(me);
    if (me.is_called || me.is_ending || me.duty != no_shard || size_ <= usual_size_ ||
        (!is_surplus && now() < retires_at))
        return true;
    --size_;
    list<worker>::remove(me);
    retired_.push_back(me);
    notifier_.wake(held);
    return false;
}

/// The relief thread takes only stops and the upkeep. It moves other jobs off the fast track.
[[COPPICE_COLD]] COPPICE_INLINE void pool::relieve(worker& me) noexcept {
    me.sleep->park_until(end_of_time);
    const context_scope scope(me.context);
    control_lock held(home, me.context);
    while (!me.is_ending) {
        job* const next =
            held.jobs().urgent().empty() ? held.queued_upkeep() : held.jobs().urgent().front();
        if (next == nullptr || standstill_since_ == end_of_time ||
            held.life() == kernel_life::abandoned) {
            me.is_parked = true;
            me.park_until(held, end_of_time);
            continue;
        }
        list<job>::remove(*next);
        if (held.is_upkeep(*next) || actor_cell::of(*next).status(held).now == phase::stopping) {
            held.senders().push_back(me.context);
            run_one_job(held, *next, me.context);
            list<thread_context>::remove(me.context);
        } else {
            actor_cell::of(*next).wait_for_thread(held);
            held.jobs().push(*next);
        }
        held.yield();
    }
}

// The threads for users' callbacks.

/// A thread's end runs the destructors of users' thread-locals, so it joins retired workers too.
[[COPPICE_COLD]] COPPICE_INLINE void pool::notify() noexcept {
    actor_thread mine(home, thread_role::lone);
    const context_scope scope(mine);
    control_lock held(home, mine);
    while (!notifier_.is_ending) {
        if (stop_request* const due = held.stop_requests().front()) {
            fire(held, *due);
        } else if (!retired_.empty()) {
            const unlocked meanwhile(held);
            join_all(retired_);
        } else {
            notifier_.is_parked = true;
            notifier_.park_until(held, end_of_time);
        }
    }
}

[[COPPICE_COLD]] COPPICE_INLINE void pool::report() noexcept {
    control_lock held(home);
    while (!reporter_.is_ending &&
           (held.life() != kernel_life::abandoned || !held.events().empty())) {
        // After a batch it lets the next gather, so that a storm does not keep waking it.
        const bool had_events = !held.events().empty();
        events.deliver(held);
        if (!had_events && !held.events().empty()) continue;
        reporter_.is_parked = !had_events;
        reporter_.park_until(held, had_events ? later(now(), tick) : events.flush_due(held));
    }
    reporter_.is_parked = true;
}

}  // namespace coppice::detail
