// Deferred and urgent messages.
#include <algorithm>

#include "any_runtime.hpp"

namespace test::deferring {

struct Command {
    using reply = int;
    int number;
};
struct Query : Command {};
struct Up {};
struct Ping {};
struct Cancel {
    static constexpr bool urgent = true;
    int number = 0;
};
struct Line;
struct Run {
    std::function<void(Line&, cp::context&)> what;
};
struct Rush : Run {
    static constexpr bool urgent = true;
};

/// It notes each number that it handles, and begins with its commands and queries deferred.
struct Line {
    using messages = cp::messages<Command, Query, Up, Ping, Cancel, Run, Rush, Crash>;

    void on_start(cp::context& context) { context.defer<Command, Query>(this); }
    void on(Up, cp::context& context) { context.accept<Command, Query>(this); }
    int on(const Command& command, cp::context& context) {
        home->note("line", command.number);
        if (is_one_at_a_time) {
            context.defer<Command>(this);
            context.self(this).send(Up{});
        }
        return command.number;
    }
    void on(Ping) const {}
    void on(Cancel cancel) const { home->note("line", cancel.number); }
    void on(const Run& order, cp::context& context) { order.what(*this, context); }
    void on(Crash, cp::context& context) const { context.fail("boom"); }

    world* home = world::current;
    bool is_one_at_a_time = false;
};

template <class... Options>
using Tree = cp::supervisor<generous, cp::child<"line", Line, Options...>, kid<"a", cp::mailbox<4>>,
                            kid<"b">>;
using Small = Tree<cp::mailbox<16>>;
using line = cp::address_for<Line>;

/// The puppet sends one command in each handler, so that only a pause holds it back.
Do commanding(const line& to, int number, int last) {
    return Do{[=](Puppet& me, cp::context& context) {
        to.send(Command{number});
        if (number < last) context.self(&me).send(commanding(to, number + 1, last));
    }};
}

TEST_CASE(
    "deferred messages fill the mailbox, survive a restart in order, and let the awaited one by") {
    any_runtime host;
    const line it = host->start<Small>().value().find<"line">();
    for (int number = 1; number <= 16; ++number)
        CHECK((number % 3 == 0 ? it.try_send(Query{{number}}) : it.try_send(Command{number})));
    CHECK(it.try_send(Command{17}) == cp::errc::full);
    CHECK(it.try_send(Crash{}));
    CHECK(it.try_ask(Ping{}).get());
    CHECK(it.status().is_full);
    CHECK(host.notes("line").empty());
    CHECK(it.try_send(Up{}));
    CHECK(it.flush().get());
    CHECK(host.notes("line") == iota(1, 16));
}

TEST_CASE("a sender of deferred messages is held back, however many others go by") {
    any_runtime host;
    const auto tree = host->start<Small>().value();
    const line it = tree.find<"line">();
    tree.find<"a">().send(commanding(it, 1, 500));
    CHECK(host.until([&] { return it.status().is_full; }));
    for (int round = 0; round < 200; ++round) CHECK(it.ask(Ping{}).get());
    CHECK(it.status().load <= 18);
    it.send(Up{});
    CHECK(host.until([&] { return host.notes("line").size() == 500; }));
    CHECK(host.notes("line") == iota(1, 500));
}

TEST_CASE("a deferred ask times out, and gives up its place") {
    simulated<Small> test;
    const line it = test.at<"line">();
    it.send(Command{1});
    for (int round = 0; round < 100; ++round)
        CHECK(it.ask(Command{0}, 1s).get() == cp::errc::timeout);
    CHECK(test.info("line").mailbox_depth == 1);
    CHECK(test.events->undelivered("expired") == 100);
    it.send(Up{});
    CHECK(it.ask(Command{2}).get().value() == 2);
    CHECK(test.notes("line") == iota(1, 2));
}

TEST_CASE("those who waited for room before the deferral began are let in by their type") {
    simulated<Small> test;
    const line it = test.at<"line">();
    it.send(Up{});
    test.play();
    it.send(Run{[](Line& me, cp::context& context) { context.defer<Command>(&me); }});
    for (int number = 1; number <= 1000; ++number) it.send(Command{number});
    test.at<"a">().send(Await{[&](Puppet&, cp::context& context) -> cp::task<> {
        const cp::address<Up> narrow = it;
        co_await context.room(narrow);
        narrow.send(Up{});
    }});
    test.play();
    CHECK(test.notes("line") == iota(1, 1000));
}

TEST_CASE("what is not deferred has a limit of its own") {
    simulated<Small> test;
    const line it = test.at<"line">();
    const auto accepted = [&](auto message) {
        int count = 0;
        while (count < 100 && it.try_send(message)) ++count;
        return count;
    };
    CHECK(accepted(Command{}) == 16);
    CHECK(accepted(Ping{}) == 16);
    CHECK(accepted(Cancel{}) == 16);
    CHECK(test.tree.stop());
    CHECK(test.info("line").handled + test.events->undelivered("not_running") == 48);
}

TEST_CASE("a paused actor whom a deferring one has asked is released") {
    simulated<Small> test;
    const line it = test.at<"line">();
    const puppet a = test.at<"a">();
    a.send(commanding(it, 1, 100));
    test.play();
    it.send(Run{[&](Line& me, cp::context& context) {
        context.pipe(&me, a.ask(Echo{}), [](const cp::result<int>&) { return Up{}; });
    }});
    test.play();
    CHECK(test.notes("line") == iota(1, 100));
}

TEST_CASE("a timer's message is deferred too, and ends with its instance") {
    simulated<Small> test;
    const line it = test.at<"line">();
    const Run arrange{[](Line& me, cp::context& context) {
        context.after(&me, 1s, Command{1});
        context.self(&me).send(Command{2});
    }};
    it.send(arrange);
    test.sim.advance(2s);
    it.send(Crash{});
    it.send(arrange);
    test.sim.advance(2s);
    CHECK(test.notes("line").empty());
    it.send(Up{});
    test.play();
    CHECK(test.notes("line") == std::vector{2, 1});
    CHECK(test.events->undelivered("instance_ended") == 1);
}

TEST_CASE("a drain does not pass over deferred messages") {
    simulated<Small> test;
    test.at<"line">().send(Command{1});
    CHECK(test.tree.drain(1s) == cp::errc::timeout);
    CHECK(test.events->undelivered("not_running") == 1);
}

TEST_CASE("deferring anew after each message passes over none twice") {
    constexpr int count = COPPICE_TESTS_ARE_SANITIZED ? 2000 : 20'000;
    simulated<Tree<cp::unbounded>> test;
    const line it = test.at<"line">();
    it.send(Run{[](Line& me, cp::context&) { me.is_one_at_a_time = true; }});
    for (int number = 1; number <= count; ++number) it.send(Command{number});
    it.send(Up{});
    int turns = 0;
    while (test.sim.step()) ++turns;
    CHECK(turns < 3 * count);
    CHECK(test.notes("line") == iota(1, count));
}

TEST_CASE("an actor that keeps sending itself what it defers crashes at the ceiling" *
          doctest::skip(COPPICE_TESTS_ARE_SANITIZED)) {
    simulated<Small> test;
    const line it = test.at<"line">();
    for (int burst = 0; burst < 1030 && test.info("line").restarts == 0; ++burst) {
        it.send(Rush{{[](Line& me, cp::context& context) {
            for (int count = 0; count < 1024; ++count) context.self(&me).send(Command{});
        }}});
        test.play();
    }
    CHECK(test.info("line").restarts == 1);
    CHECK(test.info("line").mailbox_depth == 0);
}

TEST_CASE("an urgent message overtakes a backlog") {
    any_runtime host;
    const line it = host->start<Tree<cp::mailbox<100>>>().value().find<"line">();
    for (int number = 2; number <= 100; ++number) it.send(Command{number});
    CHECK(it.ask(Run{[](Line& me, cp::context& context) {
                context.accept<Command>(&me);
                context.self(&me).send(Cancel{1});
            }})
              .get());
    CHECK(it.flush().get());
    CHECK(host.notes("line") == iota(1, 100));
}

TEST_CASE(
    "urgent messages keep their order across a restart, and leave the others one turn in 17") {
    simulated<Tree<>> test;
    const line it = test.at<"line">();
    it.send(Rush{{[](Line&, cp::context& context) { context.fail("boom"); }}});
    it.send(Rush{{[](Line& me, cp::context& context) { context.accept<Command>(&me); }}});
    it.send(Command{0});
    for (int number = 1; number <= 100; ++number) it.send(Cancel{number});
    test.play();
    std::vector<int> order = test.notes("line");
    CHECK(std::ranges::find(order, 0) - order.begin() <= 16);
    std::erase(order, 0);
    CHECK(order == iota(1, 100));
}

TEST_CASE("an urgent message reaches a paused actor, unless one has added to the pause") {
    simulated<Small> test;
    const line it = test.at<"line">();
    const puppet a = test.at<"a">();
    a.send(Await{world::sleep(10s)});
    it.send(Run{[&](Line&, cp::context&) {
        for (int number = 1; number <= 10; ++number) a.send(Note{number});
    }});
    test.play();
    auto ordinary = it.ask(Ping{}, cp::forever);
    CHECK(it.ask(Cancel{}).get());
    CHECK(!ordinary.ready());
    for (int number = 11; number <= 20; ++number)
        it.send(Rush{{[&a, number](Line&, cp::context&) { a.send(Note{number}); }}});
    test.play();
    CHECK(test.info("a").mailbox_depth == 11);
    CHECK(ordinary.get());
    test.play();
    CHECK(test.notes("a") == iota(1, 20));
}

TEST_CASE("a flush comes behind earlier urgent mail, and takes no room from what is awaited") {
    simulated<Tree<cp::mailbox<100>>> test;
    const line it = test.at<"line">();
    for (int number = 1; number <= 100; ++number) it.send(Cancel{number});
    CHECK(it.flush().get());
    CHECK(test.notes("line").size() == 100);

    auto expired = it.ask(Command{}, 1s);
    CHECK(it.flush().get());
    CHECK(test.elapsed() == 1s);

    it.send(Command{});
    CHECK(cp::address<Ping>(it).flush().get());
    CHECK(cp::address<Query>(it).flush().get());
    auto own_type = cp::address<Command>(it).flush();
    for (int count = 0; count < 200; ++count) static_cast<void>(it.flush());
    test.play();
    CHECK(!own_type.ready());
    CHECK(!cp::address<Up>(it).status().is_full);
    CHECK(it.try_send(Up{}));
    CHECK(own_type.get());
}

TEST_CASE("a thread waits for room among urgent messages, and none is lost") {
    any_runtime host;
    const line it = host->start<Tree<cp::mailbox<2>>>().value().find<"line">();
    for (int number = 1; number <= 300; ++number) CHECK(it.send(Cancel{number}));
    CHECK(it.ask(Cancel{301}).get());
    CHECK(host.notes("line") == iota(1, 301));
}

}  // namespace test::deferring
