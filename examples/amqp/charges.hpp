// When a message has been charged so often that a copy must take its place.
#pragma once

#include <algorithm>
#include <cstdint>
#include <optional>

#include "endpoint.hpp"

namespace amqp {

/// A quorum queue charges each unacknowledged message when the connection ends, and drops one whose
/// charges pass its limit. A copy has none, but it goes to the end of the queue.
class ChargePolicy {
public:
    /// A policy may set a limit that no declaration shows, so without the operator's word this
    /// expects a low one. It does so less if it is to keep the order.
    ChargePolicy(const Endpoint& from, bool keeps_order) {
        const std::optional<std::uint64_t> declared =
            from.traits ? from.traits->delivery_limit : std::nullopt;
        const std::uint64_t guess = keeps_order ? usual_limit : 2;
        limit_ = from.delivery_limit.value_or(std::min(declared.value_or(guess), guess));
        is_guess_ = !from.delivery_limit && !keeps_order;
    }

    /// It has just been delivered. Half of the limit is kept for kills that come before the copy.
    [[nodiscard]] bool needs_copy_now(std::uint64_t charges) const noexcept {
        return charges >=
               std::max({limit_ / 2, std::min<std::uint64_t>(limit_, 2), std::uint64_t{1}});
    }

    /// The connection is about to be closed.
    [[nodiscard]] bool needs_copy_at_end(std::uint64_t charges) const noexcept {
        return charges >= (is_guess_ ? std::min<std::uint64_t>(limit_, 1) : limit_);
    }

    /// Whether a message that might be moved as it is must be changed, if no exact copy is taken.
    [[nodiscard]] bool is_last_chance(std::uint64_t charges) const noexcept {
        return charges >= (is_guess_ && limit_ == 2 ? usual_limit / 2 : limit_);
    }

private:
    static constexpr std::uint64_t usual_limit = 20;

    std::uint64_t limit_;
    bool is_guess_;
};

}  // namespace amqp
