// How the pressure on a node outlives it.
#pragma once

#include <coppice/detail/base/downcast.hpp>
#include <coppice/detail/control/dynamic_supervisor.hpp>
#include <coppice/detail/control/mass_completion.hpp>

namespace coppice::detail {

COPPICE_INLINE void dynamic_supervisor_node::pause_until(control_lock& held,
                                                         operation& room) noexcept {
    list<operation, owner_tag>::remove(room);
    (holds_children(held) ? later_pauses_ : pauses_).push_back(room);
    room.set_waiter(held, *this);
    room.hold(held);
    queue_step(held);
}

[[COPPICE_COLD]] COPPICE_INLINE node* dynamic_supervisor_node::held_child_awaited_by(
    const shard_lock& held, const node& waiting) const noexcept {
    node* at = waiting.blocker(held).to;
    for (int left = shard_lock::slice; left > 0 && at != nullptr && at != this; --left) {
        if (at->parent == this && is_held(*at) && is_unstarted(held, *at)) return at;
        at = at->blocker(held).to;
    }
    return nullptr;
}

/// The runtime's own supervisor inherits nothing, as its trees are unrelated.
[[COPPICE_COLD]] inline void bequeath(shard_lock& held, operation& pause,
                                      const exit_reason& /*reason*/) noexcept {
    supervisor_node* heir = pause.waiter(held)->parent;
    while (heir->status(held).is_retired) heir = heir->parent;
    if (heir->parent == nullptr || !attempt([&] { heir->cold(held); }))
        return pause.complete(held, success);
    downcast<dynamic_supervisor_node>(*heir).pause_until(with_control(held), pause);
}

COPPICE_INLINE void bequeath_pauses(control_lock& held, node& retired,
                                    list<operation, owner_tag>& pauses) noexcept {
    complete_all(held, retired, pauses, &bequeath);
}

}  // namespace coppice::detail
