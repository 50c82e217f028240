// Decides whether a split has paid, and when to try again.
#pragma once

#include <coppice/time.hpp>

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <utility>

namespace coppice::detail {

/// Every split is a trial: it stays only while the pool handles more messages a second than it did
/// whole. A failure doubles the wait for the next trial, unless the load changes. A success doubles
/// the time until it measures the whole pool again.
class split_judge {
public:
    /// The rate of the whole pool stands for the kind of load.
    [[nodiscard]] bool may_try(time_point now, double whole_rate) noexcept {
        if (!is_near(whole_rate, whole_rate_)) failures_ = successes_ = 0;
        return failures_ == 0 || now >= next_trial_;
    }

    /// The most shards that the next trial should have.
    [[nodiscard]] std::size_t ceiling() const noexcept { return ceiling_; }

    void begin_trial(time_point now, double whole_rate) noexcept {
        whole_rate_ = whole_rate;
        split_rate_ = 0;
        is_doubted_ = false;
        ends_at_ = now + std::chrono::milliseconds{200 << successes_};
    }

    [[nodiscard]] bool is_on_trial() const noexcept { return split_rate_ == 0; }

    /// Whether to stay split, after a while in which `busy` of the `shards` had work on average.
    [[nodiscard]] bool keeps(time_point now, double rate, double busy,
                             std::size_t shards) noexcept {
        const bool pays = rate > 1.1 * whole_rate_;
        if (is_on_trial()) {
            if (!pays) return fail(now, shards), false;
            failures_ = 0;
            split_rate_ = rate;
        }
        ceiling_ = SIZE_MAX;
        if (2 * busy <= static_cast<double>(shards)) {
            ceiling_ = std::max<std::size_t>(2, static_cast<std::size_t>(1.5 * busy + 1));
            return false;
        }
        if (now >= ends_at_) return successes_ = std::min(successes_ + 1, 3), false;
        // One odd while may be the machine's doing.
        const bool is_odd = !pays || !is_near(rate, split_rate_);
        return !(std::exchange(is_doubted_, is_odd) && is_odd);
    }

    /// A trial has been cut short, or has not paid.
    void fail(time_point now, std::size_t shards) noexcept {
        next_trial_ = now + std::chrono::milliseconds{10 << failures_};
        failures_ = std::min(failures_ + 1, 7);
        successes_ = 0;
        ceiling_ = shards > 2 ? (shards + 1) / 2 : SIZE_MAX;
    }

private:
    static bool is_near(double one, double other) noexcept {
        return one < 1.5 * other && other < 1.5 * one;
    }

    double whole_rate_ = 0;
    double split_rate_ = 0;
    time_point next_trial_{};
    time_point ends_at_{};
    std::size_t ceiling_ = SIZE_MAX;
    int failures_ = 0;
    int successes_ = 0;
    bool is_doubted_ = false;
};

}  // namespace coppice::detail
