// What every workload uses: a silent runtime, a stopwatch, and a check of its own counts.
#pragma once

#include <coppice/coppice.hpp>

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

template <class Counted>
void expect_count(const char* what, Counted counted, long expected) {
    if (static_cast<long>(counted) == expected) return;
    throw std::logic_error(std::string(what) + ": counted " + std::to_string(counted) +
                           ", expected " + std::to_string(expected));
}

}  // namespace bench
