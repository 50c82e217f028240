// What becomes of an actor's mail when it cannot simply be queued and handled.
#pragma once

#include <coppice/detail/actor/actor_cell.hpp>
#include <coppice/detail/actor/notice.hpp>
#include <coppice/detail/actor/sending.hpp>
#include <coppice/detail/control/supervisor_node.hpp>
#include <coppice/detail/shard/bundle.hpp>

#include <utility>

namespace coppice::detail {

/// Fails the asks in a mailbox that has been emptied, reports its messages by type, and throws them
/// away. If that takes more than a slice it goes on as a chore, which deletes itself.
class mail_disposal final : public chore {
public:
    [[COPPICE_NOINLINE]] static void begin(control_lock& held, actor_cell& owner,
                                           chain<envelope> lost, std::string_view why) noexcept {
        mail_disposal all(owner, lost, why);
        // An ask in `lost` is counted already, and must not be withdrawn as well.
        if (actor_cold* const cold = owner.cold_if_any(held)) ++cold->disposals;
        // One message may reach an actor that is already being reaped, and can have no chore.
        if (!lost.empty()) all.dispose_one(held, false);
        while (!all.lost_.empty() && held.spend()) all.dispose_one(held, true);
        const auto go_on_later = [&] {
            actor_cold& cold = owner.cold(held);
            owner.begin_chore(held, all.copy());
            ++cold.disposals;
        };
        if (all.lost_.empty() || attempt(go_on_later)) return;
        // Short of memory, a long hold is the lesser evil.
        while (!all.lost_.empty()) all.dispose_one(held, true);
    }

    void run(control_lock& held) noexcept override {
        while (!lost_.empty()) {
            if (!held.spend()) return held.postpone(*this);
            dispose_one(held, true);
        }
        owner_.end_chore(held);
        delete this;
    }

private:
    mail_disposal(actor_cell& owner, chain<envelope> lost, std::string_view why) noexcept
        : owner_(owner), lost_(lost), why_(why) {}

    [[nodiscard]] mail_disposal& copy() const { return *new mail_disposal(*this); }

    [[COPPICE_NOINLINE]] void dispose_one(control_lock& held, bool is_referenced) noexcept {
        envelope& place = *lost_.front();
        const message_index index = place.index;
        if (place.kind == mail::bundle) {
            auto& packed = static_cast<bundle&>(place);
            packed.drop(owner_.vtable.messages[index].words);
            if (packed.empty()) held.throw_away(*lost_.pop_front());
            return count(held, index, is_referenced);
        }
        lost_.pop_front();
        envelope* const message =
            place.kind == mail::ask ? downcast<request>(*place.attachment).claim() : &place;
        if (place.kind == mail::notice || message == nullptr) return held.let_go(*place.attachment);
        index == owner_.vtable.message_count ? owner_.count_lost(held, -1, why_)
                                             : count(held, index, is_referenced);
        if (message->kind == mail::ask) {
            const errc outcome = why_ == loss::fresh_mailbox ? errc::crashed : errc::not_running;
            downcast<operation>(*message->attachment).complete(held, outcome);
        }
        held.throw_away(*message);
    }

    [[COPPICE_NOINLINE]] void count(control_lock& held, message_index index,
                                    bool is_referenced) noexcept {
        ++alike_;
        const envelope* const next = lost_.front();
        if (next != nullptr && holds_message(*next) && next->index == index) return;
        const event run_lost{.kind = event_kind::undelivered,
                             .message_type = owner_.label(index),
                             .reason = why_,
                             .count = std::exchange(alike_, 0)};
        if (held.reports(run_lost.kind)) held.write_event(owner_, run_lost, is_referenced);
    }

