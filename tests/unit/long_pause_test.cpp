// However long a chain or wide a fan-out, a pause neither hangs nor lets go.
#include <algorithm>
#include <deque>

#include "support.hpp"

namespace test::long_pause {

constexpr int many = 70;

struct Row {
    using reply = void;
};
struct Next {};
struct Tick {};
struct Schema {};
struct NeedSchema {};

using stage = cp::address<Row, Schema, NeedSchema, Next>;

struct part {
    std::vector<stage> next{};
    bool awaits = false;  ///< It asks instead of sending.
    bool ticks = false;
    int rows_to_make = 0;
    int rows_per_schema = 0;  ///< After so many it defers the rest, until `source` lets it go on.
    stage source{};
    int written = 0;
};

struct Stage {
    using messages = cp::messages<Row, Schema, NeedSchema, Next, Tick>;

    void on_start(cp::context& context) const {
        if (mine->ticks) context.every(this, 7s, Tick{});
    }
    void on(Tick) const {}
    cp::task<> on(Row row, cp::context& context) {
        for (const stage& each : mine->next) {
            if (!mine->awaits) each.send(row);
            if (mine->awaits) co_await each.ask(row, cp::forever);
        }
        if (mine->rows_per_schema == 0 || ++mine->written % mine->rows_per_schema != 0) co_return;
        context.defer<Row>(this);
        if (mine->source) mine->source.send(NeedSchema{});
    }
    void on(Schema, cp::context& context) { context.accept<Row>(this); }
    void on(NeedSchema) const {
        for (const stage& each : *writers) each.send(Schema{});
    }
    void on(Next, cp::context& context) const {
        for (const stage& each : mine->next) each.send(Row{});
        if (--mine->rows_to_make > 0) context.self(this).send(Next{});
    }

    part* mine;
    const std::vector<stage>* writers;
};

struct network {
    using Tree = cp::dynamic_supervisor<cp::child<"stage", Stage, cp::mailbox<4>>>;

    stage add(part wanted) {
        parts.push_back(std::move(wanted));
        stage made = tree.start_child(&parts.back(), &writers).get().value();
        if (parts.back().rows_per_schema > 0) writers.push_back(made);
        return made;
    }

    /// So many stages in a row, before `last`.
    stage chain_to(stage last, bool awaits, bool ticks = false) {
        for (int added = 0; added < many; ++added) last = add({{last}, awaits, ticks});
        return last;
    }

    /// Returns the most mail that was waiting at once.
    std::uint64_t run(const stage& first, int rows, cp::duration span) {
        add({.next = {first}, .rows_to_make = rows}).send(Next{});
        std::uint64_t most = 0;
        for (int step = 0; step < 50; ++step) {
            sim.advance(span / 50);
            std::uint64_t sum = 0;
            for (const cp::node_info& each : tree.snapshot()) sum += each.mailbox_depth;
            most = std::max(most, sum);
        }
        return most;
    }

    std::deque<part> parts;
    std::vector<stage> writers;
    cp::simulation sim{{.observer = nullptr}};
    cp::handle<Tree> tree = sim.start<Tree>().value();
};

TEST_CASE("the head of a long chain is released when only it can let the tail go on") {
    for (const bool awaits : {false, true}) {
        network net;
        const stage tail = net.add({.rows_per_schema = 400});
        const stage head = net.add({{net.chain_to(tail, awaits)}});
        net.parts.front().source = head;
        CHECK(net.run(head, 1000, 10min) < 12 * many);
        CHECK(net.parts.front().written == 1000);
    }
}

TEST_CASE("a long chain whose tail never goes on stays bounded") {
    for (const auto& [awaits, ticks] : {std::pair{false, false}, {true, false}, {false, true}}) {
        network net;
        const stage head = net.chain_to(net.add({.rows_per_schema = 1}), awaits, ticks);
        CHECK(net.run(head, 1'000'000, 30min) < 7 * many);
    }
}

TEST_CASE("after a long stall the head of a ticking chain hears its tail at once") {
    network net;
    const stage tail = net.add({.rows_per_schema = 1});
    const stage head =
        net.add({{net.add({{net.add({{tail}, false, true})}, false, true})}, false, true});
    net.run(head, 1'000'000, 2h);
    head.send(NeedSchema{});
    net.sim.advance(1s);
    CHECK(net.parts.front().written == 2);
}

TEST_CASE("a sender to many is released whichever of them needs it") {
    for (const std::size_t needy : {0U, 30U, many - 1U}) {
        network net;
        std::vector<stage> all;
        while (all.size() < many)
            all.push_back(net.add({.rows_per_schema = all.size() == needy ? 10 : 1'000'000}));
        const stage source = net.add({all});
        net.parts[needy].source = source;
        CHECK(net.run(source, 200, 1min) < 12 * many);
        CHECK(net.parts[needy].written == 200);
    }
}

TEST_CASE("a sender to many stays held whichever of them never goes on") {
    for (const std::size_t stuck : {0U, 30U, many - 1U}) {
        network net;
        std::vector<stage> all;
        while (all.size() < many)
            all.push_back(net.add({.rows_per_schema = all.size() == stuck ? 1 : 1'000'000}));
        CHECK(net.run(net.add({all}), 1'000'000, 1h) < 150);
    }
}

}  // namespace test::long_pause
