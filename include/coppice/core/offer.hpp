// Sending: the quick way through a handler's outbox, and the general way under the lease.
#pragma once

#include <coppice/core/worker.hpp>

#include <stop_token>

namespace coppice::detail {

/// The calling thread's lane, if a send from it to `to` can go through its outbox.
inline lane* buffering_lane(const receiver& to) noexcept {
    lane* const mine = to.home.lane_of_this_thread();
    return mine != nullptr && mine->buffers(to.home) && to.takes_buffered() ? mine : nullptr;
}

/// The same, but null too where finding out takes a call, so that the quick way saves no registers.
inline lane* nearby_lane(const receiver& to) noexcept {
    return to.home.was_made_in_this_library() ? buffering_lane(to) : nullptr;
}

/// Estimates whether one more message would pass the limit of `to`, were all `buffered` for it.
inline bool looks_full(const receiver& to, std::uint32_t buffered) noexcept {
    return to.box.depth() + buffered >= to.limit;
}

[[gnu::noinline]] inline void flush(kernel& home) noexcept { const access held(home); }

/// No atomic read-modify-write, and no lease until the outbox is full.
inline void post(lane& mine, receiver& to, envelope& message) noexcept {
    const std::uint32_t earlier = mine.out.push(to, message);
    // If this send may earn a pause, the kernel must see it before the sender's next message.
    if (looks_full(to, earlier)) [[unlikely]]
        mine.set_yield(true);
    if (earlier + 1 == outbox::capacity) [[unlikely]]
        flush(mine.home);
}

/// The actor of `home` whose turn the calling thread is running, if any.
inline worker* calling_actor(const kernel& home) noexcept {
    const lane* const mine = home.lane_of_this_thread();
    return mine != nullptr && &mine->home == &home ? static_cast<worker*>(mine->actor) : nullptr;
}

/// A message that stays with its sender until it is accepted.
struct parcel {
    void* message;
    envelope& (*seal)(void* block, block_cache& cache, message_index index, void* message);
    std::size_t size;
    std::uint8_t size_class;
    message_index index;

    template <class Message>
    static parcel of(Message& message, message_index index) noexcept {
        using shape = layout<Message>;
        const auto seal = [](void* block, block_cache& cache, message_index at,
                             void* source) -> envelope& {
            return shape::seal(block, cache, at, std::move(*static_cast<Message*>(source)));
        };
        return {std::addressof(message), seal, shape::size, shape::size_class, index};
    }
};

struct terms {
    bool refuse_if_full = false;
    const std::stop_token* stop = nullptr;
    operation* ask = nullptr;
    duration timeout = forever;
};

/// One attempt to hand a parcel to a receiver, from any thread.
class offer {
public:
    offer(receiver& to, const parcel& what, const terms& how) noexcept
        : to_(to),
          what_(what),
          how_(how),
          lane_(to.home.lane_of_this_thread()),
          sender_(lane_ != nullptr ? static_cast<worker*>(lane_->actor) : nullptr),
          local_sender_(sender_ != nullptr && &sender_->home == &to.home ? sender_ : nullptr) {
        if (how.ask != nullptr) deadline_ = later(to.home.now(), how.timeout);
    }

    send_result make() {
        for (bool waited = false;; waited = true) {
            ref<room_wait> wait;
            bool accepted = false;
            {
                const access held(to_.home);
                if (const errc refusal = check(); refusal != success) return refusal;
                accepted = waited || !must_wait();
                if (accepted) accept();
                if (accepted && (waited || to_.box.depth() <= to_.limit || local_sender_))
                    return {};
                if (accepted && sender_ == nullptr) {
                    to_.note_overrun();
                    return {success, true};
                }
                if (accepted) {
                    if (!attempt([&] { wait = join_line(); })) return {};
                } else {
                    wait = join_line();
                }
            }
            if (accepted) return pause_abroad(*wait);
            if (const errc outcome = block(*wait); outcome != success) return outcome;
        }
    }

private:
    [[nodiscard]] errc check() const noexcept {
        if (!to_.open) return errc::not_running;
        if (to_.draining && (local_sender_ == nullptr || !local_sender_->draining)) {
            return errc::stopping;
        }
        if (to_.is_full() && (how_.refuse_if_full || to_.spec.rejects)) return errc::full;
        if (local_sender_ != nullptr && local_sender_->refuses_waits() &&
            (how_.ask != nullptr || (lane_->is_private && to_.is_full()))) {
            return errc::stopping;
        }
        return success;
    }

