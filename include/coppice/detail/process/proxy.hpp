// Stands in a tree for an actor in another process. Each handler lasts until the child's has ended.
#pragma once

#include <coppice/detail/actor/look_ahead.hpp>
#include <coppice/detail/process/parent_link.hpp>

#include <algorithm>
#include <array>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <utility>
#include <vector>

namespace coppice::detail::process {

/// The message of a handler that is waiting. It may have to be sent again, or given to the next
/// instance.
class message_in_hand {
public:
    message_in_hand() = default;
    message_in_hand(const message_in_hand&) = delete;
    message_in_hand& operator=(const message_in_hand&) = delete;
    virtual ~message_in_hand() = default;

    virtual std::optional<std::string> add_to(parent_link& to, kind what) const = 0;
    virtual void give_back(actor_cell& to, owed_answer* owed) = 0;

    std::uint64_t number = 0;
};

template <class Message>
std::optional<std::string> add_message(parent_link& to, kind what, message_index type,
                                       const Message& message) {
    auto fault = to.wire().add({what, to.last_sent + 1, type}, message, &to.addresses);
    if (!fault) ++to.last_sent;
    return fault;
}

template <class Message>
class in_hand final : public message_in_hand {
public:
    in_hand(Message&& message, message_index type) : message_(std::move(message)), type_(type) {}

    std::optional<std::string> add_to(parent_link& to, kind what) const override {
        return add_message(to, what, type_, message_);
    }

    void give_back(actor_cell& to, owed_answer* owed) override {
        auto* const asker =
            owed != nullptr ? &static_cast<owed_to<reply_t<Message>>*>(owed)->asker : nullptr;
        if (asker != nullptr && !asker->wanted()) return;
        const letter sealed = layout<Message>::seal(to.this_worker(), type_, std::move(message_));
        leave_for_next_instance(to, sealed,
                                asker != nullptr ? backstage::ask_of(*asker).get() : nullptr);
        if (asker != nullptr) backstage::ask_of(*asker) = {};
    }

private:
    Message message_;
    message_index type_;
};

/// Plain messages that wait in the mailbox are sent *ahead*, so that the child need not wait for
/// each. They leave the mailbox when it has finished them.
class proxy {
public:
    /// Sends one ahead, and returns whether it could.
    using sender = bool (*)(parent_link&, letter&);

    template <class Message>
    static bool send_ahead(parent_link& to, letter& it) {
        const std::size_t before = to.wire().unsent();
        if (add_message(to, kind::message, it.type, layout<Message>::open(it))) return false;
        if (to.wire().unsent() - before <= shared_page::capacity) return true;
        // A child that has no memory for a large one must not crash in another's handler.
        to.wire().take_back(before);
        --to.last_sent;
        return false;
    }

    proxy(context& owner, const std::string& role, std::span<const sender> senders)
        : context_(owner),
          cell_(backstage::cell_of(owner)),
          senders_(senders),
          child_(owner, role) {}
    proxy(const proxy&) = delete;
    proxy& operator=(const proxy&) = delete;

    ~proxy() { end_child(); }

    [[nodiscard]] parent_link& child() noexcept { return child_; }

    task<> start() {
        auto waiting = wait_until([this] { return child_.heard.has_started; });
        co_await waiting;
        if (!child_.heard.has_started && child_.is_over()) end_as_child_did();
    }

    /// Returns whether the child has finished it already. Otherwise `finish_in_hand` must follow.
    template <class Message>
    bool begin(Message& message, message_index type, reply_to<reply_t<Message>>& asker) {
        const bool is_ahead = ahead_ > 0;
        const std::uint64_t number = is_ahead ? (--ahead_, first_ahead_++) : 0;
        if (is_draining_) hold_drain();
        if (is_ahead && number <= child_.heard.finished) return go_on(), review_drain(), true;
        in_hand_ = std::make_unique<in_hand<Message>>(std::move(message), type);
        in_hand_->number = number;
        child_.wire().want(in_nothing);
        if (is_ahead) return false;
        if (const auto fault =
                in_hand_->add_to(child_, asker.is_asked() ? kind::ask : kind::message)) {
            in_hand_.reset();
            const std::string why = "the message cannot cross to its process: " + *fault;
            asker.is_asked() ? asker.fail(why) : context_.fail(why);
            return listen_again(), review_drain(), true;
        }
        in_hand_->number = child_.last_sent;
        if (asker.is_asked())
            child_.askers.emplace(child_.last_sent,
                                  std::make_unique<owed_to<reply_t<Message>>>(std::move(asker)));
        return false;
    }

    /// A crash must end the child before the handler ends, which would fail its ask.
    task<> finish_in_hand() {
        rollback on_crash([this] { end_child(); });
        go_on();
        auto waiting = wait_until([this] { return child_.heard.finished >= in_hand_->number; });
        co_await waiting;
        const bool is_finished = child_.heard.finished >= in_hand_->number;
        if (cell_.has_failed()) co_return;
        if (!is_finished && child_.is_over()) co_return end_as_child_did();
        on_crash.dismiss();
        if (!is_finished) co_return;
        in_hand_.reset();
        listen_again();
        go_on();
        review_drain();
    }

