// Measures how long something has gone unchanged, by looking at intervals.
#pragma once

#include <coppice/time.hpp>

#include <array>
#include <cstdint>
#include <optional>
#include <utility>

namespace coppice::broker::detail {

class standstill {
public:
    /// What is watched, or nothing while there is no cause to.
    using reading = std::optional<std::array<std::uint64_t, 3>>;

    /// Returns for how long every look has found the same, given the time since the last.
    duration look(const reading& now, duration interval) noexcept {
        const bool is_same = now && std::exchange(last_, now) == now;
        last_ = now;
        return lasted_ = is_same ? lasted_ + interval : duration::zero();
    }

private:
    reading last_;
    duration lasted_{};
};

}  // namespace coppice::broker::detail
