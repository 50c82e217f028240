// The ways in which an ask ends.
#pragma once

#include <coppice/detail/actor/request.hpp>

#include <memory>
#include <utility>

namespace coppice::detail {

COPPICE_INLINE void request::deliver(shard_lock& held, actor_cell* asker, priority rank) noexcept {
    actor_cell& asked = actor_cell::of(*subject);
    is_delivered_ = true;
    if (!done()) {
        if (held.may_be_split()) heap = held.home_of(asked);
        deadline_ == unfixed ? held.shard_at(heap).young_asks.push_back(*this) : arm(held);
    }
    if (const actor_cold* const theirs = asked.cold_if_any(held)) {
        disposals_ = theirs->disposals;
        if (theirs->overload != nullptr) theirs->overload->note_arrival(deadline(held));
    }
    rank == priority::ordinary ? asked.deliver(held, place_, asker)
                               : asked.deliver_ranked(held, place_, asker);
    // This may not be the asker's thread, so it cannot see whether the handler has failed.
    if (asker != nullptr && !is_relay()) set_asker(held, *asker, asker->is_told_to_stop(held));
}

[[COPPICE_NOINLINE, COPPICE_FLATTEN]] COPPICE_INLINE void actor_cell::deliver_for_ask(
    shard_lock& held, actor_cell& /*to*/, envelope& message) noexcept {
    auto& ask = downcast<request>(*message.attachment);
    if (message.kind == mail::ask) return ask.deliver(held, this);
    ask.complete(held, success);
    held.let_go(ask);
}

/// Only a pool's watcher sees to it that the answer does not wait behind a long handler.
COPPICE_INLINE envelope* request::answer_for_outbox() noexcept {
    actor_cell& actor = actor_cell::of(*subject);
    const thread_context& on = actor.thread();
    if (on.role != thread_role::pooled || asker_ == nullptr || !is_asked_nearby(on) ||
        is_deferred() || done() || actor.active().has_failed() || actor.active().is_overloaded()) {
        return nullptr;
    }
    place_.kind = mail::answer;
    return &place_;
}

COPPICE_INLINE void request::set_asker(shard_lock& held, actor_cell& asker,
                                       bool is_refused) noexcept {
    if (done()) return;
    asker_ = &asker;
    asker_route_ = static_cast<std::uint8_t>(asker.route());
    if (!is_open_ended) asker.count_under_way(held, true);
    is_refused ? complete(held, errc::stopping) : asker.keep(held, *this);
}

COPPICE_INLINE void request::owe(shard_lock& held) noexcept {
    if (done() || std::exchange(is_owed_, true)) return;
    actor_cell& actor = actor_cell::of(*subject);
    actor.note_debt(held);
    if (!is_open_ended) actor.count_under_way(held, true);
}

[[COPPICE_NOINLINE]] COPPICE_INLINE void request::go_through_triage() noexcept {
    const time_point now = home().now();
    control_lock held(home());
    triage& overload = *actor_cell::of(*subject).cold_if_any(held)->overload;
    if (done() || overload.admit(now, place_.index, deadline(held), timeout_)) return;
    complete(held, errc::timeout, "the receiver is too far behind to answer in time");
}

/// An actor is overloaded from when it has worked on an ask in vain while others were waiting.
[[COPPICE_NOINLINE]] COPPICE_INLINE void request::review_overload(control_lock& held) noexcept {
    actor_cell& actor = actor_cell::of(*subject);
    const bool is_wasted = done() && status() == errc::timeout && actor.box.depth() > 0;
    if (!is_wasted && !actor.active().is_overloaded()) return;
    attempt([&] {
        triage*& overload = actor.cold(held).overload;
        if (overload == nullptr) overload = std::make_unique<triage>().release();
        const time_point now = home().now();
        overload->learn(now, place_.index);
        if (is_wasted) overload->renew(now);
        if (overload->is_over(now)) delete std::exchange(overload, nullptr);
        actor.active().set_overloaded(overload != nullptr);
    });
}

/// An actor that is ending may be joining this very thread.
[[COPPICE_COLD]] COPPICE_INLINE void request::look_in(control_lock& held) noexcept {
    if (relay_ != nullptr) return relay_->look_in(held);
    const actor_cell& actor = actor_cell::of(*subject);
    if (needs != need::reply || is_passed_on_ || !actor.is_busy_ending(held)) return;
    if (actor.ends_for_good(held) && !is_claimed()) return complete(held, errc::not_running);
    if (is_open_ended && actor.status(held).is_out_of_time) complete(held, errc::stopping);
}

/// While it is pending, its asker cannot be reaped.
[[COPPICE_NOINLINE]] COPPICE_INLINE bool request::can_end_nearby(shard_lock& held) const noexcept {
    const actor_cell& asked = actor_cell::of(*subject);
    if (needs != need::reply || !held.reach(asked) || done() || is_passed_on_ ||
        !asked.is_ordinary(held))
        return false;
    if (asker_ != nullptr && !(held.reach(*asker_) && asker_->is_ordinary(held))) return false;
    return is_private(held, deadline_ == unfixed) &&
           (waiter(held) == nullptr || waiter(held) == asker_);
}

[[COPPICE_NOINLINE]] COPPICE_INLINE void request::answer() noexcept {
    control_lock held(home(), narrowly{});
    if (held.is_narrow() && !can_end_nearby(held)) held.widen();
    complete(held, success);
}

/// While the handler runs, this may be the unwinding of its crash, so the handler's end decides.
[[COPPICE_NOINLINE]] COPPICE_INLINE void request::drop_reply() noexcept {
    control_lock held(home());
    is_reply_dropped_ = true;
    if (!has_handler_returned_) return;
    const actor_cell& actor = actor_cell::of(*subject);
    if (!actor.is_crashing(held)) return complete(held, errc::no_reply);
    complete(held, errc::crashed, is_owed_ ? actor.exit_text(held) : "");
}

COPPICE_INLINE void request::handler_returned() noexcept {
    actor_cell& actor = actor_cell::of(*subject);
    const exit_reason& verdict = actor.thread().verdict;
    const bool has_failed = actor.active().has_failed();
    if (done() && status() == success && !actor.active().is_overloaded()) return;
    control_lock held(home(), narrowly{});
    if (held.is_narrow() && (actor.active().is_overloaded() || !can_end_nearby(held))) held.widen();
    has_handler_returned_ = true;
    if (done() || actor.active().is_overloaded()) [[unlikely]]
        review_overload(held);
    if (is_passed_on_) return;
    if (has_failed && verdict == exit_kind::crashed) {
        complete(held, errc::crashed, verdict.text);
    } else if (has_failed) {
        complete(held, errc::stopping);
    } else if (!is_deferred()) {
        complete(held, success);
    } else if (is_reply_dropped_) {
        complete(held, errc::no_reply);
    } else {
        owe(held);
    }
}

COPPICE_INLINE edge_kind request::as_edge(const shard_lock& /*held*/) const noexcept {
    if (needs != need::reply) return edge_kind::none;
    if (relay_ != nullptr && !relay_->is_deferred()) return edge_kind::certain;
    return is_deferred() ? edge_kind::doubtful : edge_kind::certain;
}

COPPICE_INLINE void request::completed(shard_lock& held) noexcept {
    if (asker_ != nullptr && !is_open_ended) asker_->count_under_way(held, false);
    if (is_owed_ && !is_open_ended) actor_cell::of(*subject).count_under_way(held, false);
    if (!is_claimed() && is_delivered_) [[unlikely]]
        withdraw(held);
    if (is_passed_on_ || origin_) [[unlikely]]
        end_relay(held);
}

/// Short of memory, or in a mailbox that has been emptied, its message goes with its place.
[[COPPICE_NOINLINE]] COPPICE_INLINE void request::withdraw(shard_lock& held) noexcept {
    actor_cell& actor = actor_cell::of(*subject);
    if (!attempt([&] { actor.cold(held); }) || actor.cold_if_any(held)->disposals != disposals_)
        return;
    envelope* const message = claim();
    if (message == nullptr) return;
    message->attachment = nullptr;
    actor.withdraw(held, place_, *message,
                   status() == errc::not_running ? loss::not_running : loss::expired);
}

}  // namespace coppice::detail
