// An operation that someone answers: an ask, or a wait for a callback.
#pragma once

#include <coppice/detail/actor/actor_cell.hpp>

#include <atomic>

namespace coppice::detail {

inline constexpr duration long_timeout = std::chrono::seconds{1};

/// As a deadline: it is counted from when someone first needs it, which is within a tick.
inline constexpr time_point unfixed = time_point::min();

/// A pool's worker reads no clock for a long timeout.
inline time_point deadline_after(const kernel& home, duration timeout) noexcept {
    if (timeout == forever) return end_of_time;
    const thread_context* const mine = home.this_thread();
    const bool is_put_off = timeout >= long_timeout && mine != nullptr &&
                            mine->role == thread_role::pooled && &mine->home == &home.routing();
    return is_put_off ? unfixed : later(home.now(), timeout);
}

/// How a message stands to the others in its mailbox.
enum class priority : std::uint8_t {
    ordinary,
    urgent,
    flush,  ///< It is an ask with no handler, which keeps its order and takes no room.
};

class request : public operation {
public:
    /// With `need::reply` it is an ask of `actor`. With `need::nothing` it is a wait of `actor`,
    /// and no handler is called for it.
    request(actor_cell& actor, need what, duration timeout) noexcept
        : operation(actor, what), timeout_(timeout), has_handler_returned_(what != need::reply) {
        is_open_ended = timeout == forever;
    }

    /// Takes over `message`, while only its maker knows of it.
    void enclose(envelope& message, time_point deadline) noexcept {
        message.kind = place_.kind = mail::ask;
        message.attachment = place_.attachment = this;
        place_.index = message.index;
        message_.store(&message, std::memory_order_relaxed);
        deadline_ = deadline;
        retain_unshared(1);
        hold_unshared();
    }

    /// Puts the place that stands for its message in its subject's mailbox. The two are apart so
    /// that an ask that ends early can give up its message, wherever its place is. `asker`, if any,
    /// is in mid-turn and has its cold state.
    void deliver(shard_lock& held, actor_cell* asker, priority rank = priority::ordinary) noexcept;

    /// Its handler has returned its value, on the calling thread. If the answer can go through the
    /// outbox, this returns what is to stand for it there, which takes over the message's
    /// reference.
    [[nodiscard]] envelope* answer_for_outbox() noexcept;

    /// Yields the message once, with the reference that its place had. Otherwise it has been
    /// withdrawn. Acquire-release: its turn's thread and the lock's holder may both try.
    [[nodiscard]] envelope* claim() noexcept {
        return message_.exchange(nullptr, std::memory_order_acq_rel);
    }

    /// Relaxed: only the lock's holder asks, and `claim` decides wherever a turn could race with
    /// it.
    [[nodiscard]] bool is_claimed() const noexcept {
        return message_.load(std::memory_order_relaxed) == nullptr;
    }

    [[nodiscard]] time_point deadline(shard_lock& /*held*/) noexcept {
        if (deadline_ == unfixed) deadline_ = later(home().now(), timeout_);
        return deadline_;
    }
    void arm(shard_lock& held) noexcept { expire_at(held, deadline(held), errc::timeout); }

    [[nodiscard]] message_index message_type() const noexcept { return place_.index; }

    /// Its subject has taken it, and is not idle until it is answered, if it has a deadline.
    void owe(shard_lock& held) noexcept;

    /// A `reply_to` has been made, so the answer may come from anywhere. Relaxed: the handler's
    /// thread takes the lock before anything depends on it.
    void defer() noexcept { is_deferred_.store(true, std::memory_order_relaxed); }

    /// `asker`, whose cold state exists, has made it in its own turn.
    void set_asker(shard_lock& held, actor_cell& asker, bool is_refused) noexcept;

    [[nodiscard]] bool is_asked_by(const shard_lock& /*held*/,
                                   const actor_cell& actor) const noexcept {
        return asker_ == &actor;
    }

    /// As a flush it waits for deferred mail of this type only, or with the count of types for all.
    /// Its place lies in no block, so it keeps that where a size class would be.
    void set_flushed_type(message_index type) noexcept { place_.size_class = type; }

