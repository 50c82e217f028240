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
#include <optional>
#include <tuple>
#include <utility>

namespace coppice::detail {

// Under its lock.

[[COPPICE_NOINLINE]] COPPICE_INLINE strain& actor_cell::need_strain(worker* me) {
    std::atomic<strain*>& mine = need_extras(me).strained;
    if (strained() == nullptr)
        mine.store(std::make_unique<strain>().release(), std::memory_order_release);
    return *strained();
}

[[COPPICE_NOINLINE]] COPPICE_INLINE void actor_cell::note_pressing(worker* me) noexcept {
    if (activity() != hook::resting)
        attempt([&] { need_strain(me).spell.pressing.add(type_in_hand()); });
}

/// Whether it has had leave in this spell, and never because of a cycle.
COPPICE_INLINE bool actor_cell::is_on_leave_in_doubt() const noexcept {
    return passes_pressure_on() && !strained()->spell.holds_all;
}

/// It is going to take a letter.
COPPICE_INLINE void actor_cell::use_leave() const noexcept {
    actor_waits& mine = *waits();
    mine.skips_wait_for_room = mine.leave > 0;
    if (mine.leave > 0) --mine.leave;
}

COPPICE_INLINE void actor_cell::review_kept_pauses(todo& after) noexcept {
    if (!keeps_pauses()) return;
    box.release_at(box.taken());
    review_soon(after);
}

COPPICE_INLINE void actor_cell::end_spell_of_pauses(todo& after) noexcept {
    waits()->leave = 0;
    if (strained() == nullptr) return;
    strained()->passes_pressure_on.store(false, std::memory_order_relaxed);
    strained()->spell = {};
    review_kept_pauses(after);
}

[[COPPICE_NOINLINE]] COPPICE_INLINE room_wait* actor_cell::pause_to_pass_on(
    const node* sender, message_index type) const noexcept {
    if (!passes_pressure_on() || type == vtable.message_count || spec.mailbox_limit == no_limit)
        return nullptr;
    if (sender == this) return nullptr;
    const spell_of_pauses& spell = strained()->spell;
    if (!spell.pressing.has(type) && (!spell.holds_all || vtable.messages[type].is_urgent))
        return nullptr;
    room_wait* each = waits()->pauses.front();
    while (each != nullptr && &each->subject() == sender) each = waits()->pauses.after(*each);
    return each;
}

/// They start too many tasks. Or they feed a cycle from outside, which is not waiting for them.
[[COPPICE_COLD]] COPPICE_INLINE bool actor_cell::holds_back_own(message_index type) const noexcept {
    const task_backlog& tasks = strained()->tasks;
    if (tasks.size >= spec.mailbox_limit && type != vtable.message_count && tasks.causes.has(type))
        return true;
    const spell_of_pauses& spell = strained()->spell;
    return spell.holds_all && spell.pressing.has(type) && spell.ahead == standstill::none &&
           waits()->debts == 0;
}

/// The type of a letter that it has, if it has any but those. It is not scheduled.
[[COPPICE_COLD]] COPPICE_INLINE std::optional<message_index> actor_cell::find_letter(
    const type_set& not_of, bool not_own) const noexcept {
    std::tuple search(not_of, not_own, std::optional<message_index>());
    const auto is_such = [](const letter& it, void* given) {
        auto& [types, skips_own, found] = *static_cast<decltype(search)*>(given);
        if (!types.has(it.type) && !(skips_own && it.is_own())) found = it.type;
        return found.has_value();
    };
    const sorter* const order = sorting();
    const bool has_one = (box.has_first && is_such(box.slot, &search)) ||
                         box.batch.any(is_such, &search) || box.queue.any(is_such, &search) ||
                         (order != nullptr && order->any(is_such, &search));
    return has_one ? std::get<2>(search) : std::nullopt;
}

/// In a cycle the greatest claim wins. It is how much the actor has to do, where 1 is a full
/// mailbox. A burst is a finite job and only breaks a tie: what a cycle itself has added goes
/// first.
COPPICE_INLINE double actor_cell::claim_to_leave() const noexcept {
    // Only its own leave can end the pauses that it keeps.
    if (keeps_pauses()) return no_limit;
    const auto depth = static_cast<double>(box.depth());
    const double limit = spec.mailbox_limit;
    if (depth <= limit) return depth / limit;
    return 1 + (static_cast<double>(growth()) + 1e-9 * depth) / limit;
}

/// Returns zero if it is to have leave now, and has then paid for that. It is not scheduled.
[[COPPICE_COLD]] COPPICE_INLINE duration actor_cell::until_leave(const doubt& seen,
                                                                 std::int64_t ahead) noexcept {
    if (!find_letter({})) return forever;
    spell_of_pauses& spell = strained()->spell;
    if (const auto unheard = find_letter(spell.pressing | spell.heard))
        return spell.heard.add(*unheard), duration::zero();
    if (spell.is_all_news || find_letter(spell.pressing))
        return spell.for_news.ask(seen, ahead, home.now());
    if (seen.cause <= standstill::asleep) return forever;
    // A few letters from others may be news all the same, and cost little if they are not.
    const bool is_cheap = box.depth() <= 16 && find_letter({}, true);
    const duration patience = std::chrono::milliseconds{is_cheap ? 10 : 1000};
    return spell.for_other_mail.ask(seen, ahead, home.now(), patience);
}

/// It has come to rest.
[[COPPICE_NOINLINE]] COPPICE_INLINE void actor_cell::review_strain(todo& after) noexcept {
    if (is_doubted()) review_soon(after);
    if (box.has_line && waiting_tasks() > 0) suspect(after);
}

// These take its lock themselves.

/// Mail that leave in doubt has only moved on still counts, as that has made no room in the chain.
[[COPPICE_COLD]] COPPICE_INLINE std::int64_t actor_cell::depth(worker* me) noexcept {
    const lock::hold held = hold(me);
    return box.depth() + (is_on_leave_in_doubt() ? strained()->spell.moved_on : 0);
}

/// It looks only at the last few. One that it misses costs a second pause, which ends as that does.
COPPICE_INLINE bool actor_cell::has_pause_on(worker* me, const node* full) const noexcept {
    const lock::hold held = hold(me);
    const room_wait* each = has_pauses() ? waits()->pauses.back() : nullptr;
    for (int left = 16; each != nullptr && left > 0; --left, each = waits()->pauses.before(*each)) {
        if (&each->subject() == full && !each->blocks()) return true;
    }
    return false;
}

/// That of the subject of `wait`, and of those of its latest pauses. A leave that overfills a
/// mailbox makes a new pause, so these show what the last leave has cost.
[[COPPICE_COLD]] COPPICE_INLINE std::int64_t actor_cell::depth_ahead(worker* me,
                                                                     room_wait& wait) noexcept {
    std::int64_t sum = 0;
    ref<room_wait> next(wait);
    for (int passed = 0; next && passed < 16; ++passed) {
        const ref<node> full =
            passed == 0 || next.get() != &wait ? next->find_subject(me) : ref<node>();
        if (full) sum += full->depth(me);
        next = pick_kept(me, *this, [&](node& /*it*/) {
            room_wait* each = waits()->pauses.back();
            for (int left = passed; left > 0 && each != nullptr; --left)
                each = waits()->pauses.before(*each);
            return each;
        });
    }
    return sum;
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
    full->note_leave(me, wait, 0, is_in_cycle);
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
        if (is_in_cycle) review_kept_pauses(after);
        box.check_each();
        reconsider(after);
    }
    if (brought > 0) full->note_leave(me, wait, brought, false);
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
    const std::int64_t ahead = depth_ahead(me, wait);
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
    spell.progress_ahead = seen.progress;
    for (leave_pace* const each : {&spell.for_news, &spell.for_other_mail})
        each->judge(seen, home.now(), spell.is_doubted ? home.random(me) : 0);
    const auto next_look = [&](duration wanted = forever) {
        const time_point now = home.now();
        return spell.for_news.next_look(seen, spell.for_other_mail.next_look(seen, wanted, now),
                                        now);
    };
    const bool is_held = is_awaited || (is_paused() && !is_scheduled() && !is_suspended_);
    if (!spell.is_doubted || !is_held || phase_ != phase::running) return next_look();

