// Pairs of workloads that should cost the same, and what a pool costs when it has little to do.
#include <array>
#include <condition_variable>
#include <ctime>
#include <mutex>
#include <thread>
#include <vector>

#include "harness.hpp"
#include "workloads.hpp"

namespace bench::cliffs {
namespace {

struct Ball {
    long left;
};
struct Tick {};

/// With `HasPast` it has used a timer, an ask and a monitor before it plays.
template <bool HasPast>
struct Player {
    using messages = cp::messages<Go, Ball, Tick, cp::down>;

    cp::task<> on(Go, cp::context& context) {
        if (!HasPast) co_return;
        context.after(this, std::chrono::hours{1}, Tick{});
        context.monitor(this, other);
        const cp::result<void> answer = co_await other.ask(Tick{});
        answer.value();
    }
    void on(Ball ball) const {
        ball.left == 0 ? referee.send(Done{}) : other.send(Ball{ball.left - 1});
    }
    void on(Tick) const {}
    void on(const cp::down& /*news*/) const {}

    cp::address<Ball, Tick> other;
    cp::address<Done> referee;
};

template <bool HasPast, class... Options>
double rally(std::size_t threads) {
    constexpr long trips = 1'000'000;
    race<cp::child<"left", Player<HasPast>, Options...>,
         cp::child<"right", Player<HasPast>, Options...>>
        it(threads, 1, cp::args<"left">(cp::address_of<"right">, referee),
           cp::args<"right">(cp::address_of<"left">, referee));
    const auto left = it.tree.template find<"left">();
    left.ask(Go{}).get().value();
    it.tree.template find<"right">().ask(Go{}).get().value();
    return it.time([&] { left.send(Ball{2 * trips}); }, trips, 0);
}

constexpr long bursts = 2'000;
constexpr long burst = 500;

struct Sink {
    using messages = cp::messages<Ball>;
    void on(Ball ball) const {
        if (ball.left == 0) source.send(Go{});
    }
    cp::address<Go> source;
};

template <bool Tries>
struct Source {
    using messages = cp::messages<Go>;

    void on(Go) {
        if (left-- == 0) return void(referee.send(Done{accepted}));
        for (long more = burst; more-- > 0;)
            accepted += (Tries ? sink.try_send(Ball{more}) : sink.send(Ball{more})) ? 1 : 0;
    }

    cp::address<Ball> sink;
    cp::address<Done> referee;
    long left = bursts;
    long accepted = 0;
};

template <bool Tries>
double bursts_of(std::size_t threads) {
    race<cp::child<"sink", Sink>, cp::child<"source", Source<Tries>>> it(
        threads, 1, cp::args<"sink">(cp::address_of<"source">),
        cp::args<"source">(cp::address_of<"sink">, referee));
    return it.run(std::vector{it.tree.template find<"source">()}, bursts * burst, bursts * burst);
}

struct Echo {
    using messages = cp::messages<Tick>;
    void on(Tick) const {}
};
using OneEcho = cp::supervisor<cp::child<"echo", Echo>>;

double external_ask(std::size_t threads) {
    constexpr long asks = 20'000;
    cp::runtime runtime{silent(threads)};
    const auto echo = runtime.start<OneEcho>().value().find<"echo">();
    return ns_per_op(asks, [&] {
        for (long asked = 0; asked < asks; ++asked) echo.ask(Tick{}).get().value();
    });
}

/// Calls `send` a thousand times in a second, and returns the processor time of all other threads
/// for each call.
double trickle_with(auto send) {
    constexpr int count = 1'000;
    const auto of_others = [] {
        timespec all{};
        timespec own{};
        clock_gettime(CLOCK_PROCESS_CPUTIME_ID, &all);
        clock_gettime(CLOCK_THREAD_CPUTIME_ID, &own);
        return 1e9 * static_cast<double>(all.tv_sec - own.tv_sec) +
               static_cast<double>(all.tv_nsec - own.tv_nsec);
    };
    const double before = of_others();
    auto due = std::chrono::steady_clock::now();
    for (int sent = 0; sent < count; ++sent) {
        send();
        std::this_thread::sleep_until(due += std::chrono::milliseconds{1});
    }
    return (of_others() - before) / count;
}

double trickle(std::size_t threads) {
    cp::runtime runtime{silent(threads)};
    const auto echo = runtime.start<OneEcho>().value().find<"echo">();
    return trickle_with([&] { echo.send(Tick{}); });
}

/// The same with one thread on a condition variable.
double trickle_floor(std::size_t /*threads*/) {
    std::mutex mutex;
    std::condition_variable changed;
    int waiting = 0;
    const auto change = [&](int to) {
        mutex.lock();
        waiting = to;
        mutex.unlock();
        changed.notify_one();
    };
    const std::jthread consumer([&] {
        for (std::unique_lock held(mutex); waiting >= 0;) {
            waiting = 0;
            changed.wait(held, [&] { return waiting != 0; });
        }
    });
    const double figure = trickle_with([&] { change(1); });
    change(-1);
    return figure;
}

using paced = cp::backoff<cp::seconds<1>, cp::seconds<10>>;

constexpr std::array<workload, 7> all{{
    {"rally", warmed<rally<false>>},
    {"rally_with_past", warmed<rally<true, paced>>},
    {"bursts", warmed<bursts_of<false>>},
    {"bursts_try_send", warmed<bursts_of<true>>},
    {"external_ask", warmed<external_ask>},
    {"trickle", trickle, "cpu_ns_per_op"},
    {"trickle_floor", trickle_floor, "cpu_ns_per_op"},
}};

}  // namespace
}  // namespace bench::cliffs

std::span<const bench::workload> bench::cliff_workloads() { return cliffs::all; }
