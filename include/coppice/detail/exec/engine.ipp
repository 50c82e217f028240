// How a runtime begins and ends, and how stop tokens are fired.
#pragma once

#include <coppice/detail/exec/engine.hpp>
#include <coppice/detail/exec/runtimes.hpp>

#include <utility>

namespace coppice::detail {

[[COPPICE_COLD]] COPPICE_INLINE ref<node> engine::plant(std::unique_ptr<kernel> core,
                                                        std::uint64_t seed) {
    ref<forest> made = make_ref<forest>(std::move(core));
    trees = made.get();
    const control_lock held(home);
    held.seed(seed);
    held.set_reported(events.wanted());
    return made;
}

[[COPPICE_COLD]] COPPICE_INLINE void engine::shut_down() noexcept {
    if (control_lock held(home); is_inside(held)) {
        // A handler has called std::exit, say. What the threads still use is never freed.
        trees->retain();
        held.life() = kernel_life::abandoned;
        return abandon(held);
    }
    trees->stop_trees();
    join();

    // What is left can only be waits that nobody will end, and their garbage.
    actor_thread mine(home, thread_role::lone);
    const context_scope scope(mine);
    control_lock held(home, mine);
    held.life() = kernel_life::closing;
    while (!held.timers().empty() || !held.jobs().empty()) {
        if (!held.expire_timers(end_of_time)) held.yield();
        held.run_chores();
        while (job* const next = held.jobs().pop()) run_one_job(held, *next, mine);
    }
    held.life() = kernel_life::closed;
    events.close(held);
}

COPPICE_INLINE void shut_down(node& root) noexcept { engine::of<engine>(root).shut_down(); }

COPPICE_INLINE statistics totals_of(node& root) noexcept {
    return control_lock(root.home).totals();
}

[[COPPICE_NOINLINE]] COPPICE_INLINE void run_one_job(control_lock& held, job& next,
                                                     thread_context& mine) noexcept {
    run_job(held, next, mine);
}

[[COPPICE_NOINLINE, COPPICE_COLD]] COPPICE_INLINE void fire(control_lock& held,
                                                            stop_request& due) noexcept {
    list<stop_request>::remove(due);
    std::stop_source source = due.source;
    const unlocked meanwhile(held);
    fire_callbacks(source);
}

[[COPPICE_COLD]] COPPICE_INLINE void interrupt_lone_thread(control_lock& held,
                                                           const thread_context& only) noexcept {
    if (only.actor == nullptr) return;
    held.run_chores();
    // The thread cannot go on with a long stop while it is in a handler.
    while (held.has_chores() && only.actor != nullptr && held.home().this_thread() != &only) {
        held.yield();
        held.run_all_chores();
    }
    if (only.actor == nullptr) return;
    actor_cell& actor = actor_cell::of(*only.actor);
    actor_cold* const cold = actor.cold_if_any(held);
    if (cold == nullptr || !cold->stop.source.stop_possible()) return;
    // Its later siblings must stop before it is told to, and they need its thread for that.
    const node* above = &actor;
    for (int left = shard_lock::slice;
         left > 0 && above != nullptr && above->status(held).now != phase::stopping; --left) {
        above = above->parent;
    }
    if (above == nullptr || above->status(held).now != phase::stopping) return;
    if (held.home().this_thread() != nullptr) return fire(held, cold->stop);
    actor_thread guest(held.home(), thread_role::lone);
    const context_scope scope(guest);
    fire(held, cold->stop);
}

}  // namespace coppice::detail
