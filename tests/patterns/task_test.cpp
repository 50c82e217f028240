// Background tasks.
#include <stdexcept>

#include "any_runtime.hpp"

namespace test::tasks {

using Pair = cp::supervisor<generous, kid<"a">, kid<"b", cp::mailbox<8>>>;

/// The script is a parameter, so that its captures live as long as the task.
struct runner {
    cp::task<> operator()(script body, Puppet& me, cp::context& context) const {
        const std::shared_ptr<world> farewell(me.home, [](world* home) { home->log("gone"); });
        auto running = body(me, context);
        co_await running;
    }
};
constexpr runner run;

Do starting(const script& body, cp::subscription* handle = nullptr) {
    return Do{[=](Puppet& me, cp::context& context) {
        const cp::subscription started = context.start_task(&me, run(body, me, context)).value();
        if (handle != nullptr) *handle = started;
    }};
}

script exporting(const puppet& sink, int rows) {
    return [=](Puppet&, cp::context& context) -> cp::task<> {
        for (int number = 1; number <= rows; ++number) {
            const cp::result<void> room = co_await context.room(sink);
            if (!room) co_return;
            sink.send(Note{number});
        }
    };
}

TEST_CASE("handlers run while a task waits, and a task may ask its own actor") {
    any_runtime host;
    const puppet a = host->start<Pair>().value().find<"a">();
    host.story();
    a.send(starting(asking(a, Echo{}, "self:")));
    std::string story;
    CHECK(host.until(
        [&] { return (story += host.story() + " ").find("gone") != std::string::npos; }));
    CHECK(story.find("self:ok") != std::string::npos);
}

TEST_CASE("a drain waits for a task that is sending to a full mailbox") {
    any_runtime host;
    const puppet sink = host->start<Pair>().value().find<"b">();
    const auto tree = host->start<Pair>().value();
    sink.send(Await{world::sleep(20ms)});
    tree.find<"a">().send(starting(exporting(sink, 2000)));
    CHECK(tree.drain(30s));
    CHECK(sink.flush().get());
    CHECK(host.notes("b") == iota(1, 2000));
}

TEST_CASE("a drain does not wait for a task that waits without a deadline") {
    simulated<Pair> test;
    test.at<"a">().send(starting(world::sleep(cp::forever)));
    CHECK(test.tree.drain(1s));
    CHECK(test.story() == "-b -a gone");
}

TEST_CASE("a task waits while a handler is suspended") {
    simulated<Pair> test;
    test.at<"a">().send(starting(world::sleep(1s)));
    test.play();
    test.at<"a">().send(Await{world::sleep(3s)});
    test.sim.advance(2s);
    CHECK(test.story().empty());
    test.sim.advance(2s);
    CHECK(test.story() == "gone");
}

TEST_CASE("a task that never has to wait still lets messages by") {
    simulated<Pair> test;
    cp::subscription endless;
    test.at<"a">().send(starting(
        [&](Puppet&, cp::context& context) -> cp::task<> {
            const puppet b = test.at<"b">();
            for (;;) co_await context.room(b);
        },
        &endless));
    for (int turn = 0; turn < 10; ++turn) test.sim.step();
    CHECK(test.at<"a">().ask(Do{[&](Puppet&, cp::context&) { endless.cancel(); }}).get());
    CHECK(test.play() == "gone");
}

TEST_CASE("tasks end with their instance, and so do their asks") {
    simulated<Pair> test;
    test.at<"b">().send(Await{world::sleep(1s)});
    test.at<"a">().send(starting(asking(test.at<"b">(), Echo{}, "late:")));
    test.play();
    test.at<"a">().send(Crash{});
    test.sim.advance(2s);
    CHECK(test.story() == "!a gone +a");
    CHECK(test.events->undelivered("expired") == 1);
}

TEST_CASE("a task that cancels itself ends at its next wait") {
    simulated<Pair> test;
    cp::subscription own;
    test.at<"a">().send(starting(
        [&](Puppet& me, cp::context& context) -> cp::task<> {
            own.cancel();
            me.home->log("before");
            co_await context.sleep(1s);
            me.home->log("after");
        },
        &own));
    test.sim.advance(2s);
    CHECK(test.story() == "before gone");
}

#if defined(__cpp_exceptions)
TEST_CASE("a throw from a task is its actor's crash") {
    simulated<Pair> test;
    test.at<"a">().send(starting([](Puppet&, cp::context& context) -> cp::task<> {
        co_await context.sleep(1s);
        throw std::runtime_error("in the background");
    }));
    test.sim.advance(2s);
    CHECK(test.story() == "gone !a +a");
    CHECK(test.events->text_of(cp::event_kind::crashed) == "a: in the background");
}
#endif

TEST_CASE("one handler can start only so many tasks, and one that ends makes room") {
    simulated<Pair> test;
    int started = 0;
    const Do fill{[&](Puppet& me, cp::context& context) {
        while (context.start_task(&me, run(world::sleep(1s), me, context))) ++started;
    }};
    test.at<"a">().send(fill);
    test.play();
    CHECK(started == 1024);
    test.sim.advance(2s);
    test.at<"a">().send(fill);
    test.play();
    CHECK(started == 2048);
}

struct Request {};
struct Ack {};

/// Each request is a task, which lasts until it has been acknowledged.
struct Server {
    using messages = cp::messages<Request, Ack>;
    static constexpr std::size_t max_tasks = 4;

