// Replays the dead-letter incident on three supervision trees, with the same faults for each.
#include <coppice/inspect/drawings.hpp>
#include <coppice/inspect/trace_observer.hpp>

#include <cstdio>
#include <fstream>

#include "../options.hpp"
#include "incident.hpp"

namespace {

namespace cp = coppice;

constexpr const char* usage =
    "dlx_incident [--queues N] [--seed S] [--trace FILE] [--dot FILE] [--row NAME]\n"
    "  --trace, --dot  write the timeline, and the tree as it ends up, of one row (default flat)";

struct settings {
    std::size_t queues;
    std::uint64_t seed;
    std::string inspected_row;
    std::ofstream trace;
    std::ofstream dot;
};

std::ofstream create(const std::optional<std::string>& path) {
    std::ofstream file;
    if (path) file.open(*path);
    if (!file) throw std::runtime_error("cannot write to " + *path);
    return file;
}

template <class Cluster>
void print_row(const char* name, const char* meaning, settings& chosen) {
    const bool is_inspected = chosen.inspected_row == name;
    cp::simulation sim{{.seed = chosen.seed,
                        .observer = is_inspected && chosen.trace.is_open()
                                        ? std::make_shared<cp::trace_observer>(chosen.trace)
                                        : nullptr}};
    Cluster cluster(sim, chosen.queues);
    const incident::Outcome counted = cluster.replay(chosen.seed);
    std::printf("%-16s %8zu %10zu %12zu   %s\n", name, counted.members_stranded,
                counted.queues_without_worker, counted.letters_undelivered, meaning);
    if (is_inspected && chosen.dot.is_open())
        chosen.dot << to_dot(cluster.tree().snapshot()) << std::flush;
}

int run(const example::command_line& given) {
    const std::string row = given.text("--row").value_or("flat");
    if (row != "flat" && row != "sup_sup" && row != "sup_sup_watched") {
        throw example::usage_error("--row must be flat, sup_sup or sup_sup_watched");
    }
    settings chosen{given.number("--queues", 1, 100'000).value_or(564),
                    given.number("--seed").value_or(1), row, create(given.text("--trace")),
                    create(given.text("--dot"))};
    std::printf(
        "Dead-letter incident: %zu queues on 3 nodes, through a spell of leadership churn (seed "
        "%s)\n",
        chosen.queues, std::to_string(chosen.seed).c_str());
    std::printf("%-16s %8s %10s %12s\n", "", "members", "queues", "dead letters");
    std::printf("%-16s %8s %10s %12s\n", "", "stranded", "no worker", "undelivered");
    print_row<incident::Flat>("flat", "one shared supervisor, as shipped", chosen);
    print_row<incident::SupSup>("sup_sup", "a supervisor per worker, as proposed", chosen);
    print_row<incident::Watched>("sup_sup_watched", "and each queue re-creates its worker", chosen);
    if (!chosen.trace || !chosen.dot)
        throw std::runtime_error("the trace or drawing could not be written");
    return 0;
}

}  // namespace

int main(int argc, char** argv) {
    return example::run_main(argc, argv, {"--queues", "--seed", "--trace", "--dot", "--row"}, 0,
                             usage, run);
}
