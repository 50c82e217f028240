// RabbitMQ's dead-letter scenarios, by their upstream names, on coppice's composition.
#include <coppice/broker/queue.hpp>

#include "../../examples/dlx/incident.hpp"
#include "broker_support.hpp"

namespace test::dead_letter {

using broker::dead_letter_strategy;

/// A source queue whose messages expire at once, its workers' supervisor, and targets on demand.
template <class Workers = broker::sup_sup<int>, class Watch = broker::watched<>>
struct node : queues {
    using Queue = broker::queue<int, Workers, Watch>;
    using Member = cp::supervisor<cp::intensity<2, cp::seconds<5>>, cp::child<"queue", Queue>>;

    explicit node(options chosen = {}) : source(declare_source(std::move(chosen))) {}

    cp::address_for<Queue> declare_source(options chosen, int leader = 0) {
        chosen.name = "source";
        chosen.ttl = chosen.ttl.value_or(0s);
        chosen.dead_letters = {dead_letter_strategy::at_least_once, {exchange}};
        chosen.worker = {.prefetch = 2, .confirm_timeout = 1s};
        store = std::make_shared<broker::queue_store<int>>(std::move(chosen), leader);
        return add_member(0);
    }

    cp::address_for<Queue> add_member(int number) {
        return sim.start<Member>(cp::args<"queue">(store, workers, number))
            .value()
            .template find<"queue">();
    }

    declared bind(const std::string& name, options chosen = {}) {
        chosen.name = name;
        declared target = declare(std::move(chosen));
        exchange->bind("#", {name, target.address});
        return target;
    }

    broker::queue_status status() { return status_of(source); }

    /// Crashes the first `count` workers.
    void crash_workers(std::size_t count) {
        for (const cp::node_info& each : workers.snapshot()) {
            if (each.is_supervisor || count == 0) continue;
            count -= sim.crash_path(workers, each.path) ? 1 : 0;
        }
        sim.run();
    }

