// Finds and breaks cycles among pauses, awaited operations and the order of starts and stops.
//
// A node may wait for several things, but can go on only once the first has happened. So only that
// one, its `blocker`, is an edge, and a search is a walk along a chain. The edges lie in the nodes,
// and are read one lock at a time, so a chain may pass through any number of runtimes.
#pragma once

#include <coppice/detail/node/operation.hpp>

#include <string>

namespace coppice::detail {

/// What a node waits for. `via` is null where the order of starts and stops is the cause, or where
/// an actor that defers its mail can only guess.
struct wait_edge {
    ref<node> to{};
    ref<operation> via{};
    edge_kind kind = edge_kind::none;
    double pressure = 0;  ///< How much the node that waits has to do, where 1 is a full mailbox.
};

/// The edge of the operation that `pick` chooses under the lock of `keeper`, which lists it.
wait_edge edge_of_kept(worker* me, node& keeper, operation* (*pick)(node&)) noexcept;

/// The edge of the first pause of a node that is running.
wait_edge edge_of_pause(worker* me, node& paused) noexcept;

/// Walks from any number of suspects, in time that grows only with the number of nodes: each walk
/// has a number, and ends where an earlier one of the same search has been. So each suspect must
/// have begun its wait before the first walk.
class cycle_search {
public:
    explicit cycle_search(worker* me) noexcept : me_(me) {}

    /// If the chain from `origin` leads into a cycle, this ends one of the waits there.
    void from(node& origin) noexcept;

private:
    /// Marks `at`, and returns whether an earlier walk has.
    [[nodiscard]] bool has_passed(node& at) const noexcept;

    worker* me_;
    std::uint64_t first_walk_ = 0;
    std::uint64_t walk_ = 0;
};

/// Appends "a -> b -> c", where each waits for the next.
void append_chain(worker* me, std::string& out, node& first);

}  // namespace coppice::detail
