// Finds and breaks cycles among pauses, awaited operations and the order of starts and stops.
#pragma once

#include <coppice/core/operation.hpp>
#include <coppice/core/path.hpp>

#include <cstddef>
#include <cstdint>
#include <string>
#include <vector>

namespace coppice::detail {

/// A breadth-first search for a way from one cell back to itself. Every cycle is broken by the
/// wait that closes it, so only cycles through that wait's cell can exist.
class cycle_search final : wait_edges {
public:
    explicit cycle_search(cell& origin) noexcept : origin_(origin), steps_(origin.home.search) {}
    cycle_search(const cycle_search&) = delete;
    cycle_search& operator=(const cycle_search&) = delete;
    ~cycle_search() {
        for (const search_step& step : steps_) step.at->searched = 0;
        steps_.clear();
        if (steps_.capacity() > 1024) steps_ = std::vector<search_step>();
    }

    /// The wait to end, or null if there is no cycle. `pressure` rates a paused cell.
    template <class Pressure>
    operation* find_victim(Pressure pressure) {
        steps_.push_back({&origin_, nullptr, 0, certain});
        for (from_ = 0; from_ < steps_.size(); ++from_) {
            const search_step step = steps_[from_];
            if (from_ == 0 || step.at != &origin_) {
                step.at->waits_for(*this);
            } else if (step.strength != doubtful) {
                return weakest(pressure);
            }
        }
        return nullptr;
    }

private:
    /// A path is `doubtful` if it has an ask that someone else may answer: that is cause enough to
    /// release a pause, but not to declare a deadlock.
    enum strength : std::uint8_t { certain = 1, doubtful = 2, paused = 4 };

    void add(cell& to, operation* via) override {
        std::uint8_t path = steps_[from_].strength;
        if (via != nullptr && via->is_pause) path = paused;
        if (via != nullptr && via->deferred.load(std::memory_order_relaxed) && path == certain) {
            path = doubtful;
        }
        if ((to.searched & path) != 0) return;
        steps_.push_back({&to, via, from_, path});
        to.searched |= path;
    }

    /// Of the pauses, that of the actor with most to do, as its work is what drains the cycle.
    /// With no pause, the wait that closed the cycle.
    template <class Pressure>
    operation* weakest(Pressure pressure) const {
        operation* victim = nullptr;
        for (std::size_t at = from_; at != 0; at = steps_[at].from) {
            operation* const wait = steps_[at].via;
            if (wait == nullptr) continue;
            const bool keep = victim != nullptr && victim->is_pause &&
                              (!wait->is_pause || pressure(*victim) > pressure(*wait));
            if (!keep) victim = wait;
        }
        return victim;
    }

    cell& origin_;
    std::vector<search_step>& steps_;
    std::size_t from_ = 0;
};

/// The first thing that `waiting` waits for, if any.
inline cell* first_blocker(const cell& waiting) {
    struct first_edge final : wait_edges {
        void add(cell& to, operation* /*via*/) override {
            if (found == nullptr) found = &to;
        }
        cell* found = nullptr;
    } edges;
    waiting.waits_for(edges);
    return edges.found;
}

/// "a -> b -> c", where each waits for the next.
inline std::string describe_chain(const cell& first) {
    constexpr int longest = 16;
    std::string text = path_of(first);
    const cell* at = first_blocker(first);
    for (int length = 1; at != nullptr && length < longest; ++length) {
        append_path(text.append(" -> "), *at);
        at = at == &first ? nullptr : first_blocker(*at);
    }
    return text;
}

}  // namespace coppice::detail
