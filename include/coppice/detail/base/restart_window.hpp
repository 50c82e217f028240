// How often: the times of a supervisor's recent restarts.
#pragma once

#include <coppice/detail/base/attempt.hpp>
#include <coppice/time.hpp>

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <list>
#include <vector>

namespace coppice::detail {

/// A queue in pages, which are used again and never copied: no restart costs more than another.
class restart_window {
public:
    /// Records a restart, unless `limit` others lie within `period` of it, both ends included, or
    /// there is no memory to.
    [[nodiscard]] bool admit(time_point now, std::uint64_t limit, duration period) noexcept {
        // Two out for each one in empties it of old entries at a constant cost.
        for (int i = 0; i < 2 && size_ > 0 && now - pages_.front()[first_] > period; ++i) {
            --size_;
            if (++first_ == pages_.front().size()) retire_page();
        }
        if (size_ >= limit) return false;
        const bool has_room = size_ > 0 && pages_.back().size() < pages_.back().capacity();
        if (!has_room && !add_page()) return false;
        pages_.back().push_back(now);
        ++size_;
        return true;
    }

    [[nodiscard]] std::uint64_t recent(time_point now, duration period) const noexcept {
        const auto is_old = [&](time_point then) { return now - then > period; };
        std::size_t old = 0;
        for (const page& each : pages_) {
            old += static_cast<std::size_t>(std::partition_point(each.begin(), each.end(), is_old) -
                                            each.begin());
        }
        return size_ + first_ - old;
    }

    void clear() noexcept {
        while (!pages_.empty()) retire_page();
        size_ = 0;
    }

private:
    using page = std::vector<time_point>;

    void retire_page() noexcept {
        pages_.front().clear();
        spare_.splice(spare_.end(), pages_, pages_.begin());
        first_ = 0;
    }

    [[gnu::noinline]] bool add_page() noexcept {
        const auto make_spare = [this] {
            page fresh;
            fresh.reserve(std::clamp<std::size_t>(size_, 4, 8192));
            spare_.push_back(std::move(fresh));
        };
        if (spare_.empty() && !attempt(make_spare)) return false;
        pages_.splice(pages_.end(), spare_, spare_.begin());
        return true;
    }

    std::list<page> pages_;
    std::list<page> spare_;
    std::size_t first_ = 0;  // In the first page; those before it have expired.
    std::size_t size_ = 0;
};

}  // namespace coppice::detail
