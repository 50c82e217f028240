// An actor's memory, and what others see of it.
#pragma once

#include <coppice/detail/actor/actor_cell.hpp>
#include <coppice/detail/actor/request.hpp>
#include <coppice/detail/actor/sorter.hpp>
#include <coppice/detail/actor/triage.hpp>
#include <coppice/detail/node/path.hpp>
#include <coppice/detail/node/wait_graph.hpp>

#include <new>
#include <utility>

namespace coppice::detail {

// Its memory.

/// Actors are many, so their blocks come in half cache lines. See `node_place`.
inline block_size block_of(const actor_vtable& type) noexcept {
    return block_size(type.size, 1, block_size::grain);
}

inline bool is_over_aligned(const actor_vtable& type) noexcept {
    return type.alignment > __STDCPP_DEFAULT_NEW_ALIGNMENT__;
}

COPPICE_INLINE actor_cell& actor_cell::make(worker* me, parent_node& parent,
                                            const child_spec& declared, const actor_vtable& type) {
    void* const block = is_over_aligned(type)
                            ? ::operator new(type.size, std::align_val_t{type.alignment})
                            : take_block(me, block_of(type));
    actor_cell& made = *::new (block) actor_cell(parent, declared, type);
    type.prepare(made);
    return made;
}

COPPICE_INLINE void actor_cell::release_resources(worker* me) noexcept {
    vtable.drop_arguments(*this);
    actor_extras* const mine = extras();
    if (mine == nullptr) return;
    while (mine->keepsakes != nullptr)
        delete std::exchange(mine->keepsakes, mine->keepsakes->behind);
    if (mine->key != nullptr) mine->key->leave_table(me);
    if (mine->thread) mine->thread->dismiss();
}

COPPICE_INLINE void actor_cell::erase(worker* me) noexcept {
    if (waits() != nullptr) erase_from_block(me, *waits());
    if (actor_extras* const mine = extras()) [[unlikely]] {
        delete mine->order;
        delete mine->overload;
        delete mine->key;
        delete mine->strained.load(std::memory_order_relaxed);
        delete mine->tasks;
        erase_from_block(me, *mine);
    }
    const actor_vtable& type = vtable;
    void* const block = this;
    this->~actor_cell();
    if (!is_over_aligned(type)) return give_block(me, block, block_of(type));
    ::operator delete(block, std::align_val_t{type.alignment});
}

COPPICE_INLINE wait_state& actor_cell::make_waits(worker* me) {
    return make_in_block<actor_waits>(me, *this);
}

[[COPPICE_NOINLINE]] COPPICE_INLINE actor_extras& actor_cell::add_extras(worker* me) {
    auto& made = make_in_block<actor_extras>(me);
    extras_.store(&made, std::memory_order_release);
    return made;
}

COPPICE_INLINE void actor_cell::hand_to_own_thread() noexcept {
    // The actor may take its last turn and be freed before `run` returns.
    const ref<private_thread> thread = extras()->thread;
    thread->run(*this);
}

// What others see of it.

COPPICE_INLINE std::string_view actor_cell::exit_text() const noexcept {
    return extras() != nullptr ? std::string_view(extras()->exit_text) : std::string_view();
}

[[COPPICE_COLD]] COPPICE_INLINE void actor_cell::keep_exit_text(worker* me,
                                                                std::string_view text) noexcept {
    if (text.empty() && extras() == nullptr) return;
    attempt([&] { assign(need_extras(me).exit_text, text); });
}

[[COPPICE_COLD]] COPPICE_INLINE std::string_view actor_cell::label(
    activity_index doing) const noexcept {
    switch (doing) {
        case hook::constructing:
            return "constructor";
        case hook::starting:
            return "on_start";
        case hook::stopping:
            return "on_stop";
        case hook::destructing:
            return "destructor";
        case hook::noticing:
            return "a tick, a piped result or a background task";
        case hook::resting:
            return {};
        default:
            return vtable.messages[doing].type;
    }
}

/// A pause holds back only messages, so it is no edge while the actor starts or stops.
[[COPPICE_COLD]] COPPICE_INLINE wait_edge actor_cell::blocker(worker* me) noexcept {
    lock::hold held = hold(me);
    if (phase_ == phase::down) {
        if (!is_open_) return {};
        held.release();
        return {parent->start_blocker(me, *this)};
    }
    if (waits() == nullptr) return {};
    const double pressure = claim_to_leave();
    const bool is_fork = box.has_line && (is_deferring_mail() || waiting_tasks() > 0);
    held.release();

    wait_edge edge = edge_of_kept(me, *this, [](node& it) -> operation* {
        return !it.is_scheduled() && of(it).is_suspended_ ? of(it).waits()->awaited : nullptr;
    });
    if (!edge.to) edge = edge_of_pause(me, *this);
    edge.is_from_fork = is_fork && !edge.to;
    edge.pressure = pressure;
    return edge;
}

/// A message counts as handled from when its handler is called.
[[COPPICE_COLD]] COPPICE_INLINE void actor_cell::describe(worker* me, node_info& into) {
    const lock::hold held = hold(me);
    const std::int64_t taken = box.taken();
    into.state = state();
    into.mailbox_depth = static_cast<std::uint64_t>(box.put() - taken);
    into.handled = static_cast<std::uint64_t>(taken);
    if (const actor_extras* const mine = extras()) {
        into.handled -= mine->taken_unhandled;
        into.undelivered = mine->undelivered;
    }
    if (phase_ != phase::running || !has_pauses()) return;
    const list<room_wait, pause_tag>& pauses = waits()->pauses;
    for (const room_wait* each = pauses.front(); each != nullptr; each = pauses.after(*each)) {
        if (&each->subject().home == &home && !note_wait(into, each->subject())) return;
    }
}

/// An actor that is ending may be joining the very thread that waits. Across a restart that
/// thread's message is still wanted, so it is let in, for as long as the stop is in time.
[[COPPICE_COLD]] COPPICE_INLINE void actor_cell::look_in(worker* me, operation& wait) noexcept {
    if (wait.needs == need::start) return parent->look_in(me, wait);
    if (wait.needs == need::reply) return static_cast<request&>(wait).look_in(me);
    lock::hold held = hold(me);
    if (wait.needs != need::room || !is_busy_ending()) return;
    const errc verdict = verdict_on_waiting_thread();
    held.release();
    wait.complete(me, verdict);
}

COPPICE_INLINE void actor_cell::describe_next_turn(worker* me, std::string& out) const {
    const lock::hold held = hold(me);
    append_short_path(out, *this);
    if (is_suspended_) {
        append(out, {" resumes ", label(activity())});
    } else if (phase_ != phase::running) {
        append(out, {phase_ == phase::starting   ? " starts"
                     : phase_ == phase::stopping ? " stops"
                                                 : " is tidied"});
    } else if (sorting() != nullptr || !has_mail()) {
        append(out, {" picks from its mail"});
    } else {
        const letter next = box.has_first       ? box.slot
                            : box.batch.empty() ? box.queue.front()
                                                : box.batch.front();
        const bool is_flush = next.kind() == mail::ask && next.type == vtable.message_count;
        append(out, {" handles ",
                     is_flush ? "a flush"
                              : label(next.kind() == mail::notice ? activity_index{hook::noticing}
                                                                  : activity_index{next.type})});
    }
}

}  // namespace coppice::detail
