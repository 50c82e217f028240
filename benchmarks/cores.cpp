// Workloads with much to do at once, for what a second core gains.
#include <chrono>
#include <cstdint>
#include <random>
#include <stop_token>
#include <thread>
#include <vector>

#include "harness.hpp"
#include "workloads.hpp"

namespace bench {
namespace cores {

/// 200 dependent multiplications, or none.
template <bool HasWork>
struct Work {
    void operator()() {
        for (int step = 0; HasWork && step < 200; ++step) state = state * 6364136223846793005U + 1;
    }
    std::uint64_t state = 1;
};

/// Sends `Go` to `starters`, and times until the referee has heard from all.
template <class Tree>
double race(const cp::handle<Tree>& tree, const auto& starters, long ops) {
    return ns_per_op(ops, [&] {
        for (const auto& each : starters) each.send(Go{});
        tree.template find<"referee">().ask(Go{}, cp::forever).get().value();
    });
}

// Pairs.

struct Ball {
    long left;
};

template <bool HasWork>
class Player {
public:
    using messages = cp::messages<Go, Ball>;

    Player(const std::vector<cp::address<Ball>>& others, std::size_t me, long trips,
           cp::address<Done> referee)
        : other_(others[me]), trips_(trips), referee_(std::move(referee)) {}

    void on(Go) { other_.send(Ball{2 * trips_ - 1}); }
    void on(Ball ball) {
        work_();
        ball.left == 0 ? referee_.send(Done{}) : other_.send(Ball{ball.left - 1});
    }

private:
    cp::address<Ball> other_;
    long trips_;
    cp::address<Done> referee_;
    Work<HasWork> work_;
};

template <bool HasWork, std::uint32_t Pairs>
struct Courts {
    using Tree = cp::supervisor<cp::child<"referee", Referee>,
                                cp::child<"left", Player<HasWork>, cp::replicas<Pairs>>,
                                cp::child<"right", Player<HasWork>, cp::replicas<Pairs>>>;

    static cp::handle<Tree> start(cp::runtime& runtime, long trips) {
        return runtime
            .start<Tree>(cp::args<"referee">(long{Pairs}),
                         cp::args<"left">(cp::address_of<"right">, cp::replica_index, trips,
                                          cp::address_of<"referee">),
                         cp::args<"right">(cp::address_of<"left">, cp::replica_index, trips,
                                           cp::address_of<"referee">))
            .value();
    }

    static double play(std::size_t threads, long trips) {
        cp::runtime runtime{silent(threads)};
        const auto tree = start(runtime, trips);
        const double figure = race(tree, tree.template find<"left">(), Pairs * trips);
        tree.stop().value();
        expect_count("messages", runtime.stats().handled, Pairs * (2 * trips + 2) + 1);
        return figure;
    }
};

// Savina's big: each actor pings another at random, and waits for the pong.

struct Ping {
    std::size_t from;
};
struct Pong {};

template <bool HasWork>
class Member {
public:
    using messages = cp::messages<Go, Ping, Pong>;

    Member(std::vector<cp::address<Ping, Pong>> all, std::size_t me, long pings,
           cp::address<Done> referee)
        : all_(std::move(all)),
          me_(me),
          left_(pings),
          referee_(std::move(referee)),
          chance_(me + 1) {}

    void on(Go) { all_[chance_() % all_.size()].send(Ping{me_}); }
    void on(Ping ping) {
        work_();
        all_[ping.from].send(Pong{});
    }
    void on(Pong) {
        work_();
        if (--left_ > 0) return on(Go{});
        referee_.send(Done{});
    }

private:
    std::vector<cp::address<Ping, Pong>> all_;
    std::size_t me_;
    long left_;
    cp::address<Done> referee_;
    std::minstd_rand chance_;
    Work<HasWork> work_;
};

struct Fail {};
struct Victim {
    using messages = cp::messages<Fail>;
    void on(Fail, cp::context& context) const { context.fail("as told"); }
};

/// Ten thousand a second.
void crash_steadily(const std::stop_token& stop, const std::vector<cp::address<Fail>>& victims) {
    auto due = std::chrono::steady_clock::now();
    while (!stop.stop_requested()) {
        for (const auto& each : victims) each.send(Fail{});
        std::this_thread::sleep_until(due += victims.size() * std::chrono::microseconds{100});
    }
}

template <bool HasWork, std::uint32_t Members = 120>
double play_big(std::size_t threads, long pings, bool has_restarts) {
    using Tree = cp::supervisor<unreachable, cp::child<"referee", Referee>,
                                cp::child<"member", Member<HasWork>, cp::replicas<Members>>,
                                cp::child<"victim", Victim, cp::replicas<10>>>;
    cp::runtime runtime{silent(threads)};
    const auto tree =
        runtime
            .start<Tree>(cp::args<"referee">(long{Members}),
                         cp::args<"member">(cp::address_of<"member">, cp::replica_index, pings,
                                            cp::address_of<"referee">))
            .value();
    std::jthread crasher;
    if (has_restarts) crasher = std::jthread(crash_steadily, tree.template find<"victim">());
    const double figure = race(tree, tree.template find<"member">(), Members * pings);
    crasher = {};
    tree.drain(cp::forever).value();
    const cp::statistics totals = runtime.stats();
    expect_count("messages", totals.handled - totals.restarts, Members * (2 * pings + 2) + 1);
    return figure;
}

// Asks.

struct Question {
    using reply = long;
};

struct Answerer {
    using messages = cp::messages<Question>;
    long on(Question) { return work(), 1; }
    Work<true> work{};
};

class Asker {
public:
    using messages = cp::messages<Go>;

