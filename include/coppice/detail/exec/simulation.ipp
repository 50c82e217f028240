// The executor of `cp::simulation`: virtual time, and an order of turns that a seed decides.
#pragma once

#include <coppice/detail/base/text.hpp>
#include <coppice/detail/exec/engine.hpp>
#include <coppice/detail/exec/runtimes.hpp>

#include <algorithm>
#include <atomic>
#include <cstdint>
#include <string>
#include <utility>

namespace coppice::detail {

/// Checks the invariants of the first nodes below `top`, at most `budget` of them.
inline void check_tree(control_lock& held, supervisor_node& top, int& budget) noexcept {
    bookmark place;
    top.place_bookmark(held, place);
    while (node* const child = --budget >= 0 ? top.next_child(held, place) : nullptr) {
        child->check_invariants(held);
        if (child->spec.is_supervisor) check_tree(held, downcast<supervisor_node>(*child), budget);
    }
    list<bookmark>::remove(place);
}

class simulation_engine final : public engine {
public:
    simulation_engine(kernel& of, std::shared_ptr<observer> audience, bool traces)
        : engine(of, std::move(audience)), context_(of, thread_role::lone), traces_(traces) {}

    /// Relaxed: other threads may send, and only need some recent time for an ask's deadline.
    [[nodiscard]] time_point now() const noexcept override {
        return now_.load(std::memory_order_relaxed);
    }

    [[nodiscard]] bool keeps_real_time() const noexcept override { return false; }

    void react(control_lock& /*held*/) noexcept override {}
    void hurry_stop_requests(control_lock& /*held*/) noexcept override {}

    void after_command(control_lock& held) noexcept override {
        interrupt_lone_thread(held, context_);
    }
    [[nodiscard]] bool lets_caller_wait(const shard_lock& /*held*/,
                                        std::int64_t /*excess*/) const noexcept override {
        return false;
    }
    [[nodiscard]] private_thread* make_private_thread() override { return nullptr; }

    void block_until(operation& awaited) override {
        control_lock held(home);
        run(held, end_of_time, UINT64_MAX, &awaited);
        awaited.complete(held, errc::deadlock, "the simulation has nothing left to do");
    }

    /// Takes turns, and lets time pass up to `limit`, until `awaited` has completed if there is
    /// one. Returns how many turns it took.
    std::uint64_t run(control_lock& held, time_point limit, std::uint64_t max_turns,
                      const operation* awaited = nullptr) noexcept {
        if (list<thread_context>::is_linked(context_)) return 0;
        const context_scope scope(context_);
        held.senders().push_back(context_);
        std::uint64_t turns = 0;
        for (;;) {
            if (held.life() == kernel_life::abandoned) break;
            catch_up(held);
            if (turns == max_turns || (awaited != nullptr && awaited->done())) break;
            if (job* const next = held.jobs().pop_any(held.random())) {
                if (traces_ && !held.is_upkeep(*next)) note(held, actor_cell::of(*next));
                run_one_job(held, *next, context_);
                ++turns;
                continue;
            }
            const time_point due = std::min(held.timers().earliest(), limit);
            if (due == end_of_time || due <= now()) break;
            now_.store(due, std::memory_order_relaxed);
            held.yield();
        }
        list<thread_context>::remove(context_);
        return turns;
    }

    std::string trace;

private:
    void join() noexcept override {}
    void abandon(control_lock& /*held*/) noexcept override {}

    [[nodiscard]] bool is_inside(const control_lock& /*held*/) const noexcept override {
        return list<thread_context>::is_linked(context_);
    }

    /// Does all that other runtimes do beside the turns, and in a debug build checks the result.
    void catch_up(control_lock& held) noexcept {
        do {
            while (!held.expire_timers(now())) held.yield();
            held.run_chores();
            while (stop_request* const due = held.stop_requests().front()) fire(held, *due);
            events.deliver(held);
        } while (held.timers().earliest() <= now());
        if constexpr (is_debug) check_invariants(held);
    }

    /// Small trees are checked whole after each step, and large ones in part, now and then.
    void check_invariants(control_lock& held) noexcept {
        if (held.has_chores() || --steps_until_check_ > 0) return;
        int budget = 64;
        check_tree(held, *trees, budget);
        steps_until_check_ = budget < 0 ? 64 : 1;
    }

    void note(const shard_lock& held, const actor_cell& next) noexcept {
        attempt([&] {
            append(trace, {decimal(static_cast<std::uint64_t>(now().time_since_epoch().count())),
                           " ns: "});
            next.describe_next_turn(held, trace);
            trace += '\n';
        });
    }

    actor_thread context_;
    bool traces_;
    int steps_until_check_ = 1;
    std::atomic<time_point> now_{};
};

COPPICE_INLINE ref<node> make_simulation(std::shared_ptr<observer> audience, std::uint64_t seed,
                                         bool traces) {
    return engine::make<simulation_engine>(seed, std::move(audience), traces);
}

COPPICE_INLINE std::uint64_t run_simulation(node& root, time_point limit,
                                            std::uint64_t max_turns) noexcept {
    control_lock held(root.home);
    return engine::of<simulation_engine>(root).run(held, limit, max_turns);
}

COPPICE_INLINE const std::string& trace_of(const node& root) noexcept {
    return engine::of<simulation_engine>(root).trace;
}

}  // namespace coppice::detail
