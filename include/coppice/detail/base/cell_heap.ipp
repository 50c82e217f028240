// The pages of the cell heap.
#pragma once

#include <coppice/detail/base/cell_heap.hpp>

#include <new>
#include <utility>

namespace coppice::detail {

COPPICE_INLINE cell_heap::~cell_heap() {
    for (list<page>& each : with_room_) {
        while (page* const spare = each.pop_front()) ::operator delete(spare);
    }
}

[[COPPICE_NOINLINE]] COPPICE_INLINE cell_heap::cell cell_heap::take(std::size_t size) {
    if (size > largest) return {::operator new(size), 0};
    const auto grains = static_cast<std::uint16_t>((size + grain - 1) / grain);
    list<page>& pages = with_room_[grains];
    guard_.acquire_soon();
    if (pages.empty()) [[unlikely]] {
        const bool is_small = small_start_ > 0 && small_start_-- > 0;
        guard_.release();
        void* const memory = ::operator new(is_small ? size : page_grains * grain);
        if (is_small) return {memory, 0};
        guard_.acquire_soon();
        pages.push_front(*::new (memory) page{{}, nullptr, sizeof(page) / grain, grains});
    }
    page& from = *pages.front();
    auto* const base = reinterpret_cast<std::byte*>(&from);
    auto* const memory =
        from.freed != nullptr
            ? reinterpret_cast<std::byte*>(std::exchange(from.freed, from.freed->next))
            : base + grain * std::exchange(from.unused,
                                           static_cast<std::uint16_t>(from.unused + grains));
    ++from.taken;
    if (from.freed == nullptr && from.unused + grains > static_cast<int>(page_grains))
        list<page>::remove(from);
    guard_.release();
    return {memory, static_cast<std::uint16_t>(static_cast<std::size_t>(memory - base) / grain)};
}

[[COPPICE_NOINLINE]] COPPICE_INLINE void cell_heap::give(cell it) noexcept {
    void* unwanted = it.memory;
    if (it.place != 0) {
        page& to = *std::launder(
            reinterpret_cast<page*>(static_cast<std::byte*>(it.memory) - it.place * grain));
        list<page>& pages = with_room_[to.grains];
        guard_.acquire_soon();
        to.freed = ::new (it.memory) free_cell{to.freed};
        if (!list<page>::is_linked(to)) pages.push_back(to);
        unwanted = --to.taken == 0 && pages.front() != pages.back() ? &to : nullptr;
        if (unwanted != nullptr) list<page>::remove(to);
        guard_.release();
    }
    if (unwanted != nullptr) ::operator delete(unwanted);
}

}  // namespace coppice::detail
