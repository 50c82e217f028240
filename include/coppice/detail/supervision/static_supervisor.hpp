// A supervisor whose children are fixed by its type.
//
// However events overlap, it keeps two sets of children: those to stop, which it stops in reverse,
// and those to start, which it starts in order once nothing is left to stop.
#pragma once

#include <coppice/detail/supervision/index_set.hpp>
#include <coppice/detail/supervision/supervisor_node.hpp>

#include <cstddef>
#include <cstdint>
#include <memory>

namespace coppice::detail {

class static_supervisor final : public supervisor_node {
public:
    /// It has room for `count` children. A strategy of the user's own is called here, once for each
    /// position, so that it never runs under a lock.
    static_supervisor(worker* me, parent_node& supervisor, const child_spec& declared,
                      const supervisor_spec& options, std::size_t count);

    /// Takes the next child, before anyone else can reach either.
    void add(node& child, std::uint32_t replica) noexcept;

    /// Starts a child that is stopped. It is a command like `terminate`.
    [[nodiscard]] bool restart(todo& after, node& child, watch& done) noexcept;

    [[nodiscard]] COPPICE_INLINE bool terminate(todo& after, node& child,
                                                watch* done) noexcept override;
    COPPICE_INLINE void child_started(todo& after, node& child) noexcept override;
    COPPICE_INLINE void child_ended(todo& after, node& child,
                                    const exit_reason& exit) noexcept override;
    [[nodiscard]] COPPICE_INLINE bool child_settled(todo& after, node& child) noexcept override;
    COPPICE_INLINE void backoff_ended(todo& after, node& child) noexcept override;
    [[nodiscard]] COPPICE_INLINE ref<node> start_blocker(worker* me,
                                                         const node& child) noexcept override;
    [[nodiscard]] COPPICE_INLINE bool count_reference(worker* me, int change) noexcept override;
    void look_in(worker* /*me*/, operation& /*wait*/) noexcept override {}

    [[nodiscard]] node* static_child(std::size_t position) const noexcept override {
        return position < size_ ? slots_[position].child : nullptr;
    }

    /// Whether `which_children` lists it. Its lock guards this.
    [[nodiscard]] bool remembers(const node& child) const noexcept {
        return !slots_[child.position()].is_forgotten;
    }

private:
    struct slot {
        node* child = nullptr;        ///< It never changes, so it may be read without the lock.
        std::uint32_t holds = 0;      ///< How many backoffs keep it from starting.
        bool is_due = false;          ///< A start is owed to it, and has not been issued.
        bool is_forgotten = false;    ///< It is a temporary child that has ended.
        bool is_commanded = false;    ///< `restart_child` is starting it.
        bool is_backing_off = false;  ///< It holds back `held_by` itself.
    };

    COPPICE_INLINE void erase(worker* me) noexcept override;
    COPPICE_INLINE void start_children(todo& after) noexcept override;
    COPPICE_INLINE void stop_children(todo& after) noexcept override;
    COPPICE_INLINE void pass_down(todo& after, bool of_openness) noexcept override;
    COPPICE_INLINE bool sweep(todo& after) noexcept override;
    COPPICE_INLINE void decide(todo& after) noexcept override;
    [[nodiscard]] COPPICE_INLINE ref<node> awaited_child(worker* me) noexcept override;

    void decide_if_settled(todo& after) noexcept;
    void go_on_waiting(todo& after, node& child) noexcept;
    void hear_end(todo& after, node& child, const exit_reason& exit) noexcept;
    void restart_after(todo& after, node& child, const exit_reason& exit) noexcept;
    void mark_due(todo& after, child_range range) noexcept;
    void release_hold(node& child) noexcept;
    void leave_down(todo& after, node& child) noexcept;
    void set_child_open(todo& after, node& child, bool is_open) noexcept;
    static void forget_backoff(worker* me, node& child) noexcept;

    [[nodiscard]] node* current_child() const noexcept;
    [[nodiscard]] child_range range_of(const node& child) const noexcept;
    [[nodiscard]] child_range held_by(const node& child) const noexcept;

    index_set to_stop_;
    index_set to_start_;  // These are due and not held back, or are starting.
    std::unique_ptr<child_range[]> custom_ranges_;  // It is null under one of OTP's strategies.
    slot* slots_ = nullptr;                         // They lie in one block.
    std::uint32_t size_ = 0;
    const std::uint32_t capacity_;
    std::uint32_t open_significant_ = 0;
    std::uint32_t next_to_sweep_ = 0;
    bool passes_openness_ = false;
    bool ends_once_started_ = false;
};

}  // namespace coppice::detail
