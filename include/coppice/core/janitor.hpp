// The job that runs users' destructors for what the kernel has thrown away.
#pragma once

#include <coppice/core/lifecycle.hpp>

#include <utility>

namespace coppice::detail {

class janitor final : public job {
public:
    void take_turn(lane& on) noexcept override {
        kernel& home = on.home;
        litter waste = std::exchange(home.waste, {});
        while (operation* const waiting = home.after_sweep.pop_front()) sweep_.push_back(*waiting);
        home.sweeping = true;
        home.lend();

        while (envelope* const message = waste.messages.pop_front()) dispose(*message, on.blocks);
        while (counted* const object = waste.unreferenced.pop_front()) object->destroy();
        while (counted* const top = waste.retired.pop_front()) dismantle(static_cast<cell&>(*top));

        home.reclaim(on);
        home.sweeping = false;
        while (operation* const waiting = sweep_.pop_front()) waiting->publish();
        if (!home.waste.messages.empty() || !home.waste.unreferenced.empty() ||
            !home.waste.retired.empty() || !home.after_sweep.empty()) {
            home.call_janitor();
        }
    }

private:
    list<operation, subject_tag> sweep_;
};

}  // namespace coppice::detail
