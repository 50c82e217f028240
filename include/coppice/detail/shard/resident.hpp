// An actor as its shard sees it.
#pragma once

#include <coppice/detail/shard/mailbox.hpp>
#include <coppice/detail/shard/run_queue.hpp>

#include <cstdint>

namespace coppice::detail {

/// A mailbox with a place in the run queue. Every resident is the base of an `actor_cell`.
class resident : public job {
public:
    mailbox box;

protected:
    resident(std::int32_t limit, gate first_gate) noexcept : box(limit, first_gate) {}
    ~resident() = default;
};

}  // namespace coppice::detail
