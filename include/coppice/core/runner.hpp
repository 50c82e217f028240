// Runs one handler or hook of an actor, plain or coroutine, and catches its failure.
#pragma once

#include <coppice/core/worker.hpp>
#include <coppice/detail/base/frame.hpp>

#include <exception>
#include <memory>

namespace coppice::detail {

/// The state of a handler or hook that is a coroutine.
struct coroutine_state {
    frame outermost;
    frame next;                   ///< To resume at once, by a loop, so the stack stays flat.
    frame waiting;                ///< To resume in a later turn.
    std::exception_ptr thrown;    ///< On its way to the coroutine that awaits the thrower.
    envelope* message = nullptr;  ///< Kept so that reference parameters stay valid.
    exit_reason reason;           ///< The same, for the stop hook.
    message_index activity = 0;
    std::uint32_t refusals = 0;
};

/// The members of this class belong to the thread whose turn it is, outside the lease. Whatever
/// makes a handler's end other than ordinary also asks its lane to yield, so the usual end is one
/// test.
class runner : public worker {
public:
    using worker::worker;

    /// The running handler or hook has failed. The first reason stands.
    [[gnu::noinline]] void fail(exit_kind kind, std::string_view why) noexcept {
        lane& on = *lane_;
        on.set_yield(true);
        if (std::exchange(on.failed, true)) return;
        assign(stage_ == stage::stopping ? on.late_verdict : on.verdict, kind, why);
    }

    /// The instance ends cleanly once the running handler or hook has.
    void quit() noexcept {
        lane_->set_yield(true);
        quits_ = true;
    }

    [[nodiscard]] bool is_starting() const noexcept { return stage_ == stage::starting; }

    coroutine_state& coroutine() {
        if (!coroutine_) coroutine_ = std::make_unique<coroutine_state>();
        return *coroutine_;
    }

    /// Takes over a new coroutine and runs it until it ends or waits. `coroutine()` must have been
    /// called.
    void launch(frame body) {
        coroutine_->outermost = coroutine_->next = body;
        coroutine_->activity = lane_->activity.load(std::memory_order_relaxed);
        coroutine_->refusals = 0;
        resume();
    }

    /// `awaiting` awaits `wait`, which is null if its outcome was known from the start. Returns
    /// whether it stays suspended.
    bool await(frame awaiting, operation* wait) {
        // A handler that ignores this many refusals is in an endless loop, and is destroyed.
        constexpr std::uint32_t max_refusals = 10'000;
        ref<operation> stand_in;
        if (wait != nullptr && &wait->home() != &home) {
            stand_in = make_ref<valued<void>>(*this, need::nothing);
            follow(*stand_in, *std::exchange(wait, stand_in.get()));
        }
        const access held(home);
        if (refuses_waits()) {
            if (wait != nullptr) wait->complete(errc::stopping);
            return ++coroutine_->refusals > max_refusals;
        }
        if (wait == nullptr || wait->done()) return false;
        wait->hold();
        wait_on(*wait);
        coroutine_->waiting = awaiting;
        lane_->set_yield(true);
        return true;
    }

protected:
    enum class stage : std::uint8_t { absent, starting, serving, stopping };

    /// Runs users' code, and turns what it throws into a failure.
    template <class Code>
    void run(lane& on, message_index activity, Code code) noexcept {
        on.activity.store(activity, std::memory_order_relaxed);
        attempt(code, [this](const std::exception* error) { fail_on(error); });
    }

    [[nodiscard]] bool is_waiting() const noexcept { return coroutine_ && coroutine_->waiting; }

    /// Goes on with the coroutine that waits, or with `abandon` destroys it where it is.
    void resume_waiting(bool abandon) noexcept {
        const auto waiting = std::exchange(coroutine_->waiting, {});
        if (!abandon) coroutine_->next = waiting;
        run(*lane_, coroutine_->activity, [this] { resume(); });
    }

    stage stage_ = stage::absent;
    bool quits_ = false;
    std::unique_ptr<coroutine_state> coroutine_;

private:
    void resume() {
        coroutine_state& frames = *coroutine_;
        while (const auto next = std::exchange(frames.next, {})) next.resume();
        if (frames.waiting) return;
        if (!frames.outermost.done()) fail(exit_kind::shutdown, {});
        std::exchange(frames.outermost, {}).destroy();
        if (frames.thrown) std::rethrow_exception(std::exchange(frames.thrown, {}));
    }

    [[gnu::noinline]] void fail_on(const std::exception* error) noexcept {
        if (error == nullptr)
            return fail(exit_kind::crashed, "an exception that is no std::exception");
        // `(co_await ...).value()` throws this when a stop ends the wait, and that is no crash.
        if (error->what() == to_string(errc::stopping) && stage_ != stage::stopping) {
            const access held(home);
            if (state == phase::stopping) return fail(exit_kind::shutdown, {});
        }
        fail(exit_kind::crashed, error->what());
    }
};

}  // namespace coppice::detail
