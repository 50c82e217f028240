// The messages that cannot be moved for now. They stay unacknowledged, out of the others' way.
#pragma once

#include <algorithm>
#include <chrono>
#include <cstddef>
#include <optional>
#include <utility>

#include "prefetched.hpp"

namespace amqp {

/// A route may yet be made for them, so they are all due again at intervals that double.
class Parking {
public:
    explicit Parking(std::chrono::milliseconds longest_interval) : longest_(longest_interval) {}

    [[nodiscard]] std::size_t size() const noexcept { return resting_.size() + due_.size(); }

    void add(Delivered it) {
        constexpr std::uint64_t most_in_memory = 1 << 20;
        if (resting_.empty()) next_round_ = clock::now() + interval_;
        resting_.add(std::move(it), most_in_memory);
    }

    std::optional<Delivered> take_due() {
        if (due_.empty() && !resting_.empty() && clock::now() >= next_round_) {
            std::swap(due_, resting_);
            interval_ = std::min(2 * interval_, longest_);
        }
        return due_.empty() ? std::nullopt : std::optional(due_.take());
    }

    /// There is one.
    Delivered take_any() { return (due_.empty() ? resting_ : due_).take(); }

    /// One has been moved after all, so the next may be too.
    void note_success() noexcept { interval_ = shortest; }

private:
    using clock = std::chrono::steady_clock;
    static constexpr std::chrono::milliseconds shortest{500};

    Prefetched resting_;
    Prefetched due_;
    std::chrono::milliseconds longest_;
    std::chrono::milliseconds interval_ = shortest;
    clock::time_point next_round_{};
};

}  // namespace amqp
