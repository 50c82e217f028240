// Moves messages from a source to a destination, no faster than the destination takes them.
#pragma once

#include <coppice/broker/link.hpp>
#include <coppice/broker/shovel_memory.hpp>

#include <algorithm>
#include <chrono>
#include <concepts>
#include <deque>
#include <memory>
#include <string>
#include <variant>

namespace coppice::broker {

/// When the source lets go of a message.
enum class ack_mode : std::uint8_t {
    on_confirm,  ///< When the destination has accepted it. A fault repeats messages, and loses
                 ///< none.
    on_publish,  ///< Just after the publish. A reject or a fault loses it.
    no_ack,      ///< As it delivers it. The same.
};

/// As `delete_after`: as many messages as the source held when the shovel first subscribed.
struct queue_length {};

struct shovel_options {
    /// The shovel ends cleanly once the source has let go of this many.
    std::variant<std::monostate, std::uint64_t, queue_length> delete_after{};
    /// The most credit that is out at once, and so the most that follows a block or an alarm.
    std::uint64_t slice = 64;
    /// In `on_confirm`, acknowledge an unroutable message in place of putting it back.
    bool drop_unroutable = false;
    /// A handshake or an outcome that takes this long, or up to twice it, leads to a new link.
    duration patience = std::chrono::seconds{60};
};

/// Raises or clears a named alarm. While any is raised, the shovel grants no credit.
struct alarm {
    std::string name;
    bool raised = true;
};

/// It has no buffer: it forwards what it is delivered, and controls the flow only by credit. So
/// there is no backlog to drain, past a limit or otherwise, and its handlers are the same in every
/// ack mode but for when they settle. At most `Window` messages are without an outcome.
template <std::move_constructible Body, ack_mode Mode = ack_mode::on_confirm,
          std::size_t Window = 1000>
    requires(Window > 0)
class shovel {
    struct end_down {};
    struct check {};
    struct backoff_over {};

public:
    using messages = coppice::messages<ready, delivery<Body>, exhausted, flow, outcome, alarm,
                                       end_down, check, backoff_over>;

    /// Holds a whole window of deliveries or outcomes, and their signals. Give it to both ends too
    /// if the window is above 1000, so that the shovel is never paused.
    using mailbox = coppice::mailbox<2 * Window + 24>;

    shovel(source<Body> from, destination<Body> to, std::shared_ptr<shovel_memory> memory,
           shovel_options options = {})
        : from_(std::move(from)),
          to_(std::move(to)),
          memory_(std::move(memory)),
          options_(options) {
        options_.slice = std::clamp<std::uint64_t>(options_.slice, 1, Window);
        if (const auto* const count = std::get_if<std::uint64_t>(&options_.delete_after))
            set_goal(*count);
    }

    void on_start(context& self) {
        if (memory_->flags().state == shovel_state::done || remaining() == 0) return finish(self);
        // By a message, so that an end which is down is a crash, and not a failed start.
        self.after(this, {}, end_down{});
    }

    void on_stop() {
        if (memory_->flags().state != shovel_state::done) show(shovel_state::starting);
    }

    /// Opens a new link.
    void on(end_down, context& self) {
        const link_id replaced = link_.id;
        for (subscription& each : link_.watches) each.cancel();
        link_ = {.id = new_link(self),
                 .watches = {self.monitor(this, from_, end_down{}),
                             self.monitor(this, to_, end_down{})}};
        ++memory_->links;
        show();
        if (!to_.send(open{link_.id, self.self(this), replaced}))
            return self.fail(destination_gone);
        if (!from_.send(subscribe<Body>{link_.id, self.self(this), Mode == ack_mode::no_ack})) {
            return self.fail("the source is not running");
        }
        expect_progress(self);
    }

    void on(const ready& answer, context& self) {
        if (answer.link != link_.id) return;
        if (std::holds_alternative<queue_length>(options_.delete_after)) {
            if (!answer.length)
                return self.fail("delete_after queue_length: the source has no length");
            set_goal(*answer.length);
        }
        link_.source_answered = true;
        react(self);
    }

    void on(flow signal, context& self) {
        if (signal.link != link_.id) return;
        link_.destination_answered = true;
        link_.blocked = signal.blocked;
        react(self);
    }

    void on(alarm signal, context& self) {
        memory_->change([&signal](shovel_status& shown) {
            signal.raised ? void(shown.alarms.insert(signal.name))
                          : void(shown.alarms.erase(signal.name));
        });
        react(self);
    }

    void on(delivery<Body> lent, context& self) {
        // Even on an earlier link the source has let go of it, so it counts.
        if constexpr (Mode == ack_mode::no_ack) ++memory_->let_go;
        if (lent.link != link_.id) return;
        if (lent.sequence != delivered()) return self.fail("a gap in the source's sequence");
        if (!to_.send(publish<Body>{link_.id, lent.sequence, std::move(lent.content)})) {
            return self.fail(destination_gone);
        }
        ++memory_->published;
        link_.owed.push_back(true);
        if constexpr (Mode == ack_mode::on_publish) let_go(lent.sequence);
        if constexpr (Mode == ack_mode::on_confirm) ++link_.unsettled;
        if (!link_.is_checked) expect_progress(self);
        grant();
    }

    void on(const outcome& result, context& self) {
        const std::uint64_t at = result.sequence - link_.oldest;
        if (result.link != link_.id || at >= link_.owed.size() || !link_.owed[at]) return;
        link_.owed[at] = false;
        for (; !link_.owed.empty() && !link_.owed.front(); ++link_.oldest) link_.owed.pop_front();
        ++(result.what == verdict::accepted ? memory_->accepted : memory_->refused);
        if constexpr (Mode == ack_mode::on_confirm) settle_on(result, self);
        is_finished() ? finish(self) : grant();
    }

