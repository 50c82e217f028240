// A wait for room: in a mailbox, or under a supervisor that holds back new children.
#pragma once

#include <coppice/detail/node/operation.hpp>

#include <cstdint>

namespace coppice::detail {

struct line_tag;

/// How often an actor that waits for an event loop of another runtime sees to that loop's limits.
inline constexpr duration visit_interval = std::chrono::milliseconds{250};

/// How long a caller that can only wait is kept at a standstill: a second at first, and twice as
/// long after each time that it has been let in. A spell with no such wait puts that back.
class caller_patience {
public:
    [[nodiscard]] duration at(time_point now) noexcept {
        if (now > later(let_in_at_, patience_)) patience_ = least;
        return patience_;
    }
    void note_let_in(time_point now) noexcept {
        let_in_at_ = now;
        if (patience_ < forever / 2) patience_ *= 2;
    }

private:
    static constexpr duration least = std::chrono::seconds{1};

    duration patience_ = least;
    time_point let_in_at_{};
};

/// It waits in its subject's line. Now and then it looks along the wait graph at whoever has to get
/// on before there can be room. If that one stands still, it may be waiting for this very waiter in
/// a way that no graph shows, and so the wait is in *doubt*.
class room_wait : public operation, public link<line_tag>, public link<pause_tag> {
public:
    using line = list<room_wait, line_tag>;

    room_wait(node& full, const room_request& wanted) noexcept
        : operation(full.home.shared, need::room, &full),
          type(wanted.type),
          is_passed_on(wanted.is_passed_on) {
        is_pause = wanted.paused != nullptr;
    }

    /// It is in line, and `keeper` is to see to its timer. Returns false if memory is short.
    bool begin(worker* me, node& keeper) noexcept;

    /// Completes all of `released`, which the lock of `subject` guards, and lets go of that lock.
    static void complete_all(worker* me, node& subject, lock::hold held, line& released,
                             errc outcome) noexcept;

    /// It is a pause, and is passing to another keeper. Its own lock is held.
    virtual void forget_sender(worker* /*me*/) noexcept {}

    /// The caller holds its keeper's lock, and it is in that one's pauses.
    [[nodiscard]] const node& subject() const noexcept { return *subject_; }

    /// Whether a thread or a callback waits for it, which nothing but its end lets go on.
    [[nodiscard]] bool blocks() const noexcept { return let_in_after != forever; }

    /// Whether it has ended in doubt, with no room. It is done.
    [[nodiscard]] bool was_let_in() const noexcept { return was_let_in_; }
    void let_in(worker* me) noexcept;

    /// Its chain leads to a fork, which may well be waiting for its keeper.
    void look_soon(worker* me) noexcept;

    /// A handler has come to await it, so it looks again if it had ceased to.
    void resume_looking(worker* me) noexcept;

    COPPICE_INLINE void expire(worker* me) noexcept final;
    COPPICE_INLINE void break_off(worker* me, std::string_view chain, node& waiter,
                                  node& before_waiter) noexcept final;

    const std::uint8_t type;  ///< It wants room for a message of this type.
    const bool is_passed_on;  ///< See `room_request`.

    /// If it blocks, it ends after a standstill of this length. It is set before it begins.
    duration let_in_after = forever;

protected:
    /// How soon its kind wants to be looked at, and that look. It returns the same for the next.
    [[nodiscard]] virtual duration first_look() const noexcept { return forever; }
    [[nodiscard]] virtual duration look(worker* /*me*/) noexcept { return forever; }

    [[nodiscard]] edge_kind as_edge() const noexcept override {
        return is_pause || is_passed_on ? edge_kind::pause : edge_kind::certain;
    }

private:
    static constexpr duration shortest_interval = std::chrono::milliseconds{10};

    COPPICE_INLINE void leave_subject(hold& held, errc outcome) noexcept final;
    void follow_up(worker* me, node& full) noexcept final { full.home.receive_visit(me, *this); }

    /// Returns how soon to look again.
    [[nodiscard]] duration look_ahead(worker* me) noexcept;

    // Its own lock guards these. The times are of its keeper's clock.
    time_point began_{};
    time_point still_since_{};
    std::uint64_t last_progress_ = 0;
    std::uint32_t looks_ = 0;
    bool has_looked_ = false;
    bool is_hastened_ = false;
    bool was_let_in_ = false;
};

}  // namespace coppice::detail
