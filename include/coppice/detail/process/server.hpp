// What an own process does: it runs its actor, and gives it the parent's messages one at a time.
#pragma once

#include <coppice/detail/actor/look_ahead.hpp>
#include <coppice/detail/process/child_link.hpp>
#include <coppice/detail/typed/tuner.hpp>

#include <algorithm>
#include <cstdint>
#include <cstring>
#include <optional>
#include <span>
#include <string>
#include <tuple>
#include <utility>
#include <vector>

namespace coppice::detail::process {

class server;

/// It sends from inside the actor's tree, so that a drain lets the parent's messages in. It is
/// declared first, and so outlives the actor.
struct courier {
    struct look {};
    struct handled {};
    using messages = coppice::messages<look, handled>;
    static constexpr bool open_in_drain = true;

    void on(look, context& context);
    void on(handled) const;

    server* host;
};

/// One for each list of arguments that the program gives an actor of one type.
struct launcher {
    using function = void (*)(server&, wire::reader&);

    /// It puts itself at the head of `list`.
    launcher(std::uint64_t types, function how, const launcher*& list) noexcept
        : arguments(types), launch(how), next(std::exchange(list, this)) {}

    std::uint64_t arguments;  ///< It is the hash of their types.
    function launch;
    const launcher* next;
};

class server final : public child_link {
public:
    using deliverer = void (*)(server&, const record&);

    server(const launcher* launchers, std::span<const deliverer> deliverers) noexcept
        : launchers_(launchers), deliverers_(deliverers) {}

    void serve() {
        while (!has_ended_) {
            const bool is_timed = briefing_.handler_timeout != forever;
            if (is_timed) ++wire.page().steps;
            bool has_more = run(is_timed ? 1 : 1024);
            if (is_timed) ++wire.page().steps;
            receive();
            has_more |= review();
            if (has_more || has_ended_) continue;
            const std::optional<time_point> due = loop.next_deadline();
            sleep(due ? std::max(*due - loop.now(), duration::zero()) : forever);
        }
    }

    template <class Actor, class... Arguments>
    static void launch(server& self, wire::reader& in) {
        using tree =
            supervisor<child<"courier", courier>,
                       child<"actor", Actor, temporary, start_timeout<never>, stop_timeout<never>>>;
        auto given = in.read_all<std::tuple<Arguments...>>();
        tuner tuned(outline_of<root_of<tree>>);
        auto& spec = const_cast<child_spec&>(tuned.tuned().children().back().spec);
        spec.name = self.briefing_.path;
        spec.handler_timeout = self.briefing_.handler_timeout;
        const planted made = add_child<root_of<tree>, planted>(
            self.loop.root(), &tuned.tuned(), args<"courier">(&self),
            arguments<"actor", Arguments...>(std::move(given)));
        const auto top = backstage::make<handle<tree>>(made.top);
        self.tree_ = top;
        self.courier_ = top.template find<"courier">();
        self.own_actor = ref<actor_cell>(*backstage::node_of(top.template find<"actor">()));
        backstage::make<pending<exit_reason>>(begin_watch(*self.own_actor, need::exit))
            .then([&self](result<exit_reason> exit) {
                self.exit_ = exit ? std::move(*exit) : exit_reason{};
            });
        backstage::make<pending<handle<tree>>>(first_start{made.top})
            .then([&self](const result<handle<tree>>& outcome) {
                self.note_start(outcome ? result<void>() : outcome.error());
            });
    }

    template <class Message>
    static void deliver(server& self, const record& it) {
        wire::reader in(it.value, &self);
        auto message = in.read_all<Message>();
        if (in.failed()) return crash(*self.own_actor, "a message cannot be read: " + in.fault());
        // A process has one actor for all its life.
        static const auto& to = *new auto(backstage::make<address<Message>>(
            *self.own_actor, std::array{static_cast<message_index>(it.type)}));
        if (it.what == kind::message) return void(to.send(std::move(message)));
        to.ask(std::move(message), forever)
            .then([&self, number = it.number](const result<reply_t<Message>>& outcome) {
                add_answer(self.wire, number, outcome, self);
                self.flush();
            });
    }

private:
    friend courier;

    struct never {
        static constexpr duration value = forever;
    };

    enum class step : std::uint8_t {
        none,      ///< No message is in hand.
        sent,      ///< The actor has had a turn by the courier's next.
        flushing,  ///< That was not enough, so a flush will tell.
        settling,  ///< What the handler has sent is on its way to the ring.
    };

    // Records.

    void receive() {
        wire.read();
        while (const std::optional<record> next = wire.next()) {
            if (next->what == kind::message || next->what == kind::ask) {
                if (!is_dropping_) queue(*next);
            } else {
                obey(*next);
            }
        }
    }

