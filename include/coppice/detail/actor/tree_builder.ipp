// Builds a tree, and finds the nodes on a route through it.
#pragma once

#include <coppice/detail/actor/sending.hpp>
#include <coppice/detail/actor/tree_builder.hpp>
#include <coppice/detail/control/dynamic_supervisor.hpp>
#include <coppice/detail/control/static_supervisor.hpp>

namespace coppice::detail {

COPPICE_INLINE node& node_on(node& from, std::span<const route_step> steps,
                             std::size_t which) noexcept {
    node* at = &from;
    for (std::size_t below = nodes_on(steps); const route_step& each : steps) {
        below /= each.count;
        at = downcast<static_supervisor>(*at).static_child(each.first_position + which / below);
        which %= below;
    }
    return *at;
}

COPPICE_INLINE node& ancestor_of(node& from, std::size_t levels) noexcept {
    node* at = &from;
    for (; levels > 0; --levels) at = at->parent;
    return *at;
}

COPPICE_INLINE std::size_t replica_number_of(const node& actor) noexcept {
    const node* at = &actor;
    while (!at->spec.replicated && at->is_static_child()) at = at->parent;
    return at->spec.replicated ? static_cast<std::size_t>(at->number()) : 0;
}

COPPICE_INLINE tree_builder::~tree_builder() {
    if (top_ == nullptr) return;
    for (dismantler unwanted(*top_); !unwanted.is_done();) unwanted.step();
}

COPPICE_INLINE node& tree_builder::build(const outline& top) {
    top_ = &make(top, parent_, 0);
    complete(*top_, top, 0);
    for (const binding& each : bindings_) {
        const std::size_t count = nodes_on(each.steps);
        for (std::size_t which = 0; which < count; ++which) {
            each.bind(actor_cell::of(node_on(*top_, each.steps, which)), each.given);
        }
    }
    return *top_;
}

COPPICE_INLINE errc tree_builder::hand_over(operation& started) noexcept {
    kernel& home = parent_.home;
    control_lock held(home);
    // The linker cannot check a library that is loaded at run time.
    if (home.catches_exceptions() != has_exceptions) [[unlikely]] {
        started.complete(
            held, errc::start_failed,
            "the tree and its runtime were compiled with different exception settings");
        return success;
    }
    const errc refusal =
        downcast<dynamic_supervisor_node>(parent_).adopt(held, *top_, started, calling_actor(home));
    if (refusal == success) top_ = nullptr;
    return refusal;
}

COPPICE_INLINE node& tree_builder::make(const outline& plan, node& parent, std::size_t depth) {
    auto& above = downcast<supervisor_node>(parent);
    if (plan.rules.is_dynamic) {
        return *new dynamic_supervisor_node(above.home, &above, plan.spec, plan.rules);
    }
    if (plan.spec.is_supervisor) {
        const std::size_t count = positions_before(plan.children(), plan.children().size());
        return static_supervisor::make(above, plan.spec, plan.rules, count);
    }
    for (const binding& each : bindings_) {
        if (each.matched == depth) return actor_cell::make(above, plan.spec, *each.vtable);
    }
    return actor_cell::make(above, plan.spec, *plan.vtable);
}

/// `made` is in the tree by now, so it is dismantled with the rest if this throws. The recursion is
/// as deep as the tree's type, and no deeper.
COPPICE_INLINE void tree_builder::complete(node& made, const outline& plan, std::size_t depth) {
    if (plan.spec.backoff.enabled()) made.prepare_cold();
    if (plan.spec.dedicated_thread) actor_cell::of(made).dedicate_thread();
    if (!plan.spec.is_supervisor || plan.rules.is_dynamic) return;
    const std::span<const outline> declared = plan.children();
    for (std::size_t index = 0; index < declared.size(); ++index) {
        for (binding& each : bindings_) {
            if (each.matched == depth && each.steps[depth].declaration == index) ++each.matched;
        }
        for (std::uint32_t replica = 0; replica < declared[index].spec.replicas; ++replica) {
            node& child = make(declared[index], made, depth + 1);
            downcast<static_supervisor>(made).add(child, replica);
            complete(child, declared[index], depth + 1);
        }
        for (binding& each : bindings_) {
            if (each.matched > depth) each.matched = depth;
        }
    }
}

}  // namespace coppice::detail
