// No users' code runs under a lock, or on a thread that did not ask for it.
#include <optional>
#include <stop_token>

#include "pool_support.hpp"

namespace test::locking {

/// A message that calls back when it is moved, or when the last of its line is destroyed.
struct Busy {
    Busy(std::function<void()> when_moved, std::function<void()> when_destroyed = {})
        : moved(std::move(when_moved)), destroyed(std::move(when_destroyed)) {}
    // NOLINTNEXTLINE(performance-noexcept-move-constructor): the tests make it throw.
    Busy(Busy&& other)
        : moved(std::move(other.moved)), destroyed(std::exchange(other.destroyed, {})) {
        if (moved) moved();
    }
    ~Busy() {
        if (destroyed) destroyed();
    }

    std::function<void()> moved;
    std::function<void()> destroyed;
};

struct Taker {
    using messages = cp::messages<Busy, std::function<void()>>;
    void on(const Busy&) {}

    /// Leaves a message for an instance that will never handle it.
    void on(const std::function<void()>& when_destroyed, cp::context& context) {
        context.self(this).send(Busy({}, when_destroyed));
        context.fail("boom");
    }
};

struct Deferrer {
    using messages = cp::messages<Busy, Note>;
    void on_start(cp::context& context) { context.defer<Busy>(this); }
    void on(const Busy&) {}
    void on(Note) {}
};

template <class... Options>
using WithTaker = cp::supervisor<generous, kid<"a">, cp::child<"taker", Taker, Options...>>;

TEST_CASE("a message's move may call coppice, however it is sent") {
    pooled<WithTaker<>> test;
    const auto a = test.at<"a">();
    const auto taker = test.at<"taker">();
    const auto noting_move = [&](int number) {
        return Busy([&a, number] { a.send(Note{number}); });
    };
    CHECK(taker.send(noting_move(1)));
    CHECK(taker.try_send(noting_move(2)));
    CHECK(taker.ask(noting_move(3)).get());
    CHECK(a.ask(Do{[&](Puppet&, cp::context&) { CHECK(taker.try_send(noting_move(4))); }}).get());
    CHECK(a.ask(Echo{}).get());
    CHECK(test.notes("a") == iota(1, 4));
}

TEST_CASE("a message that is being moved in counts against the limit, and a drain waits for it") {
    pooled<WithTaker<cp::mailbox<1>>> test;
    const auto taker = test.at<"taker">();
    gate moving;
    std::thread sender([&] { CHECK(taker.send(Busy([&] { moving.pass(); }))); });
    CHECK(moving.holds());
    CHECK(taker.try_send(Busy({})) == cp::errc::full);
    std::thread drainer([&] { CHECK(test.tree.drain(1min)); });
    CHECK(eventually([&] { return taker.try_send(Busy({})) == cp::errc::stopping; }));
    moving.open();
    sender.join();
    drainer.join();
    CHECK(test.runtime.stats().handled == 1);
}

TEST_CASE("a thread that waits behind a message being moved in goes on once that is deferred") {
    pooled<cp::supervisor<cp::child<"door", Deferrer, cp::mailbox<1>>>> test;
    const auto door = test.at<"door">();
    gate moving;
    std::thread mover([&] { CHECK(door.send(Busy([&] { moving.pass(); }))); });
    CHECK(moving.holds());
    auto opened = std::async(std::launch::async, [&] { return door.send(Note{}); });
    CHECK(opened.wait_for(5ms) == std::future_status::timeout);
    moving.open();
    mover.join();
    CHECK(opened.get());
}

struct Fetch {
    using reply = Busy;
};

struct Lender {
    using messages = cp::messages<Fetch>;
    void on(Fetch, cp::reply_to<Busy> reply) const { to->set_value(std::move(reply)); }
    std::promise<cp::reply_to<Busy>>* to;
};

TEST_CASE("a thread may still be answering when the runtime and its last address have gone") {
    gate destroying;
    std::promise<cp::reply_to<Busy>> lent;
    std::jthread answerer;
    {
        cp::runtime runtime;
        const auto tree =
            runtime.start<cp::supervisor<cp::child<"l", Lender>>>(cp::args<"l">(&lent)).value();
        static_cast<void>(tree.find<"l">().ask(Fetch{}));
        tree.find<"l">().flush().get().value();
        // The answerer has the last reference to the ask, and so destroys its reply.
        answerer = std::jthread(
            [&] { lent.get_future().get().send(Busy({}, [&] { destroying.pass(); })); });
        CHECK(destroying.holds());
    }
    destroying.open();
}

#if defined(__cpp_exceptions)

struct Job {
    cp::reply_to<int> customer;
    Busy payload;
};

struct Back {
    using messages = cp::messages<Job>;
    void on(const Job&) {}
};

TEST_CASE("a move that throws with a reply token in it fails that ask") {
    pooled<cp::supervisor<cp::child<"back", Back>, kid<"front">>> test;
    const auto front = test.at<"front">();
    auto asked = front.ask(Ignore{}, cp::forever);
    front.send(Do{[back = test.at<"back">()](Puppet& me, cp::context&) {
        Job job{std::move(me.ignored.front()), Busy([] { throw std::bad_alloc(); })};
        CHECK_THROWS_AS(static_cast<void>(back.try_send(std::move(job))), std::bad_alloc);
    }});
    CHECK(asked.get() == cp::errc::no_reply);
}

TEST_CASE("a place that a throwing move gives back goes to the next in line") {
    pooled<WithTaker<cp::mailbox<1>>> test;
    const auto taker = test.at<"taker">();
    gate moving;
    const auto throw_late = [&] {
        moving.pass();
        throw std::bad_alloc();
    };
    std::thread thrower([&] { CHECK_THROWS_AS(taker.send(Busy(throw_late)), std::bad_alloc); });
    CHECK(moving.holds());
    auto served = test.at<"a">().ask(Await{[&](Puppet&, cp::context& context) -> cp::task<> {
                                         auto room = context.room(taker);
                                         moving.open();
                                         (co_await room).value();
                                     }},
                                     1min);
    CHECK(served.get());
    thrower.join();
}

TEST_CASE("only the failure of a wait that a stop has ended is no crash, whatever a throw says") {
    simulated<cp::supervisor<kid<"a">, kid<"b">>> test;
    test.at<"a">().send(Await{[](Puppet&, cp::context& context) -> cp::task<> {
        co_await context.sleep(1h);
        throw std::runtime_error("stopping");
    }});
    test.at<"b">().send(Await{[](Puppet&, cp::context& context) -> cp::task<> {
        co_await context.sleep(1h);
        cp::result<void>(cp::error(cp::errc::stopping, "with a cause")).value();
    }});
    test.play();
    CHECK(test.tree.stop());
    CHECK(test.story() == "-b !a");
}

#endif

TEST_CASE("a slow destructor of a message is reported under that message's name") {
    using Tree = WithTaker<cp::stop_timeout<cp::milliseconds<1>>>;
    pooled<Tree> test(1);
    gate destroying;
    test.at<"taker">().send(std::function<void()>([&] { destroying.pass(); }));
    CHECK(destroying.holds());
    auto stopped = test.tree.terminate_child<"taker">();
    CHECK(eventually([&] { return !test.events->of(cp::event_kind::stuck).empty(); }));
    destroying.open();
    CHECK(stopped.get());
    CHECK(test.events->of(cp::event_kind::stuck).at(0).message_type == "test::locking::Busy");
}

inline std::stop_token token_of(const puppet& whom) {
    std::stop_token token;
    whom.ask(Do{[&](Puppet&, cp::context& context) { token = context.stop_token(); }})
        .get()
        .value();
    return token;
}

TEST_CASE("stop callbacks run on the runtime's threads, and hold up no sender") {
    pooled<cp::dynamic_supervisor<kid<"s">>> test;
    const auto log = test.runtime.start<cp::supervisor<kid<"log">>>().value().find<"log">();
    gate in_callback;
    const auto on_stop = [&, mine = std::this_thread::get_id()] {
        CHECK(std::this_thread::get_id() != mine);
        in_callback.pass();
    };
    const std::stop_callback first(token_of(test.tree.start_child().get().value()), on_stop);
    const std::stop_callback second(token_of(test.tree.start_child().get().value()), on_stop);
    auto stopped = test.tree.request_stop();
    CHECK(in_callback.holds());
    CHECK(log.send(Note{1}));
    in_callback.open();
    CHECK(stopped.get());
}

TEST_CASE("a stop callback that sends to a full mailbox does not wait") {
    pooled<cp::supervisor<kid<"a", cp::mailbox<2>>>> test;
    const auto a = test.at<"a">();
    std::atomic<bool> is_sent{false};
    const std::stop_callback cancel(token_of(a), [&] { is_sent = bool(a.send(Note{})); });
    gate blocked;
    a.send(Do{[&](Puppet&, cp::context&) {
        blocked.pass();
        CHECK(eventually([&] { return is_sent.load(); }));
    }});
    CHECK(blocked.holds());
    CHECK((a.try_send(Note{}) && a.try_send(Note{}) && !a.try_send(Note{})));
    blocked.open();
    CHECK(test.tree.stop());
}

struct Keyed {
    using messages = cp::messages<Note>;
    void on(Note) const {}
    int key;
};

TEST_CASE("an event loop's wake callback may send by key, though a send by key has caused it") {
    std::function<void()> on_wake;
    cp::event_loop loop({.wake =
                             [&] {
                                 if (const auto once = std::exchange(on_wake, {})) once();
                             },
                         .observer = nullptr});
    const auto all =
        loop.start<cp::dynamic_supervisor<cp::child<"k", Keyed, cp::transient, cp::keyed<int>>>>()
            .value();
    while (loop.run()) {
    }
    on_wake = [&] { CHECK(cp::child_for(all, 1).send(Note{})); };
    CHECK(cp::child_for(all, 1).send(Note{}));
    loop.run();
    CHECK(loop.stats().handled == 2);
}

TEST_CASE("a call that a handler may not make has done nothing") {
    simulated<cp::supervisor<kid<"a">>> test;
    const auto other = test.sim.start<cp::supervisor<kid<"b">>>().value();
    test.at<"a">().send(Do{[&](Puppet&, cp::context&) {
        CHECK(other.stop() == cp::errc::deadlock);
        CHECK(other.drain(1s) == cp::errc::deadlock);
        CHECK(test.sim.start<cp::supervisor<kid<"c">>>() == cp::errc::deadlock);
    }});
    CHECK(test.play() == "+b");
    CHECK(other.find<"b">().ask(Echo{}).get());
}

TEST_CASE("an observer may wait for a tree while its runtime is ending") {
    cp::handle<cp::supervisor<kid<"a">>> tree;
    std::atomic<bool> is_ending{false};
    world test;
    {
        cp::runtime runtime{{.observer = cp::observe([&](const cp::event& it) {
                                 if (it.kind != cp::event_kind::crashed) return;
                                 is_ending = true;
                                 CHECK(tree.wait());
                                 std::this_thread::sleep_for(20ms);
                                 CHECK(tree.stop());
                                 test.log("told");
                             })}};
        tree = runtime.start<cp::supervisor<kid<"a">>>().value();
        tree.find<"a">().send(Crash{});
        CHECK(eventually([&] { return is_ending.load(); }));
    }
    CHECK(test.story().ends_with("-a told"));
}

}  // namespace test::locking
