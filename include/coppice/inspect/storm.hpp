// Puts a tree of your own through a restart storm on the thread pool, and measures it.
#pragma once

#include <coppice/detail/base/hide_macros.inc>

#include <coppice/runtime.hpp>

#include <algorithm>
#include <chrono>
#include <map>
#include <numeric>
#include <string>
#include <thread>
#include <vector>

namespace coppice {

struct percentiles {
    duration p50{};
    duration p99{};
    duration worst{};

    [[nodiscard]] static percentiles of(std::vector<duration> samples) {
        if (samples.empty()) return {};
        std::sort(samples.begin(), samples.end());
        return {samples[samples.size() / 2], samples[samples.size() * 99 / 100], samples.back()};
    }
};

struct storm_report {
    std::size_t rounds = 0;  ///< Fewer than were asked for if nothing was left to crash.
    std::uint64_t crashes = 0;
    std::uint64_t starts = 0;  ///< Of any instance: siblings and supervisors count too.
    duration per_start{};
    percentiles recovery{};  ///< From a crash until that child has started again.
    std::string gave_up{};   ///< The path and reason of the first supervisor that did, if any.
};

[[nodiscard]] inline std::string to_text(const storm_report& report) {
    const auto ns = [](duration span) {
        return std::to_string(std::chrono::nanoseconds(span).count());
    };
    return std::to_string(report.crashes) + " crashes in " + std::to_string(report.rounds) +
           " rounds, " + std::to_string(report.starts) + " starts at " + ns(report.per_start) +
           " ns each\nrecovery: p50 " + ns(report.recovery.p50) + " ns, p99 " +
           ns(report.recovery.p99) + " ns, worst " + ns(report.recovery.worst) + " ns\n" +
           (report.gave_up.empty() ? "" : "gave up: " + report.gave_up + "\n");
}

struct storm_options {
    std::string path;  ///< As the tree declares it: every instance there crashes, in each round.
    std::size_t rounds = 100;
    std::size_t threads = 0;
};

namespace detail {

/// Keeps events as they come, to be worked out once the runtime is gone.
class storm_gauge final : public observer {
public:
    [[nodiscard]] bool wants(event_kind kind) const override {
        return kind == event_kind::crashed || kind == event_kind::started ||
               kind == event_kind::gave_up;
    }

    void on(const event& happened) override {
        std::string path(happened.path.empty() && !happened.actor_type.empty() ? "(root)"
                                                                               : happened.path);
        if (happened.kind == event_kind::gave_up) path.append(": ").append(happened.reason);
        heard_.push_back({happened.kind, happened.time, std::move(path)});
    }

    /// Summaries of events that were left out have no path, and no time of their own.
    void work_out(storm_report& report, const std::vector<time_point>& round_starts) const {
        std::map<std::string_view, time_point> crashed_at;
        std::vector<duration> recoveries;
        std::vector<duration> round_lengths(round_starts.size());
        for (const entry& each : heard_) {
            const auto round =
                std::upper_bound(round_starts.begin(), round_starts.end(), each.time);
            if (round == round_starts.begin() || each.path.empty()) continue;
            if (each.kind == event_kind::gave_up && report.gave_up.empty())
                report.gave_up = each.path;
            if (each.kind == event_kind::crashed) crashed_at[each.path] = each.time;
            if (each.kind != event_kind::started) continue;
            ++report.starts;
            round_lengths[static_cast<std::size_t>(round - round_starts.begin() - 1)] =
                each.time - round[-1];
            if (const auto crash = crashed_at.extract(each.path))
                recoveries.push_back(each.time - crash.mapped());
        }
        const duration busy =
            std::accumulate(round_lengths.begin(), round_lengths.end(), duration{});
        if (report.starts > 0) report.per_start = busy / static_cast<duration::rep>(report.starts);
        report.recovery = percentiles::of(std::move(recoveries));
    }

private:
    struct entry {
        event_kind kind;
        time_point time;
        std::string path;
    };
    std::vector<entry> heard_;
};

inline bool is_between_instances(const node_info& node) noexcept {
    return node.state != node_state::running && node.state != node_state::stopped;
}

}  // namespace detail

/// `start` gets a runtime, starts the tree on it, adds any dynamic children, and returns its
/// handle. Each round waits until no node is between instances. Up to 16,000 starts a round are
/// measured.
template <std::invocable<basic_runtime&> Start>
[[nodiscard]] storm_report measure_storm(const storm_options& options, Start start) {
    const auto gauge = std::make_shared<detail::storm_gauge>();
    storm_report report;
    std::vector<time_point> round_starts;
    {
        runtime pool{{.threads = options.threads, .observer = gauge}};
        const supervisor_handle tree = start(static_cast<basic_runtime&>(pool));
        for (; report.rounds < options.rounds; ++report.rounds) {
            round_starts.push_back(pool.now());
            const std::size_t crashed = pool.crash_path(tree, options.path);
            if (crashed == 0) break;
            report.crashes += crashed;
            // A snapshot competes for the lock, so the first waits until the round should be over.
            duration pause = std::chrono::microseconds{1000 + 2 * crashed};
            for (bool is_over = false; !is_over; pause += pause / 2) {
                std::this_thread::sleep_for(pause);
                const std::vector<node_info> nodes = tree.snapshot();
                is_over = std::none_of(nodes.begin(), nodes.end(), detail::is_between_instances);
            }
        }
    }
    gauge->work_out(report, round_starts);
    return report;
}

}  // namespace coppice

#include <coppice/detail/base/restore_macros.inc>
