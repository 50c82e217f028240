// The side of an actor that its supervisor and its waits see: when it may run, and must stop.
#pragma once

#include <coppice/core/receiver.hpp>

#include <stop_token>
#include <string_view>

namespace coppice::detail {

/// Besides the index of a message, a lane's `activity` can be one of these.
enum hook : message_index {
    constructing = max_messages,
    starting,
    stopping,
    destructing,
    noticing
};

struct stop_signal final : signal {
    void fire() noexcept override { source.request_stop(); }
    std::stop_source source;
};

/// Everything here needs the lease, unless it says otherwise.
class worker : public receiver {
public:
    using receiver::receiver;

    /// Outside the lease, before it first starts.
    void dedicate_thread() {
        annex& more = extra();
        more.thread = home.host->make_private_thread();
        has_private_thread_ = more.thread != nullptr;
    }

    void start() noexcept final {
        if (spec.fresh_mailbox && generation != 0) empty_mailbox(loss::fresh_mailbox);
        begin_start(*this);
        schedule(true);
    }

    void stop(bool /*for_good*/) noexcept final {
        if (!is_active()) return;
        interrupt();
        if (lane_ != nullptr) {
            lane_->set_yield(true);
            out_of_time ? overdue() : arm_deadline(*this);
        }
        reconsider();
    }

    void crash(std::string_view why) noexcept final {
        if (!is_active()) return;
        is_imposed_ = attempt([&] { assign(extra().imposed, exit_kind::crashed, why); });
        stop(false);
    }

    void overdue() noexcept final {
        if (lane_ != nullptr) {
            report(*this, event_kind::stuck, label(lane_->activity.load(std::memory_order_relaxed)),
                   state == phase::starting ? "still running at the start deadline"
                                            : "still running at the stop deadline");
        }
        if (state == phase::starting) return crash("the start deadline passed");
        out_of_time = true;
        reconsider();
    }

    [[nodiscard]] bool is_idle() const noexcept final {
        if (state == phase::down) return !open;
        if (state != phase::running || lane_ != nullptr || suspended_ || !box.empty()) return false;
        bool is_in_an_ask = false;
        const auto look_at = [&](operation& each) { is_in_an_ask |= each.needs == need::reply; };
        watchers.for_each(look_at);
        if (const annex* const extra = extra_if_any()) extra->begun.for_each(look_at);
        return !is_in_an_ask;
    }

    void waits_for(wait_edges& edges) const final {
        const auto add = [&edges](operation& wait) {
            if (wait.needs != need::exit && wait.needs != need::nothing) {
                edges.add(*wait.subject, &wait);
            }
        };
        if (state == phase::down && open) parent->start_waits_for(*this, edges);
        if (awaited_ != nullptr) add(*awaited_);
        if (state == phase::running && extra_if_any() != nullptr)
            extra_if_any()->pauses.for_each(add);
    }

    void keep_last_words(std::string_view text) noexcept final {
        if (!text.empty() || extra_if_any() != nullptr)
            attempt([&] { extra().imposed.text = text; });
    }

    [[nodiscard]] std::string_view last_words() const noexcept final {
        return extra_if_any() != nullptr ? extra_if_any()->imposed.text : std::string_view();
    }

    void wait_ended(operation& wait) noexcept final {
        if (&wait == awaited_) awaited_ = nullptr;
        reconsider();
    }

    [[gnu::flatten]] void collect() noexcept final { deliver_sent(*lane_); }

    void check_on(time_point now) noexcept final {
        release_senders();
        const bool has_alarm = extra_if_any() != nullptr && extra_if_any()->armed();
        if (state == phase::running || out_of_time || has_alarm) return;
        lane_->hook_seen_at = std::min(lane_->hook_seen_at, now);
        if (now - lane_->hook_seen_at >= time_limit(*this)) overdue();
    }

    /// In its own turn: whether its waits end at once, with `stopping`.
    [[nodiscard]] bool refuses_waits() const noexcept {
        return lane_->failed || (state == phase::stopping && !in_stop_hook_);
    }

    /// Whether it is ending because of a crash.
    [[nodiscard]] bool is_crashing() const noexcept { return crashing_; }

    /// In its own turn: has `begun`, which is pending, end with this instance at the latest.
    /// `extra()` must have been called.
    void own(operation& begun) noexcept {
        if (refuses_waits()) return begun.complete(errc::stopping);
        begun.hold();
        extra_if_any()->begun.push_back(begun);
    }

    /// In its own turn: it can do nothing more until `wait`, which is pending, completes.
    void wait_on(operation& wait) noexcept {
        wait.waiter = this;
        awaited_ = &wait;
        release_senders();  // Those whom this turn has made room for are no longer in any cycle.
        break_cycles(*this);
    }

    /// In its own turn, outside the lease.
    std::stop_token stop_token() {
        if (!stop_signal_) {
            ref<stop_signal> made = make_ref<stop_signal>();
            const access held(home);
            stop_signal_ = std::move(made);
            if (state == phase::stopping) home.raise(*stop_signal_);
        }
        return stop_signal_->source.get_token();
    }

protected:
    void deliver_sent(lane& on) noexcept {
        on.out.drain([this](receiver& to, envelope& message) { to.deliver(message, this); });
    }

    [[nodiscard]] std::string_view label(message_index activity) const noexcept {
        switch (activity) {
            case hook::constructing:
                return "constructor";
            case hook::starting:
                return "on_start";
            case hook::stopping:
                return "on_stop";
            case hook::destructing:
                return "destructor";
            case hook::noticing:
                return "a tick or piped result";
            default:
                return messages[activity].type;
        }
    }

    /// The instance is going to end: so does all that it began.
    void interrupt() noexcept {
        enter_phase(*this, phase::stopping);
        cancel_waits();
        if (stop_signal_) home.raise(*stop_signal_);
    }

    void cancel_waits() noexcept {
        if (awaited_ != nullptr) awaited_->complete(errc::stopping);
        if (annex* const extra = extra_if_any()) {
            while (operation* const begun = extra->begun.front()) begun->complete(errc::stopping);
        }
    }

    /// Puts it in line for a thread if it can run.
    void reconsider() noexcept {
        if (lane_ != nullptr || state == phase::down) return;
        const bool is_serving = state == phase::running;
        if (is_serving && list<job>::is_linked(*this)) return;
        receptive_ = false;
        if (suspended_) {
            if (awaited_ == nullptr || (out_of_time && in_stop_hook_)) schedule(!is_serving);
        } else if (!is_serving) {
            schedule(true);
        } else if (extra_if_any() == nullptr || extra_if_any()->pauses.empty()) {
            receptive_ = box.empty();
            if (!receptive_) schedule(box.depth() > limit);
        }
    }

    operation* awaited_ = nullptr;
    ref<stop_signal> stop_signal_;
    bool suspended_ = false;  ///< Between turns: a coroutine of it waits.
    bool in_stop_hook_ = false;
    bool is_imposed_ = false;  ///< It ends for the reason in the annex.
    bool crashing_ = false;
};

}  // namespace coppice::detail
