// What static and dynamic supervisors share: the window, backoff, giving up, and their own end.
//
// A supervisor runs no users' code, so it takes no turns: it is a state machine under the control
// lock, which is why nothing that a child does can block it. It has two chores. Its *step* makes
// one decision, such as which child starts next. Its *sweep* visits its children, in slices.
#pragma once

#include <coppice/detail/base/restart_window.hpp>
#include <coppice/detail/control/chore.hpp>
#include <coppice/detail/control/node.hpp>
#include <coppice/detail/control/restart_rules.hpp>
#include <coppice/error.hpp>

#include <cstddef>
#include <cstdint>
#include <string>

namespace coppice::detail {

/// A place among a supervisor's children that stays valid while the lock is let go.
struct bookmark : link<bookmark> {
    node* next = nullptr;    ///< Null at the end.
    std::uint64_t last = 0;  ///< Dynamic children with later numbers came after it was placed.
};

class tree_drain;
struct drain_tag;

class supervisor_node : public node, public link<drain_tag> {
public:
    COPPICE_INLINE void start(control_lock& held) noexcept final;
    COPPICE_INLINE void stop(control_lock& held, bool for_good) noexcept final;
    COPPICE_INLINE void crash(control_lock& held, std::string_view why) noexcept final;
    [[nodiscard]] COPPICE_INLINE wait_edge blocker(const shard_lock& held) const noexcept override;
    void mark_wait(control_lock& held) noexcept final { queue_step(held); }
    COPPICE_INLINE void wait_ended(shard_lock& held, operation& wait) noexcept final;
    [[nodiscard]] double pressure(const shard_lock& /*held*/) const noexcept final { return 0; }
    COPPICE_INLINE void describe(control_lock& held, node_record& into) const override;

    // What its children tell it and ask of it.

    COPPICE_INLINE virtual void child_started(control_lock& held, node& child) noexcept;
    virtual void child_ended(control_lock& held, node& child, const exit_reason& exit) noexcept = 0;
    virtual void backoff_ended(control_lock& held, node& child) noexcept = 0;

    /// What must happen before `child`, which is down and open, can start.
    [[nodiscard]] virtual node* start_blocker(const shard_lock& held,
                                              const node& child) noexcept = 0;

    /// A thread has been blocked for a while on the start of a child.
    virtual void look_in(control_lock& /*held*/) noexcept {}

    /// A child has begun or ceased to hold up a drain.
    void count_busy_child(control_lock& held, bool is_busy) noexcept;

    /// A child, or something below it, has begun or finished work that takes more than a slice.
    void count_unsettled_child(control_lock& held, bool is_unsettled) noexcept;

    /// Messages for a child, or for something below it, were lost during a drain.
    void count_lost(control_lock& held, std::uint64_t count) noexcept;

    /// Whether a drain is stopping it.
    [[nodiscard]] bool is_finishing(const shard_lock& /*held*/) const noexcept {
        return finishing_ != nullptr;
    }

    // Commands.

    /// Stops `child` without a restart. `done` completes when it is down. The child's cold state
    /// must exist.
    virtual void terminate(control_lock& held, node& child, operation& done) noexcept = 0;

    /// A drain of this supervisor begins, moves on to seal its tree, or is over.
    void begin_drain(control_lock& held) noexcept;
    void seal(control_lock& held) noexcept;
    void end_drain(control_lock& held) noexcept;

    /// Its next stop is the end of `drain`, or with null it is not.
    void set_finishing(control_lock& held, tree_drain* drain) noexcept;

    /// If a drain is pacing its stop, that drain waits for no more work, and fails with `why`.
    void cut_drain_short(control_lock& held, errc why) noexcept;

    /// The drain that it was waiting for lets it stop its next child.
    void get_leave(control_lock& held) noexcept;

    [[nodiscard]] bool has_busy_children(const control_lock& /*held*/) const noexcept {
        return busy_children_ > 0;
    }
    [[nodiscard]] std::uint64_t lost(const control_lock& /*held*/) const noexcept { return lost_; }
    [[nodiscard]] drain_stage own_drain(const control_lock& /*held*/) const noexcept {
        return own_drain_;
    }

    // Its children.

    /// Null past the last, and for a dynamic supervisor. It needs no lock.
    [[nodiscard]] virtual node* static_child(std::size_t position) const noexcept = 0;

    /// Puts `place` before its first child. Its owner unlinks it, under the lock, when it is done.
    virtual void place_bookmark(control_lock& held, bookmark& place) noexcept = 0;

    /// Returns the child at `place`, or null at the end, and moves `place` past it.
    virtual node* next_child(control_lock& held, bookmark& place) const noexcept = 0;

    /// Whether `which_children` lists it.
    [[nodiscard]] virtual bool remembers(const control_lock& held,
                                         const node& child) const noexcept = 0;

    /// Whether all below it have heard of every change to its status, and have no chores left.
    [[nodiscard]] bool is_settled(const shard_lock& held) const noexcept {
        return !is_sweeping_ && unsettled_children_ == 0 && !has_chores(held);
    }

