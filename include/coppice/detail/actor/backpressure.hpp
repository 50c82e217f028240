// Who waits for room in an actor's mailbox, and on whose mailboxes the actor itself is paused.
#pragma once

#include <coppice/detail/control/chore.hpp>
#include <coppice/detail/control/operation.hpp>
#include <coppice/detail/shard/envelope.hpp>

#include <cstdint>

namespace coppice::detail {

class actor_cell;

/// It lasts until the last message that the mailbox had is in the first half of its limit.
class room_wait final : public operation {
public:
    /// A wait that sees no progress for this long is reported.
    static constexpr duration patience = std::chrono::seconds{5};

    /// With `is_pause` it holds back an actor, and may be released early to break a cycle.
    room_wait(actor_cell& full, message_index for_type, bool is_pause,
              time_point give_up_at = end_of_time) noexcept;

    [[nodiscard]] COPPICE_INLINE edge_kind as_edge(const shard_lock& held) const noexcept override;
    COPPICE_INLINE void break_off(control_lock& held, std::string_view chain) override;
    COPPICE_INLINE void look_in(control_lock& held) noexcept override;
    COPPICE_INLINE void expire(shard_lock& held) noexcept override;

    const message_index type;  ///< It wants room for a message of this type.

private:
    friend class backpressure;

    [[nodiscard]] actor_cell& receiver() const noexcept;

    /// How many more messages must be taken before it is over.
    [[nodiscard]] std::int64_t ahead(const shard_lock& held) const noexcept;

    /// It is now behind the message that has the number `last`.
    void take_place(const shard_lock& held, std::int64_t last) noexcept;

    void wait_for_progress(shard_lock& held) noexcept;
    void arm(shard_lock& held) noexcept;
    COPPICE_INLINE void completed(shard_lock& held) noexcept override;

    const bool is_pause_;
    bool is_sorted_ =
        false;  // It is in a line of the receiver's sorter, which says when it is over.
    time_point give_up_at_;
    time_point next_look_{};
    std::int64_t last_message_ = 0;
    std::int64_t taken_at_first_ = 0;
    std::int64_t withdrawn_at_first_ = 0;
    std::int64_t taken_before_ = 0;
};

/// Its actor's lock guards it. As a chore, it releases a line that is longer than a slice, and has
/// a reference to its actor meanwhile.
class backpressure final : public chore {
public:
    explicit backpressure(actor_cell& of) noexcept : owner_(of) {}

    /// A mailbox that a cycle has grown this far past its limit crashes its actor.
    static constexpr std::int64_t ceiling = std::int64_t{1} << 20U;

    /// `sender`, which is in mid-turn, has sent `message` past the limit of `full`.
    static void press_back(shard_lock& held, actor_cell& full, actor_cell& sender,
                           const envelope& message) noexcept;

    /// Reports a depth that has doubled where nothing holds the senders back.
    static void note_overrun(shard_lock& held, actor_cell& full) noexcept;

    /// Whether nobody waits for its actor's mailbox, and its actor waits for none.
    [[nodiscard]] bool is_quiet(const shard_lock& /*held*/) const noexcept {
        return line_length_ == 0 && pauses_.empty() && !has_overfilled_itself_;
    }

    /// Whether `release_senders` and `end_turn` would have nothing to do.
    [[nodiscard]] bool is_at_ease(const shard_lock& /*held*/) const noexcept {
        return line_length_ == 0 && (reported_depth_ | depth_at_release_) == 0 &&
               !has_overfilled_itself_;
    }

    // As a receiver.

    [[nodiscard]] bool has_line(const shard_lock& /*held*/) const noexcept {
        return line_length_ > 0;
    }

    void join_line(shard_lock& held, room_wait& wait) noexcept;

    /// `sender` has joined its line, to wait until `give_up_at` at most.
    void press_supervisors(shard_lock& held, const node& sender, message_index type,
                           time_point give_up_at);

    /// Releases those for whom there is room once `about_to_take` more messages are out. Returns
    /// how many must be taken before the next one is due.
    std::int64_t release_senders(shard_lock& held, std::int64_t about_to_take = 0) noexcept;

    /// The same, in a chore of this hold.
    void release_later(shard_lock& held) noexcept;

    COPPICE_INLINE void run(control_lock& held) noexcept override;

    /// An ask has left the mailbox without being taken.
    void count_withdrawal(shard_lock& /*held*/) noexcept { ++withdrawn_; }
    [[nodiscard]] std::int64_t withdrawn(const shard_lock& /*held*/) const noexcept {
        return withdrawn_;
    }

    /// A sender has been let go to break a cycle, which `chain` names if it spans runtimes.
    void count_release(control_lock& held, std::string_view chain) noexcept;

    /// Its turn is ending. If it has overfilled its own mailbox, that counts as a release.
    void end_turn(control_lock& held) noexcept;

    /// How far cycles have grown the mailbox past its limit. Its largest burst is not counted.
    [[nodiscard]] std::int64_t growth(const shard_lock& held) const noexcept;

    // As a sender.

    /// Holds back its next message until `room` completes. It is in mid-turn.
    void pause_until(shard_lock& held, operation& room) noexcept;

    /// It changes whenever its actor sends past a limit.
    [[nodiscard]] std::uint16_t presses(const shard_lock& /*held*/) const noexcept {
        return presses_;
    }

    /// It has left its tree, so its supervisor is paused in its place.
    void bequeath(control_lock& held) noexcept;

    [[nodiscard]] const list<operation, owner_tag>& pauses(
        const shard_lock& /*held*/) const noexcept {
        return pauses_;
    }

private:
    friend room_wait;

    static void begin_pause(shard_lock& held, actor_cell& full, actor_cell& sender,
                            const envelope& message) noexcept;
    [[nodiscard]] bool release_sorted(shard_lock& held) noexcept;
    [[nodiscard]] bool extend_sorted(shard_lock& held, const actor_cell& full,
                                     const envelope& message) noexcept;
    void postpone_release(shard_lock& held) noexcept;
    [[nodiscard]] room_wait* pause_of(const shard_lock& held,
                                      const backpressure& sender) const noexcept;

    actor_cell& owner_;
    list<operation, subject_tag> line_;
    list<operation, owner_tag> pauses_;
    std::int64_t reported_depth_ = 0;
    std::int64_t withdrawn_ = 0;
    std::int64_t depth_at_release_ = 0;
    std::int64_t largest_burst_ = 0;  // It is the most that has come between two releases.
    std::uint32_t line_length_ = 0;
    std::uint16_t presses_ = 0;
    bool has_overfilled_itself_ = false;
};

}  // namespace coppice::detail
