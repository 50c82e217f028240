// The general way to send: it may refuse a message, make its thread wait, or pause its sender.
#pragma once

#include <coppice/detail/actor/caller.hpp>
#include <coppice/detail/actor/sending.hpp>

namespace coppice::detail {

[[COPPICE_NOINLINE]] COPPICE_INLINE void* take_block(kernel& home, block_cache& blocks,
                                                     std::uint8_t size_class, std::size_t size) {
    if (void* const block = blocks.take(size_class)) return block;
    block_depot& depot = home.routing().depot();
    if (depot.has_stock(size_class)) depot.restock(blocks, size_class);
    void* const block = blocks.take(size_class);
    return block != nullptr ? block : blocks.allocate(size_class, size);
}

[[COPPICE_NOINLINE]] COPPICE_INLINE void flush_outbox(kernel& home) noexcept {
    thread_context& mine = *home.this_thread();
    if (mine.shard != no_shard) return static_cast<void>(control_lock(home, narrowly{}));
    control_lock held(home, mine);
    actor_cell::of(*mine.actor).deliver_burst(held, mine);
}

COPPICE_INLINE void post_ask(thread_context& mine, request& ask, envelope& message,
                             duration timeout) noexcept {
    actor_cell& to = actor_cell::of(*ask.subject);
    ask.enclose(message, deadline_after(to.home, timeout));
    mine.last_asked = &to;
    post(mine, to, message);
}

/// One attempt to hand a parcel to an actor.
class offer {
public:
    offer(actor_cell& to, const parcel& what, const terms& how) noexcept
        : to_(to), what_(what), how_(how), sender_(to.home) {
        if (how.ask != nullptr) deadline_ = deadline_after(to.home, how.timeout);
    }

    send_result make() {
        for (bool has_waited = false;; has_waited = true) {
            ref<room_wait> wait;
            bool is_accepted = false;
            {
                control_lock held(to_.home, narrowly{});
                widen_unless_nearby(held);
                const bool is_crowded = to_.box.load(held) >= to_.box.limit;
                if (const errc refusal = check(held); refusal != success) return refusal;
                is_accepted = has_waited || !is_crowded || !must_wait(held);
                if (!is_accepted) {
                    const errc refusal = to_.verdict_on_waiting_thread(held);
                    if (refusal != success) return refusal;
                    wait = join_line(held);
                } else {
                    accept(held);
                    if (has_waited || to_.box.depth() <= to_.box.limit ||
                        sender_.local_actor() != nullptr)
                        return {};
                    const std::int64_t excess = load(held) - to_.box.limit;
                    if (excess <= 0) return {};
                    if (sender_.actor() == nullptr || !to_.home.host().pauses_guest(held, excess)) {
                        backpressure::note_overrun(held, to_);
                        return {success, true};
                    }
                    if (!attempt([&] { wait = join_line(held); })) return {};
                }
            }
            if (is_accepted) {
                sender_.pause(*wait);
                return {};
            }
            if (const errc outcome = sender_.block(*wait, how_.stop); outcome != success)
                return outcome;
        }
    }

private:
    /// Between two ordinary actors, a message that fits is neither refused nor pressed back.
    void widen_unless_nearby(control_lock& held) const noexcept {
        if (held.is_narrow() && !is_nearby(held)) held.widen();
    }

    [[nodiscard, COPPICE_NOINLINE]] bool is_nearby(shard_lock& held) const noexcept {
        const actor_cell& local = *sender_.local_actor();
        return what_.rank == priority::ordinary && &local != &to_ && held.covers(local) &&
               local.is_ordinary(held) && !local.refuses_waits(held) && held.reach(to_) &&
               to_.is_ordinary(held) && to_.takes_nearby(held);
    }

    [[nodiscard]] errc check(const shard_lock& held) const noexcept {
        const node_status& theirs = to_.status(held);
        const actor_cell* const local = sender_.local_actor();
        if (!theirs.is_open) return errc::not_running;
        if (theirs.drain >= drain_stage::sealed) [[unlikely]] {
            const bool is_outsider =
                local == nullptr || local->status(held).drain == drain_stage::none;
            if (is_outsider && !to_.vtable.is_open_in_drain) return errc::stopping;
            if (theirs.drain == drain_stage::finished) return errc::not_running;
        }
        const bool is_full = to_.is_full(held, local, what_.index) && what_.rank != priority::flush;
        if (is_full && (how_.refuse_if_full || to_.spec.rejects)) return errc::full;
        if (local != nullptr && local->refuses_waits(held) &&
            ((how_.ask != nullptr && !how_.ask->is_relay()) ||
             (is_full && sender_.is_dedicated()))) {
            return errc::stopping;
        }
        return success;
    }

    [[nodiscard]] std::int64_t load(const shard_lock& held) const noexcept {
        return what_.rank == priority::flush ? 0 : to_.load_for(held, what_.index);
    }

    [[nodiscard]] bool must_wait(const shard_lock& held) const noexcept {
        // An ask is sent at once, unless its thread keeps asking with no regard for the answers.
        const std::int32_t slack = how_.ask != nullptr ? outbox::capacity : 0;
        const std::int64_t excess = load(held) - slack - to_.box.limit;
        return excess >= 0 && sender_.actor() != &to_ && sender_.blocks(held, excess);
    }

