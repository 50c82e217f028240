// The coroutines that run between an actor's handlers.
#pragma once

#include <coppice/detail/actor/notice.hpp>

#include <cstddef>

namespace coppice::detail {

/// Takes over `body`, which is to run from a later turn of `actor`. Cancelling the result ends it.
/// With `most` of them running it waits for one to end. But if the running handler has itself begun
/// so many, this returns null, and `body` is still the caller's.
ref<notice> begin_task(actor_cell& actor, frame body, std::size_t most, purpose given);

/// Runs the first step of `task` now. The running handler has just begun it, with no bound.
void run_at_once(notice& task);

}  // namespace coppice::detail
