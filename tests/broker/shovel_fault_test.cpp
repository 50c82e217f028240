// What a shovel in `on_confirm` charges to a message, repeats and holds up when its ends misbehave.
#include <set>

#include "shovel_support.hpp"

namespace test::shovel {

using Pacing = cp::backoff<cp::milliseconds<100>, cp::seconds<5>>;

/// A source as strict as a quorum queue of RabbitMQ: each return is charged, and the twenty-first
/// drops the message. It knows only the protocol's required parts.
struct Strict {
    struct Contents {
        std::map<int, int> returns{};  ///< Of each message that it holds.
        std::vector<int> dropped{};
        int acks_to_lose = 0;
    };

    using messages =
        cp::messages<broker::subscribe<int>, broker::credit, broker::settle, broker::close>;

    void on_stop() { recall(); }

    void on(broker::subscribe<int> request) {
        recall();
        link = request.link;
        to = std::move(request.to);
        to.send(broker::ready{link, contents->returns.size()});
    }

    void on(const broker::credit& granted) {
        if (granted.link == link) limit = granted.limit;
        lend();
    }

    void on(broker::settle request, cp::context& context) {
        const auto loan = request.link == link ? loans.find(request.sequence) : loans.end();
        if (loan == loans.end()) return;
        if (contents->acks_to_lose > 0) {
            if (--contents->acks_to_lose == 0) context.fail("the connection broke");
            return;
        }
        const int number = loans.extract(loan).mapped();
        lent.erase(number);
        request.how == broker::settlement::ack ? void(contents->returns.erase(number))
                                               : charge(number);
        lend();
    }

    void on(broker::close) { recall(); }

    void lend() {
        for (const auto& [number, returns] : contents->returns) {
            if (next >= limit) return;
            if (!lent.insert(number).second) continue;
            loans[next] = number;
            to.send(broker::delivery<int>{link, next++, {number}});
        }
    }

    void recall() {
        for (const int number : std::exchange(lent, {})) charge(number);
        loans.clear();
        next = limit = 0;
    }

    void charge(int number) const {
        if (++contents->returns[number] <= 20) return;
        contents->returns.erase(number);
        contents->dropped.push_back(number);
    }

    std::shared_ptr<Contents> contents;
    broker::link_id link = broker::no_link;
    broker::consumer<int> to{};
    std::uint64_t next = 0;
    std::uint64_t limit = 0;
    std::map<std::uint64_t, int> loans{};
    std::set<int> lent{};
};

struct faulty : rig {
    using Target = cp::supervisor<cp::child<"it", Fussy, Pacing>>;

    explicit faulty(std::uint64_t seed = 1) : rig(ack_mode::on_confirm, {}, seed) {
        outlet = target.find<"it">();
    }

    void use_strict_source(int first, int last) {
        for (int number = first; number <= last; ++number) strict->returns[number] = 0;
        using Origin = cp::supervisor<generous, cp::child<"it", Strict>>;
        inlet = sim.start<Origin>(cp::args<"it">(strict)).value().find<"it">();
    }

    /// The source's dead letters are counted, and then dropped.
    void use_source_with_limit() {
        from = declare({.dead_letters = {broker::dead_letter_strategy::at_most_once}});
        inlet = from.address;
    }

    [[nodiscard]] std::vector<int> distinct() const {
        const std::set<int> all(habits->stored.begin(), habits->stored.end());
        return {all.begin(), all.end()};
    }