    std::shared_ptr<broker::routes<int>> exchange = std::make_shared<broker::routes<int>>();
    cp::handle<Workers> workers = sim.start<Workers>().value();
    std::shared_ptr<broker::queue_store<int>> store;
    cp::address_for<Queue> source;
};

TEST_CASE(
    "held_until_routable: dead letters with no binding are kept, and arrive once there is one") {
    node test;
    test.fill(test.source, 1, 10);
    test.sim.advance(1min);
    CHECK((test.status().dead_lent == 2 && test.status().dead_waiting == 8));
    CHECK(test.status().dead_unroutable == 2);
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

TEST_CASE("worker_follows_leader: there is one worker, on the node of whichever member leads") {
    node test;
    const auto target = test.bind("target");
    std::vector nodes{test.workers};
    std::vector members{test.source};
    for (int number = 1; number < 3; ++number) {
        nodes.push_back(test.workers = test.sim.start<broker::sup_sup<int>>().value());
        members.push_back(test.add_member(number));
    }
    for (std::size_t leader = 1; leader < 3; ++leader) {
        CHECK(members[leader - 1].ask(broker::follow{}).get());
        members[leader].send(broker::lead{});
        test.fill(members[leader], 1, 1);
        for (std::size_t at = 0; at < 3; ++at)
            CHECK(nodes[at].children().size() == (at == leader ? 1 : 0));
    }
    CHECK(test.take_all(target).size() == 2);
}

TEST_CASE("a worker ends with its queue, and a restarted queue has exactly one") {
    node test;
    test.sim.crash(test.source);
    CHECK((test.status().has_worker && test.workers.children().size() == 1));
    test.sim.crash(test.source);
    test.sim.run();
    test.sim.crash(test.source);
    test.sim.run();
    CHECK(test.workers.children().empty());
}

TEST_CASE("stale_checkout: a worker of an earlier leadership leaves cleanly, and evicts nobody") {
    node test;
    test.fill(test.source, 1, 1);
    const auto rightful = test.workers.children();
    const auto stale = test.workers.start_child(
        cp::args<"worker">(broker::dead_letter_source<int>(test.source), test.store->epoch - 1,
                           broker::dead_letter_settings{}));
    test.sim.advance(1min);
    CHECK(test.workers.children() == rightful);
    CHECK((test.status().has_worker && test.status().dead_lent == 1));
    CHECK(test.events->of(cp::event_kind::crashed).empty());
}

TEST_CASE("a checkout that times out five times is a crash") {
    node test;
    CHECK(test.source.ask(broker::follow{}).get());
    test.source.send(broker::lead{.has_quorum = false});
    test.sim.advance(5min - 1ns);
    CHECK(test.events->of(cp::event_kind::crashed).empty());
    test.sim.advance(1ns);
    CHECK(test.events->of(cp::event_kind::crashed).at(0).reason == "the checkout timed out");
}

template <class Node>
void declare_sources(Node& test, int count) {
    for (int made = 0; made < count; ++made) test.declare_source({});
    test.sim.run();
}

TEST_CASE(
    "flat_storm: 101 crashes end every worker, and the next leader crashes thrice and stays down") {
    node<broker::flat_sup<int>, broker::unwatched> test;
    declare_sources(test, 150);
    const auto follower = test.declare_source({}, 1);
    test.crash_workers(100);
    CHECK(test.workers.children().size() == 151);
    test.crash_workers(1);
    CHECK(test.workers.wait().value() == cp::exit_kind::gave_up);

    follower.send(broker::lead{});
    test.sim.advance(1h);
    CHECK(test.events->of(cp::event_kind::crashed).size() == 101 + 3);
    CHECK(follower.ask(broker::get_status{}).get() == cp::errc::not_running);
}

TEST_CASE(
    "the report's reproduction: with no supervisor, three crashes and the member stays down") {
    node<broker::flat_sup<int>, broker::unwatched> test;
    CHECK(test.workers.stop());
    test.source.send(broker::follow{});
    test.source.send(broker::lead{});
    test.sim.advance(10s);
    const auto crashes = test.events->of(cp::event_kind::crashed);
    CHECK(crashes.size() == 3);
    CHECK(crashes.at(2).reason == "no dead-letter worker could be started: not_running");
    CHECK(test.source.ask(broker::get_status{}).get() == cp::errc::not_running);
}

TEST_CASE(
    "a watching queue with no supervisor stays up, and gets a worker when there is one again") {
    using Node = cp::supervisor<cp::child<"dlx", broker::sup_sup<int>>>;
    node test;
    const auto root = test.sim.start<Node>().value();
    test.workers = root.find<"dlx">();
    CHECK(root.terminate_child<"dlx">().get());
    test.source = test.declare_source({});
    test.sim.advance(1h);
    CHECK(!test.status().has_worker);
    CHECK(root.restart_child<"dlx">().get());
    test.sim.advance(30s);
    CHECK(test.status().has_worker);
    CHECK(test.events->of(cp::event_kind::crashed).empty());
}

TEST_CASE("isolated_storm: under sup_sup the others carry on, and no empty supervisor is left") {
    node<broker::sup_sup<int>, broker::unwatched> test;
    declare_sources(test, 150);
    test.crash_workers(101);
    CHECK(test.workers.snapshot().size() == 1 + 2 * 50);
    CHECK(test.status_of(test.declare_source({})).has_worker);
}

template <class Workers, class Watch>
bool recovers_from_one_crash(cp::duration within) {
    node<Workers, Watch> test;
    test.fill(test.source, 1, 2);
    const auto target = test.bind("target");
    test.crash_workers(1);
    test.sim.advance(within);
    return test.take_all(target) == iota(1, 2);
}

TEST_CASE(
    "crash_under_stable_leader: flat restarts, sup_sup alone does not, and a watcher re-creates") {
    CHECK(recovers_from_one_crash<broker::flat_sup<int>, broker::unwatched>(0s));
    CHECK(!recovers_from_one_crash<broker::sup_sup<int>, broker::unwatched>(1h));
    CHECK(!recovers_from_one_crash<broker::sup_sup<int>, broker::watched<>>(99ms));
    CHECK(recovers_from_one_crash<broker::sup_sup<int>, broker::watched<>>(125ms));
    using Patient = broker::sup_sup<int, cp::intensity<1, cp::seconds<5>>>;
    CHECK(recovers_from_one_crash<Patient, broker::unwatched>(0s));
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

TEST_CASE("at-least-once with no worker supervisor fails the queue's start, and says why") {
    queues test;
    const auto store = std::make_shared<broker::queue_store<int>>(
        queues::options{.dead_letters = {dead_letter_strategy::at_least_once}});
    CHECK(test.sim.start<queues::Tree>(cp::args<"queue">(store))
              .error()
              .message()
              .ends_with("needs the handle of a worker supervisor"));
}

template <class Cluster>
incident::Outcome replay(std::size_t count, std::uint64_t seed) {
    cp::simulation sim{{.seed = seed, .observer = nullptr}};
    return Cluster(sim, count).replay(seed);
}

TEST_CASE("the incident strands members of the flat tree only, and leaves the watched one whole") {
    CHECK(replay<incident::Flat>(564, 1).members_stranded > 30);
    const incident::Outcome proposed = replay<incident::SupSup>(40, 1);
    CHECK((proposed.members_stranded == 0 && proposed.queues_without_worker > 0));
    for (std::uint64_t seed = 1; seed <= 200; ++seed) {
        const auto [stranded, without_worker, undelivered] = replay<incident::Watched>(6, seed);
        CHECK(stranded + without_worker + undelivered == 0);
    }
}

TEST_CASE("on the thread pool the watched composition loses nothing in 100,000 worker crashes") {
    constexpr int crashes = COPPICE_TESTS_ARE_SANITIZED ? 5'000 : 100'000;
    using Quick = broker::watched<cp::backoff<cp::microseconds<10>, cp::microseconds<100>>>;
    using Queue = broker::queue<int, broker::sup_sup<int>, Quick>;
    using Tree =
        cp::supervisor<cp::child<"target", incident::Target<int>>,
                       cp::child<"dlx", broker::sup_sup<int>>,
                       cp::child<"queues", cp::dynamic_supervisor<cp::child<"queue", Queue>>>>;
    const auto seen = std::make_shared<std::set<int>>();
    std::atomic<std::uint64_t> crashed = 0;
    struct crash_counter final : cp::observer {
        explicit crash_counter(std::atomic<std::uint64_t>& total) : count(total) {}
        bool wants(cp::event_kind kind) const override { return kind == cp::event_kind::crashed; }
        void on(const cp::event& it) override { count += it.count; }
        std::atomic<std::uint64_t>& count;
    };
    cp::runtime runtime{{.threads = 2, .observer = std::make_shared<crash_counter>(crashed)}};
    const auto tree = runtime.start<Tree>(cp::args<"target">(seen)).value();
    const auto exchange = std::make_shared<broker::routes<int>>();
    exchange->bind("#", {"target", tree.find<"target">()});
    const queues::options expiring{
        .ttl = 0s, .dead_letters = {dead_letter_strategy::at_least_once, {exchange}}};
    for (int made = 0; made < 100; ++made) {
        const auto store = std::make_shared<broker::queue_store<int>>(expiring);
        CHECK(tree.find<"queues">().start_child(store, tree.find<"dlx">()).get());
    }

    const auto sources = tree.find<"queues">().children();
    int sent = 0;
    while (crashed < crashes) {
        for (const auto& source : sources) source.send(broker::enqueue<int>{{sent++}});
        for (const auto& each : tree.find<"dlx">().children()) runtime.crash(each.find<"worker">());
        for (const auto& source : sources) {
            while (!source.ask(broker::get_status{}, cp::forever).get().value().has_worker) {
            }
        }
    }
    for (const auto& source : sources) {
        CHECK(eventually([&] {
            const auto status = source.ask(broker::get_status{}, cp::forever).get().value();
            return status.has_worker && status.dead_waiting + status.dead_lent == 0;
        }));
    }
    CHECK(tree.stop());
    CHECK(std::ssize(*seen) == sent);
}

}  // namespace test::dead_letter
