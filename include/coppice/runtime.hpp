// The runtime for production: a pool of threads.
#pragma once

#include <coppice/detail/base/hide_macros.inc>

#include <coppice/basic_runtime.hpp>
#include <coppice/log_observer.hpp>

#include <cstddef>
#include <memory>
#include <string>
#include <thread>
#include <utility>

namespace coppice {

struct runtime_options {
    /// The most threads that run handlers. With 0 there is one per core, at least two, and up to
    /// 256 more while all of those are blocked.
    std::size_t threads = 0;
    /// Null for silence.
    std::shared_ptr<coppice::observer> observer = default_observer();
    /// For tests. From 2 up, the pool splits into up to so many shards whether or not that pays,
    /// and moves actors among them at random.
    std::size_t forced_shards = 0;
};

/// Besides its workers it has one thread each for timers, stop callbacks and the observer, and all
/// of them sleep when there is nothing to do. If its threads cannot be made, `start` fails.
class runtime : public basic_runtime {
public:
    explicit runtime(runtime_options options = {})
        : basic_runtime([&options](std::string& failure) {
              return detail::make_pool(std::move(options.observer), options.threads,
                                       options.forced_shards, failure);
          }) {}
};

}  // namespace coppice

#if !defined(COPPICE_SEPARATE_COMPILATION)
#include <coppice/detail/exec/pool.ipp>
#endif

#include <coppice/detail/base/restore_macros.inc>
