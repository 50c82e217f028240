// Makes the cells of a tree from its outline, outside the lease, and hands them to a supervisor.
#pragma once

#include <coppice/core/offer.hpp>
#include <coppice/detail/typed/route.hpp>
#include <coppice/supervision/dynamic_supervisor.hpp>
#include <coppice/supervision/static_supervisor.hpp>

#include <cstddef>
#include <span>

namespace coppice::detail {

/// The constructor arguments for the actors on one route.
struct binding {
    std::span<const step> steps;
    cell_maker make;
    void (*bind)(cell& actor, void* given);
    void* given;
    std::size_t matched = 0;  ///< How many of its steps lead to the cell being built.
};

class tree_builder {
public:
    tree_builder(cell& parent, std::span<binding> bindings) noexcept
        : parent_(parent), bindings_(bindings) {}
    tree_builder(const tree_builder&) = delete;
    tree_builder& operator=(const tree_builder&) = delete;
    ~tree_builder() {
        if (top_ != nullptr) dismantle(*top_);
    }

    /// All cells come before any argument, so that arguments can name each other's actors.
    cell& build(const outline& top) {
        top_ = &make(top, parent_, 0);
        complete(*top_, top, 0);
        for (const binding& each : bindings_) {
            for (std::size_t which = 0; which < cells_on(each.steps); ++which) {
                each.bind(cell_on(*top_, each.steps, which), each.given);
            }
        }
        return *top_;
    }

    /// The parent takes the tree, unless it returns an error.
    errc hand_over(operation& started) noexcept {
        const access held(parent_.home);
        const errc refusal = static_cast<dynamic_supervisor_cell&>(parent_).adopt(
            *top_, started, calling_actor(parent_.home));
        if (refusal == success) top_ = nullptr;
        return refusal;
    }

private:
    cell& make(const outline& node, cell& parent, std::size_t depth) {
        kernel& home = parent.home;
        if (node.rules.is_dynamic) {
            return *new dynamic_supervisor_cell(home, &parent, node.spec, node.rules);
        }
        if (node.spec.is_supervisor) {
            const std::size_t count = positions_before(node.children(), node.children().size());
            return *new static_supervisor(home, &parent, node.spec, node.rules, count);
        }
        for (const binding& each : bindings_) {
            if (each.matched == depth) return *each.make(home, &parent, node.spec);
        }
        return *node.make(home, &parent, node.spec);
    }

    /// `made` is in the tree by now, so it is dismantled with the rest if this throws.
    void complete(cell& made, const outline& node, std::size_t depth) {
        if (node.spec.backoff.enabled()) made.extra();
        if (node.spec.dedicated_thread) static_cast<worker&>(made).dedicate_thread();
        if (node.rules.is_dynamic) return;
        const std::span<const outline> declared = node.children();
        for (std::size_t index = 0; index < declared.size(); ++index) {
            for (binding& each : bindings_) {
                if (each.matched == depth && each.steps[depth].declaration == index) ++each.matched;
            }
            for (std::uint32_t replica = 0; replica < declared[index].spec.replicas; ++replica) {
                cell& child = make(declared[index], made, depth + 1);
                child.number = replica;
                static_cast<static_supervisor&>(made).add(child);
                complete(child, declared[index], depth + 1);
            }
            for (binding& each : bindings_) each.matched = std::min(each.matched, depth);
        }
    }

    cell& parent_;
    std::span<binding> bindings_;
    cell* top_ = nullptr;
};

}  // namespace coppice::detail
