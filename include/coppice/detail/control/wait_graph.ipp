// The search for cycles, and the choice of the wait that ends one.
#pragma once

#include <coppice/detail/base/attempt.hpp>
#include <coppice/detail/base/text.hpp>
#include <coppice/detail/control/kernel.hpp>
#include <coppice/detail/control/path.hpp>
#include <coppice/detail/control/wait_graph.hpp>

#include <utility>

namespace coppice::detail {

COPPICE_INLINE void wait_graph::mark(control_lock& held, operation& wait) noexcept {
    wait.marked_at_ = marks_ += 2;  // The odd numbers are for `mark_harmless`.
    if (!wait.waiter_->may_be_awaited(held)) return;
    if (wait.abroad(held) != nullptr) return suspect_abroad(held, wait);
    // Most waits are for an actor that itself waits for nothing. If it comes to, that is marked.
    const wait_edge onward = wait.awaited(held).blocker(held);
    if (onward.to == nullptr && onward.via == nullptr) return;
    list<operation, suspect_tag>::remove(wait);
    suspects_.push_back(wait);
    held.queue(*this);
}

COPPICE_INLINE void wait_graph::mark_harmless(const control_lock& held, operation& wait) noexcept {
    wait.marked_at_ = held.marks() + 1;
}

[[COPPICE_NOINLINE]] COPPICE_INLINE void wait_graph::suspect_abroad(control_lock& held,
                                                                    operation& stand_in) noexcept {
    list<operation, suspect_tag>::remove(stand_in);
    abroad_.push_back(stand_in);
    held.queue_upkeep();
}

COPPICE_INLINE void wait_graph::run(control_lock& held) noexcept {
    while (search_.at != nullptr || !suspects_.empty()) {
        if (!held.spend()) {
            held.postpone(*this);
            break;
        }
        if (search_.at == nullptr) {
            // The newest comes first, as its chain often passes through the older ones.
            operation& newest = *suspects_.back();
            list<operation, suspect_tag>::remove(newest);
            search_ = {.at = newest.waiter_, .anchor = newest.waiter_};
        }
        const wait_edge edge = search_.at->blocker(held);
        if (edge.to == nullptr) {
            if (edge.via != nullptr) suspect_abroad(held, *edge.via);
            search_ = {};
        } else if (search_.lap_began == 0) {
            follow_chain(held, edge);
        } else {
            follow_cycle(held, edge);
        }
    }
    pin(held);
}

COPPICE_INLINE void wait_graph::follow_chain(control_lock& /*held*/, wait_edge edge) noexcept {
    // This search finds whatever one from here would.
    if (edge.via != nullptr) list<operation, suspect_tag>::remove(*edge.via);
    search_.at = edge.to;
    ++search_.length;
    if (search_.at == search_.anchor) {
        search_.lap_began = marks_;
    } else if (search_.length == search_.stride) {
        search_ = {.at = edge.to, .anchor = edge.to, .stride = 2 * search_.stride};
    }
}

/// Waits that are older than the lap, and still there when it passes them, all existed at once. A
/// newer one is a suspect itself, so the lap can leave the cycle to that.
[[COPPICE_COLD]] COPPICE_INLINE void wait_graph::follow_cycle(control_lock& held,
                                                              wait_edge edge) noexcept {
    if (edge.via != nullptr && edge.via->marked_at_ > search_.lap_began) {
        search_ = {};
        return;
    }
    if (edge.via != nullptr) weigh(held, *edge.via);
    search_.is_doubtful |= search_.at->guesses(held, edge);
    search_.at = edge.to;
    if (--search_.length > 0) return;
    const search lap = std::exchange(search_, {});
    if (lap.at != lap.anchor || lap.victim == nullptr || lap.victim->done()) return;
    // An ask that someone else may answer is cause enough to release a pause, but no deadlock.
    if (lap.is_doubtful && lap.victim->as_edge(held) != edge_kind::pause) return;
    if (!attempt([&] { lap.victim->break_off(held, {}); }))
        lap.victim->complete(held, errc::deadlock);
}

/// Of the pauses it picks that of the actor with most to do, as its work is what drains the cycle.
/// With no pause it picks the wait that closed the cycle.
[[COPPICE_COLD]] COPPICE_INLINE void wait_graph::weigh(const control_lock& held,
                                                       operation& wait) noexcept {
    const auto weight = [&held](const operation& each) {
        const bool is_pause = !each.done() && each.as_edge(held) == edge_kind::pause;
        return is_pause ? each.waiter_->pressure(held) : -1.0;
    };
    search_.is_doubtful |= wait.as_edge(held) == edge_kind::doubtful;
    const operation* const best = search_.victim;
    if (best == nullptr || weight(wait) > weight(*best) ||
        (weight(wait) >= weight(*best) && wait.marked_at_ > best->marked_at_)) {
        search_.victim = &wait;
    }
}

[[COPPICE_COLD]] COPPICE_INLINE void wait_graph::pin(control_lock& held) noexcept {
    if (search_.at != nullptr) {
        search_.at->revive().detach();
        search_.anchor->revive().detach();
    }
    if (search_.victim != nullptr) search_.victim->retain();
    const search before = std::exchange(pinned_, search_);
    if (before.at != nullptr) {
        before.at->let_go(held);
        before.anchor->let_go(held);
    }
    if (before.victim != nullptr) held.let_go(*before.victim);
}

[[COPPICE_COLD]] COPPICE_INLINE std::string describe_chain(const shard_lock& held,
                                                           const node& first) {
    constexpr int longest = 16;
    std::string text;
    append_short_path(text, first);
    const node* at = first.blocker(held).to;
    for (int length = 1; at != nullptr && length < longest; ++length) {
        append(text, {" -> "});
        append_short_path(text, *at);
        at = at == &first ? nullptr : at->blocker(held).to;
    }
    return text;
}

COPPICE_INLINE bool is_in_unbroken_cycle(const shard_lock& held, const node& origin) noexcept {
    bool has_wait = false;
    bool has_doubt = false;
    bool has_pause = false;
    const node* at = &origin;
    wait_edge edge = origin.blocker(held);
    for (int length = 0; edge.to != nullptr && length < 64; ++length) {
        if (std::exchange(at, edge.to)->guesses(held, edge)) return false;
        const edge_kind kind = edge.via != nullptr ? edge.via->as_edge(held) : edge_kind::none;
        has_wait |= kind != edge_kind::none;
        has_doubt |= kind == edge_kind::doubtful;
        has_pause |= kind == edge_kind::pause;
        if (edge.to == &origin) return has_pause || (has_wait && !has_doubt);
        edge = edge.to->blocker(held);
    }
    return false;
}

}  // namespace coppice::detail
