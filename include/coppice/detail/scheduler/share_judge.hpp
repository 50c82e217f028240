// Decides how many workers should share a pool's load.
#pragma once

#include <coppice/time.hpp>

#include <cstddef>
#include <cstdint>
#include <utility>

namespace coppice::detail {

/// What a pool has done in some span of time. A *step* is a message, a start or a resumption.
struct load_sample {
    duration length{};
    duration busy{};     ///< This is summed over the workers.
    duration backlog{};  ///< For so long, jobs were waiting for a worker.
    std::uint64_t steps = 0;
};

/// Long steps go to every worker. With short ones, moving actors between cores may cost more than
/// it gains, and only a *trial* can tell: it doubles or halves the workers for a few milliseconds.
/// The larger number stands if it takes a tenth more steps in a second. Each trial that changes
/// nothing doubles the wait for the next, and a clear verdict lengthens it further, until the load
/// changes.
class share_judge {
public:
    /// Long steps may be waiting, but short ones can use no more workers than there are processors.
    share_judge(std::size_t workers, std::size_t processors) noexcept
        : workers_(workers), most_(workers < processors ? workers : processors) {}

    [[nodiscard]] std::size_t wanted() const noexcept { return wanted_; }

    /// The pool has been idle, so its next load is a new one.
    void forget(time_point now) noexcept {
        if (before_trial_ != 0) wanted_ = std::exchange(before_trial_, 0);
        window_ = {};
        rate_ = 0;
        load_changed(now);
    }

    void hear(time_point now, const load_sample& tick) noexcept {
        // The first tick after a change shows only the time that a thread takes to wake.
        if (std::exchange(is_settling_, false)) return;
        window_.length += tick.length;
        window_.busy += tick.busy;
        window_.backlog += tick.backlog;
        window_.steps += tick.steps;
        const bool is_new_load = rate_ == 0 && window_.backlog > duration::zero();
        if (window_.length >= window_length || is_new_load) judge(now, std::exchange(window_, {}));
    }

private:
    static constexpr duration window_length = std::chrono::microseconds{1900};
    static constexpr duration long_step = std::chrono::microseconds{2};
    static constexpr duration tiny_step = std::chrono::nanoseconds{100};
    static constexpr duration first_wait = std::chrono::milliseconds{20};
    static constexpr int most_doublings = 6;

    void judge(time_point now, const load_sample& seen) noexcept {
        const double rate =
            static_cast<double>(seen.steps) / static_cast<double>(seen.length.count());
        const duration step = seen.busy / static_cast<duration::rep>(seen.steps + 1);
        if (before_trial_ != 0) return end_trial(now, rate);

        // One odd window may be the machine's doing.
        const bool is_long = step >= long_step;
        if (std::exchange(was_long_, is_long) && is_long) {
            wanted_ = workers_;
            rate_ = rate;
            return load_changed(now);
        }
        if (wanted_ > most_) wanted_ = most_;
        const bool is_odd = rate > 1.5 * rate_ || rate_ > 1.5 * rate;
        const bool has_changed = std::exchange(was_odd_, is_odd) && is_odd;
        if (has_changed) load_changed(now);
        if (has_changed || rate_ == 0 || !is_odd) rate_ = rate;

        const bool may_grow = wanted_ < most_ && 2 * seen.backlog >= seen.length;
        const bool grows = may_grow && (wanted_ == 1 || tries_more_);
        // Tiny steps seldom gain, so a short burst of them has no trial.
        const duration delay = grows && step < tiny_step ? first_wait : duration{};
        if (now < next_trial_ + delay || (is_odd && rate != rate_) || (!grows && wanted_ == 1))
            return;
        before_trial_ = wanted_;
        wanted_ = grows ? (2 * wanted_ < most_ ? 2 * wanted_ : most_) : (wanted_ + 1) / 2;
        is_settling_ = true;
    }

    void end_trial(time_point now, double rate) noexcept {
        const std::size_t before = std::exchange(before_trial_, 0);
        const bool has_grown = wanted_ > before;
        const bool stands = has_grown ? rate > 1.1 * rate_ : 1.1 * rate >= rate_;
        const bool is_clear = rate > 1.3 * rate_ || rate_ > 1.3 * rate;
        tries_more_ = has_grown == stands;
        if (stands) {
            rate_ = rate;
        } else {
            wanted_ = before;
            is_settling_ = true;
        }
        const bool goes_on = stands && wanted_ != 1 && wanted_ != most_;
        doublings_ = stands ? 0 : doublings_ < most_doublings ? doublings_ + 1 : most_doublings;
        if (is_clear && !goes_on && doublings_ < 3) doublings_ = 3;
        next_trial_ = goes_on ? now : now + first_wait * (1 << doublings_);
    }

    void load_changed(time_point now) noexcept {
        doublings_ = 0;
        next_trial_ = now;
    }

    const std::size_t workers_;
    const std::size_t most_;
    std::size_t wanted_ = 1;
    std::size_t before_trial_ = 0;  // It is 0 between trials.
    load_sample window_;
    double rate_ = 0;  // So many steps were taken in a nanosecond, outside a trial.
    time_point next_trial_{};
    int doublings_ = 0;
    bool tries_more_ = true;
    bool is_settling_ = false;
    bool was_long_ = false;
    bool was_odd_ = false;
};

}  // namespace coppice::detail
