// Finds and breaks cycles among pauses, awaited operations and the order of starts and stops.
#pragma once

#include <coppice/detail/control/chore.hpp>
#include <coppice/detail/control/operation.hpp>

#include <cstdint>
#include <string>

namespace coppice::detail {

/// A node may wait for several things, but can go on only once the first has happened. So only that
/// one, its `blocker`, is an edge, and the next takes its place when it ends. With one edge out of
/// each node, a search is a walk along a chain.
///
/// An operation is marked when it becomes an edge, and the search follows by itself, before the
/// lock is let go. A chain that is longer than a slice is followed over several holds.
class wait_graph final : public chore {
public:
    /// `wait` has become its waiter's edge.
    void mark(control_lock& held, operation& wait) noexcept;

    /// The same, under a narrow hold, for a wait that can close no cycle. The wait that does close
    /// one will be marked later, so this one never looks newer than a search that matters.
    static void mark_harmless(const control_lock& held, operation& wait) noexcept;

    [[nodiscard]] std::uint64_t marks() const noexcept { return marks_; }

    COPPICE_INLINE void run(control_lock& held) noexcept override;

    [[nodiscard]] bool leads_abroad(const control_lock& /*held*/) const noexcept {
        return !abroad_.empty();
    }

    /// Has `search_abroad` attend to `stand_in`.
    void suspect_abroad(control_lock& held, operation& stand_in) noexcept;

    /// Follows one chain that leads to another runtime, whose lock it takes in place of this one.
    void search_abroad(control_lock& held) noexcept;

private:
    void follow_chain(control_lock& held, wait_edge edge) noexcept;
    void follow_cycle(control_lock& held, wait_edge edge) noexcept;
    void weigh(const control_lock& held, operation& wait) noexcept;
    void pin(control_lock& held) noexcept;

    /// It is Brent's algorithm: `anchor` moves up to `at` whenever `length` reaches `stride`, so
    /// the two meet only on a cycle. A second lap then picks the wait to end.
    struct search {
        node* at = nullptr;  ///< Null when no search is under way.
        node* anchor = nullptr;
        std::uint64_t length = 0;
        std::uint64_t stride = 1;
        std::uint64_t lap_began = 0;  ///< The count of marks then; 0 before the second lap.
        operation* victim = nullptr;
        bool is_doubtful = false;
    };

    list<operation, suspect_tag> suspects_;
    list<operation, suspect_tag> abroad_;  // These stand in for waits in other runtimes.
    std::uint64_t marks_ = 0;
    search search_;
    search pinned_;  // Between holds, it has references to what the search points to.
};

/// "a -> b -> c", where each waits for the next.
std::string describe_chain(const shard_lock& held, const node& first);

/// For the invariants: whether `origin` is on a short cycle that should have been broken.
bool is_in_unbroken_cycle(const shard_lock& held, const node& origin) noexcept;

}  // namespace coppice::detail