    Asker(const std::vector<cp::address<Question>>& all, std::size_t me, long asks,
          cp::address<Done> referee)
        : whom_(all[me]), asks_(asks), referee_(std::move(referee)) {}

    cp::task<> on(Go) {
        for (long answered = 0; answered < asks_;) {
            work_();
            answered += (co_await whom_.ask(Question{})).value();
        }
        referee_.send(Done{});
    }

private:
    cp::address<Question> whom_;
    long asks_;
    cp::address<Done> referee_;
    Work<true> work_;
};

// A pipeline.

struct Item {};

struct Source {
    using messages = cp::messages<Go>;

    cp::task<> on(Go, cp::context& context) {
        for (long sent = 0; sent < items; ++sent) {
            work();
            co_await context.room(next);
            next.send(Item{});
        }
    }

    long items;
    cp::address<Item> next;
    Work<true> work{};
};

struct Stage {
    using messages = cp::messages<Item>;
    void on(Item) { work(), next.send(Item{}); }

    cp::address<Item> next;
    Work<true> work{};
};

struct Sink {
    using messages = cp::messages<Item>;

    void on(Item) {
        work();
        if (--missing == 0) referee.send(Done{});
    }

    long missing;
    cp::address<Done> referee;
    Work<true> work{};
};

}  // namespace cores

using namespace cores;

double pairs(std::size_t threads) { return Courts<false, 16>::play(threads, 1'000'000); }
double pairs_work(std::size_t threads) { return Courts<true, 16>::play(threads, 100'000); }
double big(std::size_t threads) { return play_big<false>(threads, 100'000, false); }
double big_work(std::size_t threads) { return play_big<true>(threads, 20'000, false); }
double big_work_restarts(std::size_t threads) { return play_big<true>(threads, 20'000, true); }

double many_pairs_work(std::size_t threads) { return Courts<true, 1024>::play(threads, 2'000); }
double many_big_work(std::size_t threads) { return play_big<true, 2048>(threads, 1'000, false); }

double ask_pairs_work(std::size_t threads) {
    constexpr long asks = 20'000;
    using Tree = cp::supervisor<cp::child<"referee", Referee>,
                                cp::child<"answerer", Answerer, cp::replicas<64>>,
                                cp::child<"asker", Asker, cp::replicas<64>>>;
    cp::runtime runtime{silent(threads)};
    const auto tree =
        runtime
            .start<Tree>(cp::args<"referee">(64L),
                         cp::args<"asker">(cp::address_of<"answerer">, cp::replica_index, asks,
                                           cp::address_of<"referee">))
            .value();
    const double figure = race(tree, tree.find<"asker">(), 64 * asks);
    tree.stop().value();
    expect_count("messages", runtime.stats().handled, 64 * (asks + 2) + 1);
    return figure;
}

double pipeline_work(std::size_t threads) {
    constexpr long items = 1'000'000;
    using Tree = cp::supervisor<cp::child<"referee", Referee>, cp::child<"sink", Sink>,
                                cp::child<"third", Stage>, cp::child<"second", Stage>,
                                cp::child<"source", Source>>;
    cp::runtime runtime{silent(threads)};
    const auto tree = runtime
                          .start<Tree>(cp::args<"referee">(1L),
                                       cp::args<"sink">(items, cp::address_of<"referee">),
                                       cp::args<"third">(cp::address_of<"sink">),
                                       cp::args<"second">(cp::address_of<"third">),
                                       cp::args<"source">(items, cp::address_of<"second">))
                          .value();
    const double figure = race(tree, std::vector{tree.find<"source">()}, items);
    tree.stop().value();
    expect_count("messages", runtime.stats().handled, 3 * items + 3);
    return figure;
}

/// One set of pairs plays, and then another. The figure is the time from the change until the pool
/// again handles, in 2 ms, nine tenths of what it did before.
double load_shift(std::size_t threads) {
    using clock = std::chrono::steady_clock;
    cp::runtime runtime{silent(threads)};
    const auto rate_over = [&runtime](cp::duration span) {
        const auto began = clock::now();
        const std::uint64_t before = runtime.stats().handled;
        std::this_thread::sleep_for(span);
        const std::chrono::duration<double> lasted = clock::now() - began;
        return static_cast<double>(runtime.stats().handled - before) / lasted.count();
    };
    const auto first = Courts<true, 16>::start(runtime, 1L << 40);
    const auto second = Courts<true, 16>::start(runtime, 1L << 40);
    for (const auto& each : first.find<"left">()) each.send(Go{});
    const double usual = rate_over(std::chrono::milliseconds{330});
    return ns_per_op(1, [&] {
        for (const auto& each : second.find<"left">()) each.send(Go{});
        first.stop().value();
        while (rate_over(std::chrono::milliseconds{2}) < 0.9 * usual) {
        }
    });
}

}  // namespace bench
