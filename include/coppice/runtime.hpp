// The runtime for production: a pool of threads.
#pragma once

#include <coppice/basic_runtime.hpp>
#include <coppice/log_observer.hpp>

#include <cstddef>
#include <memory>
#include <utility>

namespace coppice {

struct runtime_options {
    /// Threads that run handlers. With 0, one per core, and at least two.
    std::size_t threads = 0;
    /// Null for silence.
    std::shared_ptr<coppice::observer> observer = default_observer();
};

/// Besides its workers it has one thread each for timers, stop callbacks and the observer, and all
/// of them sleep when there is nothing to do. It must not be destroyed from one of its own
/// handlers.
class runtime : public basic_runtime {
public:
    explicit runtime(runtime_options options = {})
        : basic_runtime(detail::make_pool(std::move(options.observer), options.threads)) {}
};

}  // namespace coppice

#if !defined(COPPICE_SEPARATE_COMPILATION)
#include <coppice/detail/exec/pool.ipp>
#endif