    /// The ask that it relays, or else itself. The value is stored there.
    [[nodiscard]] request& origin() noexcept { return origin_ ? *origin_ : *this; }
    [[nodiscard]] bool is_relay() const noexcept { return static_cast<bool>(origin_); }
    [[nodiscard]] bool is_passed_on(const shard_lock& /*held*/) const noexcept {
        return is_passed_on_;
    }
    [[nodiscard]] duration timeout() const noexcept { return timeout_; }

    // These take the lock themselves. The bodies of the first three are in relay.ipp.

    /// An ask of `to` that has the same deadline and asker. Null if nobody waits any more.
    [[nodiscard]] ref<request> make_relay(actor_cell& to);

    /// `relay` has been accepted, so its own subject has no more part in the outcome.
    void hand_over(request& relay) noexcept;

    void fail(errc code, std::string_view why = {}) noexcept;

    /// Its turn has come in an overloaded actor. It fails now if it could not be answered in time.
    void go_through_triage() noexcept;

    /// Its value has been stored.
    void answer() noexcept;

    /// Its `reply_to` has been dropped unanswered.
    void drop_reply() noexcept;

    /// Its handler has ended, on the calling thread.
    void handler_returned() noexcept;

    [[nodiscard]] COPPICE_INLINE edge_kind as_edge(const shard_lock& held) const noexcept override;

    [[nodiscard]] node& awaited(const shard_lock& /*held*/) const noexcept override {
        return relay_ != nullptr ? *relay_->subject : *subject;
    }

    COPPICE_INLINE void look_in(control_lock& held) noexcept override;

    /// Whether a narrow hold will do to complete it. It tries to reach the actors concerned.
    [[nodiscard]] bool can_end_nearby(shard_lock& held) const noexcept;

    /// The same, with no further lock, and only if its asker's await keeps it alive.
    [[nodiscard]] bool can_be_answered_here(shard_lock& held) const noexcept {
        return held.covers(actor_cell::of(*subject)) && held.covers(*asker_) &&
               can_end_nearby(held) && waiter(held) != nullptr;
    }

    /// Whether the calling thread's shard is its asker's, as far as can be told with no lock.
    [[nodiscard]] bool is_asked_nearby(const thread_context& on) const noexcept {
        return !on.is_far[asker_route_];
    }

private:
    void review_overload(control_lock& held) noexcept;
    void end_relay(shard_lock& held) noexcept;
    void withdraw(shard_lock& held) noexcept;
    COPPICE_INLINE void completed(shard_lock& held) noexcept override;

    [[nodiscard]] bool is_deferred() const noexcept {
        return is_deferred_.load(std::memory_order_relaxed);
    }

    envelope place_;
    std::atomic<envelope*> message_{nullptr};
    const duration timeout_;
    time_point deadline_;
    std::uint32_t disposals_ = 0;  // Its subject had had so many when it came.
    actor_cell* asker_ = nullptr;  // It ends the request before it is itself reaped.
    ref<request> origin_;
    request* relay_ = nullptr;  // It is pending, and of the same runtime.
    std::uint32_t hops_ = 0;    // How often it has been passed on, to become this relay.
    std::uint8_t asker_route_ = 0;
    bool is_passed_on_ = false;
    std::atomic<bool> is_deferred_{false};
    bool has_handler_returned_;
    bool is_delivered_ = false;
    bool is_reply_dropped_ = false;
    bool is_owed_ = false;  // Its subject has taken it, and put off the answer.
};

/// Arms a slice of them. Returns whether none is left.
inline bool arm_young_asks(shard_lock& held, shard& of) noexcept {
    while (!of.young_asks.empty() && held.spend())
        downcast<request>(*of.young_asks.pop_front()).arm(held);
    return of.young_asks.empty();
}

/// Whether `place` is neither a notice's, nor that of an ask that has been withdrawn.
inline bool holds_message(const envelope& place) noexcept {
    if (place.kind == mail::ask) return !downcast<request>(*place.attachment).is_claimed();
    return place.kind != mail::notice;
}

}  // namespace coppice::detail
