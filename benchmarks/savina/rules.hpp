// The sizes and the arithmetic of the Savina workloads, which coppice and its peers share. The
// suite is by Shams Imam and Vivek Sarkar: "Savina - An Actor Benchmark Suite", AGERE 2014.
#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <utility>

namespace savina {

inline constexpr long pings = 40'000;
inline constexpr long counts = 1'000'000;
inline constexpr long ring_size = 100, ring_hops = 100'000;
inline constexpr long fork_workers = 60, fork_jobs = 10'000;
inline constexpr long forks_created = 40'000;
inline constexpr long big_size = 120, big_pings = 20'000;
inline constexpr int fib_of = 25;
inline constexpr long chameneos_count = 100, meetings = 200'000;
inline constexpr long accounts = 1'000, transfers = 50'000;
inline constexpr long philosopher_count = 20, meals = 10'000;
inline constexpr long dictionary_users = 20, lookups = 10'000, dictionary_keys = 524'287;
inline constexpr long series = 10, terms = 25'000;

constexpr long fibonacci(int of) {
    long last = 1;
    for (long before = 1; of > 2; --of) last += std::exchange(before, last);
    return last;
}

/// So many actors work that out.
constexpr long fib_actors(int of) { return 2 * fibonacci(of) - 1; }

constexpr int complement(int colour, int other) {
    return colour == other ? colour : 3 - colour - other;
}

constexpr double rate_of(std::size_t which) { return 3.46 + 0.0025 * static_cast<double>(which); }
constexpr double first_term(std::size_t which) { return 0.0025 * static_cast<double>(which); }
constexpr double next_term(double term, double rate) { return rate * term * (1 - term); }

/// The last terms as whole numbers, added up.
constexpr long scaled(double term) { return static_cast<long>(term * 1e6); }
inline long sum_of_last_terms() {
    long sum = 0;
    for (std::size_t which = 0; which < series; ++which) {
        double term = first_term(which);
        for (long step = 0; step < terms; ++step) term = next_term(term, rate_of(which));
        sum += scaled(term);
    }
    return sum;
}

class dice {
public:
    explicit dice(std::size_t seed) : state_(seed) {}

    std::uint32_t below(std::size_t limit) {
        state_ = state_ * 6364136223846793005U + 1442695040888963407U;
        return static_cast<std::uint32_t>((state_ >> 32U) * limit >> 32U);
    }

private:
    std::uint64_t state_;
};

/// 200 dependent multiplications, or none. They are no part of Savina.
template <bool HasWork>
struct work {
    void operator()() {
        for (int step = 0; HasWork && step < 200; ++step) state = state * 6364136223846793005U + 1;
    }
    std::uint64_t state = 1;
};

/// The median of three runs, after two to warm up, as some take only a millisecond.
template <class Run>
double warmed(Run run) {
    std::array<double, 5> figures{};
    for (double& each : figures) each = run();
    std::sort(figures.begin() + 2, figures.end());
    return figures[3];
}

}  // namespace savina
