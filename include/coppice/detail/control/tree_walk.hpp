// A walk over a tree that goes on changing, for a thread that holds no lock.
#pragma once

#include <coppice/detail/base/downcast.hpp>
#include <coppice/detail/control/kernel.hpp>
#include <coppice/detail/control/supervisor_node.hpp>

#include <cstddef>
#include <utility>

namespace coppice::detail {

/// It visits parents first, and each node once. Of the children that a supervisor has when the walk
/// reaches it, the walk misses only those that are removed before their turn.
class tree_walk {
public:
    /// The caller holds a reference to `top`. The walk goes `max_level` levels below it.
    tree_walk(node& top, std::size_t max_level) noexcept
        : home_(top.home), top_(&top), max_level_(max_level) {}
    tree_walk(const tree_walk&) = delete;
    tree_walk& operator=(const tree_walk&) = delete;

    ~tree_walk() {
        while (innermost_ != nullptr) {
            control_lock held(home_);
            while (innermost_ != nullptr && held.spend()) ascend(held);
        }
    }

    /// Takes the lock, and calls `visit(held, node, level)` for at most a slice of nodes. Returns
    /// whether there are more.
    template <class Visit>
    bool take_slice(Visit visit) {
        control_lock held(home_);
        while (held.spend()) {
            node* const at = top_ != nullptr ? std::exchange(top_, nullptr) : next_child(held);
            if (at != nullptr) {
                visit(held, *at, level_);
                if (at->spec.is_supervisor && level_ < max_level_) descend(held, *at);
            } else if (innermost_ != nullptr) {
                ascend(held);
            } else {
                return false;
            }
        }
        return true;
    }

private:
    /// A supervisor that the walk is inside.
    struct level {
        supervisor_node& supervisor;  ///< The walk holds a reference to it.
        level* outer;
        bookmark place{};
    };

    node* next_child(control_lock& held) noexcept {
        if (innermost_ == nullptr) return nullptr;
        return innermost_->supervisor.next_child(held, innermost_->place);
    }

    void descend(control_lock& held, node& into) {
        innermost_ = new level{downcast<supervisor_node>(into), innermost_};
        into.revive().detach();
        innermost_->supervisor.place_bookmark(held, innermost_->place);
        ++level_;
    }

    void ascend(control_lock& held) noexcept {
        level* const left = std::exchange(innermost_, innermost_->outer);
        list<bookmark>::remove(left->place);
        left->supervisor.let_go(held);
        delete left;
        --level_;
    }

    kernel& home_;
    node* top_;  // It is null once it has been visited.
    level* innermost_ = nullptr;
    std::size_t level_ = 0;
    std::size_t max_level_;
};

}  // namespace coppice::detail
