// A supervisor whose children are fixed by its type.
//
// However events overlap, it keeps two sets of children: those to stop, which it stops in reverse,
// and those to start, which it starts in order once nothing is left to stop.
#pragma once

#include <coppice/detail/base/index_set.hpp>
#include <coppice/supervision/supervisor_cell.hpp>

#include <cstddef>
#include <vector>

namespace coppice::detail {

class static_supervisor final : public supervisor_cell {
public:
    static_supervisor(kernel& owner, cell* supervisor, const child_spec& declared,
                      const supervisor_spec& options, std::size_t count)
        : static_supervisor(owner, supervisor, declared, options, with_room_for(count),
                            index_set(count), index_set(count)) {}

    /// Before it first starts.
    void add(cell& child) noexcept {
        child.is_static_child = true;
        child.slot = static_cast<std::uint32_t>(slots_.size());
        slots_.push_back({.child = &child});
        children_.push_back(child);
    }

    /// Needs no lease.
    [[nodiscard]] cell& child_at(std::size_t position) const noexcept {
        return *slots_[position].child;
    }

    [[nodiscard]] bool remembers(const cell& child) const noexcept override {
        return !slots_[child.slot].forgotten;
    }

    void terminate(cell& child, operation& done) noexcept override {
        if (!is_active()) return done.complete(errc::not_running);
        if (!remembers(child)) return done.complete(errc::not_found);
        cancel_restart(child.slot);
        home.queue_step(*this);
        if (child.state == phase::down) {
            leave_down(child);
            return done.complete_after_sweep(success);
        }
        watch(child, done);
        child.dismissed = true;
        child.stop(true);
    }

    /// Starts a child that is stopped. `done` completes with the outcome of the start.
    void restart(cell& child, operation& done) noexcept {
        slot_state& mine = slots_[child.slot];
        if (!is_active()) return done.complete(errc::not_running);
        if (mine.forgotten) return done.complete(errc::not_found);
        if (mine.due || child.state == phase::stopping) return done.complete(errc::restarting);
        if (child.state != phase::down) return done.complete(errc::running);
        if (child.spec.backoff.enabled()) child.extra_if_any()->failures = 0;
        mine.by_command = true;
        set_open(child, true);
        watch(child, done);
        child.start();
    }

    void take_step() noexcept override {
        if (state == phase::down) return;
        if (!to_stop_.empty()) {
            cell& last = child_at(to_stop_.last());
            const bool was_stopping = last.state == phase::stopping;
            last.stop(state == phase::stopping ? for_good_ : !slots_[last.slot].due);
            if (was_stopping) break_cycles(last);
        } else if (state == phase::stopping) {
            announce_end(*this, reason);
        } else if (!to_start_.empty()) {
            cell& first = child_at(to_start_.first());
            if (first.state != phase::down) return break_cycles(first);
            slots_[first.slot].due = false;
            first.start();
        } else if (state == phase::starting) {
            announce_start(*this);
            if (ends_once_started_) end_cleanly();
        }
    }

    void child_started(cell& child) noexcept override {
        slots_[child.slot].by_command = false;
        if (!slots_[child.slot].due) to_start_.erase(child.slot);
        if (state == phase::starting || !to_start_.empty()) home.queue_step(*this);
    }

    void child_ended(cell& child, const exit_reason& exit) noexcept override {
        slot_state& mine = slots_[child.slot];
        const bool by_command = std::exchange(mine.by_command, false);
        const bool was_told =
            std::exchange(child.dismissed, false) || to_stop_.contains(child.slot);
        to_stop_.erase(child.slot);
        home.queue_step(*this);

        if (state == phase::stopping) {
            if (for_good_) set_open(child, false);
        } else if (mine.due) {
            if (exit == exit_kind::crashed) mark_due(range_of(child));
        } else if (was_told || by_command || exit == exit_kind::declined) {
            leave_down(child);
        } else if (!child.has_started) {
            start_failed(child, exit);
        } else if (is_due_restart(child.spec.restart, exit.kind)) {
            restart_after(child, exit);
        } else {
            leave_down(child);
            if (ends_with(child, [this] { return any_significant_runs(); })) shut_down();
        }
    }

    void backoff_ended(cell& child) noexcept override {
        release_hold(child.slot);
        home.queue_step(*this);
    }

    void gate_changed() noexcept override {}

    void waits_for(wait_edges& edges) const override {
        if (state == phase::down && open) parent->start_waits_for(*this, edges);
        if (state != phase::starting && state != phase::stopping) return;
        if (cell* const current = busy_with()) edges.add(*current, nullptr);
    }

    void start_waits_for(const cell& child, wait_edges& edges) override {
        if (!is_active()) return edges.add(*this, nullptr);
        cell* const current = busy_with();
        if (current == nullptr || current == &child) return;
        if (!to_stop_.empty() || current->slot < child.slot) edges.add(*current, nullptr);
    }

private:
    struct slot_state {
        cell* child;
        std::uint32_t holds = 0;   ///< How many backoffs keep it from starting.
        bool due = false;          ///< A start is owed to it, and has not been issued.
        bool forgotten = false;    ///< A temporary child that has ended.
        bool by_command = false;   ///< `restart_child` is starting it.
        bool backing_off = false;  ///< It holds `held_by` itself.
    };

