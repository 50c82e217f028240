// What a drain waits for, and what it lets run meanwhile.
#include "any_runtime.hpp"

namespace test::drain_work {

using Pair = cp::supervisor<generous, kid<"a">, kid<"b">>;

struct Job {
    using reply = int;
};
struct Refill {};
struct Take {
    using reply = bool;
};
struct Tick {};
struct Beat {};

/// It does whatever its test says at its start, on a tick, and on a beat.
struct Keeper;
using chore = std::function<void(Keeper&, cp::context&)>;
struct Keeper {
    using messages = cp::messages<Tick, Beat, Note>;

    void on_start(cp::context& context) { begin(*this, context); }
    void on(Tick, cp::context& context) { tick(*this, context); }
    cp::task<> on(Beat, cp::context& context) {
        if (co_await context.sleep(1s)) context.self(this).send(Beat{});
    }
    void on(Note note) const { world::current->note("keeper", note.number); }

    cp::task<> loop(cp::context& context) {
        while (co_await context.sleep(1s)) tick(*this, context);
    }

    cp::task<> nap(cp::context& context) const { co_await context.sleep(1min); }

    chore begin;
    chore tick;
};

const chore periodic = [](Keeper& me, cp::context& context) { context.every(&me, 1s, Tick{}); };
const chore rearming = [](Keeper& me, cp::context& context) { context.after(&me, 1s, Tick{}); };
const chore looping = [](Keeper& me, cp::context& context) {
    context.start_task(&me, me.loop(context)).value();
};
const chore beating = [](Keeper& me, cp::context& context) { context.self(&me).send(Beat{}); };
const chore nothing = [](Keeper&, cp::context&) {};

TEST_CASE("a drain waits for each timer, sleep, completion and task that a message has led to") {
    simulated<Pair> test;
    cp::completion<void>* callback = nullptr;
    std::vector<cp::completion<void>> kept;
    const script slow = [](Puppet& me, cp::context& context) -> cp::task<> {
        if (co_await context.sleep(2s)) me.home->note("a", 2);
    };
    test.at<"a">().send(Do{[&](Puppet& me, cp::context& context) {
        context.after(&me, 1s, Note{1});
        context.start_task(&me, slow(me, context)).value();
        auto [call, called] = context.make_completion();
        callback = &kept.emplace_back(call);
        context.pipe(&me, std::move(called), [](const auto&) { return Note{3}; });
    }});
    test.at<"b">().send(Await{world::sleep(3s)});
    test.at<"b">().send(Do{[&](Puppet& me, cp::context& context) {
        context.after(&me, 1s, Do{[&](Puppet&, cp::context&) { (*callback)(); }});
    }});
    CHECK(test.tree.drain(1min));
    CHECK(test.notes("a") == iota(1, 3));
}

TEST_CASE("a timer with no data is waited for only if it is due in time, and is no loss") {
    for (const cp::duration delay : {cp::duration{2s}, cp::duration{1min}}) {
        any_runtime host;
        const auto tree = host->start<cp::supervisor<kid<"a", cp::transient>>>().value();
        host.story();
        CHECK(tree.find<"a">()
                  .ask(Do{[delay](Puppet& me, cp::context& context) {
                      context.after(&me, delay == 2s ? 2ms : delay, Quit{});
                  }})
                  .get());
        CHECK(tree.drain(30s));
        CHECK(host.story() == (delay == 2s ? ".a" : "-a"));
    }
}

TEST_CASE("a second drain with an earlier limit stops the wait for a timer") {
    simulated<Pair> test;
    test.at<"a">().send(
        Do{[](Puppet& me, cp::context& context) { context.after(&me, 1min, Quit{}); }});
    auto patient = test.tree.request_drain(1h);
    test.sim.advance(1s);
    CHECK(test.tree.drain(5s));
    CHECK(test.elapsed() < 2s);
    CHECK(patient.get());
}

TEST_CASE("no form of heartbeat keeps a drain going") {
    const std::vector<std::pair<chore, chore>> forms{
        {periodic, nothing}, {rearming, rearming}, {looping, nothing}, {beating, nothing}};
    for (const auto& [begin, tick] : forms) {
        const world home;
        cp::simulation sim;
        const auto tree =
            sim.start<cp::supervisor<cp::child<"k", Keeper>>>(cp::args<"k">(begin, tick));
        sim.advance(2500ms);
        CHECK(tree->drain(1h));
        CHECK(sim.now().time_since_epoch() < 2600ms);
    }
}

TEST_CASE("nor does a loop of piped asks, or a poller whose tasks wait their turn") {
    using Tree = cp::supervisor<kid<"slow">, cp::child<"k", Keeper, cp::mailbox<4>>>;
    const world home;
    cp::simulation sim;
    cp::handle<Tree> tree;
    const chore ask = [&](Keeper& me, cp::context& context) {
        context.pipe(&me, tree.find<"slow">().ask(Await{world::sleep(1s)}),
                     [](const auto&) { return Tick{}; });
    };
    const chore start_tasks = [](Keeper& me, cp::context& context) {
        for (int task = 0; task < 500; ++task) context.start_task(&me, me.nap(context)).value();
    };
    SUBCASE("asks") { tree = sim.start<Tree>(cp::args<"k">(rearming, ask)).value(); }
    SUBCASE("tasks") { tree = sim.start<Tree>(cp::args<"k">(periodic, start_tasks)).value(); }
    sim.advance(30s);
    CHECK(tree.find<"k">().status().load < 600);
    CHECK(tree.drain(1h));
    CHECK(sim.now().time_since_epoch() < 33s);
}

TEST_CASE("a purpose overrides what a timer or a task descends from") {
    world home;
    cp::simulation sim;
    const chore begin = [](Keeper& me, cp::context& context) {
        context.after(&me, 1s, Tick{}, cp::purpose::work);
    };
    const chore tick = [](Keeper& me, cp::context& context) {
        world::current->note("keeper", 1);
        context.after(&me, 1s, Note{2}, cp::purpose::housekeeping);
        context.start_task(&me, me.loop(context), cp::purpose::housekeeping).value();
        context.pipe(
            &me, context.sleep(1s), [](const auto&) { return Note{3}; }, cp::purpose::housekeeping);
    };
    CHECK(sim.start<cp::supervisor<cp::child<"k", Keeper>>>(cp::args<"k">(begin, tick))->drain(1h));
    CHECK(home.notes("keeper") == std::vector{1});
}

TEST_CASE("pollers that make more work than can be done keep no drain going") {
    using Tree = cp::supervisor<kid<"slow">, kid<"relay">, cp::child<"k", Keeper, cp::replicas<2>>>;
    for (const chore& begin : {periodic, looping}) {
        const world home;
        cp::simulation sim;
        cp::handle<Tree> tree;
        const chore poll = [&](Keeper&, cp::context&) {
            tree.find<"relay">().send(Do{
                [&](Puppet&, cp::context&) { tree.find<"slow">().send(Await{world::sleep(3s)}); }});
        };
        tree = sim.start<Tree>(cp::args<"k">(begin, poll)).value();
        sim.advance(5s);
        CHECK(tree.drain(1h));
        CHECK(sim.now().time_since_epoch() < 1min);
    }
}

/// It lets ten jobs through for each refill, or gives out as many tokens.
struct Limiter {
    using messages = cp::messages<Job, Take, Refill>;

