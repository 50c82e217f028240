// bench WORKLOAD THREADS: runs one workload and prints its figure, as the programs in peers/ do.
#include <array>
#include <cstdio>
#include <cstdlib>
#include <string_view>

#include "workloads.hpp"

namespace {

struct workload {
    const char* name;
    double (*run)(std::size_t threads);
    const char* unit = "ns_per_op";
};

constexpr std::array workloads{
    workload{"restart_storm", bench::restart_storm},
    workload{"restart_storm_throw", bench::restart_storm_throw},
    workload{"sup_sup_churn", bench::sup_sup_churn},
    workload{"ping_pong", bench::ping_pong},
    workload{"ring", bench::ring},
    workload{"fan_in", bench::fan_in},
    workload{"external", bench::external},
    workload{"spawn", bench::spawn},
    workload{"idle_rss", bench::idle_rss, "bytes_per_actor"},
    workload{"parallel", bench::parallel},
};

}  // namespace

int main(int argc, char** argv) {
    const long threads = argc == 3 ? std::strtol(argv[2], nullptr, 10) : 0;
    for (const workload& each : workloads) {
        if (threads < 1 || threads > 1024 || std::string_view(argv[1]) != each.name) continue;
        const double figure = each.run(static_cast<std::size_t>(threads));
        std::printf("%s threads=%ld %s=%.1f\n", each.name, threads, each.unit, figure);
        return 0;
    }
    std::fputs("usage: bench WORKLOAD THREADS\nworkloads:", stderr);
    for (const workload& each : workloads) std::fprintf(stderr, " %s", each.name);
    std::fputs("\n", stderr);
    return 2;
}
