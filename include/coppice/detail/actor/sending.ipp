// Places for messages that are being moved, and the questions that senders ask of a mailbox.
#pragma once

#include <coppice/detail/actor/backpressure.hpp>
#include <coppice/detail/actor/sending.hpp>

namespace coppice::detail {

[[COPPICE_NOINLINE]] COPPICE_INLINE send_result actor_cell::reserve(worker* me, message_index type,
                                                                    terms how, request* ask,
                                                                    const std::stop_token* stop) {
    lock::hold held = hold(me);
    const bool may_come = !how.is_urgent && (!needs_admission(me, how) ||
                                             (ask == nullptr && extend_last_pause(me, how)));
    if (!may_come) [[unlikely]]
        return vtable.admit(*this, me, std::move(held), {{.type = type}, how, ask, stop, true});
    box.reserve();
    return {};
}

[[COPPICE_COLD]] COPPICE_INLINE void actor_cell::unreserve(worker* me) noexcept {
    {
        const lock::hold held = hold(me);
        box.unreserve();
        review_idleness();
    }
    release_senders(me);
}

/// That of `types` for which `to` has least room.
inline message_index tightest_of(const actor_cell& to,
                                 std::span<const message_index> types) noexcept {
    message_index tightest = types.empty() ? to.vtable.message_count : types.front();
    for (const message_index type : types) {
        if (to.load_for(type) > to.load_for(tightest)) tightest = type;
    }
    return tightest;
}

COPPICE_INLINE actor_status status_of(actor_cell& actor,
                                      std::span<const message_index> types) noexcept {
    const lock::hold held = actor.hold(actor.this_worker());
    const std::int64_t waiting = actor.box.load();
    const std::int64_t limit = actor.spec.mailbox_limit;
    return {
        .state = actor.state(),
        .is_ending = !actor.is_open() || actor.ends_for_good(),
        .is_full = waiting >= limit && actor.load_for(tightest_of(actor, types)) >= limit,
        .load = static_cast<std::size_t>(waiting) + (actor.activity() != hook::resting ? 1 : 0)};
}

COPPICE_INLINE errc wait_for_room(actor_cell& asker, actor_cell& to,
                                  std::span<const message_index> types, ref<operation>& wait) {
    worker* const me = asker.this_worker();
    ref<mailbox_wait> joined;
    {
        todo after(me);
        const lock::hold held = to.hold(me);
        if (!to.is_open()) return errc::not_running;
        const message_index tightest = tightest_of(to, types);
        if (!to.is_full(&asker, tightest)) return success;
        joined = mailbox_wait::join_line(after, to, tightest, nullptr, end_of_time);
    }
    joined->begin(me, asker);
    press_supervisors(me, to, asker, *joined);
    wait = std::move(joined);
    return success;
}

}  // namespace coppice::detail