    void on_start(cp::context& context) {
        if (has_own_clock) context.every(this, 1s, Refill{});
    }
    void on(Refill, cp::context& context) {
        tokens = 10;
        context.accept<Job>(this);
    }
    int on(Job, cp::context& context) {
        if (--tokens == 0) context.defer<Job>(this);
        return ++*done;
    }
    bool on(Take) { return tokens > 0 && tokens-- > 0; }

    int* done;
    bool has_own_clock;
    int tokens = 10;
};

TEST_CASE("ticks go on while work depends on them, whichever actor has the timer") {
    using Tree =
        cp::supervisor<cp::child<"limiter", Limiter>, kid<"client">, cp::child<"clock", Keeper>>;
    for (const int form : {0, 1, 2, 3}) {
        const world home;
        cp::simulation sim;
        cp::handle<Tree> tree;
        int done = 0;
        const bool has_own_clock = form % 2 == 0;
        const chore refill = [&](Keeper&, cp::context&) { tree.find<"limiter">().send(Refill{}); };
        tree = sim.start<Tree>(cp::args<"limiter">(&done, has_own_clock),
                               cp::args<"clock">(has_own_clock ? nothing : periodic, refill))
                   .value();
        const script take_token = [&](Puppet&, cp::context& context) -> cp::task<> {
            for (;; co_await context.sleep(100ms)) {
                const cp::result<bool> token = co_await tree.find<"limiter">().ask(Take{});
                if (!token) co_return;
                if (*token) co_return void(++done);
            }
        };
        for (int job = 0; job < 100; ++job)
            form < 2 ? tree.find<"limiter">().send(Job{})
                     : tree.find<"client">().send(Await{take_token});
        CHECK(tree.drain(1h));
        CHECK(done == 100);
        CHECK(sim.now().time_since_epoch() < 10s);
    }
}

TEST_CASE("a poller that outruns a rate limiter is held, and the limiter is not") {
    using Tree = cp::supervisor<cp::child<"limiter", Limiter>, cp::child<"poller", Keeper>>;
    const world home;
    cp::simulation sim;
    cp::handle<Tree> tree;
    int sent = 0;
    int done = 0;
    const chore poll = [&](Keeper&, cp::context&) {
        for (int job = 0; job < 30; ++job) sent += tree.find<"limiter">().send(Job{}) ? 1 : 0;
    };
    tree = sim.start<Tree>(cp::args<"limiter">(&done, true), cp::args<"poller">(periodic, poll))
               .value();
    sim.advance(5s);
    CHECK(tree.drain(1h));
    CHECK(done == sent);
    CHECK(sim.now().time_since_epoch() < 30s);
}

/// It empties a queue of its own by a tick and by tasks, and waits for both when a drain comes.
struct Service {
    using messages = cp::messages<Note, Tick>;

