// A fast source and a slow quorum queue, joined by coppice's shovel and by one that ignores block
// as RabbitMQ's local shovel does. In virtual time, so the figures are the same on every machine.
#include <coppice/broker/queue.hpp>
#include <coppice/broker/shovel.hpp>

#include <cstdio>

#include "options.hpp"

namespace {

namespace cp = coppice;
namespace broker = coppice::broker;
using namespace std::chrono_literals;
using broker::ack_mode;

constexpr cp::duration commit_delay = 1ms;
constexpr std::size_t commit_batch = 16;

/// Has a message for every credit, at once, until it has sent `length`.
struct Firehose {
    using messages =
        cp::messages<broker::subscribe<int>, broker::credit, broker::settle, broker::close>;

    void on(broker::subscribe<int> request) {
        subscriber = std::move(request.to);
        subscriber.send(broker::ready{request.link, length});
    }
    void on(broker::credit granted) {
        for (; sent < std::min(granted.limit, length); ++sent) {
            subscriber.send(broker::delivery<int>{granted.link, sent, {0}});
        }
    }
    void on(broker::settle) {}
    void on(broker::close) {}

    std::uint64_t length;
    std::uint64_t sent = 0;
    broker::consumer<int> subscriber{};
};

/// RabbitMQ's rule: once half the credit is used and under 1000 messages are unacknowledged, grant
/// 1000 anew. Only on_confirm leaves any unacknowledged, and nothing heeds `flow`.
template <ack_mode Mode>
struct DeafShovel {
    using messages = cp::messages<broker::ready, broker::delivery<int>, broker::exhausted,
                                  broker::flow, broker::outcome>;
    static constexpr broker::link_id link = 1;

    void on_start(cp::context& context) const {
        to.send(broker::open{link, context.self(this)});
        from.send(broker::subscribe<int>{link, context.self(this), Mode == ack_mode::no_ack});
    }
    void on(broker::ready) { regrant(); }
    void on(broker::exhausted) {}
    void on(broker::flow) {}
    void on(broker::delivery<int> lent) {
        to.send(broker::publish<int>{link, delivered++, std::move(lent.content)});
        if (Mode == ack_mode::on_publish) from.send(broker::settle{link, lent.sequence});
        if (Mode == ack_mode::on_confirm) ++unacknowledged;
        regrant();
    }
    void on(broker::outcome result) {
        if (Mode != ack_mode::on_confirm) return;
        from.send(broker::settle{link, result.sequence});
        --unacknowledged;
        regrant();
    }
    void regrant() {
        if (limit - delivered <= 500 && unacknowledged < 1000)
            from.send(broker::credit{link, limit = delivered + 1000});
    }

    broker::source<int> from;
    broker::destination<int> to;
    std::uint64_t delivered = 0;
    std::uint64_t limit = 0;
    std::uint64_t unacknowledged = 0;
};

template <class Shovel, class... Extra>
void print_row(const char* mode, const char* name, std::uint64_t length, const Extra&... extra) {
    using Tree =
        cp::supervisor<cp::child<"source", Firehose>, cp::child<"queue", broker::queue<int>>,
                       cp::child<"shovel", Shovel>>;
    // What is committed expires at once, in place of a consumer.
    const auto store = std::make_shared<broker::queue_store<int>>(
        broker::queue_options<int>{.ttl = 0s,
                                   .commit_delay = commit_delay,
                                   .commit_batch = commit_batch,
                                   .publisher_limit = broker::quorum});
    cp::simulation sim{{.observer = nullptr}};
    const auto tree = sim.start<Tree>(cp::args<"source">(length), cp::args<"queue">(store),
                                      cp::args<"shovel">(cp::address_of<"source">,
                                                         cp::address_of<"queue">, extra...))
                          .value();
    const auto queue = tree.template find<"queue">();
    broker::queue_status status;
    while (status.deaths[0] < length) {
        sim.advance(commit_delay);
        status = queue.ask(broker::get_status{}).get().value();
    }
    const std::chrono::duration<double> taken = sim.now().time_since_epoch();
    const double rate = static_cast<double>(length) / taken.count();
    std::printf("%-11s %-14s %9s %13zu %11.0f %6.1f%%\n", mode, name,
                std::to_string(length).c_str(), status.peak_uncommitted, rate,
                100 * rate / (commit_batch * (1s / commit_delay)));
}

template <ack_mode Mode>
void print_mode(const char* mode, std::uint64_t most) {
    for (const std::uint64_t length : {most / 10, most}) {
        print_row<broker::shovel<int, Mode>>(mode, "coppice", length,
                                             std::make_shared<broker::shovel_memory>());
    }
    for (const std::uint64_t length : {most / 10, most})
        print_row<DeafShovel<Mode>>(mode, "ignores_block", length);
}

int run(const example::command_line& given) {
    const std::uint64_t most = given.number("--messages", 10, 10'000'000).value_or(1'000'000);
    std::printf(
        "A quorum queue that commits %zu messages a millisecond, and blocks a publisher at 33\n",
        commit_batch);
    std::printf("%-11s %-14s %9s %13s %11s %7s\n", "ack mode", "shovel", "messages", "peak backlog",
                "per second", "busy");
    print_mode<ack_mode::on_confirm>("on_confirm", most);
    print_mode<ack_mode::on_publish>("on_publish", most);
    print_mode<ack_mode::no_ack>("no_ack", most);
    return 0;
}

}  // namespace

int main(int argc, char** argv) {
    return example::run_main(argc, argv, {"--messages"}, 0, "shovel_backpressure [--messages N]",
                             run);
}
