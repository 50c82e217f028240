// What becomes of an actor's mail when it cannot simply be queued and handled.
#pragma once

#include <coppice/detail/actor/actor_cell.hpp>

#include <utility>

namespace coppice::detail {

/// Fails the asks in a mailbox that has been emptied, reports its messages by type, and throws them
/// away. If that takes more than a slice it goes on as a chore, which deletes itself.
class mail_disposal final : public chore {
public:
    [[gnu::noinline]] static void begin(control_lock& held, actor_cell& owner, chain<envelope> lost,
                                        std::string_view why) noexcept {
        mail_disposal all(owner, lost, why);
        // One message may reach an actor that is already being reaped, and can have no chore.
        if (!lost.empty()) all.dispose_one(held, false);
        while (!all.lost_.empty() && held.spend()) all.dispose_one(held, true);
        const auto go_on_later = [&] {
            owner.cold(held);
            owner.begin_chore(held, all.copy());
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

    [[gnu::noinline]] void dispose_one(control_lock& held, bool is_referenced) noexcept {
        envelope& message = *lost_.pop_front();
        if (message.kind == mail::notice) return held.let_go(*message.attachment);
        ++alike_;
        const envelope* const next = lost_.front();
        if (next == nullptr || next->kind == mail::notice || next->index != message.index) {
            const event run_lost{.kind = event_kind::undelivered,
                                 .message_type = owner_.label(message.index),
                                 .reason = why_,
                                 .count = std::exchange(alike_, 0)};
            if (held.reports(run_lost.kind)) held.write_event(owner_, run_lost, is_referenced);
        }
        if (message.kind == mail::ask) {
            const errc outcome = why_ == loss::fresh_mailbox ? errc::crashed : errc::not_running;
            downcast<operation>(*message.attachment).complete(held, outcome);
        }
        held.throw_away(message);
    }

    actor_cell& owner_;
    chain<envelope> lost_;
    std::string_view why_;
    std::uint64_t alike_ = 0;  // How many of one type have been thrown away, and not reported.
};

[[gnu::cold]] void actor_cell::empty_mailbox(control_lock& held, std::string_view why) noexcept {
    if (!box.empty(held)) {
        const std::int64_t count = box.depth();
        box.count_taken(count);
        undelivered_ += static_cast<std::uint64_t>(count);
        held.totals().undelivered += static_cast<std::uint64_t>(count);
        mail_disposal::begin(held, *this, box.borrow(held), why);
    }
    if (actor_cold* const mine = cold_if_any(held)) mine->flow.release_senders(held);
}

COPPICE_INLINE void actor_cell::count_undelivered(control_lock& held, message_index index,
                                                  std::string_view why) noexcept {
    ++undelivered_;
    ++held.totals().undelivered;
    held.report(*this, event_kind::undelivered, label(index), why);
}

[[gnu::noinline]] COPPICE_INLINE void actor_cell::mail_changed(shard_lock& held) noexcept {
    if (status(held).now == phase::running) reconsider(held);
}

COPPICE_INLINE void actor_cell::hurry(shard_lock& held) noexcept {
    if (!has_private_thread_ && list<job>::is_linked(*this)) schedule(held, true);
}

COPPICE_INLINE double actor_cell::pressure() const noexcept {
    return static_cast<double>(box.depth()) / box.limit;
}

/// A sealed actor is never receptive, so that each message for it takes the way that tells the
/// drain.
COPPICE_INLINE void actor_cell::status_changed(control_lock& held, bool of_openness) noexcept {
    const node_status& mine = status(held);
    const gate when_open = mine.drain == drain_stage::sealed ? gate::insiders : gate::anyone;
    is_plain_ = false;
    box.set_gate(held, mine.is_open && !spec.rejects ? when_open : gate::nobody);
    if (mine.now == phase::running) reconsider(held);
    if (mine.is_open || !of_openness) return;
    empty_mailbox(held, loss::not_running);
    if (actor_cold* const more = cold_if_any(held)) more->flow.end_pauses(held);
}

COPPICE_INLINE bool actor_cell::is_idle(const shard_lock& held) const noexcept {
    const node_status& mine = status(held);
    if (mine.now == phase::down) return !mine.is_open;
    return mine.now == phase::running && thread_ == nullptr && !is_suspended_ && box.empty(held) &&
           box.load(held) == 0 && open_asks_ == 0;
}

}  // namespace coppice::detail
