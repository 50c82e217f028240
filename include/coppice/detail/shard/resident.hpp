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
    explicit resident(std::int32_t limit) noexcept : box(limit) {}
    ~resident() = default;
};

}  // namespace coppice::detail
