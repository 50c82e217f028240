// What holds when more is asked of a program than it can do.
#include "support.hpp"

namespace test::overload {

// Pressure outlives its sender.

struct Errand {
    using messages = cp::messages<>;
    void on_start(cp::context& context) const {
        sink.send(Await{job});
        context.stop();
    }
    puppet sink;
    script job;
};

using Errands = cp::dynamic_supervisor<cp::child<"errand", Errand, cp::temporary>>;
using Office = cp::supervisor<kid<"sink", cp::mailbox<4>>, cp::child<"errands", Errands>,
                              kid<"boss", cp::unbounded>>;

/// Has the boss start `count` errands, each in a handler of its own.
void order_errands(simulated<Office>& test, int count, const script& job) {
    const auto start = [errands = test.at<"errands">(), sink = test.at<"sink">(), job](
                           Puppet&, cp::context&) { errands.start_child(sink, job); };
    for (int sent = 0; sent < count; ++sent) test.at<"boss">().send(Do{start});
}

/// The most that the tree holds, in the sink's mailbox and as children, while `span` passes.
std::uint64_t peak_during(simulated<Office>& test, cp::duration span) {
    std::uint64_t peak = 0;
    for (; span > 0s; span -= 1ms) {
        test.sim.advance(1ms);
        peak = std::max(peak, test.info("sink").mailbox_depth + test.tree.snapshot().size());
    }
    return peak;
}

TEST_CASE("children that each send one result and end hold back whoever starts them") {
    simulated<Office> test;
    order_errands(test, 200, world::sleep(1ms));
    CHECK(peak_during(test, 100ms) < 40);
    CHECK(test.info("boss").mailbox_depth > 50);
    test.sim.advance(1s);
    CHECK(test.info("sink").handled == 200);
}

TEST_CASE(
    "a receiver that awaits children of the supervisor that it holds back lets in no others") {
    simulated<Office> test;
    const script start_another = [&test](Puppet&, cp::context& context) -> cp::task<> {
        auto started = test.at<"errands">().start_child(test.at<"sink">(), world::sleep(1ms));
        CHECK(co_await started);
        co_await context.sleep(1ms);
    };
    order_errands(test, 200, start_another);
    CHECK(peak_during(test, 200ms) < 40);
    test.sim.advance(1s);
    CHECK(test.info("sink").handled == 400);
}

TEST_CASE("children that each await an ask, or room, hold back whoever starts them") {
    using Tree = cp::supervisor<kid<"sink", cp::mailbox<4>>, kid<"boss", cp::unbounded>,
                                cp::child<"all", cp::dynamic_supervisor<kid<"c", cp::temporary>>>>;
    for (const bool asks : {true, false}) {
        simulated<Tree> test;
        const puppet sink = test.at<"sink">();
        sink.send(Await{world::sleep(1h)});
        for (int sent = 0; sent < 4; ++sent) sink.send(Note{});
        const script wait_for_room = [sink](Puppet&, cp::context& context) -> cp::task<> {
            co_await context.room(sink);
        };
        const script errand = asks ? asking(sink, Echo{}, "") : wait_for_room;
        const script start_one = [&](Puppet&, cp::context&) -> cp::task<> {
            auto started = test.at<"all">().start_child();
            if (const auto child = co_await started) child->send(Await{errand});
        };
        for (int sent = 0; sent < 200; ++sent) test.at<"boss">().send(Await{start_one});
        test.sim.advance(1s);
        CHECK(test.at<"all">().children().size() < 50);
        CHECK(test.tree.stop());
    }
}

TEST_CASE("a child that is held back is refused when its supervisor stops") {
    simulated<Office> test;
    order_errands(test, 20, world::sleep(1h));
    test.sim.run();
    auto held = test.at<"errands">().start_child(test.at<"sink">(), script());
    test.sim.run();
    CHECK(!held.ready());
    CHECK(test.tree.stop());
    CHECK(held.get() == cp::errc::not_running);
}

// The ceiling.

struct Row {};
struct Flood {
    int rows;
};

/// Each `Row` makes two more.
struct Doubler {
    using messages = cp::messages<Row, Flood>;
    void on(Row, cp::context& context) const {
        for (int copy = 0; copy < copies; ++copy) context.self(this).send(Row{});
    }
    void on(Flood flood, cp::context& context) const {
        for (int row = 0; row < flood.rows; ++row) context.self(this).send(Row{});
    }
    int copies;
};

TEST_CASE("a mailbox that a cycle grows to the ceiling crashes its actor, and a burst does not" *
          doctest::skip(COPPICE_TESTS_ARE_SANITIZED)) {
    const auto events = std::make_shared<event_log>();
    cp::runtime runtime{{.threads = 1, .observer = events}};
    const auto tree =
        runtime
            .start<cp::supervisor<cp::child<"calm", Doubler>, cp::child<"wild", Doubler>>>(
                cp::args<"calm">(0), cp::args<"wild">(100))
            .value();
    CHECK(tree.find<"calm">().ask(Flood{1'200'000}, cp::forever).get());
    tree.find<"wild">().send(Row{});
    CHECK(eventually([&] { return events->undelivered("overrun") > 1'000'000; }));
    CHECK(tree.drain(cp::forever));
    const auto crashes = events->of(cp::event_kind::crashed);
    REQUIRE(crashes.size() == 1);
    CHECK(crashes[0].path == "wild");
    CHECK(crashes[0].reason.ends_with("messages: it sends to itself"));
}

struct TimerBomb {
    using messages = cp::messages<Row>;
    void on(Row, cp::context& context) {
        for (int copy = 0; copy < (has_burst ? 2 : 1'048'000); ++copy)
            context.after(this, 0s, Row{});
        has_burst = true;
    }
    bool has_burst = false;
};

TEST_CASE("timers that multiply past the ceiling crash their actor too" *
          doctest::skip(COPPICE_TESTS_ARE_SANITIZED)) {
    cp::simulation sim{{.observer = nullptr}};
    using Tree = cp::supervisor<cp::intensity<0, cp::seconds<1>>, cp::child<"bomb", TimerBomb>>;
    const auto tree = sim.start<Tree>().value();
    tree.find<"bomb">().send(Row{});
    CHECK(tree.wait().value().text.ends_with("its timers or pipes multiply"));
}

// Two runtimes.

TEST_CASE("a cycle of asks across two runtimes is a deadlock error, with no time passing") {
    simulated<cp::supervisor<kid<"a">>> test;
    cp::simulation other{{.observer = nullptr}};
    const puppet far = other.start<cp::supervisor<kid<"far">>>().value().find<"far">();
    test.story();
    test.at<"a">().send(Await{asking(far, Await{asking(test.at<"a">(), Echo{}, "back:")}, "out:")});
    for (int round = 0; round < 4; ++round) {
        test.sim.run();
        other.run();
    }
    CHECK(test.story().find("deadlock") != std::string::npos);
}

// Asks.

TEST_CASE("at any overload, most of a server's capacity goes to asks that succeed") {
    for (const cp::duration gap : {6600us, 5000us, 2500us}) {
        simulated<cp::supervisor<kid<"server">>> test;
        std::vector<cp::pending<void>> asks;
        while (test.elapsed() < 4s) {
            asks.push_back(test.at<"server">().ask(Await{world::sleep(10ms)}, 200ms));
            test.sim.advance(gap);
        }
        const auto answered = std::ranges::count_if(asks, [](auto& each) { return !!each.get(); });
        CHECK(answered > 360);
    }
}

TEST_CASE("that holds too when a few asks of a type take most of their timeout") {
    simulated<cp::supervisor<kid<"server">>> test;
    cp::duration useful{};
    for (int count = 0; test.elapsed() < 10s; ++count) {
        const cp::duration cost = count % 23 == 0 ? 160ms : 2ms;
        const script work = [&, cost, due = test.elapsed() + 200ms](
                                Puppet&, cp::context& context) -> cp::task<> {
            if (co_await context.sleep(cost) && test.elapsed() < due) useful += cost;
        };
        static_cast<void>(test.at<"server">().ask(Await{work}, 200ms));
        test.sim.advance(2500us);
    }
    CHECK(useful > 8s);
    CHECK(test.tree.stop());
}

TEST_CASE("shedding ends when the overload does") {
    simulated<cp::supervisor<kid<"server">>> test;
    int failed_since = 0;
    for (int count = 0; count < 3000; ++count) {
        const cp::duration cost = count == 100 || count == 350 ? 2s
                                  : count % 400 == 0           ? 600ms
                                                               : 1ms;
        test.at<"server">()
            .ask(Await{world::sleep(cost)}, 1s)
            .then([&, count](const cp::result<void>& answer) {
                failed_since += !answer && count > 1000 ? 1 : 0;
            });
        test.sim.advance(10ms);
    }
    test.sim.advance(2s);
    CHECK(failed_since == 0);
}

TEST_CASE("an ask that has timed out holds neither its message, its place nor its sender") {
    simulated<cp::supervisor<kid<"server", cp::mailbox<1>>, kid<"client">>> test;
    test.at<"server">().send(Await{world::sleep(1h)});
    test.sim.run();
    const auto payload = std::make_shared<int>();
    test.at<"client">().send(Do{[&](Puppet&, cp::context&) {
        for (int ask = 0; ask < 5; ++ask) {
            const Do holding{[payload](Puppet&, cp::context&) {}};
            static_cast<void>(test.at<"server">().ask(holding, 1s));
        }
    }});
    test.at<"client">().send(Note{1});
    test.sim.advance(999ms);
    CHECK(test.notes("client").empty());
    test.sim.advance(1ms);
    CHECK(test.notes("client") == std::vector{1});
    CHECK(test.info("server").mailbox_depth == 0);
    CHECK(payload.use_count() == 1);
    CHECK(test.events->undelivered("expired") == 5);
}

TEST_CASE("asks that expire behind a paused sender's message do not release it") {
    simulated<cp::supervisor<kid<"server", cp::mailbox<2>>, kid<"sender">>> test;
    test.at<"server">().send(Await{world::sleep(1h)});
    test.sim.run();
    for (int sent = 0; sent < 10; ++sent)
        test.at<"sender">().send(Do{noting(test.at<"server">(), 1, 1)});
    test.sim.run();
    for (int ask = 0; ask < 50; ++ask) {
        CHECK(test.at<"server">().ask(Echo{}, 1ms).get() == cp::errc::timeout);
    }
    CHECK(test.info("server").mailbox_depth == 3);
}

// Timers.

struct Ticker {
    using messages = cp::messages<Row>;
    void on_start(cp::context& context) { context.every(this, 1us, Row{}); }
    void on(Row) const {}
};

TEST_CASE("among more timers than can be served, an ask waits for few of their ticks") {
    constexpr int tickers = 2000;
    const world stage;
    cp::event_loop loop{{.observer = nullptr}};
    const auto tree =
        loop.start<cp::supervisor<kid<"a">, cp::child<"t", Ticker, cp::replicas<tickers>>>>()
            .value();
    loop.run(tickers);
    auto answer = tree.find<"a">().ask(Echo{}, cp::forever);
    int steps = 0;
    for (; !answer.ready() && steps < 10 * tickers; ++steps) loop.run(1);
    CHECK(steps <= tickers + 10);
}

TEST_CASE("a pool starts, answers and drains among more timers than it can serve") {
    const world stage;
    cp::runtime runtime{{.observer = nullptr}};
    using Tree = cp::supervisor<cp::child<"t", Ticker, cp::replicas<3000>>, kid<"a">>;
    const auto tree = runtime.start<Tree>().value();
    CHECK(tree.find<"a">().ask(Echo{}, cp::forever).get());
    CHECK(tree.drain(cp::forever));
}

}  // namespace test::overload
