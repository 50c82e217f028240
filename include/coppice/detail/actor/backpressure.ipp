// Pauses senders, and releases them.
#pragma once

#include <coppice/detail/actor/actor_cell.hpp>
#include <coppice/detail/actor/backpressure.hpp>
#include <coppice/detail/control/mass_completion.hpp>
#include <coppice/detail/control/path.hpp>

#include <string>

namespace coppice::detail {

// One wait.

COPPICE_BODY room_wait::room_wait(actor_cell& full, bool is_pause, time_point give_up_at) noexcept
    : operation(full, need::room), is_pause_(is_pause), give_up_at_(give_up_at) {}

COPPICE_BODY actor_cell& room_wait::receiver() const noexcept { return actor_cell::of(*subject); }

COPPICE_BODY std::int64_t room_wait::ahead() const noexcept {
    const mailbox& box = receiver().box;
    return last_message_ - box.taken() - box.limit / 2;
}

/// Once there is room, it waits only for the line to get round to it.
COPPICE_BODY edge_kind room_wait::as_edge(const shard_lock& /*held*/) const noexcept {
    if (ahead() <= 0) return edge_kind::none;
    return is_pause_ ? edge_kind::pause : edge_kind::certain;
}

COPPICE_BODY void room_wait::break_off(control_lock& held) {
    if (as_edge(held) == edge_kind::certain) return operation::break_off(held);
    backpressure::note_overrun(held, receiver());
    complete(held, success);
}

COPPICE_BODY void room_wait::wait_for_progress(shard_lock& held) noexcept {
    taken_before_ = receiver().box.taken();
    const time_point next_look = later(home().now(), patience);
    expire_at(held, next_look < give_up_at_ ? next_look : give_up_at_, errc::timeout);
}

[[gnu::cold]] COPPICE_BODY void room_wait::expire(shard_lock& held) noexcept {
    if (due() >= give_up_at_) return operation::expire(held);
    if (receiver().box.taken() != taken_before_) return wait_for_progress(held);
    const node* const sender = waiter(held);
    attempt([&] {
        std::string chain(sender == nullptr ? "(outside)" : "");
        if (sender != nullptr) append_short_path(chain, *sender);
        chain.append(" -> ").append(describe_chain(held, *subject));
        with_control(held).report(*subject, event_kind::stalled, {}, chain);
    });
    // An actor of another runtime may be in a cycle that neither wait graph can see.
    if (is_pause_ && sender == nullptr) return break_off(with_control(held));
    if (give_up_at_ != end_of_time) expire_at(held, give_up_at_, errc::timeout);
}

// As a receiver.

COPPICE_BODY void backpressure::join_line(shard_lock& held, room_wait& wait) noexcept {
    line_.push_back(wait);
    wait.last_message_ = owner_.box.taken() + owner_.box.load(held);
    wait.wait_for_progress(held);
}

[[gnu::noinline]] COPPICE_BODY std::int64_t backpressure::release_senders(
    shard_lock& held, std::int64_t about_to_take) noexcept {
    if (owner_.box.depth() == 0) reported_depth_ = 0;
    const bool is_open = owner_.status(held).is_open;
    while (operation* const first = line_.front()) {
        const std::int64_t ahead = downcast<room_wait>(*first).ahead();
        if (is_open && ahead > about_to_take) return ahead;
        if (!held.spend()) {
            with_control(held).postpone(*this);
            break;
        }
        first->complete(held, is_open ? success : errc::not_running);
    }
    return no_limit;
}

COPPICE_BODY void backpressure::run(control_lock& held) noexcept { release_senders(held); }

[[gnu::noinline]] COPPICE_BODY void backpressure::note_overrun(shard_lock& held,
                                                               actor_cell& full) noexcept {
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
[[gnu::noinline]] COPPICE_BODY void backpressure::press_back(shard_lock& held, actor_cell& full,
                                                             actor_cell& sender) noexcept {
    if (&sender == &full) return note_overrun(held, full);
    actor_cold* const theirs = full.cold_if_any(held);
    const actor_cold* const own = sender.cold_if_any(held);
    room_wait* const earlier =
        theirs != nullptr && own != nullptr ? theirs->flow.pause_of(held, own->flow) : nullptr;
    if (earlier == nullptr) return begin_pause(held, full, sender);
    const bool was_edge = earlier->ahead() > 0;
    earlier->last_message_ = full.box.put();
    if (!was_edge) sender.mark_wait(with_control(held));
    if (theirs->flow.line_.back() == earlier) return;
    list<operation, subject_tag>::remove(*earlier);
    theirs->flow.line_.push_back(*earlier);
}

/// Both list it, so the shorter list ends the search. A pause that lies deep in both is missed, and
/// the sender gets a second one.
COPPICE_BODY room_wait* backpressure::pause_of(const shard_lock& held,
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

[[gnu::noinline]] COPPICE_BODY void backpressure::begin_pause(shard_lock& held, actor_cell& full,
                                                              actor_cell& sender) noexcept {
    full.hurry(held);
    attempt([&] {
        backpressure& theirs = full.cold(held).flow;
        backpressure& own = sender.cold(held).flow;
        room_wait& wait = *new room_wait(full, true);
        theirs.join_line(held, wait);
        own.pause_until(held, wait);
        held.let_go(wait);
    });
}

// As a sender.

COPPICE_BODY void backpressure::pause_until(shard_lock& held, operation& room) noexcept {
    pauses_.push_back(room);
    room.set_waiter(held, owner_);
    room.hold(held);
    owner_.cut_turn_short(held);
    if (pauses_.front() == &room) owner_.mark_wait(with_control(held));
}

COPPICE_BODY void backpressure::end_pauses(shard_lock& held) noexcept {
    complete_all(held, pauses_, &end_with<success>);
}

}  // namespace coppice::detail
