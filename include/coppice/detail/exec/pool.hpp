// The threads of `cp::runtime`, and when each of them sleeps.
//
// A worker takes the lock, picks a job, lends the lock while the job's handlers run, and takes it
// back. One worker with light turns does more than several would, so just one is kept awake for
// those. Whenever every waking worker is heavy or blocked and jobs are waiting, another is woken.
//
// Where many short turns wait, the pool splits into shards, each with a worker of its own.
//
// The watcher ticks only while a worker is awake. It expires timers, and stands in for workers that
// are deep in a handler: it delivers what they have sent, counts them as heavy, and adds threads
// when all are blocked. It runs no users' code. Stop callbacks have a thread of their own, the
// notifier, and so has the observer.
#pragma once

#include <coppice/detail/actor/split.hpp>
#include <coppice/detail/base/parker.hpp>
#include <coppice/detail/exec/engine.hpp>
#include <coppice/detail/exec/load_meter.hpp>
#include <coppice/detail/exec/placement.hpp>
#include <coppice/detail/exec/split_judge.hpp>
#include <coppice/detail/exec/trimmer.hpp>

#include <array>
#include <cstddef>
#include <ctime>
#include <memory>
#include <span>
#include <thread>
#include <utility>

namespace coppice::detail {

class pool final : public engine {
public:
    /// A pool that may grow adds at most this many workers.
    static constexpr std::size_t max_spares = 256;

    [[COPPICE_COLD]] pool(kernel& of, std::shared_ptr<observer> audience)
        : engine(of, std::move(audience)) {}
    [[COPPICE_NOINLINE, COPPICE_COLD]] ~pool() override = default;

    /// If it throws, `join` ends the threads that did start.
    void launch(std::size_t threads, std::size_t forced_shards);
    COPPICE_INLINE void join() noexcept override;

    [[COPPICE_NOINLINE]] void react(control_lock& held) noexcept override {
        recruit(held);
        const bool needs_tick = light_ > 0 && watcher_pace_ != tick;
        if (needs_tick || held.timers().earliest() < watcher_due_) wake_watcher(held);
        if (reporter_.is_parked && !held.events().empty()) reporter_.wake(held);
    }

    void hurry_stop_requests(control_lock& held) noexcept override {
        if (notifier_.is_parked) notifier_.wake(held);
    }

    void after_command(control_lock& /*held*/) noexcept override {}
    [[nodiscard]] bool lets_caller_wait(const shard_lock& /*held*/,
                                        std::int64_t /*excess*/) const noexcept override {
        return true;
    }
    COPPICE_INLINE void block_until(operation& awaited) override;
    [[nodiscard]] COPPICE_INLINE private_thread* make_private_thread() override;

private:
    static constexpr duration tick = std::chrono::milliseconds{1};

    static constexpr std::uint32_t stream_length = 8;

    struct pool_thread {
        void wake(shard_lock& held) noexcept {
            is_parked = false;
            held.wake(*sleep);
        }

        [[COPPICE_NOINLINE]] void park_until(control_lock& held, time_point due) const noexcept {
            const unlocked meanwhile(held);
            sleep->park_until(due);
        }

        ref<parker> sleep = make_ref<parker>();
        std::thread thread;
        bool is_parked = false;
        bool is_ending = false;
    };

    struct parked_tag;

    struct worker : pool_thread, link<worker>, link<parked_tag> {
        explicit worker(const kernel& of) : context(of, thread_role::pooled) {
            context.budget = load_meter::longest_batch;
        }

        /// Whether it could serve a shard at once.
        [[nodiscard]] bool is_free() const noexcept {
            return !is_held_up && !must_rest && !is_ending;
        }

        load_meter meter;
        time_point lingered_at{};
        time_point turn_seen_at{};  // The watcher first saw its present turn then.
        bool is_heavy = false;
        bool is_called = false;       // It has been woken, and has yet to take the lock.
        bool is_in_old_turn = false;  // The watcher has seen its present turn before.
        bool must_rest = false;       // It is heavy, and is to take no further turn for now.
        bool is_held_up = false;      // It was in an old turn at the watcher's last look.
        bool has_new_duty = false;
        bool takes_care = false;  // Each turn on its shard is to be a rare one.
        std::uint16_t turns_to_shed = 0;
        std::uint8_t duty = no_shard;  // It is to serve this shard.
        std::uint8_t turns_to_shuffle = 0;
        std::span<turn_sample> room;  // It is to sample so many more turns.
        actor_thread context;
    };

    /// A thread of the user's that has been waiting for a while.
    struct long_wait : link<long_wait> {
        operation* awaited = nullptr;
    };

    using thread_body = void (*)(pool&, worker*) noexcept;

    // The threads. The bodies are in pool.ipp.

    [[nodiscard]] COPPICE_INLINE bool is_inside(const control_lock& held) const noexcept override;
    COPPICE_INLINE void abandon(control_lock& held) noexcept override;
    void start_thread(pool_thread& which, thread_body body, worker* whose = nullptr);
    void add_worker(control_lock& held, list<worker>& to, thread_body body);
    void join(pool_thread& one) noexcept;
    void join_all(list<worker>& workers) noexcept;

