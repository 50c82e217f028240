// Messages in order, and the one subscriber that they are lent to: the source side of a queue.
#pragma once

#include <coppice/broker/link.hpp>

#include <algorithm>
#include <cstddef>
#include <deque>
#include <optional>

namespace coppice::broker {

template <class Body>
class shelf {
public:
    struct item {
        message<Body> content;
        std::uint64_t place;
        time_point expires;
        std::uint32_t returns = 0;  ///< How often it has been lent and come back.
    };

    [[nodiscard]] std::size_t waiting() const noexcept { return waiting_.size(); }
    [[nodiscard]] std::size_t lent() const noexcept { return loans_.size(); }
    [[nodiscard]] link_id link() const noexcept { return link_; }
    [[nodiscard]] const consumer<Body>& subscriber() const noexcept { return subscriber_; }
    [[nodiscard]] const item* oldest() const noexcept {
        return waiting_.empty() ? nullptr : &waiting_.front();
    }

    void add(message<Body> content, time_point expires = time_point::max()) {
        waiting_.push_back({std::move(content), next_place_++, expires});
    }

    item take_oldest() {
        item first = std::move(waiting_.front());
        waiting_.pop_front();
        return first;
    }

    void put_back(item returned) {
        const auto later =
            std::partition_point(waiting_.begin(), waiting_.end(),
                                 [&](const item& each) { return each.place < returned.place; });
        waiting_.insert(later, std::move(returned));
    }

    /// Ends the link, and returns its loans, oldest first.
    std::deque<item> recall() {
        std::deque<item> recalled;
        for (loan& each : std::exchange(loans_, {})) recalled.push_back(std::move(each.lent));
        link_ = no_link;
        subscriber_ = consumer<Body>();
        next_sequence_ = limit_ = 0;
        return recalled;
    }

    /// After `recall`.
    void lend_to(subscribe<Body> request) {
        link_ = request.link;
        subscriber_ = std::move(request.to);
        keeps_loans_ = !request.settled_on_delivery;
        subscriber_.send(ready{link_, waiting_.size()});
    }

    void grant(credit granted) noexcept {
        if (granted.link == link_ && link_ != no_link) limit_ = granted.limit;
    }

    [[nodiscard]] bool can_lend() const noexcept {
        return next_sequence_ < limit_ && !waiting_.empty();
    }

    /// A delivery that is refused stays here, and the subscriber loses its credit.
    void lend_oldest() {
        if (!subscriber_.send(delivery<Body>{link_, next_sequence_, waiting_.front().content})) {
            limit_ = 0;
            return;
        }
        if (keeps_loans_) loans_.push_back({next_sequence_, std::move(waiting_.front())});
        waiting_.pop_front();
        ++next_sequence_;
    }

    /// The loan that `request` ends, if there is one.
    std::optional<item> end_loan(const settle& request) {
        if (request.link != link_ || loans_.empty()) return {};
        const bool is_oldest = loans_.front().sequence == request.sequence;
        const auto found =
            is_oldest ? loans_.begin()
                      : std::partition_point(loans_.begin(), loans_.end(), [&](const loan& each) {
                            return each.sequence < request.sequence;
                        });
        if (found == loans_.end() || found->sequence != request.sequence) return {};
        std::optional<item> ended = std::move(found->lent);
        is_oldest ? loans_.pop_front() : void(loans_.erase(found));
        return ended;
    }

    /// Destroys what waits.
    void clear() noexcept { waiting_.clear(); }

private:
    struct loan {
        std::uint64_t sequence;
        item lent;
    };

    std::deque<item> waiting_;
    std::deque<loan> loans_;
    std::uint64_t next_place_ = 0;

    link_id link_ = no_link;
    consumer<Body> subscriber_{};
    std::uint64_t next_sequence_ = 0;
    std::uint64_t limit_ = 0;
    bool keeps_loans_ = true;
};

}  // namespace coppice::broker