    void queue(const record& it) {
        if (next_queued_ > queued_.size() / 2) queued_.erase(0, std::exchange(next_queued_, 0));
        queued_.append(it.value.data() - sizeof(record_head), sizeof(record_head) + it.size);
        hear_of(it.number);
    }

    void hear_of(std::uint64_t number) noexcept {
        last_heard_ = number;
        owes_idle_ = true;
    }

    void obey(const record& it) {
        wire::reader in(it.value, this);
        if (it.what == kind::start) {
            briefing_ = in.read_all<briefing>();
            if (briefing_.memory_limit != UINT64_MAX) posix::limit_memory(briefing_.memory_limit);
            while (launchers_ != nullptr && launchers_->arguments != it.number)
                launchers_ = launchers_->next;
        } else if (it.what == kind::arguments) {
            if (launchers_ == nullptr)
                return end({exit_kind::crashed, "its tree is not in the program's own executable"});
            launchers_->launch(*this, in);
        } else if (it.what == kind::answer) {
            if (const auto owed = askers.extract(it.number)) owed.mapped()->settle(in);
        } else if (it.what == kind::resume) {
            is_dropping_ = false;
            hear_of(it.number);
        } else if (it.what == kind::drain) {
            drain_limit_ = in.read_all<duration>();
            hear_of(it.number);
        } else if (it.what == kind::forget) {
            forget(it.number);
        } else {
            is_told_to_stop_ = true;
        }
    }

    void tell(record_head head) {
        wire.add(head);
        flush();
    }

    // The actor's life.

    void note_start(const result<void>& outcome) {
        if (!outcome) return end({exit_kind::crashed, cause_without_path(outcome.error().cause())});
        std::string why;
        if (own_actor->start_failure(own_actor->this_worker(), why) == errc::declined)
            return end({exit_kind::declined});
        has_started_ = true;
        tell({kind::started});
    }

    [[nodiscard]] std::string cause_without_path(const std::string& cause) const {
        const std::string lead = briefing_.path + ": ";
        return cause.starts_with(lead) ? cause.substr(lead.size()) : cause;
    }

    void end(const exit_reason& reason) {
        if (std::exchange(has_ended_, true)) return;
        wire.add({kind::ended}, reason);
        flush();
    }

    /// The loop has had a run. Returns whether this has given it more to do.
    bool review() {
        if (!has_started_) return false;
        if (exit_) return wind_up();
        if (step_ == step::none) review_deferring(), note_work();
        const bool has_mail = next_queued_ < queued_.size() && !is_told_to_stop_;
        const bool is_drain_due = drain_limit_ && !drain_ && !is_told_to_stop_;
        if (step_ == step::none && (has_mail || is_drain_due) && !std::exchange(is_look_due_, true))
            return courier_.send(courier::look{}), true;
        const bool is_idle =
            drain_ && step_ == step::none && !has_mail && !holds_up_drain(*own_actor);
        if (is_idle && std::exchange(owes_idle_, false)) tell({kind::idle, last_heard_});
        if (!is_told_to_stop_ || std::exchange(is_stopping_, true)) return false;
        // A drain that ends by itself says what has been lost.
        drain_hold_.reset();
        if (!is_idle) tree_.value().request_stop();
        return true;
    }

    /// The actor has gone. This waits for what it has sent, and for its drain's verdict.
    bool wind_up() {
        drain_hold_.reset();
        if (run(1024) || (drain_ && !drain_->ready())) return true;
        if (step_ != step::none && *exit_ == exit_kind::normal) count_as_finished();
        const result<void> drained = drain_ ? drain_->get() : result<void>();
        if (*exit_ != exit_kind::crashed && !stop_hooks_fault.empty())
            *exit_ = {exit_kind::crashed, stop_hooks_fault};
        if (*exit_ == exit_kind::shutdown && drained == errc::undelivered)
            *exit_ = {exit_kind::crashed, cause_without_path(drained.error().cause())};
        return end(*exit_), false;
    }

    [[nodiscard]] bool is_deferred(message_index type) const noexcept {
        return own_actor->sorting() != nullptr && own_actor->sorting()->is_deferred(type);
    }

    /// The parent's mailbox is to keep what the actor defers, so that it outlives a crash.
    void review_deferring() {
        if (is_dropping_ || (deferred_.empty() && own_actor->sorting() == nullptr)) return;
        std::vector<message_index> now;
        for (message_index type = 0; type < deliverers_.size(); ++type) {
            if (is_deferred(type)) now.push_back(type);
        }
        if (now == deferred_) return;
        deferred_ = std::move(now);
        is_dropping_ = true;
        next_queued_ = queued_.size();
        wire.add({kind::deferring, in_hand_.number}, deferred_);
        flush();
    }

