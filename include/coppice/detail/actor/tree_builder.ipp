// Builds a tree, and finds the nodes on a route through it.
#pragma once

#include <coppice/detail/actor/caller.hpp>
#include <coppice/detail/actor/tree_builder.hpp>
#include <coppice/detail/actor/tuning.hpp>
#include <coppice/detail/base/text.hpp>
#include <coppice/detail/control/dynamic_supervisor.hpp>
#include <coppice/detail/control/static_supervisor.hpp>

#include <system_error>

namespace coppice::detail {

inline const tuned_level* tuning_of(const node& supervisor) noexcept {
    return static_cast<const tuned_level*>(
        downcast<const supervisor_node>(supervisor).tuning.get());
}

/// `declared` as it is below this supervisor, whose replicas may be overridden.
inline route_step step_below(const node& supervisor, route_step declared) noexcept {
    if (const tuned_level* const level = tuning_of(supervisor)) [[unlikely]] {
        declared.first_position = positions_before(level->children, declared.declaration);
        declared.count = level->children[declared.declaration].spec.replicas;
    }
    return declared;
}

[[COPPICE_NOINLINE]] COPPICE_INLINE std::size_t count_on(
    const node& from, std::span<const route_step> steps) noexcept {
    std::size_t count = 1;
    const node* at = &from;
    for (const route_step& each : steps) {
        const route_step step = step_below(*at, each);
        count *= step.count;
        at = downcast<const supervisor_node>(*at).static_child(step.first_position);
    }
    return count;
}

[[COPPICE_NOINLINE]] COPPICE_INLINE node& node_on(node& from, std::span<const route_step> steps,
                                                  std::size_t which) noexcept {
    node* at = &from;
    for (std::size_t below = count_on(from, steps); const route_step& each : steps) {
        const route_step step = step_below(*at, each);
        below /= step.count;
        at = downcast<static_supervisor>(*at).static_child(step.first_position + which / below);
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

/// It holds back whoever adds children to a supervisor that is paused.
class starter_wait final : public operation {
public:
    starter_wait(node& supervisor, bool is_pause) noexcept
        : operation(supervisor, need::room), is_pause_(is_pause) {}

    [[nodiscard]] edge_kind as_edge(const shard_lock& /*held*/) const noexcept override {
        return is_pause_ ? edge_kind::pause : edge_kind::certain;
    }
    void break_off(control_lock& held, std::string_view /*chain*/) override {
        complete(held, success);
    }
    void look_in(control_lock& held) noexcept override {
        downcast<supervisor_node>(*subject).look_in(held);
    }

private:
    bool is_pause_;
};

/// Short of memory, the caller goes on.
[[COPPICE_NOINLINE, COPPICE_COLD]] inline void hold_back_starter(
    dynamic_supervisor_node& parent) noexcept {
    attempt([&] {
        const caller starter(parent.home);
        const ref<operation> wait = make_ref<starter_wait>(parent, starter.actor() != nullptr);
        bool blocks = false;
        {
            control_lock held(parent.home);
            blocks = starter.blocks(held, 0);
            if (!parent.holds_children(held) || (!blocks && starter.actor() == nullptr)) return;
            parent.hold_starter(held, *wait);
        }
        blocks ? static_cast<void>(starter.block(*wait, nullptr)) : starter.pause(*wait);
    });
}

COPPICE_INLINE tree_builder::~tree_builder() {
    if (top_ == nullptr) return;
    for (dismantler unwanted(*top_); !unwanted.is_done();) unwanted.step();
}

COPPICE_INLINE node& tree_builder::build(const outline& declared) {
    const tuned_level* const level = tuning_of(parent_);
    const outline& top = level != nullptr ? level->children.front() : declared;
    top_ = &make(top, parent_, 0);
    complete(*top_, top, 0);
    for (const binding& each : bindings_) {
        if (each.steps.empty()) {
            each.bind(actor_cell::of(*top_), each.given);
            continue;
        }
        const std::size_t count = count_on(*top_, each.steps);
        if (count > 1 && each.is_for_one) [[unlikely]] {
            refusal_ = errc::invalid_override;
            append(failure_, {node_on(*top_, each.steps, 0).spec.name,
                              ": its arguments cannot be copied for more replicas"});
            break;
        }
        for (std::size_t which = 0; which < count; ++which) {
            each.bind(actor_cell::of(node_on(*top_, each.steps, which)), each.given);
        }
    }
    return *top_;
}

COPPICE_INLINE errc tree_builder::hand_over(operation& started, bool refuses_if_paused) noexcept {
    auto& parent = downcast<dynamic_supervisor_node>(parent_);
    std::string_view failure = failure_;
    // The linker cannot check a library that is loaded at run time.
    if (parent.home.catches_exceptions() != has_exceptions) {
        failure = "the tree and its runtime were compiled with different exception settings";
    }
    // In a burst of starts whose outcomes are dropped, this halves the memory.
    ref<operation> forsaken;
    {
        control_lock held(parent.home);
        if (node* const before = parent.newest_child(held))
            forsaken = before->take_forsaken_watcher(held);
        if (!failure.empty()) [[unlikely]] {
            started.complete(held, refusal_, failure);
            return success;
        }
        if (refuses_if_paused && (parent.is_paused(held) || parent.holds_children(held)))
            return errc::full;
        const errc refusal = parent.adopt(held, *top_, started, caller(parent.home).local_actor());
        if (refusal != success) return refusal;
        top_ = nullptr;
        is_held_back_ = parent.holds_children(held);
    }
    return success;
}

COPPICE_INLINE void tree_builder::wait_if_held_back() const noexcept {
    if (is_held_back_) hold_back_starter(downcast<dynamic_supervisor_node>(parent_));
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
    const actor_vtable* type = plan.vtable;
    for (const binding& each : bindings_) {
        if (each.matched == depth) type = each.vtable;
    }
    return actor_cell::make(above, plan.spec, *type);
}

[[COPPICE_COLD, COPPICE_NOINLINE]] COPPICE_INLINE void tree_builder::dedicate_thread(
    actor_cell& actor) {
    catch_only<std::system_error>([&] { actor.dedicate_thread(); },
                                  [&](const std::system_error& error) {
                                      append(failure_,
                                             {actor.spec.name, ": ", no_thread, error.what()});
                                  });
}

/// `made` is in the tree by now, so it is dismantled with the rest if this throws. The recursion is
/// as deep as the tree's type, and no deeper.
COPPICE_INLINE void tree_builder::complete(node& made, const outline& plan, std::size_t depth) {
    if (plan.tuning != nullptr && plan.spec.is_supervisor)
        downcast<supervisor_node>(made).tuning = ref<counted>(*plan.tuning);
    if (const auto make_keys =
            plan.rules.is_dynamic ? plan.children()[0].spec.make_key_table : nullptr)
        downcast<dynamic_supervisor_node>(made).keys = ref<counted>::adopt(make_keys());
    if (plan.spec.backoff.enabled()) made.prepare_cold();
    if (plan.spec.dedicated_thread && failure_.empty()) dedicate_thread(actor_cell::of(made));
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
