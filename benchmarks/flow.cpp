// Workloads in which a slow actor holds others back, or must not.
#include <coppice/broker/queue.hpp>
#include <coppice/broker/shovel.hpp>

#include <cstdint>
#include <memory>
#include <span>
#include <thread>
#include <vector>

#include "harness.hpp"
#include "workloads.hpp"

namespace bench {
namespace {

namespace broker = cp::broker;

struct Item {
    std::uint64_t value;
};
struct More {};

/// Knows nothing of backpressure: it sends as fast as it is run.
struct Source {
    using messages = cp::messages<More>;

    void on_start(cp::context& context) { context.self(this).send(More{}); }
    void on(More, cp::context& context) {
        for (int sent = 0; sent < 100; ++sent) next.send(Item{1});
        if ((left -= 100) > 0) context.self(this).send(More{});
    }

    cp::address<Item> next;
    long left;
};

struct Stage {
    using messages = cp::messages<Item>;
    void on(Item item) const { next.send(item); }
    cp::address<Item> next;
};

/// Takes a microsecond for each item, some hundred times as long as the source.
struct Sink {
    using messages = cp::messages<Item>;

    void on(Item, cp::context& context) {
        const cp::time_point until = context.now() + std::chrono::microseconds{1};
        while (context.now() < until) {
        }
        if (--left == 0) referee.send(Done{});
    }

    cp::address<Done> referee;
    long left;
};

double pipeline_rss(std::size_t threads, long items) {
    using Tree = cp::supervisor<cp::child<"referee", Referee>, cp::child<"sink", Sink>,
                                cp::child<"stage", Stage>, cp::child<"source", Source>>;
    cp::runtime runtime{silent(threads)};
    const auto tree = runtime
                          .start<Tree>(cp::args<"referee">(1L),
                                       cp::args<"sink">(cp::address_of<"referee">, items),
                                       cp::args<"stage">(cp::address_of<"sink">),
                                       cp::args<"source">(cp::address_of<"stage">, items))
                          .value();
    tree.find<"referee">().ask(Verdict{}, cp::forever).get().value();
    return peak_rss_bytes() / 1024;
}

struct Sleeper {
    using messages = cp::messages<Go, More>;
    void on(Go) const { std::this_thread::sleep_for(std::chrono::milliseconds{300}); }
    void on(More) const {}
};

}  // namespace

/// How long an ask takes when it is queued behind handlers that block all the workers but one.
double take_over(std::size_t threads) {
    cp::runtime runtime{silent(threads)};
    const auto pool =
        runtime.start<cp::dynamic_supervisor<cp::child<"sleeper", Sleeper>>>().value();
    std::vector<cp::address_for<Sleeper>> all(threads);
    for (auto& each : all) each = pool.start_child().get().value();
    return ns_per_op(1, [&] {
        for (const auto& each : std::span(all).subspan(1)) each.send(Go{});
        all.front().ask(More{}).get().value();
    });
}

double pipeline_rss_1m(std::size_t threads) { return pipeline_rss(threads, 1'000'000); }

double pipeline_rss_10m(std::size_t threads) { return pipeline_rss(threads, 10'000'000); }

double shovel(std::size_t threads) {
    constexpr long length = 1'000'000;
    using Queue = broker::queue<long>;
    using Queues = cp::supervisor<cp::child<"from", Queue>, cp::child<"to", Queue>>;
    using Mover = cp::supervisor<
        cp::auto_shutdown::any_significant,
        broker::shovel_child<"shovel", broker::shovel<long>,
                             cp::backoff<cp::seconds<1>, cp::seconds<1>>, cp::significant>>;
    const auto store = [] { return std::make_shared<broker::queue_store<long>>(); };
    cp::runtime runtime{silent(threads)};
    const auto queues =
        runtime.start<Queues>(cp::args<"from">(store()), cp::args<"to">(store())).value();
    const auto from = queues.find<"from">();
    const auto to = queues.find<"to">();
    for (long body = 0; body < length; ++body) from.send(broker::enqueue<long>{{body}});
    from.ask(broker::get_status{}, cp::forever).get().value();

    const double figure = ns_per_op(length, [&] {
        const broker::shovel_options all{.delete_after = broker::queue_length{}};
        const auto memory = std::make_shared<broker::shovel_memory>();
        runtime.start<Mover>(cp::args<"shovel">(from, to, memory, all)).value().wait().value();
    });
    expect_count("moved", to.ask(broker::get_status{}).get().value().waiting, length);
    expect_count("left", from.ask(broker::get_status{}).get().value().waiting, 0);
    return figure;
}

}  // namespace bench
