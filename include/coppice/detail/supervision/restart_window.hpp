// How often: the times of a supervisor's recent restarts.
#pragma once

#include <coppice/detail/base/config.hpp>
#include <coppice/detail/base/list.hpp>
#include <coppice/time.hpp>

#include <cstddef>
#include <cstdint>

namespace coppice::detail {

/// A queue in pages, which are used again and never copied: no restart costs more than another.
class restart_window {
public:
    restart_window() = default;
    restart_window(const restart_window&) = delete;
    restart_window& operator=(const restart_window&) = delete;
    ~restart_window();

    /// Records a restart, unless `limit` others lie within `period` of it, both ends included, or
    /// there is no memory to.
    [[nodiscard]] bool admit(time_point now, std::uint64_t limit, duration period) noexcept;

    [[nodiscard]] std::uint64_t recent(time_point now, duration period) const noexcept;

    [[nodiscard]] std::size_t size() const noexcept { return size_; }

    void clear() noexcept {
        spare_.prepend(pages_.take_all());
        last_ = nullptr;
        first_ = size_ = 0;
    }

private:
    struct page {
        page* behind;
        time_point* times;
        std::size_t capacity;
        std::size_t size;
    };

    bool add_page() noexcept;

    chain<page> pages_;
    chain<page> spare_;
    page* last_ = nullptr;
    std::size_t first_ = 0;  // The times before this one in the first page have expired.
    std::size_t size_ = 0;
};

}  // namespace coppice::detail