    void accept(control_lock& held) {
        actor_cell* const local = sender_.local_actor();
        if (local != nullptr && (how_.ask != nullptr || local == &to_)) local->cold(held);
        const bool is_urgent = what_.rank == priority::urgent;
        if (is_urgent) [[unlikely]]
            to_.make_ready_for_urgent(held);
        block_cache& blocks = local != nullptr ? local->thread().blocks : held.blocks();
        void* block = blocks.take_loose(what_.size_class);
        if (block == nullptr) block = take_block(to_.home, blocks, what_.size_class, what_.size);
        envelope& message = what_.is_plain ? seal(block) : seal_unlocked(held, block);
        request* const ask = how_.ask;
        if (is_urgent) [[unlikely]] {
            if (ask == nullptr) return to_.deliver_ranked(held, message, local);
        } else if (to_.admits() == gate::nobody) [[unlikely]] {
            if (sorter* const order = to_.sorting(held)) order->expect(held, what_.index);
        }
        if (ask == nullptr && sender_.actor() == nullptr) {
            held.outside_sends() += to_.is_crowded() ? 0U : 1U;
            if (to_.pack(held, message, blocks)) return;
        }
        if (ask == nullptr) return to_.deliver(held, message, local);
        ask->enclose(message, deadline_);
        ask->deliver(held, local, what_.rank);
        if (local == nullptr) return;
        local->thread().last_asked = &to_;
        local->active().note_first_ask();
    }

    envelope& seal(void* block) const { return what_.seal(block, what_.index, what_.message); }

    /// The message's move is users' code, so a place is reserved for it and the lock let go.
    [[COPPICE_NOINLINE]] envelope& seal_unlocked(control_lock& held, void* block) {
        to_.box.reserve(held);
        if (to_.status(held).drain == drain_stage::sealed) to_.mail_changed(held);
        held.is_narrow() ? held.lend() : held.leave();
        rollback give_up([&] {
            held.reclaim();
            held.blocks().give(block, what_.size_class);
            to_.box.unreserve(held);
            to_.mail_changed(held);
            if (actor_cold* const cold = to_.cold_if_any(held)) cold->flow.release_senders(held);
        });
        envelope& sealed = seal(block);
        give_up.dismiss();
        held.reclaim_narrowly();
        widen_unless_nearby(held);
        to_.box.unreserve(held);
        return sealed;
    }

    [[COPPICE_NOINLINE, COPPICE_COLD]] ref<room_wait> join_line(control_lock& held) {
        backpressure& flow = to_.cold(held).flow;
        ref<room_wait> wait =
            make_ref<room_wait>(to_, what_.index, sender_.actor() != nullptr, deadline_);
        flow.join_line(held, *wait);
        return wait;
    }

    actor_cell& to_;
    const parcel& what_;
    const terms& how_;
    const caller sender_;
    time_point deadline_ = end_of_time;
};

[[COPPICE_NOINLINE, COPPICE_FLATTEN]] COPPICE_INLINE send_result make_offer(actor_cell& to,
                                                                            const parcel& what,
                                                                            const terms& how) {
    return offer(to, what, how).make();
}

/// That of `types` for which `to` has least room.
inline message_index tightest_of(const shard_lock& held, const actor_cell& to,
                                 std::span<const message_index> types) noexcept {
    message_index tightest = types.empty() ? to.vtable.message_count : types.front();
    for (const message_index type : types) {
        if (to.load_for(held, type) > to.load_for(held, tightest)) tightest = type;
    }
    return tightest;
}

COPPICE_INLINE actor_status status_of(actor_cell& actor,
                                      std::span<const message_index> types) noexcept {
    control_lock held(actor.home, narrowly{});
    if (!held.reach(actor)) held.widen();
    const node_status& now = actor.status(held);
    const std::int64_t waiting = actor.box.load(held);
    return {.state = now.state(),
            .is_ending = !now.is_open || actor.ends_for_good(held),
            .is_full = waiting >= actor.box.limit &&
                       actor.load_for(held, tightest_of(held, actor, types)) >= actor.box.limit,
            .load = static_cast<std::size_t>(waiting) + (actor.is_handling(held) ? 1 : 0)};
}

COPPICE_INLINE errc wait_for_room(actor_cell& to, std::span<const message_index> types,
                                  ref<operation>& wait) {
    thread_context* const mine = buffering_thread(to);
    if (mine != nullptr && !looks_full(*mine, to, mine->out.size()) && !mine->should_yield())
        return success;
    control_lock held(to.home);
    if (!to.status(held).is_open) return errc::not_running;
    const actor_cell* const sender = caller(to.home).local_actor();
    const message_index tightest = tightest_of(held, to, types);
    if (!to.is_full(held, sender, tightest)) return success;
    backpressure& flow = to.cold(held).flow;
    ref<room_wait> line = make_ref<room_wait>(to, tightest, false);
    flow.join_line(held, *line);
    wait = std::move(line);
    if (sender != nullptr)
        attempt([&] { flow.press_supervisors(held, *sender, tightest, end_of_time); });
    return success;
}

}  // namespace coppice::detail
