// Something that is decided under a lock and must be done outside it at once, such as waking a
// thread. Whoever lets go of the lock does it.
#pragma once

#include <coppice/detail/base/counted.hpp>
#include <coppice/detail/base/list.hpp>

#include <atomic>

namespace coppice::detail {

class wakeup : public counted {
public:
    /// Adds it to `due`, with a reference, unless it is about to be fired anyway.
    void add_to(chain<counted>& due) noexcept {
        // Acquire-release, here and below: the firing that stands in for this one sees its cause.
        if (is_due_.exchange(true, std::memory_order_acq_rel)) return;
        retain();
        due.push_back(*this);
    }

    /// Fires all that `add_to` has put in `due`.
    static void fire_all(chain<counted> due) noexcept {
        while (counted* const next = due.pop_front()) {
            auto& each = static_cast<wakeup&>(*next);
            each.is_due_.exchange(false, std::memory_order_acq_rel);
            each.fire_and_release();
        }
    }

protected:
    virtual void fire_and_release() noexcept = 0;

private:
    std::atomic<bool> is_due_{false};
};

}  // namespace coppice::detail
