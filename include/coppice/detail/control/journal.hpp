// Keeps events from when they happen, under the lock, until the observer can hear them.
#pragma once

#include <coppice/detail/control/node.hpp>
#include <coppice/event.hpp>

#include <array>
#include <cstddef>
#include <cstdint>
#include <string>

namespace coppice::detail {

/// It is bounded for each kind on its own, so that a slow observer costs no more memory, and a
/// storm of crashes cannot crowd out the give-up that follows it. What does not fit is counted.
///
/// Entries lie in pages that are used again, so a write never copies earlier ones, and allocates
/// nothing once it is warm.
class journal {
public:
    static constexpr std::size_t capacity_per_kind = 16'384;

    struct entry {
        event happened;           ///< Its reason and its path are filled in when it is read.
        node* subject = nullptr;  ///< A reference to the node whose path it is to have, or null.
        std::size_t reason_size = 0;
    };

    struct page {
        static constexpr std::size_t capacity = 256;

        page* behind = nullptr;
        std::size_t size = 0;
        std::string reasons;  ///< Those of its entries, end to end.
        std::array<entry, capacity> entries;
    };

    journal() = default;
    journal(const journal&) = delete;
    journal& operator=(const journal&) = delete;
    ~journal();

    [[nodiscard]] bool empty() const noexcept { return !contents_.is_written; }
    [[nodiscard]] const page* first_page() const noexcept { return contents_.pages.front(); }

    /// How many events of this kind did not fit.
    [[nodiscard]] std::uint64_t left_out(std::size_t kind) const noexcept {
        return contents_.left_out[kind];
    }

    void write(const event& happened, node* subject) noexcept;
    void swap(journal& other) noexcept;

    /// Drops references to nodes, so the caller holds no lock.
    void clear() noexcept;

private:
    struct contents {
        chain<page> pages;
        chain<page> spare;
        page* last = nullptr;
        std::array<std::size_t, event_kinds> kept{};
        std::array<std::uint64_t, event_kinds> left_out{};
        bool is_written = false;
    };

    void add_page();

    contents contents_;
};

}  // namespace coppice::detail
