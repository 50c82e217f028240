// Constructor arguments by path.
#include "support.hpp"

namespace test::arguments {

struct Who {
    using reply = std::string;
};
struct Peers {
    using reply = std::vector<cp::address<Who>>;
};

/// Neither copyable nor movable.
class Named {
public:
    using messages = cp::messages<Crash, Who, Peers>;

    explicit Named(std::string name, std::vector<cp::address<Who>> peers = {})
        : name_(std::move(name)), peers_(std::move(peers)) {}
    Named(std::string name, const cp::address<Who>& peer)
        : Named(std::move(name), std::vector{peer}) {}
    Named(std::size_t number, const cp::address<Who>& peer) : Named(std::to_string(number), peer) {}
    Named(const Named&) = delete;
    Named& operator=(const Named&) = delete;
    ~Named() = default;

    void on(Crash, cp::context& context) { context.fail("boom"); }
    std::string on(Who) { return std::exchange(name_, "asked before"); }
    std::vector<cp::address<Who>> on(Peers) const { return peers_; }

private:
    std::string name_;
    std::vector<cp::address<Who>> peers_;
};

std::vector<cp::address<Who>> peers_of(const cp::address<Peers>& named) {
    return named.ask(Peers{}).get().value();
}

using Pair = cp::supervisor<cp::child<"a", Named>, cp::child<"b", Named>>;

TEST_CASE("arguments are kept for each instance, and addresses may form a cycle") {
    cp::simulation sim{{.observer = nullptr}};
    const auto tree = sim.start<Pair>(cp::args<"b">("bee", cp::address_of<"a">),
                                      cp::args<"a">(std::string("ay"), cp::address_of<"b">))
                          .value();
    const auto a = tree.find<"a">();
    CHECK(a.ask(Who{}).get().value() == "ay");
    a.send(Crash{});
    CHECK(a.ask(Who{}).get().value() == "ay");
    CHECK(peers_of(a).at(0) == tree.find<"b">());
    CHECK(peers_of(tree.find<"b">()).at(0) == a);
}

TEST_CASE("an address into replicas is a list from outside them, and one's own from inside") {
    using Tree =
        cp::supervisor<cp::child<"front", Named>, cp::child<"shard", Pair, cp::replicas<3>>>;
    cp::simulation sim;
    const auto tree =
        sim.start<Tree>(cp::args<"front">("front", cp::address_of<"shard/b">),
                        cp::args<"shard/a">(cp::replica_index, cp::address_of<"shard/b">),
                        cp::args<"shard/b">("b", cp::address_of<"front">))
            .value();
    const auto all = peers_of(tree.find<"front">());
    REQUIRE(all.size() == 3);
    for (std::size_t shard = 0; shard < 3; ++shard) {
        const auto a = tree.find<"shard">()[shard].find<"a">();
        CHECK(a == tree.find<"shard/a">()[shard]);
        CHECK(a.ask(Who{}).get().value() == std::to_string(shard));
        CHECK(peers_of(a).at(0) == all[shard]);
    }
    CHECK(all[0] != all[1]);
}

TEST_CASE("inside a dynamic child an address means that same child") {
    cp::simulation sim;
    const auto pool = sim.start<cp::dynamic_supervisor<cp::child<"pair", Pair>>>().value();
    for (int added = 0; added < 2; ++added) {
        const auto pair =
            pool.start_child(cp::args<"a">("a", cp::address_of<"b">), cp::args<"b">("b"))
                .get()
                .value();
        CHECK(peers_of(pair.find<"a">()).at(0) == pair.find<"b">());
    }
}

struct Owner {
    using messages = cp::messages<Quit>;
    void on(Quit, cp::context& context) { context.stop(); }
    std::unique_ptr<std::shared_ptr<int>> resource;
};

TEST_CASE("a temporary dynamic worker owns what it is given, until it ends or is refused") {
    using Pool = cp::dynamic_supervisor<cp::max_children<1>, cp::child<"o", Owner, cp::temporary>>;
    cp::simulation sim;
    const auto pool = sim.start<Pool>().value();
    const auto resource = std::make_shared<int>();
    const auto add = [&] {
        return pool.start_child(std::make_unique<std::shared_ptr<int>>(resource));
    };
    const auto owner = add().get().value();
    CHECK(add().get() == cp::errc::too_many_children);
    CHECK(resource.use_count() == 2);
    owner.send(Quit{});
    sim.run();
    CHECK(resource.use_count() == 1);
}

struct Boss;
using Staff = cp::dynamic_supervisor<kid<"w">>;
using Firm = cp::supervisor<cp::child<"staff", Staff>, cp::child<"boss", Boss>>;

struct Boss {
    using messages = cp::messages<Quit>;
    cp::task<> on_start() const { (co_await staff.start_child()).value(); }
    void on(Quit) const { firm.request_stop(); }

    cp::handle<Staff> staff;
    cp::handle<Firm> firm;
    std::shared_ptr<int> resource;
};

TEST_CASE(
    "an actor can be given supervisors, even its own root, and its arguments go with the tree") {
    world test;
    cp::simulation sim;
    const auto resource = std::make_shared<int>();
    const auto firm =
        sim.start<Firm>(cp::args<"boss">(cp::address_of<"staff">, cp::address_of<"">, resource))
            .value();
    firm.find<"boss">().send(Quit{});
    CHECK(firm.wait().value() == cp::exit_kind::shutdown);
    CHECK(test.story() == "+staff/w#1 -staff/w#1");
    CHECK(resource.use_count() == 1);
}

TEST_CASE("a buffer of characters is copied, so a restart does not read it again") {
    struct Label {
        using reply = std::string;
    };
    struct Labelled {
        using messages = cp::messages<Label>;
        std::string on(Label) const { return name; }
        std::string name;
    };
    cp::simulation sim{{.observer = nullptr}};
    char buffer[8] = "first";
    const auto tree =
        sim.start<cp::supervisor<cp::child<"a", Labelled>>>(cp::args<"a">(buffer)).value();
    buffer[0] = 'X';
    sim.crash<"a">(tree);
    CHECK(tree.find<"a">().ask(Label{}).get().value() == "first");
}

}  // namespace test::arguments
