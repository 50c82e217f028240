// The part of an actor that belongs to the thread whose turn it is.
#pragma once

#include <coppice/detail/base/frame.hpp>
#include <coppice/detail/shard/thread_context.hpp>

#include <atomic>
#include <cstdint>
#include <exception>
#include <stop_token>
#include <string_view>
#include <utility>

namespace coppice::detail {

class operation;
struct type_id;

/// What an actor is doing is the index of a message, or one of these.
enum hook : message_index {
    constructing = max_messages + 1,
    starting,
    stopping,
    destructing,
    noticing
};

/// How far the instance's own code has got. The node's `phase` is how far its supervisor has.
enum class stage : std::uint8_t { absent, starting, serving, stopping };

/// An actor's background tasks. This stands between so that a program with none compiles none.
class background_tasks {
public:
    virtual ~background_tasks() = default;

    /// The running task awaits `wait`, or null. Returns whether it stays suspended.
    virtual bool await(frame awaiting, operation* wait) = 0;

    virtual void end_all() noexcept = 0;
};

/// Something that an actor keeps across its restarts, until it leaves its tree.
struct keepsake {
    explicit keepsake(const type_id& of_type) noexcept : type(of_type) {}
    virtual ~keepsake() = default;

    const type_id& type;
    keepsake* behind = nullptr;
};

/// The state of a handler or hook that is a coroutine.
struct coroutine_state {
    frame outermost;
    frame next;                     ///< A loop resumes this at once, so the stack stays flat.
    frame waiting;                  ///< A later turn resumes this.
    std::exception_ptr thrown;      ///< It is on its way to the coroutine that awaits the thrower.
    envelope* message = nullptr;    ///< It is kept so that reference parameters stay valid.
    operation* unlisted = nullptr;  ///< It awaits this, which the end of its turn tells the lock.
    exit_reason reason;             ///< This is the same, for the stop hook.
    std::uint32_t refusals = 0;     ///< See `await`.
    bool is_in_task = false;        ///< What runs is one of `tasks`, and no handler.
    background_tasks* tasks = nullptr;  ///< The activation owns them.
};

/// Runs the stop callbacks of `source`, unless another thread has begun to.
void fire_callbacks(std::stop_source& source) noexcept;

/// No lock guards it, and none is held while it is used. Whatever makes a handler's end other than
/// ordinary also asks its thread to yield, so the usual end is one test.
class activation {
public:
    activation() = default;
    activation(const activation&) = delete;
    activation& operator=(const activation&) = delete;
    ~activation() {
        if (extras_ != nullptr) drop_extras();
    }

    /// Any thread may read it, for a report. Relaxed: every value that it ever has is a valid label
    /// of this actor.
    [[nodiscard]] message_index activity() const noexcept {
        return activity_.load(std::memory_order_relaxed);
    }
    void set_activity(message_index to) noexcept { activity_.store(to, std::memory_order_relaxed); }

    [[nodiscard]] stage reached() const noexcept { return stage_; }
    [[nodiscard]] bool has_failed() const noexcept { return has_failed_; }
    [[nodiscard]] bool quits() const noexcept { return quits_; }

    /// Moves on to `next`, with no failure.
    void enter(stage next) noexcept {
        stage_ = next;
        has_failed_ = false;
        if (next == stage::absent) quits_ = false;
        may_ask_quickly_ = false;
    }

    /// The running handler or hook has failed. The first reason stands, in the buffers of `on`.
    void fail(thread_context& on, exit_kind kind, std::string_view why) noexcept;

    /// The instance ends cleanly once the running handler or hook has.
    void quit(thread_context& on) noexcept {
        on.set_yield(true);
        quits_ = true;
    }

    /// Whether its asks go through triage, which takes the lock.
    [[nodiscard]] bool is_overloaded() const noexcept { return is_overloaded_; }
    void set_overloaded(bool is_so) noexcept { is_overloaded_ = is_so; }

    /// Whether its asks may go through the outbox, and its awaits of them wait for the end of its
    /// turn. It has its cold state, and so far as it knows its waits are not refused.
    [[nodiscard]] bool may_ask_quickly() const noexcept { return may_ask_quickly_ && !has_failed_; }
    void note_first_ask() noexcept { may_ask_quickly_ = stage_ == stage::serving; }
    void note_refusal() noexcept { may_ask_quickly_ = false; }

    // Coroutines.

    coroutine_state& coroutine() { return (extras_ != nullptr ? *extras_ : add_extras()).frames; }

    [[nodiscard]] bool is_waiting() const noexcept {
        return extras_ != nullptr && extras_->frames.waiting;
    }

    /// Takes over a new coroutine, and runs it until it ends or waits. `coroutine()` must have been
    /// called.
    void launch(thread_context& on, frame body);

    /// Goes on with the coroutine that waits, or with `abandon` destroys it where it is.
    void resume(thread_context& on, bool abandon);

    void end_tasks() noexcept {
        if (extras_ != nullptr && extras_->frames.tasks != nullptr)
            extras_->frames.tasks->end_all();
    }

    // Its keepsakes.

    [[nodiscard]] keepsake*& keepsakes() {
        return (extras_ != nullptr ? *extras_ : add_extras()).keepsakes;
    }
    void drop_keepsakes() noexcept {
        while (extras_ != nullptr && extras_->keepsakes != nullptr)
            delete std::exchange(extras_->keepsakes, extras_->keepsakes->behind);
    }

    // Its stop token.

    /// It has no state until the instance first asks for a token.
    std::stop_source& stop_source() { return (extras_ != nullptr ? *extras_ : add_extras()).stop; }

    void fire_stop_token() const noexcept {
        if (extras_ != nullptr) fire_callbacks(extras_->stop);
    }
    void drop_stop_token() noexcept {
        if (extras_ != nullptr) drop(extras_->stop);
    }

private:
    /// What plain handlers never need, kept apart so that an idle actor stays small.
    struct extras {
        coroutine_state frames;
        std::stop_source stop{std::nostopstate};
        keepsake* keepsakes = nullptr;
    };

    extras& add_extras();
    void drop_extras() noexcept;
    void run_frames(thread_context& on);
    static void drop(std::stop_source& source) noexcept;

    extras* extras_ = nullptr;
    std::atomic<message_index> activity_{hook::constructing};
    stage stage_ = stage::absent;
    bool has_failed_ = false;
    bool quits_ = false;
    bool is_overloaded_ = false;
    bool may_ask_quickly_ = false;
};

}  // namespace coppice::detail
