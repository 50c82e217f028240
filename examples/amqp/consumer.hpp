// Keeps a subscription to a queue that fetches no more than is wanted, and sends the acks.
#pragma once

#include <algorithm>
#include <chrono>
#include <cstdint>
#include <set>
#include <string>
#include <vector>

#include "connection.hpp"

namespace amqp {

/// What the shovel has said that it wants.
struct Demand {
    std::uint64_t window = 0;
    std::uint64_t max_bytes = 0;
    std::uint64_t at_most = 0;  ///< It will never want more than so many further messages.
    bool has_credit = false;
};

/// A quorum queue charges each message that is fetched and not acked, and a subscription's prefetch
/// cannot be changed. So it cancels one that does not fit, and makes another.
class Consumer {
public:
    Consumer(Connection& connection, const std::string& queue) : wire_(connection), queue_(queue) {}

    void note_delivery(std::uint64_t tag, std::uint64_t bytes) {
        unsettled_.insert(unsettled_.end(), tag);
        last_tag_ = tag;
        ++own_unsettled_;
        if (owed_ > 0) --owed_;
        last_traffic_ = clock::now();
        largest_ = std::max(bytes, largest_ - largest_ / 1024);
    }

    void note_cancelled() noexcept { state_ = state::none; }

    void ack(std::uint64_t tag) { settle(tag, acks_); }
    void requeue(std::uint64_t tag) { settle(tag, requeues_); }
    void reject(std::uint64_t tag) { settle(tag, rejects_); }

    /// Returns whether it is waiting for the broker to fall quiet, and must be called again soon.
    bool flush(const Demand& wanted) {
        const std::uint64_t fitting = fitting_prefetch(wanted);
        const std::uint64_t may_come = prefetch_ - std::min(prefetch_, own_unsettled_);
        const bool fits = may_come <= wanted.at_most && prefetch_ <= 2 * fitting &&
                          2 * prefetch_ >= std::min(fitting, wanted.at_most);
        if (state_ == state::active && !fits) {
            // A cancel sends back, with a charge, what is on its way. So that must arrive first,
            // and the settlements wait, as each would let the broker send one more.
            if (owed_ > 0 && clock::now() < last_traffic_ + quiet_time) return true;
            cancel();
        }
        send_settlements();
        const std::uint64_t room = fitting - std::min<std::uint64_t>(fitting, unsettled_.size());
        const std::uint64_t prefetch = std::min(room, wanted.at_most);
        if (state_ == state::none && wanted.has_credit && prefetch > 0 &&
            2 * prefetch >= std::min(fitting, wanted.at_most)) {
            subscribe(prefetch);
        }
        return false;
    }

    /// The connection is about to close.
    void finish() {
        if (state_ == state::active) cancel();
        send_settlements();
    }

    /// A broker that may send and has not for this long has nothing to send.
    static constexpr std::chrono::milliseconds quiet_time{500};

private:
    using clock = std::chrono::steady_clock;
    enum class state : std::uint8_t { none, active, cancelling };

    /// It begins with few, until it has seen how large they are.
    [[nodiscard]] std::uint64_t fitting_prefetch(const Demand& wanted) const noexcept {
        const std::uint64_t by_bytes = largest_ == 0 ? 4 : wanted.max_bytes / largest_;
        return std::clamp<std::uint64_t>(std::min(by_bytes, wanted.window), 1, UINT16_MAX);
    }

    void settle(std::uint64_t tag, std::vector<std::uint64_t>& unsent) {
        unsettled_.erase(tag);
        if (tag >= first_own_tag_) --own_unsettled_;
        unsent.push_back(tag);
    }

    /// One ack covers all those that are older than the oldest unsettled message.
    void send_settlements() {
        const std::uint64_t may_come = prefetch_ - std::min(prefetch_, own_unsettled_);
        if (std::exchange(owed_, may_come) < may_come) last_traffic_ = clock::now();
        for (const std::uint64_t tag : std::exchange(requeues_, {}))
            wire_.send(AMQP_BASIC_REJECT_METHOD, amqp_basic_reject_t{tag, 1});
        for (const std::uint64_t tag : std::exchange(rejects_, {}))
            wire_.send(AMQP_BASIC_REJECT_METHOD, amqp_basic_reject_t{tag, 0});
        std::uint64_t up_to = 0;
        for (const std::uint64_t tag : std::exchange(acks_, {})) {
            if (unsettled_.empty() || tag < *unsettled_.begin()) {
                up_to = std::max(up_to, tag);
            } else {
                wire_.send(AMQP_BASIC_ACK_METHOD, amqp_basic_ack_t{tag, 0});
            }
        }
        if (up_to > 0) wire_.send(AMQP_BASIC_ACK_METHOD, amqp_basic_ack_t{up_to, 1});
    }

    void subscribe(std::uint64_t prefetch) {
        name_ = "amqp_shovel-" + std::to_string(++subscriptions_);
        wire_.send(AMQP_BASIC_QOS_METHOD,
                   amqp_basic_qos_t{0, static_cast<std::uint16_t>(prefetch), 0});
        wire_.send(AMQP_BASIC_CONSUME_METHOD,
                   amqp_basic_consume_t{0, bytes_in(queue_), bytes_in(name_), 0, 0, 0, 0,
                                        amqp_empty_table});
        state_ = state::active;
        prefetch_ = prefetch;
        first_own_tag_ = last_tag_ + 1;
        own_unsettled_ = 0;
        owed_ = prefetch;
        last_traffic_ = clock::now();
    }

    void cancel() {
        wire_.send(AMQP_BASIC_CANCEL_METHOD, amqp_basic_cancel_t{bytes_in(name_), 0});
        state_ = state::cancelling;
    }

    Connection& wire_;
    const std::string& queue_;

    state state_ = state::none;
    std::string name_;
    std::uint64_t subscriptions_ = 0;
    std::uint64_t prefetch_ = 0;
    std::uint64_t first_own_tag_ = 1;  // The present subscription's deliveries begin here.
    std::uint64_t own_unsettled_ = 0;
    std::uint64_t owed_ = 0;  // The broker has leave to send so many more.
    clock::time_point last_traffic_;

    std::set<std::uint64_t> unsettled_;
    std::uint64_t last_tag_ = 0;
    std::uint64_t largest_ = 0;  // It fades slowly.
    std::vector<std::uint64_t> acks_, requeues_, rejects_;
};

}  // namespace amqp
