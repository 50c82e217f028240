// Tells which asks an overloaded actor should not begin, because it could not answer them in time.
//
// Served in order, each ask of a queue that is too long begins just before its deadline, and the
// work on it is wasted. So once that has happened, the actor times its handlers, and passes over
// the asks that have too little time left. That ends after a second in which it has caught up, has
// wasted nothing, and has had time to spare.
#pragma once

#include <coppice/detail/mailbox/letter.hpp>
#include <coppice/time.hpp>

#include <array>
#include <utility>

namespace coppice::detail {

class triage {
public:
    explicit triage(time_point now) noexcept : period_began_(now) {}

    [[nodiscard]] bool is_over(time_point now) noexcept {
        const duration length = now - period_began_;
        if (length < std::chrono::seconds{1}) return false;
        period_began_ = now;
        const bool has_had_time = std::exchange(time_served_, {}) < length - length / 10;
        const bool has_wasted = std::exchange(has_wasted_, false);
        return std::exchange(has_caught_up_, false) && has_had_time && !has_wasted;
    }

    void note_arrival(time_point deadline) noexcept {
        if (deadline > latest_deadline_) latest_deadline_ = deadline;
    }

    /// Whether to begin an ask that was given `allowed` until `deadline`.
    [[nodiscard]] bool admit(time_point now, message_index index, time_point deadline,
                             duration allowed) noexcept {
        const duration usual = usual_[index];
        const duration almost_all = allowed - allowed / 10;
        duration needed = usual;
        if (allowed > usual) {
            // Handlers vary, so it leaves a margin if another ask is waiting that has one.
            duration margin = smaller(3 * usual, (allowed - usual) / 2);
            const duration for_longest = longest_[index] + longest_[index] / 8;
            if (for_longest > usual + margin) margin = smaller(for_longest, almost_all) - usual;
            if (latest_deadline_ > later(now, usual + margin)) needed += margin;
        }
        // An ask that has hardly waited is always tried, which also keeps the estimate fresh.
        if (deadline - now < smaller(needed, almost_all)) return false;
        began_ = now;
        return true;
    }

    /// The handler of an ask has returned.
    void learn(time_point now, message_index index, bool was_wasted, bool has_caught_up) noexcept {
        has_wasted_ |= was_wasted;
        has_caught_up_ |= has_caught_up;
        if (began_ == end_of_time) return;
        const duration took = now - std::exchange(began_, end_of_time);
        time_served_ += took;
        duration& usual = usual_[index];
        usual = usual == duration::zero() ? took : usual + (took - usual) / 8;
        duration& longest = longest_[index];
        longest = took > longest ? took : longest - longest / 1024;
    }

private:
    static duration smaller(duration one, duration other) noexcept {
        return one < other ? one : other;
    }

    std::array<duration, max_messages + 1> usual_{};
    std::array<duration, max_messages + 1> longest_{};  // Each fades slowly.
    time_point began_ = end_of_time;
    time_point latest_deadline_{};

    time_point period_began_;
    duration time_served_{};
    bool has_caught_up_ = false;
    bool has_wasted_ = false;
};

}  // namespace coppice::detail