    // The courier's turns.

    void take_turn(courier& me, context& context) {
        is_look_due_ = false;
        if (step_ == step::sent) {
            const auto type = static_cast<message_index>(in_hand_.type);
            const actor_status now = status_of(*own_actor, {});
            if (now.state != node_state::running) return;
            if (now.load > 0 && !is_deferred(type)) return await_handler(me, context, type);
            step_ = step::settling;
            if (has_stand_ins() || in_hand_.what == kind::ask) return settle();
        }
        if (step_ == step::flushing) return;
        if (step_ == step::settling) {
            if (flushes != flushes_at_last_turn_) return settle();
            review_deferring();
            count_as_finished();
        }
        receive();
        if (is_told_to_stop_ || exit_) return;
        if (drain_limit_ && !drain_) return begin_drain(me, context);
        if (next_queued_ < queued_.size()) begin_next();
    }

    /// Actors take their turns in order, so each that the handler has woken has one before this.
    void settle() {
        flushes_at_last_turn_ = flushes;
        courier_.send(courier::look{});
    }

    void await_handler(courier& me, context& context, message_index type) {
        step_ = step::flushing;
        // A flush through an address of one type does not wait for others that are deferred.
        const auto narrow = backstage::make<address<courier::look>>(*own_actor, std::array{type});
        context.pipe(
            &me, narrow.flush(forever), [](const result<void>&) { return courier::handled{}; },
            purpose::work);
    }

    void note_handled() {
        if (status_of(*own_actor, {}).state != node_state::running) return;
        step_ = step::settling;
        settle();
    }

    void begin_next() {
        std::memcpy(static_cast<void*>(&in_hand_), queued_.data() + next_queued_, sizeof in_hand_);
        const record next{in_hand_, std::string_view(queued_).substr(next_queued_ + sizeof in_hand_,
                                                                     in_hand_.size)};
        next_queued_ += sizeof in_hand_ + in_hand_.size;
        // Relaxed: the parent reads these two once this process has gone.
        wire.page().type_in_hand.store(static_cast<message_index>(next.type),
                                       std::memory_order_relaxed);
        wire.page().begun.store(next.number, std::memory_order_relaxed);
        step_ = step::sent;
        deliverers_[next.type](*this, next);
        settle();
    }

    void count_as_finished() {
        step_ = step::none;
        note_work();
        // While more are queued, a wish to be woken that is just missed is seen after the next.
        const bool is_last = next_queued_ == queued_.size();
        is_last ? wire.page().finished.store(in_hand_.number)
                : wire.page().finished.store(in_hand_.number, std::memory_order_release);
        wire.ring_if_wanted(in_all);
    }

    /// Relaxed: the parent reads it once this process has gone.
    void note_work() {
        actor_waits* const its = own_actor->waits();
        wire.page().has_work.store(its != nullptr && its->has_under_way(effort::work) ? 1 : 0,
                                   std::memory_order_relaxed);
    }

    /// Only the parent can tell when the drain is over, so the courier has work until then.
    void begin_drain(courier& me, context& context) {
        auto [call, released] = context.make_completion();
        drain_hold_ = std::move(call);
        context.pipe(
            &me, std::move(released), [](const result<void>&) { return courier::look{}; },
            purpose::work);
        drain_ =
            tree_.value().request_drain(std::max(drain_limit_.value_or(forever), duration::zero()));
    }

    const launcher* launchers_;
    std::span<const deliverer> deliverers_;  // By the index of their type.
    briefing briefing_;
    std::optional<supervisor_handle> tree_;
    address<courier::look> courier_;

    std::string queued_;  // It has the records of messages that are yet to be begun.
    std::size_t next_queued_ = 0;
    record_head in_hand_;
    step step_ = step::none;
    bool is_look_due_ = false;
    std::uint64_t flushes_at_last_turn_ = 0;

    std::vector<message_index> deferred_;
    bool is_dropping_ = false;  // See `kind::deferring`.

    std::optional<duration> drain_limit_;
    std::optional<pending<void>> drain_;
    std::optional<completion<void>> drain_hold_;
    std::uint64_t last_heard_ = 0;
    bool owes_idle_ = false;

    bool has_started_ = false;
    bool is_told_to_stop_ = false;
    bool is_stopping_ = false;
    std::optional<exit_reason> exit_;
    bool has_ended_ = false;
};

inline void courier::on(look /*order*/, context& context) { host->take_turn(*this, context); }
inline void courier::on(handled /*news*/) const { host->note_handled(); }

}  // namespace coppice::detail::process
