// The context of a thread that may take actors' turns.
#pragma once

#include <coppice/detail/actor/actor_cell.hpp>

namespace coppice::detail {

class actor_thread final : public thread_context {
public:
    actor_thread(const kernel& of, thread_role its_role) noexcept
        : thread_context(of.routing(), its_role) {}

    [[COPPICE_FLATTEN, COPPICE_NOINLINE]] void deliver_outbox(shard_lock& held) noexcept override {
        actor_cell::of(*actor).deliver_sent(held, *this);
    }
};

}  // namespace coppice::detail
