// The general way to send: it may refuse a message, make its thread wait, or pause its sender.
#pragma once

#include <coppice/detail/actor/sending.hpp>
#include <coppice/detail/actor/services.hpp>

namespace coppice::detail {

[[gnu::noinline]] COPPICE_INLINE void* take_block(kernel& home, thread_context& mine,
                                                  std::uint8_t size_class, std::size_t size) {
    if (void* const block = mine.blocks.take(size_class)) return block;
    if (home.routing().may_have_blocks(size_class)) {
        control_lock(home).depot().restock(mine.blocks, size_class);
        if (void* const block = mine.blocks.take(size_class)) return block;
    }
    return allocate_block(size_class, size);
}

[[gnu::noinline]] COPPICE_INLINE void flush_outbox(kernel& home) noexcept {
    const control_lock held(home);
}

COPPICE_INLINE actor_cell* calling_actor(const kernel& home) noexcept {
    const thread_context* const mine = home.this_thread();
    if (mine == nullptr || mine->actor == nullptr || &mine->home != &home.routing()) return nullptr;
    return &actor_cell::of(*mine->actor);
}

/// One attempt to hand a parcel to an actor.
class offer {
public:
    offer(actor_cell& to, const parcel& what, const terms& how) noexcept
        : to_(to), what_(what), how_(how), thread_(to.home.this_thread()) {
        if (thread_ != nullptr && thread_->actor != nullptr)
            sender_ = &actor_cell::of(*thread_->actor);
        if (sender_ != nullptr && &sender_->home == &to.home) local_sender_ = sender_;
        if (how.ask != nullptr) deadline_ = later(to.home.now(), how.timeout);
    }

    send_result make() {
        for (bool has_waited = false;; has_waited = true) {
            ref<room_wait> wait;
            bool is_accepted = false;
            {
                control_lock held(to_.home);
                if (const errc refusal = check(held); refusal != success) return refusal;
                is_accepted = has_waited || !must_wait(held);
                if (!is_accepted) {
                    wait = join_line(held);
                } else {
                    accept(held);
                    if (has_waited || to_.box.depth() <= to_.box.limit || local_sender_ != nullptr)
                        return {};
                    if (sender_ == nullptr) {
                        backpressure::note_overrun(held, to_);
                        return {success, true};
                    }
                    if (!attempt([&] { wait = join_line(held); })) return {};
                }
            }
            if (is_accepted) return pause_abroad(*wait);
            if (const errc outcome = block(*wait); outcome != success) return outcome;
        }
    }

private:
    [[nodiscard]] errc check(const shard_lock& held) const noexcept {
        const node_status& theirs = to_.status(held);
        if (!theirs.is_open) return errc::not_running;
        if (theirs.drain == drain_stage::sealed &&
            (local_sender_ == nullptr || local_sender_->status(held).drain == drain_stage::none)) {
            return errc::stopping;
        }
        const bool is_full = to_.box.load(held) >= to_.box.limit;
        if (is_full && (how_.refuse_if_full || to_.spec.rejects)) return errc::full;
        if (local_sender_ != nullptr && local_sender_->refuses_waits(held) &&
            (how_.ask != nullptr || (is_full && thread_->role == thread_role::dedicated))) {
            return errc::stopping;
        }
        return success;
    }

    [[nodiscard]] bool must_wait(const shard_lock& held) const noexcept {
        // An ask is sent at once, unless its thread keeps asking with no regard for the answers.
        const std::int32_t slack = how_.ask != nullptr ? outbox::capacity : 0;
        if (to_.box.load(held) - slack < to_.box.limit) return false;
        if (thread_ == nullptr) return !to_.home.host().is_driven_by_caller(held);
        return thread_->role == thread_role::dedicated && sender_ != nullptr && sender_ != &to_ &&
               sender_->active().activity() < max_messages;
    }

