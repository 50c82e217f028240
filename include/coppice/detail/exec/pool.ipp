// The threads of `cp::runtime`, and when each of them sleeps.
//
// A worker takes the lock, picks a job, lends the lock while the job's handlers run, and takes it
// back. One worker with light turns does more than several would, so just one is kept awake for
// those. Whenever every waking worker is heavy or blocked and jobs are waiting, another is woken.
//
// The watcher ticks only while a worker is awake. It expires timers, and stands in for workers that
// are deep in a handler: it delivers what they have sent, and counts them as heavy. It runs no
// users' code. Stop callbacks have a thread of their own, the notifier, and so has the observer.
#pragma once

#include <coppice/detail/base/parker.hpp>
#include <coppice/detail/exec/dedicated.hpp>
#include <coppice/detail/exec/engine.hpp>
#include <coppice/detail/exec/load_meter.hpp>
#include <coppice/detail/exec/runtimes.hpp>
#include <coppice/detail/exec/trimmer.hpp>

#include <algorithm>
#include <memory>
#include <thread>
#include <utility>

namespace coppice::detail {

class pool final : public engine {
public:
    [[gnu::cold]] pool(kernel& of, std::shared_ptr<observer> audience)
        : engine(of, std::move(audience)) {}

    ~pool() override {
        while (const worker* const each = workers_.pop_front()) delete each;
    }

    /// If it throws, `join` ends the threads that did start.
    [[gnu::cold]] void launch(std::size_t threads) {
        for (; threads > 0; --threads) workers_.push_back(*new worker(home));
        watcher_.thread = start_thread([](pool& me, worker*) noexcept { me.watch(); });
        notifier_.thread = start_thread([](pool& me, worker*) noexcept { me.notify(); });
        if (events.has_audience()) {
            reporter_.thread = start_thread([](pool& me, worker*) noexcept { me.report(); });
        }
        for (worker* each = workers_.front(); each != nullptr; each = each->behind) {
            each->thread = start_thread([](pool& me, worker* it) noexcept { me.work(*it); }, each);
        }
    }

    [[gnu::noinline]] void react(control_lock& held) noexcept override {
        recruit(held);
        const bool needs_tick = light_ > 0 && watcher_pace_ != tick;
        if (needs_tick || held.timers().earliest() < watcher_due_) wake_watcher(held);
        if (reporter_.is_parked && !held.events().empty()) reporter_.wake(held);
    }

    void hurry_stop_requests(control_lock& held) noexcept override {
        if (notifier_.is_parked) notifier_.wake(held);
    }

    void after_command(control_lock& /*held*/) noexcept override {}
    [[nodiscard]] bool is_driven_by_caller(const shard_lock& /*held*/) const noexcept override {
        return false;
    }
    void drive_until(control_lock& /*held*/, operation& /*awaited*/) noexcept override {}
    [[nodiscard, gnu::cold]] private_thread* make_private_thread() override {
        return new dedicated(home);
    }

private:
    static constexpr duration tick = std::chrono::milliseconds{1};
    static constexpr duration slowest_tick = std::chrono::milliseconds{8};

    struct pool_thread {
        void wake(shard_lock& held) noexcept {
            is_parked = false;
            held.wake(*sleep);
        }

        [[gnu::noinline]] void park_until(control_lock& held, time_point due) const noexcept {
            const unlocked meanwhile(held);
            sleep->park_until(due);
        }

        ref<parker> sleep = make_ref<parker>();
        std::thread thread;
        bool is_parked = false;
        bool is_ending = false;
    };

    struct worker : pool_thread, link<worker> {
        explicit worker(const kernel& of) : context(of, thread_role::pooled) {
            context.budget = load_meter::longest_batch;
        }

        worker* behind = nullptr;
        load_meter meter;
        bool is_heavy = false;
        bool is_called = false;       // It has been woken, and has yet to take the lock.
        bool is_in_old_turn = false;  // The watcher has seen its present turn before.
        actor_thread context;
    };

    std::thread start_thread(void (*body)(pool&, worker*) noexcept, worker* whose = nullptr) {
        return std::thread([this, body, whose] { body(*this, whose); });
    }

    /// Users' callbacks may still need the workers, so their threads end first.
    [[gnu::cold]] void join() noexcept override {
        join(notifier_);
        join(reporter_);
        for (worker* each = workers_.front(); each != nullptr; each = each->behind) join(*each);
        join(watcher_);
    }

    [[gnu::cold]] void join(pool_thread& one) noexcept {
        {
            control_lock held(home);
            one.is_ending = true;
            one.wake(held);
        }
        if (one.thread.joinable()) one.thread.join();
    }

    // The workers.

    void recruit(shard_lock& held) noexcept {
        if (light_ > 0 || called_ > 0 || held.jobs().empty()) return;
        // The newest may still be polling, and its cache is warm.
        worker* const newest = parked_.back();
        if (newest == nullptr) return;
        list<worker>::remove(*newest);
        newest->is_called = true;
        ++called_;
        newest->wake(held);
    }

    void set_heavy(worker& awake, bool is_heavy) noexcept {
        if (std::exchange(awake.is_heavy, is_heavy) != is_heavy) light_ += is_heavy ? -1 : 1;
    }

    [[gnu::noinline]] void weigh(const shard_lock& held, worker& awake) noexcept {
        const bool in_company = held.senders().front() != held.senders().back();
        set_heavy(awake, awake.meter.reading(awake.context, in_company));
    }

