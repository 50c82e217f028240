// Workloads that start, crash, restart and stop actors.
#include <stdexcept>
#include <vector>

#include "harness.hpp"
#include "workloads.hpp"

namespace bench {
namespace {

struct Crash {};
struct Started {};

template <bool Throws>
struct Worker {
    using messages = cp::messages<Crash>;

    void on_start() const { driver.send(Started{}); }

    void on(Crash, cp::context& context) {
        if constexpr (Throws) throw std::runtime_error("crashed");
        context.fail("crashed");
    }

    cp::address<Started> driver;
};

/// Each round, crashes every worker and waits until each new instance has reported.
struct StormDriver {
    using messages = cp::messages<Go, Started>;

    void on(Go, cp::reply_to<void> reply) {
        waiting = std::move(reply);
        crash_all();
    }

    void on(Started) {
        if (++reported < workers.size() || !waiting.wanted()) return;
        --rounds > 0 ? crash_all() : waiting.send();
    }

    void crash_all() {
        for (const auto& worker : workers) worker.send(Crash{});
        reported = 0;
    }

    std::vector<cp::address<Crash>> workers;
    long rounds;
    std::size_t reported = 0;
    cp::reply_to<void> waiting{};
};

template <bool Throws>
double storm(std::size_t threads) {
    constexpr long workers = 1'000;
    constexpr long rounds = 100;
    using Tree = cp::supervisor<cp::one_for_one, unreachable, cp::child<"driver", StormDriver>,
                                cp::child<"worker", Worker<Throws>, cp::replicas<workers>>>;
    cp::runtime runtime{silent(threads)};
    const auto tree = runtime
                          .start<Tree>(cp::args<"driver">(cp::address_of<"worker">, rounds),
                                       cp::args<"worker">(cp::address_of<"driver">))
                          .value();
    const auto driver = tree.template find<"driver">();
    const double figure =
        ns_per_op(workers * rounds, [&] { driver.ask(Go{}, cp::forever).get().value(); });
    expect_count("restarts", runtime.stats().restarts, workers * rounds);
    return figure;
}

struct Hello {
    cp::address<Crash> worker;
};

struct PairedWorker {
    using messages = cp::messages<Crash>;

    void on_start(cp::context& context) { driver.send(Hello{context.self(this)}); }
    void on(Crash, cp::context& context) { context.fail("crashed"); }

    cp::address<Hello> driver;
};

using Pair = cp::supervisor<cp::one_for_all, cp::intensity<0, cp::seconds<1>>,
                            cp::child<"worker", PairedWorker>>;
using Pairs = cp::dynamic_supervisor<cp::child<"pair", Pair, cp::temporary>>;

/// Starts the pairs one after another, monitors each, and then crashes all their workers.
struct ChurnDriver {
    using messages = cp::messages<Go, Hello, cp::down>;

    void on(Go, cp::reply_to<void> reply, cp::context& context) {
        waiting = std::move(reply);
        pairs.start_child(cp::args<"worker">(cp::address<Hello>(context.self(this))));
    }

    void on(Hello hello, cp::context& context) {
        workers.push_back(std::move(hello.worker));
        if (std::ssize(workers) < count) {
            pairs.start_child(cp::args<"worker">(cp::address<Hello>(context.self(this))));
            return;
        }
        for (const auto& pair : pairs.children()) context.monitor(this, pair);
        for (const auto& worker : workers) worker.send(Crash{});
        workers.clear();
    }

    void on(const cp::down& news) {
        if (news.reason == cp::exit_kind::gave_up && --count == 0) waiting.send();
    }

    cp::handle<Pairs> pairs;
    long count;
    std::vector<cp::address<Crash>> workers{};
    cp::reply_to<void> waiting{};
};

struct Quit {};

struct Idle {
    using messages = cp::messages<Quit>;
    void on(Quit, cp::context& context) { context.stop(); }
};

using Idlers = cp::dynamic_supervisor<cp::child<"idle", Idle, cp::transient>>;
constexpr long idlers = 100'000;

/// Starts them all from inside an actor, as the peers do, and then tells each to stop.
struct Spawner {
    using messages = cp::messages<Go>;

    cp::task<> on(Go, cp::context& context) const {
        std::vector<cp::address<Quit>> started;
        started.reserve(idlers);
        while (std::ssize(started) < idlers) {
            auto added = co_await parent.start_child();
            started.push_back(std::move(added).value());
        }
        for (const auto& each : started) each.send(Quit{});
        (co_await context.sleep({})).value();
    }

    cp::handle<Idlers> parent;
};

}  // namespace

double restart_storm(std::size_t threads) { return storm<false>(threads); }

double restart_storm_throw(std::size_t threads) { return storm<true>(threads); }

double sup_sup_churn(std::size_t threads) {
    constexpr long count = 10'000;
    using Tree = cp::supervisor<cp::child<"pairs", Pairs>, cp::child<"driver", ChurnDriver>>;
    cp::runtime runtime{silent(threads)};
    const auto tree =
        runtime.start<Tree>(cp::args<"driver">(cp::address_of<"pairs">, count)).value();
    const double figure =
        ns_per_op(count, [&] { tree.find<"driver">().ask(Go{}, cp::forever).get().value(); });
    expect_count("pairs left", tree.find<"pairs">().children().size(), 0);
    return figure;
}

double spawn(std::size_t threads) {
    using Tree = cp::supervisor<cp::child<"idlers", Idlers>, cp::child<"spawner", Spawner>>;
    cp::runtime runtime{silent(threads)};
    const auto tree = runtime.start<Tree>(cp::args<"spawner">(cp::address_of<"idlers">)).value();
    const double figure = ns_per_op(idlers, [&] {
        tree.find<"spawner">().ask(Go{}, cp::forever).get().value();
        tree.drain(cp::forever).value();
    });
    expect_count("messages", runtime.stats().handled, idlers + 1);
    return figure;
}

double idle_rss(std::size_t threads) {
    cp::runtime runtime{silent(threads)};
    const auto parent = runtime.start<Idlers>().value();
    std::vector<cp::address<Quit>> started(idlers);
    const double before = rss_bytes();
    for (auto& each : started) each = parent.start_child().get().value();
    return (rss_bytes() - before) / idlers;
}

}  // namespace bench