    void recruit(shard_lock& held) noexcept {
        if (light_ > 0 || called_ > 0 || held.jobs().empty()) return;
        // The newest may still be polling, and its cache is warm.
        if (!parked_.empty() && !held.is_split()) call(held, *parked_.back());
    }

    void call(shard_lock& held, worker& parked) noexcept {
        list<worker, parked_tag>::remove(parked);
        parked.is_called = true;
        ++called_;
        parked.wake(held);
    }

    void set_heavy(worker& awake, bool is_heavy) noexcept {
        if (std::exchange(awake.is_heavy, is_heavy) != is_heavy) light_ += is_heavy ? -1 : 1;
    }

    [[nodiscard]] bool may_go_on(const worker& awake) const noexcept {
        return awake.is_heavy ? !awake.must_rest : light_ == 1;
    }

    void linger(control_lock& held, worker& me) noexcept;
    [[nodiscard]] bool look_up(control_lock& held, worker& me) noexcept;
    void weigh(const shard_lock& held, worker& awake) noexcept;
    void work(worker& me) noexcept;
    void take_turns(control_lock& held, worker& me) noexcept;
    [[nodiscard]] bool rest(control_lock& held, worker& me) noexcept;
    void relieve(worker& me) noexcept;
    void notify() noexcept;
    void report() noexcept;

    // The bodies of these are in pool_shards.ipp.

    void serve_shard(control_lock& held, worker& me) noexcept;
    void take_rare_turn(control_lock& held, worker& me, job& next) noexcept;
    void take_sampled_turn(control_lock& held, worker& me, job& next) noexcept;

    // The watcher. The bodies are in pool_watcher.ipp.

    void wake_watcher(shard_lock& held) noexcept {
        watcher_pace_ = tick;
        watcher_due_ = time_point::min();
        watcher_.wake(held);
    }

    void watch() noexcept;
    bool check_on_workers(control_lock& held, time_point at) noexcept;
    bool check_on(control_lock& held, worker& awake, time_point at) noexcept;
    void pace_watcher(const shard_lock& held, bool has_moved) noexcept;
    void answer_standstill(control_lock& held, time_point at) noexcept;
    [[nodiscard]] bool add_spares(control_lock& held, time_point at) noexcept;
    void call_relief(control_lock& held, time_point at) noexcept;

    // Splitting and merging. The bodies are in pool_balancer.ipp.

    /// The counts at the beginning of the time that is being measured.
    struct window {
        time_point began{};
        std::uint64_t handled = 0;
        std::uint64_t wide_holds = 0;
        std::array<duration, max_shards> idle{};
    };

    struct window_report {
        double rate;       // Messages a second.
        double wide_rate;  // Wide holds a second.
        double all_busy = 0;
        std::array<float, max_shards>
            busy{};  // The share of the time in which each shard had work.
    };

    void balance(control_lock& held, time_point at) noexcept;
    [[nodiscard]] bool is_split_alive(const control_lock& held) noexcept;
    void consider_split(control_lock& held, time_point at) noexcept;
    void review_split(control_lock& held, time_point at) noexcept;
    void begin_window(const control_lock& held, time_point at) noexcept;
    window_report end_window(const control_lock& held, time_point at) noexcept;
    void begin_survey(const control_lock& held, std::size_t size) noexcept;
    double close_survey(const control_lock& held, const window_report* of_split) noexcept;
    float place(control_lock& held, std::size_t shards, double serial) noexcept;
    void end_survey(control_lock& held) noexcept;
    [[nodiscard]] std::size_t free_workers() const noexcept;
    bool begin_split(control_lock& held, std::size_t shards) noexcept;
    void merge(control_lock& held) noexcept;
    void split_by_force(control_lock& held) noexcept;
    void shuffle(control_lock& held, job* waiting) noexcept;

    // A shard's worker reads these at each turn. Only the first split changes any of them.
    std::unique_ptr<split> split_;
    std::size_t most_shards_ = 1;
    bool is_forced_ = false;

    // The lock guards these.
    alignas(64) int light_ = 0;  // How many workers are awake and not heavy.
    int called_ = 0;             // How many are on their way.
    list<worker, parked_tag> parked_;
    duration watcher_pace_ = forever;
    time_point watcher_due_ = time_point::min();
    time_point next_check_ = time_point::min();
    bool has_worked_ = false;
    int dedicated_turns_ = 0;  // So many dedicated threads are in mid-turn.
    list<long_wait> long_waits_;

    list<worker> workers_;
    list<worker>
        relief_;  // It has the one thread that takes stops while no worker can, once needed.
    list<worker> retired_;  // Their threads have ended, and the notifier joins them.
    std::size_t size_ = 0;
    std::size_t usual_size_ = 0;
    std::size_t max_size_ = 0;
    time_point standstill_since_ = end_of_time;  // No worker has begun a turn since then.
    std::clock_t cpu_time_at_standstill_ = 0;

    split_judge judge_;
    window window_;
    std::span<turn_sample> survey_;  // The watcher owns it, and a reference to each of its actors.
    time_point next_survey_{};
    std::uint64_t handled_at_tick_ = 0;
    bool is_warming_up_ = false;

    trimmer trimmer_;
    pool_thread watcher_;
    pool_thread notifier_;
    pool_thread reporter_;
};

}  // namespace coppice::detail
