// Recycles small blocks of memory within one thread.
#pragma once

#include <coppice/detail/base/compiler.hpp>

#include <array>
#include <atomic>
#include <cstddef>
#include <cstdint>
#include <new>
#include <utility>

namespace coppice::detail {

/// Each is eight short of whole cache lines, which leaves room before it for a pointer to its
/// `slab`.
inline constexpr std::array<std::size_t, 4> block_sizes{56, 120, 248, 504};
inline constexpr std::uint8_t uncached = block_sizes.size();
inline constexpr std::size_t max_block_alignment = 128;

constexpr std::uint8_t size_class_of(std::size_t size, std::size_t alignment) noexcept {
    if (alignment > __STDCPP_DEFAULT_NEW_ALIGNMENT__) return uncached;
    std::uint8_t size_class = 0;
    while (size_class < uncached && size > block_sizes[size_class]) ++size_class;
    return size_class;
}

/// One allocation that is cut into blocks, so that no two share a cache line. It is freed with the
/// last of them.
class slab {
public:
    static constexpr std::uint32_t blocks = 16;

    /// Returns the first block. Each next one is `stride` bytes on.
    static std::byte* make(std::size_t stride) {
        constexpr std::size_t header = 16;
        auto* const memory =
            static_cast<std::byte*>(::operator new(header + line + blocks * stride));
        slab* const made = ::new (memory) slab;
        std::byte* const first =
            memory + header + (0 - reinterpret_cast<std::uintptr_t>(memory + header)) % line;
        for (std::uint32_t at = 0; at < blocks; ++at) ::new (first + at * stride - 8) slab*(made);
        return first;
    }

    /// Acquire-release: every use of every block precedes the freeing.
    static void retire(void* block) noexcept {
        slab* const owner =
            *std::launder(reinterpret_cast<slab**>(static_cast<std::byte*>(block) - 8));
        if (owner->left_.fetch_sub(1, std::memory_order_acq_rel) == 1) ::operator delete(owner);
    }

private:
    static constexpr std::size_t line = 64;

    std::atomic<std::uint32_t> left_{blocks};
};

struct free_block {
    free_block* next;
    free_block* next_batch;
};

/// Free blocks change hands in batches of 8 KiB.
constexpr std::uint32_t blocks_per_batch(std::uint8_t size_class) noexcept {
    return 128U >> size_class;
}

/// A stack of full batches.
class batch_stack {
public:
    batch_stack() = default;
    batch_stack(const batch_stack&) = delete;
    batch_stack& operator=(const batch_stack&) = delete;
    ~batch_stack() {
        while (top_ != nullptr) free_all(pop());
    }

    [[nodiscard]] std::size_t size() const noexcept { return size_; }

    void push(free_block* batch) noexcept {
        batch->next_batch = std::exchange(top_, batch);
        ++size_;
    }

    free_block* pop() noexcept {
        --size_;
        return std::exchange(top_, top_->next_batch);
    }

    static void free_all(free_block* block) noexcept {
        while (block != nullptr) slab::retire(std::exchange(block, block->next));
    }

private:
    free_block* top_ = nullptr;
    std::size_t size_ = 0;
};

/// Used by one thread at a time.
class block_cache {
public:
    block_cache() noexcept { shed(); }
    block_cache(const block_cache&) = delete;
    block_cache& operator=(const block_cache&) = delete;
    ~block_cache() { shed(); }

    /// Frees the blocks that it has at hand.
    [[COPPICE_NOINLINE]] void shed() noexcept {
        for (std::uint8_t size_class = 0; size_class < uncached; ++size_class) {
            batch_stack::free_all(std::exchange(bins_[size_class].loose, nullptr));
            bins_[size_class].room = blocks_per_batch(size_class);
        }
    }

    /// Null if there is none at hand, though there may be a full batch.
    void* take_loose(std::uint8_t size_class) noexcept {
        if (size_class == uncached) return nullptr;
        bin& blocks = bins_[size_class];
        if (blocks.loose == nullptr) [[unlikely]]
            return nullptr;
        ++blocks.room;
        return std::exchange(blocks.loose, blocks.loose->next);
    }

    /// Null if the cache has none.
    void* take(std::uint8_t size_class) noexcept {
        if (size_class == uncached) return nullptr;
        bin& blocks = bins_[size_class];
        if (blocks.loose == nullptr && blocks.full.size() > 0) {
            blocks.loose = blocks.full.pop();
            blocks.room = 0;
        }
        return take_loose(size_class);
    }

    /// Allocates a block, and keeps the rest of its slab.
    [[COPPICE_NOINLINE]] void* allocate(std::uint8_t size_class, std::size_t size) {
        if (size_class == uncached)
            return ::operator new(size, std::align_val_t{max_block_alignment});
        const std::size_t stride = block_sizes[size_class] + 8;
        std::byte* const first = slab::make(stride);
        for (std::uint32_t at = slab::blocks - 1; at > 0; --at)
            give(first + at * stride, size_class);
        return first;
    }

    void give(void* memory, std::uint8_t size_class) noexcept {
        if (size_class == uncached) [[unlikely]] {
            ::operator delete(memory, std::align_val_t{max_block_alignment});
            return;
        }
        bin& blocks = bins_[size_class];
        if (blocks.room == 0) [[unlikely]] {
            blocks.full.push(std::exchange(blocks.loose, nullptr));
            blocks.room = blocks_per_batch(size_class);
            has_surplus_ |= blocks.full.size() > 1;
        }
        auto* const block = ::new (memory) free_block;
        block->next = std::exchange(blocks.loose, block);
        --blocks.room;
    }

    [[nodiscard]] bool has_surplus() const noexcept { return has_surplus_; }

private:
    friend class block_depot;

    struct bin {
        free_block* loose = nullptr;
        std::uint32_t room = 0;  ///< So many more would make a batch of the loose ones.
        batch_stack full;
    };

    bool has_surplus_ = false;
    std::array<bin, uncached> bins_;
};

}  // namespace coppice::detail