    if (is_awaited) note_pressing(me);
    if (const duration left = until_leave(seen, ahead + spell.awaited_leaves);
        left > duration::zero())
        return next_look(left);
    spell.awaited_leaves += is_awaited ? 1 : 0;
    const duration next = next_look();
    held.release();
    take_leave(me, wait, false);
    return next;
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
    if (is_deferring_mail())
        return {sorting()->deferred_types_taken(), standstill::deferring, true};
    if (waiting_tasks() > 0) return {strained()->tasks.begun, standstill::unknown, true};
    if (is_scheduled() && is_on_leave_in_doubt()) return strained()->spell.hearsay();
    if (is_scheduled()) return {taken, standstill::unknown, !has_pauses()};
    const bool is_asleep = phase_ == phase::down
                               ? waits() != nullptr && waits()->deadline != end_of_time
                               : is_suspended_ && waits()->awaited->needs == need::time &&
                                     !waits()->awaited->is_open_ended;
    if (is_asleep) return {taken, standstill::asleep, true};
    if (is_suspended_ || !is_paused() || phase_ != phase::running) return {taken};
    if (strained() == nullptr) return {taken, standstill::none};
    return strained()->spell.hearsay();
}

COPPICE_INLINE void actor_cell::end_pauses_on(worker* me, node& full) noexcept {
    const auto pick = [&](node& /*it*/) {
        room_wait* each = has_pauses() ? waits()->pauses.front() : nullptr;
        while (each != nullptr && &each->subject() != &full) each = waits()->pauses.after(*each);
        return each;
    };
    const bool has_passed_it_on = passes_pressure_on();
    while (const ref<room_wait> pause = pick_kept(me, *this, pick)) pause->complete(me, success);
    if (has_passed_it_on) full.release_passed_on(me);
}

}  // namespace coppice::detail
