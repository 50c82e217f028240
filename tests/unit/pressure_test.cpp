// A pause neither lets go nor hangs, and every way to make work presses back.
#include <algorithm>

#include "pool_support.hpp"

namespace test::pressure {

struct Request {};
struct Row {};
struct Done {};
struct Next {};
struct Schema {};
struct NeedSchema {};

template <class Tree>
std::uint64_t total_depth(const cp::handle<Tree>& tree) {
    std::uint64_t sum = 0;
    for (const cp::node_info& each : tree.snapshot()) sum += each.mailbox_depth;
    return sum;
}

/// It sends one request in each handler, so that only a pause holds it back.
struct Producer {
    using messages = cp::messages<Next>;
    void on_start(cp::context& context) const { context.self(this).send(Next{}); }
    void on(Next, cp::context& context) {
        to.send(Request{});
        if (--left > 0) on_start(context);
    }
    cp::address<Request> to;
    int left;
};

struct Front {
    using messages = cp::messages<Request, Done>;
    void on(Request) const { next.send(Request{}); }
    void on(Done) const { ++*done; }
    cp::address<Request> next;
    int* done;
};

enum class report : std::uint8_t { ask, room, flush };

struct Worker {
    using messages = cp::messages<Request>;
    cp::task<> on(Request, cp::context& context) const {
        co_await context.sleep(1ms);
        if (how == report::ask) co_return void(co_await front.ask(Done{}, cp::forever));
        auto waiting = how == report::room ? context.room(front) : front.flush(cp::forever);
        co_await waiting;
        front.send(Done{});
    }
    cp::address<Done> front;
    report how;
};

template <cp::fixed_string Name, class Actor>
using small = cp::child<Name, Actor, cp::mailbox<8>>;

TEST_CASE("a cycle with an await holds back whoever feeds it, however far away") {
    using Tree =
        cp::supervisor<small<"worker", Worker>, small<"middle", Front>, small<"front", Front>,
                       small<"gate", Front>, cp::child<"producer", Producer>>;
    for (const report how : {report::ask, report::room, report::flush}) {
        cp::simulation sim{{.observer = nullptr}};
        int done = 0;
        const auto tree = sim.start<Tree>(cp::args<"worker">(cp::address_of<"front">, how),
                                          cp::args<"middle">(cp::address_of<"worker">, &done),
                                          cp::args<"front">(cp::address_of<"middle">, &done),
                                          cp::args<"gate">(cp::address_of<"front">, &done),
                                          cp::args<"producer">(cp::address_of<"gate">, 1000))
                              .value();
        std::uint64_t most = 0;
        for (int millisecond = 0; millisecond < 1100; ++millisecond) {
            sim.advance(1ms);
            most = std::max(most, total_depth(tree));
        }
        CHECK(done == 1000);
        CHECK(most < 80);
    }
}

/// It sends ten requests on each tick, or after each sleep of a task.
struct Poller {
    using messages = cp::messages<Next, Done>;

    void on_start(cp::context& context) {
        if (!has_task) return void(context.every(this, 1ms, Next{}));
        context.start_task(this, poll(context)).value();
    }
    void on(Next) const {
        for (int sent = 0; sent < 10; ++sent) worker.send(Request{});
    }
    void on(Done) const { ++*done; }

    cp::task<> poll(cp::context& context) const {
        while (co_await context.sleep(1ms)) on(Next{});
    }

