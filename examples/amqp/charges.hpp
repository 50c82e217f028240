// When a message has been charged so often that a copy must take its place.
#pragma once

#include <algorithm>
#include <cstdint>
#include <optional>

#include "topology.hpp"

namespace amqp {

/// A quorum queue charges each unacknowledged message when the connection ends, and drops one whose
/// charges pass its limit. A copy has none, but it goes to the end of the queue.
class ChargePolicy {
public:
    /// A policy may set a limit that no declaration shows, so without the operator's word this
    /// expects a low one. It does so less if it is to keep the order.
    ChargePolicy(const Endpoint& from, const QueueTraits& queue, bool keeps_order)
        : known_(from.delivery_limit ? from.delivery_limit : queue.delivery_limit) {
        const std::uint64_t guess = keeps_order ? usual_limit : 2;
        limit_ = from.delivery_limit.value_or(std::min(known_.value_or(guess), guess));
        is_wary_ = !from.delivery_limit && !keeps_order;
    }

    /// It has just been delivered.
    [[nodiscard]] bool needs_copy_now(std::uint64_t charges) const noexcept {
        return charges >= safe_part_of(limit_);
    }

    /// The connection is about to be closed.
    [[nodiscard]] bool needs_copy_at_end(std::uint64_t charges) const noexcept {
        return charges >= (is_wary_ ? std::min<std::uint64_t>(limit_, 1) : limit_);
    }

    /// Whether a changed copy is better than the risk, if the broker takes no exact one. A message
    /// that might be moved as it is gets the benefit of the doubt.
    [[nodiscard]] bool allows_change(std::uint64_t charges, bool is_parked) const noexcept {
        const std::uint64_t limit = known_.value_or(is_parked ? limit_ : usual_limit);
        return charges >= std::min(limit, safe_part_of(limit));
    }

private:
    static constexpr std::uint64_t usual_limit = 20;

    /// The rest is kept for kills that come before the copy.
    static std::uint64_t safe_part_of(std::uint64_t limit) noexcept {
        return std::max({limit / 2, std::min<std::uint64_t>(limit, 2), std::uint64_t{1}});
    }

    std::optional<std::uint64_t> known_;
    std::uint64_t limit_;
    bool is_wary_;
};

}  // namespace amqp
