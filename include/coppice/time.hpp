// Time at run time, and spans of time as template arguments.
#pragma once

#include <coppice/detail/base/hide_macros.inc>

#include <chrono>
#include <concepts>
#include <cstdint>

namespace coppice {

using duration = std::chrono::steady_clock::duration;
using time_point = std::chrono::steady_clock::time_point;

/// A timeout that never passes.
inline constexpr duration forever = duration::max();

/// The same, for a file in which `forever` is Qt's macro.
inline constexpr duration no_timeout = forever;

/// As a parameter, takes any `std::chrono::duration`. One too long to hold, such as `hours::max()`,
/// means `forever`.
class any_duration {
public:
    constexpr any_duration() noexcept = default;

    template <class Rep, class Period>
    constexpr any_duration(std::chrono::duration<Rep, Period> given) noexcept {
        using roughly = std::chrono::duration<double, duration::period>;
        if (roughly(given) >= roughly(forever)) {
            value_ = forever;
        } else if (given > given.zero()) {
            value_ = std::chrono::ceil<duration>(given);
        }
    }

    /// Never negative.
    [[nodiscard]] constexpr duration value() const noexcept { return value_; }

private:
    duration value_{};
};

template <std::int64_t Count, class Unit>
struct time_span {
    static_assert(Count >= 0, "coppice: a span of time cannot be negative");
    static constexpr duration value = Unit{Count};
};

template <std::int64_t Count>
using nanoseconds = time_span<Count, std::chrono::nanoseconds>;
template <std::int64_t Count>
using microseconds = time_span<Count, std::chrono::microseconds>;
template <std::int64_t Count>
using milliseconds = time_span<Count, std::chrono::milliseconds>;
template <std::int64_t Count>
using seconds = time_span<Count, std::chrono::seconds>;
template <std::int64_t Count>
using minutes = time_span<Count, std::chrono::minutes>;
template <std::int64_t Count>
using hours = time_span<Count, std::chrono::hours>;

/// OTP's `infinity`, for a deadline option.
using no_deadline = time_span<forever.count(), duration>;

template <class T>
concept time_span_type = std::same_as<decltype(T::value), const duration>;

namespace detail {

inline constexpr time_point end_of_time = time_point::max();

/// `from + delay`, saturating at `end_of_time`. A negative delay counts as none.
constexpr time_point later(time_point from, duration delay) noexcept {
    if (delay <= duration::zero()) return from;
    return delay >= end_of_time - from ? end_of_time : from + delay;
}

}  // namespace detail
}  // namespace coppice

#include <coppice/detail/base/restore_macros.inc>
