// The runtime for production: a pool of threads.
#pragma once

#include <coppice/basic_runtime.hpp>
#include <coppice/log_observer.hpp>
#include <coppice/runtime/pool.hpp>

#include <algorithm>
#include <cstddef>
#include <memory>
#include <thread>

namespace coppice {

struct runtime_options {
    /// Threads that run handlers. With 0, one per core, and at least two.
    std::size_t threads = 0;
    /// Null for silence.
    std::shared_ptr<coppice::observer> observer = default_observer();
};

/// Besides its workers it has one thread for timers and one for the observer, and all of them sleep
/// when there is nothing to do. It must not be destroyed from one of its own handlers.
class runtime : public basic_runtime {
public:
    explicit runtime(runtime_options options = {})
        : basic_runtime(std::type_identity<detail::pool>{}, std::move(options.observer)) {
        home().random_state = static_cast<std::uint64_t>(now().time_since_epoch().count());
        const std::size_t cores = std::max(std::thread::hardware_concurrency(), 2U);
        static_cast<detail::pool&>(*home().host)
            .launch(options.threads > 0 ? options.threads : cores);
    }
};

}  // namespace coppice
