// How a paused actor goes on when others cannot until it has, and holds back its own senders.
//
// A pause is never dropped to break a cycle. The actor gets *leave* to handle the mail that it has,
// and the pause lasts until the receiver has room. Until then whoever sends to the actor waits in
// that receiver's line. So mail only moves from one mailbox to another, and no more comes in.
#pragma once

#include <coppice/detail/actor/backpressure.hpp>
#include <coppice/detail/actor/sorter.hpp>
#include <coppice/detail/actor/strain.hpp>

#include <memory>
#include <utility>

namespace coppice::detail {

// Under its lock.

[[COPPICE_NOINLINE]] COPPICE_INLINE strain& actor_cell::need_strain(worker* me) {
    std::atomic<strain*>& mine = need_extras(me).strained;
    if (strained() == nullptr)
        mine.store(std::make_unique<strain>().release(), std::memory_order_release);
    return *strained();
}

/// A task's step counts as the type of its letter.
[[COPPICE_NOINLINE]] COPPICE_INLINE void actor_cell::note_pressing(worker* me) noexcept {
    const activity_index doing = activity();
    if (doing == hook::resting) return;
    const auto type =
        doing <= max_messages ? static_cast<message_index>(doing) : vtable.message_count;
    attempt([&] { need_strain(me).spell.pressing.add(type); });
}

/// It is going to take a letter.
COPPICE_INLINE void actor_cell::use_leave() const noexcept {
    actor_waits& mine = *waits();
    mine.skips_wait_for_room = mine.leave > 0;
    if (mine.leave > 0) --mine.leave;
}

COPPICE_INLINE void actor_cell::end_spell_of_pauses() const noexcept {
    waits()->leave = 0;
    if (strained() == nullptr) return;
    strained()->passes_pressure_on.store(false, std::memory_order_relaxed);
    strained()->spell = {};
}

/// A sender that has had leave itself is held by its own pauses, and so is not held here.
[[COPPICE_NOINLINE]] COPPICE_INLINE room_wait* actor_cell::pause_to_pass_on(
    const node* sender, message_index type) const noexcept {
    if (!passes_pressure_on() || type == vtable.message_count || spec.mailbox_limit == no_limit)
        return nullptr;
    if (sender != nullptr && static_cast<const actor_cell*>(sender)->passes_pressure_on())
        return nullptr;
    const spell_of_pauses& spell = strained()->spell;
    if (!spell.pressing.has(type) && (!spell.holds_all || vtable.messages[type].is_urgent))
        return nullptr;
    room_wait* each = waits()->pauses.front();
    while (each != nullptr && &each->subject() == sender) each = waits()->pauses.after(*each);
    return each;
}

/// It is not scheduled.
[[COPPICE_COLD]] COPPICE_INLINE bool actor_cell::has_letter(const type_set& not_of) const noexcept {
    type_set passed_over = not_of;
    const auto is_other = [](const letter& it, void* types) {
        return !static_cast<type_set*>(types)->has(it.type);
    };
    const sorter* const order = sorting();
    return (box.has_first && is_other(box.slot, &passed_over)) ||
           box.batch.any(is_other, &passed_over) || box.queue.any(is_other, &passed_over) ||
           (order != nullptr && order->any(is_other, &passed_over));
}

/// Returns zero if it is to have leave now, and has then paid for that. It is not scheduled.
[[COPPICE_COLD]] COPPICE_INLINE duration actor_cell::until_leave(const doubt& seen,
                                                                 std::int64_t depth) noexcept {
    constexpr duration least_standstill = std::chrono::seconds{1};
    if (!has_letter({})) return forever;
    spell_of_pauses& spell = strained()->spell;
    const time_point now = home.now();
    if (spell.is_all_news || has_letter(spell.pressing)) {
        if (depth <= spell.deepest) return {};
        const duration left = spell.for_news.left(now);
        if (left == duration::zero()) spell.for_news.restart(now), spell.deepest = depth;
        return left;
    }
    if (seen.cause <= standstill::asleep) return forever;
    if (seen.lasted < least_standstill) return least_standstill - seen.lasted;
    const duration left = spell.for_any_mail.left(now);
    if (left == duration::zero()) spell.for_any_mail.restart(now);
    return left;
}

// These take its lock themselves.

/// It looks only at the last few, which are those of the running handler.
COPPICE_INLINE bool actor_cell::has_pause_on(worker* me, const node* full) const noexcept {
    const lock::hold held = hold(me);
    const room_wait* each = has_pauses() ? waits()->pauses.back() : nullptr;
    for (int left = 16; each != nullptr && left > 0; --left, each = waits()->pauses.before(*each)) {
        if (&each->subject() == full && !each->blocks()) return true;
    }
    return false;
}

/// A wait that holds up a handler has to end, so a pause takes its place. In a cycle the leave is
/// short, so that the ceiling is looked at often, and the actor with most to do is picked anew.
[[COPPICE_COLD]] COPPICE_INLINE void actor_cell::take_leave(worker* me, room_wait& wait,
                                                            bool is_in_cycle) noexcept {
    constexpr std::int64_t longest_in_cycle = 64;
    const ref<node> full = wait.find_subject(me);
    if (!full) return;
    const bool must_end = !wait.is_pause || wait.blocks();
    if (must_end && !has_pause_on(me, full.get()))
        pause_for(me, *full, {wait.type, this, this, end_of_time, true});

    std::int64_t brought = 0;
    full->note_leave(me, 0, is_in_cycle);
    todo after(me);
    if (const lock::hold held = hold(me); has_pauses() && attempt([&] { need_strain(me); })) {
        const std::int64_t letters = box.depth() + waits()->notices_queued();
        const std::int64_t most = is_in_cycle ? longest_in_cycle : no_limit;
        waits()->leave = static_cast<std::uint32_t>(letters < 1      ? 1
                                                    : letters < most ? letters
                                                                     : most);
        if (spec.mailbox_limit == no_limit) {
            brought = waits()->leave;
        } else if (!passes_pressure_on()) {
            brought = letters < spec.mailbox_limit ? letters : spec.mailbox_limit;
        }
        strained()->passes_pressure_on.store(true, std::memory_order_relaxed);
        strained()->spell.holds_all |= is_in_cycle;
        box.check_each();
        reconsider(after);
    }
    if (brought > 0) full->note_leave(me, brought, false);
    if (must_end) wait.complete(me, success);
}

COPPICE_INLINE void actor_cell::go_on_in_cycle(worker* me, room_wait& wait,
                                               node& /*before*/) noexcept {
    take_leave(me, wait, true);
}

/// Once there is doubt, each letter that comes and the end of each leave bring a review. So it
/// needs a timer only while it has mail.
[[COPPICE_COLD]] COPPICE_INLINE duration actor_cell::bear_doubt(worker* me, room_wait& wait,
                                                                const doubt& seen) noexcept {
    std::int64_t depth = 0;
    if (const ref<node> full = wait.find_subject(me); full && !full->spec.is_supervisor) {
        const lock::hold held = full->hold(me);
        depth = of(*full).box.depth();
    }
    todo after(me);
    lock::hold held = hold(me);
    const bool is_awaited = !is_scheduled() && is_suspended_ && waits()->awaited == &wait;
    if (wait.done() || (!wait.is_pause && !is_awaited))
        return is_scheduled() ? seen.next_look : forever;
    if (!attempt([&] { need_strain(me); })) return seen.next_look;

    spell_of_pauses& spell = strained()->spell;
    spell.is_doubted |= seen.is_due();
    if (spell.is_doubted) box.check_each();
    if (seen.cause == standstill::in_cycle) {
        spell.is_all_news = true;
        return review_soon(after), forever;
    }
    spell.ahead = seen.is_due() ? seen.cause : standstill::none;
    const duration next_look = seen.is_due() ? forever : seen.next_look;
    const bool is_held = is_awaited || (is_paused() && !is_scheduled() && !is_suspended_);
    if (!spell.is_doubted || !is_held || phase_ != phase::running) return next_look;

    if (is_awaited) note_pressing(me);
    if (const duration left = until_leave(seen, depth); left > duration::zero())
        return left < next_look ? left : next_look;
    held.release();
    take_leave(me, wait, false);
    return next_look;
}

[[COPPICE_COLD]] COPPICE_INLINE void actor_cell::review_doubt(worker* me) noexcept {
    const ref<operation> wait = pick_kept(me, *this, [this](node& /*it*/) -> operation* {
        if (!strained()->spell.is_doubted || is_scheduled()) return nullptr;
        if (!is_suspended_) return is_paused() ? waits()->pauses.front() : nullptr;
        operation* const awaited = waits()->awaited;
        return awaited->needs == need::room && awaited == waits()->resumer ? awaited : nullptr;
    });
    if (wait) wait->expire(me);
}

/// Whatever else a deferring actor handles is no progress for those in its line.
[[COPPICE_COLD]] COPPICE_INLINE outlook actor_cell::look_at(worker* me) noexcept {
    const lock::hold held = hold(me);
    const auto taken = static_cast<std::uint64_t>(box.taken());
    if (is_deferring_mail()) return {0, standstill::deferring, true};
    if (waiting_tasks() > 0) return {strained()->tasks.begun, standstill::unknown, true};
    if (is_scheduled()) return {taken, standstill::unknown, !has_pauses()};
    const bool is_asleep = phase_ == phase::down
                               ? waits() != nullptr && waits()->deadline != end_of_time
                               : is_suspended_ && waits()->awaited->needs == need::time &&
                                     !waits()->awaited->is_open_ended;
    if (is_asleep) return {taken, standstill::asleep, true};
    if (is_suspended_ || !is_paused() || phase_ != phase::running) return {taken};
    return {taken, strained() != nullptr ? strained()->spell.ahead : standstill::none, true};
}

COPPICE_INLINE void actor_cell::end_pauses_on(worker* me, const node& full) noexcept {
    const auto pick = [&](node& /*it*/) {
        room_wait* each = has_pauses() ? waits()->pauses.front() : nullptr;
        while (each != nullptr && &each->subject() != &full) each = waits()->pauses.after(*each);
        return each;
    };
    while (const ref<room_wait> pause = pick_kept(me, *this, pick)) pause->complete(me, success);
}

}  // namespace coppice::detail