    /// Between handlers it hears what the child's timers and tasks do, and of its death.
    task<> keep_listening() {
        while (!child_.is_over()) {
            auto [call, woken] = context_.make_completion(look_interval());
            child_.door().wake_with(doorbell::task, std::move(call));
            child_.wire().want(in_records);
            if (!child_.has_news()) {
                const result<void> outcome = co_await woken;
                if (outcome == errc::stopping) co_return;
            }
            exchange();
            if (is_timed() && fail_if_step_is_late()) co_return;
        }
        // The handlers of those that were sent ahead have yet to hear how they went.
        while (ahead_ > 0) co_await context_.sleep(std::chrono::milliseconds{1});
        end_child();
        end_as_child_did();
    }

    void drain() {
        is_draining_ = true;
        child_.heard.idle_at.reset();
        const time_point limit = cell_.limits_of_drain().work;
        child_.wire().add({kind::drain, child_.last_sent},
                          limit == end_of_time ? forever : limit - context_.now());
        hold_drain();
        exchange();
    }

    /// After a crash the destructor kills the child, as it does at the stop deadline.
    task<> stop(exit_kind why) {
        if (why == exit_kind::crashed || child_.is_over()) co_return;
        const bool has_ended_itself = child_.heard.ending.has_value();
        child_.wire().add({kind::stop});
        auto waiting = wait_until([] { return false; });
        co_await waiting;
        if (!child_.is_over()) co_return;
        const std::optional<exit_reason>& ending = child_.heard.ending;
        if (!ending || (!has_ended_itself && *ending == exit_kind::crashed)) end_as_child_did();
    }

private:
    /// So many messages, or bytes, are enough to keep the child busy.
    static constexpr std::size_t most_ahead = 512;
    static constexpr std::size_t most_unsent = shared_page::capacity;

    /// What the child has begun leaves the mailbox, and the rest stays for the next instance.
    void end_child() noexcept {
        if (!child_.is_linked() || std::exchange(has_ended_child_, true)) return;
        attempt([this] {
            child_.end();
            void_what_child_has_dropped();
        });
        const std::uint64_t begun = child_.begun();
        pass_over(begun);
        ahead_ = 0;
        if (child_.wire().page().has_work == 0) release_drain();
        if (in_hand_ == nullptr || in_hand_->number <= begun) return;
        const auto owed = child_.askers.find(in_hand_->number);
        attempt([&] {
            in_hand_->give_back(cell_, owed != child_.askers.end() ? owed->second.get() : nullptr);
        });
    }

    /// It also returns if the child has gone, or this instance is told to stop.
    template <class Condition>
    task<> wait_until(Condition holds) {
        const auto has_news = [this] { return child_.has_news() || child_.has_progress(); };
        while (child_.is_linked()) {
            exchange();
            if (holds() || child_.is_over()) co_return;
            if (eagerly_.until(has_news) && ++rounds_ % 64 != 0) continue;
            auto [call, woken] = in_hand_ != nullptr && is_timed()
                                     ? context_.make_completion(look_interval())
                                     : context_.make_completion();
            child_.door().wake_with(doorbell::handler, std::move(call));
            child_.wire().want(in_all);
            // A child that keeps it busy must not keep it from a stop or a time limit.
            if (has_news()) {
                child_.door().ring();
                woken = context_.sleep({});
            }
            const result<void> outcome = co_await woken;
            child_.wire().want(in_nothing);
            if (outcome == errc::stopping) co_return;
            if (outcome == errc::timeout && review_wait_in_line()) co_return;
        }
    }

    /// A message that waits behind the child's own handlers has not begun to use its time. Returns
    /// whether one of those is late.
    bool review_wait_in_line() {
        const std::uint64_t steps = child_.wire().page().steps;
        const bool is_running = steps % 2 != 0 || steps != last_steps_;
        const bool is_in_line = child_.wire().page().begun < in_hand_->number;
        const std::uint64_t was_in_line =
            std::exchange(last_in_line_, is_in_line ? in_hand_->number : 0);
        if (is_in_line && fail_if_step_is_late()) return true;
        if (is_in_line ? is_running : was_in_line == in_hand_->number)
            restart_handlers_clock(cell_);
        return false;
    }

    void exchange() {
        child_.exchange();
        void_what_child_has_dropped();
        if (ahead_ == 0 && deferred_) defer_as_child_does();
        review_drain();
    }

    /// The task may be asleep, and a handler has taken back its wish to be woken.
    void listen_again() {
        child_.wire().want(in_records);
        if (child_.has_news()) child_.door().ring();
    }

    /// Those ahead that the child has got to, up to this sequence number, leave the mailbox.
    void pass_over(std::uint64_t last) noexcept {
        if (ahead_ == 0 || last < first_ahead_) return;
        const auto count =
            static_cast<std::size_t>(std::min<std::uint64_t>(ahead_, last + 1 - first_ahead_));
        pass_over_ahead(cell_, count);
        ahead_ -= count;
        first_ahead_ += count;
    }

