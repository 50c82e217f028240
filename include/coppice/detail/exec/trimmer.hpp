// Gives back the memory of envelopes after a burst.
#pragma once

#include <coppice/detail/control/kernel.hpp>

namespace coppice::detail {

/// Twice a second it frees the blocks that have lain unused in the depot since the time before. One
/// thread at a time uses it.
class trimmer {
public:
    /// Lets go of the lock while it frees memory. Returns when to call again.
    time_point trim(control_lock& held, time_point now) noexcept {
        if (held.home().routing().depot().empty()) return end_of_time;
        if (now < due_) return due_;
        batch_stack unused;
        const bool is_done = held.home().routing().depot().take_unused(unused);
        due_ = is_done ? later(now, std::chrono::milliseconds{500}) : now;
        if (unused.size() == 0) return due_;
        const unlocked meanwhile(held);
        while (unused.size() > 0) batch_stack::free_all(unused.pop());
        return due_;
    }

private:
    time_point due_;
};

}  // namespace coppice::detail
