// Eight workers behind one actor that fans a job out to them and gathers their parts.
#pragma once

#include <coppice/coppice.hpp>

#include <chrono>
#include <cstddef>
#include <vector>

namespace worker_pool {

namespace cp = coppice;

/// How many primes there are from `first` up to, not including, `last`.
struct Count {
    using reply = long;
    long first;
    long last;
};

struct Worker {
    using messages = cp::messages<Count>;

    long on(Count range) const {
        long primes = 0;
        for (long number = std::max(range.first, 2L); number < range.last; ++number) {
            long divisor = 2;
            while (divisor * divisor <= number && number % divisor != 0) ++divisor;
            primes += divisor * divisor > number ? 1 : 0;
        }
        return primes;
    }
};

/// A part that fails, by a crash or by taking too long, goes once to the next worker.
struct Gatherer {
    using messages = cp::messages<Count>;
    static constexpr cp::duration patience = std::chrono::seconds{2};

    cp::task<long> on(Count whole, cp::context& context) const {
        std::vector<cp::pending<long>> asks;
        for (const auto& worker : workers)
            asks.push_back(worker.ask(part(whole, asks.size()), patience));
        auto parts = co_await context.when_all(std::move(asks));

        long primes = 0;
        for (std::size_t at = 0; at < parts.size(); ++at) {
            const auto& next = workers[(at + 1) % workers.size()];
            if (!parts[at]) parts[at] = co_await next.ask(part(whole, at), patience);
            if (!parts[at]) context.fail(parts[at].error().message());
            primes += parts[at].value_or(0);
        }
        co_return primes;
    }

    [[nodiscard]] Count part(Count whole, std::size_t at) const {
        const auto edge = [&](std::size_t parts_before) {
            return whole.first + (whole.last - whole.first) * static_cast<long>(parts_before) /
                                     static_cast<long>(workers.size());
        };
        return {edge(at), edge(at + 1)};
    }

    std::vector<cp::address<Count>> workers;
};

template <class Counter>
using Pool =
    cp::supervisor<cp::intensity<10, cp::seconds<1>>,
                   cp::child<"workers", Counter, cp::replicas<8>>, cp::child<"gatherer", Gatherer>>;

/// On any runtime, and with any worker, so that a test can bring its own of both.
template <class Counter = Worker>
cp::handle<Pool<Counter>> start(cp::basic_runtime& runtime) {
    return runtime.start<Pool<Counter>>(cp::args<"gatherer">(cp::address_of<"workers">)).value();
}

}  // namespace worker_pool
