// An actor's turn: construction, hooks, handlers and destruction, run outside the lease.
#pragma once

#include <coppice/core/notice.hpp>
#include <coppice/core/result.hpp>

#include <algorithm>
#include <coroutine>
#include <exception>
#include <memory>

namespace coppice::detail {

/// The state of a handler or hook that is a coroutine.
struct coroutine_state {
    std::coroutine_handle<> outermost;
    std::coroutine_handle<> next;  ///< To resume at once. A loop does it, so the stack stays flat.
    std::coroutine_handle<> waiting;  ///< To resume in a later turn.
    std::exception_ptr thrown;        ///< On its way to the coroutine that awaits the thrower.
    envelope* message = nullptr;      ///< Kept so that reference parameters stay valid.
    exit_reason reason;               ///< The same, for the stop hook.
    message_index activity = 0;
    std::uint32_t refusals = 0;
};

/// The members of this class belong to the thread whose turn it is.
class instance : public worker {
public:
    using worker::worker;

    void take_turn(lane& on) noexcept final {
        turn now{.on = on, .must_stop = state == phase::stopping, .abandons = out_of_time};
        lane_ = &on;
        on.actor = this;
        on.set_yield(false);
        if (!on.is_private) on.buffering = &home;
        if (state == phase::running && !suspended_) [[likely]] {
            borrow_mail(now);
            home.lend();
            serve(now);
            if (on.failed || quits_) [[unlikely]]
                advance(now);
        } else {
            if (on.is_private) arm_deadline(*this);
            home.lend();
            advance(now);
        }
        home.reclaim(on);
        settle(now);
    }

    void describe(std::string& out) const final {
        append_path(out, *this);
        out += ' ';
        if (suspended_) {
            out.append("resumes ").append(label(coroutine_->activity));
        } else if (state != phase::running) {
            out += state == phase::starting ? "starts" : "stops";
        } else {
            const bool is_notice = box.front()->kind == mail::notice;
            out.append("handles ")
                .append(label(is_notice ? message_index{hook::noticing} : box.front()->index));
        }
    }

    /// The running handler or hook has failed. The first reason stands.
    void fail(exit_kind kind, std::string_view why) noexcept {
        if (!std::exchange(lane_->failed, true)) assign(lane_->verdict, kind, why);
    }
    [[nodiscard]] bool is_starting() const noexcept { return stage_ == stage::starting; }

    /// The instance ends cleanly once the running handler or hook has.
    void quit() noexcept { quits_ = true; }

    coroutine_state& coroutine() {
        if (!coroutine_) coroutine_ = std::make_unique<coroutine_state>();
        return *coroutine_;
    }

    /// Takes over a new coroutine and runs it until it ends or waits. `coroutine()` must have been
    /// called.
    void launch(std::coroutine_handle<> frame) {
        coroutine_->outermost = coroutine_->next = frame;
        coroutine_->activity = lane_->activity.load(std::memory_order_relaxed);
        coroutine_->refusals = 0;
        resume();
    }

    /// `frame` awaits `wait`, which is null if its outcome was known from the start. Returns
    /// whether it stays suspended.
    bool await(std::coroutine_handle<> frame, operation* wait) {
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
        coroutine_->waiting = frame;
        return true;
    }

protected:
    virtual void construct() = 0;
    virtual void call_start_hook() = 0;
    virtual void call_stop_hook(const exit_reason& reason) = 0;
    virtual void destruct() noexcept = 0;

private:
    enum class stage : std::uint8_t { absent, starting, serving, stopping };

    struct turn {
        lane& on;
        bool must_stop;
        bool abandons;  ///< A suspended stop hook gets no more time.
        bool started = false;
        bool ended = false;
        bool waits = false;
        std::uint32_t budget = 0;
        std::uint32_t handled = 0;
        chain<envelope> mail{};
    };

    void borrow_mail(turn& now) noexcept {
        const std::int32_t until_room = release_senders(box.front()->kind == mail::notice ? 0 : 1);
        now.budget = std::min(now.on.budget, static_cast<std::uint32_t>(until_room));
        now.mail = box.borrow();
    }

