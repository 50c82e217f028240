// Backoff, and retrying a first start.
#include "support.hpp"

namespace test::backoff {

using pace = cp::backoff<cp::milliseconds<100>, cp::seconds<10>>;

std::vector<cp::duration> gaps_between(const std::vector<event_log::entry>& events) {
    std::vector<cp::duration> gaps;
    for (std::size_t at = 1; at < events.size(); ++at) {
        gaps.push_back(events[at].time - events[at - 1].time);
    }
    return gaps;
}

TEST_CASE("over 10,000 failures the delay doubles, saturates with jitter, and is never charged") {
    simulated<cp::supervisor<kid<"a", pace>>> test;
    test.fail_starts("a", 10'000);
    test.at<"a">().send(Crash{});
    CHECK(test.at<"a">().ask(Echo{1}, cp::forever).get().value() == 1);

    const auto gaps = gaps_between(test.events->of(cp::event_kind::start_failed));
    REQUIRE(gaps.size() == 9'999);
    for (std::size_t at = 0; at < 6; ++at) {
        CHECK(gaps[at] >= 200ms * (1 << at));
        CHECK(gaps[at] <= 250ms * (1 << at));
    }
    const auto [shortest, longest] = std::minmax_element(gaps.begin() + 6, gaps.end());
    CHECK((*shortest >= 8s && *shortest < 8100ms));
    CHECK((*longest > 9900ms && *longest <= 10s));
    CHECK(test.info("").restarts_left == 1);
}

TEST_CASE("the delay resets after a healthy spell, and not before") {
    simulated<cp::supervisor<kid<"a", pace>>> test;
    const auto time_to_recover = [&] {
        const auto before = test.elapsed();
        test.at<"a">().send(Crash{});
        test.at<"a">().ask(Echo{}).get().value();
        return test.elapsed() - before;
    };
    CHECK(time_to_recover() <= 125ms);
    test.sim.advance(10s - 1ns);
    CHECK(time_to_recover() >= 200ms);
    test.sim.advance(10s);
    CHECK(time_to_recover() <= 125ms);
}

TEST_CASE("a limit of failures in a row makes the supervisor give up, however slow they come") {
    simulated<cp::supervisor<kid<"a", cp::backoff<cp::seconds<60>, cp::hours<1>, 3>>>> test;
    test.fail_starts("a", 5);
    test.at<"a">().send(Crash{});
    CHECK(test.tree.wait().value().text == "3 failures in a row, the last for a: planned");
    CHECK(test.story() == "!a +a ?a +a ?a");
}

template <class Strategy>
using Three = cp::supervisor<Strategy, generous, kid<"a">, kid<"b", pace>, kid<"c">>;

TEST_CASE("under one_for_one a child that backs off delays no other") {
    simulated<Three<cp::one_for_one>> test;
    test.at<"b">().send(Crash{});
    test.play();
    test.at<"c">().send(Crash{});
    CHECK(test.play() == "!c +c");
    CHECK(test.info("b").state == cp::node_state::restarting);
    test.sim.advance(125ms);
    CHECK(test.story() == "+b");
}

TEST_CASE("under one_for_all the whole group waits out the delay") {
    simulated<Three<cp::one_for_all>> test;
    test.at<"b">().send(Crash{});
    CHECK(test.play() == "!b -c -a");
    test.sim.advance(125ms);
    CHECK(test.story() == "+a +b +c");
}

TEST_CASE("under rest_for_one an earlier crash during the delay gives one ordered restart") {
    simulated<Three<cp::rest_for_one>> test;
    test.at<"b">().send(Crash{});
    CHECK(test.play() == "!b -c");
    test.at<"a">().send(Crash{});
    test.sim.advance(1min);
    CHECK(test.story() == "!a +a +b +c");
}

TEST_CASE("a stop during backoff returns at once, and nothing starts later") {
    simulated<Three<cp::rest_for_one>> test;
    test.at<"b">().send(Crash{});
    test.play();
    SUBCASE("of the tree") {
        CHECK(test.tree.stop());
        CHECK(test.elapsed() == 0s);
        test.sim.advance(1min);
        CHECK(test.story() == "-a");
    }
    SUBCASE("of the child, which frees those that waited for it") {
        CHECK(test.tree.terminate_child<"b">().get());
        CHECK(test.play() == "+c");
        test.sim.advance(1min);
        CHECK(test.story().empty());
    }
}

TEST_CASE("a dynamic child backs off, and so does a supervisor that gave up") {
    using Frail = cp::supervisor<cp::intensity<0, cp::seconds<1>>, kid<"w">>;
    simulated<cp::dynamic_supervisor<cp::child<"s", Frail, pace>>> test;
    const auto worker = test.tree.start_child().get().value().find<"w">();
    for (int round = 0; round < 3; ++round) {
        worker.send(Crash{});
        test.play();
        CHECK(worker.ask(Echo{round}).get().value() == round);
    }
    CHECK(test.elapsed() >= 700ms);
}

TEST_CASE("with retry_first_start the tree starts without the child, whose mail waits") {
    world test;
    cp::simulation sim{{.observer = nullptr}};
    test.fail_starts("db", 2);
    using Tree =
        cp::supervisor<cp::rest_for_one, kid<"db", pace, cp::retry_first_start>, kid<"web">>;
    const auto tree = sim.start<Tree>().value();
    CHECK(test.story() == "+db ?db +web");
    CHECK(tree.find<"db">().ask(Echo{4}).get().value() == 4);
    CHECK(test.story() == "+db ?db +db");

    test.fail_starts("w#1", 1);
    using Pool = cp::dynamic_supervisor<kid<"w", pace, cp::retry_first_start>>;
    const puppet added = sim.start<Pool>().value().start_child().get().value();
    CHECK(added.ask(Echo{5}).get().value() == 5);
}

TEST_CASE("without retry_first_start, backoff does not save a failed first start") {
    world test;
    cp::simulation sim{{.observer = nullptr}};
    test.fail_starts("db", 1);
    CHECK(sim.start<cp::supervisor<kid<"db", pace>>>() == cp::errc::start_failed);
}

}  // namespace test::backoff
