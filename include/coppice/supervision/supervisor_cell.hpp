// What static and dynamic supervisors share: the window, backoff, giving up, and their own end.
//
// A supervisor runs no users' code, so it takes no turns: it is a state machine under the lease,
// which is why nothing that a child does can block it.
#pragma once

#include <coppice/core/receiver.hpp>
#include <coppice/detail/base/restart_window.hpp>
#include <coppice/strategy.hpp>

#include <string>

namespace coppice::detail {

class supervisor_cell : public cell {
public:
    supervisor_cell(kernel& owner, cell* supervisor, const child_spec& declared,
                    const supervisor_spec& options) noexcept
        : cell(owner, supervisor, declared), rules(options) {}

    void start() noexcept final {
        begin_start(*this);
        arm_deadline(*this);
        window_.clear();
        for_good_ = false;
        start_children();
        home.queue_step(*this);
    }

    void stop(bool for_good) noexcept final {
        if (state == phase::down) return;
        if (state != phase::stopping) {
            assign(reason, exit_kind::shutdown);
            return end(for_good);
        }
        if (!for_good || std::exchange(for_good_, true)) return;
        stop_children();
        home.queue_step(*this);
    }

    void crash(std::string_view why) noexcept final {
        if (!is_active()) return;
        report(*this, has_started ? event_kind::crashed : event_kind::start_failed, {}, why);
        assign(reason, exit_kind::crashed, why);
        end_by_itself();
    }

    void overdue() noexcept final {
        if (state == phase::starting) return crash("the start deadline passed");
        report(*this, event_kind::stuck, {}, "its children have no more time to stop");
        for_subtree(*this, [](cell& node) {
            if (node.state == phase::stopping && !node.spec.is_supervisor && !node.out_of_time) {
                node.overdue();
            }
            node.out_of_time = true;
        });
    }

    [[nodiscard]] bool is_idle() const noexcept final {
        return state == phase::running || (state == phase::down && !open);
    }

    [[nodiscard]] const list<cell, sibling_tag>* children() const noexcept final {
        return &children_;
    }

    [[nodiscard]] std::string_view last_words() const noexcept final { return reason.text; }

    /// Stops `child` without a restart. `done` completes when it is down.
    virtual void terminate(cell& child, operation& done) noexcept = 0;

    /// Whether it is listed by `which_children`.
    [[nodiscard]] virtual bool remembers(const cell& /*child*/) const noexcept { return true; }

    [[nodiscard]] std::uint64_t restarts_left() const noexcept {
        return rules.max_restarts - window_.recent(home.now(), rules.period);
    }

    const supervisor_spec& rules;
    exit_reason reason;  ///< Why its last instance ended, or this one is ending.

protected:
    virtual void start_children() noexcept = 0;

    /// May be called again when `for_good_` becomes true.
    virtual void stop_children() noexcept = 0;

    /// Pays for a restart of `child`, from the window or by arming its backoff. If it cannot, the
    /// supervisor gives up.
    [[nodiscard]] bool charge(cell& child, const exit_reason& exit) noexcept {
        const bool paid = child.spec.backoff.enabled()
                              ? back_off(child)
                              : window_.admit(home.now(), rules.max_restarts, rules.period);
        if (!paid) [[unlikely]] {
            give_up(child, exit);
            return false;
        }
        ++child.restarts;
        ++home.totals.restarts;
        return true;
    }

    /// Whether the end of `child`, by itself and with no restart due, ends this supervisor.
    template <class AnotherRuns>
    [[nodiscard]] bool ends_with(const cell& child, AnotherRuns another_significant_runs) const {
        return child.spec.significant && (rules.auto_shutdown == shutdown_rule::any_significant ||
                                          !another_significant_runs());
    }

    /// `explain` writes the words of the reason, straight into their place.
    template <class Explain>
    void set_reason(exit_kind kind, Explain explain) noexcept {
        assign(reason, kind);
        attempt([&] { explain(reason.text); });
    }

    /// For the reason that has just been set.
    void end_by_itself() noexcept {
        // Whether a failed start is retried is for the ancestors to say.
        const bool is_last = has_started
                                 ? !is_due_restart(spec.restart, reason.kind)
                                 : !is_static_child && spec.restart == restart_type::temporary;
        if (!has_started) reason.kind = exit_kind::crashed;
        end(is_last);
    }

    void end_cleanly() noexcept {
        assign(reason, exit_kind::normal);
        end_by_itself();
    }

    /// Appends "db: connection refused".
    static void blame(std::string& text, const cell& child, const exit_reason& exit) {
        append_name(text, child);
        text.append(": ").append(exit.text.empty() ? to_string(exit.kind) : exit.text);
    }

    list<cell, sibling_tag> children_;
    bool for_good_ = false;  ///< It is stopping, and no restart follows.

private:
    void end(bool for_good) noexcept {
        enter_phase(*this, phase::stopping);
        arm_deadline(*this);

        for_good_ = for_good;
        stop_children();
        home.queue_step(*this);
    }

    bool back_off(cell& child) noexcept {
        const backoff_spec& pace = child.spec.backoff;
        annex& history = *child.extra_if_any();
        const time_point now = home.now();
        if (child.has_started && now - history.started_at >= pace.max) history.failures = 0;
        const duration delay = backoff_delay(pace, history.failures, home.random());
        if (history.failures < UINT32_MAX) ++history.failures;
        if (history.failures == pace.give_up_after) return false;
        home.timers.arm(history, later(now, delay));
        return true;
    }

    [[gnu::noinline]] void give_up(cell& child, const exit_reason& exit) noexcept {
        set_reason(exit_kind::gave_up, [&](std::string& why) {
            why.reserve(56 + child.spec.name.size() + exit.text.size());
            if (child.spec.backoff.enabled()) {
                append_number(why, child.spec.backoff.give_up_after).append(" failures in a row");
            } else {
                append_number(why.append("more than "), rules.max_restarts).append(" restarts in ");
                const auto period = rules.period / std::chrono::milliseconds{1};
                append_number(why, static_cast<std::uint64_t>(period)).append(" ms");
            }
            blame(why.append(", the last for "), child, exit);
        });
        report(*this, event_kind::gave_up, {}, reason.text);
        if (!child.spec.is_supervisor) static_cast<receiver&>(child).empty_mailbox(loss::gave_up);
        end_by_itself();
    }

    restart_window window_;
};

}  // namespace coppice::detail
