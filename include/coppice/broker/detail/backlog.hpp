// The loans of a shovel that are not in flight, and the rounds in which they are retried.
#pragma once

#include <coppice/broker/detail/loans.hpp>

#include <cstdint>
#include <utility>

namespace coppice::broker::detail {

/// A loan *rests* until a round finds it due, and then *waits* to be published.
///
/// A window of loans may rest. Further ones are deferred, if the source can do that, so that those
/// behind them get their chance. Each round defers a window at most, and so the rounds sweep
/// through the source, however many of its messages cannot move.
template <class Body>
class backlog {
public:
    explicit backlog(room window) noexcept : window_(window) {}

    [[nodiscard]] std::size_t size() const noexcept { return waiting.size() + resting.size(); }

    [[nodiscard]] bool is_resting_full() const noexcept {
        return resting.size() >= window_.messages || resting.bytes() >= window_.bytes;
    }

    void note_deferred(const loan<Body>& it) noexcept {
        ++deferred_.messages;
        deferred_.bytes += it.bytes;
        has_deferred_ = true;
    }

    [[nodiscard]] bool is_round_full() const noexcept {
        return deferred_.messages >= window_.messages || deferred_.bytes >= window_.bytes;
    }

    [[nodiscard]] bool needs_round() const noexcept { return has_deferred_ || !resting.empty(); }

    /// Returns whether the deferred messages are to come again: the sweep has reached the source's
    /// end, or the destination has begun to take those that rested.
    [[nodiscard]] bool begin_round(time_point now) {
        const bool rewinds = has_deferred_ && (!is_round_full() || !is_resting_full());
        if (rewinds) has_deferred_ = false;
        deferred_ = {};
        resting.pass_due(waiting, now);
        return rewinds;
    }

    /// The source has taken them all back. Returns them, in its order.
    loan_line<Body> take_all() {
        resting.pass_due(waiting, time_point::max());
        deferred_ = {};
        has_deferred_ = false;
        return std::exchange(waiting, {});
    }

    loan_line<Body> waiting;
    loan_line<Body> resting;

private:
    room window_;
    room deferred_;  // In this round.
    bool has_deferred_ = false;
};

}  // namespace coppice::broker::detail
