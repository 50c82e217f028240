// Actors with a thread of their own.
#include <set>

#include "pool_support.hpp"

namespace test::dedicated {

using Dedicated = cp::supervisor<generous, kid<"sink", cp::mailbox<2>>,
                                 kid<"own", cp::dedicated_thread, cp::mailbox<2>>>;

TEST_CASE("a dedicated actor keeps one thread across restarts, and may block it for free") {
    gate blocked;
    pooled<Dedicated> test(1);
    std::set<std::thread::id> threads;
    const Do look{[&](Puppet&, cp::context&) { threads.insert(std::this_thread::get_id()); }};
    const auto own = test.at<"own">();
    own.send(look);
    own.send(Crash{});
    own.send(look);
    own.send(passing(blocked));
    CHECK(blocked.holds());
    CHECK(threads.size() == 1);
    CHECK(test.at<"sink">().ask(look).get());
    CHECK(threads.size() == 2);
    blocked.open();
}

TEST_CASE("a dedicated actor waits in send until there is room or it is stopped") {
    gate blocked;
    pooled<Dedicated> test;
    const auto sink = test.at<"sink">();
    sink.send(passing(blocked));
    CHECK(blocked.holds());
    int accepted = 0;
    test.at<"own">().send(Do{[&](Puppet&, cp::context&) {
        while (sink.send(Note{})) ++accepted;
    }});
    CHECK(eventually([&] { return !test.tree.snapshot().at(2).waits_for.empty(); }));
    CHECK(test.tree.terminate_child<"own">().get());
    CHECK(accepted == 2);
    blocked.open();
}

TEST_CASE("a cycle through a dedicated actor's blocked send is released") {
    pooled<Dedicated> test;
    const auto sink = test.at<"sink">();
    const auto own = test.at<"own">();
    own.send(Do{[&](Puppet&, cp::context&) {
        for (int sent = 1; sent <= 200; ++sent) sink.send(Do{noting(own, sent, sent)});
    }});
    CHECK(test.tree.drain(cp::forever));
    CHECK(test.notes("own") == iota(1, 200));
}

TEST_CASE("a dedicated actor that blocks has the sender which it released run by a parked pool") {
    gate blocked;
    pooled<cp::supervisor<kid<"own", cp::dedicated_thread, cp::mailbox<2>>, kid<"a">>> test;
    test.at<"a">().send(Do{[&, own = test.at<"own">()](Puppet&, cp::context&) {
        own.send(Do{[](Puppet&, cp::context&) { std::this_thread::sleep_for(50ms); }});
        own.send(Note{1});
        own.send(passing(blocked));
        own.send(Note{2});
    }});
    test.at<"a">().send(Note{3});
    // Sooner than the check for a stall, which would wake the pool in any case.
    CHECK(eventually([&] { return !test.notes("a").empty(); }, 4s));
    blocked.open();
}

TEST_CASE("a dedicated actor's start deadline holds on a restart, while the pool is parked") {
    gate blocked;
    pooled<cp::supervisor<
        generous, kid<"own", cp::dedicated_thread, cp::start_timeout<cp::milliseconds<250>>>>>
        test;
    test.on_stop["own"] = [](Puppet&, cp::context&) -> cp::task<> {
        std::this_thread::sleep_for(300ms);
        co_return;
    };
    test.on_start["own"] = [&](Puppet&, cp::context&) -> cp::task<> {
        blocked.pass();
        co_return;
    };
    test.at<"own">().send(Crash{});
    CHECK(eventually([&] { return !test.events->of(cp::event_kind::stuck).empty(); }, 4s));
    blocked.open();
}

}  // namespace test::dedicated