    void serve(turn& now) noexcept {
        lane& on = now.on;
        do {
            envelope* message = now.mail.pop_front();
            if (message->kind != mail::notice) [[likely]]
                box.count_taken();
            if (message->kind != mail::plain) [[unlikely]]
                message = screen(*message);
            if (message == nullptr) continue;
            now.handled += message->kind != mail::made ? 1 : 0;
            run(message->index, [&] { messages[message->index].handle(*this, *message); });
            if (is_waiting()) [[unlikely]] {
                coroutine_->message = message;
                now.waits = true;
                return;
            }
            finish(*message);
        } while (!now.mail.empty() && --now.budget > 0 && !on.should_yield() && !on.failed &&
                 !quits_);
    }

    /// Returns what to handle in the place of `message`, if anything.
    [[gnu::noinline]] envelope* screen(envelope& message) noexcept {
        if (message.kind == mail::notice)
            return open_notice(static_cast<notice&>(*message.attachment));
        const bool is_ask = message.kind == mail::ask;
        const bool is_void = is_ask ? static_cast<operation*>(message.attachment)->done()
                                    : message.generation != generation;
        if (!is_void) return &message;
        {
            const access held(home);
            count_undelivered(message.index, is_ask ? loss::expired : loss::instance_ended, 1);
        }
        dispose(message, lane_->blocks);
        return nullptr;
    }

    envelope* open_notice(notice& due) noexcept {
        const auto owned = ref<notice>::adopt(&due);
        if (const access held(home); !due.claim()) return nullptr;
        envelope* made = nullptr;
        run(hook::noticing, [&] {
            made = &due.make_message(*lane_);
            made->kind = mail::made;
        });
        return made;
    }

    void finish(envelope& message) noexcept {
        if (message.kind == mail::ask) [[unlikely]] {
            answer(static_cast<operation&>(*message.attachment));
        }
        dispose(message, lane_->blocks);
    }

    [[gnu::noinline]] void answer(operation& ask) noexcept {
        const access held(home);
        ask.handler_returned = true;
        if (lane_->failed && lane_->verdict == exit_kind::crashed) {
            ask.complete(errc::crashed, lane_->verdict.text);
        } else if (lane_->failed) {
            ask.complete(errc::stopping);
        } else if (!ask.deferred.load(std::memory_order_relaxed)) {
            ask.complete(success);
        } else if (ask.reply_dropped) {
            ask.complete(errc::no_reply);
        }
    }

    /// Runs users' code, and turns what it throws into a failure.
    template <class Code>
    void run(message_index activity, Code code) noexcept {
        lane_->activity.store(activity, std::memory_order_relaxed);
#if defined(__cpp_exceptions)
        try {
            code();
        } catch (const bad_result_access& error) {
            fail_on_result(error);
        } catch (const std::exception& error) {
            fail(exit_kind::crashed, error.what());
        } catch (...) {
            fail(exit_kind::crashed, "an exception that is no std::exception");
        }
#else
        code();
#endif
    }

    /// `(co_await ...).value()` throws when a stop ends the wait, and that is no crash.
    void fail_on_result(const bad_result_access& error) noexcept {
        const access held(home);
        if (error.code() == errc::stopping && state == phase::stopping && !in_stop_hook_) {
            fail(exit_kind::shutdown, {});
        } else {
            fail(exit_kind::crashed, error.what());
        }
    }

    [[nodiscard]] bool is_waiting() const noexcept { return coroutine_ && coroutine_->waiting; }

    void resume() {
        coroutine_state& frames = *coroutine_;
        while (const auto next = std::exchange(frames.next, {})) next.resume();
        if (frames.waiting) return;
        if (!frames.outermost.done()) fail(exit_kind::shutdown, {});
        std::exchange(frames.outermost, {}).destroy();
        if (frames.thrown) std::rethrow_exception(std::exchange(frames.thrown, {}));
    }

    void continue_coroutine(turn& now) noexcept {
        coroutine_state& frames = *coroutine_;
        const auto waiting = std::exchange(frames.waiting, {});
        if (now.abandons && stage_ == stage::stopping) {
            const access held(home);
            cancel_waits();
            report(*this, event_kind::stuck, label(hook::stopping),
                   "abandoned at the stop deadline");
        } else {
            frames.next = waiting;
        }
        run(frames.activity, [this] { resume(); });
        if (!is_waiting() && frames.message != nullptr) finish(*std::exchange(frames.message, {}));
    }

