// Recognises a message that comes again because its ack was lost, so that it is counted only once.
#pragma once

#include <coppice/broker/link.hpp>

#include <algorithm>
#include <cstdint>
#include <deque>
#include <functional>
#include <optional>
#include <unordered_map>

namespace coppice::broker::detail {

/// Bodies that cannot be hashed all look alike, which errs towards moving more.
template <class Body>
std::uint64_t fingerprint_of(const message<Body>& it) {
    if constexpr (requires { std::hash<Body>{}(it.body); }) {
        return std::hash<Body>{}(it.body);
    } else {
        return bytes_of(it);
    }
}

class ack_history {
public:
    /// It remembers at least this many acks, and a window if that is more.
    static constexpr std::size_t depth = 65'536;

    /// The source has answered a new subscription. The latest acks may never have reached it.
    void begin_link(const ready& answer) {
        std::uint64_t may_be_lost = recent_.size();
        if (!answer.marks_redelivery && answer.length && expected_length_) {
            // Those that it did get have made it shorter.
            const std::uint64_t excess =
                *answer.length - std::min(*answer.length, *expected_length_);
            may_be_lost = std::min(may_be_lost, excess);
        }
        for (; may_be_lost > 0; --may_be_lost, recent_.pop_back()) ++doubted_[recent_.back()];
        expected_length_ = answer.length;
    }

    void note_ack(std::uint64_t fingerprint, std::size_t window) {
        if (recent_.size() == std::max(depth, window)) recent_.pop_front();
        recent_.push_back(fingerprint);
        if (expected_length_ > 0U) --*expected_length_;
    }

    /// Whether a delivery that may be a repeat looks like one.
    [[nodiscard]] bool is_repeat(std::uint64_t fingerprint) {
        const auto found = doubted_.find(fingerprint);
        if (found == doubted_.end()) return false;
        if (--found->second == 0) doubted_.erase(found);
        return true;
    }

private:
    std::deque<std::uint64_t> recent_;
    std::unordered_map<std::uint64_t, std::uint64_t> doubted_;
    std::optional<std::uint64_t> expected_length_;
};

}  // namespace coppice::broker::detail
