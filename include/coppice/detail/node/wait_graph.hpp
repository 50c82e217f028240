// Finds and breaks cycles among pauses, awaited operations and the order of starts and stops.
//
// A node may wait for several things, but can go on only once the first has happened. So only that
// one, its `blocker`, is an edge, and a search is a walk along a chain. The edges lie in the nodes,
// and are read one lock at a time, so a chain may pass through any number of runtimes.
//
// An actor that defers mail, or has too many tasks, is a *fork*: any of its pipes may be what it
// waits for. What no edge shows is left to the doubt of each `room_wait`.
#pragma once

#include <coppice/detail/node/room_wait.hpp>

#include <string>

namespace coppice::detail {

/// What a node waits for. `via` is null where the order of starts and stops is the cause.
struct wait_edge {
    ref<node> to{};
    ref<operation> via{};
    edge_kind kind = edge_kind::none;
    double pressure = 0;        ///< See `actor_cell::claim_to_leave`.
    bool is_from_fork = false;  ///< It leads nowhere, as the node has many.
};

/// Why a node may be standing still, from the least cause for doubt to the most.
enum class standstill : std::uint8_t {
    none,     ///< It is paused itself, and whoever it waits for is getting on.
    asleep,   ///< It waits for a time.
    unknown,  ///< It runs, is blocked, or waits for what anyone may bring.
    deferring,
    in_cycle,  ///< It awaits an answer that has been put off, and that leads back to the waiter.
};

/// How long it must last before a wait is in doubt.
constexpr duration patience_with(standstill cause) noexcept {
    if (cause == standstill::none) return forever;
    if (cause == standstill::asleep) return std::chrono::seconds{10};
    return cause == standstill::unknown ? duration{std::chrono::seconds{1}} : duration{};
}

struct outlook {
    std::uint64_t progress = 0;  ///< It changes whenever the node gets on.
    standstill cause = standstill::unknown;
    bool is_final = false;    ///< What it waits for in turn would tell no more.
    bool is_hearsay = false;  ///< The node is paused, and this is what it last saw further on.
};

/// What a wait for room has seen ahead.
struct doubt {
    standstill cause;
    std::uint64_t progress;
    duration lasted;
    duration next_look;  ///< It is for a waiter that has no cause to choose another.

    [[nodiscard]] bool is_due() const noexcept { return lasted >= patience_with(cause); }
};

/// That of whoever has to get on before `first` can. It follows so many edges of forks.
outlook outlook_beyond(worker* me, node& first, int& forks_left) noexcept;

/// The operation that `pick` chooses under the lock of `keeper`, which lists it. An operation's
/// lock comes before a node's, so this only tries it.
template <class Pick>
auto pick_kept(worker* me, node& keeper, Pick pick) noexcept {
    for (spinner patience;; patience.wait()) {
        const lock::hold held = keeper.hold(me);
        auto* const picked = pick(keeper);
        using found = ref<std::remove_pointer_t<decltype(pick(keeper))>>;
        if (picked == nullptr) return found();
        if (picked->try_retain(me).detach() != nullptr) return found::adopt(picked);
    }
}

/// The edge of that operation.
wait_edge edge_of_kept(worker* me, node& keeper, operation* (*pick)(node&)) noexcept;

/// The edge of the pause that holds back a node that is running.
wait_edge edge_of_pause(worker* me, node& paused) noexcept;

/// Walks from any number of suspects, in time that grows only with the number of nodes: each walk
/// has a number, and ends where an earlier one of the same search has been. So each suspect must
/// have begun its wait before the first walk.
class cycle_search {
public:
    /// Only a review follows the edges of a fork, so that is done at most once in a tick.
    explicit cycle_search(worker* me, bool is_review = false) noexcept
        : me_(me), is_review_(is_review) {}

    /// If the chain from `origin` leads into a cycle, this ends one of the waits there.
    void from(node& origin) noexcept;

private:
    /// Marks `at`, and returns whether an earlier walk has.
    [[nodiscard]] bool has_passed(node& at) const noexcept;

    void reach_fork(node& origin, node& fork) const noexcept;

    worker* me_;
    bool is_review_;
    std::uint64_t first_walk_ = 0;
    std::uint64_t walk_ = 0;
};

/// Appends "a -> b -> c", where each waits for the next.
void append_chain(worker* me, std::string& out, node& first);

}  // namespace coppice::detail
