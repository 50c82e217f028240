// The threads of `cp::runtime`, and when each of them sleeps.
//
// A worker takes the lease, picks a job, lends the lease while the job's handlers run, and takes it
// back. One worker with light turns does more than several would, so just one is kept awake for
// those. Whenever every waking worker is heavy or blocked and jobs are waiting, another is woken.
//
// The watcher ticks only while a worker is awake. It fires timers, and stands in for workers that
// are deep in a handler: it delivers what they have sent, and counts them as heavy.
#pragma once

#include <coppice/core/instance.hpp>
#include <coppice/detail/base/parker.hpp>
#include <coppice/runtime/dedicated.hpp>
#include <coppice/runtime/load_meter.hpp>
#include <coppice/runtime/reporter.hpp>
#include <coppice/runtime/trimmer.hpp>

#include <algorithm>
#include <memory>
#include <thread>
#include <vector>

namespace coppice::detail {

class pool final : public executor {
public:
    pool(kernel& home, reporter& events) : home_(home), events_(events) {}

    /// If it throws, `join` ends the threads that did start.
    void launch(std::size_t threads) {
        workers_.reserve(threads);
        while (workers_.size() < threads) workers_.push_back(std::make_unique<pool_worker>(home_));
        threads_.reserve(threads + 2);
        threads_.emplace_back([this] { watch(); });
        if (events_.has_audience()) threads_.emplace_back([this] { report(); });
        for (const auto& each : workers_) threads_.emplace_back([this, &me = *each] { work(me); });
    }

    [[gnu::noinline]] void react() noexcept override {
        if (ending_) return;
        recruit();
        const bool needs_tick = light_ > 0 && watcher_pace_ != tick;
        if (needs_tick || home_.timers.earliest() < watcher_due_) wake_watcher();
        if (reporter_parked_ && !home_.events.empty()) {
            reporter_parked_ = false;
            home_.raise(*reporter_bell_);
        }
    }

    std::unique_ptr<private_thread> make_private_thread() override {
        return std::make_unique<dedicated>(home_);
    }

    void join() noexcept override {
        {
            const access held(home_);
            ending_ = true;
            for (const auto& each : workers_) home_.raise(*each->wake);
            home_.raise(*watcher_bell_);
            home_.raise(*reporter_bell_);
        }
        for (std::thread& each : threads_) each.join();
    }

private:
    static constexpr duration tick = std::chrono::milliseconds{1};
    static constexpr duration slowest_tick = std::chrono::milliseconds{8};

    struct pool_worker : link<pool_worker> {
        explicit pool_worker(kernel& home) : way(home) { way.budget = load_meter::longest_batch; }

        lane way;
        load_meter meter;
        ref<bell> wake = make_ref<bell>();
        bool is_heavy = false;
        bool is_called = false;       // Woken, and yet to take the lease.
        bool is_in_old_turn = false;  // The watcher has seen its present turn before.
    };

    void recruit() noexcept {
        if (light_ > 0 || called_ > 0 || home_.jobs.empty()) return;
        // The newest may still be polling, and its cache is warm.
        pool_worker* const newest = parked_.back();
        if (newest == nullptr) return;
        list<pool_worker>::remove(*newest);
        newest->is_called = true;
        ++called_;
        home_.raise(*newest->wake);
    }

    void wake_watcher() noexcept {
        watcher_pace_ = tick;
        watcher_due_ = time_point::min();
        home_.raise(*watcher_bell_);
    }

    void set_heavy(pool_worker& awake, bool is_heavy) noexcept {
        if (std::exchange(awake.is_heavy, is_heavy) != is_heavy) light_ += is_heavy ? -1 : 1;
    }

    [[gnu::noinline]] void weigh(pool_worker& awake) noexcept {
        const bool in_company = home_.lanes.front() != home_.lanes.back();
        set_heavy(awake, awake.meter.reading(awake.way, in_company));
    }

    void work(pool_worker& me) noexcept {
        const lane_scope scope(me.way);
        home_.lock.acquire();
        while (!ending_) {
            take_turns(me);
            parked_.push_back(me);
            home_.leave();
            me.wake->wait();
            home_.lock.acquire();
            list<pool_worker>::remove(me);
            if (std::exchange(me.is_called, false)) --called_;
        }
        home_.leave();
    }