    /// All that can throw is done by now, before the base takes its reference to the parent.
    static_supervisor(kernel& owner, cell* supervisor, const child_spec& declared,
                      const supervisor_spec& options, std::vector<slot_state> slots,
                      index_set to_stop, index_set to_start) noexcept
        : supervisor_cell(owner, supervisor, declared, options),
          slots_(std::move(slots)),
          to_stop_(std::move(to_stop)),
          to_start_(std::move(to_start)) {}

    ~static_supervisor() override {
        for (const slot_state& each : slots_) erase_static_child(*each.child);
    }

    static std::vector<slot_state> with_room_for(std::size_t count) {
        std::vector<slot_state> slots;
        slots.reserve(count);
        return slots;
    }

    [[nodiscard]] cell* busy_with() const noexcept {
        if (!to_stop_.empty()) return &child_at(to_stop_.last());
        return to_start_.empty() ? nullptr : &child_at(to_start_.first());
    }

    [[nodiscard]] child_range range_of(const cell& child) const noexcept {
        return restart_range(rules, child.slot, slots_.size());
    }

    /// While a first start is being retried, the others do not wait for it.
    [[nodiscard]] child_range held_by(const cell& child) const noexcept {
        const bool is_alone = child.first_start && child.spec.retry_first_start;
        return is_alone ? only_it(child.slot, slots_.size()) : range_of(child);
    }

    void start_children() noexcept override {
        ends_once_started_ = false;
        for (slot_state& each : slots_) {
            cell& child = *each.child;
            each = {.child = &child, .due = true};
            child.first_start = true;
            if (child.spec.backoff.enabled()) child.extra_if_any()->failures = 0;
            if (!child.open) set_open(child, true);
            to_start_.insert(child.slot);
        }
    }

    void stop_children() noexcept override {
        for (const slot_state& each : slots_) {
            cell& child = *each.child;
            to_start_.erase(child.slot);
            if (child.state != phase::down) {
                to_stop_.insert(child.slot);
                continue;
            }
            disarm_deadline(child);
            if (for_good_) set_open(child, false);
        }
    }

    void start_failed(cell& child, const exit_reason& exit) noexcept {
        if (state == phase::starting && child.first_start && !child.spec.retry_first_start) {
            set_reason(exit_kind::crashed, [&](std::string& why) { blame(why, child, exit); });
            end_by_itself();
        } else if (child.spec.restart == restart_type::temporary) {
            leave_down(child);
        } else {
            restart_after(child, exit);
        }
    }

    void restart_after(cell& child, const exit_reason& exit) noexcept {
        if (!charge(child, exit)) return;
        if (!child.spec.backoff.enabled()) return mark_due(range_of(child));
        const child_range held = held_by(child);
        slots_[child.slot].backing_off = true;
        for (std::size_t at = held.first; at < held.last; ++at) {
            ++slots_[at].holds;
            to_start_.erase(at);
        }
        mark_due(held);
    }

    void mark_due(child_range range) noexcept {
        for (std::size_t at = range.first; at < range.last; ++at) {
            slot_state& member = slots_[at];
            cell& child = *member.child;
            if (child.state != phase::down) to_stop_.insert(at);
            if (child.spec.restart == restart_type::temporary) continue;
            member.due = true;
            if (member.holds == 0) to_start_.insert(at);
            if (!child.open || child.spec.is_supervisor) set_open(child, true);
        }
    }

    void release_hold(std::size_t position) noexcept {
        if (!std::exchange(slots_[position].backing_off, false)) return;
        const child_range held = held_by(child_at(position));
        for (std::size_t at = held.first; at < held.last; ++at) {
            if (--slots_[at].holds == 0 && slots_[at].due) to_start_.insert(at);
        }
    }

    void cancel_restart(std::size_t position) noexcept {
        slots_[position].due = false;
        to_start_.erase(position);
        release_hold(position);
    }

    void leave_down(cell& child) noexcept {
        to_start_.erase(child.slot);
        child.first_start = false;
        slots_[child.slot].forgotten = child.spec.restart == restart_type::temporary;
        set_open(child, false);
    }

    /// Resumes where it last found one, so that many exits in a row cost one pass in all.
    bool any_significant_runs() noexcept {
        for (std::size_t tried = 0; tried < slots_.size(); ++tried) {
            const cell& child = child_at(significant_hint_);
            if (child.spec.significant && child.open) return true;
            significant_hint_ = (significant_hint_ + 1) % slots_.size();
        }
        return false;
    }

    /// As in OTP, a start that is under way is completed first.
    void shut_down() noexcept {
        ends_once_started_ = state == phase::starting;
        if (!ends_once_started_) end_cleanly();
    }

    std::vector<slot_state> slots_;
    index_set to_stop_;
    index_set to_start_;  // Due and not held, or starting.
    std::size_t significant_hint_ = 0;
    bool ends_once_started_ = false;
};

}  // namespace coppice::detail
