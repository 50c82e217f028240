// Many senders, an outside sender, and long handlers.
#include <cstdint>
#include <vector>

#include "harness.hpp"
#include "workloads.hpp"

namespace bench {
namespace {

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

/// Deals its numbers out in turn, all from one handler.
struct Producer {
    using messages = cp::messages<Go>;

    void on(Go) const {
        for (long sent = 0; sent < count;) {
            for (const auto& sink : sinks) sink.send(Number{sent++});
        }
    }

    std::vector<cp::address<Number>> sinks;
    long count;
};

/// A chain of multiplications that no compiler can shorten.
std::uint64_t churn(std::uint64_t state, long steps) {
    for (long step = 0; step < steps; ++step)
        state = (state ^ (state >> 29U)) * 0xbf58476d1ce4e5b9U;
    return state;
}

/// They take about 20 us.
constexpr long steps_per_job = 15'000;

struct Cruncher {
    using messages = cp::messages<Number>;

    void on(Number number) {
        state = churn(state + static_cast<std::uint64_t>(number.value), steps_per_job);
        if (--missing == 0) referee.send(Done{});
    }

    long missing;
    cp::address<Done> referee;
    std::uint64_t state = 1;
};

}  // namespace

double fan_in(std::size_t threads) {
    constexpr long senders = 100;
    constexpr long each = 20'000;
    race<cp::child<"sink", Counter, cp::replicas<1>>,
         cp::child<"producer", Producer, cp::replicas<senders>>>
        it(threads, 1, cp::args<"sink">(senders * each, referee),
           cp::args<"producer">(cp::address_of<"sink">, each));
    const double figure = it.run(it.tree.find<"producer">(), senders * each);
    it.expect_messages(senders * each + senders + 2);
    return figure;
}

double external(std::size_t threads) {
    constexpr long total = 2'000'000;
    race<cp::child<"sink", Counter>> it(threads, 1, cp::args<"sink">(total, referee));
    const auto sink = it.tree.find<"sink">();
    const double figure = it.time(
        [&] {
            for (long sent = 0; sent < total; ++sent) sink.send(Number{sent});
        },
        total, 0);
    it.expect_messages(total + 2);
    return figure;
}

double parallel(std::size_t threads) {
    constexpr long actors = 64;
    constexpr long each = 400;
    race<cp::child<"cruncher", Cruncher, cp::replicas<actors>>, cp::child<"feeder", Producer>> it(
        threads, actors, cp::args<"cruncher">(each, referee),
        cp::args<"feeder">(cp::address_of<"cruncher">, actors * each));
    const double figure = it.run(std::vector{it.tree.find<"feeder">()}, actors * each);
    it.expect_messages(actors * each + actors + 2);
    return figure;
}

}  // namespace bench
