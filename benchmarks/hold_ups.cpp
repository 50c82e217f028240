// Workloads that measure what a long job on a large tree costs the actors that go on working.
#include <algorithm>
#include <atomic>
#include <thread>

#include "harness.hpp"
#include "workloads.hpp"

namespace bench {
namespace {

using clock = std::chrono::steady_clock;

constexpr long nodes = 200'000;

struct Member {
    using messages = cp::messages<>;
};

using Crowd = cp::dynamic_supervisor<cp::child<"member", Member>>;

void fill(const cp::handle<Crowd>& crowd) {
    for (long added = 1; added < nodes; ++added) crowd.start_child();
    crowd.start_child().get().value();
}

struct Beat {};
struct LongestGap {
    using reply = double;
};

/// Sends itself one message after another, and keeps the longest time between two.
struct Bystander {
    using messages = cp::messages<Beat, LongestGap>;

    void on_start(cp::context& context) { context.self(this).send(Beat{}); }

    void on(Beat, cp::context& context) {
        const clock::time_point now = clock::now();
        longest = std::max(longest, now - std::exchange(last, now));
        context.self(this).send(Beat{});
    }

    double on(LongestGap) {
        return std::chrono::duration<double, std::nano>(std::exchange(longest, {})).count();
    }

    clock::time_point last = clock::now();
    clock::duration longest{};
};

template <class Job>
double longest_gap_during(std::size_t threads, Job job) {
    cp::runtime runtime{silent(threads)};
    const auto crowd = runtime.start<Crowd>().value();
    fill(crowd);
    const auto bystander =
        runtime.start<cp::supervisor<cp::child<"it", Bystander>>>().value().find<"it">();
    // A thread that the bystander had just woken would share its core at first.
    std::this_thread::sleep_for(std::chrono::milliseconds{20});
    bystander.send(LongestGap{});
    job(crowd);
    return bystander.ask(LongestGap{}).get().value();
}

struct Ball {
    long left;
};

struct Player {
    using messages = cp::messages<Ball>;

    void on(Ball ball) const {
        if (ball.left > 0) {
            other.send(Ball{ball.left - 1});
        } else {
            *ended = clock::now();
        }
    }

    cp::address<Ball> other;
    std::atomic<clock::time_point>* ended;
};

/// The time of one hop between two actors of a large tree, which may be draining meanwhile.
double hop_beside_crowd(std::size_t threads, bool drains) {
    constexpr long hops = 10'000'000;
    using Tree = cp::supervisor<cp::child<"crowd", Crowd>, cp::child<"ping", Player>,
                                cp::child<"pong", Player>>;
    std::atomic<clock::time_point> ended{};
    cp::runtime runtime{silent(threads)};
    const auto tree = runtime
                          .start<Tree>(cp::args<"ping">(cp::address_of<"pong">, &ended),
                                       cp::args<"pong">(cp::address_of<"ping">, &ended))
                          .value();
    fill(tree.find<"crowd">());
    const clock::time_point began = clock::now();
    tree.find<"ping">().send(Ball{hops});
    if (drains) tree.drain(cp::forever).value();
    while (ended.load() < began) std::this_thread::sleep_for(std::chrono::milliseconds{10});
    return std::chrono::duration<double, std::nano>(ended.load() - began).count() / hops;
}

}  // namespace

double snapshot_hold(std::size_t threads) {
    return longest_gap_during(threads, [](const cp::handle<Crowd>& crowd) {
        expect_count("nodes", crowd.snapshot().size(), nodes + 1);
    });
}

double drain_hold(std::size_t threads) {
    return longest_gap_during(
        threads, [](const cp::handle<Crowd>& crowd) { crowd.drain(cp::forever).value(); });
}

double hop_in_drain(std::size_t threads) { return hop_beside_crowd(threads, true); }
double hop_in_no_drain(std::size_t threads) { return hop_beside_crowd(threads, false); }

}  // namespace bench
