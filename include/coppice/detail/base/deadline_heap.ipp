// The pairing heap's algorithms.
#pragma once

#include <coppice/detail/base/deadline_heap.hpp>

namespace coppice::detail {

/// Joins two heaps that are in no list, and returns the top. `other` may be null.
[[COPPICE_NOINLINE]] inline deadline_entry& meld(deadline_entry& one,
                                                 deadline_entry* other) noexcept {
    if (other == nullptr) return one;
    const bool is_in_order = one.due != other->due
                                 ? one.due < other->due
                                 : static_cast<std::int32_t>(one.order - other->order) < 0;
    deadline_entry& top = is_in_order ? one : *other;
    top.later_ones.push_front(is_in_order ? *other : one);
    return top;
}

COPPICE_INLINE void deadline_heap::insert(deadline_entry& entry) noexcept {
    top_.push_front(meld(entry, top_.pop_front()));
}

/// Its children become one heap beside it: first in pairs, and then from the last pair back.
[[COPPICE_NOINLINE]] COPPICE_INLINE void deadline_entry::promote_later_ones() noexcept {
    deadline_list pairs;
    while (deadline_entry* const one = later_ones.pop_front())
        pairs.push_front(meld(*one, later_ones.pop_front()));
    deadline_entry* top = nullptr;
    while (deadline_entry* const pair = pairs.pop_front()) top = &meld(*pair, top);
    if (top != nullptr) deadline_list::insert_after(*this, *top);
}

}  // namespace coppice::detail
