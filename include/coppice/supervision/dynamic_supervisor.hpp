// A supervisor whose children are added while it runs, and start and stop independently.
#pragma once

#include <coppice/supervision/supervisor_cell.hpp>

#include <cstddef>
#include <cstdint>

namespace coppice::detail {

class dynamic_supervisor_cell : public supervisor_cell {
public:
    using supervisor_cell::supervisor_cell;

    /// Takes over the tree's references to `child`, which starts as soon as this supervisor runs.
    /// `started` completes with the outcome. A refusal is returned, and changes nothing.
    [[nodiscard]] errc adopt(cell& child, operation& started, const cell* asker) noexcept {
        if (!open || (state == phase::stopping && for_good_)) return errc::not_running;
        if (draining && (asker == nullptr || !asker->draining)) return errc::stopping;
        if (count_ - doomed_ >= rules.max_children) return errc::too_many_children;
        ++count_;
        child.number = ++added_;
        children_.push_back(child);
        if (draining) set_draining(child, true);
        watch(child, started);
        if (state == phase::running) child.start();
        return success;
    }

    void terminate(cell& child, operation& done) noexcept final {
        if (child.retired) return done.complete(errc::not_found);
        watch(child, done);
        dismiss(child);
    }

    void take_step() noexcept final {
        if (state == phase::stopping)
            return doomed_ == 0 ? announce_end(*this, reason) : break_cycles(*this);
        if (state != phase::starting) return;
        announce_start(*this);
        children_.for_each([](cell& child) { child.start(); });
    }

    void child_ended(cell& child, const exit_reason& exit) noexcept final {
        if (child.dismissed) {
            if (state == phase::stopping && --doomed_ == 0) home.queue_step(*this);
            return remove(child);
        }
        const bool is_retried = !child.first_start || child.spec.retry_first_start;
        if (exit == exit_kind::declined || (!child.has_started && !is_retried))
            return remove(child);
        if (is_due_restart(child.spec.restart, exit.kind)) {
            if (charge(child, exit) && !child.spec.backoff.enabled()) child.start();
            return;
        }
        const bool ends = ends_with(child, [this] { return count_ > 1; });
        // For a monitor that is set just too late, as one that follows `start_child` may be.
        child.final_exit = exit.kind;
        child.keep_last_words(exit.text);
        remove(child);
        if (ends) end_cleanly();
    }

    void backoff_ended(cell& child) noexcept final { child.start(); }

    void gate_changed() noexcept final {
        if (!open) children_.for_each([this](cell& waiting) { remove(waiting); });
    }

    void waits_for(wait_edges& edges) const final {
        if (state == phase::down && open) parent->start_waits_for(*this, edges);
        if (state != phase::stopping) return;
        children_.for_each([&edges](cell& child) {
            if (child.dismissed) edges.add(child, nullptr);
        });
    }

    void start_waits_for(const cell& /*child*/, wait_edges& edges) final {
        if (state != phase::running) edges.add(*this, nullptr);
    }

private:
    void start_children() noexcept final {}

    void stop_children() noexcept final {
        doomed_ = 0;
        children_.for_each([this](cell& child) {
            doomed_ += child.state != phase::down ? 1 : 0;
            dismiss(child);
        });
    }

    void dismiss(cell& child) noexcept {
        if (child.state == phase::down) return remove(child);
        child.dismissed = true;
        child.stop(true);
    }

    void remove(cell& child) noexcept {
        list<cell, sibling_tag>::remove(child);
        --count_;
        retire(child);
    }

    std::size_t count_ = 0;
    std::size_t doomed_ = 0;  // While it stops: the children that it still waits for.
    std::uint64_t added_ = 0;
};

}  // namespace coppice::detail
