// A message that an actor has arranged for itself: a tick, a monitor's news, a piped result.
#pragma once

#include <coppice/detail/actor/actor_cell.hpp>

#include <atomic>

namespace coppice::detail {

/// When it is due it puts a letter in its actor's mailbox, outside the limit. The message itself is
/// made when that letter comes up, in the actor's own turn, since making it runs users' code.
///
/// Its actor keeps it. All its members but `cancel` and `came` are for that actor's turn.
class notice : public proxy {
public:
    /// The first makes no message of the actor's own, and the second one of this type.
    explicit notice(actor_cell& owner) noexcept : notice(owner, owner.vtable.message_count) {}
    notice(actor_cell& owner, message_index type) noexcept
        : proxy(owner, need::notice), owner_(owner), generation_(owner.generation()), type_(type) {}

    /// It comes after `delay`, and then every `period` unless that is zero.
    void begin_timer(worker* me, duration delay, duration period);

    /// It comes when `source` has completed, or at once if that is null. A drain waits for a source
    /// that has a deadline, and with `is_for_task` for room too.
    void begin_pipe(worker* me, operation* source, bool is_for_task = false);

    /// It also drops the caller's reference.
    COPPICE_INLINE virtual void cancel() noexcept;

    /// It has completed, and its actor's lock is held too.
    void came(todo& after) noexcept;

    /// Its letter has come up. Returns whether the message is still wanted.
    [[nodiscard]] bool claim(worker& me, bool is_stale) noexcept;

    /// Its letter is thrown away.
    void drop_letter(worker* me) noexcept;

    /// Returns false if no handler is to be called.
    virtual bool make_message(worker& me, letter& into) = 0;

protected:
    [[nodiscard]] message_index type() const noexcept { return type_; }

private:
    COPPICE_INLINE void expire(worker* me) noexcept final;

    [[nodiscard]] bool count_begun();
    void count_taken() const noexcept;
    void post(todo& after) noexcept;
    void arm_next_tick(todo& after) noexcept;

    actor_cell& owner_;  // It may be gone once this is done.
    duration period_{};
    time_point last_due_{};
    const std::uint32_t generation_;
    const message_index type_;
    std::atomic<bool> is_cancelled_{
        false};  // Relaxed: it matters only to the canceller's own turn.
};

}  // namespace coppice::detail
