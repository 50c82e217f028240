// What every workload uses: a silent runtime, a stopwatch, and a check of its own counts.
#pragma once

#include <coppice/coppice.hpp>

#include <sys/resource.h>

#include <chrono>
#include <cstddef>
#include <stdexcept>
#include <string>

namespace bench {

namespace cp = coppice;

/// An intensity that no workload reaches.
using unreachable = cp::intensity<1'000'000'000, cp::seconds<1>>;

/// Tells a driver to begin. It replies when the work is done.
struct Go {};

struct Done {};

/// Answers `Go` once it has heard `Done` often enough, whichever comes first.
struct Referee {
    using messages = cp::messages<Go, Done>;

    void on(Go, cp::reply_to<void> reply) {
        waiting = std::move(reply);
        if (missing == 0) waiting.send();
    }
    void on(Done) {
        if (--missing == 0) waiting.send();
    }

    long missing;
    cp::reply_to<void> waiting{};
};

inline cp::runtime_options silent(std::size_t threads) {
    return {.threads = threads, .observer = nullptr};
}

template <class Body>
double ns_per_op(long ops, Body body) {
    const auto start = std::chrono::steady_clock::now();
    body();
    const std::chrono::duration<double, std::nano> taken = std::chrono::steady_clock::now() - start;
    return taken.count() / static_cast<double>(ops);
}

inline double peak_rss_bytes() {
    rusage usage{};
    getrusage(RUSAGE_SELF, &usage);
    return 1024.0 * static_cast<double>(usage.ru_maxrss);
}

template <class Counted>
void expect_count(const char* what, Counted counted, long expected) {
    if (static_cast<long>(counted) == expected) return;
    throw std::logic_error(std::string(what) + ": counted " + std::to_string(counted) +
                           ", expected " + std::to_string(expected));
}

}  // namespace bench
