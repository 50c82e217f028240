// Carries free blocks from the threads that free them to those that need them.
#pragma once

#include <coppice/detail/base/block_cache.hpp>

#include <array>
#include <atomic>
#include <cstddef>
#include <cstdint>
#include <mutex>

namespace coppice::detail {

/// Any thread may call it, under any lock. Each call moves a bounded number of batches.
class block_depot {
public:
    /// Relaxed: it is a hint that saves taking the lock for nothing.
    [[nodiscard]] bool has_stock(std::uint8_t size_class) const noexcept {
        return size_class != uncached && stocked_[size_class].load(std::memory_order_relaxed);
    }

    [[nodiscard]] bool empty() const noexcept {
        bool has_any = false;
        for (std::uint8_t size_class = 0; size_class < uncached; ++size_class)
            has_any |= has_stock(size_class);
        return !has_any;
    }

    [[COPPICE_NOINLINE]] void restock(block_cache& cache, std::uint8_t size_class) noexcept {
        const std::lock_guard held(guard_);
        if (has_stock(size_class)) cache.bins_[size_class].full.push(pop(size_class));
    }

    [[COPPICE_NOINLINE]] void take_surplus(block_cache& cache) noexcept {
        const std::lock_guard held(guard_);
        cache.has_surplus_ = false;
        for (std::uint8_t size_class = 0; size_class < uncached; ++size_class) {
            batch_stack& full = cache.bins_[size_class].full;
            if (full.size() <= 1) continue;
            for (int moved = 0; moved < most_at_once && full.size() > 1; ++moved) {
                stock_[size_class].push(full.pop());
            }
            cache.has_surplus_ |= full.size() > 1;
            stocked_[size_class].store(true, std::memory_order_relaxed);
        }
    }

    /// Moves out batches that nobody has needed since it last returned true, which it does once
    /// there are no more of them.
    [[nodiscard]] bool take_unused(batch_stack& unused) noexcept {
        const std::lock_guard held(guard_);
        int moved = 0;
        for (std::uint8_t size_class = 0; size_class < uncached; ++size_class) {
            while (low_water_[size_class] > 0) {
                if (++moved > most_at_once) return false;
                --low_water_[size_class];
                unused.push(pop(size_class));
            }
        }
        for (std::uint8_t size_class = 0; size_class < uncached; ++size_class) {
            low_water_[size_class] = stock_[size_class].size();
        }
        return true;
    }

private:
    static constexpr int most_at_once = 64;

    free_block* pop(std::uint8_t size_class) noexcept {
        batch_stack& batches = stock_[size_class];
        free_block* const batch = batches.pop();
        if (batches.size() < low_water_[size_class]) low_water_[size_class] = batches.size();
        if (batches.size() == 0) stocked_[size_class].store(false, std::memory_order_relaxed);
        return batch;
    }

    std::mutex guard_;
    std::array<batch_stack, uncached> stock_;
    std::array<std::size_t, uncached> low_water_{};
    std::array<std::atomic<bool>, uncached> stocked_{};
};

}  // namespace coppice::detail
