// Tells whether a worker's turns are long enough to be worth spreading over threads.
#pragma once

#include <coppice/detail/shard/thread_context.hpp>

#include <algorithm>
#include <cstdint>

namespace coppice::detail {

/// Sharing a shard between cores costs a few cache misses a turn. Work that takes less than that
/// is fastest on one thread. The meter reads the clock once per run of turns, not per message.
class load_meter {
public:
    void restart(const thread_context& measured) noexcept {
        since_ = std::chrono::steady_clock::now();
        contended_ = measured.contended;
        messages_ = measured.handled + measured.out.pushed();
        turns_ = 0;
    }

    /// Counts a turn, and says whether it is time for a `reading`.
    [[nodiscard]] bool count_turn() noexcept { return ++turns_ >= turns_per_reading_; }

    [[nodiscard]] bool has_turns() const noexcept { return turns_ > 0; }

    /// Whether the turns since the last reading were heavy. Also fits the thread's batches to them.
    /// In company, cache misses alone can make light work look heavy, so more is asked of it.
    bool reading(thread_context& measured, bool in_company) noexcept {
        const load_meter before = *this;
        restart(measured);
        const duration worked = since_ - before.since_ - (contended_ - before.contended_);
        const auto messages = static_cast<duration::rep>(messages_ - before.messages_);
        const duration bar = before.turns_ * cost_per_turn + messages * cost_per_message;
        const bool is_heavy = worked > (in_company ? 3 * bar : bar);
        turns_per_reading_ = is_heavy ? 8 : 128;
        measured.budget = longest_batch;
        if (is_heavy) {
            const duration::rep fit = batch_time * std::max<duration::rep>(messages, 1) / worked;
            measured.budget =
                static_cast<std::uint32_t>(std::clamp<duration::rep>(fit, 1, longest_batch));
        }
        return is_heavy;
    }

    static constexpr std::uint32_t longest_batch = 4096;

private:
    static constexpr duration cost_per_turn = std::chrono::nanoseconds{1000};
    static constexpr duration cost_per_message = std::chrono::nanoseconds{100};
    static constexpr duration batch_time = std::chrono::microseconds{100};

    time_point since_;
    duration contended_{};
    std::uint32_t messages_ = 0;
    std::uint32_t turns_ = 0;
    std::uint32_t turns_per_reading_ = 8;
};

}  // namespace coppice::detail
