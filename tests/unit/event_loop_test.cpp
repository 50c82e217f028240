// A tree inside a host's own loop.
#include <atomic>

#include "support.hpp"

namespace test::event_loop {

struct fixture : world {
    fixture() {
        while (loop.run()) {
        }
        wakes = 0;
    }

    std::atomic<int> wakes = 0;
    cp::event_loop loop{{.wake = [this] { ++wakes; }, .observer = nullptr}};
    puppet a = loop.start<cp::supervisor<kid<"a", cp::dedicated_thread, cp::mailbox<8>>>>()
                   .value()
                   .find<"a">();
};

TEST_CASE_FIXTURE(fixture,
                  "nothing runs outside run(), which is bounded and asks once to be called") {
    CHECK(!loop.next_deadline());
    for (int sent = 1; sent <= 10; ++sent) CHECK(a.send(Note{sent}).over_limit() == (sent > 8));
    CHECK(wakes == 1);
    CHECK(notes("a").empty());
    const cp::time_point due = loop.next_deadline().value();
    CHECK(due <= loop.now());

    CHECK(loop.run(4));
    CHECK(notes("a") == iota(1, 4));
    CHECK(wakes == 2);
    CHECK(!loop.run());
    CHECK(notes("a") == iota(1, 10));
    CHECK(wakes == 2);
}

TEST_CASE_FIXTURE(fixture, "the next deadline is the earliest timer, even one set inside get()") {
    const cp::time_point before = loop.now();
    CHECK(
        a.ask(Do{[](Puppet& me, cp::context& context) { context.after(&me, 1h, Note{}); }}).get());
    CHECK(wakes > 0);
    while (loop.run()) {
    }
    CHECK(loop.next_deadline().value() >= before + 1h);
    CHECK(loop.next_deadline().value() <= loop.now() + 1h);
}

TEST_CASE_FIXTURE(fixture,
                  "other threads wake the loop and wait for it, and handlers stay on its thread") {
    std::thread::id ran_on;
    auto other = std::async(std::launch::async, [&] {
        for (int sent = 1; sent <= 100; ++sent) a.send(Note{sent});
        return a.ask(Do{[&](Puppet&, cp::context&) { ran_on = std::this_thread::get_id(); }}).get();
    });
    CHECK(eventually([&] {
        if (wakes.exchange(0) > 0) loop.run();
        return other.wait_for(0s) == std::future_status::ready;
    }));
    CHECK(other.get());
    CHECK(notes("a") == iota(1, 100));
    CHECK(ran_on == std::this_thread::get_id());
}

TEST_CASE_FIXTURE(fixture, "a batch ends at the send that earns a pause") {
    const auto tree = loop.start<cp::supervisor<kid<"sender">>>().value();
    for (int sent = 1; sent <= 40; ++sent) tree.find<"sender">().send(Do{noting(a, sent, sent)});
    loop.run(13);
    CHECK(tree.snapshot().at(1).handled == 9);
    CHECK(notes("a") == iota(1, 4));
}

TEST_CASE_FIXTURE(fixture, "whoever waits runs a loop whose last thread has ended") {
    const auto tree = loop.start<cp::supervisor<kid<"b">>>().value();
    std::thread([this] { loop.run(); }).join();
    CHECK(a.ask(Echo{1}).get().value() == 1);
    std::thread([this] { loop.run(); }).join();
    CHECK(tree.stop());
}

TEST_CASE_FIXTURE(fixture, "limits hold while the loop's owner never comes to run it") {
    const auto tree = loop.start<cp::supervisor<kid<"b">>>().value();
    std::thread([&] {
        CHECK(a.ask(Echo{}, 1ms).get() == cp::errc::timeout);
        CHECK(tree.wait_for(1ms) == cp::errc::timeout);
        CHECK(tree.drain(1ms) == cp::errc::timeout);
    }).join();
}

TEST_CASE_FIXTURE(fixture, "a loop that moves between two threads takes a burst from either") {
    gate done;
    std::atomic<bool> has_run{false};
    std::thread other([&] {
        loop.run();
        has_run = true;
        done.pass();
        for (int sent = 1; sent <= 2000; ++sent) CHECK(a.send(Note{sent}));
    });
    CHECK(eventually([&] { return has_run.load(); }));
    loop.run();
    done.open();
    other.join();
    while (loop.run()) {
    }
    CHECK(notes("a") == iota(1, 2000));
}

TEST_CASE_FIXTURE(fixture, "a pool's actor is not held for ever by a loop that nobody runs") {
    cp::runtime pool{{.observer = nullptr}};
    using Tree = cp::supervisor<kid<"worker", cp::mailbox<2>>>;
    const puppet worker = pool.start<Tree>().value().find<"worker">();
    const script ask_in_haste = [this](Puppet&, cp::context&) -> cp::task<> {
        auto reply = a.ask(Echo{}, 1ms);
        CHECK(co_await reply == cp::errc::timeout);
    };
    CHECK(worker.ask(Await{ask_in_haste}, cp::forever).get());
    // The loop's owner is the very thread that the worker holds back.
    for (int sent = 1; sent <= 100; ++sent) worker.send(Do{noting(a, sent, sent)});
    CHECK(worker.ask(Echo{}, cp::forever).get());
    CHECK(a.ask(Echo{}).get());
    CHECK(notes("a") == iota(1, 100));
}

TEST_CASE("a loop may be destroyed while another thread runs it from get()") {
    const world stage;
    auto loop = std::make_unique<cp::event_loop>(cp::event_loop_options{.observer = stage.events});
    CHECK(loop->start<cp::supervisor<kid<"first">>>());
    const puppet a = loop->start<cp::supervisor<kid<"a">>>().value().find<"a">();
    std::thread closer;
    const script wait_for_end = [&](Puppet&, cp::context& context) -> cp::task<> {
        closer = std::thread([&loop] { loop.reset(); });
        co_await context.sleep(1h);
    };
    CHECK(a.ask(Await{wait_for_end}, cp::forever).get());
    closer.join();
    CHECK(stage.events->of(cp::event_kind::exited).size() == 4);
}

}  // namespace test::event_loop
