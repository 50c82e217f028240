// Deadlines, earliest first. The heap is intrusive, so adding a deadline cannot fail.
#pragma once

#include <coppice/detail/base/config.hpp>
#include <coppice/time.hpp>

#include <cstdint>

namespace coppice::detail {

/// A base class that lets an object be in one `timer_heap`.
class heap_entry {
public:
    heap_entry() = default;
    heap_entry(const heap_entry&) = delete;
    heap_entry& operator=(const heap_entry&) = delete;

    [[nodiscard]] bool is_armed() const noexcept { return rank_ != 0; }
    [[nodiscard]] time_point due() const noexcept { return due_; }

protected:
    ~heap_entry() = default;

private:
    friend class timer_heap;

    time_point due_{};
    std::uint64_t order_ = 0;  // Equal deadlines expire in the order in which they were armed.
    heap_entry* parent_ = nullptr;
    heap_entry* left_ = nullptr;
    heap_entry* right_ = nullptr;
    std::uint8_t rank_ = 0;  // The length of the path down its right side, which is the shortest.
};

/// A leftist heap. Every call is O(log n) in the worst case, where a heap with amortised costs
/// would now and then hold a lock for as long as it takes to visit every entry.
class timer_heap {
public:
    [[nodiscard]] bool empty() const noexcept { return root_ == nullptr; }
    [[nodiscard]] heap_entry* first() const noexcept { return root_; }
    [[nodiscard]] time_point earliest() const noexcept {
        return empty() ? end_of_time : root_->due_;
    }

    /// `entry` may be armed already.
    void arm(heap_entry& entry, time_point due) noexcept;

    void disarm(heap_entry& entry) noexcept {
        if (entry.is_armed()) remove(entry);
    }

private:
    void remove(heap_entry& entry) noexcept;
    static heap_entry* meld(heap_entry* one, heap_entry* other) noexcept;
    static bool rebalance(heap_entry& entry) noexcept;

    heap_entry* root_ = nullptr;
    std::uint64_t armed_so_far_ = 0;
};

}  // namespace coppice::detail
