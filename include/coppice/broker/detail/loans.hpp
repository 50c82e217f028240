// The messages that a shovel has on loan: those in flight, and those that wait.
#pragma once

#include <coppice/broker/detail/blame.hpp>
#include <coppice/broker/link.hpp>

#include <cstdint>
#include <deque>
#include <map>
#include <optional>
#include <utility>
#include <vector>

namespace coppice::broker::detail {

/// An amount, by both of a window's measures.
struct room {
    std::uint64_t messages = 0;
    std::uint64_t bytes = 0;
};

template <class Body>
struct loan {
    std::optional<message<Body>> content;  ///< It is empty once the only copy has been published.
    link_id link = no_link;                ///< The source lent it on this link, with this sequence.
    std::uint64_t sequence = 0;
    std::uint64_t source_id = 0;
    std::uint64_t id = 0;  ///< The shovel's own: never 0, and in the source's order.
    std::uint64_t bytes = 0;
    std::uint64_t fingerprint = 0;
    time_point retry_at{};
    suspicion record{};
    bool redelivered = false;
    bool was_refused = false;
    bool is_alone = false;  ///< Nothing else has been in flight with it.
};

/// Loans in the source's order.
template <class Body>
class loan_line {
public:
    [[nodiscard]] bool empty() const noexcept { return all_.empty(); }
    [[nodiscard]] std::size_t size() const noexcept { return all_.size(); }
    [[nodiscard]] std::uint64_t bytes() const noexcept { return bytes_; }
    [[nodiscard]] const loan<Body>& front() const noexcept { return all_.begin()->second; }

    void add(loan<Body> it) {
        bytes_ += it.bytes;
        const std::uint64_t id = it.id;
        all_.emplace(id, std::move(it));
    }

    loan<Body> take_front() {
        bytes_ -= front().bytes;
        return std::move(all_.extract(all_.begin()).mapped());
    }

    /// Moves to `other` those that are due by `now`.
    void pass_due(loan_line& other, time_point now) {
        for (loan_line rest = std::exchange(*this, {}); !rest.empty();) {
            (rest.front().retry_at <= now ? other : *this).add(rest.take_front());
        }
    }

private:
    std::multimap<std::uint64_t, loan<Body>> all_;
    std::uint64_t bytes_ = 0;
};

/// The publishes of one link that have no outcome yet, by their sequence.
template <class Body>
class loans_in_flight {
public:
    [[nodiscard]] bool empty() const noexcept { return count_ == 0; }
    [[nodiscard]] std::size_t size() const noexcept { return count_; }
    [[nodiscard]] std::uint64_t bytes() const noexcept { return bytes_; }
    [[nodiscard]] std::uint64_t next_sequence() const noexcept { return first_ + recent_.size(); }
    [[nodiscard]] std::uint64_t oldest_sequence() const noexcept {
        return stragglers_.empty() ? first_ : stragglers_.begin()->first;
    }

    /// Whether the one loan in flight is a suspect, which none may join.
    [[nodiscard]] bool is_trying_suspect() const noexcept { return is_trying_suspect_; }

    const loan<Body>& add(loan<Body>&& it) {
        it.is_alone = count_ == 0;
        if (count_ == 1 && !recent_.empty()) recent_.front()->is_alone = false;
        is_trying_suspect_ = it.record.is_suspect();
        ++count_;
        bytes_ += it.bytes;
        recent_.emplace_back(std::move(it));
        // One outcome that is missing must not keep the places of all that follow it.
        if (recent_.size() > 2 * count_ + 64) {
            stragglers_.emplace(first_, std::move(*recent_.front()));
            recent_.front().reset();
            trim();
        }
        return *recent_.back();
    }

    std::optional<loan<Body>> take(std::uint64_t sequence) {
        std::optional<loan<Body>> found;
        if (sequence - first_ < recent_.size()) {
            found =
                std::exchange(recent_[static_cast<std::size_t>(sequence - first_)], std::nullopt);
            trim();
        } else if (auto late = stragglers_.extract(sequence)) {
            found = std::move(late.mapped());
        }
        if (!found) return found;
        --count_;
        bytes_ -= found->bytes;
        is_trying_suspect_ = false;
        return found;
    }

    /// The link has ended, and the next counts from 0.
    std::vector<loan<Body>> take_all() {
        std::vector<loan<Body>> all;
        while (!empty()) all.push_back(std::move(*take(oldest_sequence())));
        first_ = 0;
        return all;
    }

private:
    void trim() noexcept {
        for (; !recent_.empty() && !recent_.front(); ++first_) recent_.pop_front();
    }

    std::deque<std::optional<loan<Body>>> recent_;  // It begins with one that is in flight.
    std::map<std::uint64_t, loan<Body>> stragglers_;
    std::uint64_t first_ = 0;
    std::size_t count_ = 0;
    std::uint64_t bytes_ = 0;
    bool is_trying_suspect_ = false;
};

}  // namespace coppice::broker::detail
