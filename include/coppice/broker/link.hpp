// The protocol between a mover (a shovel, a dead-letter worker) and its two kinds of end.
//
// Addresses outlive restarts, so traffic from an earlier link can reach a fresh instance. Every
// message therefore carries its link's number, and one from another link is dropped.
#pragma once

#include <coppice/coppice.hpp>

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <vector>

namespace coppice::broker {

using link_id = std::uint64_t;

/// As a publish's link: no outcome is wanted.
inline constexpr link_id no_link = 0;

/// A number that no other link has, whatever its mover or instance.
inline link_id new_link(const context& mover) noexcept { return mover.random() | 1U; }

enum class death_reason : std::uint8_t { expired, rejected, delivery_limit };

struct death {
    std::string queue;
    death_reason reason;
};

struct headers {
    std::vector<std::string> routing_keys{};
    std::optional<duration> ttl{};
    std::vector<death> deaths{};  ///< The oldest first.
};

template <class Body>
struct message {
    Body body;
    std::shared_ptr<const headers> properties{};  ///< Null if it has none.

    [[nodiscard]] headers properties_or_none() const {
        return properties ? *properties : headers{};
    }
};

// From a source to its mover.

/// The answer to `subscribe`.
struct ready {
    link_id link;
    std::optional<std::uint64_t> length{};  ///< How many messages it holds, if it knows.
};

template <class Body>
struct delivery {
    link_id link;
    std::uint64_t sequence;  ///< Counts from 0 on each link.
    message<Body> content;
};

/// From a source that can run dry for good, once it has and nothing is on loan.
struct exhausted {
    link_id link;
};

template <class Body>
using consumer = address<ready, delivery<Body>, exhausted>;

// From a mover to its source.

/// Takes all loans back, oldest first, and zeroes the credit: the last subscriber wins.
template <class Body>
struct subscribe {
    link_id link;
    consumer<Body> to;
    bool settled_on_delivery = false;
};

/// Absolute: the source delivers while the sequence is below `limit`. It may go down.
struct credit {
    link_id link;
    std::uint64_t limit;
};

enum class settlement : std::uint8_t {
    ack,      ///< The source lets go of it.
    requeue,  ///< It goes back to its place.
    reject,   ///< The source dead-letters it.
};

struct settle {
    link_id link;
    std::uint64_t sequence;
    settlement how = settlement::ack;
};

/// Takes all loans back, and ends the link.
struct close {
    link_id link;
};

template <class Body>
using source = address<subscribe<Body>, credit, settle, close>;

// From a destination to its mover.

/// The answer to `open`, and then one for each change. Advice only: publishes are still taken.
struct flow {
    link_id link;
    bool blocked;
};

enum class verdict : std::uint8_t { accepted, rejected, unroutable };

/// Exactly one for each publish on a link, in any order.
struct outcome {
    link_id link;
    std::uint64_t sequence;
    verdict what;
};

using publisher = address<flow, outcome>;

// From a mover to its destination.

/// Harmless on a link that is open already.
struct open {
    link_id link;
    publisher from;
    link_id replaces = no_link;  ///< An earlier link of this instance, to be forgotten.
};

template <class Body>
struct publish {
    link_id link;
    std::uint64_t sequence;
    message<Body> content;
};

template <class Body>
using destination = address<open, publish<Body>>;

}  // namespace coppice::broker
