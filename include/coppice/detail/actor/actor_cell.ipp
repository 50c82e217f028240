// An actor's memory, and what others see of it.
#pragma once

#include <coppice/detail/actor/actor_cell.hpp>
#include <coppice/detail/control/node_record.hpp>
#include <coppice/detail/control/path.hpp>
#include <coppice/detail/control/supervisor_node.hpp>

#include <new>
#include <utility>

namespace coppice::detail {

// Its memory.

COPPICE_INLINE actor_cold::actor_cold(actor_cell& of) noexcept : cold_state(of), flow(of) {}

COPPICE_INLINE actor_cold::~actor_cold() {
    delete overload;
    delete order;
}

COPPICE_INLINE actor_cell& actor_cell::make(supervisor_node& parent, const child_spec& declared,
                                            const actor_vtable& type) {
    const cell_heap::cell room =
        type.alignment > cell_heap::grain
            ? cell_heap::cell{::operator new(type.size, std::align_val_t{type.alignment}), 0}
            : parent.home.cells().take(type.size);
    actor_cell& made = *::new (room.memory) actor_cell(parent, declared, type, room.place);
    type.prepare(made);
    return made;
}

COPPICE_INLINE actor_cell::actor_cell(supervisor_node& supervisor, const child_spec& declared,
                                      const actor_vtable& type, std::uint16_t place) noexcept
    : leaf_node(supervisor.home, &supervisor, declared),
      resident(declared.mailbox_limit),
      vtable(type) {
    place_in_page = place;
    open_entrance(declared.rejects ? gate::nobody : gate::anyone, is_always_crowded());
}

[[COPPICE_COLD]] COPPICE_INLINE void actor_cell::dedicate_thread() {
    control_lock held(home);
    actor_cold& mine = cold(held);
    private_thread* made = nullptr;
    {
        const unlocked meanwhile(held);
        made = home.host().make_private_thread();
    }
    mine.thread = made;
    has_private_thread_ = made != nullptr;
}

COPPICE_INLINE void actor_cell::release_resources() noexcept {
    vtable.drop_arguments(*this);
    activation_.drop_keepsakes();
    if (!has_private_thread_) return;
    const private_thread* const own_thread =
        std::exchange(cold_if_any(control_lock(home))->thread, nullptr);
    delete own_thread;
}

COPPICE_INLINE void actor_cell::erase() noexcept {
    const std::size_t alignment = vtable.alignment;
    cell_heap& cells = home.cells();
    const cell_heap::cell room{this, place_in_page};
    this->~actor_cell();
    if (alignment <= cell_heap::grain) return cells.give(room);
    ::operator delete(room.memory, std::align_val_t{alignment});
}

COPPICE_INLINE cold_state* actor_cell::make_cold() {
    is_plain_ = false;
    return new actor_cold(*this);
}

[[COPPICE_COLD]] COPPICE_INLINE void actor_cell::move_to(control_lock& held,
                                                         std::size_t to) noexcept {
    const std::size_t before = held.home_of(*this);
    set_route(held, to, is_crowded());
    if (held.home_of(*this) == before || has_private_thread_ || !list<job>::is_linked(*this))
        return;
    list<job>::remove(*this);
    schedule(held, status(held).now != phase::running);
}

// What others see of it.

COPPICE_INLINE std::string_view actor_cell::label(message_index activity) const noexcept {
    switch (activity) {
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
        default:
            return vtable.messages[activity].type;
    }
}

/// A message counts as handled from when its handler is called.
[[COPPICE_COLD]] COPPICE_INLINE void actor_cell::describe(control_lock& held,
                                                          node_record& into) const {
    const std::int64_t taken = box.taken();
    into.mailbox_depth = static_cast<std::uint64_t>(box.put() - taken);
    const actor_cold* const mine = cold_if_any(held);
    into.handled =
        static_cast<std::uint64_t>(taken + (mine != nullptr ? mine->flow.withdrawn(held) : 0)) -
        undelivered_;
    into.undelivered = undelivered_;
    into.add_blocker(blocker(held).to);
    if (status(held).now != phase::running || !is_paused(held)) return;
    const list<operation, owner_tag>& pauses = cold_if_any(held)->flow.pauses(held);
    const operation* pause = pauses.front();
    for (std::size_t left = node_record::max_blockers; left > 0 && pause != nullptr; --left) {
        if (pause->needs == need::room && !into.add_blocker(pause->subject.get())) return;
        pause = pauses.after(*pause);
    }
}

COPPICE_INLINE void actor_cell::describe_next_turn(const shard_lock& held, std::string& out) const {
    append_short_path(out, *this);
    if (is_suspended_) {
        out.append(" resumes ").append(label(activation_.activity()));
    } else if (status(held).now != phase::running) {
        out.append(status(held).now == phase::starting ? " starts" : " stops");
    } else if (sorting(held) != nullptr) {
        out.append(" picks from its mail");
    } else {
        const envelope& next = box.front(held);
        out.append(" handles ");
        const bool is_flush = next.kind == mail::ask && next.index == vtable.message_count;
        out.append(is_flush ? "a flush"
                            : label(next.kind == mail::notice ? message_index{hook::noticing}
                                                              : next.index));
    }
}

[[COPPICE_COLD]] COPPICE_INLINE void actor_cell::check_invariants(
    control_lock& held) const noexcept {
    node::check_invariants(held);
    const phase now = status(held).now;
    [[maybe_unused]] const bool is_free =
        now == phase::running && !is_suspended_ && !is_paused(held);
    [[maybe_unused]] const bool can_go_on =
        is_suspended_ ? awaited_ == nullptr : now != phase::down && now != phase::running;
    COPPICE_ASSERT(thread_ == nullptr);
    COPPICE_ASSERT(!is_plain_ ||
                   (is_free && cold_if_any(held) == nullptr && admits() == gate::anyone));
    COPPICE_ASSERT(status(held).is_open || box.empty(held));
    COPPICE_ASSERT(awaited_ == nullptr || is_suspended_);
    COPPICE_ASSERT(!is_receptive_ || (is_free && box.empty(held)));
    // It is in line for a thread whenever it has something to do, and can do it.
    COPPICE_ASSERT(list<job>::is_linked(*this) || !(can_go_on || (is_free && !box.empty(held))));
    COPPICE_ASSERT(list<job>::is_linked(*this) || !is_serving(held) || sorting(held) == nullptr ||
                   !sorting(held)->has_work(held));
    COPPICE_ASSERT(now != phase::down || !list<job>::is_linked(*this));
}

}  // namespace coppice::detail
