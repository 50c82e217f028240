// Workloads that only pass messages.
#include <cstdint>
#include <vector>

#include "harness.hpp"
#include "workloads.hpp"

namespace bench {
namespace {

/// Times `begin` and all that follows from it, then checks how many messages were handled in all.
template <class Tree, class Begin>
double timed_run(cp::runtime& runtime, const cp::handle<Tree>& tree, long ops, long others,
                 Begin begin) {
    const auto referee = tree.template find<"referee">();
    const double figure = ns_per_op(ops, [&] {
        begin();
        referee.ask(Go{}, cp::forever).get().value();
    });
    tree.stop().value();
    expect_count("messages", runtime.stats().handled, ops + others + 1);
    return figure;
}

struct Countdown {
    long left;
};

class Relay {
public:
    using messages = cp::messages<Countdown>;

    Relay(const std::vector<cp::address<Countdown>>& all, std::size_t me, cp::address<Done> referee)
        : next_(all[(me + 1) % all.size()]), referee_(std::move(referee)) {}

    void on(Countdown count) {
        if (count.left == 0) {
            referee_.send(Done{});
        } else {
            next_.send(Countdown{count.left - 1});
        }
    }

private:
    cp::address<Countdown> next_;
    cp::address<Done> referee_;
};

template <std::uint32_t Size>
double pass_around(std::size_t threads, long hops) {
    using Tree = cp::supervisor<cp::child<"referee", Referee>,
                                cp::child<"relay", Relay, cp::replicas<Size>>>;
    cp::runtime runtime{silent(threads)};
    const auto tree = runtime
                          .start<Tree>(cp::args<"referee">(1L),
                                       cp::args<"relay">(cp::address_of<"relay">, cp::replica_index,
                                                         cp::address_of<"referee">))
                          .value();
    const auto first = tree.template find<"relay">().front();
    return timed_run(runtime, tree, hops, 2, [&] { first.send(Countdown{hops}); });
}

struct Number {
    long value;
};

struct Counter {
    using messages = cp::messages<Number>;

    void on(Number) {
        if (--missing == 0) referee.send(Done{});
    }

    long missing;
    cp::address<Done> referee;
};

struct Produce {
    long count;
};

/// Deals its numbers out in turn, all from one handler.
struct Producer {
    using messages = cp::messages<Produce>;

    void on(Produce order) const {
        for (long sent = 0; sent < order.count;) {
            for (const auto& sink : sinks) sink.send(Number{sent++});
        }
    }

    std::vector<cp::address<Number>> sinks;
};

/// A chain of multiplications that no compiler can shorten.
std::uint64_t churn(std::uint64_t state, long steps) {
    for (long step = 0; step < steps; ++step)
        state = (state ^ (state >> 29U)) * 0xbf58476d1ce4e5b9U;
    return state;
}

/// The number of steps of `churn` that take 20 us here.
long steps_per_job() {
    constexpr long trial = 2'000'000;
    double best = 1e9;
    volatile std::uint64_t kept = 1;
    for (int round = 0; round < 5; ++round) {
        best = std::min(best, ns_per_op(trial, [&] { kept = churn(kept, trial); }));
    }
    return static_cast<long>(20'000 / best);
}

struct Cruncher {
    using messages = cp::messages<Number>;

    void on(Number number) {
        state = churn(state + static_cast<std::uint64_t>(number.value), steps);
        if (--missing == 0) referee.send(Done{});
    }

    long steps;
    long missing;
    cp::address<Done> referee;
    std::uint64_t state = 1;
};

}  // namespace

double ping_pong(std::size_t threads) { return pass_around<2>(threads, 2'000'000); }

double ring(std::size_t threads) { return pass_around<503>(threads, 5'000'000); }

double fan_in(std::size_t threads) {
    constexpr long senders = 100;
    constexpr long each = 20'000;
    using Tree =
        cp::supervisor<cp::child<"referee", Referee>, cp::child<"sink", Counter, cp::replicas<1>>,
                       cp::child<"producer", Producer, cp::replicas<senders>>>;
    cp::runtime runtime{silent(threads)};
    const auto tree = runtime
                          .start<Tree>(cp::args<"referee">(1L),
                                       cp::args<"sink">(senders * each, cp::address_of<"referee">),
                                       cp::args<"producer">(cp::address_of<"sink">))
                          .value();
    const auto producers = tree.find<"producer">();
    return timed_run(runtime, tree, senders * each, senders + 1, [&] {
        for (const auto& producer : producers) producer.send(Produce{each});
    });
}

double external(std::size_t threads) {
    constexpr long total = 2'000'000;
    using Tree = cp::supervisor<cp::child<"referee", Referee>, cp::child<"sink", Counter>>;
    cp::runtime runtime{silent(threads)};
    const auto tree = runtime
                          .start<Tree>(cp::args<"referee">(1L),
                                       cp::args<"sink">(total, cp::address_of<"referee">))
                          .value();
    const auto sink = tree.find<"sink">();
    return timed_run(runtime, tree, total, 1, [&] {
        for (long sent = 0; sent < total; ++sent) sink.send(Number{sent});
    });
}

double parallel(std::size_t threads) {
    constexpr long actors = 64;
    constexpr long each = 400;
    using Tree = cp::supervisor<cp::child<"referee", Referee>,
                                cp::child<"cruncher", Cruncher, cp::replicas<actors>>,
                                cp::child<"feeder", Producer>>;
    cp::runtime runtime{silent(threads)};
    const auto tree =
        runtime
            .start<Tree>(cp::args<"referee">(actors),
                         cp::args<"cruncher">(steps_per_job(), each, cp::address_of<"referee">),
                         cp::args<"feeder">(cp::address_of<"cruncher">))
            .value();
    return timed_run(runtime, tree, actors * each, actors + 1,
                     [&] { tree.find<"feeder">().send(Produce{actors * each}); });
}

}  // namespace bench
