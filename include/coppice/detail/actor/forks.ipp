// Finds the cycles through an actor that may be waiting for any of its pipes.
#pragma once

#include <coppice/detail/actor/actor_cell.hpp>
#include <coppice/detail/node/wait_graph.hpp>

#include <cstddef>
#include <utility>
#include <vector>

namespace coppice::detail {

/// What `entry` is waiting for, if it is a pipe or a task's wait.
inline operation* source_of(deadline_entry& entry) noexcept {
    auto& kept = static_cast<operation&>(entry);
    return kept.needs == need::notice && !kept.done() ? static_cast<proxy&>(kept).source()
                                                      : nullptr;
}

/// The operations that `actor` has piped or that its tasks await, if they need another's turn.
[[COPPICE_COLD]] inline std::vector<ref<operation>> sources_of(worker* me, actor_cell& actor) {
    for (spinner patience;; patience.wait()) {
        std::vector<ref<operation>> sources;
        bool is_whole = true;
        const auto add = [&](deadline_entry& each) {
            operation* const source = source_of(each);
            if (source == nullptr || source->needs > need::end) return;
            // Short of memory it finds fewer, and the rest are left to doubt.
            if (!attempt([&] { sources.emplace_back(); })) return;
            sources.back() = source->try_retain(me);
            is_whole = is_whole && sources.back();
        };
        const lock::hold held = actor.hold(me);
        actor.waits()->for_each_timed_and(actor.waits()->untimed, add);
        if (is_whole) return sources;
    }
}

/// It goes breadth first, and visits each node once. A leave that was not needed does no harm, so
/// it does not go round twice.
class fork_search {
public:
    fork_search(worker* me, actor_cell& origin) noexcept
        : me_(me), origin_(origin), mark_(origin.home.random(me)) {}

    [[COPPICE_COLD]] void run() {
        reached_.push_back({{ref<node>(origin_)}, 0});
        for (std::size_t at = 0; at < reached_.size(); ++at) {
            node& from = *reached_[at].edge.to;
            wait_edge only = from.blocker(me_);
            if (!only.is_from_fork) {
                follow(std::move(only), at);
                continue;
            }
            for (const ref<operation>& source : sources_of(me_, actor_cell::of(from)))
                follow(source->edge(me_), at);
        }
    }

private:
    struct arrival {
        wait_edge edge;
        std::size_t from;  // It is the index of the arrival at the node that waits.
    };

    [[COPPICE_COLD]] void follow(wait_edge edge, std::size_t from) {
        if (!edge.to || edge.kind == edge_kind::doubtful) return;
        if (edge.to.get() == &origin_) return break_cycle({std::move(edge), from});
        lock::hold held = edge.to->hold(me_);
        wait_state* const waits = edge.to->waits();
        const bool is_new = waits == nullptr || std::exchange(waits->last_walk, mark_) != mark_;
        held.release();
        if (is_new) reached_.push_back({std::move(edge), from});
    }

    /// As in any other cycle, the actor with most to do goes on.
    [[COPPICE_COLD]] void break_cycle(const arrival& last) const noexcept {
        const arrival* victim = nullptr;
        for (const arrival* each = &last; each != reached_.data(); each = &reached_[each->from]) {
            if (each->edge.kind != edge_kind::pause) continue;
            if (victim == nullptr || each->edge.pressure > victim->edge.pressure) victim = each;
        }
        if (victim == nullptr) return;
        const arrival& at_waiter = reached_[victim->from];
        victim->edge.via->break_off(me_, {}, *at_waiter.edge.to, *reached_[at_waiter.from].edge.to);
    }

    worker* me_;
    actor_cell& origin_;
    std::uint64_t mark_;
    std::vector<arrival> reached_;
};

/// A router gets on only once a member has room, which may take many leaves that each help a
/// little.
[[COPPICE_COLD]] COPPICE_INLINE std::uint64_t actor_cell::progress_past_fork(
    worker* me, int& forks_left) noexcept {
    std::uint64_t sum = 0;
    for (int passed = 0; forks_left > 0; ++passed) {
        const ref<operation> source = pick_kept(me, *this, [&](node& /*it*/) -> operation* {
            deadline_entry* each = waits() != nullptr ? waits()->untimed.front() : nullptr;
            for (int left = passed; left > 0 && each != nullptr; --left)
                each = deadline_list::after(*each);
            if (each == nullptr) return nullptr;
            return source_of(*each) != nullptr ? source_of(*each) : static_cast<operation*>(each);
        });
        if (!source) break;
        --forks_left;
        const ref<node> full = source->needs == need::room ? source->edge(me).to : ref<node>();
        if (!full) continue;
        const outlook seen = outlook_beyond(me, *full, forks_left);
        if (seen.cause == standstill::deferring && seen.is_final) sum += seen.progress;
    }
    return sum;
}

COPPICE_INLINE void actor_cell::search_as_fork(worker* me) noexcept {
    attempt([&] { fork_search(me, *this).run(); });
}

}  // namespace coppice::detail