    /// Takes the instance as far through its life as it can go without a message.
    [[gnu::noinline]] void advance(turn& now) noexcept {
        lane& on = now.on;
        if (stage_ == stage::absent) {
            if (now.must_stop) return end_unstarted(now, false);
            run(hook::constructing, [this] { construct(); });
            if (on.failed) return end_unstarted(now, false);
            stage_ = stage::starting;
            run(hook::starting, [this] { call_start_hook(); });
        } else if (is_waiting() && !now.waits) {
            continue_coroutine(now);
        }
        now.waits = is_waiting();
        if (now.waits) return;

        if (stage_ == stage::starting) {
            if (on.failed) return end_unstarted(now, true);
            stage_ = stage::serving;
            now.started = true;
            return;
        }
        if (stage_ == stage::serving) {
            if (!on.failed && !quits_ && !now.must_stop) return;
            decide_reason();
            stage_ = stage::stopping;
            run(hook::stopping, [&] { call_stop_hook(on.reason); });
            now.waits = is_waiting();
            if (now.waits) return;
        } else {
            std::swap(on.reason, coroutine_->reason);
        }
        if (on.failed && on.verdict == exit_kind::crashed) {
            const access held(home);
            report(*this, event_kind::crashed, label(hook::stopping), on.verdict.text);
        }
        destroy_instance(now, true);
    }

    /// As in OTP, an instance that did not start gets no stop hook.
    void end_unstarted(turn& now, bool constructed) noexcept {
        decide_reason();
        destroy_instance(now, constructed);
    }

    /// Leaves in the lane's `reason` why the instance ends, and tells the kernel that it does.
    void decide_reason() noexcept {
        lane& on = *lane_;
        {
            const access held(home);
            const bool has_own_crash = on.failed && on.verdict == exit_kind::crashed;
            if (std::exchange(is_imposed_, false)) {
                if (!has_own_crash || !has_started) std::swap(on.verdict, extra_if_any()->imposed);
            } else if (!on.failed) {
                assign(on.verdict, quits_ ? exit_kind::normal : exit_kind::shutdown);
            }
            crashing_ = on.verdict == exit_kind::crashed;
            if (crashing_) {
                report(*this, has_started ? event_kind::crashed : event_kind::start_failed,
                       on.failed ? label(on.activity.load(std::memory_order_relaxed)) : "",
                       on.verdict.text);
            }
            if (state != phase::stopping) interrupt();
            if (on.is_private) arm_deadline(*this);
            in_stop_hook_ = true;
        }
        if (stop_signal_) stop_signal_->fire();  // Another thread may have yet to get round to it.
        std::swap(on.verdict, on.reason);
        on.failed = false;
    }

    void destroy_instance(turn& now, bool constructed) noexcept {
        now.on.activity.store(hook::destructing, std::memory_order_relaxed);
        if (constructed) destruct();
        now.on.failed = false;
        stage_ = stage::absent;
        quits_ = false;
        now.ended = true;
    }

    /// Under the lease again: makes the turn's effects known.
    void settle(turn& now) noexcept {
        lane& on = now.on;
        collect();
        box.give_back(now.mail);
        handled += now.handled;
        on.handled += now.handled;
        home.totals.handled += now.handled;
        suspended_ = now.waits;
        release_senders();
        lane_ = nullptr;
        on.actor = nullptr;
        on.buffering = nullptr;
        if (state != phase::running) [[unlikely]]
            return settle_lifecycle(now);
        reconsider();
    }

    [[gnu::noinline]] void settle_lifecycle(const turn& now) noexcept {
        if (now.ended) {
            enter_phase(*this, phase::down);
            cancel_waits();
            if (stop_signal_) home.let_go(*stop_signal_.detach());
            ++generation;
            in_stop_hook_ = crashing_ = false;
            return announce_end(*this, now.on.reason);
        }
        if (now.started && state == phase::starting) {
            announce_start(*this);
            if (quits_) return stop(false);
        } else if (now.started) {
            has_started = !is_imposed_;
        }
        if (now.waits) arm_deadline(*this);
        reconsider();
    }

    stage stage_ = stage::absent;
    bool quits_ = false;
    std::unique_ptr<coroutine_state> coroutine_;
};

}  // namespace coppice::detail
