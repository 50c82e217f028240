// Memory for actors, where there are many: quicker to get than the allocator's, and with no header.
#pragma once

#include <coppice/detail/base/config.hpp>
#include <coppice/detail/base/list.hpp>
#include <coppice/detail/base/lock.hpp>

#include <array>
#include <cstddef>
#include <cstdint>

namespace coppice::detail {

/// It cuts *pages* into cells of one size each, and frees a page when its cells are all free and
/// another has room. Any thread that holds no lock may call it.
class cell_heap {
public:
    /// Sizes are rounded up to this, and cells are so aligned.
    static constexpr std::size_t grain = 8;
    static constexpr std::size_t largest = 768;

    /// `place` is where in its page a cell lies, in grains. It is 0 for the allocator's own memory.
    struct cell {
        void* memory;
        std::uint16_t place;
    };

    cell_heap() = default;
    cell_heap(const cell_heap&) = delete;
    cell_heap& operator=(const cell_heap&) = delete;
    ~cell_heap();

    [[nodiscard]] cell take(std::size_t size);
    void give(cell it) noexcept;

private:
    struct free_cell {
        free_cell* next;
    };

    struct alignas(grain) page : link<page> {
        free_cell* freed = nullptr;
        std::uint16_t unused = 0;  ///< From here on no cell has been taken yet.
        std::uint16_t grains = 0;  ///< Those of each cell.
        std::uint16_t taken = 0;
    };

    static constexpr std::size_t page_grains = 4096;

    lock guard_;
    int small_start_ = 64;  // A program with few actors gets no pages.
    std::array<list<page>, largest / grain + 1> with_room_;
};

}  // namespace coppice::detail
