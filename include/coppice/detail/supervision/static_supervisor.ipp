// OTP's rules for a supervisor with a fixed list of children.
#pragma once

#include <coppice/detail/supervision/static_supervisor.hpp>
#include <coppice/detail/supervision/supervisor_node.ipp>

#include <span>
#include <utility>

namespace coppice::detail {

// Its memory.

COPPICE_INLINE static_supervisor::static_supervisor(worker* me, parent_node& supervisor,
                                                    const child_spec& declared,
                                                    const supervisor_spec& options,
                                                    std::size_t count)
    : supervisor_node(supervisor.home, &supervisor, declared, options),
      to_stop_(count),
      to_start_(count),
      capacity_(static_cast<std::uint32_t>(count)) {
    if (!options.is_built_in) {
        custom_ranges_ = std::make_unique<child_range[]>(count);
        for (std::size_t at = 0; at < count; ++at)
            custom_ranges_[at] = restart_range(options, at, count);
    }
    slots_ = static_cast<slot*>(take_block(me, block_size(count * sizeof(slot))));
}

COPPICE_INLINE void static_supervisor::add(node& child, std::uint32_t replica) noexcept {
    child.place_statically(size_, replica);
    ::new (&slots_[size_++]) slot{&child};
    open_significant_ += child.spec.significant ? 1 : 0;
    retain_held();
}

/// This recursion is as deep as the tree's type, and no deeper.
COPPICE_INLINE void static_supervisor::erase(worker* me) noexcept {
    for (const slot& each : std::span(slots_, size_)) node::erase(me, *each.child);
    give_block(me, slots_, block_size(capacity_ * sizeof(slot)));
    free_waits(me);
    erase_from_block(me, *this);
}

COPPICE_INLINE bool static_supervisor::count_reference(worker* me, int change) noexcept {
    const lock::hold held = hold(me);
    return count_held(change);
}

// Decisions.

COPPICE_INLINE void static_supervisor::decide(todo& after) noexcept {
    if (phase_ == phase::down) return;
    if (!to_stop_.empty()) [[unlikely]] {
        const slot& last = slots_[to_stop_.last()];
        const bool was_told = last.child->record.known == phase::stopping;
        if (!was_told && !may_stop(after)) return;
        go_on_waiting(after, *last.child);
        static_cast<void>(stop_child(after, *last.child,
                                     phase_ == phase::stopping ? stops_for_good() : !last.is_due));
    } else if (phase_ == phase::stopping) {
        finish_stop(after);
    } else if (!to_start_.empty()) {
        slot& first = slots_[to_start_.first()];
        if (first.child->record.known != phase::down) return go_on_waiting(after, *first.child);
        first.is_due = false;
        start_child(after, *first.child);
    } else if (phase_ == phase::starting) {
        finish_start(after);
        if (ends_once_started_) end_cleanly(after);
    }
}

[[COPPICE_ALWAYS_INLINE]] inline void static_supervisor::decide_if_settled(todo& after) noexcept {
    if (is_settled()) decide(after);
}

/// Those behind `child` wait for it. If it is waiting already, in its start or its stop, that may
/// have closed a cycle. Otherwise it is a suspect itself when it comes to wait.
[[COPPICE_NOINLINE]] COPPICE_INLINE void static_supervisor::go_on_waiting(todo& after,
                                                                          node& child) noexcept {
    const lock::hold held = child.hold(after.me);
    const bool is_waiting = !child.is_scheduled() && child.now() != phase::running;
    if (is_waiting && attempt([&] { child.need_waits(after.me); })) child.suspect(after);
}

COPPICE_INLINE void static_supervisor::child_started(todo& after, node& child) noexcept {
    const lock::hold held = hold(after.me);
    catch_up(after);
    if (phase_ == phase::starting && waits() != nullptr) enforce_deadline(after);
    if (child.record.known == phase::starting) child.record.known = phase::running;
    slot& its = slots_[child.position()];
    its.is_commanded = false;
    if (!its.is_due) to_start_.erase(child.position());
    if (phase_ != phase::running || !to_start_.empty()) decide_if_settled(after);
}

COPPICE_INLINE void static_supervisor::child_ended(todo& after, node& child,
                                                   const exit_reason& exit) noexcept {
    const lock::hold held = hold(after.me);
    catch_up(after);
    if (waits() != nullptr) enforce_deadline(after);
    hear_end(after, child, exit);
    decide_if_settled(after);
}

[[COPPICE_ALWAYS_INLINE]] inline void static_supervisor::hear_end(
    todo& after, node& child, const exit_reason& exit) noexcept {
    slot& its = slots_[child.position()];
    const bool was_commanded = std::exchange(its.is_commanded, false);
    const bool was_told = child.record.is_dismissed || to_stop_.contains(child.position());
    child.record.is_dismissed = false;
    child.record.known = phase::down;
    if (was_told) to_stop_.erase(child.position());

    if (phase_ == phase::stopping) {
        if (stops_for_good()) set_child_open(after, child, false);
    } else if (its.is_due) {
        if (exit == exit_kind::crashed) mark_due(after, range_of(child));
    } else if (was_told || was_commanded || exit == exit_kind::declined) {
        leave_down(after, child);
    } else if (!child.has_started() && phase_ == phase::starting && child.is_first_start() &&
               !child.spec.retry_first_start) {
        fail_start(after, child, exit);
    } else if (child.has_started() ? is_due_restart(child.spec.restart, exit.kind)
                                   : child.spec.restart != restart_type::temporary) {
        restart_after(after, child, exit);
    } else {
        leave_down(after, child);
        if (!child.has_started() || !ends_with(child, open_significant_ > 0)) return;
        // As in OTP, a start that is under way is completed first.
        ends_once_started_ = phase_ == phase::starting;
        if (!ends_once_started_) end_cleanly(after);
    }
}

[[COPPICE_ALWAYS_INLINE]] inline void static_supervisor::restart_after(
    todo& after, node& child, const exit_reason& exit) noexcept {
    if (!charge(after, child, exit)) return;
    if (!child.spec.backoff.enabled()) return mark_due(after, range_of(child));
    slots_[child.position()].is_backing_off = true;
    const child_range held_back = held_by(child);
    for (std::size_t at = held_back.first; at < held_back.last; ++at) {
        ++slots_[at].holds;
        to_start_.erase(at);
    }
    mark_due(after, held_back);
}

[[COPPICE_ALWAYS_INLINE]] inline void static_supervisor::mark_due(todo& after,
                                                                  child_range range) noexcept {
    for (std::size_t at = range.first; at < range.last; ++at) {
        slot& its = slots_[at];
        node& child = *its.child;
        if (child.record.known != phase::down) to_stop_.insert(at);
        if (child.spec.restart == restart_type::temporary) continue;
        its.is_due = true;
        if (its.holds == 0) to_start_.insert(at);
        if (!child.is_open() || child.spec.is_supervisor) set_child_open(after, child, true);
    }
}

COPPICE_INLINE void static_supervisor::backoff_ended(todo& after, node& child) noexcept {
    const lock::hold held = hold(after.me);
    catch_up(after);
    release_hold(child);
    decide_if_settled(after);
}

[[COPPICE_NOINLINE]] COPPICE_INLINE void static_supervisor::release_hold(node& child) noexcept {
    if (!std::exchange(slots_[child.position()].is_backing_off, false)) return;
    const child_range held_back = held_by(child);
    for (std::size_t at = held_back.first; at < held_back.last; ++at) {
        if (--slots_[at].holds == 0 && slots_[at].is_due) to_start_.insert(at);
    }
}

[[COPPICE_NOINLINE]] COPPICE_INLINE void static_supervisor::leave_down(todo& after,
                                                                       node& child) noexcept {
    to_start_.erase(child.position());
    child.set_first_start(false);
    slots_[child.position()].is_forgotten = child.spec.restart == restart_type::temporary;
    set_child_open(after, child, false);
}

[[COPPICE_NOINLINE]] COPPICE_INLINE void static_supervisor::set_child_open(todo& after, node& child,
                                                                           bool is_open) noexcept {
    if (child.spec.significant && child.is_open() != is_open)
        is_open ? ++open_significant_ : --open_significant_;
    const lock::hold held = child.hold(after.me);
    child.set_open(after, is_open);
    if (child.spec.is_supervisor || !is_open) await_settling(child);
}

[[COPPICE_COLD]] COPPICE_INLINE void static_supervisor::forget_backoff(worker* me,
                                                                       node& child) noexcept {
    const lock::hold held = child.hold(me);
    child.waits()->failures = 0;
    child.disarm_deadline();
}

COPPICE_INLINE bool static_supervisor::child_settled(todo& after, node& child) noexcept {
    const lock::hold held = hold(after.me);
    if (const lock::hold its = child.hold(after.me); !child.confirm_settled()) return false;
    count_settled(child);
    if (is_settled()) wake(after);
    return true;
}

// Commands.

[[COPPICE_COLD]] COPPICE_INLINE bool static_supervisor::terminate(todo& after, node& child,
                                                                  watch* done) noexcept {
    const lock::hold held = hold(after.me);
    catch_up(after);
    if (!is_active() || !remembers(child)) {
        if (done != nullptr) done->plan(is_active() ? errc::not_found : errc::not_running, {}, {});
        return false;
    }
    slots_[child.position()].is_due = false;
    to_start_.erase(child.position());
    release_hold(child);
    wake(after);
    if (child.record.known == phase::down) {
        leave_down(after, child);
    } else {
        child.record.is_dismissed = true;
        static_cast<void>(stop_child(after, child, true));
    }
    return watch_child(after.me, child, done);
}

[[COPPICE_COLD]] COPPICE_INLINE bool static_supervisor::restart(todo& after, node& child,
                                                                watch& done) noexcept {
    const lock::hold held = hold(after.me);
    catch_up(after);
    slot& its = slots_[child.position()];
    const bool is_up = child.record.known != phase::down;
    lock::hold its_lock = child.hold(after.me);
    const bool is_ending = is_up && !child.is_active();
    its_lock.release();
    const errc refusal = !is_active()              ? errc::not_running
                         : its.is_forgotten        ? errc::not_found
                         : its.is_due || is_ending ? errc::restarting
                         : is_up                   ? errc::running
                                                   : success;
    if (refusal != success) return done.plan(refusal, {}, {}), false;
    if (child.spec.backoff.enabled()) forget_backoff(after.me, child);
    its.is_commanded = true;
    set_child_open(after, child, true);
    const bool is_listed = watch_child(after.me, child, &done);
    start_child(after, child);
    return is_listed;
}

// Its own start and stop, and the sweep.

COPPICE_INLINE void static_supervisor::start_children(todo& after) noexcept {
    ends_once_started_ = false;
    for (std::size_t at = 0; at < size_; ++at) {
        node& child = *slots_[at].child;
        slots_[at].holds = 0;
        slots_[at].is_due = true;
        slots_[at].is_forgotten = slots_[at].is_commanded = slots_[at].is_backing_off = false;
        child.set_first_start(true);
        if (child.spec.backoff.enabled()) forget_backoff(after.me, child);
        if (!child.is_open()) set_child_open(after, child, true);
        to_start_.insert(at);
    }
}

COPPICE_INLINE void static_supervisor::stop_children(todo& after) noexcept {
    for (std::size_t at = 0; at < size_; ++at) {
        node& child = *slots_[at].child;
        to_start_.erase(at);
        if (child.record.known != phase::down) {
            to_stop_.insert(at);
            continue;
        }
        if (std::exchange(slots_[at].is_backing_off, false)) forget_backoff(after.me, child);
        if (stops_for_good() && child.is_open()) set_child_open(after, child, false);
    }
}

/// What a drain has stopped stays closed until the next start, or the tree would never be idle.
COPPICE_INLINE void static_supervisor::pass_down(todo& /*after*/, bool of_openness) noexcept {
    passes_openness_ |= of_openness && !(is_open_ && is_paced());
    next_to_sweep_ = 0;
    is_sweeping_ = true;
}

COPPICE_INLINE bool static_supervisor::sweep(todo& after) noexcept {
    for (; next_to_sweep_ < size_; ++next_to_sweep_) {
        if (!after.spend()) return false;
        node& child = *slots_[next_to_sweep_].child;
        if (child.is_retired()) continue;
        if (passes_openness_ && (is_open_ || child.is_open()))
            set_child_open(after, child, is_open_);
        pass_status(after, child);
    }
    passes_openness_ = is_sweeping_ = false;
    return true;
}

// Questions.

[[COPPICE_ALWAYS_INLINE]] inline child_range static_supervisor::range_of(
    const node& child) const noexcept {
    if (!rules.is_built_in) return custom_ranges_[child.position()];
    return rules.strategy(child.position(), size_);
}

/// While a first start is being retried, the others do not wait for it.
COPPICE_INLINE child_range static_supervisor::held_by(const node& child) const noexcept {
    const bool is_alone = child.is_first_start() && child.spec.retry_first_start;
    return is_alone ? only_it(child.position(), size_) : range_of(child);
}

/// There is none while its next decision is put off.
COPPICE_INLINE node* static_supervisor::current_child() const noexcept {
    if (!is_settled()) return nullptr;
    if (!to_stop_.empty()) return slots_[to_stop_.last()].child;
    return to_start_.empty() ? nullptr : slots_[to_start_.first()].child;
}

[[COPPICE_COLD]] COPPICE_INLINE ref<node> static_supervisor::awaited_child(worker* me) noexcept {
    node* const current = current_child();
    if (current != nullptr) current->retain_under_parent(me);
    return ref<node>::adopt(current);
}

[[COPPICE_COLD]] COPPICE_INLINE ref<node> static_supervisor::start_blocker(
    worker* me, const node& child) noexcept {
    lock::hold held = hold(me);
    if (!is_active()) return held.release(), ref<node>(*this);
    const node* const current = current_child();
    if (current == nullptr || current == &child) return {};
    const bool is_ahead = !to_stop_.empty() || current->position() < child.position();
    return is_ahead ? awaited_child(me) : ref<node>();
}

}  // namespace coppice::detail
