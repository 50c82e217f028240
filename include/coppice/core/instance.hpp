// An actor's turns: a batch of messages, or a step through the life of one instance.
#pragma once

#include <coppice/core/notice.hpp>
#include <coppice/core/runner.hpp>

#include <algorithm>

namespace coppice::detail {

class instance : public runner {
public:
    using runner::runner;

    /// Flattened, with everything rare kept out of line: this is the path of every message.
    [[gnu::flatten]] void take_turn(lane& on) noexcept final {
        lane_ = &on;
        on.actor = this;
        on.set_yield(false);
        if (state != phase::running || suspended_) [[unlikely]]
            return take_lifecycle_turn(on);

        std::uint32_t budget = on.budget;
        if (extra_if_any() != nullptr) [[unlikely]]
            budget = prepare_with_annex(on);
        chain<envelope> batch = box.borrow();
        home.lend();
        const std::uint32_t handled = serve(on, batch, budget);
        progress made = progress::none;
        if (on.should_yield()) [[unlikely]]
            made = advance(on, {});
        home.reclaim(on);

        box.give_back(batch);
        on.handled += handled;
        home.totals.handled += handled;
        settle(on, made);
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

protected:
    virtual void construct() = 0;
    virtual void call_start_hook() = 0;
    virtual void call_stop_hook(const exit_reason& reason) = 0;
    virtual void destruct() noexcept = 0;

private:
    enum class progress : std::uint8_t { none, waits, started, ended };

    /// What the kernel wanted when the turn began.
    struct orders {
        bool resume = false;
        bool stop = false;
        bool abandon = false;  ///< A suspended stop hook gets no more time.
    };

    // Messages.

    /// Returns its budget: the turn ends when a waiting sender is due its release.
    [[gnu::noinline]] std::uint32_t prepare_with_annex(const lane& on) noexcept {
        const std::int64_t until_room = release_senders(box.front()->kind == mail::notice ? 0 : 1);
        home.react_if_private(on);
        return static_cast<std::uint32_t>(std::min<std::int64_t>(on.budget, until_room));
    }

    /// Returns how many messages count as handled.
    std::uint32_t serve(lane& on, chain<envelope>& batch, std::uint32_t budget) noexcept {
        std::uint32_t handled = 0;
        do {
            envelope& message = *batch.pop_front();
            if (message.kind != mail::plain) [[unlikely]] {
                handled += serve_special(on, message) ? 1 : 0;
                continue;
            }
            box.count_taken();
            ++handled;
            handle(on, message);
            if (on.should_yield()) [[unlikely]] {
                finish(on, message);
                break;
            }
            dispose_plain(message, on.blocks);
        } while (!batch.empty() && --budget > 0 && !on.should_yield());
        return handled;
    }

    void handle(lane& on, envelope& message) noexcept {
        run(on, message.index, [&] { messages[message.index].handle(*this, message); });
    }

    [[gnu::noinline]] bool serve_special(lane& on, envelope& message) noexcept {
        if (message.kind == mail::notice) {
            serve_notice(on, static_cast<notice&>(*message.attachment));
            return false;
        }
        box.count_taken();
        const bool is_ask = message.kind == mail::ask;
        const bool is_void = is_ask ? static_cast<operation*>(message.attachment)->done()
                                    : message.generation != generation;
        if (is_void) {
            const access held(home);
            count_undelivered(message.index, is_ask ? loss::expired : loss::instance_ended, 1);
        } else {
            handle(on, message);
        }
        finish(on, message);
        return !is_void;
    }

    void serve_notice(lane& on, notice& due) noexcept {
        const auto owned = ref<notice>::adopt(&due);
        if (const access held(home); !due.claim()) return;
        envelope* made = nullptr;
        run(on, hook::noticing, [&] { made = &due.make_message(on); });
        if (made == nullptr) return;
        handle(on, *made);
        finish(on, *made);
    }

    /// The handler of `message` has returned, or waits.
    [[gnu::noinline]] void finish(lane& on, envelope& message) noexcept {
        if (is_waiting()) {
            coroutine_->message = &message;
            return;
        }
        if (message.kind == mail::ask) answer(on, static_cast<operation&>(*message.attachment));
        dispose(message, on.blocks);
    }

    void answer(const lane& on, operation& ask) noexcept {
        const access held(home);
        ask.handler_returned = true;
        if (on.failed && on.verdict == exit_kind::crashed) {
            ask.complete(errc::crashed, on.verdict.text);
        } else if (on.failed) {
            ask.complete(errc::stopping);
        } else if (!ask.deferred.load(std::memory_order_relaxed)) {
            ask.complete(success);
        } else if (ask.reply_dropped) {
            ask.complete(errc::no_reply);
        } else if (!ask.done()) {
            watch(*this, ask);  // Until it is answered, the actor is not idle.
        }
    }

    // The life of an instance.

    [[gnu::noinline]] void take_lifecycle_turn(lane& on) noexcept {
        const orders given{.resume = suspended_,
                           .stop = state == phase::stopping,
                           .abandon = out_of_time && in_stop_hook_};
        start_clock(on);
        if (given.abandon) {
            cancel_waits();
            report(*this, event_kind::stuck, label(hook::stopping),
                   "abandoned at the stop deadline");
        }
        suspended_ = false;
        home.react_if_private(on);
        home.lend();
        const progress made = advance(on, given);
        home.reclaim(on);
        settle(on, made);
    }

    /// A pool's lanes are watched from another thread, which spares quick hooks the clock.
    void start_clock(lane& on) noexcept {
        on.hook_seen_at = end_of_time;
        if (on.is_private) arm_deadline(*this);
    }

    /// Takes the instance as far through its life as it can go without a message.
    [[gnu::noinline]] progress advance(lane& on, orders given) noexcept {
        if (stage_ == stage::absent) {
            if (!given.stop) run(on, hook::constructing, [this] { construct(); });
            if (given.stop || on.failed) return end_unstarted(on);
            stage_ = stage::starting;
            run(on, hook::starting, [this] { call_start_hook(); });
        } else if (given.resume) {
            resume_waiting(given.abandon);
            if (envelope* const message = std::exchange(coroutine_->message, nullptr)) {
                finish(on, *message);
            }
        }
        if (is_waiting()) return progress::waits;

        if (stage_ == stage::starting) {
            if (on.failed) return end_unstarted(on);
            stage_ = stage::serving;
            return progress::started;
        }
        if (stage_ == stage::stopping) {
            std::swap(on.verdict, coroutine_->reason);
            return end(on);
        }
        if (!on.failed && !quits_ && !given.stop) return progress::none;
        begin_stop(on);
        stage_ = stage::stopping;
        run(on, hook::stopping, [&] { call_stop_hook(on.verdict); });
        return is_waiting() ? progress::waits : end(on);
    }

    /// As in OTP, an instance that did not start gets no stop hook.
    progress end_unstarted(lane& on) noexcept {
        begin_stop(on);
        return end(on);
    }

    /// Leaves in the lane's verdict why the instance ends, and tells the kernel that it does.
    void begin_stop(lane& on) noexcept {
        home.reclaim(on);
        const bool has_own_crash = on.failed && on.verdict == exit_kind::crashed;
        if (std::exchange(is_imposed_, false)) {
            if (!has_own_crash || !has_started) std::swap(on.verdict, extra_if_any()->imposed);
        } else if (!on.failed) {
            assign(on.verdict, quits_ ? exit_kind::normal : exit_kind::shutdown);
        }
        crashing_ = on.verdict == exit_kind::crashed;
        const event_kind failure = has_started ? event_kind::crashed : event_kind::start_failed;
        if (crashing_ && home.reports(failure)) {
            const message_index activity = on.activity.load(std::memory_order_relaxed);
            report(*this, failure, on.failed ? label(activity) : "", on.verdict.text);
        }
        if (crashing_) {
            watchers.for_each([&on](operation& owed) {
                if (owed.needs == need::reply) assign(owed.cause, on.verdict.text);
            });
        }
        if (state != phase::stopping) interrupt();
        in_stop_hook_ = true;
        start_clock(on);
        home.leave();
        if (stop_signal_) stop_signal_->fire();  // Another thread may have yet to get round to it.
        on.failed = false;
    }

    progress end(lane& on) noexcept {
        if (on.failed && on.late_verdict == exit_kind::crashed) {
            const access held(home);
            report(*this, event_kind::crashed, label(hook::stopping), on.late_verdict.text);
        }
        on.activity.store(hook::destructing, std::memory_order_relaxed);
        if (stage_ != stage::absent) destruct();
        on.failed = false;
        stage_ = stage::absent;
        quits_ = false;
        return progress::ended;
    }

    // Under the lease again.

    void settle(lane& on, progress made) noexcept {
        deliver_sent(on);
        on.actor = nullptr;
        if (made != progress::none || state != phase::running || extra_if_any() != nullptr)
            [[unlikely]] {
            return settle_lifecycle(on, made);
        }
        lane_ = nullptr;
        receptive_ = box.empty();
        if (!receptive_) home.jobs.push(*this);  // A private thread would be in an annex.
    }

    [[gnu::noinline]] void settle_lifecycle(const lane& on, progress made) noexcept {
        if (extra_if_any() != nullptr) release_senders();
        lane_ = nullptr;
        if (made == progress::ended) {
            enter_phase(*this, phase::down);
            cancel_waits();
            if (stop_signal_) home.let_go(*stop_signal_.detach());
            ++generation;
            in_stop_hook_ = crashing_ = false;
            return announce_end(*this, on.verdict);
        }
        if (made == progress::started && state == phase::starting) {
            announce_start(*this);
            if (quits_) return stop(false);
            // A pause from before now holds it back only from here on, which may close a cycle.
            if (extra_if_any() != nullptr && !extra_if_any()->pauses.empty()) break_cycles(*this);
        } else if (made == progress::started) {
            has_started = !is_imposed_;
            if (has_started) report(*this, event_kind::started);
        } else if (made == progress::waits) {
            suspended_ = true;
            arm_deadline(*this);
        }
        reconsider();
    }
};

}  // namespace coppice::detail
