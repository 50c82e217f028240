// The messages that a source has from its broker and has not lent: ready, parked, or being copied.
#pragma once

#include <coppice/context.hpp>

#include <algorithm>
#include <chrono>
#include <optional>
#include <string>
#include <utility>

#include "charges.hpp"
#include "consumer.hpp"
#include "keeper.hpp"
#include "parking.hpp"

namespace amqp {

class Stock {
public:
    struct Item {
        [[nodiscard]] std::uint64_t tag() const noexcept { return message.receipt.tag; }

        Delivered message;
        bool was_parked = false;
    };

    Stock(Connection& wire, Endpoint& from, const QueueTraits& queue,
          coppice::address<SocketReady> owner, coppice::context& context)
        : from_(from),
          queue_(queue),
          context_(context),
          consumer_(wire, from, queue),
          keeper_(wire.uri(), from.queue, std::move(owner),
                  [this](Keeper::Order&& it, const std::string& why_not) {
                      hear(std::move(it), why_not);
                  }),
          parking_(
              std::min<std::chrono::milliseconds>(std::chrono::seconds{30}, from.ack_timeout / 4)),
          policy_(from, queue, false) {
        if (queue.is_quorum) keeper_.get_ready();
    }

    [[nodiscard]] Consumer& consumer() noexcept { return consumer_; }
    [[nodiscard]] std::size_t ready() const noexcept { return ready_.size(); }
    [[nodiscard]] std::size_t size() const noexcept {
        return ready() + charged_.size() + parking_.size() + keeper_.size();
    }

    /// The new link knows nothing of those that are parked, so they are ready again.
    void begin_link(bool keeps_order, std::uint64_t max_bytes) {
        policy_ = ChargePolicy(from_, queue_, keeps_order);
        max_bytes_ = max_bytes;
        while (parking_.size() > 0) ready_.add(parking_.take_any(), max_bytes_);
    }

    /// It has just been delivered.
    void add(Delivered it) {
        consumer_.note_delivery(it.receipt.tag, it.content.size());
        it.content = as_original(std::move(it.content));
        const bool needs_copy = policy_.needs_copy_now(it.receipt.charges);
        (needs_copy ? charged_ : ready_)
            .add(std::move(it), needs_copy ? max_bytes_ / 8 : max_bytes_);
    }

    void take_back(Delivered it) { ready_.put_back(std::move(it)); }

    /// The broker ends a connection that holds a message for too long, and then others would be
    /// repeated. So if it `may_give_back`, a parked one goes back well before that.
    std::optional<Item> take(bool may_give_back) {
        if (!ready_.empty()) return Item{ready_.take()};
        while (!keeper_.is_busy()) {
            std::optional<Delivered> next = parking_.take_due();
            if (!next) break;
            const bool is_old = clock::now() - next->receipt.time > from_.ack_timeout / 2;
            if (!is_old || !may_give_back) return Item{std::move(*next), true};
            keeper_.put_back({std::move(*next), copy_form::exact, true});
        }
        return {};
    }

    void ack(const Item& it) {
        consumer_.ack(it.tag());
        consumer_.note_progress();
        if (it.was_parked) parking_.note_success();
    }

    void park(Delivered it) {
        consumer_.set_aside(it.receipt.tag);
        consumer_.note_progress();
        if (it.receipt.has_no_exact_copy && policy_.allows_change(it.receipt.charges, true))
            return keeper_.put_back({std::move(it), copy_form::wrapped, true});
        parking_.add(std::move(it));
    }

    /// Its owner calls this at each `SocketReady`.
    void work() {
        keeper_.work();
        while (!charged_.empty() && !keeper_.is_busy()) put_back(charged_.take(), false, true);
        keeper_.work();
        from_.parked = parking_.size();
    }

    /// The connection is about to be closed, which will charge all that it has.
    void finish() {
        work();
        is_finishing_ = true;
        const clock::time_point limit = clock::now() + std::chrono::seconds{10};
        const auto work_while = [&](auto holds) {
            for (keeper_.work(); holds() && clock::now() < limit;)
                keeper_.work(std::chrono::milliseconds{10});
        };
        const auto secure = [&](Delivered it, bool is_parked) {
            if (!policy_.needs_copy_at_end(it.receipt.charges) || clock::now() >= limit) return;
            put_back(std::move(it), is_parked);
            work_while([this] { return keeper_.is_busy(); });
        };
        while (!charged_.empty()) secure(charged_.take(), false);
        while (!ready_.empty()) secure(ready_.take(), false);
        while (parking_.size() > 0) secure(parking_.take_any(), true);
        work_while([this] { return keeper_.size() > 0; });
        keeper_.close();
        consumer_.send_settlements();
    }

private:
    using clock = std::chrono::steady_clock;

    /// One that `is_untried` keeps a charge for a try as it is, which shows whether it can be
    /// moved.
    void put_back(Delivered it, bool is_parked, bool is_untried = false) {
        const bool may_change =
            policy_.allows_change(it.receipt.charges - (is_untried ? 1 : 0), is_parked);
        keeper_.put_back(
            {std::move(it), may_change ? copy_form::wrapped : copy_form::exact, is_parked});
    }

    void hear(Keeper::Order&& it, const std::string& why_not) {
        const Receipt receipt = it.original.receipt;
        if (why_not.empty()) {
            ++from_.copies_put_back;
            if (it.form != copy_form::exact) {
                context_.report_stuck(name_of(it.original.content) +
                                      " was near its delivery limit, and the broker takes no exact "
                                      "copy of it: the source now has a changed one");
            }
            return consumer_.ack(receipt.tag);
        }
        if (!receipt.has_no_exact_copy || it.last_form != copy_form::exact)
            context_.report_stuck(
                "no copy can be put back to keep a message from its delivery limit: " + why_not);
        if (is_finishing_) return;
        if (!it.is_parked) return ready_.add(std::move(it.original), max_bytes_);
        // It cannot be held for ever, and once it has been charged a changed copy is allowed.
        const bool may_be_charged = receipt.has_no_exact_copy && it.last_form == copy_form::exact;
        may_be_charged ? consumer_.requeue(receipt.tag) : parking_.add(std::move(it.original));
    }

    Endpoint& from_;
    QueueTraits queue_;
    coppice::context& context_;
    Consumer consumer_;
    Keeper keeper_;
    Prefetched ready_;
    Prefetched charged_;  // These wait for the keeper.
    Parking parking_;
    ChargePolicy policy_;
    std::uint64_t max_bytes_ = 0;
    bool is_finishing_ = false;
};

}  // namespace amqp