    void accept(control_lock& held) {
        if (how_.ask != nullptr && local_sender_ != nullptr) local_sender_->cold(held);
        void* block = held.blocks().take(what_.size_class);
        if (block == nullptr) {
            held.depot().restock(held.blocks(), what_.size_class);
            block = held.blocks().take(what_.size_class);
        }
        envelope& message = what_.is_plain ? seal(block) : seal_unlocked(held, block);
        if (request* const ask = how_.ask) {
            message.kind = mail::ask;
            message.attachment = ask;
            ask->retain();
            ask->expire_at(held, deadline_, errc::timeout);
            if (local_sender_ != nullptr) ask->set_asker(held, *local_sender_);
        }
        to_.deliver(held, message, local_sender_);
    }

    /// Allocates `block` if it is null.
    envelope& seal(void*& block) const {
        if (block == nullptr) block = allocate_block(what_.size_class, what_.size);
        return what_.seal(block, what_.index, what_.message);
    }

    /// The message's move is users' code, so a place is reserved for it and the lock let go.
    [[gnu::noinline]] envelope& seal_unlocked(control_lock& held, void* block) {
        to_.box.reserve(held);
        if (to_.status(held).drain == drain_stage::sealed) to_.mail_changed(held);
        rollback give_up([&] {
            if (block != nullptr) held.blocks().give(block, what_.size_class);
            to_.box.unreserve(held);
            to_.mail_changed(held);
            if (actor_cold* const cold = to_.cold_if_any(held)) cold->flow.release_senders(held);
        });
        envelope* sealed = nullptr;
        {
            const unlocked meanwhile(held);
            sealed = &seal(block);
        }
        give_up.dismiss();
        to_.box.unreserve(held);
        return *sealed;
    }

    [[gnu::noinline, gnu::cold]] ref<room_wait> join_line(control_lock& held) {
        backpressure& flow = to_.cold(held).flow;
        ref<room_wait> wait = make_ref<room_wait>(to_, sender_ != nullptr, deadline_);
        flow.join_line(held, *wait);
        if (local_sender_ != nullptr) local_sender_->wait_on(held, *wait);
        return wait;
    }

    /// An actor of another runtime is paused on a stand-in there.
    [[gnu::noinline, gnu::cold]] send_result pause_abroad(operation& wait) noexcept {
        attempt([&] {
            const ref<operation> stand_in = make_ref<valued<void>>(*sender_, need::nothing);
            {
                control_lock held(sender_->home);
                sender_->cold(held).flow.pause_until(held, *stand_in);
            }
            stand_in->tie_to(wait);
        });
        return {};
    }

    [[gnu::noinline, gnu::cold]] errc block(operation& wait) {
        const auto end_wait = [&wait]() noexcept {
            control_lock held(wait.home());
            wait.complete(held, errc::stopping);
        };
        const rollback leave_line(end_wait);
        const std::stop_callback on_request(how_.stop != nullptr ? *how_.stop : std::stop_token{},
                                            end_wait);
        const std::stop_callback on_stop(
            sender_ != local_sender_ ? stop_token_of(*sender_) : std::stop_token{}, end_wait);
        wait.block_until_done();
        return wait.status();
    }

    actor_cell& to_;
    const parcel& what_;
    const terms& how_;
    thread_context* thread_;
    actor_cell* sender_ = nullptr;        // It may be of any runtime.
    actor_cell* local_sender_ = nullptr;  // This is the same, if it is of the receiver's.
    time_point deadline_ = end_of_time;
};

[[gnu::noinline, gnu::flatten]] COPPICE_INLINE send_result make_offer(actor_cell& to,
                                                                      const parcel& what,
                                                                      const terms& how) {
    return offer(to, what, how).make();
}

COPPICE_INLINE errc wait_for_room(actor_cell& to, ref<operation>& wait) {
    const thread_context* const mine = buffering_thread(to);
    if (mine != nullptr && !looks_full(to, mine->out.size()) && !mine->should_yield())
        return success;
    control_lock held(to.home);
    if (!to.status(held).is_open) return errc::not_running;
    if (to.box.load(held) < to.box.limit) return success;
    backpressure& flow = to.cold(held).flow;
    ref<room_wait> line = make_ref<room_wait>(to, false);
    flow.join_line(held, *line);
    wait = std::move(line);
    return success;
}

}  // namespace coppice::detail
