// What faults can do to a tree, worked out from its outline with the supervisors' own rules.
//
// A fault is an actor's crash or failed restart. There may be any number, at any time, so every
// finite intensity can be exceeded. A supervisor ends only by giving up or by `auto_shutdown`,
// which are both clean exits.
#pragma once

#include <coppice/detail/typed/outline.hpp>

#include <algorithm>
#include <cstddef>
#include <span>

namespace coppice::detail::faults {

constexpr bool can_end(const outline& node) noexcept;
constexpr bool can_give_up(const outline& supervisor) noexcept;

/// One declaration, seen from its supervisor.
struct member {
    const outline* parent;
    const outline* node;
    child_range own;    ///< The positions of its replicas.
    std::size_t count;  ///< The positions under its supervisor.

    [[nodiscard]] constexpr const child_spec& spec() const noexcept { return node->spec; }
    [[nodiscard]] constexpr bool is_temporary() const noexcept {
        return spec().restart == restart_type::temporary;
    }

    /// Whether the end that faults bring it to is followed by a restart.
    [[nodiscard]] constexpr bool is_restarted() const noexcept {
        return is_due_restart(spec().restart,
                              spec().is_supervisor ? exit_kind::gave_up : exit_kind::crashed);
    }

    /// Whether enough of its restarts make its supervisor give up. Each key has a window of its
    /// own.
    [[nodiscard]] constexpr bool is_charged() const noexcept {
        return !spec().is_keyed && (!spec().backoff.enabled() || spec().backoff.give_up_after != 0);
    }

    /// Whether its supervisor allows it even one.
    [[nodiscard]] constexpr bool gets_a_restart() const noexcept {
        if (spec().is_keyed) return true;
        return spec().backoff.enabled() ? spec().backoff.give_up_after != 1
                                        : parent->rules.max_restarts > 0;
    }

    /// All that a restart of any of its replicas stops, and whether that is ever more than the one.
    [[nodiscard]] constexpr std::pair<child_range, bool> reach() const noexcept {
        child_range all = own;
        bool takes_others = false;
        const std::size_t stride =
            parent->rules.is_built_in ? std::max<std::size_t>(own.last - own.first - 1, 1) : 1;
        for (std::size_t at = own.first; at < own.last; at += stride) {
            const child_range one = restart_range(parent->rules, at, count);
            all = {std::min(all.first, one.first), std::max(all.last, one.last)};
            takes_others |= one.last - one.first > 1;
        }
        return {all, takes_others};
    }

