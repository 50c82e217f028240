// Keeps events from when they happen, under the lease, until the observer can hear them.
#pragma once

#include <coppice/detail/base/attempt.hpp>
#include <coppice/detail/base/counted.hpp>
#include <coppice/detail/control/spec.hpp>
#include <coppice/event.hpp>

#include <array>
#include <cstddef>
#include <string>
#include <utility>
#include <vector>

namespace coppice::detail {

/// Bounded for each kind on its own, so that a slow observer costs no more memory, and a storm of
/// crashes cannot crowd out the give-up that follows it. What does not fit is counted.
struct journal {
    static constexpr std::size_t capacity_per_kind = 16'384;

    struct entry {
        event happened;  ///< Without its path and reason.
        ref<counted> subject;
        std::size_t reason_end;  ///< In `reasons`, where the next entry's reason begins.
    };

    [[nodiscard]] bool empty() const noexcept { return !written; }

    /// `subject` is the cell whose path is to be reported, or null to keep `happened.path`.
    void write(const event& happened, counted* subject) noexcept {
        written = true;
        const auto kind = static_cast<std::size_t>(happened.kind);
        const bool kept = kept_of[kind] < capacity_per_kind && attempt([&] {
                              if (entries.size() == entries.capacity()) grow();
                              reasons.append(happened.reason);
                          });
        if (!kept) {
            left_out[kind] += happened.kind == event_kind::undelivered ? happened.count : 1;
            return;
        }
        ++kept_of[kind];
        entries.push_back({happened, subject != nullptr ? ref<counted>(*subject) : ref<counted>(),
                           reasons.size()});
    }

    /// Drops references to cells, so never under the lease. Keeps the capacity.
    void clear() noexcept {
        entries.clear();
        reasons.clear();
        kept_of = {};
        left_out = {};
        written = false;
    }

    std::vector<entry> entries;
    std::string reasons;
    std::array<std::size_t, event_kinds> kept_of{};
    std::array<std::uint64_t, event_kinds> left_out{};
    bool written = false;

private:
    /// In one large step, whose pages cost nothing until they are used.
    void grow() {
        entries.reserve(entries.size() * 2 + capacity_per_kind);
        reasons.reserve(entries.capacity() * 64);
    }
};

}  // namespace coppice::detail