    void on(exhausted news, context& self) {
        if (news.link != link_.id) return;
        link_.exhausted = true;
        react(self);
    }

    void on(backoff_over, context& self) {
        backing_off_ = false;
        react(self);
    }

    void on(check, context& self) {
        link_.is_checked = false;
        if (is_linked() && link_.owed.empty()) return;
        const bool has_moved = is_linked() && link_.oldest >= link_.due_by_check;
        has_moved ? expect_progress(self) : on(end_down{}, self);
    }

private:
    using reject_backoff = backoff<milliseconds<100>, seconds<5>>;
    static constexpr const char* destination_gone = "the destination is not running";

    struct link_state {
        link_id id = no_link;
        std::array<subscription, 3> watches{};  ///< The two ends, and the timer for `check`.
        bool source_answered = false;
        bool destination_answered = false;
        bool blocked = false;
        bool exhausted = false;
        bool is_checked = false;
        std::uint64_t granted = 0;
        std::uint64_t oldest = 0;     ///< The first sequence with no outcome, or the next to come.
        std::deque<bool> owed{};      ///< From there on: whether each still lacks its outcome.
        std::uint64_t unsettled = 0;  ///< Delivered, and neither let go nor put back.
        std::uint64_t due_by_check = 0;  ///< Where `oldest` must have got to by the next check.
    };

    [[nodiscard]] std::uint64_t delivered() const noexcept {
        return link_.oldest + link_.owed.size();
    }

    [[nodiscard]] bool is_linked() const noexcept {
        return link_.source_answered && link_.destination_answered;
    }

    [[nodiscard]] std::uint64_t remaining() const noexcept {
        const auto& goal = memory_->flags().remaining;
        return goal ? *goal - std::min<std::uint64_t>(*goal, memory_->let_go) : UINT64_MAX;
    }

    [[nodiscard]] bool is_finished() const noexcept {
        return link_.owed.empty() && (link_.exhausted || remaining() == 0);
    }

    void set_goal(std::uint64_t count) {
        memory_->change(
            [count](shovel_status& shown) { shown.remaining = shown.remaining.value_or(count); });
    }

    void let_go(std::uint64_t sequence) {
        if (from_.send(settle{link_.id, sequence})) ++memory_->let_go;
    }

    void settle_on(const outcome& result, context& self) {
        --link_.unsettled;
        if (result.what == verdict::accepted) rejects_ = 0;
        if (result.what == verdict::accepted ||
            (result.what == verdict::unroutable && options_.drop_unroutable)) {
            return let_go(result.sequence);
        }
        // The credit is withdrawn first, or the message would come straight back.
        if (!std::exchange(backing_off_, true)) {
            self.after(this, reject_backoff::delay(rejects_++, self.random()), backoff_over{});
            react(self);
        }
        from_.send(settle{link_.id, result.sequence, settlement::requeue});
    }

    /// A cause for holding back may have come or gone.
    void react(context& self) {
        if (link_.source_answered && is_finished()) return finish(self);
        show();
        if (memory_->flags().state == shovel_state::running) return grant();
        if (link_.granted > delivered()) from_.send(credit{link_.id, link_.granted = delivered()});
    }

    /// Tops the credit up to a slice, within the window and what `delete_after` leaves.
    void grant() {
        if (memory_->flags().state != shovel_state::running) return;
        const std::uint64_t wanted = remaining() - std::min(remaining(), link_.unsettled);
        const std::uint64_t limit =
            std::min(delivered() + std::min(options_.slice, wanted), link_.oldest + Window);
        if (limit <= std::max(link_.granted, delivered())) return;
        // Small top-ups are put off while an outcome is owed, as that will bring us here again.
        if (limit - link_.granted < options_.slice / 2 && !link_.owed.empty()) return;
        from_.send(credit{link_.id, link_.granted = limit});
    }

    void expect_progress(context& self) {
        link_.is_checked = true;
        link_.due_by_check = delivered();
        link_.watches[2] = self.after(this, options_.patience, check{});
    }

    void finish(context& self) {
        if (link_.id != no_link) from_.send(close{link_.id});
        show(shovel_state::done);
        self.stop();
    }

    void show() {
        const bool is_held = link_.blocked || backing_off_ || !memory_->flags().alarms.empty();
        show(!is_linked() ? shovel_state::starting
             : is_held    ? shovel_state::blocked
                          : shovel_state::running);
    }

    void show(shovel_state state) {
        memory_->change([&](shovel_status& shown) {
            shown.state = state;
            shown.destination_blocked = state == shovel_state::blocked && link_.blocked;
            shown.backing_off = state == shovel_state::blocked && backing_off_;
        });
    }

    source<Body> from_;
    destination<Body> to_;
    std::shared_ptr<shovel_memory> memory_;
    shovel_options options_;
    link_state link_;
    bool backing_off_ = false;
    std::uint32_t rejects_ = 0;
};

/// Declares a shovel as a child: restarted with backoff after a crash, and left alone once done.
template <fixed_string Name, actor Shovel,
          backoff_type Backoff = backoff<milliseconds<100>, seconds<5>>, class... Options>
using shovel_child = child<Name, Shovel, transient, Backoff, typename Shovel::mailbox, Options...>;

}  // namespace coppice::broker
