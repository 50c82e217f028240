// Carries events from a kernel's journal to the observer.
#pragma once

#include <coppice/detail/control/kernel.hpp>
#include <coppice/observer.hpp>

#include <array>
#include <memory>
#include <string>

namespace coppice::detail {

/// One thread at a time uses it. Its members let go of the lock while the observer runs.
class reporter {
public:
    explicit reporter(std::shared_ptr<observer> audience);

    [[nodiscard]] bool has_audience() const noexcept { return audience_ != nullptr; }
    [[nodiscard]] const std::array<bool, event_kinds>& wanted() const noexcept { return wanted_; }

    /// When the observer is next to be flushed.
    [[nodiscard]] time_point flush_due(const control_lock& /*held*/) const noexcept {
        return flush_due_;
    }

    void deliver(control_lock& held) noexcept;

    /// Delivers the last events, and lets the observer go.
    void close(control_lock& held) noexcept;

private:
    void tell(control_lock& held, bool flushes) noexcept;
    void tell_page(const journal::page& written) noexcept;

    std::shared_ptr<observer> audience_;
    std::array<bool, event_kinds> wanted_{};
    journal taken_;
    std::string path_;
    time_point flush_due_ = end_of_time;
};

}  // namespace coppice::detail
