// The coroutines that run between an actor's handlers.
#pragma once

#include <coppice/detail/actor/notice.hpp>

#include <cstddef>

namespace coppice::detail {

/// Takes over `body`, which is to run from a later turn of `actor`. Cancelling the result ends it.
/// With `most` of them running it returns null, and `body` is still the caller's.
ref<notice> begin_task(actor_cell& actor, frame body, std::size_t most);

}  // namespace coppice::detail