    /// It sends more ahead once half of the last are finished, as it has to step over the rest.
    void go_on() {
        pass_over(child_.heard.finished);
        if (deferred_) return ahead_ == 0 ? defer_as_child_does() : void();
        // An urgent message could not overtake those that were ahead.
        if (ahead_ > top_up_at_ || cell_.vtable.make_sorter != nullptr) return;
        if (ahead_ == 0) first_ahead_ = child_.last_sent + 1;
        if (child_.is_over() || child_.heard.ending) return;
        look_ahead(cell_, ahead_, [this](letter& next) {
            bool is_sent = false;
            if (ahead_ < most_ahead && child_.wire().unsent() < most_unsent)
                attempt([&] { is_sent = senders_[next.type](child_, next); });
            return is_sent && ++ahead_ > 0;
        });
        top_up_at_ = ahead_ / 2;
        child_.wire().write();
    }

    /// A child that begins or ceases to defer a type drops all that it has yet to take, as their
    /// order may change.
    void void_what_child_has_dropped() {
        if (!child_.heard.deferring) return;
        const std::uint64_t last_taken = child_.heard.deferring->first;
        deferred_ = std::move(child_.heard.deferring->second);
        child_.heard.deferring.reset();
        ahead_ = static_cast<std::size_t>(std::min<std::uint64_t>(
            ahead_, last_taken + 1 - std::min(last_taken + 1, first_ahead_)));
        child_.wire().add({kind::resume, child_.last_sent});
        if (in_hand_ != nullptr && in_hand_->number > last_taken) {
            auto owed = child_.askers.extract(in_hand_->number);
            in_hand_->add_to(child_, owed ? kind::ask : kind::message);
            in_hand_->number = child_.last_sent;
            if (owed) child_.askers.emplace(in_hand_->number, std::move(owed.mapped()));
        }
        child_.wire().write();
    }

    void defer_as_child_does() {
        const std::vector<message_index> wanted = std::exchange(deferred_, std::nullopt).value();
        std::array<std::vector<message_index>, 2> types;
        for (message_index type = 0; type < cell_.vtable.message_count; ++type) {
            if (!cell_.vtable.messages[type].is_urgent)
                types[std::ranges::count(wanted, type) > 0 ? 1 : 0].push_back(type);
        }
        set_deferred(cell_, types[0], false);
        set_deferred(cell_, types[1], true);
    }

    /// A drain waits until the child says that it has no work left.
    void hold_drain() {
        if (drain_hold_) return;
        auto [call, released] = context_.make_completion();
        drain_hold_ = std::move(call);
        drain_task_ = backstage::make<subscription>(launch_in_background(
            cell_, await_release(std::move(released)), SIZE_MAX, purpose::work));
    }
    void review_drain() noexcept {
        if (child_.heard.idle_at == child_.last_sent) release_drain();
    }
    void release_drain() noexcept {
        drain_task_.cancel();
        drain_hold_.reset();
    }
    task<> await_release(pending<void> released) const { co_await released; }

    [[nodiscard]] bool is_timed() const noexcept { return cell_.spec.handler_timeout != forever; }
    [[nodiscard]] duration look_interval() const noexcept {
        return is_timed() ? cell_.spec.handler_timeout / 8 : forever;
    }

    /// The child cannot end a handler that is running, so the parent times each of its steps.
    [[nodiscard]] bool fail_if_step_is_late() {
        const std::uint64_t steps = child_.wire().page().steps.load();
        if (std::exchange(last_steps_, steps) != steps || steps % 2 == 0)
            step_seen_at_ = context_.now();
        if (context_.now() - step_seen_at_ < cell_.spec.handler_timeout) return false;
        context_.fail("a handler in its process passed its handler_timeout");
        return true;
    }

    void end_as_child_did() {
        if (const std::optional<exit_reason>& ending = child_.heard.ending) {
            if (*ending == exit_kind::declined) return context_.decline();
            return *ending == exit_kind::crashed ? context_.fail(ending->text) : context_.stop();
        }
        std::string why = child_.fault();
        if (child_.is_linked() && child_.begun() > child_.heard.finished) {
            const message_index type = child_.wire().page().type_in_hand;
            if (type < senders_.size()) append(why, {" while handling ", cell_.label(type)});
        }
        context_.fail(why);
    }

    context& context_;
    actor_cell& cell_;
    std::span<const sender> senders_;  // By the index of their type.
    parent_link child_;
    eager_wait eagerly_;
    std::uint32_t rounds_ = 0;

    std::unique_ptr<message_in_hand> in_hand_;
    std::size_t ahead_ = 0;          // So many of the next letters have been sent,
    std::uint64_t first_ahead_ = 0;  // with sequence numbers from this one on.
    std::size_t top_up_at_ = 0;

    /// The child defers these types. The mailbox does so once those ahead have had their turn.
    std::optional<std::vector<message_index>> deferred_;

    bool is_draining_ = false;
    std::optional<completion<void>> drain_hold_;
    subscription drain_task_;
    bool has_ended_child_ = false;
    std::uint64_t last_in_line_ = 0;
    std::uint64_t last_steps_ = 0;
    time_point step_seen_at_{};
};

}  // namespace coppice::detail::process
