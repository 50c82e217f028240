// The tools of the simulation.
#include <set>

#include "support.hpp"

namespace test::simulation {

using Three = cp::supervisor<generous, kid<"a">, kid<"b">, kid<"c">>;

std::string trace_of(std::uint64_t seed) {
    const world test;
    cp::simulation sim{{.seed = seed, .observer = nullptr, .trace = true}};
    const auto tree = sim.start<Three>().value();
    tree.find<"a">().send(Do{noting(tree.find<"c">(), 1, 2)});
    tree.find<"b">().send(Await{world::sleep(1s)});
    tree.find<"c">().send(Crash{});
    sim.advance(1s);
    return sim.trace();
}

TEST_CASE("a seed decides the interleaving, and repeats it") {
    std::set<std::string> traces;
    for (std::uint64_t seed = 1; seed <= 20; ++seed) {
        CHECK(trace_of(seed) == trace_of(seed));
        traces.insert(trace_of(seed));
    }
    CHECK(traces.size() > 5);
    CHECK(trace_of(1).starts_with("0 ns: a starts\n"));
    CHECK(trace_of(1).ends_with("1000000000 ns: b resumes test::Await\n"));
}

TEST_CASE("a sweep reports the first seed that fails, and none if all pass") {
    int runs = 0;
    CHECK(!cp::sweep(10, [&](cp::simulation&) { return ++runs > 0; }));
    CHECK(runs == 10);
    CHECK(cp::sweep(10, [&](cp::simulation&) { return ++runs < 14; }) == 4);
}

TEST_CASE("a wait that nothing can end is an error, and takes no time") {
    simulated<Three> test;
    CHECK(test.tree.wait() == cp::errc::deadlock);
    CHECK(test.at<"a">().ask(Ignore{}, cp::forever).get() == cp::errc::deadlock);
    CHECK(test.elapsed() == 0s);
}

TEST_CASE("a probe records messages, and can answer them") {
    cp::simulation sim;
    const auto probe = sim.make_probe<Note, Echo>();
    probe.address().send(Note{1});
    auto asked = probe.address().ask(Echo{2});
    sim.run();
    CHECK(probe.received<Note>().at(0).number == 1);
    CHECK(probe.received<Echo>().at(0).number == 2);
    probe.replies<Echo>().at(0).send(3);
    CHECK(asked.get().value() == 3);
}

TEST_CASE("any actor or supervisor can be crashed by path") {
    using Pool = cp::dynamic_supervisor<generous, kid<"w">>;
    simulated<
        cp::supervisor<generous, kid<"r", cp::replicas<2>>, cp::child<"p", Pool, cp::transient>>>
        test;
    CHECK(test.at<"p">().start_child().get());
    CHECK(test.sim.crash_path(test.tree, "p/w#1", "why not"));
    CHECK(!test.sim.crash_path(test.tree, "p/w#2"));
    CHECK(test.play() == "+p/w#1 !p/w#1 +p/w#1");
    CHECK(test.events->text_of(cp::event_kind::crashed) == "p/w#1: why not");

    test.sim.crash<"p">(test.tree);
    CHECK(test.play() == "-p/w#1");
    CHECK(test.info("p").state == cp::node_state::running);
    test.sim.crash<"r">(test.tree);
    test.play();
    CHECK(test.info("r[0]").restarts + test.info("r[1]").restarts == 2);
}

}  // namespace test::simulation
