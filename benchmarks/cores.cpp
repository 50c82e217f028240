// Workloads with much to do at once, for what a second core gains.
#include <chrono>
#include <cstdint>
#include <stop_token>
#include <thread>
#include <vector>

#include "harness.hpp"
#include "workloads.hpp"

namespace bench::cores {

using savina::work;

// Pairs.

struct Ball {
    long left;
};

template <bool HasWork>
class Player {
public:
    using messages = cp::messages<Go, Ball>;

    Player(const std::vector<cp::address<Ball>>& others, std::size_t me, long trips,
           cp::address<Done> judge)
        : other_(others[me]), trips_(trips), referee_(std::move(judge)) {}

    void on(Go) { other_.send(Ball{2 * trips_ - 1}); }
    void on(Ball ball) {
        work_();
        ball.left == 0 ? referee_.send(Done{}) : other_.send(Ball{ball.left - 1});
    }

private:
    cp::address<Ball> other_;
    long trips_;
    cp::address<Done> referee_;
    work<HasWork> work_;
};

template <bool HasWork, std::uint32_t Pairs>
struct Courts : race<cp::child<"left", Player<HasWork>, cp::replicas<Pairs>>,
                     cp::child<"right", Player<HasWork>, cp::replicas<Pairs>>> {
    Courts(std::size_t threads, long trips)
        : Courts::race(
              threads, Pairs,
              cp::args<"left">(cp::address_of<"right">, cp::replica_index, trips, referee),
              cp::args<"right">(cp::address_of<"left">, cp::replica_index, trips, referee)) {}

    static double play(std::size_t threads, long trips) {
        Courts it(threads, trips);
        const double figure = it.run(it.tree.template find<"left">(), Pairs * trips);
        it.expect_messages(Pairs * (2 * trips + 2) + 1);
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
           cp::address<Done> judge)
        : all_(std::move(all)),
          me_(me),
          left_(pings),
          referee_(std::move(judge)),
          chance_(me + 1) {}

    void on(Go) { all_[chance_.below(all_.size())].send(Ping{me_}); }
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
    savina::dice chance_;
    work<HasWork> work_;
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

template <bool HasWork, std::uint32_t Members = savina::big_size>
double play_big(std::size_t threads, long pings, bool has_restarts) {
    race<cp::child<"member", Member<HasWork>, cp::replicas<Members>>,
         cp::child<"victim", Victim, cp::replicas<10>>>
        it(threads, Members,
           cp::args<"member">(cp::address_of<"member">, cp::replica_index, pings, referee));
    std::jthread crasher;
    if (has_restarts) crasher = std::jthread(crash_steadily, it.tree.template find<"victim">());
    const double figure = it.run(it.tree.template find<"member">(), Members * pings);
    crasher = {};
    it.expect_messages(Members * (2 * pings + 2) + 1);
    return figure;
}

// Asks.

struct Question {
    using reply = long;
};

struct Answerer {
    using messages = cp::messages<Question>;
    long on(Question) { return work(), 1; }
    savina::work<true> work{};
};

class Asker {
public:
    using messages = cp::messages<Go>;

    Asker(const std::vector<cp::address<Question>>& all, std::size_t me, long asks,
          cp::address<Done> judge)
        : whom_(all[me]), asks_(asks), referee_(std::move(judge)) {}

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
    work<true> work_;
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
    savina::work<true> work{};
};

struct Stage {
    using messages = cp::messages<Item>;
    void on(Item) { work(), next.send(Item{}); }

    cp::address<Item> next;
    savina::work<true> work{};
};

struct Sink {
    using messages = cp::messages<Item>;

    void on(Item) {
        work();
        if (--missing == 0) referee.send(Done{});
    }

    long missing;
    cp::address<Done> referee;
    savina::work<true> work{};
};

double pairs(std::size_t threads) { return Courts<false, 16>::play(threads, 250'000); }
double pairs_work(std::size_t threads) { return Courts<true, 16>::play(threads, 25'000); }
double big(std::size_t threads) { return play_big<false>(threads, savina::big_pings, false); }
double big_work(std::size_t threads) { return play_big<true>(threads, 4'000, false); }
double big_work_restarts(std::size_t threads) { return play_big<true>(threads, 4'000, true); }

double many_pairs_work(std::size_t threads) {
    return Courts<true, 1024>::play(threads, 200 * static_cast<long>(threads));
}
double many_big_work(std::size_t threads) {
    return play_big<true, 2048>(threads, 100 * static_cast<long>(threads), false);
}

double ask_pairs_work(std::size_t threads) {
    constexpr long asks = 5'000;
    race<cp::child<"answerer", Answerer, cp::replicas<64>>,
         cp::child<"asker", Asker, cp::replicas<64>>>
        it(threads, 64,
           cp::args<"asker">(cp::address_of<"answerer">, cp::replica_index, asks, referee));
    const double figure = it.run(it.tree.find<"asker">(), 64 * asks);
    it.expect_messages(64 * (asks + 2) + 1);
    return figure;
}

double pipeline_work(std::size_t threads) {
    constexpr long items = 250'000;
    race<cp::child<"sink", Sink>, cp::child<"third", Stage>, cp::child<"second", Stage>,
         cp::child<"source", Source>>
        it(threads, 1, cp::args<"sink">(items, referee), cp::args<"third">(cp::address_of<"sink">),
           cp::args<"second">(cp::address_of<"third">),
           cp::args<"source">(items, cp::address_of<"second">));
    const double figure = it.run(std::vector{it.tree.find<"source">()}, items);
    it.expect_messages(3 * items + 3);
    return figure;
}

/// One set of pairs plays, and then another. The figure is the time from the change until the pool
/// again handles, in 2 ms, nine tenths of what it did before.
double load_shift(std::size_t threads) {
    using clock = std::chrono::steady_clock;
    Courts<true, 32> it(threads, 1L << 40);
    const auto rate_over = [&it](cp::duration span) {
        const auto began = clock::now();
        const std::uint64_t before = it.runtime.stats().handled;
        std::this_thread::sleep_for(span);
        const std::chrono::duration<double> lasted = clock::now() - began;
        return static_cast<double>(it.runtime.stats().handled - before) / lasted.count();
    };
    const auto players = it.tree.find<"left">();
    for (std::size_t at = 0; at < 16; ++at) players[at].send(Go{});
    const double usual = rate_over(std::chrono::milliseconds{100});
    return ns_per_op(1, [&] {
        for (std::size_t at = 0; at < 16; ++at) {
            it.tree.terminate_child<"left">(at);
            players[16 + at].send(Go{});
        }
        while (rate_over(std::chrono::milliseconds{2}) < 0.9 * usual) {
        }
    });
}

}  // namespace bench::cores
