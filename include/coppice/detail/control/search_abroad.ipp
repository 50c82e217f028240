// The search for a cycle that spans runtimes. It holds one runtime's lock at a time.
#pragma once

#include <coppice/detail/base/attempt.hpp>
#include <coppice/detail/base/text.hpp>
#include <coppice/detail/control/kernel.hpp>
#include <coppice/detail/control/path.hpp>
#include <coppice/detail/control/wait_graph.hpp>

#include <cstdint>
#include <string>
#include <utility>

namespace coppice::detail {

/// One walk from a node along the waits, until it comes back or ends.
class lap {
public:
    [[COPPICE_COLD]] explicit lap(node& origin) {
        ref<node> at(origin);
        ref<node> anchor = at;
        for (std::uint64_t length = 1; step(at); ++length) {
            is_closed_ = at.get() == &origin;
            if (is_closed_ || at.get() == anchor.get()) return;
            if ((length & (length - 1)) == 0) anchor = at;
        }
    }
    lap(const lap&) = delete;
    lap& operator=(const lap&) = delete;
    ~lap() {
        while (const leg* const each = legs_.pop_front()) delete each;
    }

    [[nodiscard]] bool is_closed() const noexcept { return is_closed_; }

    /// A wait ends only once, so those that two laps both find all existed between the two.
    [[nodiscard]] bool is_confirmed_by(const lap& later) const noexcept {
        const leg* theirs = later.legs_.front();
        for (const leg* own = legs_.front(); own != nullptr;
             own = own->behind, theirs = theirs->behind) {
            if (theirs == nullptr || theirs->via.get() != own->via.get() ||
                theirs->kind != own->kind)
                return false;
        }
        return later.is_closed_;
    }

    /// Ends the wait that a search within one runtime would.
    [[COPPICE_COLD]] void break_cycle() const {
        const leg* victim = legs_.front();
        bool is_doubtful = false;
        for (const leg* each = victim; each != nullptr; each = each->behind) {
            is_doubtful |= each->kind == edge_kind::doubtful;
            if (each->weight > victim->weight) victim = each;
        }
        if (!victim->via || (is_doubtful && victim->kind != edge_kind::pause)) return;
        std::string chain;
        const leg* named = victim;
        for (int length = 0; length < 16; ++length) {
            append_short_path(chain, *named->from);
            if (named == victim && length > 0) break;
            append(chain, {" -> "});
            named = named->behind != nullptr ? named->behind : legs_.front();
        }
        control_lock held(victim->via->home());
        if (!victim->via->done()) victim->via->break_off(held, chain);
    }

private:
    struct leg {
        ref<node> from;
        ref<operation> via{};  ///< It is the wait itself, and never a stand-in.
        edge_kind kind = edge_kind::none;
        double weight = -1;
        leg* behind = nullptr;
    };

    /// Moves `at` to what it waits for. Returns false if that is nothing.
    bool step(ref<node>& at) {
        leg& taken = *new leg{std::exchange(at, {})};
        legs_.push_back(taken);
        double pressure = 0;
        {
            const control_lock held(taken.from->home);
            const wait_edge edge = taken.from->blocker(held);
            pressure = taken.from->pressure(held);
            if (edge.via != nullptr) {
                taken.via =
                    ref<operation>(edge.to != nullptr ? *edge.via : *edge.via->abroad(held));
            } else if (edge.to != nullptr) {
                at = edge.to->revive();
                if (taken.from->guesses(held, edge)) taken.kind = edge_kind::doubtful;
            }
        }
        if (!taken.via) return static_cast<bool>(at);
        const control_lock held(taken.via->home());
        at = ref<node>(taken.via->awaited(held));
        if (!taken.via->done()) taken.kind = taken.via->as_edge(held);
        if (taken.kind == edge_kind::pause) taken.weight = pressure;
        return taken.kind != edge_kind::none;
    }

    chain<leg> legs_;
    bool is_closed_ = false;
};

/// If the second lap differs, some wait is new, and is a suspect itself.
[[COPPICE_COLD, COPPICE_NOINLINE]] COPPICE_INLINE void wait_graph::search_abroad(
    control_lock& held) noexcept {
    operation& stand_in = *abroad_.pop_front();
    ref<node> revived = stand_in.waiter_ != nullptr ? stand_in.waiter_->revive() : ref<node>();
    stand_in.visit_partner(held);
    if (!revived) return;
    const unlocked meanwhile(held);
    const ref<node> origin = std::move(revived);
    attempt([&origin] {
        const lap first(*origin);
        if (first.is_closed() && first.is_confirmed_by(lap(*origin))) first.break_cycle();
    });
}

}  // namespace coppice::detail
