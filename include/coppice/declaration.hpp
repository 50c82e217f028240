// A tree's type as a value, for tools that read a tree without running it.
#pragma once

#include <coppice/detail/base/hide_macros.inc>

#include <coppice/handle.hpp>
#include <coppice/node_info.hpp>

#include <cstddef>
#include <optional>
#include <vector>

namespace coppice {

/// One `cp::child` of a tree's type, or its root.
class declaration {
public:
    template <supervisor_type Tree>
    [[nodiscard]] static declaration of() noexcept {
        return declaration(detail::outline_of<detail::root_of<Tree>>);
    }

    /// Its name, type and options. The path is empty, and the level is 0.
    [[nodiscard]] node_info info() const {
        node_info described = detail::describe(plan_->spec, plan_->rules, 0);
        described.name = plan_->spec.name;
        return described;
    }

    /// The number in its `replicas` option, if it has one.
    [[nodiscard]] std::optional<std::size_t> replicas() const noexcept {
        if (!plan_->spec.replicated) return std::nullopt;
        return plan_->spec.replicas;
    }

    /// Whether it is a dynamic supervisor, whose one child is a template.
    [[nodiscard]] bool is_dynamic() const noexcept { return plan_->rules.is_dynamic; }

    /// A type may contain itself, so a walk of these may never end.
    [[nodiscard]] std::vector<declaration> children() const {
        std::vector<declaration> all;
        for (const detail::outline& each : plan_->children()) all.push_back(declaration(each));
        return all;
    }

    bool operator==(const declaration&) const noexcept = default;

private:
    explicit declaration(const detail::outline& plan) noexcept : plan_(&plan) {}

    const detail::outline* plan_;
};

}  // namespace coppice

#include <coppice/detail/base/restore_macros.inc>
