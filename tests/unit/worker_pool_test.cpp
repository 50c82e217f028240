// The unit test of examples/worker_pool.hpp, in virtual time.
#include "../../examples/worker_pool.hpp"
#include "support.hpp"

namespace test::worker_pool_example {

using worker_pool::Count;

/// Takes a second over each part; the fourth of them takes an hour.
struct Slow {
    using messages = cp::messages<Count>;

    cp::task<long> on(Count range, cp::context& context) const {
        const auto slept = co_await context.sleep(context.path() == "workers[3]" ? 1h : 1s);
        if (!slept) context.fail("interrupted");
        co_return worker_pool::Worker{}.on(range);
    }
};

TEST_CASE("the pool's parts add up under any interleaving, even for fewer numbers than workers") {
    CHECK(!cp::sweep(20, [](cp::simulation& sim) {
        const auto gatherer = worker_pool::start(sim).find<"gatherer">();
        return gatherer.ask(Count{0, 1000}).get().value() == 168 &&
               gatherer.ask(Count{2, 6}).get().value() == 3;
    }));
}

TEST_CASE("the pool works its parts at once, and gives a late or crashed one to another worker") {
    cp::simulation sim{{.observer = nullptr}};
    const auto pool = worker_pool::start<Slow>(sim);
    auto primes = pool.find<"gatherer">().ask(Count{0, 1000});
    sim.advance(500ms);
    sim.crash(pool.find<"workers">()[6]);
    CHECK(primes.get().value() == 168);
    CHECK(sim.now().time_since_epoch() == 4s);
}

}  // namespace test::worker_pool_example
