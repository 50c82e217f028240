// Timers, monitors and pipes.
#include "support.hpp"

namespace test::notice {

using Pair = cp::supervisor<generous, kid<"a">, kid<"b", cp::transient>>;

TEST_CASE("timers fire at their time, and those of the same time in the order they were set") {
    simulated<Pair> test;
    test.at<"a">().send(Do{[](Puppet& me, cp::context& context) {
        context.after(&me, 2s, Note{2});
        context.after(&me, 2s, Note{3});
        context.after(&me, 1s, Note{1});
        context.after(&me, cp::forever, Note{4});
    }});
    test.sim.advance(2s - 1ns);
    CHECK(test.notes("a") == std::vector{1});
    test.sim.advance(24h);
    CHECK(test.notes("a") == iota(1, 3));
}

TEST_CASE(
    "a periodic timer keeps to its grid, with one tick queued however long its actor is busy") {
    simulated<Pair> test;
    test.at<"a">().send(Await{[](Puppet& me, cp::context& context) -> cp::task<> {
        context.every(&me, 1s, Note{1});
        co_await context.sleep(10500ms);
    }});
    test.sim.advance(11s - 1ns);
    CHECK(test.notes("a").size() == 1);
    test.sim.advance(2s + 1ns);
    CHECK(test.notes("a").size() == 4);
}

TEST_CASE("a tick that is already queued is not handled after a cancel, a restart or a stop") {
    simulated<Pair> test;
    action ending;
    SUBCASE("cancel") {}
    SUBCASE("restart") {
        ending = [](Puppet&, cp::context& context) { context.fail("x"); };
    }
    SUBCASE("stop") {
        ending = [](Puppet&, cp::context& context) { context.stop(); };
    }
    test.at<"b">().send(Await{[&](Puppet& me, cp::context& context) -> cp::task<> {
        cp::subscription once = context.after(&me, 1s, Note{1});
        cp::subscription often = context.every(&me, 1s, Note{2});
        co_await context.sleep(2s);
        if (ending) co_return ending(me, context);
        once.cancel();
        often.cancel();
    }});
    test.sim.advance(1min);
    CHECK(test.notes("b").empty());
    CHECK(test.sim.stats().undelivered == 0);
}

TEST_CASE("five restarts do not multiply the tick rate") {
    simulated<Pair> test;
    test.on_start["a"] = [](Puppet& me, cp::context& context) -> cp::task<> {
        context.every(&me, 1s, Note{});
        co_return;
    };
    for (int sent = 0; sent < 5; ++sent) test.at<"a">().send(Crash{});
    test.sim.advance(10s);
    CHECK(test.notes("a").size() == 10);
}

Do monitoring(const auto& peer) {
    return Do{[peer](Puppet& me, cp::context& context) { context.monitor(&me, peer); }};
}

TEST_CASE("a monitor fires once, for the present instance") {
    simulated<Pair> test;
    CHECK(test.at<"a">().ask(monitoring(test.at<"b">())).get());
    test.at<"b">().send(Crash{});
    CHECK(test.play().find("a:crashed") != std::string::npos);
    test.at<"b">().send(Crash{});
    CHECK(test.play() == "!b +b");
}

TEST_CASE("a monitor of a child that is down waits for its next instance") {
    simulated<Pair> test;
    CHECK(test.tree.terminate_child<"b">().get());
    test.at<"a">().send(monitoring(test.at<"b">()));
    test.fail_starts("b", 1);
    CHECK(test.tree.restart_child<"b">().get() == cp::errc::start_failed);
    CHECK(test.tree.restart_child<"b">().get());
    test.at<"b">().send(Quit{});
    CHECK(test.play() == "-b +b ?b +b .b a:normal");
}

TEST_CASE(
    "a monitor of what is gone for ever fires at once, and one of a supervisor has its reason") {
    using Frail = cp::supervisor<cp::intensity<0, cp::seconds<1>>, kid<"w">>;
    simulated<Pair> test;
    const auto other = test.sim.start<Frail>().value();
    CHECK(test.at<"a">().ask(monitoring(other)).get());
    other.find<"w">().send(Crash{});
    CHECK(test.play() == "+w !w a:gave_up");
    test.at<"a">().send(monitoring(other.find<"w">()));
    test.at<"a">().send(monitoring(puppet{}));
    CHECK(test.play() == "a:not_running a:not_running");
}

TEST_CASE("a monitor ends with the instance that set it, or when cancelled") {
    simulated<Pair> test;
    const auto b = test.at<"b">();
    test.at<"a">().send(monitoring(b));
    test.at<"a">().send(Crash{});
    test.at<"a">().send(
        Do{[&](Puppet& me, cp::context& context) { context.monitor(&me, b).cancel(); }});
    test.play();
    b.send(Crash{});
    CHECK(test.play() == "!b +b");
}

TEST_CASE("a piped outcome arrives as a message, and the actor works on meanwhile") {
    simulated<Pair> test;
    const auto b = test.at<"b">();
    b.send(Await{world::sleep(1s)});
    test.at<"a">().send(Do{[&](Puppet& me, cp::context& context) {
        const auto to_note = [](const cp::result<int>& it) { return Note{it.value_or(-1)}; };
        context.pipe(&me, b.ask(Echo{2}), to_note);
        context.pipe(&me, b.ask(Ignore{}), to_note);
        context.pipe(&me, puppet{}.ask(Echo{}), to_note);
    }});
    test.at<"a">().send(Note{1});
    test.sim.advance(5s);
    CHECK(test.notes("a") == std::vector{1, -1, 2, -1});
}

TEST_CASE("a drain refuses outsiders, and waits for piped asks while periodic timers tick") {
    simulated<Pair> test;
    const auto outside = test.sim.start<cp::supervisor<kid<"x">>>().value().find<"x">();
    const auto a = test.at<"a">();
    cp::send_result from_outside;
    const Await slow{[&](Puppet&, cp::context& context) -> cp::task<> {
        co_await context.sleep(3s);
        from_outside = a.send(Note{-1});
    }};
    a.send(Do{[&](Puppet& me, cp::context& context) {
        context.every(&me, 1s, Note{-2});
        context.pipe(&me, outside.ask(slow),
                     [&](const cp::result<void>&) { return Do{noting(test.at<"b">(), 1, 1)}; });
    }});
    CHECK(test.tree.drain(1min));
    CHECK(from_outside == cp::errc::stopping);
    CHECK(test.notes("a").size() >= 2);
    CHECK(test.notes("b") == std::vector{1});
    CHECK(test.elapsed() < 3100ms);
}

TEST_CASE("a drain that does not finish says so, and stops the tree all the same") {
    simulated<cp::supervisor<kid<"a">>> test;
    SUBCASE("at its deadline") {
        test.at<"a">().send(Await{world::sleep(1h)});
        CHECK(test.tree.drain(2s) == cp::errc::timeout);
        CHECK(test.elapsed() == 2s);
    }
    SUBCASE("if the tree gives up") {
        for (int sent = 0; sent < 3; ++sent) test.at<"a">().send(Crash{});
        CHECK(test.tree.drain(2s) == cp::errc::not_running);
    }
    CHECK(test.info("a").state == cp::node_state::stopped);
}

TEST_CASE("a drained subtree takes mail again once it is restarted") {
    simulated<cp::supervisor<cp::child<"s", Pair>>> test;
    CHECK(test.at<"s">().drain(1s));
    CHECK(test.tree.restart_child<"s">().get());
    CHECK(test.at<"s/a">().ask(Echo{}).get());
}

TEST_CASE("a monitor that is set after a dynamic child has ended by itself still hears why") {
    simulated<
        cp::supervisor<kid<"a">, cp::child<"d", cp::dynamic_supervisor<kid<"c", cp::temporary>>>>>
        test;
    const auto heard = test.sim.make_probe<cp::down>();
    struct Watcher {
        using messages = cp::messages<cp::down>;
        void on_start(cp::context& context) { context.monitor(this, peer); }
        void on(cp::down news) const { to.send(std::move(news)); }
        puppet peer;
        cp::address<cp::down> to;
    };
    for (const action& end : {action([](Puppet&, cp::context& context) { context.fail("boom"); }),
                              action([](Puppet&, cp::context& context) { context.stop(); })}) {
        const puppet child = test.at<"d">().start_child().get().value();
        child.send(Do{end});
        test.sim.run();
        CHECK(test.sim.start<cp::supervisor<cp::child<"w", Watcher>>>(
            cp::args<"w">(child, heard.address())));
        test.sim.run();
    }
    const auto& news = heard.received<cp::down>();
    CHECK((news.at(0).reason == cp::exit_kind::crashed && news.at(0).reason.text == "boom"));
    CHECK((news.at(1).reason == cp::exit_kind::normal && news.at(1).reason.text.empty()));
}

}  // namespace test::notice