    /// Why its last instance ended, or this one is ending.
    [[nodiscard]] const exit_reason& reason(const shard_lock& /*held*/) const noexcept {
        return reason_;
    }

    const supervisor_spec& rules;

    /// Null unless a number below it is overridden. It is set before anyone else can reach it.
    ref<counted> tuning;

protected:
    supervisor_node(kernel& owner, supervisor_node* supervisor, const child_spec& declared,
                    const supervisor_spec& options) noexcept
        : node(owner, supervisor, declared), rules(options) {}
    [[COPPICE_NOINLINE]] ~supervisor_node() override = default;

    virtual void start_children(control_lock& held) noexcept = 0;

    /// It is called again if the stop becomes one for good.
    virtual void stop_children(control_lock& held) noexcept = 0;

    /// Has the children inherit its status, and with `of_openness` open or close as it has.
    virtual void pass_down(control_lock& held, bool of_openness) noexcept = 0;

    /// Makes the next decision. It is settled.
    virtual void decide(control_lock& held) noexcept = 0;

    /// Visits the children that are due a visit. Returns false if the slice ran out first.
    virtual bool visit_children(control_lock& held) noexcept = 0;

    /// The child whose start or stop it is waiting for, if any. There is none while its next
    /// decision is put off.
    [[nodiscard]] virtual node* awaited_child(const shard_lock& held) const noexcept = 0;

    /// Takes a step: from the queue of chores, or at once.
    void queue_step(control_lock& held) noexcept;
    void step(control_lock& held) noexcept;

    /// Calls `visit_children` until it is done: at once, or from the queue of chores.
    void sweep_now(control_lock& held) noexcept;
    void queue_sweep(control_lock& held) noexcept;
    [[nodiscard]] bool is_sweeping(const shard_lock& /*held*/) const noexcept {
        return is_sweeping_;
    }

    /// Pays for a restart of `child`, from the window or by arming its backoff. If it cannot, the
    /// supervisor gives up.
    [[nodiscard]] bool charge(control_lock& held, node& child, const exit_reason& exit) noexcept;

    /// Whether the end of `child`, by itself and with no restart due, ends this supervisor.
    [[nodiscard]] bool ends_with(const node& child, bool another_significant_runs) const noexcept {
        return child.spec.significant &&
               (rules.auto_shutdown == shutdown_rule::any_significant || !another_significant_runs);
    }

    void end_cleanly(control_lock& held) noexcept;

    /// Its last child is down, so it is too.
    void end(control_lock& held) noexcept;

    /// In a drain, a child is stopped only when the whole tree has handled what earlier stop hooks
    /// sent. If that is not yet, `get_leave` follows.
    [[nodiscard]] bool may_stop(control_lock& held, const node& child) noexcept {
        return finishing_ == nullptr || has_leave_to_stop(held, child);
    }

    /// Its own start fails because that of `child` has.
    void fail_start(control_lock& held, const node& child, const exit_reason& exit) noexcept;

    /// Whether it is stopping, and no restart follows.
    [[nodiscard]] bool stops_for_good(const control_lock& held) const noexcept;

    [[nodiscard]] COPPICE_INLINE bool is_idle(const shard_lock& held) const noexcept final;

private:
    [[nodiscard]] time_point time_of_restart() const noexcept;
    /// One of its two chores.
    template <void (supervisor_node::*Work)(control_lock&) noexcept>
    struct own_chore final : chore {
        explicit own_chore(supervisor_node& of) noexcept : owner(of) {}
        void run(control_lock& held) noexcept override { (owner.*Work)(held); }
        supervisor_node& owner;
    };

    COPPICE_INLINE void overdue(control_lock& held) noexcept final;
    COPPICE_INLINE void status_changed(control_lock& held, bool of_openness) noexcept final;
    void chores_ended(control_lock& held) noexcept final { queue_step(held); }
    [[nodiscard]] COPPICE_INLINE cold_state* make_cold() final;

    [[nodiscard]] bool has_leave_to_stop(control_lock& held, const node& child) noexcept;
    void report_to_drain(control_lock& held) noexcept;
    void resume_sweep(control_lock& held) noexcept;
    void end_by_itself(control_lock& held) noexcept;
    void begin_stop(control_lock& held, bool for_good) noexcept;
    bool back_off(control_lock& held, node& child) noexcept;
    void give_up(control_lock& held, node& child, const exit_reason& exit) noexcept;

    own_chore<&supervisor_node::step> step_{*this};
    own_chore<&supervisor_node::resume_sweep> sweep_{*this};
    exit_reason reason_;
    restart_window window_;
    tree_drain* finishing_ = nullptr;  // It has a reference to this.
    std::uint64_t lost_ = 0;
    std::uint64_t lost_and_reported_ = 0;
    std::uint32_t busy_children_ = 0;
    std::uint32_t unsettled_children_ = 0;
    std::uint32_t drains_ = 0;
    drain_stage own_drain_ = drain_stage::none;
    bool has_leave_ = false;
    bool is_for_good_ = false;
    bool is_sweeping_ = false;
    bool is_counted_unsettled_ = false;  // Its parent waits for it to settle.
};

}  // namespace coppice::detail
