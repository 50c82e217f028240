// Numbers from a configuration.
#include "support.hpp"

namespace test::overrides {

using pace = cp::backoff<cp::seconds<1>, cp::seconds<8>>;
using Group = cp::supervisor<kid<"x", cp::replicas<2>>, kid<"y">>;
using Tree = cp::supervisor<
    kid<"a", pace>, cp::child<"group", Group, cp::replicas<2>>,
    cp::child<"pool", cp::dynamic_supervisor<cp::child<"each", Group, cp::temporary>>>, kid<"z">>;

struct configured : world {
    explicit configured(const cp::overrides& changes) : tree(sim.start<Tree>(changes).value()) {
        story();
    }

    cp::simulation sim{{.observer = events}};
    cp::handle<Tree> tree;
};

std::string path_of(const puppet& it) {
    std::string path;
    CHECK(it.ask(Do{[&](Puppet& me, cp::context&) { path = me.path; }}).get());
    return path;
}

TEST_CASE("replicas are overridden at any depth, and paths still lead to the right children") {
    const configured test({{.path = "group", .replicas = 3},
                           {.path = "group/x", .replicas = 4},
                           {.path = "pool/each/x", .replicas = 5}});
    CHECK(test.tree.find<"group/x">().size() == 12);
    CHECK(path_of(test.tree.find<"group/x">().back()) == "group[2]/x[3]");
    CHECK(path_of(test.tree.find<"group/y">()[1]) == "group[1]/y");
    CHECK(path_of(test.tree.find<"z">()) == "z");
    CHECK(test.tree.terminate_child<"group/x">(11).get());
    CHECK(test.tree.terminate_child<"group/x">(12).get() == cp::errc::not_found);
    const auto added = test.tree.find<"pool">().start_child().get().value();
    CHECK(added.find<"x">().size() == 5);
    CHECK(path_of(added.find<"y">()) == "pool/each#1/y");
}

struct Knower {
    using messages = cp::messages<Echo>;
    int on(Echo) const { return static_cast<int>(10 * all.size() + me) + *std::as_const(extra); }

    std::vector<cp::address<Echo>> all;
    std::size_t me;
    std::shared_ptr<int> extra;
};

struct Owner {
    using messages = cp::messages<>;
    explicit Owner(const std::unique_ptr<int>& /*only*/) {}
};

TEST_CASE("each added replica gets its arguments, unless they cannot be copied") {
    cp::simulation sim;
    const cp::overrides three{{.path = "it", .replicas = 3}};
    const auto tree = sim.start<cp::supervisor<cp::child<"it", Knower, cp::replicas<1>, pace>>>(
        three, cp::args<"it">(cp::address_of<"it">, cp::replica_index, std::make_shared<int>(100)));
    CHECK(tree.value().find<"it">()[2].ask(Echo{}).get().value() == 132);
    const auto refused = sim.start<cp::supervisor<cp::child<"it", Owner, cp::replicas<1>, pace>>>(
        three, cp::args<"it">(std::make_unique<int>()));
    CHECK(refused == cp::errc::invalid_override);
}

TEST_CASE("limits, delays and deadlines are overridden for one tree only") {
    configured test({{.max_restarts = 2, .period = 1h},
                     {.path = "a", .backoff_min = 1min, .backoff_max = 1min},
                     {.path = "pool", .max_children = 1},
                     {.path = "z", .mailbox_limit = 1, .stop_timeout = 1min}});
    const auto plain = test.sim.start<Tree>().value();
    for (const auto& tree : {test.tree, plain}) {
        CHECK(tree.find<"z">().try_send(Note{}));
        CHECK((tree.find<"z">().try_send(Note{}) == cp::errc::full) == (tree == test.tree));
        CHECK(tree.find<"pool">().start_child().get());
        CHECK(tree.find<"pool">().start_child().get().has_value() == (tree == plain));
    }
    test.tree.find<"a">().send(Crash{});
    CHECK(test.tree.find<"a">().ask(Echo{}, 1h).get());
    CHECK(test.sim.now().time_since_epoch() == 1min);
    for (int crash = 0; crash < 3; ++crash) {
        CHECK(test.tree.snapshot().front().state == cp::node_state::running);
        CHECK(test.tree.find<"z">().ask(Crash{}).get() == cp::errc::crashed);
        test.sim.advance(10s);
    }
    CHECK(test.tree.wait().value() == cp::exit_kind::gave_up);
}

TEST_CASE("an override that does not fit names its path and its fault, and starts nothing") {
    world test;
    cp::simulation sim;
    const auto fault = [&](const cp::numbers& change) {
        return sim.start<Tree>({change}).error().message().substr(18);
    };
    CHECK(fault({.path = "group/w"}) == "group/w: no child has this path");
    CHECK(fault({.path = "a", .replicas = 2}) == "a: its type declares no replicas");
    CHECK(fault({.path = "group", .replicas = 0}) == "group: replicas must be from 1 to 2^24");
    CHECK(fault({.path = "z", .mailbox_limit = -1}) == "z: mailbox_limit must be from 1 to 2^30");
    CHECK(fault({.path = "z", .backoff_min = 1s}) == "z: its type declares no backoff");
    CHECK(fault({.path = "a", .backoff_min = 9s}) == "a: backoff_min would be above backoff_max");
    CHECK(fault({.path = "a", .max_restarts = 1}) == "a: only a supervisor has an intensity");
    CHECK(fault({.period = 0s}) == "(root): a span of time must be positive");
    CHECK(test.story().empty());
}

TEST_CASE("an override that would falsify a proof is refused") {
    const world test;
    cp::simulation sim;
    using Lone = cp::supervisor<cp::one_for_all, kid<"it", cp::replicas<1>, pace>>;
    static_assert(cp::isolated<Lone, "it">);
    CHECK(sim.start<Lone>({{.path = "it", .replicas = 2}}).error().message() ==
          "invalid_override: it: it would change blast_radius of \"it\"");
    using Strict = cp::supervisor<cp::one_for_all, cp::intensity<0, cp::seconds<1>>, kid<"a">,
                                  kid<"b", cp::temporary>>;
    static_assert(!cp::never_gives_up<Strict>);
    CHECK(sim.start<Strict>({{.max_restarts = 5}}));
    using Frail = cp::supervisor<cp::intensity<0, cp::seconds<1>>,
                                 cp::child<"d", cp::dynamic_supervisor<kid<"c">>>>;
    static_assert(!cp::can_be_stranded<Frail, "d/c">);
    CHECK(sim.start<Frail>({{.max_restarts = 5}})
              .error()
              .message()
              .ends_with("can_be_stranded of \"d/c\""));
}

}  // namespace test::overrides
