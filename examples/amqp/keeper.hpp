// Keeps messages from their delivery limit, by putting confirmed copies back in the source queue.
#pragma once

#include <chrono>
#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <utility>

#include "copies.hpp"
#include "prefetched.hpp"
#include "publisher.hpp"
#include "socket_watch.hpp"

namespace amqp {

/// It has a connection of its own: an alarm stops a broker from reading any
/// that publishes, and the acks must get through.
class Keeper {
public:
    struct Order {
        Delivered original;
        copy_form last_form = copy_form::exact;  ///< It goes no further than this.
        bool is_parked = false;
        copy_form form = copy_form::exact;  ///< This is the one that it has got to.
    };

    /// `why_not` is empty if the queue has the copy, and the original is to be acknowledged.
    using Listener = std::function<void(Order&&, const std::string& why_not)>;

    Keeper(const Uri& broker, const std::string& queue, coppice::address<SocketReady> owner,
           Listener listener)
        : broker_(broker), queue_(queue), owner_(std::move(owner)), tell_(std::move(listener)) {}

    [[nodiscard]] std::size_t size() const noexcept { return orders_.size(); }

    /// Whether it is to be given no more for now. It holds each message twice.
    [[nodiscard]] bool is_busy() const noexcept {
        std::size_t bytes = 0;
        for (const auto& each : orders_) bytes += each.second.original.content.size();
        return orders_.size() >= 64 || bytes >= std::size_t{4} << 20U;
    }

    /// A link that is cut again and again may leave no time to connect once a copy is due.
    void get_ready() {
        guard([this] { line_ = std::make_unique<Line>(*this); });
        next_try_ = {};
    }

    void put_back(Order order) {
        if (clock::now() < next_try_) return tell_(std::move(order), last_fault_);
        const std::uint64_t tag = order.original.receipt.tag;
        Order& kept = orders_.emplace(tag, std::move(order)).first->second;
        guard([&] {
            if (!line_) line_ = std::make_unique<Line>(*this);
            publish(kept);
        });
    }

    /// Its owner calls this at each `SocketReady`, and after `put_back`.
    void work(std::chrono::milliseconds patience = {}) {
        if (!line_) return;
        guard([&] {
            line_->publisher.read(patience);
            if (line_->publisher.is_blocked()) throw std::runtime_error("the broker has an alarm");
            line_->watch.expect(line_->publisher.write());
        });
    }

    void close() const {
        if (line_) orders_.empty() ? line_->wire.close() : line_->wire.discard_unsent();
    }

private:
    using clock = std::chrono::steady_clock;

    struct Line {
        explicit Line(Keeper& of)
            : wire(of.broker_, "amqp_shovel copies"),
              publisher(wire, {"", of.queue_}, [&of](auto&& it) { of.hear(it); }),
              watch(wire.socket(), of.owner_) {}

        Connection wire;
        Publisher<std::uint64_t> publisher;
        SocketWatch watch;
    };

    void publish(const Order& it) {
        line_->publisher.add(it.original.receipt.tag,
                             copy_of(it.original.content, queue_, it.form, it.is_parked));
    }

    void hear(const Publisher<std::uint64_t>::Parcel& news) {
        Order& it = orders_.at(news.ticket);
        if (news.outcome == fate::refused) {
            it.original.receipt.has_no_exact_copy = true;
            if (it.form != it.last_form) {
                it.form = it.form == copy_form::exact ? copy_form::mended : copy_form::wrapped;
                return publish(it);
            }
        }
        const std::string why_not = news.outcome == fate::accepted  ? ""
                                    : news.outcome == fate::refused ? news.why
                                                                    : "the queue rejects it";
        tell_(std::move(orders_.extract(news.ticket).mapped()), why_not);
    }

    /// Trouble with this connection must not end the source's, which would charge them all again.
    template <class Step>
    void guard(Step step) {
        try {
            step();
        } catch (const std::runtime_error& error) {
            if (line_) line_->wire.discard_unsent();
            line_.reset();
            last_fault_ = error.what();
            next_try_ = clock::now() + std::chrono::seconds{5};
            for (auto& each : std::exchange(orders_, {}))
                tell_(std::move(each.second), last_fault_);
        }
    }

    const Uri& broker_;
    const std::string& queue_;
    coppice::address<SocketReady> owner_;
    Listener tell_;
    std::map<std::uint64_t, Order> orders_;  // By the original's tag.
    std::unique_ptr<Line> line_;
    std::string last_fault_;
    clock::time_point next_try_{};
};

}  // namespace amqp
