// How an operation completes, and who hears of it.
#pragma once

#include <coppice/detail/control/kernel.hpp>
#include <coppice/detail/control/operation.hpp>
#include <coppice/detail/control/supervisor_node.hpp>

#include <utility>

namespace coppice::detail {

// NOLINTNEXTLINE(modernize-use-equals-default): GCC inlines a defaulted one in every subclass.
operation::~operation() {}

COPPICE_INLINE void operation::destroy() noexcept {
    const std::uint8_t its_class = size_class;
    if (its_class == uncached) return wakeup::destroy();
    thread_context* const mine = home().this_thread();
    void* const block = this;
    this->~operation();
    mine != nullptr ? mine->blocks.give(block, its_class) : slab::retire(block);
}

COPPICE_INLINE void operation::expire_at(shard_lock& held, time_point due, errc outcome) noexcept {
    hold(held);
    on_expiry_ = outcome;
    held.timers_of(*this).arm(*this, due);
}

COPPICE_INLINE void operation::expire(shard_lock& held) noexcept {
    control_lock& tree = with_control(held);
    if (tree.life() != kernel_life::open) return complete(held, errc::not_running);
    is_visitor_ ? tree.waits().suspect_abroad(tree, *this) : complete(held, on_expiry_);
}

[[COPPICE_NOINLINE]] COPPICE_INLINE void operation::complete(shard_lock& held, errc outcome,
                                                             std::string_view why) noexcept {
    if (done()) return;
    status_ = outcome;
    if (!why.empty() || !cause_.empty()) assign(cause_, why);
    publish(held);
}

[[COPPICE_NOINLINE]] COPPICE_INLINE void operation::complete_after_reaping(
    control_lock& held, errc outcome, std::string_view why) noexcept {
    if (held.life() == kernel_life::closed) return complete(held, outcome, why);
    status_ = outcome;
    assign(cause_, why);
    hold(held);
    list<operation, subject_tag>::remove(*this);
    list<operation, subject_tag> alone;
    alone.push_back(*this);
    held.graveyard().complete_later(held, alone);
}

[[COPPICE_NOINLINE]] COPPICE_INLINE void operation::publish(shard_lock& held) noexcept {
    list<operation, subject_tag>::remove(*this);
    list<operation, owner_tag>::remove(*this);
    list<operation, suspect_tag>::remove(*this);
    if (is_armed()) held.timers_of(*this).disarm(*this);
    if (needs == need::end) prepare_value(held);
    done_.store(true, std::memory_order_release);
    if (is_counted_) subject->count_waiter(held, false);
    completed(held);
    if (waiter_ != nullptr) std::exchange(waiter_, nullptr)->wait_ended(held, *this);
    if (partner_ && &partner_->home() == &home()) {
        operation& other = *partner_.detach();
        other.complete(held, status_, cause_);
        held.let_go(other);
    }
    if (partner_) held.wake(*this);
    if (sleeper_) held.wake(*sleeper_);
    if (is_held_) held.let_go(*this);
}

/// Either may hold a user's value, so each is let go in its own runtime, whose reaper destroys it.
[[COPPICE_COLD]] COPPICE_INLINE void operation::fire_and_release() noexcept {
    {
        operation& other = *partner_.detach();
        control_lock held(other.home());
        other.complete(held, status_, cause_);
        held.let_go(other);
    }
    control_lock(home()).let_go(*this);
}

COPPICE_INLINE edge_kind operation::as_edge(const shard_lock& /*held*/) const noexcept {
    return needs_turn(needs) && !is_in_line_ ? edge_kind::certain : edge_kind::none;
}

[[COPPICE_COLD]] COPPICE_INLINE void operation::break_off(control_lock& held,
                                                          std::string_view chain) {
    if (!chain.empty()) return complete(held, errc::deadlock, chain);
    complete(held, errc::deadlock, describe_chain(held, *waiter_));
}

[[COPPICE_COLD]] COPPICE_INLINE void operation::look_in(control_lock& held) noexcept {
    if (needs == need::start) subject->parent->look_in(held);
}

/// A wait with a limit has its timer, and one that is open-ended was asked to go on.
[[COPPICE_COLD]] COPPICE_INLINE void operation::bear_neglect(control_lock& held,
                                                             duration how_long) noexcept {
    if (is_armed() || is_open_ended || how_long < std::chrono::seconds{3}) return;
    complete(held, errc::timeout, neglected_loop);
}

[[COPPICE_NOINLINE]] COPPICE_INLINE void operation::tie_to(operation& source) noexcept {
    if (const control_lock held(home()); !done()) partner_ = ref<operation>(source);
    duration visit_in = forever;
    {
        control_lock held(source.home());
        if (done()) source.complete(held, errc::stopping);
        if (!source.done()) {
            source.partner_ = ref<operation>(*this);
            if (needs != need::nothing) return;
            source.count_as_wait(held);
            if (&source.home() == &home()) return;
            visit_in = source.home().host().time_to_visit(held, source);
            if (visit_in == forever) return;
        }
    }
    control_lock held(home());
    visit_in != forever ? plan_visit(held, visit_in) : complete(held, source.status_);
}

[[COPPICE_COLD, COPPICE_NOINLINE]] COPPICE_INLINE void operation::plan_visit(
    shard_lock& held, duration delay) noexcept {
    if (done() || delay == forever || !home().host().keeps_real_time()) return;
    is_visitor_ = true;
    expire_at(held, later(home().now(), delay), errc::timeout);
}

[[COPPICE_COLD]] COPPICE_INLINE void operation::visit_partner(control_lock& held) noexcept {
    if (!is_visitor_ || is_armed()) return;
    operation& source = *ref<operation>(partner_).detach();
    retain();
    duration next = forever;
    {
        const unlocked meanwhile(held);
        control_lock theirs(source.home());
        executor& loop = source.home().host();
        if (!source.done()) loop.receive_visit(theirs, source);
        if (!source.done()) next = loop.time_to_visit(theirs, source);
        theirs.let_go(source);
    }
    plan_visit(held, next);
    held.let_go(*this);
}

COPPICE_INLINE bool operation::catch_up() const noexcept {
    const thread_context* const mine = home().this_thread();
    if (mine != nullptr && mine->shard != no_shard) static_cast<void>(control_lock(home()));
    return true;
}

[[COPPICE_NOINLINE]] COPPICE_INLINE void operation::block_until_done() {
    if (done()) return;
    home().host().block_until(*this);
}

}  // namespace coppice::detail
