// An actor that only stands for another may take each message in the send itself, with no mailbox.
#pragma once

#include <coppice/detail/actor/sending.hpp>

#include <utility>

namespace coppice::detail {

/// Every later send to `actor` goes through the `admit` of its vtable.
inline void admit_each(actor_cell& actor) noexcept {
    const lock::hold held = actor.hold(actor.this_worker());
    actor.box.check_each();
}

/// It owns a reference to the ask, for a `reply_to`.
using interceptor = void (*)(actor_cell& to, letter& message, request* ask);

/// A sender in the same runtime calls `take` at once. Any other's message waits in the mailbox.
send_result intercept(interceptor take, actor_cell& to, worker* me, lock::hold held,
                      const application& wanted);

/// The same as an `admit`.
template <interceptor Take>
send_result intercept_with(actor_cell& to, worker* me, lock::hold held, const application& wanted) {
    return intercept(Take, to, me, std::move(held), wanted);
}

}  // namespace coppice::detail
