// OTP's rules for a supervisor with a fixed list of children.
#pragma once

#include <coppice/detail/control/kernel.hpp>
#include <coppice/detail/control/static_supervisor.hpp>

#include <utility>

namespace coppice::detail {

// Building it.

struct static_supervisor::parts {
    std::unique_ptr<slot[]> slots;
    index_set to_stop;
    index_set to_start;
    std::unique_ptr<child_range[]> custom_ranges{};
};

COPPICE_INLINE static_supervisor& static_supervisor::make(supervisor_node& parent,
                                                          const child_spec& declared,
                                                          const supervisor_spec& options,
                                                          std::size_t count) {
    parts made{std::make_unique<slot[]>(count), index_set(count), index_set(count)};
    if (!options.is_built_in) {
        made.custom_ranges = std::make_unique<child_range[]>(count);
        for (std::size_t at = 0; at < count; ++at)
            made.custom_ranges[at] = restart_range(options, at, count);
    }
    return *new static_supervisor(parent, declared, options, std::move(made));
}

COPPICE_INLINE static_supervisor::static_supervisor(supervisor_node& supervisor,
                                                    const child_spec& declared,
                                                    const supervisor_spec& options,
                                                    parts&& made) noexcept
    : supervisor_node(supervisor.home, &supervisor, declared, options),
      storage_(std::move(made.slots)),
      custom_ranges_(std::move(made.custom_ranges)),
      to_stop_(std::move(made.to_stop)),
      to_start_(std::move(made.to_start)) {}

/// This recursion is as deep as the tree's type, and no deeper.
static_supervisor::~static_supervisor() {
    for (const slot& each : slots_) erase(*each.child);
}

COPPICE_INLINE void static_supervisor::add(node& child, std::uint32_t replica) noexcept {
    child.place_statically(static_cast<std::uint32_t>(slots_.size()), replica);
    slots_ = {storage_.get(), slots_.size() + 1};
    slots_.back().child = &child;
    open_significant_ += child.spec.significant ? 1 : 0;
}

// Decisions.

[[COPPICE_FLATTEN]] COPPICE_INLINE void static_supervisor::decide(control_lock& held) noexcept {
    if (must_wait_in_line(held)) [[unlikely]]
        return serve_line(held);
    const phase mine = status(held).now;
    if (mine == phase::down) return;
    if (!to_stop_.empty()) {
        const slot& last = slots_[to_stop_.last()];
        const bool was_stopping = last.child->status(held).now == phase::stopping;
        if (!was_stopping && !may_stop(held, *last.child)) return;
        last.child->stop(held, mine == phase::stopping ? stops_for_good(held) : !last.is_due);
        if (was_stopping) last.child->mark_wait(held);
    } else if (mine == phase::stopping) {
        end(held);
    } else if (!to_start_.empty()) {
        slot& first = slots_[to_start_.first()];
        if (first.child->status(held).now != phase::down) return first.child->mark_wait(held);
        first.is_due = false;
        first.child->start(held);
    } else if (mine == phase::starting) {
        announce_start(held);
        if (ends_once_started_) end_cleanly(held);
    }
}

[[COPPICE_FLATTEN]] COPPICE_INLINE void static_supervisor::child_started(control_lock& held,
                                                                         node& child) noexcept {
    supervisor_node::child_started(held, child);
    slot& its = slots_[child.position()];
    its.is_commanded = false;
    if (!its.is_due) to_start_.erase(child.position());
    if (status(held).now == phase::starting || !to_start_.empty()) queue_step(held);
}

[[COPPICE_FLATTEN]] COPPICE_INLINE void static_supervisor::child_ended(
    control_lock& held, node& child, const exit_reason& exit) noexcept {
    if (must_wait_in_line(held)) [[unlikely]]
        return wait_in_line(held, child, &exit);
    if (restarts_alone_at_once(held, child, exit)) [[likely]] {
        if (!charge(held, child, exit)) return step(held);
        to_start_.insert(child.position());
        return child.start(held);
    }
    hear_end(held, child, exit);
    // An actor ends in a turn of its own, so a step that follows at once nests in nothing.
    child.spec.is_supervisor ? queue_step(held) : step(held);
}

/// The usual crash, for which `hear_end` and a step would come to no more than a charge and a
/// start.
COPPICE_INLINE bool static_supervisor::restarts_alone_at_once(
    control_lock& held, node& child, const exit_reason& exit) const noexcept {
    const slot& its = slots_[child.position()];
    return rules.strategy == &only_it && to_stop_.empty() && to_start_.empty() &&
           status(held).now == phase::running && status(held).drain == drain_stage::none &&
           cold_if_any(held) == nullptr && is_settled(held) && !its.is_due && !its.is_commanded &&
           its.holds == 0 && !child.spec.is_supervisor && !child.spec.backoff.enabled() &&
           !child.record(held).is_dismissed && child.status(held).has_started &&
           exit != exit_kind::declined && is_due_restart(child.spec.restart, exit.kind);
}

[[COPPICE_NOINLINE]] COPPICE_INLINE void static_supervisor::hear_end(
    control_lock& held, node& child, const exit_reason& exit) noexcept {
    slot& its = slots_[child.position()];
    const bool was_commanded = std::exchange(its.is_commanded, false);
    const bool was_told = std::exchange(child.record(held).is_dismissed, false) ||
                          to_stop_.contains(child.position());
    to_stop_.erase(child.position());
    if (status(held).now == phase::stopping) {
        if (stops_for_good(held)) set_child_open(held, child, false);
    } else if (its.is_due) {
        if (exit == exit_kind::crashed) sweep(held, action::restart, range_of(child));
    } else if (was_told || was_commanded || exit == exit_kind::declined) {
        leave_down(held, child);
    } else if (!child.status(held).has_started) {
        start_failed(held, child, exit);
    } else if (is_due_restart(child.spec.restart, exit.kind)) {
        restart_after(held, child, exit);
    } else {
        leave_down(held, child);
        if (!ends_with(child, open_significant_ > 0)) return;
        // As in OTP, a start that is under way is completed first.
        ends_once_started_ = status(held).now == phase::starting;
        if (!ends_once_started_) end_cleanly(held);
    }
}

[[COPPICE_NOINLINE, COPPICE_COLD]] COPPICE_INLINE void static_supervisor::start_failed(
    control_lock& held, node& child, const exit_reason& exit) noexcept {
    const bool is_first = status(held).now == phase::starting && child.record(held).is_first_start;
    if (is_first && !child.spec.retry_first_start) {
        fail_start(held, child, exit);
    } else if (child.spec.restart == restart_type::temporary) {
        leave_down(held, child);
    } else {
        restart_after(held, child, exit);
    }
}

COPPICE_INLINE void static_supervisor::restart_after(control_lock& held, node& child,
                                                     const exit_reason& exit) noexcept {
    if (!charge(held, child, exit)) return;
    if (!child.spec.backoff.enabled()) return sweep(held, action::restart, range_of(child));
    slots_[child.position()].is_backing_off = true;
    sweep(held, action::restart_later, held_by(held, child));
}

COPPICE_INLINE void static_supervisor::backoff_ended(control_lock& held, node& child) noexcept {
    queue_step(held);
    if (must_wait_in_line(held)) return wait_in_line(held, child, nullptr);
    release_hold(held, child);
}

[[COPPICE_NOINLINE]] COPPICE_INLINE void static_supervisor::release_hold(control_lock& held,
                                                                         node& child) noexcept {
    if (!std::exchange(slots_[child.position()].is_backing_off, false)) return;
    sweep(held, action::release, held_by(held, child));
}

[[COPPICE_NOINLINE]] COPPICE_INLINE void static_supervisor::leave_down(control_lock& held,
                                                                       node& child) noexcept {
    to_start_.erase(child.position());
    child.record(held).is_first_start = false;
    slots_[child.position()].is_forgotten = child.spec.restart == restart_type::temporary;
    set_child_open(held, child, false);
}

[[COPPICE_NOINLINE]] COPPICE_INLINE void static_supervisor::set_child_open(control_lock& held,
                                                                           node& child,
                                                                           bool is_open) noexcept {
    if (child.spec.significant && child.status(held).is_open != is_open) {
        is_open ? ++open_significant_ : --open_significant_;
    }
    child.set_open(held, is_open);
}

// Commands.

COPPICE_INLINE void static_supervisor::terminate(control_lock& held, node& child,
                                                 operation& done) noexcept {
    if (!must_wait_in_line(held)) return obey_terminate(held, child, done);
    done.hold(held);
    done.set_in_line(held, true);
    commands_.push_back(done);
}

COPPICE_INLINE void static_supervisor::restart(control_lock& held, node& child,
                                               operation& done) noexcept {
    if (!must_wait_in_line(held)) return obey_restart(held, child, done);
    done.hold(held);
    done.set_in_line(held, true);
    commands_.push_back(done);
}

[[COPPICE_COLD]] COPPICE_INLINE void static_supervisor::obey_terminate(control_lock& held,
                                                                       node& child,
                                                                       operation& done) noexcept {
    if (!status(held).is_active()) return done.complete(held, errc::not_running);
    if (!remembers(held, child)) return done.complete(held, errc::not_found);
    slots_[child.position()].is_due = false;
    to_start_.erase(child.position());
    release_hold(held, child);
    queue_step(held);
    if (child.status(held).now == phase::down) {
        leave_down(held, child);
        return done.complete_after_reaping(held, success);
    }
    child.watch_end(held, done);
    child.record(held).is_dismissed = true;
    child.stop(held, true);
}

[[COPPICE_COLD]] COPPICE_INLINE void static_supervisor::obey_restart(control_lock& held,
                                                                     node& child,
                                                                     operation& done) noexcept {
    slot& its = slots_[child.position()];
    const phase now = child.status(held).now;
    if (!status(held).is_active()) return done.complete(held, errc::not_running);
    if (its.is_forgotten) return done.complete(held, errc::not_found);
    if (its.is_due || now == phase::stopping) return done.complete(held, errc::restarting);
    if (now != phase::down) return done.complete(held, errc::running);
    if (child.spec.backoff.enabled()) child.cold_if_any(held)->backoff.failures = 0;
    its.is_commanded = true;
    set_child_open(held, child, true);
    child.watch_start(held, done);
    child.start(held);
}

// The line of those that wait for a sweep to end.

COPPICE_INLINE bool static_supervisor::must_wait_in_line(const shard_lock& held) const noexcept {
    return is_sweeping(held) || !unheard_.empty() || !commands_.empty();
}

/// `exit` is null for the end of a backoff.
[[COPPICE_COLD, COPPICE_NOINLINE]] COPPICE_INLINE void static_supervisor::wait_in_line(
    control_lock& held, node& child, const exit_reason* exit) noexcept {
    queue_step(held);
    unheard_.push_back(child);
    if (exit == nullptr) return;
    child.record(held).kept_exit = exit->kind;
    child.keep_exit_text(held, exit->text);
}

/// Serves one, in a step of its own, since any of them may begin another sweep.
[[COPPICE_COLD, COPPICE_NOINLINE]] COPPICE_INLINE void static_supervisor::serve_line(
    control_lock& held) noexcept {
    queue_step(held);
    if (node* const child = unheard_.pop_front()) {
        exit_reason exit{std::exchange(child->record(held).kept_exit, exit_kind::not_running)};
        if (exit == exit_kind::not_running) return release_hold(held, *child);
        assign(exit.text, child->exit_text(held));
        return hear_end(held, *child, exit);
    }
    operation& command = *commands_.pop_front();
    command.set_in_line(held, false);
    if (command.needs == need::start) return obey_restart(held, *command.subject, command);
    obey_terminate(held, *command.subject, command);
}

// Sweeps.

COPPICE_INLINE void static_supervisor::start_children(control_lock& held) noexcept {
    ends_once_started_ = false;
    sweep(held, action::start, {0, slots_.size()});
}

COPPICE_INLINE void static_supervisor::stop_children(control_lock& held) noexcept {
    sweep(held, action::stop, {0, slots_.size()});
}

/// This recursion is as deep as the tree's type, because a dynamic supervisor queues its sweep.
COPPICE_INLINE void static_supervisor::pass_down(control_lock& held, bool of_openness) noexcept {
    passes_openness_ |= of_openness;
    next_heir_ = 0;
    sweep_now(held);
}

/// Only its own start or stop can interrupt a sweep, and either makes the rest of it needless.
COPPICE_INLINE void static_supervisor::sweep(control_lock& held, action what,
                                             child_range range) noexcept {
    if (range.last - range.first == 1 && !is_sweeping(held)) return apply(held, what, range.first);
    sweep_action_ = what;
    to_sweep_ = range;
    sweep_now(held);
}

COPPICE_INLINE bool static_supervisor::visit_children(control_lock& held) noexcept {
    for (; next_heir_ < slots_.size(); ++next_heir_) {
        if (!held.spend()) return false;
        node& child = *slots_[next_heir_].child;
        if (passes_openness_) set_child_open(held, child, status(held).is_open);
        child.inherit(held);
    }
    passes_openness_ = false;
    for (; to_sweep_.first < to_sweep_.last; ++to_sweep_.first) {
        if (!held.spend()) return false;
        apply(held, sweep_action_, to_sweep_.first);
    }
    return true;
}

COPPICE_INLINE void static_supervisor::apply(control_lock& held, action what,
                                             std::size_t position) noexcept {
    slot& its = slots_[position];
    node& child = *its.child;
    switch (what) {
        case action::start:
            its.holds = 0;
            its.is_due = true;
            its.is_forgotten = its.is_commanded = its.is_backing_off = false;
            child.record(held).is_first_start = true;
            if (child.spec.backoff.enabled()) child.cold_if_any(held)->backoff.failures = 0;
            if (!child.status(held).is_open) set_child_open(held, child, true);
            return to_start_.insert(position);
        case action::stop:
            to_start_.erase(position);
            if (is_up(held, child)) return to_stop_.insert(position);
            its.is_backing_off = false;
            child.disarm_deadline(held);
            if (stops_for_good(held)) set_child_open(held, child, false);
            return;
        case action::restart_later:
            ++its.holds;
            to_start_.erase(position);
            [[fallthrough]];
        case action::restart:
            return mark_due(held, position);
        case action::release:
            if (--its.holds == 0 && its.is_due) to_start_.insert(position);
    }
}

COPPICE_INLINE void static_supervisor::mark_due(control_lock& held, std::size_t position) noexcept {
    slot& its = slots_[position];
    node& child = *its.child;
    if (is_up(held, child)) to_stop_.insert(position);
    if (child.spec.restart == restart_type::temporary) return;
    its.is_due = true;
    if (its.holds == 0) to_start_.insert(position);
    // What a drain has stopped stays closed until the next start, or the tree would never be idle.
    const bool may_hold_closed_children =
        child.spec.is_supervisor && !downcast<supervisor_node>(child).is_finishing(held);
    if (!child.status(held).is_open || may_hold_closed_children) set_child_open(held, child, true);
}

// Questions.

/// Until its exit has been heard, a child counts as still ending.
COPPICE_INLINE bool static_supervisor::is_up(const control_lock& held,
                                             const node& child) const noexcept {
    return child.status(held).now != phase::down ||
           child.record(held).kept_exit != exit_kind::not_running;
}

COPPICE_INLINE child_range static_supervisor::range_of(const node& child) const noexcept {
    if (!rules.is_built_in) return custom_ranges_[child.position()];
    return rules.strategy(child.position(), slots_.size());
}

/// While a first start is being retried, the others do not wait for it.
COPPICE_INLINE child_range static_supervisor::held_by(control_lock& held,
                                                      node& child) const noexcept {
    const bool is_alone = child.record(held).is_first_start && child.spec.retry_first_start;
    return is_alone ? only_it(child.position(), slots_.size()) : range_of(child);
}

COPPICE_INLINE node* static_supervisor::awaited_child(const shard_lock& held) const noexcept {
    if (!is_settled(held) || must_wait_in_line(held)) return nullptr;
    if (!to_stop_.empty()) return slots_[to_stop_.last()].child;
    return to_start_.empty() ? nullptr : slots_[to_start_.first()].child;
}

COPPICE_INLINE node* static_supervisor::start_blocker(const shard_lock& held,
                                                      const node& child) noexcept {
    if (!status(held).is_active()) return this;
    node* const current = awaited_child(held);
    if (current == nullptr || current == &child) return nullptr;
    return !to_stop_.empty() || current->position() < child.position() ? current : nullptr;
}

COPPICE_INLINE node* static_supervisor::static_child(std::size_t position) const noexcept {
    return position < slots_.size() ? slots_[position].child : nullptr;
}

COPPICE_INLINE void static_supervisor::place_bookmark(control_lock& /*held*/,
                                                      bookmark& place) noexcept {
    place.next = static_child(0);
}

COPPICE_INLINE node* static_supervisor::next_child(control_lock& /*held*/,
                                                   bookmark& place) const noexcept {
    if (place.next == nullptr) return nullptr;
    return std::exchange(place.next, static_child(place.next->position() + 1));
}

COPPICE_INLINE bool static_supervisor::remembers(const control_lock& /*held*/,
                                                 const node& child) const noexcept {
    return !slots_[child.position()].is_forgotten;
}

COPPICE_INLINE void static_supervisor::check_invariants(control_lock& held) const noexcept {
    node::check_invariants(held);
    if (is_finishing(held)) return;
    COPPICE_ASSERT(is_settled(held) && !must_wait_in_line(held));
    // Whatever it waits for is under way.
    COPPICE_ASSERT(to_stop_.empty() || awaited_child(held)->status(held).now == phase::stopping);
    COPPICE_ASSERT(awaited_child(held) == nullptr || is_up(held, *awaited_child(held)));
    COPPICE_ASSERT(status(held).now != phase::stopping || !to_stop_.empty());
    COPPICE_ASSERT(status(held).now != phase::starting || awaited_child(held) != nullptr);
}

}  // namespace coppice::detail
