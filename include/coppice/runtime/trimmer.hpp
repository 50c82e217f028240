// Gives back the memory of envelopes after a burst.
#pragma once

#include <coppice/core/kernel.hpp>

namespace coppice::detail {

/// Twice a second, frees the blocks that lay unused in the depot since the time before.
class trimmer {
public:
    /// Under the lease. Returns when to call again.
    time_point trim(kernel& home, time_point now) noexcept {
        if (home.depot.empty()) return end_of_time;
        if (now >= due_) {
            home.depot.take_unused(unused_);
            due_ = later(now, std::chrono::milliseconds{500});
        }
        return due_;
    }

    /// Outside the lease.
    void free_unused() noexcept {
        while (unused_.size() > 0) batch_stack::free_all(unused_.pop());
    }

private:
    time_point due_;
    batch_stack unused_;
};

}  // namespace coppice::detail
