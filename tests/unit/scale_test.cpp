// Wide trees, deep trees and long chains, on a small stack.
#include <pthread.h>

#include "support.hpp"

namespace test::scale {

// The sanitizers multiply the cost of each actor, and find nothing new in the later ones.
constexpr int fraction = COPPICE_TESTS_ARE_SANITIZED ? 20 : 1;

/// A simulation runs everything on its caller's stack.
void on_a_256_kib_stack(void (*body)()) {
    pthread_attr_t small;
    pthread_attr_init(&small);
    pthread_attr_setstacksize(&small, std::size_t{256} * 1024);
    pthread_t thread{};
    const auto enter = [](void* call) -> void* {
        (*static_cast<void (**)()>(call))();
        return nullptr;
    };
    REQUIRE(pthread_create(&thread, &small, enter, &body) == 0);
    pthread_join(thread, nullptr);
    pthread_attr_destroy(&small);
}

int alive = 0;

struct Counted {
    using messages = cp::messages<>;
    void on_start() { ++alive; }
    void on_stop() { --alive; }
};

TEST_CASE("a million actors start and stop") {
    on_a_256_kib_stack([] {
        constexpr int count = 1'000'000 / fraction;
        cp::simulation sim;
        const auto tree = sim.start<cp::supervisor<cp::child<"w", Counted, cp::replicas<count>>>>();
        CHECK(alive == count);
        CHECK(tree->stop());
        CHECK(alive == 0);
    });
}

struct Level;
struct Chain : cp::dynamic_supervisor<cp::child<"level", Level, cp::temporary>> {};
struct Level : cp::supervisor<cp::child<"w", Counted>, cp::child<"below", Chain>> {};

TEST_CASE("a chain of 100,000 dynamic supervisors starts, stops and is freed") {
    on_a_256_kib_stack([] {
        constexpr int depth = 100'000 / fraction;
        cp::simulation sim;
        const auto top = sim.start<Chain>().value();
        auto bottom = top;
        while (alive < depth) bottom = bottom.start_child().get().value().find<"below">();
        CHECK(top.drain(1s));
        CHECK(alive == 0);
        CHECK(bottom.wait().value() == cp::exit_kind::shutdown);
    });
}

/// Each callback makes an ask that is refused at once, and so has its outcome.
void count_down(int left, int& calls) {
    if (left == 0) return;
    cp::address<Quit>().ask(Quit{}).then([left, &calls](const cp::result<void>& /*outcome*/) {
        ++calls;
        count_down(left - 1, calls);
    });
}

TEST_CASE("a chain of 100,000 callbacks whose outcomes are ready needs no deep stack") {
    on_a_256_kib_stack([] {
        int calls = 0;
        count_down(100'000, calls);
        CHECK(calls == 100'000);
    });
}

struct Link {
    using messages = cp::messages<cp::down, Quit>;
    void on_start(cp::context& context) {
        if (previous) context.monitor(this, previous);
    }
    void on(const cp::down& /*news*/, cp::context& context) { context.stop(); }
    void on(Quit, cp::context& context) { context.stop(); }
    cp::address<Quit> previous;
};

TEST_CASE(
    "a chain of 100,000 actors, each holding and watching the one before, ends from its head") {
    on_a_256_kib_stack([] {
        cp::simulation sim;
        const auto pool =
            sim.start<cp::dynamic_supervisor<cp::child<"l", Link, cp::transient>>>().value();
        const auto first = pool.start_child(cp::address<Quit>{}).get().value();
        auto last = first;
        for (int added = 1; added < 100'000 / fraction; ++added)
            last = pool.start_child(last).get().value();
        first.send(Quit{});
        sim.run();
        CHECK(pool.children().empty());
    });
}

}  // namespace test::scale