    void work(worker& me) noexcept {
        const context_scope scope(me.context);
        control_lock held(home, me.context);
        while (!me.is_ending) {
            take_turns(held, me);
            parked_.push_back(me);
            {
                const unlocked meanwhile(held);
                me.sleep->park();
            }
            list<worker>::remove(me);
            if (std::exchange(me.is_called, false)) --called_;
        }
    }

    /// It goes on until there is no job, or another worker is enough for the jobs there are. An
    /// actor's turn is flattened into this loop, which saves a tenth of a hop's cost.
    [[gnu::flatten, gnu::noinline]] void take_turns(control_lock& held, worker& me) noexcept {
        if (held.jobs().empty()) return;
        held.senders().push_back(me.context);
        light_ += me.is_heavy ? 0 : 1;
        if (watcher_pace_ != tick) wake_watcher(held);
        me.meter.restart(me.context);
        while (me.is_heavy || light_ == 1) {
            job* const next = held.jobs().pop();
            if (next == nullptr) break;
            if (me.is_heavy) react(held);
            me.is_in_old_turn = false;
            run_job(held, *next, me.context);
            if (me.meter.count_turn() || me.is_in_old_turn) weigh(held, me);
        }
        if (me.meter.has_turns()) weigh(held, me);
        light_ -= me.is_heavy ? 0 : 1;
        list<thread_context>::remove(me.context);
        has_worked_ = true;
    }

    // The watcher.

    void wake_watcher(shard_lock& held) noexcept {
        watcher_pace_ = tick;
        watcher_due_ = time_point::min();
        watcher_.wake(held);
    }

    [[gnu::cold]] void watch() noexcept {
        control_lock held(home);
        while (!watcher_.is_ending) {
            const time_point began = now();
            const time_point next_trim = trimmer_.trim(held, began);
            pace_watcher(held, check_on_workers(held, began));
            const bool has_more_timers = !held.expire_timers(began);
            held.run_chores();
            if (!held.stop_requests().empty()) hurry_stop_requests(held);
            // Long work must go on though every worker is blocked.
            const bool stands_in =
                held.has_chores() && light_ == 0 && called_ == 0 && parked_.empty();
            if (stands_in) {
                held.yield();
                held.run_all_chores();
            }
            watcher_due_ =
                std::min({held.timers().earliest(), later(began, watcher_pace_), next_trim});
            if (has_more_timers || stands_in) watcher_due_ = began;
            watcher_.park_until(held, watcher_due_);
        }
    }

    /// Returns whether any of them has done anything since the last look.
    bool check_on_workers(control_lock& held, time_point at) noexcept {
        if (at < next_check_) return true;
        next_check_ = later(at, tick / 2);
        bool has_moved = std::exchange(has_worked_, false);
        for (worker* each = workers_.front(); each != nullptr; each = each->behind) {
            has_moved |= each->is_called;
            if (list<thread_context>::is_linked(each->context))
                has_moved |= check_on(held, *each, at);
        }
        return has_moved;
    }

    bool check_on(control_lock& held, worker& awake, time_point at) noexcept {
        actor_thread& context = awake.context;
        const bool was_seen = std::exchange(awake.is_in_old_turn, true);
        const bool has_moved = !was_seen || !context.out.empty();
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
    void pace_watcher(const shard_lock& held, bool has_moved) noexcept {
        if (has_moved) {
            watcher_pace_ = tick;
        } else if (held.senders().empty()) {
            watcher_pace_ = forever;
        } else {
            watcher_pace_ = std::min(watcher_pace_, slowest_tick / 2) * 2;
        }
    }

    // The threads for users' callbacks.

    [[gnu::cold]] void notify() noexcept {
        actor_thread mine(home, thread_role::lone);
        const context_scope scope(mine);
        control_lock held(home, mine);
        while (!notifier_.is_ending) {
            if (stop_request* const due = held.stop_requests().front()) {
                fire(held, *due);
            } else {
                notifier_.is_parked = true;
                notifier_.park_until(held, end_of_time);
            }
        }
    }

    [[gnu::cold]] void report() noexcept {
        control_lock held(home);
        while (!reporter_.is_ending) {
            // After a batch it lets the next gather, so that a storm does not keep waking it.
            const bool had_events = !held.events().empty();
            events.deliver(held);
            if (!had_events && !held.events().empty()) continue;
            reporter_.is_parked = !had_events;
            reporter_.park_until(held, had_events ? later(now(), tick) : events.flush_due(held));
        }
    }

    // The lock guards these.
    int light_ = 0;   // How many workers are awake and not heavy.
    int called_ = 0;  // How many are on their way.
    list<worker> parked_;
    duration watcher_pace_ = forever;
    time_point watcher_due_ = time_point::min();
    time_point next_check_ = time_point::min();
    bool has_worked_ = false;

    trimmer trimmer_;
    pool_thread watcher_;
    pool_thread notifier_;
    pool_thread reporter_;
    chain<worker> workers_;
};

[[gnu::cold]] COPPICE_INLINE ref<node> make_pool(std::shared_ptr<observer> audience,
                                                 std::size_t threads) {
    ref<node> root = engine::make<pool>(seed_from_clock(), std::move(audience));
    rollback end_threads([&root] { shut_down(*root); });
    engine::of<pool>(*root).launch(threads > 0 ? threads
                                               : std::max(std::thread::hardware_concurrency(), 2U));
    end_threads.dismiss();
    return root;
}

}  // namespace coppice::detail
