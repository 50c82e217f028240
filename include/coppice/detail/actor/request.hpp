// An operation that someone answers: an ask, or a wait for a callback.
#pragma once

#include <coppice/detail/actor/actor_cell.hpp>

#include <atomic>

namespace coppice::detail {

class request : public operation {
public:
    /// With `need::reply` it is an ask of `actor`. With `need::nothing` it is a wait of `actor`,
    /// and no handler is called for it.
    request(actor_cell& actor, need what, duration timeout) noexcept
        : operation(actor, what), timeout_(timeout), has_handler_returned_(what != need::reply) {
        is_open_ended = timeout == forever;
    }

    /// Makes an ask of `actor`. A thread of a runtime finds the memory in its cache of blocks.
    template <class Ask>
    static ref<Ask> make_ask(actor_cell& actor, duration timeout) {
        constexpr std::uint8_t size_class = size_class_of(sizeof(Ask), alignof(Ask));
        thread_context* const mine = size_class != uncached ? actor.home.this_thread() : nullptr;
        if (mine == nullptr) return make_ref<Ask>(actor, need::reply, timeout);
        void* block = mine->blocks.take_loose(size_class);
        if (block == nullptr)
            block =
                actor.vtable.sends->take_block(actor.home, mine->blocks, size_class, sizeof(Ask));
        Ask* const made = ::new (block) Ask(actor, need::reply, timeout);
        made->size_class_ = size_class;
        return ref<Ask>::adopt(made);
    }

    COPPICE_INLINE void destroy() noexcept final;

    /// Takes over `message`, and returns the place that stands for it in the mailbox. The two are
    /// apart so that an ask that ends early can give up its message, wherever its place is.
    envelope& enclose(shard_lock& held, envelope& message, time_point deadline) noexcept;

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

    [[nodiscard]] message_index message_type() const noexcept { return place_.index; }

    /// Its subject has taken it, and is not idle until it is answered, if it has a deadline.
    void owe(shard_lock& held) noexcept;

    /// A `reply_to` has been made, so the answer may come from anywhere. Relaxed: the handler's
    /// thread takes the lock before anything depends on it.
    void defer() noexcept { is_deferred_.store(true, std::memory_order_relaxed); }

    /// `asker`, whose cold state exists, has made it in its own turn.
    void set_asker(shard_lock& held, actor_cell& asker) noexcept;

    [[nodiscard]] bool is_asked_by(const shard_lock& /*held*/,
                                   const actor_cell& actor) const noexcept {
        return asker_ == &actor;
    }

    // These take the lock themselves.

    /// Its turn has come in an overloaded actor. It fails now if it could not be answered in time.
    void go_through_triage() noexcept;

    /// Its value has been stored.
    void answer() noexcept;

    /// Its `reply_to` has been dropped unanswered.
    void drop_reply() noexcept;

    /// Its handler has ended, on the calling thread.
    void handler_returned() noexcept;

    [[nodiscard]] COPPICE_INLINE edge_kind as_edge(const shard_lock& held) const noexcept override;

    COPPICE_INLINE void look_in(control_lock& held) noexcept override;

private:
    /// Whether a narrow hold will do to complete it. It tries to reach the actors concerned.
    [[nodiscard]] bool can_end_nearby(shard_lock& held) const noexcept;

    void review_overload(control_lock& held) noexcept;
    void withdraw(shard_lock& held) noexcept;
    COPPICE_INLINE void completed(shard_lock& held) noexcept override;

    [[nodiscard]] bool is_deferred() const noexcept {
        return is_deferred_.load(std::memory_order_relaxed);
    }

    envelope place_;
    std::atomic<envelope*> message_{nullptr};
    const duration timeout_;
    std::uint32_t disposals_ = 0;         // Its subject had had so many when it came.
    actor_cell* asker_ = nullptr;         // It ends the request before it is itself reaped.
    std::uint8_t size_class_ = uncached;  // Otherwise it lies in a block.
    std::atomic<bool> is_deferred_{false};
    bool has_handler_returned_;
    bool is_reply_dropped_ = false;
    bool is_owed_ = false;  // Its subject has taken it, and put off the answer.
};

}  // namespace coppice::detail
