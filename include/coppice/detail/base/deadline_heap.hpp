// Deadlines, earliest first. The heap is intrusive, so adding a deadline cannot fail.
#pragma once

#include <coppice/detail/base/config.hpp>
#include <coppice/detail/base/list.hpp>
#include <coppice/time.hpp>

#include <cstdint>

namespace coppice::detail {

/// A base class that lets an object be in one `deadline_heap`, or else in one `deadline_list`.
struct deadline_entry : thin_link<deadline_entry> {
    [[nodiscard]] bool is_listed() const noexcept {
        return thin_list<deadline_entry>::is_linked(*this);
    }

    /// Takes it out of whichever heap or list has it, which one must.
    void unlist() noexcept {
        if (!later_ones.empty()) [[unlikely]]
            promote_later_ones();
        thin_list<deadline_entry>::remove(*this);
    }

    thin_list<deadline_entry> later_ones;  ///< Its children in the heap.
    time_point due{};
    std::uint32_t order = 0;  ///< Of equal deadlines, the lower comes first. It may wrap around.

private:
    void promote_later_ones() noexcept;
};

using deadline_list = thin_list<deadline_entry>;

/// A pairing heap. Adding takes constant time, and removing takes O(log n) on average.
class deadline_heap {
public:
    [[nodiscard]] deadline_entry* first() const noexcept { return top_.front(); }
    [[nodiscard]] time_point earliest() const noexcept {
        return top_.empty() ? end_of_time : first()->due;
    }

    void insert(deadline_entry& entry) noexcept;

    /// It takes them all out and puts them back, which needs no stack.
    template <class Visit>
    void for_each(Visit visit) noexcept {
        deadline_list left;
        if (deadline_entry* const top = top_.pop_front()) left.push_front(*top);
        while (deadline_entry* const each = left.pop_front()) {
            while (deadline_entry* const child = each->later_ones.pop_front())
                left.push_front(*child);
            visit(*each);
            insert(*each);
        }
    }

private:
    deadline_list top_;  // It has one entry at most.
};

}  // namespace coppice::detail
