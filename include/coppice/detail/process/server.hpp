// What an own process does: it runs its actor, and gives it the parent's messages one at a time.
#pragma once

#include <coppice/detail/actor/look_ahead.hpp>
#include <coppice/detail/process/answers.hpp>
#include <coppice/detail/typed/tuner.hpp>

#include <algorithm>
#include <cstdint>
#include <cstring>
#include <deque>
#include <memory>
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
    struct handled {
        std::uint64_t number;
    };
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
        auto to_courier = args<"courier">(&self);
        arguments<"actor", Arguments...> to_actor(std::move(given));
        auto bindings = bindings_for<root_of<tree>>(to_courier, to_actor);
        bindings.back().vtable = &self.watch_handlers(*bindings.back().vtable);
        const auto made = add_bound_child<planted>(self.loop.root(), tuned.tuned(), bindings);
        const auto top = backstage::make<handle<tree>>(made.top);
        self.tree_ = top;
        self.courier_ = top.template find<"courier">();
        self.own_actor = ref<actor_cell>(*backstage::node_of(top.template find<"actor">()));
        // Only an actor that has these remembers that it has declined.
        self.own_actor->own_extras();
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
        if (in.failed()) return self.fail_on(it.number, "a message cannot be read: " + in.fault());
        // A process has one actor for all its life.
        static const auto& to = *new auto(backstage::make<address<Message>>(
            *self.own_actor, std::array{static_cast<message_index>(it.type)}));
        if (it.what == kind::message) return void(to.send(std::move(message)));
        self.answer_ =
            std::make_unique<answer_of<reply_t<Message>>>(to.ask(std::move(message), forever));
    }

private:
    friend courier;

    static constexpr const char* too_large = "its process has no memory for a message";

    struct never {
        static constexpr duration value = forever;
    };

    enum class step : std::uint8_t {
        none,      ///< No message is in hand.
        sent,      ///< The actor has had a turn by the courier's next.
        flushing,  ///< That was not enough, so a flush will tell.
    };

    /// Returns a copy of `usual` whose handlers say when they begin. The actor's own mail may come
    /// first, and a crash there must not cost the parent's message.
    const actor_vtable& watch_handlers(const actor_vtable& usual) {
        usual_entries_ = usual.messages;
        watched_entries_.assign(usual.messages, usual.messages + usual.message_count + 1);
        for (message_entry& each : std::span(watched_entries_).first(usual.message_count))
            each.handle = &call_handler;
        vtable_.emplace(usual).messages = watched_entries_.data();
        return *vtable_;
    }

    static void call_handler(actor_cell& actor, request* ask) {
        auto& self = static_cast<server&>(only());
        const message_index type = actor.box.slot.type;
        if (self.step_ != step::none && self.last_begun == self.in_hand_.number)
            self.count_as_finished();
        if (self.step_ != step::none && type == self.in_hand_.type && !actor.box.slot.is_own()) {
            // Relaxed: the parent relies on these two once this process has gone.
            self.wire.page().type_in_hand.store(type, std::memory_order_relaxed);
            self.wire.page().begun.store(self.last_begun = self.in_hand_.number,
                                         std::memory_order_relaxed);
        }
        self.usual_entries_[type].handle(actor, ask);
    }

    // Records.

    /// A large message is never sent ahead, so one that does not fit is the next that is due.
    void receive() {
        if (!attempt([this] { read_records(); })) fail_on(last_heard_ + 1, too_large);
    }

    /// The message cannot reach its handler. It would do the same to every instance, and so counts
    /// as begun.
    [[noreturn]] void fail_on(std::uint64_t number, const std::string& why) {
        wire.page().begun = number;
        end({exit_kind::crashed, why});
        std::_Exit(EXIT_FAILURE);
    }

    void read_records() {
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
            to_forget_.emplace_back(last_heard_, it.number);
        } else {
            is_told_to_stop_ = true;
        }
    }

    /// A queued message may have the address in it, and reading that would make a new stand-in.
    void forget_what_is_due() {
        for (; !to_forget_.empty(); to_forget_.pop_front()) {
            const auto [last_message_before, address] = to_forget_.front();
            if (next_queued_ < queued_.size() && in_hand_.number < last_message_before) return;
            forget(address);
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
        forget_what_is_due();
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
        see_to_answer();
        if (run(1024) || (drain_ && !drain_->ready())) return true;
        if (step_ != step::none && last_begun == in_hand_.number && *exit_ == exit_kind::normal)
            count_as_finished();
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
        for (message_index type = 0; type < own_actor->vtable.message_count; ++type) {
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
            count_as_finished();
        }
        if (step_ == step::flushing) return;
        receive();
        if (is_told_to_stop_ || exit_) return;
        if (drain_limit_ && !drain_) return begin_drain(me, context);
        review_deferring();
        if (next_queued_ < queued_.size()) begin_next();
    }

    void await_handler(courier& me, context& context, message_index type) {
        step_ = step::flushing;
        // The handler may give its answer long before it ends.
        see_to_answer();
        // A flush through an address of one type does not wait for others that are deferred.
        const auto narrow = backstage::make<address<courier::look>>(*own_actor, std::array{type});
        context.pipe(
            &me, narrow.flush(forever),
            [number = in_hand_.number](const result<void>&) { return courier::handled{number}; },
            purpose::work);
    }

    void note_handled(std::uint64_t number) {
        if (step_ == step::none || number != in_hand_.number) return;
        if (status_of(*own_actor, {}).state != node_state::running) return;
        count_as_finished();
        courier_.send(courier::look{});
    }

    void begin_next() {
        std::memcpy(static_cast<void*>(&in_hand_), queued_.data() + next_queued_, sizeof in_hand_);
        const record next{in_hand_, std::string_view(queued_).substr(next_queued_ + sizeof in_hand_,
                                                                     in_hand_.size)};
        next_queued_ += sizeof in_hand_ + in_hand_.size;
        step_ = step::sent;
        if (!attempt([&] { deliverers_[next.type](*this, next); })) fail_on(next.number, too_large);
        courier_.send(courier::look{});
    }

    void see_to_answer() {
        if (answer_ != nullptr)
            std::exchange(answer_, nullptr)->write_when_there(*this, in_hand_.number);
    }

    void count_as_finished() {
        // A message that the actor has put off by a timer's `defer` is its own to lose from now on.
        last_begun = in_hand_.number;
        see_to_answer();
        review_deferring();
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
    std::unique_ptr<any_answer> answer_;
    step step_ = step::none;
    bool is_look_due_ = false;
    std::deque<std::pair<std::uint64_t, std::uint64_t>> to_forget_;

    const message_entry* usual_entries_ = nullptr;
    std::vector<message_entry> watched_entries_;
    std::optional<actor_vtable> vtable_;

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
inline void courier::on(handled news) const { host->note_handled(news.number); }

}  // namespace coppice::detail::process