    actor_cell& owner_;
    chain<envelope> lost_;
    std::string_view why_;
    std::uint64_t alike_ = 0;  // How many of one type have been thrown away, and not reported.
};

[[COPPICE_COLD]] void actor_cell::empty_mailbox(control_lock& held, std::string_view why) noexcept {
    if (sorter* const order = sorting(held)) order->give_back(held, true);
    if (!box.empty(held)) {
        const std::int64_t count = box.depth();
        box.count_taken(count);
        count_lost(held, count, why);
        if (actor_cold* const mine = cold_if_any(held)) mine->tidied_up_to = nullptr;
        mail_disposal::begin(held, *this, box.borrow(held), why);
    }
    if (actor_cold* const mine = cold_if_any(held)) mine->flow.release_senders(held);
}

COPPICE_INLINE void actor_cell::count_undelivered(control_lock& held, message_index index,
                                                  std::string_view why) noexcept {
    if (index == vtable.message_count) return;
    count_lost(held, 1, why);
    held.report(*this, event_kind::undelivered, label(index), why);
}

/// An ask that has expired is no loss to a drain, as its asker knows. A flush is none at all, so
/// one that was counted with the rest of a mailbox is taken off again.
COPPICE_INLINE void actor_cell::count_lost(control_lock& held, std::int64_t change,
                                           std::string_view why) noexcept {
    const auto count = static_cast<std::uint64_t>(change);
    undelivered_ += count;
    held.totals().undelivered += count;
    if (status(held).drain != drain_stage::none && why != loss::expired)
        parent->count_lost(held, count);
}

/// Its place stays in the queue, which a turn may have borrowed. So that such places cannot pile
/// up, each withdrawal looks at a few more of the queue, and takes out those that are empty.
[[COPPICE_NOINLINE, COPPICE_COLD]] COPPICE_INLINE void actor_cell::withdraw(
    shard_lock& held, envelope& place_of_ask, envelope& message, std::string_view why) noexcept {
    actor_cold& mine = *cold_if_any(held);
    if (mine.order != nullptr) mine.order->withdraw(held, place_of_ask);
    box.count_put(held, -1);
    mine.flow.count_withdrawal(held);
    count_undelivered(with_control(held), message.index, why);
    held.throw_away(message);
    chain<envelope>& queue = box.queue(held);
    envelope*& earlier = mine.tidied_up_to;
    for (int left = 8; left > 0 && !queue.empty(); --left) {
        envelope* const place = earlier != nullptr ? earlier->behind : queue.front();
        // The last place stays, because the actor may be in the run queue for it.
        if (place == nullptr || place->behind == nullptr) {
            earlier = nullptr;
        } else if (place->kind == mail::ask && !holds_message(*place)) {
            queue.remove_after(earlier);
            if (mine.last_early == place) mine.last_early = earlier;
            held.let_go(*place->attachment);
        } else {
            earlier = place;
        }
    }
    mine.flow.release_later(held);
    if (sorting(held) != nullptr) mail_changed(held);
    review_idleness(held);
}

/// What an instance arranges for itself while it starts comes before the mail that was kept for it.
[[COPPICE_NOINLINE]] COPPICE_INLINE void actor_cell::put_early(shard_lock& held,
                                                               envelope& message) noexcept {
    const auto is_early = [this](const envelope* each) {
        return each != nullptr && each->is_from_itself && each->generation == generation_;
    };
    chain<envelope>& queue = box.queue(held);
    envelope* earlier = is_early(queue.back()) ? queue.back() : nullptr;
    if (earlier == nullptr && cold_if_any(held) != nullptr) earlier = cold_if_any(held)->last_early;
    int walked = 0;
    for (envelope* each = earlier != nullptr ? earlier->behind : queue.front(); is_early(each);
         each = each->behind) {
        earlier = each;
        ++walked;
    }
    queue.insert_after(earlier, message);
    if (message.kind != mail::notice) box.count_put(held, 1);
    if (walked > 8) attempt([&] { cold(held); });
    if (actor_cold* const mine = cold_if_any(held)) {
        mine->last_early = &message;
        if (message.kind != mail::notice) ++mine->early_messages;
    }
}

[[COPPICE_NOINLINE]] COPPICE_INLINE std::int64_t actor_cell::load_for(
    const shard_lock& held, message_index type) const noexcept {
    if (const sorter* const order = sorting(held)) return order->load_for(held, type);
    return vtable.messages[type].is_urgent ? 0 : box.load(held);
}

/// A flush takes no room, so it pauses nobody.
[[COPPICE_NOINLINE]] COPPICE_INLINE void actor_cell::deliver_ranked(shard_lock& held,
                                                                    envelope& message,
                                                                    actor_cell* sender) noexcept {
    if (message.index == vtable.message_count || !status(held).is_open)
        return deliver(held, message, nullptr);
    if (sender == this) mark_as_own(message);
    if (sender == this && status(held).now == phase::starting) ++cold_if_any(held)->early_messages;
    box.count_put(held, 1);
    cold_if_any(held)->order->add_urgent(with_control(held), message);
    if (sender != nullptr) backpressure::press_back(held, *this, *sender, message);
}

/// An urgent message's notice finds the sorter made.
COPPICE_INLINE void actor_cell::deliver_notice(shard_lock& held, envelope& place) noexcept {
    if (vtable.messages[place.index].is_urgent) [[unlikely]]
        return cold_if_any(held)->order->add_urgent(with_control(held), place);
    if (status(held).now == phase::starting) return put_early(held, place);
    box.queue(held).push_back(place);
    mail_changed(held);
}

COPPICE_INLINE void actor_cell::make_ready_for_urgent(shard_lock& held) {
    actor_cold& mine = cold(held);
    if (mine.order == nullptr) mine.order = vtable.make_sorter(*this);
}

/// An instance that was started for its mail, and has stopped before it came to any, would do so
/// again. But one that has been deferring it for a while has only waited in vain.
[[COPPICE_NOINLINE, COPPICE_COLD]] COPPICE_INLINE bool actor_cell::is_wanted_again(
    shard_lock& held) noexcept {
    const sorter* const order = sorting(held);
    const bool has_mail = box.load(held) > box.depth() || has_mail_from_others(box.queue(held)) ||
                          (order != nullptr && has_mail_from_others(order->urgent_mail(held)));
    if (!has_mail) return false;
    // Short of memory, it gets its instance unchecked.
    if (!attempt([&] { cold(held); })) return true;
    actor_cold& mine = *cold_if_any(held);
    const auto taken = static_cast<std::uint32_t>(box.taken());
    const time_point now = home.now();
    const bool has_taken_any = taken - std::exchange(mine.taken_before, taken) >
                               static_cast<std::uint32_t>(mine.early_messages);
    const bool has_waited =
        now - std::exchange(mine.backoff.started_at, now) >= std::chrono::milliseconds{10};
    return !returns_ || has_taken_any ||
           (has_waited && order != nullptr && order->is_deferring(held));
}

COPPICE_INLINE bool actor_cell::has_mail_from_others(const chain<envelope>& mail) const noexcept {
    for (const envelope* each = mail.front(); each != nullptr; each = each->behind) {
        if (!each->is_from_itself && each->index != vtable.message_count && holds_message(*each))
            return true;
    }
    return false;
}

COPPICE_INLINE void actor_cell::call_drain_hook(shard_lock& held) noexcept {
    if (vtable.queue_drain_hook == nullptr || has_heard_of_drain_) return;
    has_heard_of_drain_ = true;
    vtable.queue_drain_hook(held, *this);
}

[[COPPICE_NOINLINE]] COPPICE_INLINE void actor_cell::mail_changed(shard_lock& held) noexcept {
    if (status(held).now == phase::running) reconsider(held);
}

COPPICE_INLINE void actor_cell::hurry(shard_lock& held) noexcept {
    if (!has_private_thread_ && list<job>::is_linked(*this)) schedule(held, true);
}

COPPICE_INLINE double actor_cell::pressure(const shard_lock& held) const noexcept {
    const std::int64_t depth = box.depth();
    if (depth <= box.limit) return static_cast<double>(depth) / box.limit;
    // A burst is a finite job, and only breaks a tie. What the cycle itself has added must go
    // first.
    const std::int64_t grown =
        cold_if_any(held) != nullptr ? cold_if_any(held)->flow.growth(held) : 0;
    return 1 + (static_cast<double>(grown) + 1e-9 * static_cast<double>(depth)) / box.limit;
}

COPPICE_INLINE void actor_cell::review_gate(control_lock& held) noexcept {
    const node_status& mine = status(held);
    const gate when_open = mine.drain == drain_stage::sealed ? gate::insiders : gate::anyone;
    is_plain_ = false;
    const bool is_taking = mine.is_open && mine.drain != drain_stage::finished && !spec.rejects;
    set_gate(held, is_taking && sorting(held) == nullptr ? when_open : gate::nobody);
}

/// A sealed actor is never receptive, so that each message for it takes the way that tells the
/// drain.
[[COPPICE_FLATTEN]] COPPICE_INLINE void actor_cell::status_changed(control_lock& held,
                                                                   bool of_openness) noexcept {
    const node_status& mine = status(held);
    review_gate(held);
    if (mine.now == phase::running && mine.drain == drain_stage::sealed) call_drain_hook(held);
    if (mine.now == phase::running) reconsider(held);
    if (mine.is_open || !of_openness) return;
    empty_mailbox(held, loss::not_running);
}

COPPICE_INLINE bool actor_cell::is_idle(const shard_lock& held) const noexcept {
    const node_status& mine = status(held);
    if (mine.now == phase::down) return !mine.is_open;
    if (mine.now != phase::running || thread_ != nullptr || box.load(held) > 0 || under_way_ > 0)
        return false;
    if (is_suspended_) return awaited_ != nullptr && awaited_->is_open_ended;
    return box.empty(held) && (sorting(held) == nullptr || !sorting(held)->has_work(held));
}

}  // namespace coppice::detail
