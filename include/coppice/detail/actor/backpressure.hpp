// Who waits for room in an actor's mailbox, and on whose mailboxes the actor itself is paused.
#pragma once

#include <coppice/detail/control/chore.hpp>
#include <coppice/detail/control/operation.hpp>

#include <cstdint>

namespace coppice::detail {

class actor_cell;

/// It lasts until the last message that the mailbox had is in the first half of its limit.
class room_wait final : public operation {
public:
    /// A wait that sees no progress for this long is reported.
    static constexpr duration patience = std::chrono::seconds{5};

    /// With `is_pause` it holds back an actor, and may be released early to break a cycle.
    room_wait(actor_cell& full, bool is_pause, time_point give_up_at = end_of_time) noexcept;

    [[nodiscard]] COPPICE_INLINE edge_kind as_edge(const shard_lock& held) const noexcept override;
    COPPICE_INLINE void break_off(control_lock& held) override;
    COPPICE_INLINE void expire(shard_lock& held) noexcept override;

private:
    friend class backpressure;

    [[nodiscard]] actor_cell& receiver() const noexcept;

    /// How many more messages must be taken before it is over.
    [[nodiscard]] std::int64_t ahead(const shard_lock& held) const noexcept;

    void wait_for_progress(shard_lock& held) noexcept;

    const bool is_pause_;
    const time_point give_up_at_;
    std::int64_t last_message_ = 0;
    std::int64_t taken_before_ = 0;
};

/// Its actor's lock guards it. As a chore, it releases a line that is longer than a slice, and has
/// a reference to its actor meanwhile.
class backpressure final : public chore {
public:
    explicit backpressure(actor_cell& of) noexcept : owner_(of) {}

    /// `sender`, which is in mid-turn, has sent past the limit of `full`.
    static void press_back(shard_lock& held, actor_cell& full, actor_cell& sender) noexcept;

    /// Reports a depth that has doubled where nothing holds the senders back.
    static void note_overrun(shard_lock& held, actor_cell& full) noexcept;

    // As a receiver.

    void join_line(shard_lock& held, room_wait& wait) noexcept;

    /// Releases those for whom there is room once `about_to_take` more messages are out. Returns
    /// how many must be taken before the next one is due.
    std::int64_t release_senders(shard_lock& held, std::int64_t about_to_take = 0) noexcept;

    COPPICE_INLINE void run(control_lock& held) noexcept override;

    // As a sender.

    /// Holds back its next message until `room` completes. It is in mid-turn.
    void pause_until(shard_lock& held, operation& room) noexcept;

    void end_pauses(shard_lock& held) noexcept;

    [[nodiscard]] const list<operation, owner_tag>& pauses(
        const shard_lock& /*held*/) const noexcept {
        return pauses_;
    }

private:
    static void begin_pause(shard_lock& held, actor_cell& full, actor_cell& sender) noexcept;
    [[nodiscard]] room_wait* pause_of(const shard_lock& held,
                                      const backpressure& sender) const noexcept;

    actor_cell& owner_;
    list<operation, subject_tag> line_;
    list<operation, owner_tag> pauses_;
    std::int64_t reported_depth_ = 0;
};

}  // namespace coppice::detail
