// Pauses senders, and releases them.
#pragma once

#include <coppice/detail/actor/actor_cell.hpp>
#include <coppice/detail/actor/backpressure.hpp>
#include <coppice/detail/base/text.hpp>
#include <coppice/detail/control/mass_completion.hpp>
#include <coppice/detail/control/path.hpp>

#include <string>

namespace coppice::detail {

// One wait.

COPPICE_INLINE room_wait::room_wait(actor_cell& full, bool is_pause, time_point give_up_at) noexcept
    : operation(full, need::room), is_pause_(is_pause), give_up_at_(give_up_at) {}

COPPICE_INLINE actor_cell& room_wait::receiver() const noexcept { return actor_cell::of(*subject); }

COPPICE_INLINE std::int64_t room_wait::ahead(const shard_lock& held) const noexcept {
    const mailbox& box = receiver().box;
    // A message for which a place was reserved may never have come.
    const std::int64_t last = box.last_accepted(held);
    return (last_message_ < last ? last_message_ : last) - box.taken() - box.limit / 2;
}

/// Once there is room, it waits only for the line to get round to it.
COPPICE_INLINE edge_kind room_wait::as_edge(const shard_lock& held) const noexcept {
    if (ahead(held) <= 0) return edge_kind::none;
    return is_pause_ ? edge_kind::pause : edge_kind::certain;
}

[[gnu::cold]] COPPICE_INLINE void room_wait::break_off(control_lock& held) {
    if (as_edge(held) == edge_kind::certain) return operation::break_off(held);
    backpressure::note_overrun(held, receiver());
    complete(held, success);
}

[[gnu::noinline]] COPPICE_INLINE void room_wait::wait_for_progress(shard_lock& held) noexcept {
    taken_before_ = receiver().box.taken();
    const time_point next_look = later(home().now(), patience);
    expire_at(held, next_look < give_up_at_ ? next_look : give_up_at_, errc::timeout);
}

[[gnu::cold]] COPPICE_INLINE void room_wait::expire(shard_lock& held) noexcept {
    if (due() >= give_up_at_) return operation::expire(held);
    if (receiver().box.taken() != taken_before_) return wait_for_progress(held);
    const node* const sender = waiter(held);
    attempt([&] {
        std::string chain;
        if (sender != nullptr) append_short_path(chain, *sender);
        append(chain,
               {sender == nullptr ? "(outside) -> " : " -> ", describe_chain(held, *subject)});
        with_control(held).report(*subject, event_kind::stalled, {}, chain);
    });
    // An actor of another runtime may be in a cycle that neither wait graph can see.
    if (is_pause_ && sender == nullptr) return break_off(with_control(held));
    if (give_up_at_ != end_of_time) expire_at(held, give_up_at_, errc::timeout);
}

// As a receiver.

[[gnu::noinline]] COPPICE_INLINE void backpressure::join_line(shard_lock& held,
                                                              room_wait& wait) noexcept {
    line_.push_back(wait);
    wait.last_message_ = owner_.box.last_accepted(held);
    wait.wait_for_progress(held);
}

[[gnu::noinline]] COPPICE_INLINE std::int64_t backpressure::release_senders(
    shard_lock& held, std::int64_t about_to_take) noexcept {
    if (owner_.box.depth() == 0) reported_depth_ = 0;
    const bool is_open = owner_.status(held).is_open;
    while (operation* const first = line_.front()) {
        const std::int64_t ahead = downcast<room_wait>(*first).ahead(held);
        if (is_open && ahead > about_to_take) return ahead;
        if (!held.spend()) {
            if (!list<chore>::is_linked(*this)) owner_.revive().detach();
            with_control(held).postpone(*this);
            break;
        }
        first->complete(held, is_open ? success : errc::not_running);
    }
    return no_limit;
}

COPPICE_INLINE void backpressure::run(control_lock& held) noexcept {
    release_senders(held);
    owner_.let_go(held);
}

[[gnu::noinline, gnu::cold]] COPPICE_INLINE void backpressure::note_overrun(
    shard_lock& held, actor_cell& full) noexcept {
    const std::int64_t depth = full.box.depth();
    if (depth / 2 < full.box.limit) return;
    attempt([&] {
        std::int64_t& reported = full.cold(held).flow.reported_depth_;
        if (depth / 2 < reported) return;
        reported = depth;
        with_control(held).report(full, event_kind::overrun, {}, {},
                                  static_cast<std::uint64_t>(depth));
    });
}

/// Each pause cuts a turn of the receiver short. Were there one for every few messages, it would
/// fall behind senders that run side by side, so a sender's pause is extended instead.
[[gnu::noinline]] COPPICE_INLINE void backpressure::press_back(shard_lock& held, actor_cell& full,
                                                               actor_cell& sender) noexcept {
    const actor_cold* const theirs = full.cold_if_any(held);
    if (theirs == nullptr || theirs->flow.line_.empty()) return begin_pause(held, full, sender);
    auto& last = downcast<room_wait>(*theirs->flow.line_.back());
    if (!last.is_pause_ || last.waiter(held) != &sender) return begin_pause(held, full, sender);
    const bool was_over = last.last_message_ - full.box.taken() <= full.box.limit / 2;
    last.last_message_ = full.box.put();
    if (was_over) [[unlikely]]
        sender.mark_wait(with_control(held));
}

/// Both list it, so the shorter list ends the search. A pause that lies deep in both is missed, and
/// the sender gets a second one.
COPPICE_INLINE room_wait* backpressure::pause_of(const shard_lock& held,
                                                 const backpressure& sender) const noexcept {
    operation* in_line = line_.back();
    operation* own = sender.pauses_.back();
    for (int left = shard_lock::slice; left > 0 && in_line != nullptr && own != nullptr; --left) {
        auto& waiting = downcast<room_wait>(*in_line);
        if (waiting.is_pause_ && waiting.waiter(held) == &sender.owner_) return &waiting;
        if (own->subject.get() == &owner_) return &downcast<room_wait>(*own);
        in_line = line_.before(*in_line);
        own = sender.pauses_.before(*own);
    }
    return nullptr;
}

/// If `sender` has one already, it goes to the end of the line.
[[gnu::noinline]] COPPICE_INLINE void backpressure::begin_pause(shard_lock& held, actor_cell& full,
                                                                actor_cell& sender) noexcept {
    if (&sender == &full) return note_overrun(held, full);
    attempt([&] {
        backpressure& theirs = full.cold(held).flow;
        backpressure& own = sender.cold(held).flow;
        if (room_wait* const earlier = theirs.pause_of(held, own)) {
            list<operation, subject_tag>::remove(*earlier);
            theirs.line_.push_back(*earlier);
            return press_back(held, full, sender);
        }
        full.hurry(held);
        room_wait& wait = *make_ref<room_wait>(full, true).detach();
        theirs.join_line(held, wait);
        own.pause_until(held, wait);
        held.let_go(wait);
    });
}

// As a sender.

[[gnu::noinline]] COPPICE_INLINE void backpressure::pause_until(shard_lock& held,
                                                                operation& room) noexcept {
    pauses_.push_back(room);
    room.set_waiter(held, owner_);
    room.hold(held);
    owner_.cut_turn_short(held);
    if (pauses_.front() == &room) owner_.mark_wait(with_control(held));
}

[[gnu::noinline]] COPPICE_INLINE void backpressure::end_pauses(shard_lock& held) noexcept {
    complete_all(held, owner_, pauses_, &end_with<success>);
}

}  // namespace coppice::detail
