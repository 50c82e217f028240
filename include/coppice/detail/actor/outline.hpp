// A tree's type as constant data, so that plain functions can search, check and build it.
#pragma once

#include <coppice/detail/actor/actor_vtable.hpp>
#include <coppice/detail/node/spec.hpp>
#include <coppice/detail/supervision/restart_rules.hpp>

#include <cstddef>
#include <span>

namespace coppice::detail {

struct tuned_level;

struct outline {
    child_spec spec;
    supervisor_spec rules{};
    bool needs_arguments = false;
    const actor_vtable* vtable = nullptr;  ///< It is set for an actor that needs none.

    /// It is a function, so that a dynamic supervisor's template can be of its own type.
    std::span<const outline> (*declared_children)() noexcept = []() noexcept {
        return std::span<const outline>{};
    };

    tuned_level* tuning = nullptr;  ///< It is set if a number below it is overridden.
    const outline* tuned_children = nullptr;

    [[nodiscard]] constexpr std::span<const outline> children() const noexcept {
        const std::span<const outline> declared = declared_children();
        return {tuning != nullptr ? tuned_children : declared.data(), declared.size()};
    }
};

/// The first `obstacle` of a child at or below `plan`, or else empty. A dynamic supervisor's
/// template may be of its own type, so this remembers the way down.
class obstacle_search {
public:
    [[COPPICE_COLD]] static std::string_view in(const outline& plan,
                                                const obstacle_search* above = nullptr) noexcept {
        if (plan.spec.obstacle != nullptr) return plan.spec.obstacle();
        for (const obstacle_search* each = above; each != nullptr; each = each->above_) {
            if (each->at_ == &plan) return {};
        }
        const obstacle_search here(plan, above);
        for (const outline& child : plan.children()) {
            if (const std::string_view found = in(child, &here); !found.empty()) return found;
        }
        return {};
    }

private:
    obstacle_search(const outline& at, const obstacle_search* above) noexcept
        : at_(&at), above_(above) {}

    const outline* at_;
    const obstacle_search* above_;
};

/// How many children a static supervisor has before its declaration number `end`.
constexpr std::size_t positions_before(std::span<const outline> declared,
                                       std::size_t end) noexcept {
    std::size_t count = 0;
    for (const outline& each : declared.first(end)) count += each.spec.replicas;
    return count;
}

/// It leads from a supervisor to one of its declarations.
struct route_step {
    std::size_t declaration = 0;
    std::size_t first_position = 0;
    std::size_t count = 0;
    bool replicated = false;
};

/// How many nodes `steps` lead to, by the type.
constexpr std::size_t nodes_on(std::span<const route_step> steps) noexcept {
    std::size_t count = 1;
    for (const route_step& each : steps) count *= each.count;
    return count;
}

}  // namespace coppice::detail