    void on_start(cp::context& context) { context.every(this, 1s, Tick{}); }
    void on(Note, cp::context& context) { context.start_task(this, enqueue(context)).value(); }
    void on(Tick) { *done += std::exchange(queued, 0); }

    cp::task<> enqueue(cp::context& context) {
        ++running;
        co_await context.sleep(2500ms);
        --running, ++queued;
    }
    cp::task<> on_drain(cp::context& context) const {
        do {
            co_await context.sleep(10ms);
        } while (running + queued > 0);
    }

    int* done;
    int running = 0;
    int queued = 0;
};

TEST_CASE("tasks and ticks run while on_drain waits") {
    cp::simulation sim;
    int done = 0;
    const auto tree =
        sim.start<cp::supervisor<cp::child<"s", Service>>>(cp::args<"s">(&done)).value();
    for (int sent = 0; sent < 10; ++sent) tree.find<"s">().send(Note{});
    CHECK(tree.drain(1min));
    CHECK(done == 10);
}

TEST_CASE("housekeeping's ask is seen into its handler, and its answer is not waited for") {
    simulated<cp::supervisor<kid<"far">>> test;
    test.at<"far">().send(Await{world::sleep(1s)});
    const chore begin = [&](Keeper& me, cp::context& context) {
        context.pipe(&me, test.at<"far">().ask(Ignore{}, 1h), [](const auto&) { return Tick{}; });
    };
    CHECK(test.sim.start<cp::supervisor<cp::child<"k", Keeper>>>(cp::args<"k">(begin, begin))
              ->drain(1min));
    CHECK(test.info("far").handled == 2);
    CHECK(test.elapsed() < 2s);
}

TEST_CASE("one child is drained, while it still takes mail and its siblings run") {
    any_runtime host;
    const auto tree = host->start<cp::dynamic_supervisor<kid<"c">>>().value();
    const puppet leaving = tree.start_child().get().value();
    const puppet staying = tree.start_child().get().value();
    leaving.send(Do{[&](Puppet& me, cp::context& context) {
        context.after(&me, 1min, Quit{});
        const auto reply = [leaving](Puppet&, cp::context&) { leaving.send(Note{1}); };
        context.pipe(&me, staying.ask(Do{reply}), [](const auto&) { return Note{2}; });
        context.after(&me, 20ms, Note{2});
    }});
    CHECK(tree.drain_child(leaving).get());
    CHECK(host.notes("c#1") == std::vector{1, 2, 2});
    CHECK(tree.children() == std::vector{staying});
    CHECK(tree.drain_child(leaving).get() == cp::errc::not_found);

    staying.send(Await{world::sleep(1h)});
    CHECK(tree.drain_child(staying, 10ms).get() == cp::errc::timeout);
    CHECK(tree.children().empty());
}

}  // namespace test::drain_work