    /// Until there is no job, or another worker is enough for the jobs there are. Every job but the
    /// janitor is an actor, whose turn is flattened into this loop: a tenth of a hop's cost.
    [[gnu::flatten, gnu::noinline]] void take_turns(pool_worker& me) noexcept {
        if (home_.jobs.empty()) return;
        home_.lanes.push_back(me.way);
        light_ += me.is_heavy ? 0 : 1;
        if (watcher_pace_ != tick) wake_watcher();
        me.meter.restart(me.way);
        while (me.is_heavy || light_ == 1) {
            job* const next = home_.jobs.pop();
            if (next == nullptr) break;
            if (me.is_heavy) react();
            me.is_in_old_turn = false;
            if (next == home_.janitor.get()) [[unlikely]] {
                home_.run(*next, me.way);
            } else {
                home_.run(static_cast<instance&>(*next), me.way);
            }
            if (me.meter.count_turn() || me.is_in_old_turn) weigh(me);
        }
        if (me.meter.has_turns()) weigh(me);
        light_ -= me.is_heavy ? 0 : 1;
        list<lane>::remove(me.way);
        has_worked_ = true;
    }

    void watch() noexcept {
        lane mine(home_);  // So that a stop callback which runs here never blocks in a send.
        const lane_scope scope(mine);
        home_.lock.acquire();
        while (!ending_) {
            const time_point now = home_.now();
            pace_watcher(check_on_workers(now));
            home_.timers.expire_until(now);
            home_.take_steps();
            const time_point next_trim = trimmer_.trim(home_, now);
            const time_point due =
                std::min({home_.timers.earliest(), later(now, watcher_pace_), next_trim});
            watcher_due_ = due;
            home_.leave();
            trimmer_.free_unused();
            watcher_bell_->wait_until(due);
            home_.lock.acquire();
        }
        home_.leave();
    }

    /// Returns whether any of them has done anything since the last look.
    bool check_on_workers(time_point now) noexcept {
        bool has_moved = std::exchange(has_worked_, false);
        for (const auto& each : workers_) {
            lane& way = each->way;
            has_moved |= each->is_called;
            if (!list<lane>::is_linked(way)) continue;
            const bool was_seen = std::exchange(each->is_in_old_turn, true);
            has_moved |= !was_seen || !way.out.empty();
            if (was_seen && !each->is_heavy && !home_.jobs.empty()) {
                // The waiting jobs may block too: until one is light, each worker wakes the next.
                parked_.for_each([](pool_worker& idle) { idle.is_heavy = true; });
            }
            if (was_seen) set_heavy(*each, true);
            if (way.actor == nullptr) continue;
            way.set_yield(true);
            way.actor->collect();
            way.actor->check_on(now);
        }
        return has_moved;
    }

    /// It slows down while workers are only blocked, and stops when all are parked.
    void pace_watcher(bool has_moved) noexcept {
        if (has_moved) {
            watcher_pace_ = tick;
        } else if (home_.lanes.empty()) {
            watcher_pace_ = forever;
        } else {
            watcher_pace_ = std::min(watcher_pace_, slowest_tick / 2) * 2;
        }
    }

    void report() noexcept {
        home_.lock.acquire();
        while (!ending_) {
            // After a batch it lets the next gather, so that a storm does not keep waking it.
            const bool had_events = !home_.events.empty();
            events_.deliver();
            if (!had_events && !home_.events.empty()) continue;
            reporter_parked_ = !had_events;
            const time_point due = had_events ? later(home_.now(), tick) : events_.flush_due();
            home_.lend();
            reporter_bell_->wait_until(due);
            home_.lock.acquire();
        }
        home_.leave();
    }

    kernel& home_;
    reporter& events_;

    // Under the lease.
    int light_ = 0;   // Workers that are awake and not heavy.
    int called_ = 0;  // Workers that are on their way.
    list<pool_worker> parked_;
    duration watcher_pace_ = forever;
    time_point watcher_due_ = time_point::min();
    bool has_worked_ = false;
    bool reporter_parked_ = false;
    bool ending_ = false;

    trimmer trimmer_;
    ref<bell> watcher_bell_ = make_ref<bell>();
    ref<bell> reporter_bell_ = make_ref<bell>();
    std::vector<std::unique_ptr<pool_worker>> workers_;
    std::vector<std::thread> threads_;
};

}  // namespace coppice::detail
