// The reaper's turns.
#pragma once

#include <coppice/detail/base/downcast.hpp>
#include <coppice/detail/control/kernel.hpp>
#include <coppice/detail/control/reaper.hpp>
#include <coppice/detail/control/supervisor_node.hpp>

#include <utility>

namespace coppice::detail {

/// The node after `at` in a walk of the static tree under `top`, parents first; null at the end.
inline node* next_static_node(const node& top, node& at) noexcept {
    if (at.spec.is_supervisor) {
        if (node* const first = downcast<supervisor_node>(at).static_child(0)) return first;
    }
    for (const node* up = &at; up != &top; up = up->parent) {
        if (node* const sibling = up->parent->static_child(up->position() + 1)) return sibling;
    }
    return nullptr;
}

[[COPPICE_NOINLINE]] COPPICE_INLINE void dismantler::step() noexcept {
    node& at = *next_;
    next_ = next_static_node(*top_, at);
    if (!at.spec.is_supervisor) downcast<leaf_node>(at).release_resources();
    if (&at != top_) at.release();  // This deletes nothing while the top lives.
    if (next_ == nullptr) std::exchange(top_, nullptr)->release();
}

COPPICE_INLINE void reaper::bury(control_lock& held, node& top) noexcept {
    retired_.push_back(top);
    held.call_upkeep();
}

[[COPPICE_NOINLINE]] COPPICE_INLINE void reaper::complete_later(
    control_lock& held, list<operation, subject_tag>& waiting) noexcept {
    if (waiting.empty()) return;
    waiting_.splice_back(waiting);
    held.call_upkeep();
}

COPPICE_INLINE void reaper::take_turn(control_lock& held, thread_context& mine) noexcept {
    if (!is_in_mid_batch(held)) gather_batch(held);
    if (has_things_to_destroy()) {
        held.lend();
        for (int left = shard_lock::slice; left > 0 && has_things_to_destroy(); --left) {
            destroy_one(mine.blocks);
        }
        held.reclaim(mine);
    }
    if (has_things_to_destroy()) return;
    while (!waiting_for_batch_.empty() && held.spend()) waiting_for_batch_.front()->publish(held);
}

/// While chores are under way, a retired subtree may not be closed all the way down. Then it looks
/// at a slice of what is waiting, and takes only what is at rest.
[[COPPICE_COLD, COPPICE_NOINLINE]] COPPICE_INLINE void reaper::gather_batch(
    control_lock& held) noexcept {
    batch_ = std::exchange(held.thrown_away(), {});
    if (!held.has_chores()) {
        retired_in_batch_ = retired_.take_all();
        return waiting_for_batch_.splice_back(waiting_);
    }
    if (held.has_new_chores()) return;
    chain<counted> restless;
    for (int left = shard_lock::slice; left > 0 && !retired_.empty(); --left) {
        counted& top = *retired_.pop_front();
        (downcast<node>(top).is_at_rest(held) ? retired_in_batch_ : restless).push_back(top);
    }
    const bool has_seen_all = retired_.empty();
    while (counted* const top = restless.pop_front()) retired_.push_back(*top);
    for (int left = shard_lock::slice; has_seen_all && left > 0 && !waiting_.empty(); --left) {
        operation& next = *waiting_.pop_front();
        (next.subject->is_at_rest(held) ? waiting_for_batch_ : waiting_).push_back(next);
    }
}

[[COPPICE_NOINLINE]] COPPICE_INLINE void reaper::destroy_one(block_cache& blocks) noexcept {
    if (envelope* const message = batch_.messages.pop_front()) return dispose(*message, blocks);
    if (counted* const object = batch_.unreferenced.pop_front()) return object->destroy();
    if (dismantling_.is_done()) {
        dismantling_ = dismantler(downcast<node>(*retired_in_batch_.pop_front()));
    }
    dismantling_.step();
}

COPPICE_INLINE bool reaper::has_things_to_destroy() const noexcept {
    return !batch_.empty() || !retired_in_batch_.empty() || !dismantling_.is_done();
}

COPPICE_INLINE bool reaper::is_in_mid_batch(const control_lock& /*held*/) const noexcept {
    return has_things_to_destroy() || !waiting_for_batch_.empty();
}

COPPICE_INLINE bool reaper::has_next_batch(const control_lock& held) const noexcept {
    return !held.thrown_away().empty() || !retired_.empty() || !waiting_.empty();
}

}  // namespace coppice::detail
