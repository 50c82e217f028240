// The child's side of the link: an event loop, and an actor that stands in for each of the
// parent's.
#pragma once

#include <coppice/detail/actor/interception.hpp>
#include <coppice/detail/actor/look_ahead.hpp>
#include <coppice/detail/process/parent_link.hpp>
#include <coppice/event_loop.hpp>
#include <coppice/supervisor.hpp>

#include <atomic>
#include <cstdint>
#include <cstdlib>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <utility>

namespace coppice::detail::process {

class child_link : public address_book {
public:
    child_link() : wire(link::child, posix::childs_memory, posix::childs_bell) {
        if (!wire.is_mapped()) std::_Exit(EXIT_FAILURE);
        only_ = this;
    }
    child_link(const child_link&) = delete;
    child_link& operator=(const child_link&) = delete;

    std::optional<std::uint64_t> number_of(actor_cell& actor, const of_type& /*type*/) override {
        if (&actor == own_actor.get()) return own_number;
        const auto found = numbers_.find(&actor);
        if (found != numbers_.end()) return found->second;
        return status_of(actor, {}).is_ending ? std::optional(UINT64_MAX) : std::nullopt;
    }

    ref<actor_cell> actor_at(std::uint64_t number, const of_type& type) override {
        ref<actor_cell>& stand_in = stand_ins_[number][type.start_stand_in];
        if (!stand_in) {
            stand_in = type.start_stand_in(*this);
            numbers_.emplace(stand_in.get(), number);
        }
        return stand_in;
    }

    /// A process has one.
    [[nodiscard]] static child_link& only() noexcept { return *only_; }

    /// A send that cannot cross must not pass in silence, so it is the actor's crash.
    template <class Message>
    void send(const actor_cell& stand_in, const Message& message,
              reply_to<reply_t<Message>> asker) {
        const auto to = numbers_.find(&stand_in);
        if (to == numbers_.end()) return asker.fail(errc::not_running);
        const record_head head{asker.is_asked() ? kind::ask : kind::message, ++last_ask_,
                               hash_of_type<Message>, to->second};
        if (const auto fault = wire.add(head, message, this)) {
            const std::string why = "a message cannot cross to its parent: " + *fault;
            return asker.is_asked() ? asker.fail(why) : crash(*own_actor, why);
        }
        if (asker.is_asked())
            askers.emplace(head.number,
                           std::make_unique<owed_to<reply_t<Message>>>(std::move(asker)));
        flush();
    }

    void forget(std::uint64_t number) {
        const auto gone = stand_ins_.extract(number);
        if (!gone) return;
        for (const auto& [type, stand_in] : gone.mapped()) {
            numbers_.erase(stand_in.get());
            backstage::make<supervisor_handle>(ref<node>(*stand_in->parent)).request_stop();
        }
    }

    /// Returns when all that has been added is in the ring, and so outlives a crash.
    void flush() {
        for (wire.write(); wire.unsent() > 0; wire.write()) {
            wire.read();
            // A wait for the parent is no part of a step's time.
            const std::uint64_t is_in_step = wire.page().steps % 2;
            wire.page().steps += is_in_step;
            sleep(forever);
            wire.page().steps += is_in_step;
            if (is_in_step != 0) restart_handlers_clock(*own_actor);
        }
    }

    /// Returns when the parent has done anything, the loop has work, or `limit` has passed.
    void sleep(duration limit) {
        const auto has_news = [this] { return wire.has_news() || is_woken_; };
        if (!eagerly_.until(has_news)) {
            wire.want(in_records);
            is_asleep_ = true;
            const posix::heard last = has_news()
                                          ? posix::heard::nothing
                                          : posix::listen(posix::childs_bell, alarm_.get(), limit);
            if (last == posix::heard::hang_up) std::_Exit(EXIT_FAILURE);
            if (last == posix::heard::other) alarm_.clear();
            is_asleep_ = false;
            wire.want(in_nothing);
        }
        is_woken_ = false;
    }

    bool run(std::size_t most_steps) {
        is_woken_ = false;
        return loop.run(most_steps);
    }

    /// It can start a tree from an outline of its own making.
    struct open_loop : event_loop {
        using event_loop::event_loop;
        using event_loop::root;
    };

    link wire;
    ref<actor_cell> own_actor;
    std::uint64_t last_begun = 0;  ///< The actor has begun the message with this sequence number.
    std::string stop_hooks_fault;

private:
    void observe(const event& it) {
        if (it.kind == event_kind::crashed && it.message_type == "on_stop")
            stop_hooks_fault = it.reason;
        if (it.kind != event_kind::stuck) return;
        wire.add({kind::stuck}, std::string(it.reason));
        flush();
    }

    static inline constinit child_link* only_ = nullptr;

    std::uint64_t last_ask_ = 0;
    eager_wait eagerly_;
    posix::alarm alarm_;

    // Sequentially consistent: the loop's thread sets the second and then reads the first, and a
    // thread that wakes it does the opposite.
    std::atomic<bool> is_woken_{false};
    std::atomic<bool> is_asleep_{false};

public:
    open_loop loop{{.wake =
                        [this] {
                            is_woken_ = true;
                            if (is_asleep_) alarm_.raise();
                        },
                    .observer = coppice::observe([this](const event& it) { observe(it); })}};
    std::map<std::uint64_t, std::unique_ptr<owed_answer>> askers;

protected:
    ~child_link() = default;

private:
    using starter = decltype(of_type::start_stand_in);
    std::map<std::uint64_t, std::map<starter, ref<actor_cell>>> stand_ins_;
    std::map<const actor_cell*, std::uint64_t> numbers_;
};

/// It writes a message to the ring in the send itself. So all that the actor sends keeps its order,
/// and outlives a crash.
template <class... Messages>
struct stand_in {
    using messages = coppice::messages<Messages...>;

    /// These come from the actor's own threads.
    template <accepted_message<messages> Message>
    void on(const Message& message, reply_to<reply_t<Message>> asker, context& context) const {
        child_link::only().send(backstage::cell_of(context), message, std::move(asker));
    }

    static void take(actor_cell& to, letter& message, request* ask) {
        constexpr std::array<void (*)(actor_cell&, letter&, request*), sizeof...(Messages)> by_type{
            &take_as<Messages>...};
        by_type[message.type](to, message, ask);
    }

private:
    template <class Message>
    static void take_as(actor_cell& to, letter& message, request* ask) {
        child_link::only().send(to, layout<Message>::open(message),
                                backstage::make<reply_to<reply_t<Message>>>(ask));
    }
};

/// The outcome of `add_child` that has the new tree at once.
struct planted {
    explicit planted(first_start begun) noexcept : top(std::move(begun.child)) {}
    explicit planted(const error& /*cause*/) noexcept { std::abort(); }

    ref<node> top;
};

template <class... Messages>
ref<actor_cell> start_stand_in(child_link& in) {
    using actor = stand_in<Messages...>;
    using tree = supervisor<child<"parent", actor>>;
    static constexpr actor_vtable vtable = [] {
        actor_vtable usual = hosted_with<actor, false>::vtable;
        usual.admit = &intercept_with<&actor::take>;
        return usual;
    }();
    auto none = args<"parent">();
    auto bindings = bindings_for<root_of<tree>>(none);
    bindings.front().vtable = &vtable;
    const auto made = add_bound_child<planted>(in.loop.root(), outline_of<root_of<tree>>, bindings);
    actor_cell& cell = actor_cell::of(node_on(*made.top, route_to<tree, "parent">.steps, 0));
    admit_each(cell);
    return ref<actor_cell>(cell);
}

}  // namespace coppice::detail::process
