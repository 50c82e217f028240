// A message that an actor has arranged for itself: a tick, a monitor's news, a piped result.
#pragma once

#include <coppice/detail/actor/actor_cell.hpp>

namespace coppice::detail {

/// On completion it takes a place in its subject's mailbox, outside the limit. The message itself
/// is made when that place comes up, in the actor's own turn, since making it runs users' code.
///
/// Its members take the lock themselves, and all but `cancel` are for the actor's own turn.
class notice : public operation, public chore {
public:
    /// The first makes no message of the actor's own, and the second one of this type.
    explicit notice(actor_cell& owner) noexcept : notice(owner, owner.vtable.message_count) {}
    notice(actor_cell& owner, message_index type) noexcept;

    /// It comes after `delay`, and then every `period` unless that is zero.
    void begin_timer(duration delay, duration period);

    /// It comes when `source` has completed, or at once if that is null. A drain waits for a source
    /// that has a deadline, and with `is_for_task` for room too.
    void begin_pipe(operation* source, bool is_for_task = false);

    COPPICE_INLINE virtual void cancel() noexcept;

    /// Its place has come up. Returns whether the message is still wanted.
    [[nodiscard]] bool claim() noexcept;

    /// Null if no handler is to be called.
    virtual envelope* make_message() = 0;

protected:
    [[nodiscard]] actor_cell& owner() const noexcept { return actor_cell::of(*subject); }
    [[nodiscard]] message_index type() const noexcept { return place_.index; }

private:
    COPPICE_INLINE void expire(shard_lock& held) noexcept final;
    COPPICE_INLINE void completed(shard_lock& held) noexcept final;
    COPPICE_INLINE void run(control_lock& held) noexcept final;
    void count_begun(shard_lock& held);
    void arm_next_tick(shard_lock& held) noexcept;
    void post(shard_lock& held) noexcept;

    envelope place_;
    duration period_{};
    bool is_under_way_ = false;  // A drain waits for it.
    bool is_queued_ = false;
    bool is_cancelled_ = false;
};

/// Has `on_drain` called behind the mail that has come so far.
void queue_drain_hook(shard_lock& held, actor_cell& actor) noexcept;

}  // namespace coppice::detail
