// Restart storms of many shapes, with the time from each crash to that child's restart.
#include <coppice/inspect/storm.hpp>

#include <array>
#include <cstdint>
#include <vector>

#include "harness.hpp"
#include "workloads.hpp"

namespace bench::storms {
namespace {

struct Crash {};
struct Started {
    cp::duration downtime;  ///< Zero unless the instance before it crashed.
};

struct Worker {
    using messages = cp::messages<Crash>;

    void on_start(cp::context& context) const {
        const cp::time_point since = std::exchange((*crashed_at)[number], {});
        driver.send(Started{since == cp::time_point{} ? cp::duration{} : context.now() - since});
    }

    void on(Crash, cp::context& context) const {
        (*crashed_at)[number] = context.now();
        context.fail("crashed");
    }

    cp::address<Started> driver;
    std::vector<cp::time_point>* crashed_at;
    std::size_t number;
};

struct Storm {
    using reply = std::vector<cp::duration>;
    std::vector<cp::address<Crash>> victims;
    std::size_t rounds;
};

/// Each round, crashes the victims and waits until all the workers have started again.
struct Driver {
    using messages = cp::messages<Storm, Started>;

    void on(Storm order, cp::reply_to<Storm::reply> reply) {
        storm = std::move(order);
        downtimes.resize(storm.victims.size() * storm.rounds);  // Touches the pages beforehand.
        downtimes.clear();
        waiting = std::move(reply);
        next_round();
    }

    void on(Started started) {
        if (started.downtime > cp::duration{}) downtimes.push_back(started.downtime);
        ++reported;
        next_round();
    }

    void next_round() {
        if (reported < workers || !waiting.wanted()) return;
        if (storm.rounds-- == 0) return waiting.send(std::move(downtimes));
        reported = 0;
        for (const auto& victim : storm.victims) victim.send(Crash{});
    }

    std::size_t workers;
    std::size_t reported = 0;
    Storm storm{};
    std::vector<cp::duration> downtimes{};
    cp::reply_to<Storm::reply> waiting{};
};

struct Ping {};

struct Bystander {
    using messages = cp::messages<Ping>;
    void on(Ping) const {}
};

/// A storm takes this many restarts, so that it fills the largest window.
constexpr std::size_t restarts = 1'000'000;

enum class sampled { downtime, bystander };

class Arena {
public:
    Arena(std::size_t threads, std::size_t workers)
        : crashed_at(workers),
          runtime(silent(threads)),
          stands_(runtime.start<Stands>(cp::args<"driver">(workers)).value()),
          driver(stands_.find<"driver">()) {}

    storm_figures measure(std::vector<cp::address<Crash>> victims, sampled what) {
        const std::size_t rounds = restarts / crashed_at.size();
        const auto crashes = static_cast<long>(victims.size() * rounds);
        std::vector<cp::duration> samples;
        const double per_restart = ns_per_op(restarts, [&] {
            auto downtimes = driver.ask(Storm{std::move(victims), rounds}, cp::forever);
            while (what == sampled::bystander && !downtimes.ready()) samples.push_back(ping());
            auto all = downtimes.get().value();
            if (what == sampled::downtime) samples = std::move(all);
        });
        expect_count("restarts", runtime.stats().restarts, crashes);
        const auto [p50, p99, worst] = cp::percentiles::of(std::move(samples));
        const auto ns = [](cp::duration span) {
            return std::chrono::duration<double, std::nano>(span).count();
        };
        return {per_restart, ns(p50), ns(p99), ns(worst)};
    }

    std::vector<cp::time_point> crashed_at;
    cp::runtime runtime;

private:
    // The driver is the instrument, so it must not hold back the workers that report to it.
    using Stands = cp::supervisor<cp::child<"driver", Driver, cp::unbounded>,
                                  cp::child<"bystander", Bystander>>;

    cp::duration ping() const {
        std::this_thread::sleep_for(std::chrono::microseconds{100});
        const cp::time_point asked = runtime.now();
        stands_.find<"bystander">().ask(Ping{}).get().value();
        return runtime.now() - asked;
    }

    cp::handle<Stands> stands_;

public:
    cp::address<Storm, Started> driver;
};

/// Under a group strategy one crash, of the first child, restarts them all.
template <std::uint32_t Children, class Strategy = cp::one_for_one, class Window = unreachable,
          sampled What = sampled::downtime, class... Options>
storm_figures static_storm(std::size_t threads) {
    using Tree = cp::supervisor<Strategy, Window,
                                cp::child<"worker", Worker, cp::replicas<Children>, Options...>>;
    Arena arena(threads, Children);
    std::vector<cp::address<Crash>> victims =
        arena.runtime
            .start<Tree>(cp::args<"worker">(cp::address<Started>(arena.driver), &arena.crashed_at,
                                            cp::replica_index))
            .value()
            .template find<"worker">();
    if (!std::is_same_v<Strategy, cp::one_for_one>) victims.resize(1);
    return arena.measure(std::move(victims), What);
}

template <bool Nested>
storm_figures dynamic_storm(std::size_t threads) {
    using Own = cp::supervisor<unreachable, cp::child<"worker", Worker>>;
    using Flat = cp::dynamic_supervisor<unreachable, cp::child<"worker", Worker>>;
    using SupSup = cp::dynamic_supervisor<cp::child<"own", Own, cp::temporary>>;
    Arena arena(threads, 1000);
    const auto tree = arena.runtime.start<std::conditional_t<Nested, SupSup, Flat>>().value();
    const cp::address<Started> driver = arena.driver;
    std::vector<cp::address<Crash>> victims;
    for (std::size_t number = 0; number < arena.crashed_at.size(); ++number) {
        if constexpr (Nested) {
            auto own = tree.start_child(cp::args<"worker">(driver, &arena.crashed_at, number));
            victims.push_back(own.get().value().template find<"worker">());
        } else {
            victims.push_back(tree.start_child(driver, &arena.crashed_at, number).get().value());
        }
    }
    return arena.measure(std::move(victims), sampled::downtime);
}

using pace = cp::backoff<cp::microseconds<100>, cp::microseconds<100>>;

constexpr std::array<storm_variant, 12> variants{{
    {"children_10", static_storm<10>},
    {"children_100", static_storm<100>},
    {"children_1000", static_storm<1000>},
    {"children_10000", static_storm<10'000>},
    {"children_100000", static_storm<100'000>},
    {"one_for_all", static_storm<1000, cp::one_for_all>},
    {"rest_for_one", static_storm<1000, cp::rest_for_one>},
    {"full_window",
     static_storm<1000, cp::one_for_one, cp::intensity<restarts + 1000, cp::hours<1>>>},
    {"backoff_100us", static_storm<1000, cp::one_for_one, unreachable, sampled::downtime, pace>},
    {"flat", dynamic_storm<false>},
    {"sup_sup", dynamic_storm<true>},
    {"bystander", static_storm<1000, cp::one_for_one, unreachable, sampled::bystander>},
}};

}  // namespace

}  // namespace bench::storms

std::span<const bench::storm_variant> bench::storm_variants() { return storms::variants; }