    [[nodiscard]] constexpr bool is_in(child_range range) const noexcept {
        return own.first < range.last && range.first < own.last;
    }
};

template <class Test>
constexpr bool any_member(const outline& supervisor, Test test) noexcept {
    const std::span<const outline> declared = supervisor.children();
    member each{&supervisor, nullptr, {0, 0}, positions_before(declared, declared.size())};
    for (const outline& node : declared) {
        each.node = &node;
        each.own = {each.own.last, each.own.last + node.spec.replicas};
        if (test(each)) return true;
    }
    return false;
}

constexpr member member_at(const outline& supervisor, std::size_t declaration) noexcept {
    member found{};
    any_member(supervisor, [&](const member& each) {
        found = each;
        return declaration-- == 0;
    });
    return found;
}

constexpr bool causes_restarts(const member& child) noexcept {
    return child.is_restarted() && can_end(*child.node);
}

constexpr bool can_fail_to_start(const outline& node) noexcept {
    if (!node.spec.is_supervisor) return true;
    if (node.rules.is_dynamic) return false;
    return any_member(node, [](const member& child) {
        return (!child.spec().retry_first_start || child.is_charged()) &&
               can_fail_to_start(*child.node);
    });
}

/// Whether `test` holds for any child that faults can have restarted on its own account: one that
/// ends, or one that is restarted with it and then fails to start. `test` also gets all that those
/// stop.
template <class Test>
constexpr bool any_restart(const outline& supervisor, bool only_if_allowed, Test test) noexcept {
    std::size_t covered = 0;
    return any_member(supervisor, [&](const member& first) {
        if (first.own.first < covered || !causes_restarts(first)) return false;
        if (only_if_allowed && !first.gets_a_restart()) return false;
        child_range stopped = first.reach().first;
        bool grows = first.reach().second;
        if (test(first, stopped)) return true;
        while (std::exchange(grows, false)) {
            const bool found = any_member(supervisor, [&](const member& next) {
                if (!next.is_in(stopped) || next.is_temporary()) return false;
                if (only_if_allowed && !next.gets_a_restart()) return false;
                if (!can_fail_to_start(*next.node) && !causes_restarts(next)) return false;
                const child_range more = next.reach().first;
                grows |= more.first < stopped.first || more.last > stopped.last;
                stopped = {std::min(stopped.first, more.first), std::max(stopped.last, more.last)};
                return test(next, stopped);
            });
            if (found) return true;
        }
        covered = stopped.last;
        return false;
    });
}

/// Whether a sibling's restart can stop it, with the supervisor running on and `spared` too.
constexpr bool can_be_stopped_with_a_sibling(const member& child,
                                             child_range spared = {}) noexcept {
    return any_restart(*child.parent, true, [&](const member& cause, child_range stopped) {
        const bool spares = spared.first < stopped.first || spared.last > stopped.last;
        return cause.node != child.node && child.is_in(stopped) && (spares || spared.last == 0);
    });
}

constexpr bool can_end_for_good(const member& child) noexcept {
    return !child.is_restarted() && can_end(*child.node);
}

constexpr bool can_give_up(const outline& supervisor) noexcept {
    return any_restart(supervisor, false, [](const member& cause, child_range /*stopped*/) {
        return cause.is_charged();
    });
}

constexpr bool can_shut_down(const outline& supervisor) noexcept {
    return any_member(supervisor, [&supervisor](const member& last) {
        if (!last.spec().significant || !can_end_for_good(last)) return false;
        if (supervisor.rules.auto_shutdown == shutdown_rule::any_significant) return true;
        return !any_member(supervisor, [&last](const member& other) {
            return other.spec().significant && !can_end_for_good(other) &&
                   !(other.is_temporary() && can_be_stopped_with_a_sibling(other, last.own));
        });
    });
}

/// Whether faults at or below it can end it.
constexpr bool can_end(const outline& node) noexcept {
    return !node.spec.is_supervisor || can_give_up(node) || can_shut_down(node);
}

/// For a significant child that has ended for good: whether its supervisor must or may follow.
constexpr bool ends_its_supervisor(const member& child, bool must) noexcept {
    if (!child.spec().significant) return false;
    if (child.parent->rules.auto_shutdown == shutdown_rule::any_significant) return true;
    if (must && (child.parent->rules.is_dynamic || child.spec().replicas > 1)) return false;
    return !any_member(*child.parent, [&child](const member& other) {
        return other.spec().significant && other.node != child.node;
    });
}

/// `path` holds the members from the root's child down. Returns how many of them lead to the top of
/// all that faults at or below the last can stop.
constexpr std::size_t blast_depth(std::span<const member> path) noexcept {
    std::size_t depth = path.size();
    bool ends = !path.empty() && can_end(*path.back().node);
    for (std::size_t level = path.size(); ends && level-- > 0;) {
        const member& child = path[level];
        ends = child.is_restarted() ? child.is_charged() : ends_its_supervisor(child, false);
        if (ends || (child.is_restarted() && child.reach().second)) depth = level;
    }
    return depth;
}

/// Whether the root can outlive one end of the last of `path`.
constexpr bool root_outlives(std::span<const member> path) noexcept {
    return std::any_of(path.begin(), path.end(), [](const member& child) {
        return child.is_restarted() ? child.gets_a_restart() : !ends_its_supervisor(child, true);
    });
}

constexpr bool can_be_stranded(std::span<const member> path) noexcept {
    // A dynamic child does not come back if anything above it is so much as restarted.
    std::size_t above_dynamic = 0;
    for (std::size_t level = 0; level < path.size(); ++level) {
        if (path[level].parent->rules.is_dynamic) above_dynamic = level;
    }
    for (std::size_t level = 0; level < path.size(); ++level) {
        const member& node = path[level];
        const bool loses_child = level < above_dynamic;
        if (can_end_for_good(node) && !ends_its_supervisor(node, true)) return true;
        if ((loses_child || node.is_temporary()) && can_be_stopped_with_a_sibling(node))
            return true;
        if (loses_child && can_end(*node.node) && root_outlives(path.first(level + 1))) return true;
    }
    return false;
}

}  // namespace coppice::detail::faults
