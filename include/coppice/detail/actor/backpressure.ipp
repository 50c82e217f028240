// Holds senders back, and releases them.
#pragma once

#include <coppice/detail/actor/backpressure.hpp>
#include <coppice/detail/actor/sorter.hpp>
#include <coppice/detail/base/text.hpp>
#include <coppice/detail/node/path.hpp>
#include <coppice/detail/node/wait_graph.hpp>

#include <string>

namespace coppice::detail {

// One wait.

COPPICE_INLINE mailbox_wait::mailbox_wait(actor_cell& full, message_index for_type,
                                          const node* paused, time_point give_up_at) noexcept
    : room_wait(full, paused != nullptr),
      type(for_type),
      sender(paused),
      first_give_up(give_up_at),
      give_up_at_(give_up_at),
      stalls_at_(later(full.home.now(), patience)),
      first_look_(give_up_at < stalls_at_ ? patience - (stalls_at_ - give_up_at) : patience),
      taken_at_last_look_(full.box.taken()) {}

/// The receiver may be counting what it takes on another core, and miss that there is a line now.
/// So it has a review too.
[[COPPICE_NOINLINE]] COPPICE_INLINE ref<mailbox_wait> mailbox_wait::join_line(
    todo& after, actor_cell& full, message_index type, const node* paused, time_point give_up_at) {
    line& waiting = full.need_extras(after.me).line;
    full.need_waits(after.me);
    ref<mailbox_wait> made = make_operation<mailbox_wait>(after.me, full, type, paused, give_up_at);
    made->retain_unshared();
    made->take_last_place(give_up_at);
    if (waiting.empty()) full.box.release_at(full.box.taken() + made->ahead());
    waiting.push_back(*made);
    if (sorter* const order = full.sorting()) order->adopt(*made);
    full.box.has_line = true;
    if (full.is_scheduled()) full.review_soon(after);
    return made;
}

COPPICE_INLINE std::int64_t mailbox_wait::ahead() const noexcept {
    if (is_sorted) return 1;
    const actor_cell& full = actor_cell::of(*subject_);
    const std::int64_t taken = full.box.taken();
    // A message for which a place was reserved may never have come.
    const std::int64_t last = taken + full.box.load();
    // An ask that is withdrawn may have been behind it, so alone that counts as no progress.
    const std::int64_t withdrawn = full.extras()->withdrawn - withdrawn_at_first_;
    const std::int64_t own = last_message_ - (taken != taken_at_first_ ? withdrawn : 0);
    return (own < last ? own : last) - taken - full.spec.mailbox_limit / 2;
}

/// Once there is room, it waits only for the line to get round to it.
COPPICE_INLINE edge_kind mailbox_wait::as_edge() const noexcept {
    const bool is_due = ahead() <= 0 && actor_cell::of(*subject_).box.is_release_due();
    return line::is_linked(*this) && !is_due ? room_wait::as_edge() : edge_kind::none;
}

[[COPPICE_COLD]] COPPICE_INLINE void mailbox_wait::break_off(worker* me, std::string_view chain,
                                                             node& waiter,
                                                             node& before_waiter) noexcept {
    if (const ref<node> found = is_pause ? find_subject(me) : ref<node>()) {
        actor_cell& full = actor_cell::of(*found);
        todo after(me);
        lock::hold held = full.hold(me);
        if (full.count_release(after)) {
            held.release();
            std::string cycle;
            attempt([&] { append_chain(me, cycle, full); });
            held = full.hold(me);
            full.crash_at_ceiling(after, cycle);
        }
    }
    room_wait::break_off(me, chain, waiter, before_waiter);
}

[[COPPICE_COLD]] COPPICE_INLINE duration mailbox_wait::look(worker* me) noexcept {
    const ref<node> found = find_subject(me);
    if (!found) return forever;
    actor_cell& full = actor_cell::of(*found);
    const time_point now = full.home.now();
    lock::hold held = full.hold(me);
    bool is_stalled = false;
    if (now >= stalls_at_) {
        is_stalled = std::exchange(taken_at_last_look_, full.box.taken()) == full.box.taken();
        stalls_at_ = is_stalled ? end_of_time : later(now, patience);
    }
    const bool gives_up = now >= give_up_at_;
    const time_point next = stalls_at_ < give_up_at_ ? stalls_at_ : give_up_at_;
    held.release();
    if (gives_up) complete(me, errc::timeout);
    if (is_stalled && !gives_up) report_stall(me, full);
    return next == end_of_time ? forever : next - now;
}

[[COPPICE_COLD]] COPPICE_INLINE void mailbox_wait::report_stall(worker* me,
                                                                actor_cell& full) noexcept {
    attempt([&] {
        std::string chain;
        {
            const lock::hold held = hold_plainly(me);
            if (done() || keeper_ == nullptr) return;
            append_short_path(chain, *keeper_);
            append(chain, {keeper_->parent == nullptr ? "(outside) -> " : " -> "});
        }
        append_chain(me, chain, full);
        todo after(me);
        full.report(after, event_kind::stalled, {}, chain);
    });
}

// The caller's side.

[[COPPICE_NOINLINE, COPPICE_COLD]] COPPICE_INLINE errc block_on(worker* me, node& full,
                                                                room_wait& wait,
                                                                const std::stop_token* stop) {
    actor_cell* const actor = running_actor(me);
    const auto end_wait = [&wait]() noexcept {
        wait.complete(wait.shared.this_worker(), errc::stopping);
    };
    const rollback leave_line(end_wait);
    wait.begin(me, actor != nullptr ? *actor : *full.home.root);
    const std::stop_callback on_request(stop != nullptr ? *stop : std::stop_token{}, end_wait);
    const std::stop_callback on_stop(actor != nullptr ? actor->stop_token() : std::stop_token{},
                                     end_wait);
    if (actor != nullptr) cycle_search(me).from(*actor);
    wait.block_until_done();
    return wait.status();
}

/// It looks only so far up the tree.
[[COPPICE_NOINLINE]] COPPICE_INLINE void press_supervisors(worker* me, actor_cell& full,
                                                           const node& sender,
                                                           const mailbox_wait& joined) noexcept {
    constexpr int crowd = 32;
    constexpr int reach = 16;
    const auto holds_receiver = [&full](const node& top) {
        const node* at = &full;
        for (int left = reach; left > 0 && at != nullptr && at != &top; --left) at = at->parent;
        return at == &top;
    };
    const auto is_in_crowd = [&] {
        const lock::hold held = full.hold(me);
        return room_wait::line::is_among(joined, crowd);
    };
    const node* child = &sender;
    for (int left = reach; left > 0 && !is_root(*child) && !holds_receiver(*child);
         --left, child = child->parent) {
        node& above = *child->parent;
        if (child->is_static_child()) continue;
        if (!is_in_crowd()) return;
        if (const lock::hold held = above.hold(me); above.is_paused()) continue;
        attempt([&] {
            todo after(me);
            lock::hold held = full.hold(me);
            if (!full.is_open()) return;
            const ref<mailbox_wait> wait =
                mailbox_wait::join_line(after, full, joined.type, &above, joined.first_give_up);
            held.release();
            wait->begin(me, above);
        });
    }
}

// The receiver's side.

[[COPPICE_NOINLINE]] COPPICE_INLINE void actor_cell::release_senders(worker* me) noexcept {
    room_wait::line released;
    lock::hold held = hold(me);
    std::int64_t ahead = mailbox::far_off;
    if (actor_extras* const mine = extras()) {
        const bool has_sorted = mine->order != nullptr && mine->order->release_senders(released);
        while (room_wait* const first = mine->line.front()) {
            const auto& wait = static_cast<mailbox_wait&>(*first);
            if (is_open_ && wait.ahead() > 0) {
                if (wait.until_next_look() < ahead) ahead = wait.until_next_look();
                break;
            }
            released.push_back(*mine->line.pop_front());
        }
        if (has_sorted) ahead = 1;
        box.has_line = has_sorted || !mine->line.empty();
    }
    box.release_at(box.taken() + ahead);
    const errc outcome = is_open_ ? success : errc::not_running;
    room_wait::complete_all(me, *this, std::move(held), released, outcome);
}

COPPICE_INLINE void actor_cell::reviewed(worker* me) noexcept {
    if (box.is_release_due()) release_senders(me);
}

[[COPPICE_NOINLINE, COPPICE_COLD]] COPPICE_INLINE void actor_cell::note_overrun(
    todo& after) noexcept {
    const std::int64_t depth = box.depth();
    if (depth / 2 < spec.mailbox_limit || !attempt([&] { need_extras(after.me); })) return;
    if (depth / 2 < extras()->reported_depth) return;
    extras()->reported_depth = depth;
    report(after, event_kind::overrun, {}, {}, static_cast<std::uint64_t>(depth));
}

/// How far cycles have grown the mailbox past its limit. Its largest burst is not counted.
COPPICE_INLINE std::int64_t actor_cell::growth() const noexcept {
    const actor_extras* const mine = extras();
    if (mine == nullptr) return 0;
    const std::int64_t limit = spec.mailbox_limit;
    const std::int64_t since_release =
        box.depth() - (mine->depth_at_release > limit ? mine->depth_at_release : limit);
    const std::int64_t grown =
        box.depth() - limit -
        (since_release > mine->largest_burst ? since_release : mine->largest_burst);
    return grown > 0 ? grown : 0;
}

[[COPPICE_NOINLINE]] COPPICE_INLINE bool actor_cell::count_release(todo& after) noexcept {
    if (!attempt([&] { need_extras(after.me); })) return false;
    note_overrun(after);
    const std::int64_t grown = growth();
    const std::int64_t burst = box.depth() - spec.mailbox_limit - grown;
    extras()->depth_at_release = box.depth();
    if (burst > extras()->largest_burst) extras()->largest_burst = burst;
    return grown > ceiling;
}

[[COPPICE_COLD]] COPPICE_INLINE void actor_cell::crash_at_ceiling(todo& after,
                                                                  std::string_view chain) noexcept {
    if (phase_ == phase::down) return discard_mail(after, loss::overrun);
    std::string why;
    attempt([&] {
        append(why, {"a cycle grew its mailbox to ",
                     decimal(static_cast<std::uint64_t>(box.depth())), " messages: ", chain});
    });
    is_at_ceiling_ = true;
    crash(after, why);
}

}  // namespace coppice::detail