    std::shared_ptr<Fussy::Habits> habits = std::make_shared<Fussy::Habits>();
    cp::handle<Target> target = sim.start<Target>(cp::args<"it">(habits)).value();
    std::shared_ptr<Strict::Contents> strict = std::make_shared<Strict::Contents>();
};

TEST_CASE("nothing is charged while the destination refuses, fails on everything or is missing") {
    for (const std::string_view fault : {"refuses", "fails", "is missing"}) {
        for (const int count : {1, 40}) {
            CAPTURE(fault);
            faulty test;
            test.use_strict_source(1, count);
            test.habits->rejects_below = fault == "refuses" ? 1000 : 0;
            test.habits->fails_on_all = fault == "fails";
            test.start();
            while (fault == "is missing" && test.memory->status().published == 0) test.sim.step();
            if (fault == "is missing") CHECK(test.target.terminate_child<"it">().get());
            test.sim.advance(20min);
            for (const auto& [number, returns] : test.strict->returns) REQUIRE(returns == 0);
            CHECK(test.status().stuck.empty() == test.strict->returns.empty());

            *test.habits = {test.habits->stored};
            if (fault == "is missing") CHECK(test.target.restart_child<"it">().get());
            test.sim.advance(1min);
            CHECK(test.distinct() == iota(1, count));
            CHECK(test.status().stuck.empty());
        }
    }
}

TEST_CASE("a source that keeps taking its loans back drops none while the destination refuses") {
    faulty test;
    test.use_strict_source(1, 3);
    test.habits->rejects_below = 1000;
    test.start();
    for (int timeout = 0; timeout < 40; ++timeout) {
        test.sim.advance(10min);
        test.sim.crash(test.inlet);
    }
    test.habits->rejects_below = 0;
    test.sim.advance(10s);
    CHECK(test.distinct() == iota(1, 3));
}

TEST_CASE("poison messages are dead-lettered alone, wherever they are") {
    for (const std::set<int>& places : {std::set{0}, {99}, {199}, {3, 4, 150}}) {
        for (const bool has_exchange : {false, true}) {
            faulty test;
            test.use_source_with_limit();
            if (has_exchange) test.use_exchange()->bind("#", {"it", test.target.find<"it">()});
            for (int place = 0; place < 200; ++place) {
                test.from.address.send(broker::enqueue<int>{{places.contains(place) ? -1 : place}});
            }
            test.start();
            test.sim.advance(30min);
            CHECK(test.distinct().size() == 200 - places.size());
            CHECK(test.status_of(test.from.address).deaths[2] == places.size());
        }
    }
}

TEST_CASE("poison is found though each of its crashes restarts the shovel too") {
    faulty test;
    test.use_source_with_limit();
    test.fill(test.from.address, -1, 50);
    using Both = cp::supervisor<cp::one_for_all, generous, cp::child<"it", Fussy>,
                                broker::shovel_child<"shovel", broker::shovel<int>>>;
    CHECK(test.sim.start<Both>(cp::args<"it">(test.habits),
                               cp::args<"shovel">(test.inlet, cp::address_of<"it">, test.memory)));
    test.sim.advance(30min);
    CHECK(test.distinct() == iota(0, 50));
    CHECK(test.status_of(test.from.address).deaths[2] == 1);
}

TEST_CASE("more than a window of messages that cannot move hold up none that can") {
    faulty test;
    test.habits->rejects_below = 101;
    test.fill(test.from.address, 1, 105);
    test.start<16>();
    test.sim.advance(1min);
    CHECK(test.habits->stored == iota(101, 105));
    CHECK(test.status().held <= 16);
    CHECK(test.status().stuck == "the destination rejects some messages");
    CHECK(test.events->of(cp::event_kind::stuck).size() == 1);

    test.habits->rejects_below = 0;
    test.sim.advance(1min);
    CHECK(test.habits->stored.size() == 105);
    CHECK(test.held_by(test.from) == 0);
}

TEST_CASE("a destination that is blocked keeps its link, and a slow one too") {
    for (const bool blocks : {true, false}) {
        rig test(ack_mode::on_confirm,
                 {.commit_delay = blocks ? 10min : 30s,
                  .commit_batch = blocks ? 100U : 1U,
                  .publisher_limit = blocks ? broker::soft_limit{1, 0} : broker::classic});
        test.fill(test.from.address, 1, 20);
        test.start();
        test.sim.advance(5min);
        CHECK(test.status().stuck == (blocks ? "the destination is blocked" : ""));
        test.sim.advance(4h);
        CHECK(test.take_all(test.to) == iota(1, 20));
    }
}

TEST_CASE("a fan-out gives the healthy target one copy, while the other is down, full or mute") {
    for (const std::string_view fault : {"down", "full", "mute"}) {
        CAPTURE(fault);
        faulty test;
        const auto table = test.use_exchange();
        const auto mute = test.sim.make_probe<broker::open, broker::publish<int>>();
        table->bind("#", {"healthy", test.to.address});
        table->bind("#", {"sick", test.target.find<"it">()});
        if (fault == "down") CHECK(test.target.terminate_child<"it">().get());
        if (fault == "full") test.habits->rejects_below = 1000;
        if (fault == "mute") table->bind("#", {"sick", mute.address()});
        test.fill(test.from.address, 1, 60);
        test.start<16>();
        test.sim.advance(5min);
        CHECK(test.held_by(test.to) == 60);

        const auto cured = test.declare();
        table->bind("#", {"sick", cured.address});
        test.sim.advance(1min);
        CHECK((test.held_by(test.to) == 60 && test.held_by(cured) == 60));
        CHECK(test.held_by(test.from) == 0);
    }
}

TEST_CASE("a target that dropped its publishes gets them again on a new link") {
    rig test;
    const auto target = test.sim.make_probe<broker::open, broker::publish<int>>();
    test.use_exchange()->bind("#", {"it", target.address()});
    test.fill(test.from.address, 1, 5);
    test.start();
    for (std::size_t links = 1; links <= 2; ++links) {
        test.sim.advance(links == 1 ? 1s : 70s);
        const broker::open last = target.received<broker::open>().back();
        last.from.send(broker::flow{last.link, false});
        test.sim.advance(6s);
        CHECK(target.received<broker::publish<int>>().size() == 5 * links);
        const bool is_first = last.link == target.received<broker::open>().front().link;
        CHECK(is_first == (links == 1));
    }
}

TEST_CASE("a long alarm counts as stuck, and a pointer weighs what it points to") {
    rig test;
    test.start();
    test.mover.send(broker::alarm{"disk"});
    test.sim.advance(1min);
    CHECK(test.status().stuck == "an alarm is raised");
    test.mover.send(broker::alarm{"disk", false});
    test.sim.advance(10s);
    CHECK(test.status().stuck.empty());
    const auto text = std::make_shared<std::string>(1000, 'x');
    CHECK(bytes_of(broker::message<std::shared_ptr<std::string>>{text}) == 1000);
}

TEST_CASE("a drain stops taking and waits for the confirms, though the ends are in other trees") {
    in_every_mode([](ack_mode mode) {
        rig test(mode, {.commit_delay = 1s});
        test.fill(test.from.address, 1, 500);
        test.start();
        test.sim.advance(1500ms);
        CHECK(test.status().in_flight > 0);
        CHECK(test.movers_tree->drain(10s));
        const int moved = static_cast<int>(test.held_by(test.to));
        CHECK(test.take_all(test.to) == iota(1, moved));
        CHECK(test.take_all(test.from) == iota(moved + 1, 500));
    });
}

TEST_CASE("delete_after queue_length ends when others remove messages, and takes no later ones") {
    for (const bool is_strict : {false, true}) {
        faulty test;
        is_strict ? test.use_strict_source(1, 30) : test.fill(test.from.address, 1, 30);
        test.memory = std::make_shared<broker::shovel_memory>(std::set<std::string>{"hold"});
        test.start({.delete_after = broker::queue_length{}});
        CHECK(test.status().remaining == 30);
        test.strict->returns = {{7, 0}};
        test.from.address.send(broker::purge{});
        test.fill(test.from.address, 31, 40);
        test.mover.send(broker::alarm{"hold", false});
        test.sim.advance(11s);
        CHECK(test.status().state == shovel_state::done);
        CHECK(test.habits->stored == (is_strict ? std::vector{7} : std::vector<int>()));
    }
}

TEST_CASE("delete_after counts a message once, though its ack was lost") {
    for (std::uint64_t seed = 1; seed <= 5; ++seed) {
        faulty test(seed);
        test.use_strict_source(1, 400);
        test.start({.delete_after = std::uint64_t{300}});
        while (test.memory->status().let_go < 100) test.sim.step();
        test.strict->acks_to_lose = 30;
        for (int number = 401; number <= 500; ++number) test.strict->returns[number] = 0;
        test.sim.advance(1min);
        CHECK(test.status().state == shovel_state::done);
        CHECK(test.distinct() == iota(1, 300));
    }
}

TEST_CASE("the window is limited in bytes too, and a repeat is marked") {
    using Queue = broker::queue<std::string>;
    using Tree = cp::supervisor<cp::child<"from", Queue>,
                                broker::shovel_child<"shovel", broker::shovel<std::string>>>;
    cp::simulation sim{{.observer = nullptr}};
    const auto to = sim.make_probe<broker::open, broker::publish<std::string>>();
    const auto memory = std::make_shared<broker::shovel_memory>();
    const auto tree =
        sim.start<Tree>(cp::args<"from">(std::make_shared<broker::queue_store<std::string>>()),
                        cp::args<"shovel">(cp::address_of<"from">, to.address(), memory,
                                           broker::shovel_options{.max_bytes = 1000}))
            .value();
    for (int sent = 0; sent < 20; ++sent)
        tree.find<"from">().send(broker::enqueue<std::string>{{std::string(300, 'x')}});
    const auto answer_and_count = [&] {
        sim.advance(1s);
        const broker::open last = to.received<broker::open>().back();
        last.from.send(broker::flow{last.link, false});
        sim.run();
        return memory->status().in_flight;
    };
    CHECK(answer_and_count() == 4);
    sim.crash<"shovel">(tree);
    CHECK(answer_and_count() == 4);
    const auto& published = to.received<broker::publish<std::string>>();
    CHECK((!published.front().redelivered && published.back().redelivered));
}

}  // namespace test::shovel
