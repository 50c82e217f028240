// What an actor has to know once it has overfilled a mailbox, or has more tasks than may run.
#pragma once

#include <coppice/detail/mailbox/letter.hpp>
#include <coppice/detail/node/leave_pace.hpp>

#include <array>
#include <atomic>
#include <cstdint>

namespace coppice::detail {

class type_set {
public:
    void add(message_index type) noexcept { words_[type / 64U] |= std::uint64_t{1} << type % 64U; }
    [[nodiscard]] bool has(message_index type) const noexcept {
        return (words_[type / 64U] >> type % 64U & 1U) != 0;
    }
    [[nodiscard]] friend type_set operator|(type_set one, const type_set& other) noexcept {
        for (std::size_t at = 0; at < one.words_.size(); ++at) one.words_[at] |= other.words_[at];
        return one;
    }

private:
    std::array<std::uint64_t, 4> words_{};
};

/// It lasts from an actor's first pause until it has none.
struct spell_of_pauses {
    type_set pressing;  ///< The handlers of these types have sent past a limit.

    /// It has had leave because of a cycle. Such leave has no bound, so it passes the pressure on
    /// to all its senders. Otherwise that is only to those of the types that press.
    bool holds_all = false;

    bool holds_urgent_mail = false;  ///< The callback of an urgent handler has pressed.
    bool is_doubted = false;
    bool is_all_news = false;

    // This is what its pauses last saw at the end of their chain.
    standstill ahead = standstill::none;
    std::uint64_t progress_ahead = 0;
    [[nodiscard]] outlook hearsay() const noexcept { return {progress_ahead, ahead, false, true}; }

    /// *News* is mail of a type that has not pressed, and so is likely what the receiver waits for.
    leave_pace for_news;
    type_set heard;  ///< The first news of each type has leave at once, whatever that pace is.
    leave_pace for_other_mail;

    /// A handler that has leave and waits for room again has gained nothing, so each such leave
    /// counts as depth.
    std::int64_t awaited_leaves = 0;

    std::int64_t moved_on = 0;  ///< So many handlers have pressed since its first leave.
};

/// Tasks that wait for others to end count against the limit, as their messages did.
struct task_backlog {
    std::int64_t size = 0;
    std::int64_t work = 0;    ///< So many of them are no housekeeping.
    std::uint64_t begun = 0;  ///< So many have left it.
    type_set causes;          ///< It counts for these types only.
    bool is_for_all = false;  ///< A message of the actor's own has added to it, so any may have.
};

/// Where types have limits of their own, handlers of one may overfill that of another: by sending
/// to their own actor, or through a cycle. That mail then counts against them too, until it is down
/// to half the limit.
struct own_overflow {
    type_set causes;
    message_index type = 0;
    bool is_there = false;
};

/// The actor's lock guards it.
struct strain {
    /// It has had leave in this spell. Relaxed: its own turn reads it as a hint.
    std::atomic<bool> passes_pressure_on{false};

    spell_of_pauses spell;
    task_backlog tasks;
    own_overflow overflow;
    room_wait::line line;  ///< Senders that either of those two counts against wait here.

    /// These pauses would have ended only because leave in doubt has moved the mail on. They last
    /// as long as the spell, or else each actor of a chain would fill up anew after each leave.
    room_wait::line kept_pauses;
};

}  // namespace coppice::detail
