// The runtime for tests: one thread, virtual time, and an interleaving that a seed decides.
#pragma once

#include <coppice/basic_runtime.hpp>
#include <coppice/log_observer.hpp>
#include <coppice/probe.hpp>

#include <atomic>
#include <concepts>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>

namespace coppice {

namespace detail {

class simulation_executor final : public executor {
public:
    simulation_executor(kernel& home, reporter& events, bool traces)
        : lane_(home), events_(events), traces_(traces) {
        home.lanes.push_back(lane_);
    }

    /// Relaxed: other threads may send, and only need some recent time for an ask's deadline.
    [[nodiscard]] time_point now() const noexcept override {
        return now_.load(std::memory_order_relaxed);
    }

    [[nodiscard]] bool is_driven_by_caller() const noexcept override { return true; }

    void drive_until(operation& awaited) noexcept override {
        run(end_of_time, [&awaited] { return awaited.done(); });
        const access held(lane_.home);
        awaited.complete(errc::deadlock, "the simulation has nothing left to do");
    }

    /// Takes turns, and lets time pass up to `limit`, until `enough()`. Returns their number.
    template <class Enough>
    std::uint64_t run(time_point limit, Enough enough) noexcept {
        kernel& home = lane_.home;
        if (home.lane_of_this_thread() == &lane_) return 0;
        const lane_scope scope(lane_);
        std::uint64_t turns = 0;
        home.lock.acquire();
        for (;;) {
            home.timers.expire_until(now());
            home.take_steps();
            events_.deliver();
            if (enough()) break;
            if (job* const next = home.jobs.pop_any(home.random())) {
                if (traces_) note(*next);
                home.run(*next, lane_);
                ++turns;
                continue;
            }
            const time_point due = std::min(home.timers.earliest(), limit);
            if (due == end_of_time || due <= now()) break;
            now_.store(due, std::memory_order_relaxed);
        }
        home.leave();
        return turns;
    }

    std::string trace;

private:
    void note(const job& next) noexcept {
        if (&next == lane_.home.janitor.get()) return;
        attempt([&] {
            trace.append(std::to_string(now().time_since_epoch().count())).append(" ns: ");
            next.describe(trace);
            trace += '\n';
        });
    }

    lane lane_;
    reporter& events_;
    bool traces_;
    std::atomic<time_point> now_{};
};

}  // namespace detail

struct simulation_options {
    std::uint64_t seed = 1;
    /// Null for silence.
    std::shared_ptr<coppice::observer> observer = default_observer();
    /// Whether to keep a line for each turn.
    bool trace = false;
};

/// Nothing runs but inside `run`, `advance`, `step`, and the calls that wait: `start`, `get`,
/// `wait`. Time passes only when nothing else can happen. Use it from one thread; then the same
/// seed gives the same run in any process.
class simulation : public basic_runtime {
public:
    explicit simulation(simulation_options options = {})
        : basic_runtime(std::type_identity<detail::simulation_executor>{},
                        std::move(options.observer), options.trace) {
        home().random_state = options.seed;
    }

    /// Runs until nothing more can happen without time passing.
    void run() noexcept { advance({}); }

    /// Runs while `span` of virtual time passes.
    void advance(any_duration span) noexcept {
        host().run(detail::later(now(), span.value()), [] { return false; });
    }

    /// Takes one turn: a message, a start, a stop or a resumption. False if none is ready.
    bool step() noexcept {
        return host().run(now(), [calls = 0]() mutable { return calls++ > 0; }) > 0;
    }

    /// Starts an actor that records each of `Messages`.
    template <class... Messages>
    [[nodiscard]] probe<Messages...> make_probe() {
        using tree = supervisor<child<"probe", detail::recorder<Messages...>, unbounded>>;
        auto logs = std::make_shared<std::tuple<detail::probe_log<Messages>...>>();
        auto where = start<tree>(args<"probe">(logs)).value().template find<"probe">();
        return detail::backstage::make<probe<Messages...>>(std::move(where), std::move(logs));
    }

    /// With the `trace` option, every turn so far: "0 ns: counter handles Add".
    [[nodiscard]] const std::string& trace() const noexcept { return host().trace; }

private:
    [[nodiscard]] detail::simulation_executor& host() const noexcept {
        return static_cast<detail::simulation_executor&>(*home().host);
    }
};

/// Runs `test` on a fresh, silent simulation for each seed from 1 to `seeds`, and returns the first
/// for which it returns false or throws.
template <std::predicate<simulation&> Test>
[[nodiscard]] std::optional<std::uint64_t> sweep(std::uint64_t seeds, Test test) {
    for (std::uint64_t seed = 1; seed <= seeds; ++seed) {
        simulation run{{.seed = seed, .observer = nullptr}};
        bool passed = false;
        detail::attempt([&] { passed = test(run); });
        if (!passed) return seed;
    }
    return std::nullopt;
}

}  // namespace coppice
