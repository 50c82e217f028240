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

COPPICE_BODY void dismantler::step() noexcept {
    node& at = *next_;
    next_ = next_static_node(*top_, at);
    if (!at.spec.is_supervisor) downcast<leaf_node>(at).release_resources();
    if (&at != top_) at.release();  // This deletes nothing while the top lives.
    if (next_ == nullptr) std::exchange(top_, nullptr)->release();
}

COPPICE_BODY void reaper::bury(control_lock& held, node& top) noexcept {
    retired_.push_back(top);
    held.call_upkeep();
}

COPPICE_BODY void reaper::complete_later(control_lock& held,
                                         list<operation, subject_tag>& waiting) noexcept {
    if (waiting.empty()) return;
    waiting_.splice_back(waiting);
    held.call_upkeep();
}

COPPICE_BODY void reaper::take_turn(control_lock& held, thread_context& mine) noexcept {
    if (!is_in_mid_batch(held)) {
        batch_ = std::exchange(held.thrown_away(), {});
        // Until the chores are done, a retired subtree may not be closed all the way down.
        if (held.is_settled()) {
            retired_in_batch_ = retired_.take_all();
            waiting_for_batch_.splice_back(waiting_);
        }
    }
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

COPPICE_BODY void reaper::destroy_one(block_cache& blocks) noexcept {
    if (envelope* const message = batch_.messages.pop_front()) return dispose(*message, blocks);
    if (counted* const object = batch_.unreferenced.pop_front()) return object->destroy();
    if (dismantling_.is_done()) {
        dismantling_ = dismantler(downcast<node>(*retired_in_batch_.pop_front()));
    }
    dismantling_.step();
}

COPPICE_BODY bool reaper::has_things_to_destroy() const noexcept {
    return !batch_.empty() || !retired_in_batch_.empty() || !dismantling_.is_done();
}

COPPICE_BODY bool reaper::is_in_mid_batch(const control_lock& /*held*/) const noexcept {
    return has_things_to_destroy() || !waiting_for_batch_.empty();
}

COPPICE_BODY bool reaper::has_next_batch(const control_lock& held) const noexcept {
    return !held.thrown_away().empty() || !retired_.empty() || !waiting_.empty();
}

}  // namespace coppice::detail
