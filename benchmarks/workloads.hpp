// The workloads. Each takes the number of threads and returns its figure for one op.
#pragma once

#include <cstddef>

namespace bench {

double restart_storm(std::size_t threads);
double restart_storm_throw(std::size_t threads);
double sup_sup_churn(std::size_t threads);
double spawn(std::size_t threads);
double idle_rss(std::size_t threads);

double ping_pong(std::size_t threads);
double ring(std::size_t threads);
double fan_in(std::size_t threads);
double external(std::size_t threads);
double parallel(std::size_t threads);

}  // namespace bench
