// The topic.
#include <coppice/patterns/topic.hpp>

#include "any_runtime.hpp"

namespace test::topics {

using Tree = cp::supervisor<generous, cp::child<"news", cp::topic<Note>, cp::mailbox<8>>,
                            kid<"all", cp::mailbox<4>>, kid<"latest", cp::mailbox<4>>, kid<"a">>;

cp::address_for<cp::topic<Note>> subscribed(const cp::handle<Tree>& tree) {
    auto news = tree.find<"news">();
    news.send(cp::subscribe<Note>{tree.find<"all">()});
    news.send(cp::subscribe<Note>{tree.find<"all">()});
    news.send(cp::subscribe<Note>{tree.find<"latest">(), cp::pace::keep_latest});
    return news;
}

auto listed(const cp::handle<Tree>& tree) {
    return tree.find<"news">().ask(cp::list_subscribers<Note>{}).get().value();
}

TEST_CASE(
    "each subscriber gets or misses each message once, through its own and the topic's restarts") {
    any_runtime host;
    const auto tree = host->start<Tree>().value();
    const auto news = subscribed(tree);
    for (int number = 1; number <= 500; ++number) {
        news.send(Note{number});
        if (number % 70 == 0) host->crash(news);
        if (number % 110 == 0) host->crash(tree.find<"all">());
    }
    const std::uint64_t missed = listed(tree).at(1).missed;
    CHECK(tree.drain(30s));
    CHECK(host.notes("all") == iota(1, 500));
    const std::vector<int> seen = host.notes("latest");
    CHECK(std::ranges::is_sorted(seen));
    CHECK(seen.back() == 500);
    CHECK(seen.size() + missed == 500);
}

TEST_CASE("a slow subscriber holds back the publisher, unless it keeps only the latest") {
    simulated<Tree> test;
    const auto news = subscribed(test.tree);
    const auto publish = [&](int first) {
        int number = first;
        for (test.play(); number < first + 100 && news.try_send(Note{number}); test.play())
            ++number;
        return number - first;
    };
    test.at<"latest">().send(Await{world::sleep(1h)});
    CHECK(publish(1) == 100);
    test.at<"all">().send(Await{world::sleep(1s)});
    CHECK(publish(101) == 5 + 8);
    test.sim.advance(2h);
    CHECK(test.notes("latest") == std::vector{1, 113});
    CHECK(listed(test.tree).at(1).missed == 111);
}

TEST_CASE("a subscriber that stops on its last message is no loss to a drain") {
    simulated<cp::supervisor<cp::child<"news", cp::topic<Quit>>, kid<"a", cp::transient>>> test;
    test.at<"news">().send(cp::subscribe<Quit>{test.at<"a">(), cp::pace::keep_latest});
    test.at<"news">().send(Quit{});
    CHECK(test.tree.drain(1s));
    CHECK(test.sim.stats().undelivered == 0);
}

TEST_CASE("a subscriber that ends or unsubscribes is forgotten, with nothing published") {
    simulated<Tree> test;
    const auto news = subscribed(test.tree);
    CHECK(test.tree.terminate_child<"all">().get());
    test.play();
    CHECK(listed(test.tree).size() == 1);
    news.send(cp::unsubscribe<Note>{test.at<"latest">()});
    CHECK(listed(test.tree).empty());
}

TEST_CASE("a subscriber that has stalled the topic can be unsubscribed, whatever it is doing") {
    const action defer = [](Puppet& me, cp::context& context) { context.defer<Note>(&me); };
    for (const bool sleeps : {false, true}) {
        simulated<Tree> test;
        const auto news = subscribed(test.tree);
        news.send(cp::subscribe<Note>{test.at<"a">()});
        sleeps ? test.at<"all">().send(Await{world::sleep(1h)}) : test.at<"all">().send(Do{defer});
        for (int number = 1; number <= 20; ++number) {
            if (number == 11) news.send(cp::unsubscribe<Note>{test.at<"all">()});
            news.send(Note{number});
        }
        test.sim.advance(15s);
        CHECK(test.notes("a") == iota(1, 20));
        news.send(Note{21});
        test.play();
        CHECK(test.notes("a").size() == 21);
    }
}

TEST_CASE("a publisher that a stalled subscriber has held back goes on when that is unsubscribed") {
    simulated<Tree> test;
    const auto news = subscribed(test.tree);
    test.at<"all">().send(Do{[](Puppet& me, cp::context& context) { context.defer<Note>(&me); }});
    const script publish = [&](Puppet&, cp::context& context) -> cp::task<> {
        for (int number = 1; number <= 200 && co_await context.room(news); ++number)
            news.send(Note{number});
    };
    test.at<"a">().send(Do{[&](Puppet& me, cp::context& context) {
        context.start_task(&me, publish(me, context)).value();
    }});
    test.sim.advance(1min);
    CHECK(test.notes("latest").back() < 100);
    news.send(cp::unsubscribe<Note>{test.at<"all">()});
    test.sim.advance(1s);
    CHECK(test.notes("latest").back() == 200);
}

TEST_CASE("a topic waits quietly for room at a subscriber that keeps the latest") {
    simulated<Tree> test;
    const puppet latest = test.at<"latest">();
    test.at<"news">().send(cp::subscribe<Note>{latest, cp::pace::keep_latest});
    latest.send(Do{[](Puppet& me, cp::context& context) { context.defer<Note, Echo>(&me); }});
    test.play();
    while (latest.try_send(Echo{})) {
    }
    test.at<"news">().send(Note{1});
    int turns = 0;
    while (turns < 100 && test.sim.step()) ++turns;
    CHECK(turns < 100);
    latest.send(Do{[](Puppet& me, cp::context& context) { context.accept<Note, Echo>(&me); }});
    test.play();
    CHECK(test.notes("latest") == std::vector{1});
}

}  // namespace test::topics
