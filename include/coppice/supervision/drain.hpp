// Waits for a tree to run out of work.
#pragma once

#include <coppice/core/lifecycle.hpp>

#include <algorithm>

namespace coppice::detail {

/// Completes with success when everything under its subject is idle, with `timeout` at the
/// deadline, and with `not_running` if the subject ends first. It looks at intervals, so that a
/// message costs nothing more for the chance of a drain.
class idle_wait final : public operation {
public:
    explicit idle_wait(cell& top) noexcept : operation(top, need::nothing) {}

    void begin(duration limit) noexcept {
        deadline_ = later(home().now(), limit);
        hold();
        set_draining(*subject, true);
        expire();
    }

    void expire() noexcept override {
        constexpr duration interval = std::chrono::milliseconds{1};
        if (!subject->open) return complete(errc::not_running);
        home().collect_all();
        const cell* busy = subject.get();
        while (busy != nullptr && busy->is_idle()) busy = next_below(*subject, *busy);
        if (busy == nullptr) return complete(success);
        const time_point now = home().now();
        if (now >= deadline_) return complete(errc::timeout);
        home().timers.arm(*this, std::min(deadline_, later(now, interval)));
    }

private:
    time_point deadline_;
};

}  // namespace coppice::detail
