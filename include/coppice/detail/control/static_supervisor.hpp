// A supervisor whose children are fixed by its type.
//
// However events overlap, it keeps two sets of children: those to stop, which it stops in reverse,
// and those to start, which it starts in order once nothing is left to stop. While a long sweep
// updates those sets, its children's exits and its commands wait in line, as in an OTP mailbox.
#pragma once

#include <coppice/detail/base/index_set.hpp>
#include <coppice/detail/control/supervisor_node.hpp>

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>

namespace coppice::detail {

class static_supervisor final : public supervisor_node {
public:
    /// Makes one with room for `count` children. A strategy of the user's own is called here, once
    /// for each position, so that it never runs under the lock.
    static static_supervisor& make(supervisor_node& parent, const child_spec& declared,
                                   const supervisor_spec& options, std::size_t count);

    /// Takes the next child, before anyone else can reach either.
    void add(node& child, std::uint32_t replica) noexcept;

    /// Starts a child that is stopped. `done` completes with the outcome of the start.
    void restart(control_lock& held, node& child, operation& done) noexcept;

    COPPICE_INLINE void terminate(control_lock& held, node& child,
                                  operation& done) noexcept override;
    COPPICE_INLINE void child_started(control_lock& held, node& child) noexcept override;
    COPPICE_INLINE void child_ended(control_lock& held, node& child,
                                    const exit_reason& exit) noexcept override;
    COPPICE_INLINE void backoff_ended(control_lock& held, node& child) noexcept override;
    [[nodiscard]] COPPICE_INLINE node* start_blocker(const shard_lock& held,
                                                     const node& child) noexcept override;
    [[nodiscard]] COPPICE_INLINE node* static_child(std::size_t position) const noexcept override;
    COPPICE_INLINE void place_bookmark(control_lock& held, bookmark& place) noexcept override;
    COPPICE_INLINE node* next_child(control_lock& held, bookmark& place) const noexcept override;
    [[nodiscard]] COPPICE_INLINE bool remembers(const control_lock& held,
                                                const node& child) const noexcept override;
    COPPICE_INLINE void check_invariants(control_lock& held) const noexcept override;

private:
    struct slot {
        node* child = nullptr;        ///< It never changes, so it may be read without the lock.
        std::uint32_t holds = 0;      ///< How many backoffs keep it from starting.
        bool is_due = false;          ///< A start is owed to it, and has not been issued.
        bool is_forgotten = false;    ///< It is a temporary child that has ended.
        bool is_commanded = false;    ///< `restart_child` is starting it.
        bool is_backing_off = false;  ///< It holds back `held_by` itself.
    };

    /// What a sweep does to each child of a range.
    enum class action : std::uint8_t { start, stop, restart, restart_later, release };

    /// All that can throw is made before the base takes its reference to the parent.
    struct parts;

    static_supervisor(supervisor_node& supervisor, const child_spec& declared,
                      const supervisor_spec& options, parts&& made) noexcept;
    [[COPPICE_NOINLINE]] COPPICE_INLINE ~static_supervisor() override;

    void retired(control_lock& /*held*/) noexcept override {}
    COPPICE_INLINE void start_children(control_lock& held) noexcept override;
    COPPICE_INLINE void stop_children(control_lock& held) noexcept override;
    COPPICE_INLINE void pass_down(control_lock& held, bool of_openness) noexcept override;
    COPPICE_INLINE void decide(control_lock& held) noexcept override;
    COPPICE_INLINE bool visit_children(control_lock& held) noexcept override;
    [[nodiscard]] COPPICE_INLINE node* awaited_child(
        const shard_lock& held) const noexcept override;

    [[nodiscard]] bool must_wait_in_line(const shard_lock& held) const noexcept;
    void wait_in_line(control_lock& held, node& child, const exit_reason* exit) noexcept;
    void serve_line(control_lock& held) noexcept;

    [[nodiscard]] bool restarts_alone_at_once(control_lock& held, node& child,
                                              const exit_reason& exit) const noexcept;
    void hear_end(control_lock& held, node& child, const exit_reason& exit) noexcept;
    void obey_terminate(control_lock& held, node& child, operation& done) noexcept;
    void obey_restart(control_lock& held, node& child, operation& done) noexcept;
    void start_failed(control_lock& held, node& child, const exit_reason& exit) noexcept;
    void restart_after(control_lock& held, node& child, const exit_reason& exit) noexcept;
    void release_hold(control_lock& held, node& child) noexcept;
    void leave_down(control_lock& held, node& child) noexcept;
    void set_child_open(control_lock& held, node& child, bool is_open) noexcept;

    void sweep(control_lock& held, action what, child_range range) noexcept;
    void apply(control_lock& held, action what, std::size_t position) noexcept;
    void mark_due(control_lock& held, std::size_t position) noexcept;

    [[nodiscard]] bool is_up(const control_lock& held, const node& child) const noexcept;
    [[nodiscard]] child_range range_of(const node& child) const noexcept;
    [[nodiscard]] child_range held_by(control_lock& held, node& child) const noexcept;

    std::unique_ptr<slot[]> storage_;
    std::span<slot> slots_;                         // It covers the children that have been added.
    std::unique_ptr<child_range[]> custom_ranges_;  // It is null under one of OTP's strategies.
    index_set to_stop_;
    index_set to_start_;  // These are due and not held back, or are starting.
    std::size_t open_significant_ = 0;

    child_range to_sweep_{};
    action sweep_action_ = action::start;
    bool passes_openness_ = false;
    bool ends_once_started_ = false;
    std::size_t next_heir_ = SIZE_MAX;  // This child and those after it have yet to inherit.

    list<node, sibling_tag> unheard_;  // These children have exited, or ended their backoff.
    list<operation, subject_tag> commands_;
};

}  // namespace coppice::detail
