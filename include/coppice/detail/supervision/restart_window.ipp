// The restart window's pages.
#pragma once

#include <coppice/detail/base/attempt.hpp>
#include <coppice/detail/supervision/restart_window.hpp>

#include <algorithm>
#include <new>

namespace coppice::detail {

COPPICE_INLINE restart_window::~restart_window() {
    clear();
    while (page* const each = spare_.pop_front()) ::operator delete(each);
}

COPPICE_INLINE bool restart_window::admit(time_point now, std::uint64_t limit,
                                          duration period) noexcept {
    // Two out for each one in empties it of old entries at a constant cost.
    for (int i = 0; i < 2 && size_ > 0 && now - pages_.front()->times[first_] > period; ++i) {
        --size_;
        if (++first_ < pages_.front()->size) continue;
        spare_.push_back(*pages_.pop_front());
        first_ = 0;
    }
    if (size_ >= limit) return false;
    if ((size_ == 0 || last_->size == last_->capacity) && !add_page()) return false;
    ::new (&last_->times[last_->size++]) time_point(now);
    ++size_;
    return true;
}

COPPICE_INLINE std::uint64_t restart_window::recent(time_point now,
                                                    duration period) const noexcept {
    const auto is_old = [&](time_point then) { return now - then > period; };
    std::size_t old = 0;
    for (const page* each = pages_.front(); each != nullptr; each = each->behind) {
        const time_point* const times = each->times;
        const time_point* const first_recent =
            std::partition_point(times, times + each->size, is_old);
        old += static_cast<std::size_t>(first_recent - times);
        if (first_recent != times + each->size) break;
    }
    return size_ + first_ - old;
}

/// A page and its times are one allocation, which grows with the window up to 64 KiB.
[[COPPICE_NOINLINE]] COPPICE_INLINE bool restart_window::add_page() noexcept {
    const auto make_spare = [this] {
        const std::size_t capacity = std::clamp<std::size_t>(size_, 4, 8192);
        auto* const made =
            static_cast<page*>(::operator new(sizeof(page) + capacity * sizeof(time_point)));
        spare_.push_back(*::new (made)
                             page{nullptr, reinterpret_cast<time_point*>(made + 1), capacity, 0});
    };
    if (spare_.empty() && !attempt(make_spare)) return false;
    last_ = spare_.pop_front();
    last_->size = 0;
    pages_.push_back(*last_);
    return true;
}

}  // namespace coppice::detail
