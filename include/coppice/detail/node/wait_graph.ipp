// The search for a cycle, and the choice of the wait that ends one.
#pragma once

#include <coppice/detail/base/attempt.hpp>
#include <coppice/detail/base/text.hpp>
#include <coppice/detail/node/path.hpp>
#include <coppice/detail/node/wait_graph.hpp>

#include <cstdint>
#include <utility>

namespace coppice::detail {

[[COPPICE_COLD, COPPICE_NOINLINE]] COPPICE_INLINE wait_edge
edge_of_kept(worker* me, node& keeper, operation* (*pick)(node&)) noexcept {
    const ref<operation> wait = pick_kept(me, keeper, pick);
    return wait ? wait->edge(me) : wait_edge{};
}

[[COPPICE_COLD]] COPPICE_INLINE wait_edge edge_of_pause(worker* me, node& paused) noexcept {
    return edge_of_kept(me, paused, [](node& it) -> operation* {
        if (it.now() != phase::running || !it.has_pauses()) return nullptr;
        if (room_wait* const last = it.waits()->pauses.back(); last->blocks()) return last;
        return it.is_paused() ? it.waits()->pauses.front() : nullptr;
    });
}

/// Each waiter of a long chain looks, so each goes only a few steps. That hides no standstill: a
/// paused actor says what it has seen further on, and any other that waits is cause for doubt.
[[COPPICE_COLD]] COPPICE_INLINE outlook outlook_beyond(worker* me, node& first,
                                                       int& forks_left) noexcept {
    ref<node> at(first);
    for (int left = 16;; --left) {
        outlook seen = at->look_at(me);
        if (!seen.is_hearsay) seen.progress += scramble(reinterpret_cast<std::uintptr_t>(at.get()));
        if (seen.cause == standstill::deferring && seen.is_final)
            seen.progress += at->progress_past_fork(me, forks_left);
        if (seen.is_final || left == 0) return seen;
        wait_edge edge = at->blocker(me);
        if (!edge.to || edge.kind == edge_kind::doubtful) return seen;
        at = std::move(edge.to);
    }
}

[[COPPICE_COLD]] COPPICE_INLINE void append_chain(worker* me, std::string& out, node& first) {
    constexpr int longest = 16;
    append_short_path(out, first);
    ref<node> at = first.blocker(me).to;
    for (int length = 1; at && length < longest; ++length) {
        append(out, {" -> "});
        append_short_path(out, *at);
        at = at.get() == &first ? ref<node>() : at->blocker(me).to;
    }
}

/// One walk round a cycle, from a node that was found to be on it.
class lap {
public:
    [[COPPICE_COLD]] lap(worker* me, node& origin, std::uint64_t length) : lap() {
        for (node* at = &origin; at != nullptr && length-- > 0;) {
            legs_.push_back(*new leg{*at, at->blocker(me)});
            at = legs_.back()->edge.to.get();
        }
        is_closed_ = legs_.back()->edge.to.get() == &origin;
    }
    lap(const lap&) = delete;
    lap& operator=(const lap&) = delete;
    [[COPPICE_COLD]] ~lap() {
        while (const leg* const each = legs_.pop_front()) delete each;
    }

    /// A wait ends only once, so those that a second walk finds again all existed at one moment.
    [[nodiscard, COPPICE_COLD]] bool is_confirmed(worker* me) const noexcept {
        bool is_same = is_closed_;
        for (const leg* each = legs_.front(); is_same && each != nullptr; each = each->behind) {
            const wait_edge again = each->from.blocker(me);
            is_same = again.to.get() == each->edge.to.get() &&
                      again.via.get() == each->edge.via.get() && again.kind == each->edge.kind;
        }
        return is_same;
    }

    /// An ask that someone else may answer is cause to doubt a pause, but no deadlock.
    [[COPPICE_COLD]] void break_cycle(worker* me) const noexcept {
        const leg* victim = legs_.front();
        const leg* before_victim = legs_.back();
        bool is_doubtful = false;
        for (const leg *each = victim, *before = before_victim; each != nullptr;
             before = std::exchange(each, each->behind)) {
            is_doubtful |= each->edge.kind == edge_kind::doubtful;
            if (each->weight() <= victim->weight()) continue;
            victim = each;
            before_victim = before;
        }
        if (!victim->edge.via || (is_doubtful && victim->edge.kind != edge_kind::pause)) return;
        if (auto* const pause =
                is_doubtful ? static_cast<room_wait*>(victim->edge.via.get()) : nullptr;
            pause != nullptr && !pause->blocks()) {
            static_cast<void>(
                victim->from.bear_doubt(me, *pause, {standstill::in_cycle, 0, {}, {}}));
            return;
        }
        std::string chain;
        if (victim->edge.kind != edge_kind::pause)
            attempt([&] { append_chain(me, chain, victim->from); });
        victim->edge.via->break_off(me, chain, victim->from, before_victim->from);
    }

private:
    struct leg {
        /// Of the pauses it favours that of the actor with most to do, as its work is what drains
        /// the cycle. With no pause it favours a wait that nobody is working on, as that is the one
        /// that closed a chain of calls.
        [[nodiscard]] double weight() const noexcept {
            if (edge.kind == edge_kind::pause) return edge.pressure;
            return !edge.via ? -3 : edge.kind == edge_kind::certain ? -1 : -2;
        }

        node& from;  // The leg before it has a reference to this.
        wait_edge edge;
        leg* behind = nullptr;
    };

    lap() = default;

    chain<leg> legs_;
    bool is_closed_ = false;
};

[[COPPICE_COLD]] COPPICE_INLINE bool cycle_search::has_passed(node& at) const noexcept {
    const lock::hold held = at.hold(me_);
    wait_state* const waits = at.waits();
    if (waits == nullptr) return false;
    return std::exchange(waits->last_walk, walk_) - first_walk_ < walk_ - first_walk_;
}

[[COPPICE_COLD]] COPPICE_INLINE void cycle_search::reach_fork(node& origin,
                                                              node& fork) const noexcept {
    if (is_review_ && &origin == &fork) return fork.search_as_fork(me_);
    if (const ref<operation> pause = edge_of_pause(me_, origin).via)
        static_cast<room_wait&>(*pause).look_soon(me_);
    todo after(me_);
    const lock::hold held = fork.hold(me_);
    if (fork.waits()->suspected == wait_state::suspicion::none) fork.suspect(after);
}

/// It is Brent's algorithm: `anchor` moves up to `at` whenever `length` reaches `stride`, so the
/// two meet only on a cycle. If the waits change meanwhile, the new one is a suspect itself.
[[COPPICE_COLD, COPPICE_NOINLINE]] COPPICE_INLINE void cycle_search::from(node& origin) noexcept {
    worker* const me = me_;
    if (++walk_ == 1) walk_ = first_walk_ = origin.home.random(me);
    const auto step_from = [&](node& from) {
        wait_edge edge = from.blocker(me);
        if (edge.is_from_fork) reach_fork(origin, from);
        return std::move(edge.to);
    };
    ref<node> at = step_from(origin);
    if (!at) return;
    ref<node> anchor(origin);
    std::uint64_t length = 1;
    for (std::uint64_t stride = 1; at.get() != anchor.get(); ++length) {
        if (length == stride) {
            anchor = at;
            length = 0;
            stride *= 2;
        }
        if (has_passed(*at)) return;
        at = step_from(*at);
        if (!at) return;
    }
    attempt([&] {
        const lap first(me, *anchor, length);
        if (first.is_confirmed(me)) first.break_cycle(me);
    });
}

}  // namespace coppice::detail
