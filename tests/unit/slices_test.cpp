// Work that grows with the program goes in slices, and keeps its meaning.
#include <pthread.h>

#include <algorithm>

#include "pool_support.hpp"

namespace test::slices {

/// It is several times what one hold of the lock may do.
constexpr int many = 1000;

struct Quiet {
    using messages = cp::messages<Crash>;
    void on(Crash, cp::context& context) { context.fail("boom"); }
};

template <class... Options>
using crowd = cp::child<"w", Quiet, cp::replicas<many>, Options...>;

inline std::ptrdiff_t count_in(const cp::supervisor_handle& tree, cp::node_state state) {
    const std::vector<cp::node_info> nodes = tree.snapshot();
    return std::count_if(nodes.begin(), nodes.end(),
                         [state](const cp::node_info& each) { return each.state == state; });
}

TEST_CASE("other actors are served while many children are being told to stop") {
    simulated<cp::dynamic_supervisor<cp::child<"w", Quiet>>> test;
    const auto other = test.sim.start<cp::supervisor<kid<"a">>>().value().find<"a">();
    for (int added = 0; added < 5 * many; ++added) test.tree.start_child();
    test.play();
    auto stopped = test.tree.request_stop();
    CHECK(count_in(test.tree, cp::node_state::running) > 4 * many);
    CHECK(other.ask(Echo{}).get());
    CHECK(count_in(test.tree, cp::node_state::running) > 0);
    CHECK(stopped.get());
    CHECK(test.tree.snapshot().size() == 1);
}

TEST_CASE("a group restart of many takes in the crashes and commands that come meanwhile") {
    for (std::uint64_t seed = 1; seed <= 3; ++seed) {
        simulated<cp::supervisor<cp::rest_for_one, generous, kid<"b">, crowd<>, kid<"a">>> test(
            seed);
        for (const std::size_t victim : {0U, 500U, 999U}) test.at<"w">()[victim].send(Crash{});
        test.sim.step();
        CHECK(test.tree.terminate_child<"b">().get());
        test.play();
        CHECK(count_in(test.tree, cp::node_state::running) == many + 2);
        CHECK(test.at<"b">().send(Note{}) == cp::errc::not_running);
    }
}

TEST_CASE("a command that waits for a sweep is no part of a deadlock") {
    using Tree = cp::supervisor<cp::rest_for_one, generous, kid<"a">, kid<"b">, crowd<>>;
    for (std::uint64_t seed = 1; seed <= 5; ++seed) {
        simulated<Tree> test(seed);
        const Await stop_b{[&](Puppet& me, cp::context& context) -> cp::task<> {
            co_await context.sleep(1s);
            test.at<"w">()[0].send(Crash{});
            while (test.sim.stats().restarts == 0) co_await context.sleep(0s);
            auto stopped = test.tree.terminate_child<"b">();
            me.home->log((co_await stopped) ? "stopped" : "failed");
        }};
        test.at<"b">().send(Await{asking(test.at<"a">(), stop_b, "ask:")});
        test.sim.advance(2s);
        CHECK(test.story() == "ask:stopping -b stopped");
    }
}

TEST_CASE("a child that awaits the stop of its own large tree is told that it is stopping") {
    simulated<cp::supervisor<kid<"w", cp::replicas<300>>>> test;
    cp::errc outcome{};
    test.at<"w">()[255].send(Await{[&](Puppet&, cp::context&) -> cp::task<> {
        auto stopped = test.tree.request_stop();
        outcome = (co_await stopped).error().code();
    }});
    test.play();
    CHECK(outcome == cp::errc::stopping);
}

TEST_CASE("a long mailbox is counted, reported by path and failed before a new instance runs") {
    for (std::uint64_t seed = 1; seed <= 5; ++seed) {
        simulated<cp::supervisor<kid<"a">, kid<"b", cp::fresh_mailbox, cp::unbounded>>> test(seed);
        const auto b = test.at<"b">();
        b.send(Await{world::sleep(1s)});
        b.send(Crash{});
        for (int number = 0; number < many; ++number) b.send(Note{number});
        test.at<"a">().send(Await{asking(b, Echo{}, "a:")});
        test.on_start["b"] = asking(test.at<"a">(), Echo{}, "b:");
        test.sim.advance(1s);
        CHECK(test.story().ends_with("b:ok"));
        CHECK(test.events->undelivered("fresh_mailbox") == many + 1);
        CHECK(test.events->of(cp::event_kind::undelivered).front().path == "b");
    }
}

TEST_CASE("a dynamic child's long mailbox is gone, under its whole path, when its stop returns") {
    simulated<cp::dynamic_supervisor<kid<"w", cp::unbounded>>> test;
    const puppet child = test.tree.start_child().get().value();
    const auto alive = std::make_shared<int>();
    child.send(Await{world::sleep(1h)});
    test.play();
    for (int sent = 0; sent < many; ++sent) child.send(Do{[alive](Puppet&, cp::context&) {}});
    CHECK(test.tree.terminate_child(child).get());
    CHECK(alive.use_count() == 1);
    CHECK(test.events->text_of(cp::event_kind::undelivered) == "w#1: not_running");
}

TEST_CASE("every monitor hears of an exit before the next instance sends") {
    for (std::uint64_t seed = 1; seed <= 5; ++seed) {
        simulated<cp::supervisor<kid<"a">>> test(seed);
        const auto peers = test.sim.start<cp::dynamic_supervisor<kid<"p">>>().value();
        const puppet peer = peers.start_child().get().value();
        const puppet a = test.at<"a">();
        a.send(Do{[&](Puppet& me, cp::context& context) {
            for (int number = 1; number <= many; ++number) context.monitor(&me, peer, Note{number});
        }});
        test.play();
        test.on_start["p#1"] = [&](Puppet&, cp::context&) -> cp::task<> {
            a.send(Note{many + 1});
            co_return;
        };
        peer.send(Crash{});
        test.play();
        CHECK(test.notes("a") == iota(1, many + 1));
    }
}

TEST_CASE("a tree that has ended can be walked again and again") {
    using Inner = cp::supervisor<cp::child<"w", Quiet, cp::replicas<254>>>;
    simulated<cp::supervisor<cp::child<"s", Inner>>> test;
    CHECK(test.tree.stop());
    for (int round = 0; round < 3; ++round) {
        CHECK(test.tree.snapshot().size() == 256);
        CHECK(test.sim.crash_path(test.tree, "s/w") == 0);
    }
    test.play();
    CHECK(test.tree.snapshot().size() == 256);
}

TEST_CASE("a stop completes while other trees never finish sweeping") {
    using pace = cp::backoff<cp::nanoseconds<1>, cp::nanoseconds<1>>;
    simulated<cp::supervisor<kid<"a">>> test;
    std::vector<cp::handle<cp::supervisor<cp::one_for_all, crowd<pace>>>> others(3);
    for (auto& each : others)
        each = test.sim.start<cp::supervisor<cp::one_for_all, crowd<pace>>>().value();
    auto stopped = test.tree.request_stop();
    for (int step = 0; step < 200 && !stopped.ready(); ++step) {
        for (const auto& each : others) static_cast<void>(each.terminate_child<"w">(0));
        test.sim.crash(others[static_cast<std::size_t>(step) % 3]);
        test.sim.step();
    }
    CHECK(stopped.ready());
}

TEST_CASE("a slow destructor holds up no other tree's restart") {
    pooled<cp::supervisor<cp::one_for_all, crowd<>, kid<"last">>> test;
    const auto other = test.runtime.start<cp::supervisor<kid<"a">>>().value();
    gate destroying;
    other.find<"a">().send(Await{world::sleep(1h)});
    other.find<"a">().send(Do{[slow = std::shared_ptr<void>(nullptr, [&](void*) {
                                   destroying.pass();
                               })](Puppet&, cp::context&) {}});
    auto stopped = other.request_stop();
    CHECK(destroying.holds());
    test.story();
    test.at<"w">()[0].send(Crash{});
    std::string story;
    CHECK(eventually([&] { return (story += test.story()).ends_with("+last"); }));
    destroying.open();
    CHECK(stopped.get());
}

struct Nest;
struct Nests : cp::dynamic_supervisor<cp::child<"n", Nest, cp::temporary>> {};
struct Nest : cp::supervisor<cp::child<"w", Quiet>, cp::child<"inner", Nests>> {};

/// A stack of 256 KiB overflows if each of 10,000 levels takes even one frame.
inline void on_small_stack(void (*body)()) {
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes,
                              std::size_t{COPPICE_TESTS_ARE_SANITIZED ? 2048 : 256} * 1024);
    pthread_t thread{};
    const auto run = [](void* what) -> void* {
        return (*static_cast<void (**)()>(what))(), nullptr;
    };
    REQUIRE(pthread_create(&thread, &attributes, run, static_cast<void*>(&body)) == 0);
    pthread_join(thread, nullptr);
    pthread_attr_destroy(&attributes);
}

TEST_CASE("a very deep tree is drained, stopped and freed on a small stack") {
    on_small_stack([] {
        cp::event_loop loop{{.observer = nullptr}};
        const auto top = loop.start<Nest>().value();
        auto bottom = top;
        for (int depth = 0; depth < 5'000; ++depth)
            bottom = bottom.find<"inner">().start_child().get().value();
        CHECK(bottom.find<"w">().ask(Crash{}).get() == cp::errc::crashed);
        CHECK(loop.crash_path(top, "nobody") == 0);
        CHECK(top.drain(1min));
        CHECK(bottom.wait().value() == cp::exit_kind::shutdown);
    });
}

}  // namespace test::slices
