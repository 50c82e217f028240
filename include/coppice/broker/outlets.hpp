// The links of a mover that publishes to many destinations.
#pragma once

#include <coppice/detail/base/hide_macros.inc>

#include <coppice/broker/routes.hpp>

#include <algorithm>
#include <vector>

namespace coppice::broker {

/// The destination of this link has exited, and owes no more outcomes.
struct outlet_down {
    link_id link;
};

/// A member of an actor that accepts `flow`, `outcome` and `outlet_down`.
template <class Body>
class outlets {
public:
    /// The link to `to`, opened if need be; `no_link` if `to` is not running.
    template <actor Mover>
    link_id link_to(const destination<Body>& to, Mover* me, context& mover) {
        const auto known = std::find_if(all_.begin(), all_.end(),
                                        [&to](const outlet& each) { return each.where == to; });
        if (known != all_.end() && !known->is_given_up) return known->link;
        const link_id replaced = known != all_.end() ? known->link : no_link;
        forget(replaced);
        const link_id link = new_link(mover);
        subscription watch = mover.monitor(me, to, outlet_down{link});
        if (!to.send(open{link, mover.self(me), replaced})) {
            watch.cancel();
            return no_link;
        }
        all_.push_back({to, link, false, false, std::move(watch)});
        return link;
    }

    /// Asks again for a `flow`, in case the `open` was lost. It never waits for room.
    void reopen(link_id link, const publisher& me) {
        for (outlet& each : all_) {
            if (each.link != link) continue;
            each.has_answered = false;
            static_cast<void>(each.where.try_send(open{link, me}));
        }
    }

    /// The next `link_to` its destination replaces it.
    void give_up(link_id link) noexcept {
        for (outlet& each : all_) each.is_given_up |= each.link == link;
    }

    void note(flow signal) noexcept {
        for (outlet& each : all_) {
            if (each.link != signal.link) continue;
            each.blocked = signal.blocked;
            each.has_answered = true;
        }
    }

    /// The next `link_to` its destination opens a new link.
    void forget(link_id link) {
        for (outlet& each : all_) {
            if (each.link == link) each.watch.cancel();
        }
        std::erase_if(all_, [link](const outlet& each) { return each.link == link; });
    }

    [[nodiscard]] bool is_blocked(link_id link) const noexcept {
        return std::any_of(all_.begin(), all_.end(), [link](const outlet& each) {
            return each.link == link && each.blocked;
        });
    }

    /// Whether its destination has sent a `flow` since it was opened, or reopened.
    [[nodiscard]] bool has_answered(link_id link) const noexcept {
        return std::any_of(all_.begin(), all_.end(), [link](const outlet& each) {
            return each.link == link && each.has_answered;
        });
    }

    [[nodiscard]] bool any_blocked() const noexcept {
        return std::any_of(all_.begin(), all_.end(),
                           [](const outlet& each) { return each.blocked; });
    }

private:
    struct outlet {
        destination<Body> where;
        link_id link;
        bool blocked;
        bool has_answered;
        subscription watch;
        bool is_given_up = false;
    };

    std::vector<outlet> all_;
};

}  // namespace coppice::broker

#include <coppice/detail/base/restore_macros.inc>