    [[nodiscard]] bool must_wait() const noexcept {
        // An ask is sent at once, unless its thread keeps asking with no regard for the answers.
        const std::int32_t slack = how_.ask != nullptr ? outbox::capacity : 0;
        if (to_.box.depth() - slack < to_.limit) return false;
        if (lane_ == nullptr) return !to_.home.host->is_driven_by_caller();
        const bool is_in_hook = lane_->activity.load(std::memory_order_relaxed) >= max_messages;
        return lane_->is_private && sender_ != nullptr && sender_ != &to_ && !is_in_hook;
    }

    void accept() {
        kernel& home = to_.home;
        if (how_.ask != nullptr && local_sender_ != nullptr) local_sender_->extra();
        void* block = home.blocks.take(what_.size_class);
        if (block == nullptr) {
            home.depot.restock(home.blocks, what_.size_class);
            block = home.blocks.take(what_.size_class);
        }
        if (block == nullptr) block = allocate_block(what_.size_class, what_.size);
        envelope& message = what_.seal(block, home.blocks, what_.index, what_.message);
        if (operation* const ask = how_.ask) {
            message.kind = mail::ask;
            message.attachment = ask;
            ask->retain();
            ask->hold();
            home.timers.arm(*ask, deadline_);
            if (local_sender_ != nullptr) local_sender_->own(*ask);
        }
        to_.deliver(message, local_sender_);
    }

    [[gnu::noinline]] ref<room_wait> join_line() {
        to_.extra();
        ref<room_wait> wait = make_ref<room_wait>(to_, deadline_);
        wait->begin();
        wait->is_pause = sender_ != nullptr;
        if (local_sender_ != nullptr) local_sender_->wait_on(*wait);
        return wait;
    }

    /// An actor of another kernel is paused on a stand-in there.
    [[gnu::noinline]] send_result pause_abroad(operation& wait) noexcept {
        attempt([&] {
            const ref<operation> stand_in = make_ref<valued<void>>(*sender_, need::nothing);
            {
                const access held(sender_->home);
                pause(*sender_, *stand_in);
            }
            lane_->set_yield(true);
            follow(*stand_in, wait);
        });
        return {};
    }

    [[gnu::noinline]] errc block(operation& wait) {
        const auto end_wait = [&wait]() noexcept {
            const access held(wait.home());
            wait.complete(errc::stopping);
        };
        const rollback leave_line(end_wait);
        const std::stop_callback on_request(how_.stop != nullptr ? *how_.stop : std::stop_token{},
                                            end_wait);
        const std::stop_callback on_stop(
            sender_ != local_sender_ ? sender_->stop_token() : std::stop_token{}, end_wait);
        block_on(wait);
        return wait.status;
    }

    receiver& to_;
    const parcel& what_;
    const terms& how_;
    lane* lane_;
    worker* sender_;        // Of any kernel.
    worker* local_sender_;  // The same, if it is of the receiver's.
    time_point deadline_ = end_of_time;
};

[[gnu::noinline, gnu::flatten]] inline send_result make_offer(receiver& to, const parcel& what,
                                                              const terms& how) {
    return offer(to, what, how).make();
}

/// Leaves in `wait` what completes when `to` has room, unless the outcome can be returned now.
inline errc wait_for_room(receiver& to, ref<operation>& wait) {
    const lane* const mine = buffering_lane(to);
    if (mine != nullptr && !looks_full(to, mine->out.size()) && !mine->should_yield())
        return success;
    const access held(to.home);
    if (!to.open) return errc::not_running;
    if (!to.is_full()) return success;
    to.extra();
    ref<room_wait> line = make_ref<room_wait>(to);
    line->begin();
    wait = std::move(line);
    return success;
}

}  // namespace coppice::detail
