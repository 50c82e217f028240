// Carries events from a kernel's journal to the observer.
#pragma once

#include <coppice/detail/node/kernel.hpp>
#include <coppice/observer.hpp>

#include <atomic>
#include <memory>

namespace coppice::detail {

/// One thread at a time uses it, and holds no lock.
class reporter {
public:
    reporter(kernel& of, std::shared_ptr<observer> audience);

    [[nodiscard]] bool has_audience() const noexcept { return audience_ != nullptr; }

    /// When the observer is next to be flushed. Any thread may ask. Relaxed: it stands alone.
    [[nodiscard]] time_point flush_due() const noexcept {
        return flush_due_.load(std::memory_order_relaxed);
    }

    void deliver() noexcept;

    /// Delivers the last events, and lets the observer go.
    void close() noexcept;

private:
    void tell(bool flushes) noexcept;

    kernel& home_;
    std::shared_ptr<observer> audience_;
    journal::page read_;
    std::atomic<time_point> flush_due_{end_of_time};
};

}  // namespace coppice::detail
