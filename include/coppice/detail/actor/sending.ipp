// A send that finds room, and the questions that senders ask of a mailbox.
#pragma once

#include <coppice/detail/actor/backpressure.hpp>
#include <coppice/detail/actor/sending.hpp>

namespace coppice::detail {

/// A forwarded ask changes whom its asker waits for. If the receiver is waiting too, that may close
/// a cycle.
COPPICE_INLINE bool actor_cell::needs_admission(const worker* me, const terms& how) const noexcept {
    return !box.has_room() || how.is_urgent || (me != nullptr && me->actor == this) ||
           (how.is_forwarded && turn_ == turn_state::waiting);
}

/// Whoever wakes an actor runs it, so partners stay on one core.
[[COPPICE_NOINLINE]] COPPICE_INLINE send_result actor_cell::post(worker* me, const letter& mail,
                                                                 const terms& how) {
    lock::hold held = hold(me);
    if (needs_admission(me, how)) [[unlikely]]
        return vtable.admit(*this, me, held, mail.type, &mail, how);
    const bool wakes = turn_ == turn_state::idle;
    if (wakes) {
        turn_ = turn_state::scheduled;
        box.slot.copy_from(mail);
        box.has_first = true;
    } else {
        box.queue.push(me, mail);
    }
    box.count_put(how.is_reserved);
    if (how.ask != nullptr) how.ask->note_queued(box);
    held.release();
    if (!wakes) return {};
    if (me != nullptr && me->serves == &home && !has_own_thread) [[likely]] {
        me->push(*this, track::ordinary);
    } else {
        has_own_thread ? hand_to_own_thread() : home.inject(*this, track::ordinary);
    }
    return {};
}

[[COPPICE_NOINLINE]] COPPICE_INLINE send_result actor_cell::reserve(worker* me, message_index type,
                                                                    const terms& how) {
    lock::hold held = hold(me);
    if (needs_admission(me, how)) [[unlikely]]
        return vtable.admit(*this, me, held, type, nullptr, how);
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
    return {.state = actor.state(),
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
