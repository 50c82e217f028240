// What this test program's own operator new has seen, and a way to make it fail.
#pragma once

#include <atomic>

namespace test::heap {

inline std::atomic<long> allocations{0};
inline std::atomic<long> live_bytes{0};
inline std::atomic<long> peak_bytes{0};

/// The allocations numbered from `first_failure` up to, not including, `end_of_failures` throw.
inline std::atomic<long> first_failure{0};
inline std::atomic<long> end_of_failures{0};

}  // namespace test::heap