    cp::address<Request> worker;
    int* done;
    bool has_task;
};

TEST_CASE("a timer or a task that feeds a cycle is held back too") {
    using Tree = cp::supervisor<small<"worker", Worker>, small<"poller", Poller>>;
    for (const bool has_task : {false, true}) {
        cp::simulation sim{{.observer = nullptr}};
        int done = 0;
        const auto tree =
            sim.start<Tree>(cp::args<"worker">(cp::address_of<"poller">, report::ask),
                            cp::args<"poller">(cp::address_of<"worker">, &done, has_task))
                .value();
        sim.advance(2s);
        CHECK(total_depth(tree) < 50);
        CHECK(done > 1000);
    }
}

TEST_CASE("an actor on leave is full for outsiders until its receiver has room") {
    using Tree = cp::supervisor<small<"worker", Worker>, small<"front", Front>>;
    cp::simulation sim{{.observer = nullptr}};
    int done = 0;
    const auto tree = sim.start<Tree>(cp::args<"worker">(cp::address_of<"front">, report::ask),
                                      cp::args<"front">(cp::address_of<"worker">, &done))
                          .value();
    const cp::address<Request> front = tree.find<"front">();
    for (int millisecond = 0; millisecond < 500; ++millisecond) {
        while (front.try_send(Request{})) sim.run();
        CHECK(front.status().is_full);
        CHECK(total_depth(tree) < 30);
        sim.advance(1ms);
    }
    CHECK(done == 500);
}

struct Source {
    using messages = cp::messages<Request, NeedSchema>;
    void on(Request) const { writer.send(Row{}); }
    void on(NeedSchema) const { writer.send(Schema{}); }
    cp::address<Row, Schema> writer;
};

struct Relay {
    using messages = cp::messages<NeedSchema>;
    void on(NeedSchema need) const { source.send(need); }
    cp::address<NeedSchema> source;
};

/// After every so many rows it defers the rest, until a plain send is answered.
struct Writer {
    using messages = cp::messages<Row, Schema, Next>;
    void on(Row, cp::context& context) {
        if (++*written % rows_per_schema != 0) return;
        context.defer<Row>(this);
        context.after(this, delay, Next{});
    }
    void on(Next) const { source.send(NeedSchema{}); }
    void on(Schema, cp::context& context) { context.accept<Row>(this); }
    cp::address<NeedSchema> source;
    int* written;
    int rows_per_schema;
    cp::duration delay;
};

TEST_CASE("a paused actor hears what a deferring one sends it, through others and at any time") {
    using Tree = cp::supervisor<small<"writer", Writer>, small<"source", Source>,
                                small<"relay", Relay>, cp::child<"producer", Producer>>;
    for (const auto& [rows, delay] :
         {std::pair<int, cp::duration>{1, 0s}, {7, 1ms}, {400, 10min}}) {
        cp::simulation sim{{.observer = nullptr}};
        int written = 0;
        const auto tree =
            sim.start<Tree>(cp::args<"writer">(cp::address_of<"relay">, &written, rows, delay),
                            cp::args<"source">(cp::address_of<"writer">),
                            cp::args<"relay">(cp::address_of<"source">),
                            cp::args<"producer">(cp::address_of<"source">, 1000))
                .value();
        std::uint64_t most = 0;
        for (cp::duration left = 1000 / rows * delay + 5s; left > 0s; left -= 100ms) {
            sim.advance(100ms);
            most = std::max(most, total_depth(tree));
        }
        CHECK(written == 1000);
        CHECK(most < 100);
    }
}

TEST_CASE("a pause on an actor that awaits a callback gives way to the one who is to call it") {
    simulated<cp::supervisor<kid<"a">, kid<"b", cp::mailbox<2>>>> test;
    test.at<"a">().send(Do{noting(test.at<"b">(), 1, 5)});
    test.at<"b">().send(Await{[&](Puppet&, cp::context& context) -> cp::task<> {
        auto made = context.make_completion();
        co_await context.sleep(1ms);
        test.at<"a">().send(Do{[call = made.first](Puppet&, cp::context&) { call(); }});
        co_await made.second;
    }});
    test.sim.advance(2s);
    CHECK(test.notes("b") == iota(1, 5));
}

TEST_CASE("a paused actor's tick is heard, however late it comes") {
    simulated<cp::supervisor<kid<"a">, kid<"b", cp::mailbox<2>>>> test;
    const puppet b = test.at<"b">();
    b.send(Await{[](Puppet& me, cp::context& context) -> cp::task<> {
        co_return context.defer<Note>(&me);
    }});
    const Await open{[](Puppet& me, cp::context& context) -> cp::task<> {
        co_return context.accept<Note>(&me);
    }};
    test.at<"a">().send(Do{[&](Puppet& me, cp::context& context) {
        context.every(&me, 1min, Do{[&](Puppet&, cp::context&) { b.send(open); }});
        noting(b, 1, 5)(me, context);
    }});
    test.sim.advance(62s);
    CHECK(test.notes("b") == iota(1, 5));
}

TEST_CASE("a handler that retries after each wait for room does not spin") {
    simulated<cp::supervisor<kid<"a">, kid<"b", cp::mailbox<2>>>> test;
    const puppet b = test.at<"b">();
    b.send(Do{[](Puppet& me, cp::context& context) { context.defer<Note>(&me); }});
    test.play();
    int tries = 0;
    test.at<"a">().send(Await{[&](Puppet&, cp::context& context) -> cp::task<> {
        for (int sent = 0; sent < 3 && tries < 1000; ++tries) {
            if (b.try_send(Note{})) ++sent;
            if (!co_await context.room(b)) co_return;
        }
    }});
    test.at<"a">().send(Note{});
    test.sim.advance(1h);
    CHECK(tries < 50);
    CHECK(test.tree.stop());
}

TEST_CASE("a doubt that is mistaken lets in only a few messages for each doubling of the time") {
    using Tree = cp::supervisor<small<"writer", Writer>, small<"source", Source>,
                                cp::child<"producer", Producer>>;
    cp::simulation sim{{.observer = nullptr}};
    int written = 0;
    const auto tree =
        sim.start<Tree>(cp::args<"writer">(cp::address_of<"source">, &written, 1, cp::forever),
                        cp::args<"source">(cp::address_of<"writer">),
                        cp::args<"producer">(cp::address_of<"source">, 1'000'000))
            .value();
    sim.advance(24h);
    CHECK(total_depth(tree) < 150);
}

/// It makes pages of rows for ever, and is told of each row that is written.
struct Pager {
    using messages = cp::messages<Next, Done>;
    void on_start(cp::context& context) const { context.self(this).send(Next{}); }
    void on(Next, cp::context& context) const {
        for (int row = 0; row < 100; ++row) limiter.send(Row{});
        on_start(context);
    }
    void on(Done) const {}
    cp::address<Row> limiter;
};

struct Limiter {
    using messages = cp::messages<Row, Next>;
    void on_start(cp::context& context) { context.every(this, period, Next{}); }
    void on(Next, cp::context& context) { context.accept<Row>(this); }
    void on(Row, cp::context& context) {
        context.defer<Row>(this);
        pager.send(Done{});
    }
    cp::address<Done> pager;
    cp::duration period;
};

TEST_CASE("news from a receiver that needs no help soon gives no more leave") {
    using Tree = cp::supervisor<small<"limiter", Limiter>, cp::child<"pager", Pager>>;
    for (const cp::duration period : {100us, 1000us, 3100us, 100'000us, 7'000'000us}) {
        cp::simulation sim{{.observer = nullptr}};
        const auto tree = sim.start<Tree>(cp::args<"limiter">(cp::address_of<"pager">, period),
                                          cp::args<"pager">(cp::address_of<"limiter">))
                              .value();
        std::size_t most = 0;
        for (int tick = 0; tick < 4000; ++tick, sim.advance(period))
            most = std::max(most, tree.find<"limiter">().status().load);
        CHECK(most < 2000);
    }
}

TEST_CASE("a handler that joins a thread which is waiting for its mailbox gets on") {
    pooled<cp::supervisor<kid<"a", cp::mailbox<2>>>> test(2);
    const puppet a = test.at<"a">();
    CHECK(a.ask(Do{[&](Puppet&, cp::context&) {
                    std::thread([&] {
                        for (int number = 1; number <= 3; ++number) a.send(Note{number});
                    }).join();
                }},
                30s)
              .get());
    CHECK(a.flush().get());
    CHECK(test.notes("a") == iota(1, 3));
}

TEST_CASE("a thread that adds children faster than they can start is held back") {
    pooled<cp::supervisor<kid<"a">, cp::child<"all", cp::dynamic_supervisor<kid<"c">>>>> test(1);
    gate blocked;
    test.at<"a">().send(passing(blocked));
    CHECK(blocked.holds());
    std::atomic<int> added = 0;
    std::thread adder([&] {
        for (; added < 5000; ++added) test.at<"all">().start_child();
    });
    CHECK(eventually([&] { return added >= 2048; }));
    std::this_thread::sleep_for(50ms);
    CHECK(added < 2100);
    blocked.open();
    adder.join();
    CHECK(test.at<"all">().children().size() == 5000);
}

struct Brief {
    using messages = cp::messages<>;
    void on_start(cp::context& context) const { --*waiting, context.stop(); }
    int* waiting;
};

TEST_CASE("so is an actor that does") {
    using Briefs = cp::dynamic_supervisor<cp::child<"b", Brief, cp::temporary>>;
    const world home;
    cp::event_loop loop;
    const auto tree = loop.start<cp::supervisor<kid<"a">, cp::child<"all", Briefs>>>().value();
    int waiting = 0;
    int most = 0;
    for (int sent = 0; sent < 1000; ++sent) {
        tree.find<"a">().send(Do{[&](Puppet&, cp::context&) {
            for (int added = 0; added < 20; ++added, ++waiting)
                tree.find<"all">().start_child(&waiting);
            most = std::max(most, waiting);
        }});
    }
    CHECK(tree.drain(1min));
    CHECK(waiting == 0);
    CHECK(most < 4000);
}

void pump(const puppet& source, const puppet& sink, bool sends_first, int& left) {
    source.ask(Echo{}).then([=, &left](const cp::result<int>& page) {
        if (!page || left-- == 0) return;
        if (!sends_first) pump(source, sink, sends_first, left);
        sink.send(Await{world::sleep(1ms)});
        if (sends_first) pump(source, sink, sends_first, left);
    });
}

TEST_CASE("a chain of callbacks keeps to the pace of the actor that it sends to") {
    for (const bool sends_first : {true, false}) {
        simulated<cp::supervisor<kid<"source">, kid<"sink", cp::mailbox<8>>>> test;
        int left = 1000;
        pump(test.at<"source">(), test.at<"sink">(), sends_first, left);
        test.sim.advance(100ms);
        CHECK(test.info("sink").mailbox_depth <= 10);
        test.sim.advance(1s);
        CHECK(test.info("sink").handled == 1000);
    }
}

struct Errand {
    using messages = cp::messages<>;
    void on_start(cp::context& context) const {
        sink.send(Await{world::sleep(1ms)});
        context.stop();
    }
    puppet sink;
};
using Errands = cp::dynamic_supervisor<cp::child<"errand", Errand, cp::temporary>>;

void hire(const puppet& pacer, const puppet& sink, const cp::handle<Errands>& errands, int& left) {
    pacer.ask(Echo{}).then([=, &left](const cp::result<int>& paced) {
        errands.start_child(sink);
        if (paced && --left > 0) hire(pacer, sink, errands, left);
    });
}

TEST_CASE("a chain of callbacks that adds children keeps to the pace of their receiver") {
    int left = 1000;
    simulated<cp::supervisor<kid<"pacer">, kid<"sink", cp::mailbox<8>>, cp::child<"all", Errands>>>
        test;
    hire(test.at<"pacer">(), test.at<"sink">(), test.at<"all">(), left);
    test.sim.advance(100ms);
    CHECK(left > 800);
    test.sim.advance(1s);
    CHECK(test.info("sink").handled == 1000);
}

TEST_CASE("an actor whose callbacks overfill a mailbox is paused") {
    simulated<cp::supervisor<kid<"source">, kid<"sink", cp::mailbox<8>>, kid<"a">>> test;
    test.at<"sink">().send(Await{world::sleep(1s)});
    for (int number = 1; number <= 100; ++number, test.sim.run()) {
        test.at<"a">().send(Do{[&test, number](Puppet&, cp::context&) {
            test.at<"source">().ask(Echo{number}).then([&test](const cp::result<int>& echo) {
                test.at<"sink">().send(Note{*echo});
            });
        }});
    }
    CHECK(test.info("sink").mailbox_depth == 9);
    test.sim.advance(1s);
    CHECK(test.notes("sink").size() == 100);
}

TEST_CASE("a callback that waits for room is still called when its runtime ends") {
    int left = 1000;
    {
        simulated<cp::supervisor<kid<"source">, kid<"sink", cp::mailbox<8>>>> test;
        pump(test.at<"source">(), test.at<"sink">(), true, left);
        test.sim.run();
        CHECK(left == 990);
    }
    CHECK(left == 989);
}

}  // namespace test::pressure
