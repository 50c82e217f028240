// How often: the times of a supervisor's recent restarts.
#pragma once

#include <coppice/core/attempt.hpp>
#include <coppice/core/time.hpp>

#include <cstddef>
#include <cstdint>
#include <memory>

namespace coppice::detail {

/// A ring that doubles when the restarts within one period outgrow it.
class restart_window {
public:
    /// Records a restart, unless `limit` others lie within `period` of it, both ends included, or
    /// there is no memory to.
    [[nodiscard]] bool admit(time_point now, std::uint64_t limit, duration period) noexcept {
        // Two out for each one in empties it of old entries at a constant cost.
        for (int i = 0; i < 2 && size_ > 0 && now - at(0) > period; ++i) {
            ++first_;
            --size_;
        }
        if (size_ >= limit || (size_ == capacity_ && !attempt([this] { grow(); }))) return false;
        at(size_++) = now;
        return true;
    }

    [[nodiscard]] std::uint64_t recent(time_point now, duration period) const noexcept {
        std::size_t expired = 0;
        for (std::size_t unknown = size_; unknown > 0;) {
            const std::size_t half = unknown / 2;
            const bool is_old = now - at(expired + half) > period;
            expired += is_old ? half + 1 : 0;
            unknown = is_old ? unknown - half - 1 : half;
        }
        return size_ - expired;
    }

    void clear() noexcept { size_ = 0; }

private:
    [[nodiscard]] time_point& at(std::size_t index) const noexcept {
        return times_[(first_ + index) & (capacity_ - 1)];
    }

    void grow() {
        const std::size_t capacity = capacity_ == 0 ? 4 : capacity_ * 2;
        auto times = std::make_unique<time_point[]>(capacity);
        for (std::size_t index = 0; index < size_; ++index) times[index] = at(index);
        times_ = std::move(times);
        capacity_ = capacity;
        first_ = 0;
    }

    std::unique_ptr<time_point[]> times_;
    std::size_t capacity_ = 0;
    std::size_t first_ = 0;
    std::size_t size_ = 0;
};

}  // namespace coppice::detail
