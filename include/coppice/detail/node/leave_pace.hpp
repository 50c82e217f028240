// When a doubt gives a paused node leave.
#pragma once

#include <coppice/detail/node/wait_graph.hpp>
#include <coppice/time.hpp>

#include <cstdint>

namespace coppice::detail {

/// A doubt may be mistaken, so what it costs in memory must stay small however long the receiver
/// takes by itself.
///
/// Leave is free while the receiver is no deeper than it has been. Otherwise it needs a standstill,
/// and is on *trial*: if progress does not follow promptly, the next needs a standstill more than
/// twice as long. So that soon outlasts the gaps of a receiver that needs no help.
class leave_pace {
public:
    /// Returns zero if leave is to be given now, and otherwise how soon to ask again.
    [[nodiscard]] duration ask(const doubt& seen, std::int64_t depth, time_point now,
                               duration first_patience = {}) noexcept {
        if (deepest_ < 0) patience_ = first_patience;
        if (depth <= deepest_) return {};
        if (is_on_trial_) return until_verdict(now);
        const duration since = deepest_ < 0 ? forever : now - given_at_;
        if (const duration still = seen.lasted < since ? seen.lasted : since; still < patience_)
            return patience_ - still;
        deepest_ = depth;
        given_at_ = now;
        progress_ = seen.progress;
        is_on_trial_ = true;
        return {};
    }

    /// Judges the last leave if that is due. `chance` keeps it out of step with a periodic timer.
    void judge(const doubt& seen, time_point now, std::uint64_t chance) noexcept {
        constexpr duration least = std::chrono::milliseconds{1};
        const bool has_got_on = seen.progress != progress_;
        if (!is_on_trial_ || (!has_got_on && until_verdict(now) > shortest_wait)) return;
        if (has_got_on && now - given_at_ <= patience_ / 8 + shortest_wait) {
            patience_ = patience_ > 2 * least ? patience_ / 2 : least;
        } else if (now == given_at_) {
            return;
        } else if (patience_ < forever / 8) {
            patience_ = least + 2 * patience_;
        }
        patience_ += patience_ / 1024 * static_cast<int>(chance % 512);
        is_on_trial_ = false;
    }

    /// How soon the wait is to look again, if its keeper wants that after `wanted`.
    [[nodiscard]] duration next_look(const doubt& seen, duration wanted,
                                     time_point now) const noexcept {
        if (!seen.is_due() && seen.next_look < wanted) wanted = seen.next_look;
        return until_verdict(now) < wanted ? until_verdict(now) : wanted;
    }

private:
    static constexpr duration shortest_wait = std::chrono::microseconds{20};

    [[nodiscard]] duration until_verdict(time_point now) const noexcept {
        if (!is_on_trial_) return forever;
        const duration left = patience_ / 16 - (now - given_at_);
        return left > shortest_wait ? left : shortest_wait;
    }

    std::int64_t deepest_ = -1;
    duration patience_{};
    time_point given_at_{};
    std::uint64_t progress_ = 0;
    bool is_on_trial_ = false;
};

}  // namespace coppice::detail
