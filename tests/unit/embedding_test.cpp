// Nothing has to block: callbacks, and commands that yield a pending.
#include "pool_support.hpp"

namespace test::embedding {

using Pair = cp::supervisor<kid<"a">, kid<"b", cp::mailbox<2>>>;

TEST_CASE(
    "then calls back once: on this thread if the outcome is there, and else on the runtime's") {
    pooled<Pair> test;
    gate blocked;
    std::atomic<int> calls = 0;
    const std::thread::id mine = std::this_thread::get_id();
    test.at<"a">().send(passing(blocked));
    test.at<"a">().ask(Echo{7}).then(
        [&, owned = std::make_unique<int>(7)](cp::result<int> outcome) {
            CHECK(outcome.value() == *owned);
            CHECK(std::this_thread::get_id() != mine);
            CHECK(test.at<"a">().send(Note{1}));
            ++calls;
        });
    blocked.open();
    CHECK(eventually([&] { return calls == 1; }));
    puppet().ask(Echo{}).then(
        [&](const cp::result<int>& outcome) { calls += outcome == cp::errc::not_running ? 1 : 0; });
    CHECK(calls == 2);
}

TEST_CASE_TEMPLATE("then calls back though the runtime ends first", Runtime, cp::runtime,
                   cp::event_loop, cp::simulation) {
    const world test;
    std::atomic<int> failures = 0;
    const auto count = [&](const auto& outcome) { failures += outcome ? 0 : 1; };
    cp::handle<Pair> tree;
    {
        Runtime runtime;
        tree = runtime.template start<Pair>().value();
        tree.find<"a">().ask(Ignore{}, cp::forever).then(count);
        tree.find<"b">().ask(Await{world::sleep(1h)}, 1h).then([&](const auto&) { ++failures; });
        tree.ended().then([&](const cp::result<cp::exit_reason>& reason) {
            failures += reason.value() == cp::exit_kind::shutdown ? 1 : 0;
        });
    }
    CHECK(failures == 3);
    tree.request_drain(1s).then(count);
    tree.ended().then([&](const auto&) { ++failures; });
    CHECK(failures == 5);
}

TEST_CASE("try_ask is refused at the limit, and keeps its message") {
    simulated<Pair> test;
    auto first = test.at<"b">().try_ask(Echo{1});
    auto second = test.at<"b">().try_ask(Echo{2});
    Do third{[](Puppet&, cp::context&) {}};
    CHECK(test.at<"b">().try_ask(std::move(third)).get() == cp::errc::full);
    CHECK(third.what != nullptr);  // NOLINT(bugprone-use-after-move): it was refused.
    CHECK(first.get().value() + second.get().value() == 3);
}

TEST_CASE("a handler can start a tree, drain it, and wait for its end") {
    simulated<cp::supervisor<kid<"boss">>> test;
    const script manage = [&](Puppet& me, cp::context&) -> cp::task<> {
        auto starting = test.sim.request_start<Pair>();
        const auto tree = (co_await starting).value();
        auto end = tree.ended();
        tree.find<"a">().send(Await{world::sleep(1s)});
        auto draining = tree.request_drain(5s);
        const bool is_drained = (co_await draining).has_value();
        const cp::exit_reason reason = (co_await end).value();
        me.home->log(is_drained ? std::string(to_string(reason.kind)) : "not drained");
    };
    CHECK(test.at<"boss">().ask(Await{manage}).get());
    CHECK(test.story() == "+a +b -b -a shutdown");
}

TEST_CASE("an actor that awaits the drain of its own tree does not hold it up") {
    simulated<Pair> test;
    test.at<"a">().send(Await{[&](Puppet&, cp::context&) -> cp::task<> {
        auto draining = test.tree.request_drain(1h);
        co_await draining;
    }});
    CHECK(test.tree.wait().value() == cp::exit_kind::shutdown);
    CHECK(test.elapsed() < 1s);
}

}  // namespace test::embedding
