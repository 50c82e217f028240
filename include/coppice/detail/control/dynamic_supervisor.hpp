// A supervisor whose children are added while it runs, and start and stop independently.
#pragma once

#include <coppice/detail/control/supervisor_node.hpp>
#include <coppice/error.hpp>

#include <cstddef>
#include <cstdint>

namespace coppice::detail {

/// Its children are listed in the order of their numbers. When it stops or closes, all that it has
/// by then are *doomed*, in one store; its sweep then gets round to each.
///
/// It is paused in place of children that have overfilled a mailbox. Meanwhile new children wait to
/// start, and whoever adds them is held back in turn.
class dynamic_supervisor_node : public supervisor_node {
public:
    dynamic_supervisor_node(kernel& owner, supervisor_node* supervisor, const child_spec& declared,
                            const supervisor_spec& options) noexcept
        : supervisor_node(owner, supervisor, declared, options) {}

    /// Takes over the tree's references to `child`, which starts as soon as this supervisor runs.
    /// `started` completes with the outcome. A refusal is returned, and changes nothing.
    [[nodiscard]] errc adopt(control_lock& held, node& child, operation& started,
                             const node* asker) noexcept;

    /// Whether whoever has just added a child is to be held back.
    [[nodiscard]] bool holds_children(const shard_lock& /*held*/) const noexcept {
        return first_held_ != nullptr;
    }

    /// `starter` completes when the children that it holds are started.
    void hold_starter(control_lock& held, operation& starter) noexcept;

    [[nodiscard]] bool is_paused(const shard_lock& /*held*/) const noexcept {
        return !pauses_.empty();
    }

    /// It starts no new child until `room` completes. Its cold state must exist.
    void pause_until(control_lock& held, operation& room) noexcept;

    COPPICE_INLINE void look_in(control_lock& held) noexcept final;

    /// The child that it holds back, and that `waiting` is held up by in turn; or null.
    [[nodiscard]] node* held_child_awaited_by(const shard_lock& held,
                                              const node& waiting) const noexcept;

    [[nodiscard]] COPPICE_INLINE wait_edge blocker(const shard_lock& held) const noexcept final;
    COPPICE_INLINE void terminate(control_lock& held, node& child, operation& done) noexcept final;
    COPPICE_INLINE void child_ended(control_lock& held, node& child,
                                    const exit_reason& exit) noexcept final;
    COPPICE_INLINE void backoff_ended(control_lock& held, node& child) noexcept final;
    [[nodiscard]] COPPICE_INLINE node* start_blocker(const shard_lock& held,
                                                     const node& child) noexcept final;
    [[nodiscard]] node* static_child(std::size_t /*position*/) const noexcept final {
        return nullptr;
    }
    COPPICE_INLINE void place_bookmark(control_lock& held, bookmark& place) noexcept final;
    COPPICE_INLINE node* next_child(control_lock& held, bookmark& place) const noexcept final;
    [[nodiscard]] bool remembers(const control_lock& /*held*/,
                                 const node& /*child*/) const noexcept final {
        return true;
    }
    COPPICE_INLINE void describe(control_lock& held, node_record& into) const final;
    COPPICE_INLINE void check_invariants(control_lock& held) const noexcept final;

    [[nodiscard]] node* newest_child(const control_lock& /*held*/) const noexcept {
        return children_.back();
    }

    ref<counted> keys;  ///< It is the table of its children's keys, if any, and has its own mutex.

protected:
    [[COPPICE_NOINLINE]] ~dynamic_supervisor_node() override = default;

    /// It takes no more children, for ever.
    void refuse_children(control_lock& /*held*/) noexcept { refuses_children_ = true; }

private:
    COPPICE_INLINE void retired(control_lock& held) noexcept final;
    COPPICE_INLINE void start_children(control_lock& held) noexcept final;
    COPPICE_INLINE void stop_children(control_lock& held) noexcept final;
    COPPICE_INLINE void pass_down(control_lock& held, bool of_openness) noexcept final;
    COPPICE_INLINE void decide(control_lock& held) noexcept final;
    COPPICE_INLINE bool visit_children(control_lock& held) noexcept final;
    [[nodiscard]] COPPICE_INLINE node* awaited_child(const shard_lock& held) const noexcept final;

    [[nodiscard]] bool is_doomed(const node& child) const noexcept {
        return child.number() <= last_doomed_;
    }

    [[nodiscard]] bool is_held(const node& child) const noexcept {
        return first_held_ != nullptr && child.number() >= first_held_->number();
    }

    /// A child that is down for any other cause than its backoff has never been started.
    [[nodiscard]] static bool is_unstarted(const shard_lock& held, const node& child) noexcept {
        return child.status(held).now == phase::down && child.is_on_first_life(held);
    }

    void start_held_children(control_lock& held) noexcept;
    void sweep_from_first(control_lock& held) noexcept;
    void dismiss(control_lock& held, node& child) noexcept;
    void remove(control_lock& held, node& child) noexcept;

    list<node, sibling_tag> children_;
    list<bookmark> bookmarks_;
    list<operation, owner_tag> pauses_;
    list<operation, owner_tag> later_pauses_;  // These came after the children that it holds.
    list<operation, subject_tag> starters_;
    node* first_held_ = nullptr;  // This child and those after it wait for the pauses to end.
    node* next_to_visit_ = nullptr;
    std::size_t count_ = 0;
    std::size_t doomed_count_ = 0;
    std::uint64_t last_added_ = 0;
    std::uint64_t last_doomed_ = 0;
    bool refuses_children_ = false;
};

/// Hands `pauses`, those of a node that has left its tree, to the nearest dynamic supervisor that
/// is still in it. With none they end.
void bequeath_pauses(control_lock& held, node& retired,
                     list<operation, owner_tag>& pauses) noexcept;

}  // namespace coppice::detail
