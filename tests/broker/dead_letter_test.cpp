// Where dead letters go, and when: RabbitMQ's scenarios, by their upstream names.
#include "dead_letter_support.hpp"

namespace test::dead_letter {

TEST_CASE(
    "held_until_routable: dead letters with no binding are kept, and arrive once there is one") {
    node test;
    test.fill(test.source, 1, 10);
    test.sim.advance(1min);
    CHECK((test.status().dead_unroutable == 10 && test.status().dead_stuck == 10));
    CHECK(test.events->text_of(cp::event_kind::stuck).ends_with("some letters have no route"));
    const auto target = test.bind("target");
    test.sim.advance(1s);
    CHECK(test.take_all(target) == iota(1, 10));
    CHECK((test.status().dead_confirmed == 10 && test.status().dead_unroutable == 0));
}

TEST_CASE("cycle_held: a letter that routes back to its own queue is kept until the key changes") {
    node test;
    const auto target = test.declare({.name = "target"});
    test.exchange->bind("own", {"source", test.source});
    test.exchange->bind("other", {"target", target.address});
    const auto keys = std::make_shared<broker::headers>(broker::headers{.routing_keys = {"own"}});
    test.source.send(broker::enqueue<int>{{1, keys}});
    test.sim.advance(1min);
    CHECK((test.status().dead_lent == 1 && test.status().deaths[0] == 1));

    test.source.send(broker::dead_letter_policy<int>{dead_letter_strategy::at_least_once,
                                                     {test.exchange, "other"}});
    CHECK(test.status().dead_confirmed == 1);
    const auto arrived = test.consume(target).at(0).content.properties;
    CHECK(arrived->routing_keys == std::vector<std::string>{"other"});
    CHECK((arrived->deaths.size() == 1 && arrived->deaths[0].queue == "source"));
}

TEST_CASE("a death history has one record for each queue and reason, the latest last") {
    using enum broker::death_reason;
    std::vector<broker::death> deaths;
    for (int lap = 0; lap < 3; ++lap) {
        broker::record_death(deaths, "work", rejected);
        broker::record_death(deaths, "wait", expired);
    }
    broker::record_death(deaths, "work", expired);
    broker::record_death(deaths, "work", rejected);
    REQUIRE(deaths.size() == 3);
    CHECK((deaths[0].queue == "wait" && deaths[0].count == 3 && deaths[1].count == 1));
    CHECK((deaths[2].reason == rejected && deaths[2].count == 4));
}

TEST_CASE("letters that cannot move hold up no others, whatever the cause") {
    using Backing =
        cp::supervisor<cp::child<"it", Fussy, cp::backoff<cp::seconds<1>, cp::seconds<1>>>>;
    for (const std::string_view cause :
         {"no route", "down", "full", "silent", "blocked", "poison"}) {
        CAPTURE(cause);
        node test;
        const auto good = test.declare({.name = "good"});
        const auto bad = test.declare({.name = "bad", .max_length = 0});
        const auto fussy = std::make_shared<Fussy::Habits>();
        const auto mute = test.sim.make_probe<broker::open, broker::publish<int>>();
        const auto crasher = test.sim.start<Backing>(cp::args<"it">(fussy)).value().find<"it">();
        test.exchange->bind("good", {"good", good.address});
        if (cause == "down") CHECK(bad.take_down());
        if (cause == "down" || cause == "full") test.exchange->bind("bad", {"bad", bad.address});
        if (cause == "silent") test.exchange->bind("bad", {"bad", mute.address()});
        if (cause == "blocked") fussy->is_blocked = true;
        if (cause == "blocked" || cause == "poison") test.exchange->bind("bad", {"bad", crasher});
        for (int number = -20; number <= 5; ++number) {
            test.source.send(broker::enqueue<int>{keyed(number, number > 0 ? "good" : "bad")});
        }
        test.sim.advance(2min);
        CHECK(test.take_all(good) == iota(1, 5));
        CHECK(test.status().dead_stuck > (cause == "poison" ? 0 : 10));
        CHECK(test.events->of(cp::event_kind::stuck).size() == 1);
    }
}

TEST_CASE("a letter that crashes its target is kept, and those behind it arrive") {
    node test;
    const auto habits = std::make_shared<Fussy::Habits>();
    using Target = cp::supervisor<generous, cp::child<"it", Fussy>>;
    test.exchange->bind("#", {"it", test.sim.start<Target>(cp::args<"it">(habits))->find<"it">()});
    test.fill(test.source, -1, 10);
    test.sim.advance(1s);
    CHECK(habits->stored == iota(0, 10));
    CHECK(test.status().dead_lent == 1);
}

TEST_CASE("of the loans of a consumer that crashes, only the cause is dead-lettered") {
    struct Consumer {
        using messages = cp::messages<broker::ready, broker::delivery<int>, broker::exhausted>;
        void on_start(cp::context& context) {
            link = broker::new_link(context);
            from.send(broker::subscribe<int>{link, context.self(this)});
            from.send(broker::credit{link, 1000});
        }
        void on(broker::ready) {}
        void on(broker::exhausted) {}
        void on(const broker::delivery<int>& lent, cp::context& context) const {
            if (lent.link != link) return;
            if (lent.content.body == 3) return context.fail("cannot parse");
            from.send(broker::settle{link, lent.sequence});
        }
        broker::source<int> from;
        broker::link_id link = 0;
    };
    node test({.ttl = 1h});
    const auto target = test.bind("target");
    test.fill(test.source, 1, 50);
    using Consuming = cp::supervisor<generous, cp::child<"it", Consumer>>;
    CHECK(test.sim.start<Consuming>(cp::args<"it">(broker::source<int>(test.source))));
    test.sim.advance(1min);
    CHECK(test.take_all(target) == std::vector{3});
    CHECK(test.status().waiting + test.status().lent == 0);
}

TEST_CASE("a cycle that a consumer's rejection is part of is no cycle") {
    using enum broker::death_reason;
    CHECK(broker::is_cyclic({{"x", rejected}, {"a", expired}, {"b", delivery_limit}}, "a"));
    CHECK(!broker::is_cyclic({{"a", expired}, {"b", rejected}}, "a"));
    CHECK(!broker::is_cyclic({{"a", rejected}}, "a"));
    CHECK(!broker::is_cyclic({{"b", expired}}, "a"));
}

TEST_CASE(
    "all_targets_confirm: a letter is settled only when every target has it, and each gets one") {
    node test;
    const std::array targets{test.bind("a"), test.bind("b"), test.bind("c")};
    CHECK((targets[1].take_down() && targets[2].take_down()));
    test.fill(test.source, 1, 1);
    test.sim.advance(1min);
    CHECK(targets[1].bring_back());
    test.sim.advance(1min);
    CHECK(test.status().dead_confirmed == 0);
    CHECK(targets[2].bring_back());
    test.sim.advance(1s);
    CHECK(test.status().dead_confirmed == 1);
    for (const auto& target : targets) CHECK(test.take_all(target) == std::vector{1});
}

TEST_CASE("a letter whose last unconfirmed target is unbound is settled") {
    node test;
    const auto live = test.bind("a");
    CHECK(test.bind("b").take_down());
    test.fill(test.source, 1, 1);
    test.exchange->unbind("#", "b");
    test.sim.advance(1s);
    CHECK(test.status().dead_confirmed == 1);
    CHECK(test.take_all(live) == std::vector{1});
}

TEST_CASE("target_full: letters that a full target rejects arrive through retries") {
    node test;
    const auto target = test.bind("target", {.max_length = 0});
    test.fill(test.source, 1, 4);
    std::set<int> arrived;
    for (std::size_t round = 1; round <= 4; ++round) {
        CHECK(test.status().dead_confirmed == round);
        arrived.insert(test.take_all(target).at(0));
        test.sim.advance(1s);
    }
    CHECK(arrived == std::set{1, 2, 3, 4});
}

TEST_CASE("target_recreated: nothing that is sent while the target is gone is lost") {
    node test;
    const auto first = test.bind("target");
    test.fill(test.source, 1, 100);
    CHECK(first.tree.stop());
    test.fill(test.source, 101, 200);
    const auto second = test.bind("target");
    test.fill(test.source, 201, 300);
    test.sim.advance(1s);
    CHECK(test.status().dead_confirmed == 300);
    CHECK(test.take_all(second) == iota(101, 300));
}

TEST_CASE("source_fills: held dead letters count towards the length, and stop the publishers") {
    node test({.max_length = 1});
    const auto publish = [&] { return test.source.ask(broker::enqueue<int>{{1}}).get().value(); };
    CHECK(publish() == broker::verdict::accepted);
    CHECK(publish() == broker::verdict::accepted);
    CHECK(publish() == broker::verdict::rejected);
    test.bind("target");
    test.sim.advance(1s);
    CHECK(publish() == broker::verdict::accepted);
}

TEST_CASE("switch_strategy: leaving at-least-once stops the worker and destroys what is held") {
    node test;
    test.fill(test.source, 1, 5);
    test.source.send(
        broker::dead_letter_policy<int>{dead_letter_strategy::at_most_once, {test.exchange}});
    test.sim.advance(1min);
    const broker::queue_status after = test.status();
    CHECK(after.dead_waiting + after.dead_lent + after.dead_confirmed == 0);
    CHECK((!after.has_worker && test.workers.children().empty()));

    const auto target = test.bind("target");
    test.fill(test.source, 6, 6);
    CHECK(test.take_all(target) == std::vector{6});
    test.source.send(
        broker::dead_letter_policy<int>{dead_letter_strategy::at_least_once, {test.exchange}});
    CHECK(test.status().has_worker);
}

auto make_worker_probe(cp::simulation& sim) {
    return sim.make_probe<broker::ready, broker::delivery<int>, broker::exhausted,
                          broker::reroute<int>, broker::dismissed>();
}

TEST_CASE(
    "last_checkout_wins: the earlier worker is stopped, and its loans are lent again in order") {
    node<broker::sup_sup<int>, broker::unwatched> test;
    test.fill(test.source, 1, 4);
    const auto later = make_worker_probe(test.sim);
    test.source.send(broker::checkout<int>{7, test.store->epoch, later.address()});
    test.source.send(broker::credit{7, 4});
    test.sim.run();
    CHECK(test.workers.children().empty());
    CHECK(bodies(later.received<broker::delivery<int>>()) == iota(1, 4));
    CHECK(later.received<broker::delivery<int>>().at(0).sequence == 0);
}

TEST_CASE(
    "the worker honours a target's block, and sends again what a crashed target had not "
    "confirmed") {
    node test;
    const auto target = test.bind(
        "target", {.commit_delay = 100ms, .publisher_limit = {.block_at = 1, .unblock_at = 0}});
    test.fill(test.source, 1, 1);
    test.fill(test.source, 2, 2);
    CHECK(test.status_of(target.address).uncommitted == 1);
    test.sim.crash(target.address);
    test.sim.advance(200ms);
    CHECK(test.take_all(target) == iota(1, 2));
}

TEST_CASE(
    "rejected messages and those past the delivery limit are dead-lettered, with the reason") {
    node test({.delivery_limit = 2, .ttl = 1h});
    const auto target = test.bind("target");
    const auto consumer = test.make_consumer();
    test.fill(test.source, 1, 2);
    test.source.send(broker::subscribe<int>{7, consumer.address()});
    test.source.send(broker::credit{7, 100});
    test.source.send(broker::settle{7, 1, broker::settlement::reject});
    for (const std::uint64_t sequence : {0U, 2U, 3U, 99U}) {
        test.source.send(broker::settle{7, sequence, broker::settlement::requeue});
    }
    CHECK(test.status().deaths == std::array<std::uint64_t, 3>{0, 1, 1});
    CHECK(bodies(consumer.template received<broker::delivery<int>>()) == std::vector{1, 2, 1, 1});
    CHECK(test.take_all(target) == std::vector{2, 1});
}

TEST_CASE(
    "a message expires at the shorter of its own and the queue's ttl, and a purge destroys it") {
    node test({.ttl = 10s});
    test.source.send(
        broker::enqueue<int>{{1, std::make_shared<broker::headers>(broker::headers{.ttl = 1s})}});
    test.fill(test.source, 2, 2);
    test.sim.advance(10s - 1ns);
    CHECK((test.status().waiting == 1 && test.status().dead_lent == 1));
    test.sim.advance(1ns);
    CHECK(test.status().dead_lent == 2);

    test.source.send(broker::purge{});
    const auto target = test.bind("target");
    test.fill(test.source, 3, 3);
    test.sim.advance(1min);
    CHECK(test.take_all(target) == std::vector{3});
}

}  // namespace test::dead_letter
