// The leftist heap's algorithms.
#pragma once

#include <coppice/detail/base/timer_heap.hpp>

#include <utility>

namespace coppice::detail {

[[COPPICE_NOINLINE]] COPPICE_INLINE void timer_heap::arm(heap_entry& entry,
                                                         time_point due) noexcept {
    disarm(entry);
    entry.due_ = due;
    entry.order_ = ++armed_so_far_;
    entry.left_ = entry.right_ = nullptr;
    entry.rank_ = 1;
    root_ = root_ == nullptr ? &entry : meld(root_, &entry);
    root_->parent_ = nullptr;
}

[[COPPICE_NOINLINE]] COPPICE_INLINE void timer_heap::remove(heap_entry& entry) noexcept {
    entry.rank_ = 0;
    heap_entry* const rest =
        entry.right_ == nullptr ? entry.left_ : meld(entry.left_, entry.right_);
    heap_entry* above = entry.parent_;
    if (rest != nullptr) rest->parent_ = above;
    if (above == nullptr) {
        root_ = rest;
        return;
    }
    (above->left_ == &entry ? above->left_ : above->right_) = rest;
    while (above != nullptr && rebalance(*above)) above = above->parent_;
}

/// Merges the right sides of two heaps, neither of them empty. The caller sets the new top's
/// parent.
COPPICE_INLINE heap_entry* timer_heap::meld(heap_entry* one, heap_entry* other) noexcept {
    const auto put_earlier_first = [&] {
        const bool is_in_order =
            one->due_ != other->due_ ? one->due_ < other->due_ : one->order_ < other->order_;
        if (!is_in_order) std::swap(one, other);
    };
    put_earlier_first();
    heap_entry* const top = one;
    heap_entry* last = one;
    while ((one = last->right_) != nullptr) {
        put_earlier_first();
        last->right_ = one;
        one->parent_ = std::exchange(last, one);
    }
    last->right_ = other;
    other->parent_ = last;
    for (; last != top; last = last->parent_) rebalance(*last);
    rebalance(*top);
    return top;
}

/// Puts the shorter side of `entry` on its right, and returns whether its rank has changed.
COPPICE_INLINE bool timer_heap::rebalance(heap_entry& entry) noexcept {
    int left = entry.left_ != nullptr ? entry.left_->rank_ : 0;
    int right = entry.right_ != nullptr ? entry.right_->rank_ : 0;
    if (left < right) {
        std::swap(entry.left_, entry.right_);
        right = left;
    }
    const auto rank = static_cast<std::uint8_t>(right + 1);
    return std::exchange(entry.rank_, rank) != rank;
}

}  // namespace coppice::detail
