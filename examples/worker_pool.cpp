// Counts primes on a pool of eight workers. tests/unit/worker_pool_test.cpp tests it in virtual
// time.
#include <iostream>

#include "worker_pool.hpp"

int main() {
    coppice::runtime runtime;
    const auto gatherer = worker_pool::start(runtime).find<"gatherer">();
    std::cout << gatherer.ask(worker_pool::Count{0, 100'000}).get().value()
              << " primes below 100000\n";
}
