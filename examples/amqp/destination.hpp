// A queue of an AMQP 0-9-1 broker as a shovel's destination.
#pragma once

#include <coppice/broker/inlets.hpp>

#include <map>
#include <memory>
#include <optional>

#include "publisher.hpp"
#include "socket_watch.hpp"

namespace amqp {

namespace broker = coppice::broker;

/// It accepts a message when the broker has confirmed it. Each instance has one connection, and any
/// trouble with that is a crash: declare it with backoff.
class Destination {
    struct Connect {};
    struct Flush {};

public:
    using messages = coppice::messages<broker::open, broker::publish<Content>, broker::inlet_down,
                                       SocketReady, Connect, Flush>;

    /// The shovel stops its intake, and the broker's answers come from the watching thread.
    static constexpr bool open_in_drain = true;

    explicit Destination(std::shared_ptr<Endpoint> to) : to_(std::move(to)) {}

    void on_start(coppice::context& context) { context.self(this).send(Connect{}); }

    /// What has no confirm stays at the source, so the less of it reaches the broker the better.
    void on_stop(const coppice::exit_reason& reason) {
        watch_.reset();
        if (!publisher_) return;
        const bool is_well = reason != coppice::exit_kind::crashed && !is_blocked_;
        if (is_well && unconfirmed_.empty()) return wire_->close();
        wire_->discard_unsent();
    }

    /// A queue that is missing may yet be declared, so that is no fault of the settings.
    void on(Connect, coppice::context& context) {
        note_outcome_of(*to_, [this] { wire_.emplace(*to_); });
        wire_->find_queue();
        wire_->send(AMQP_CONFIRM_SELECT_METHOD, amqp_confirm_select_t{1});
        publisher_.emplace(*wire_, to_->queue);
        watch_.emplace(wire_->socket(), context.self(this)).expect(false);
    }

    void on(broker::open request, coppice::context& context) {
        inlets_.add(std::move(request), this, context);
    }
    void on(broker::inlet_down gone) { inlets_.forget(gone.link); }

    void on(broker::publish<Content> incoming, coppice::context& context) {
        if (!inlets_.admit(incoming.link)) return;
        publisher_->add(incoming.content.body);
        unconfirmed_.emplace_hint(
            unconfirmed_.end(), ++published_,
            owed{{incoming.link, incoming.sequence, broker::verdict::accepted},
                 std::move(incoming.content.body)});
        if (!std::exchange(is_flush_due_, true)) context.self(this).send(Flush{});
    }

    void on(Flush) {
        is_flush_due_ = false;
        if (!is_blocked_ && publisher_->write()) watch_->expect(true);
    }

    void on(SocketReady) {
        while (const std::optional<amqp_frame_t> frame = wire_->next_frame()) {
            if (frame->frame_type == AMQP_FRAME_METHOD) {
                receive(frame->payload.method);
            } else if (const std::optional<Content> returned = assembler_.add(*frame)) {
                note_return(*returned);
            }
        }
        watch_->expect(!is_blocked_ && publisher_->write());
    }

private:
    struct owed {
        broker::outcome result;
        Content content;
    };

    void receive(const amqp_method_t& method) {
        if (method.id == AMQP_BASIC_ACK_METHOD) {
            const auto& ack = fields_of<amqp_basic_ack_t>(method);
            confirm(ack.delivery_tag, ack.multiple != 0, false);
        } else if (method.id == AMQP_BASIC_NACK_METHOD) {
            const auto& nack = fields_of<amqp_basic_nack_t>(method);
            confirm(nack.delivery_tag, nack.multiple != 0, true);
        } else if (method.id == AMQP_CONNECTION_BLOCKED_METHOD ||
                   method.id == AMQP_CONNECTION_UNBLOCKED_METHOD) {
            is_blocked_ = method.id == AMQP_CONNECTION_BLOCKED_METHOD;
            inlets_.block_all(is_blocked_);
        }
    }

    void confirm(std::uint64_t tag, bool with_earlier, bool is_rejected) {
        auto each = with_earlier ? unconfirmed_.begin() : unconfirmed_.find(tag);
        for (; each != unconfirmed_.end() && each->first <= tag; each = unconfirmed_.erase(each)) {
            if (is_rejected) each->second.result.what = broker::verdict::rejected;
            inlets_.answer(each->second.result);
        }
    }

    /// A return has no number, and comes before the ack of the same message. Returns come in order.
    void note_return(const Content& returned) {
        for (auto each = unconfirmed_.upper_bound(last_returned_); each != unconfirmed_.end();
             ++each) {
            if (each->second.content.body() != returned.body()) continue;
            each->second.result.what = broker::verdict::unroutable;
            last_returned_ = each->first;
            return;
        }
    }

    std::shared_ptr<Endpoint> to_;
    std::optional<Connection> wire_;
    std::optional<Publisher> publisher_;
    std::optional<SocketWatch> watch_;
    bool is_flush_due_ = false;
    bool is_blocked_ = false;

    broker::inlets inlets_;
    std::map<std::uint64_t, owed> unconfirmed_;  // The broker numbers publishes from 1.
    std::uint64_t published_ = 0;
    std::uint64_t last_returned_ = 0;
    Assembler assembler_;
};

}  // namespace amqp
