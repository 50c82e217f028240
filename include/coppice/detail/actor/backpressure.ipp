// Pauses senders, and releases them.
#pragma once

#include <coppice/detail/actor/actor_cell.hpp>
#include <coppice/detail/actor/backpressure.hpp>
#include <coppice/detail/actor/request.hpp>
#include <coppice/detail/base/text.hpp>
#include <coppice/detail/control/dynamic_supervisor.hpp>
#include <coppice/detail/control/path.hpp>

#include <string>

namespace coppice::detail {

// One wait.

COPPICE_INLINE room_wait::room_wait(actor_cell& full, message_index for_type, bool is_pause,
                                    time_point give_up_at) noexcept
    : operation(full, need::room), type(for_type), is_pause_(is_pause), give_up_at_(give_up_at) {}

COPPICE_INLINE actor_cell& room_wait::receiver() const noexcept { return actor_cell::of(*subject); }

COPPICE_INLINE std::int64_t room_wait::ahead(const shard_lock& held) const noexcept {
    if (is_sorted_) return 1;
    const mailbox& box = receiver().box;
    // A message for which a place was reserved may never have come.
    const std::int64_t last = box.last_accepted(held);
    // An ask that is withdrawn may have been behind it, so alone that counts as no progress.
    const std::int64_t withdrawn = receiver().cold_if_any(held)->flow.withdrawn_;
    const std::int64_t own =
        last_message_ - (box.taken() != taken_at_first_ ? withdrawn - withdrawn_at_first_ : 0);
    return (own < last ? own : last) - box.taken() - box.limit / 2;
}

COPPICE_INLINE void room_wait::take_place(const shard_lock& held, std::int64_t last) noexcept {
    last_message_ = last;
    taken_at_first_ = receiver().box.taken();
    withdrawn_at_first_ = receiver().cold_if_any(held)->flow.withdrawn_;
}

/// Once there is room, it waits only for the line to get round to it.
COPPICE_INLINE edge_kind room_wait::as_edge(const shard_lock& held) const noexcept {
    if (ahead(held) <= 0) return edge_kind::none;
    return is_pause_ ? edge_kind::pause : edge_kind::certain;
}

/// A supervisor starts only the child that the cycle waits for. Were its pause ended, all who add
/// children would gain a turn for each message that the receiver takes.
[[COPPICE_COLD]] COPPICE_INLINE void room_wait::break_off(control_lock& held,
                                                          std::string_view chain) {
    const edge_kind kind = as_edge(held);
    if (kind == edge_kind::certain) return operation::break_off(held, chain);
    if (kind == edge_kind::pause) receiver().cold_if_any(held)->flow.count_release(held, chain);
    if (const node* const paused = waiter(held); paused != nullptr && paused->spec.is_supervisor) {
        const auto& supervisor = downcast<const dynamic_supervisor_node>(*paused);
        if (node* const child = supervisor.held_child_awaited_by(held, receiver()))
            return child->start(held);
    }
    complete(held, success);
}

/// An actor that is ending may be joining this very thread. Across a restart the message is still
/// wanted, so it is let in, for as long as the stop is in time.
[[COPPICE_COLD]] COPPICE_INLINE void room_wait::look_in(control_lock& held) noexcept {
    const actor_cell& actor = receiver();
    if (actor.is_busy_ending(held)) complete(held, actor.verdict_on_waiting_thread(held));
}

COPPICE_INLINE void room_wait::completed(shard_lock& held) noexcept {
    --receiver().cold_if_any(held)->flow.line_length_;
}

[[COPPICE_NOINLINE]] COPPICE_INLINE void room_wait::wait_for_progress(shard_lock& held) noexcept {
    taken_before_ = receiver().box.taken();
    next_look_ = later(home().now(), patience);
    arm(held);
}

COPPICE_INLINE void room_wait::arm(shard_lock& held) noexcept {
    const time_point first = next_look_ < give_up_at_ ? next_look_ : give_up_at_;
    if (first != end_of_time) expire_at(held, first, errc::timeout);
}

[[COPPICE_COLD]] COPPICE_INLINE void room_wait::expire(shard_lock& held) noexcept {
    if (due() >= give_up_at_) return operation::expire(held);
    if (due() < next_look_) return arm(held);
    if (receiver().box.taken() != taken_before_) return wait_for_progress(held);
    const node* const sender = waiter(held);
    attempt([&] {
        std::string chain;
        if (sender != nullptr) append_short_path(chain, *sender);
        append(chain,
               {sender == nullptr ? "(outside) -> " : " -> ", describe_chain(held, *subject)});
        with_control(held).report(*subject, event_kind::stalled, {}, chain);
    });
    next_look_ = end_of_time;
    arm(held);
}

// As a receiver.

[[COPPICE_NOINLINE]] COPPICE_INLINE void backpressure::join_line(shard_lock& held,
                                                                 room_wait& wait) noexcept {
    line_.push_back(wait);
    ++line_length_;
    wait.take_place(held, owner_.box.last_accepted(held));
    wait.wait_for_progress(held);
    if (sorter* const order = owner_.sorting(held)) wait.is_sorted_ = order->adopt(held, wait);
}

/// Returns false if the slice ran out.
[[COPPICE_NOINLINE]] COPPICE_INLINE bool backpressure::release_sorted(shard_lock& held) noexcept {
    sorter& order = *owner_.sorting(held);
    while (order.is_deferring(held) && !line_.empty()) {
        if (!held.spend()) return false;
        auto& first = downcast<room_wait>(*line_.front());
        first.is_sorted_ = order.adopt(held, first);
    }
    return order.release_senders(held);
}

[[COPPICE_NOINLINE]] COPPICE_INLINE void backpressure::postpone_release(shard_lock& held) noexcept {
    if (!list<chore>::is_linked(*this)) owner_.revive().detach();
    with_control(held).postpone(*this);
}

[[COPPICE_NOINLINE]] COPPICE_INLINE std::int64_t backpressure::release_senders(
    shard_lock& held, std::int64_t about_to_take) noexcept {
    const std::int64_t depth = owner_.box.depth();
    if (depth == 0) reported_depth_ = 0;
    if (depth < depth_at_release_) [[unlikely]] {
        depth_at_release_ = depth;
        if (depth <= owner_.box.limit) depth_at_release_ = largest_burst_ = 0;
    }
    if (owner_.sorting(held) != nullptr && !release_sorted(held)) postpone_release(held);
    const bool is_open = owner_.status(held).is_open;
    while (operation* const first = line_.front()) {
        const std::int64_t ahead = downcast<room_wait>(*first).ahead(held);
        if (is_open && ahead > about_to_take) return ahead;
        if (!held.spend()) {
            postpone_release(held);
            break;
        }
        first->complete(held, is_open ? success : errc::not_running);
    }
    return no_limit;
}

COPPICE_INLINE void backpressure::release_later(shard_lock& held) noexcept {
    if (line_length_ == 0 || list<chore>::is_linked(*this)) return;
    owner_.revive().detach();
    with_control(held).queue(*this);
}

COPPICE_INLINE void backpressure::run(control_lock& held) noexcept {
    release_senders(held);
    owner_.let_go(held);
}

[[COPPICE_NOINLINE, COPPICE_COLD]] COPPICE_INLINE void backpressure::note_overrun(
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

COPPICE_INLINE std::int64_t backpressure::growth(const shard_lock& /*held*/) const noexcept {
    const std::int64_t depth = owner_.box.depth();
    const std::int64_t limit = owner_.box.limit;
    const std::int64_t since_release =
        depth - (depth_at_release_ > limit ? depth_at_release_ : limit);
    const std::int64_t grown =
        depth - limit - (since_release > largest_burst_ ? since_release : largest_burst_);
    return grown > 0 ? grown : 0;
}

[[COPPICE_NOINLINE]] COPPICE_INLINE void backpressure::count_release(
    control_lock& held, std::string_view chain) noexcept {
    note_overrun(held, owner_);
    const std::int64_t grown = growth(held);
    depth_at_release_ = owner_.box.depth();
    if (depth_at_release_ > owner_.box.limit)
        largest_burst_ = depth_at_release_ - owner_.box.limit - grown;
    if (grown <= ceiling) return;
    std::string why;
    attempt([&] {
        append(why, {"a cycle grew its mailbox to ",
                     decimal(static_cast<std::uint64_t>(depth_at_release_)),
                     " messages: ", chain.empty() ? describe_chain(held, owner_) : chain});
    });
    owner_.crash_and_discard(held, why);
}

[[COPPICE_NOINLINE]] COPPICE_INLINE void backpressure::end_turn(control_lock& held) noexcept {
    release_senders(held);
    if (!std::exchange(has_overfilled_itself_, false)) return;
    count_release(held, "it sends to itself");
}

/// An ask holds back its sender no longer than until its own deadline.
inline time_point deadline_of(shard_lock& held, const envelope& message) noexcept {
    return message.kind == mail::ask ? downcast<request>(*message.attachment).deadline(held)
                                     : end_of_time;
}

/// Each pause cuts a turn of the receiver short. Were there one for every few messages, it would
/// fall behind senders that run side by side, so a sender's pause is extended instead.
[[COPPICE_NOINLINE]] COPPICE_INLINE void backpressure::press_back(
    shard_lock& held, actor_cell& full, actor_cell& sender, const envelope& message) noexcept {
    const actor_cold* const theirs = full.cold_if_any(held);
    if (full.sorting(held) != nullptr) [[unlikely]] {
        if (full.load_for(held, message.index) > full.box.limit)
            begin_pause(held, full, sender, message);
        return;
    }
    if (theirs == nullptr || theirs->flow.line_.empty())
        return begin_pause(held, full, sender, message);
    auto& last = downcast<room_wait>(*theirs->flow.line_.back());
    if (!last.is_pause_ || last.waiter(held) != &sender)
        return begin_pause(held, full, sender, message);
    ++sender.cold_if_any(held)->flow.presses_;
    const bool was_over = last.ahead(held) <= 0;
    last.take_place(held, full.box.put());
    if (deadline_of(held, message) > last.give_up_at_)
        last.give_up_at_ = deadline_of(held, message);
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

/// Returns whether one of its latest pauses is for the same type of message in `full`, and so
/// covers `message`.
COPPICE_INLINE bool backpressure::extend_sorted(shard_lock& held, const actor_cell& full,
                                                const envelope& message) noexcept {
    operation* each = pauses_.back();
    for (int left = 16; left > 0 && each != nullptr; --left, each = pauses_.before(*each)) {
        if (each->subject.get() != &full) continue;
        auto& earlier = downcast<room_wait>(*each);
        if (earlier.type != message.index) continue;
        ++presses_;
        earlier.take_place(held, full.box.put());
        if (deadline_of(held, message) > earlier.give_up_at_)
            earlier.give_up_at_ = deadline_of(held, message);
        return true;
    }
    return false;
}

/// If `sender` has one already, it goes to the end of the line.
[[COPPICE_NOINLINE]] COPPICE_INLINE void backpressure::begin_pause(
    shard_lock& held, actor_cell& full, actor_cell& sender, const envelope& message) noexcept {
    attempt([&] {
        backpressure& theirs = full.cold(held).flow;
        if (&sender == &full) {
            ++theirs.presses_;
            theirs.has_overfilled_itself_ = true;
            return note_overrun(held, full);
        }
        backpressure& own = sender.cold(held).flow;
        if (full.sorting(held) != nullptr) [[unlikely]] {
            if (own.extend_sorted(held, full, message)) return;
        } else if (room_wait* const earlier = theirs.pause_of(held, own)) {
            list<operation, subject_tag>::remove(*earlier);
            theirs.line_.push_back(*earlier);
            return press_back(held, full, sender, message);
        }
        full.hurry(held);
        room_wait& wait =
            *make_ref<room_wait>(full, message.index, true, deadline_of(held, message)).detach();
        theirs.join_line(held, wait);
        own.pause_until(held, wait);
        held.let_go(wait);
        theirs.press_supervisors(held, sender, message.index, deadline_of(held, message));
    });
}

/// A pause bounds what each sender adds, but not the number of senders. So when a crowd is in line,
/// the dynamic supervisors that could add to it are paused too. It looks only so far up the tree.
[[COPPICE_NOINLINE, COPPICE_COLD]] COPPICE_INLINE void backpressure::press_supervisors(
    shard_lock& held, const node& sender, message_index type, time_point give_up_at) {
    constexpr std::uint32_t crowd = 32;
    constexpr int reach = 16;
    if (line_length_ < crowd) return;
    const auto holds_owner = [this](const node& top) {
        const node* at = &owner_;
        for (int left = reach; left > 0 && at != nullptr && at != &top; --left) at = at->parent;
        return at == &top;
    };
    const node* child = &sender;
    for (int left = reach; left > 0 && !is_root(*child) && !holds_owner(*child);
         --left, child = child->parent) {
        if (child->is_static_child()) continue;
        auto& above = downcast<dynamic_supervisor_node>(*child->parent);
        if (above.is_paused(held)) continue;
        above.cold(held);
        room_wait& wait = *make_ref<room_wait>(owner_, type, true, give_up_at).detach();
        join_line(held, wait);
        above.pause_until(with_control(held), wait);
        held.let_go(wait);
    }
}

// As a sender.

[[COPPICE_NOINLINE]] COPPICE_INLINE void backpressure::pause_until(shard_lock& held,
                                                                   operation& room) noexcept {
    ++presses_;
    pauses_.push_back(room);
    room.set_waiter(held, owner_);
    room.hold(held);
    owner_.cut_turn_short(held);
    if (pauses_.front() == &room) owner_.mark_wait(with_control(held));
}

COPPICE_INLINE void backpressure::bequeath(control_lock& held) noexcept {
    bequeath_pauses(held, owner_, pauses_);
}

}  // namespace coppice::detail
