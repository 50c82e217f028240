// OTP's rules for a supervisor whose children come and go.
#pragma once

#include <coppice/detail/control/dynamic_supervisor.hpp>
#include <coppice/detail/control/kernel.hpp>
#include <coppice/detail/control/mass_completion.hpp>
#include <coppice/detail/control/node_record.hpp>

#include <utility>

namespace coppice::detail {

// Commands.

COPPICE_INLINE errc dynamic_supervisor_node::adopt(control_lock& held, node& child,
                                                   operation& started, const node* asker) noexcept {
    const node_status& mine = status(held);
    if (!mine.is_open || refuses_children_ || stops_for_good(held)) return errc::not_running;
    const bool is_insider = asker != nullptr && asker->status(held).drain != drain_stage::none;
    if (mine.drain == drain_stage::sealed && !is_insider) return errc::stopping;
    if (count_ - doomed_count_ >= rules.max_children) return errc::too_many_children;
    ++count_;
    child.place_dynamically(++last_added_);
    children_.push_back(child);
    if (mine.drain != drain_stage::none) child.inherit(held);
    child.watch_start(held, started);
    if (first_held_ == nullptr && !pauses_.empty()) first_held_ = &child;
    if (mine.now == phase::running && first_held_ == nullptr) child.start(held);
    return success;
}

COPPICE_INLINE void dynamic_supervisor_node::terminate(control_lock& held, node& child,
                                                       operation& done) noexcept {
    if (child.status(held).is_retired) return done.complete(held, errc::not_found);
    child.watch_end(held, done);
    dismiss(held, child);
}

COPPICE_INLINE void dynamic_supervisor_node::dismiss(control_lock& held, node& child) noexcept {
    if (child.status(held).now == phase::down) return remove(held, child);
    child.record(held).is_dismissed = true;
    child.stop(held, true);
}

[[COPPICE_NOINLINE]] COPPICE_INLINE void dynamic_supervisor_node::remove(control_lock& held,
                                                                         node& child) noexcept {
    node* const next = children_.after(child);
    if (next_to_visit_ == &child) next_to_visit_ = next;
    if (first_held_ == &child) first_held_ = next;
    bookmarks_.for_each([&](bookmark& place) {
        if (place.next == &child) place.next = next;
    });
    if (is_doomed(child)) {
        --doomed_count_;
        if (children_.front() == &child) queue_step(held);
    }
    list<node, sibling_tag>::remove(child);
    --count_;
    child.retire(held);
}

// Decisions.

COPPICE_INLINE void dynamic_supervisor_node::decide(control_lock& held) noexcept {
    const phase mine = status(held).now;
    if (mine == phase::stopping) {
        if (doomed_count_ == 0) return end(held);
        children_.front()->mark_wait(held);
    } else if (mine == phase::starting) {
        announce_start(held);
        sweep_from_first(held);
    } else if (mine == phase::running && pauses_.empty()) {
        start_held_children(held);
    } else if (operation* const pause = blocker(held).via) {
        held.waits().mark(held, *pause);
    }
}

COPPICE_INLINE void dynamic_supervisor_node::child_ended(control_lock& held, node& child,
                                                         const exit_reason& exit) noexcept {
    child_record& record = child.record(held);
    const bool is_retried = !record.is_first_start || child.spec.retry_first_start;
    const bool has_failed_for_good = !child.status(held).has_started && !is_retried;
    if (record.is_dismissed || is_doomed(child) || exit == exit_kind::declined ||
        has_failed_for_good) {
        return remove(held, child);
    }
    if (is_due_restart(child.spec.restart, exit.kind)) {
        if (charge(held, child, exit) && !child.spec.backoff.enabled()) child.start(held);
        return;
    }
    // Mail may have come for a keyed child just as it chose to stop.
    if (child.spec.make_key_table != nullptr && downcast<leaf_node>(child).has_mail_left(held))
        return child.start(held);
    const bool ends_too = ends_with(child, count_ > 1);
    // These are for a monitor that is set just too late, as one that follows `start_child` may be.
    record.kept_exit = exit.kind;
    child.keep_exit_text(held, exit.text);
    remove(held, child);
    if (ends_too) end_cleanly(held);
}

COPPICE_INLINE void dynamic_supervisor_node::backoff_ended(control_lock& held,
                                                           node& child) noexcept {
    is_doomed(child) ? remove(held, child) : child.start(held);
}

// Pressure.

COPPICE_INLINE void dynamic_supervisor_node::hold_starter(control_lock& held,
                                                          operation& starter) noexcept {
    starter.hold(held);
    starters_.push_back(starter);
}

COPPICE_INLINE void dynamic_supervisor_node::start_held_children(control_lock& held) noexcept {
    complete_all(held, *this, starters_, &end_with<success>);
    pauses_.splice_back(later_pauses_);
    if (first_held_ == nullptr) return;
    node* const first = std::exchange(first_held_, nullptr);
    if (next_to_visit_ == nullptr || next_to_visit_->number() > first->number())
        next_to_visit_ = first;
    queue_sweep(held);
}

/// The actor that it is paused on may be ending, and joining that very thread.
[[COPPICE_COLD]] COPPICE_INLINE void dynamic_supervisor_node::look_in(control_lock& held) noexcept {
    if (status(held).now != phase::running || pauses_.empty()) return;
    const operation& pause = *pauses_.front();
    if (pause.subject->status(held).now == phase::stopping) start_held_children(held);
}

COPPICE_INLINE void dynamic_supervisor_node::retired(control_lock& held) noexcept {
    pauses_.splice_back(later_pauses_);
    bequeath_pauses(held, *this, pauses_);
}

COPPICE_INLINE wait_edge dynamic_supervisor_node::blocker(const shard_lock& held) const noexcept {
    if (status(held).now != phase::running || pauses_.empty())
        return supervisor_node::blocker(held);
    return pauses_.front()->edge(held);
}

// Sweeps.

/// Those that were added while it was down start only once it has, so this finds none to start.
COPPICE_INLINE void dynamic_supervisor_node::start_children(control_lock& /*held*/) noexcept {}

COPPICE_INLINE void dynamic_supervisor_node::stop_children(control_lock& held) noexcept {
    last_doomed_ = last_added_;
    doomed_count_ = count_;
    first_held_ = nullptr;
    complete_all(held, *this, starters_, &end_with<success>);
    sweep_from_first(held);
}

/// Children that wait for it to start are removed if it closes. It opens none, as each is open
/// until it is removed.
COPPICE_INLINE void dynamic_supervisor_node::pass_down(control_lock& held,
                                                       bool of_openness) noexcept {
    if (!of_openness) return sweep_from_first(held);
    if (!status(held).is_open) stop_children(held);
}

/// The sweep is queued, and not begun here, because a child may be a dynamic supervisor in turn.
COPPICE_INLINE void dynamic_supervisor_node::sweep_from_first(control_lock& held) noexcept {
    next_to_visit_ = children_.front();
    if (next_to_visit_ != nullptr) queue_sweep(held);
}

COPPICE_INLINE bool dynamic_supervisor_node::visit_children(control_lock& held) noexcept {
    while (next_to_visit_ != nullptr) {
        if (!held.spend()) return false;
        node& child = *next_to_visit_;
        const bool is_down = child.status(held).now == phase::down;
        // Its children stop together, so in a drain only one that has work makes it wait.
        const bool has_work = child.status(held).holds_up_drain && child.status(held).is_active() &&
                              !child.spec.is_supervisor;
        if (has_work && is_doomed(child) && !may_stop(held, child)) return false;
        next_to_visit_ = children_.after(child);
        if (is_doomed(child) && is_down) {
            remove(held, child);
            continue;
        }
        if (is_doomed(child)) dismiss(held, child);
        child.inherit(held);
        if (is_unstarted(held, child) && !is_held(child) && status(held).now == phase::running)
            child.start(held);
    }
    return true;
}

// Questions.

COPPICE_INLINE node* dynamic_supervisor_node::awaited_child(const shard_lock& held) const noexcept {
    return doomed_count_ > 0 && is_settled(held) ? children_.front() : nullptr;
}

COPPICE_INLINE node* dynamic_supervisor_node::start_blocker(const shard_lock& held,
                                                            const node& child) noexcept {
    const bool is_held_back = is_held(child) && is_unstarted(held, child);
    return status(held).now != phase::running || is_held_back ? this : nullptr;
}

COPPICE_INLINE void dynamic_supervisor_node::place_bookmark(control_lock& /*held*/,
                                                            bookmark& place) noexcept {
    place.next = children_.front();
    place.last = last_added_;
    bookmarks_.push_back(place);
}

COPPICE_INLINE node* dynamic_supervisor_node::next_child(control_lock& /*held*/,
                                                         bookmark& place) const noexcept {
    if (place.next == nullptr || place.next->number() > place.last) return nullptr;
    return std::exchange(place.next, children_.after(*place.next));
}

COPPICE_INLINE void dynamic_supervisor_node::describe(control_lock& held, node_record& into) const {
    supervisor_node::describe(held, into);
    if (status(held).now != phase::stopping) return;
    node* child = children_.front();
    while (child != nullptr && is_doomed(*child) && into.add_blocker(child)) {
        child = children_.after(*child);
    }
}

COPPICE_INLINE void dynamic_supervisor_node::check_invariants(control_lock& held) const noexcept {
    node::check_invariants(held);
    COPPICE_ASSERT(is_settled(held) || is_finishing(held));
    COPPICE_ASSERT(first_held_ == nullptr || is_paused(held) || status(held).now != phase::running);
    COPPICE_ASSERT(children_.empty() == (count_ == 0));
    COPPICE_ASSERT((doomed_count_ > 0) == (status(held).now == phase::stopping));
    COPPICE_ASSERT(status(held).is_open || count_ == 0);
}

}  // namespace coppice::detail