    void on(Request, cp::context& context) { context.start_task(this, serve(context)).value(); }
    void on(Ack) { ++acks; }

    cp::task<> serve(cp::context& context) {
        ++*begun;
        while (acks == 0) co_await context.sleep(1ms);
        --acks;
    }

    int* begun;
    int acks = 0;
};

TEST_CASE("tasks past the bound wait their turn, and fill the mailbox for their own type only") {
    cp::simulation sim;
    int begun = 0;
    const auto tree =
        sim.start<cp::supervisor<cp::child<"s", Server, cp::mailbox<8>>>>(cp::args<"s">(&begun));
    const auto server = tree->find<"s">();
    int accepted = 0;
    for (; accepted < 100 && server.try_send(Request{}); sim.run()) ++accepted;
    CHECK(accepted == 4 + 8);
    CHECK(begun == 4);
    for (int ack = 0; ack < accepted; ++ack, sim.advance(2ms)) CHECK(server.try_send(Ack{}));
    CHECK(begun == accepted);
    CHECK(tree->drain(1s));
}

TEST_CASE("a task that starts others faster than they end goes behind them") {
    simulated<Pair> test;
    int started = 0;
    const script nap = world::sleep(1s);
    test.at<"b">().send(starting([&](Puppet& me, cp::context& context) -> cp::task<> {
        for (; co_await context.sleep(1us); ++started)
            context.start_task(&me, nap(me, context)).value();
    }));
    test.sim.advance(500ms);
    CHECK(started <= 1024 + 8);
    test.sim.advance(1s);
    CHECK(started > 2000);
    CHECK(test.tree.stop());
}

TEST_CASE("an actor whose tasks wait their turn pauses its sender") {
    simulated<Pair> test;
    int begun = 0;
    const auto tree = test.sim.start<cp::supervisor<cp::child<"s", Server, cp::mailbox<8>>>>(
        cp::args<"s">(&begun));
    const auto server = tree->find<"s">();
    for (int sent = 0; sent < 100; ++sent)
        test.at<"a">().send(Do{[&](Puppet&, cp::context&) { server.send(Request{}); }});
    test.sim.advance(100ms);
    CHECK(test.info("a").handled <= 4 + 8 + 1);
    for (int ack = 0; ack < 100; ++ack, test.sim.advance(2ms)) server.send(Ack{});
    CHECK(begun == 100);
}

TEST_CASE("what an actor has kept outlives its restarts, and not its removal") {
    simulated<cp::dynamic_supervisor<generous, kid<"a">>> test;
    const puppet a = test.tree.start_child().get().value();
    const auto shared = std::make_shared<int>();
    a.send(
        Do{[&](Puppet&, cp::context& context) { context.kept<std::shared_ptr<int>>() = shared; }});
    a.send(Crash{});
    a.send(Do{[](Puppet&, cp::context& context) { *context.kept<std::shared_ptr<int>>() = 7; }});
    test.play();
    CHECK(*shared == 7);
    CHECK(test.tree.terminate_child(a).get());
    CHECK(shared.use_count() == 1);
}

}  // namespace test::tasks
