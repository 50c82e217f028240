// A queue of an AMQP 0-9-1 broker as a shovel's source.
#pragma once

#include <coppice/broker/link.hpp>

#include <iterator>
#include <map>
#include <memory>
#include <optional>

#include "consumer.hpp"
#include "prefetched.hpp"
#include "socket_watch.hpp"

namespace amqp {

namespace broker = coppice::broker;

/// Each instance has one connection, and any trouble with that is a crash: declare it with backoff.
/// The loans that a link gives back stay here for the next, so that the broker charges them
/// nothing.
class Source {
    struct Connect {};
    struct Flush {};

public:
    using messages = coppice::messages<broker::subscribe<Content>, broker::credit, broker::settle,
                                       broker::close, SocketReady, Connect, Flush>;

    /// The shovel stops its intake, and the broker's answers come from the watching thread.
    static constexpr bool open_in_drain = true;

    explicit Source(std::shared_ptr<Endpoint> from) : from_(std::move(from)) {}

    void on_start(coppice::context& context) { context.self(this).send(Connect{}); }

    void on_stop(const coppice::exit_reason& reason) {
        watch_.reset();
        if (!consumer_ || reason == coppice::exit_kind::crashed) return;
        consumer_->finish();
        wire_->close();
    }

    void on(Connect, coppice::context& context) {
        note_outcome_of(*from_, [this] { may_measure_ = wire_.emplace(*from_).find_queue(); });
        consumer_.emplace(*wire_, from_->queue);
        watch_.emplace(wire_->socket(), context.self(this)).expect(false);
    }

    void on(broker::subscribe<Content> request) {
        on(broker::close{link_.terms.link});
        link_.terms = std::move(request);
        if (!may_measure_) return answer(std::nullopt);
        ++measurements_;
        wire_->send(AMQP_QUEUE_DECLARE_METHOD, amqp_queue_declare_t{0, bytes_in(from_->queue), 1, 0,
                                                                    0, 0, 0, amqp_empty_table});
    }

    void on(const broker::credit& granted, coppice::context& context) {
        if (granted.link != link_.terms.link) return;
        if (!has_credit() && first_message_due_ != coppice::time_point::max())
            first_message_due_ = context.now() + patience;
        link_.granted = granted;
        lend();
        plan_flush(context);
    }

    void on(const broker::settle& request, coppice::context& context) {
        if (request.link != link_.terms.link) return;
        const auto loan = link_.loans.extract(request.sequence);
        if (!loan) return;
        const std::uint64_t tag = loan.mapped().tag;
        if (request.how == broker::settlement::ack) consumer_->ack(tag);
        if (request.how == broker::settlement::requeue) consumer_->requeue(tag);
        if (request.how == broker::settlement::reject) consumer_->reject(tag);
        plan_flush(context);
    }

    void on(broker::close request) {
        if (request.link != link_.terms.link) return;
        for (auto& loans = link_.loans; !loans.empty();)
            prefetched_.put_back(std::move(loans.extract(std::prev(loans.end())).mapped()));
        link_ = link_state();
    }

    void on(SocketReady, coppice::context& context) {
        while (const std::optional<amqp_frame_t> frame = wire_->next_frame()) receive(*frame);
        flush(context);
        if (has_credit() && context.now() > first_message_due_) {
            first_message_due_ = coppice::time_point::max();
            context.report_stuck("the queue '" + from_->queue +
                                 "' has messages and delivers none: it is a stream, or another "
                                 "consumer has them all");
        }
        watch_->expect(false);
    }

    void on(Flush, coppice::context& context) {
        is_flush_due_ = false;
        flush(context);
    }

private:
    /// A stream keeps what it has for those who ask for its past, and can let go of nothing.
    static constexpr std::chrono::seconds patience{4};

    struct link_state {
        broker::subscribe<Content> terms{broker::no_link, broker::consumer<Content>()};
        broker::credit granted{.link = broker::no_link, .limit = 0, .final_limit = 0};
        std::uint64_t lent = 0;
        std::uint64_t lent_bytes = 0;
        std::map<std::uint64_t, Delivered> loans{};
    };

    void receive(const amqp_frame_t& frame) {
        if (frame.frame_type == AMQP_FRAME_METHOD) return receive(frame.payload.method);
        std::optional<Content> content = assembler_.add(frame);
        if (!content) return;
        first_message_due_ = coppice::time_point::max();
        consumer_->note_delivery(arriving_.delivery_tag, content->size());
        prefetched_.add({arriving_.delivery_tag, arriving_.redelivered != 0, std::move(*content)},
                        link_.terms.max_bytes);
        lend();
    }

    void receive(const amqp_method_t& method) {
        if (method.id == AMQP_BASIC_DELIVER_METHOD)
            arriving_ = fields_of<amqp_basic_deliver_t>(method);
        if (method.id == AMQP_BASIC_CANCEL_OK_METHOD) consumer_->note_cancelled();
        if (method.id == AMQP_QUEUE_DECLARE_OK_METHOD && --measurements_ == 0)
            answer(fields_of<amqp_queue_declare_ok_t>(method).message_count + prefetched_.size());
        if (method.id == AMQP_BASIC_CANCEL_METHOD)
            throw std::runtime_error(from_->broker() + ": the queue '" + from_->queue +
                                     "' has gone");
    }

    void answer(std::optional<std::uint64_t> length) {
        if (length > prefetched_.size())
            first_message_due_ = std::chrono::steady_clock::now() + patience;
        link_.terms.to.send(
            broker::ready{.link = link_.terms.link, .length = length, .marks_redelivery = true});
    }

    [[nodiscard]] bool has_credit() const noexcept {
        return link_.lent < link_.granted.limit && link_.lent_bytes < link_.granted.byte_limit;
    }

    void lend() {
        while (has_credit() && !prefetched_.empty()) {
            Delivered next = prefetched_.take();
            link_.lent_bytes += next.content.size();
            link_.terms.to.send(broker::delivery<Content>{
                link_.terms.link, link_.lent, {next.content}, next.redelivered});
            if (link_.terms.settled_on_delivery) {
                consumer_->ack(next.tag);
            } else {
                link_.loans.emplace_hint(link_.loans.end(), link_.lent, std::move(next));
            }
            ++link_.lent;
        }
    }

    /// It comes behind the settlements that are in the mailbox, so that they share one ack.
    void plan_flush(coppice::context& context) {
        if (!std::exchange(is_flush_due_, true)) context.self(this).send(Flush{});
    }

    void flush(coppice::context& context) {
        const std::uint64_t fetched = link_.lent + prefetched_.size();
        const std::uint64_t last = link_.granted.final_limit;
        const Demand wanted{link_.terms.window, link_.terms.max_bytes,
                            last - std::min(last, fetched), has_credit()};
        if (!consumer_->flush(wanted)) return;
        second_look_.cancel();
        second_look_ = context.after(this, Consumer::quiet_time, Flush{});
    }

    std::shared_ptr<Endpoint> from_;
    std::optional<Connection> wire_;
    std::optional<Consumer> consumer_;
    std::optional<SocketWatch> watch_;
    bool may_measure_ = false;
    int measurements_ = 0;  // Only the answer to the last is for the present link.
    bool is_flush_due_ = false;
    coppice::subscription second_look_;
    coppice::time_point first_message_due_ = coppice::time_point::max();

    amqp_basic_deliver_t arriving_{};
    Assembler assembler_;
    Prefetched prefetched_;
    link_state link_;
};

}  // namespace amqp
