// What an actor has to know once it has overfilled a mailbox, or has more tasks than may run.
#pragma once

#include <coppice/detail/mailbox/letter.hpp>
#include <coppice/detail/node/wait_graph.hpp>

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

private:
    std::array<std::uint64_t, 4> words_{};
};

/// It comes due at once, and then after an interval that doubles each time.
class doubling_timer {
public:
    explicit doubling_timer(duration first) noexcept : interval_(first) {}

    [[nodiscard]] duration left(time_point now) const noexcept {
        return now >= due_ ? duration::zero() : due_ == end_of_time ? forever : due_ - now;
    }
    void restart(time_point now) noexcept {
        due_ = later(now, interval_);
        interval_ = interval_ < forever / 2 ? 2 * interval_ : forever;
    }

private:
    time_point due_ = time_point::min();
    duration interval_;
};

/// It lasts from an actor's first pause until it has none.
struct spell_of_pauses {
    type_set pressing;  ///< The handlers of these types have sent past a limit.

    /// It has had leave because of a cycle. Such leave has no bound, so it passes the pressure on
    /// to all its senders. Otherwise that is only to those of the types that press.
    bool holds_all = false;

    // A doubt gives leave for *news*: mail of a type that has not pressed. That is free while the
    // receiver is no deeper than it has been. All other leave comes at doubling intervals, so a
    // doubt that is mistaken costs memory that grows only with the logarithm of the time.

    bool is_doubted = false;
    bool is_all_news = false;
    standstill ahead = standstill::none;  ///< This is what its pauses last saw.
    std::int64_t deepest = -1;
    doubling_timer for_news{std::chrono::milliseconds{1}};
    doubling_timer for_any_mail{std::chrono::seconds{1}};
};

/// Tasks that wait for others to end count against the limit, as their messages did.
struct task_backlog {
    std::int64_t size = 0;
    std::uint64_t begun = 0;  ///< So many have left it.
    type_set causes;          ///< It counts for these types only.
    bool is_for_all = false;  ///< A message of the actor's own has added to it, so any may have.
    room_wait::line line;
};

/// The actor's lock guards it.
struct strain {
    /// It has had leave in this spell. Relaxed: its own turn reads it as a hint.
    std::atomic<bool> passes_pressure_on{false};

    spell_of_pauses spell;
    task_backlog tasks;
};

}  // namespace coppice::detail
