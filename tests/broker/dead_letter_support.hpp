// One node of a cluster that dead-letters, on a simulation.
#pragma once

#include "broker_support.hpp"

namespace test::dead_letter {

using broker::dead_letter_strategy;

/// A source queue whose messages expire at once, its workers' supervisor, and targets on demand.
template <class Workers = broker::sup_sup<int>, class Watch = broker::watched<>>
struct node : queues {
    using Queue = broker::queue<int, Workers, Watch>;
    using Member = cp::supervisor<cp::intensity<2, cp::seconds<5>>, cp::child<"queue", Queue>>;

    explicit node(options chosen = {}) : source(declare_source(std::move(chosen))) {}

    cp::address_for<Queue> declare_source(options chosen, int leader = 0) {
        chosen.name = "source";
        chosen.ttl = chosen.ttl.value_or(0s);
        chosen.dead_letters = {dead_letter_strategy::at_least_once, {exchange}};
        chosen.worker = {.prefetch = 2, .confirm_timeout = 1s};
        store = std::make_shared<broker::queue_store<int>>(std::move(chosen), leader);
        return add_member(0);
    }

    cp::address_for<Queue> add_member(int number) {
        return sim.start<Member>(cp::args<"queue">(store, workers, number))
            .value()
            .template find<"queue">();
    }

    declared bind(const std::string& name, options chosen = {}) {
        chosen.name = name;
        declared target = declare(std::move(chosen));
        exchange->bind("#", {name, target.address});
        return target;
    }

    broker::queue_status status() { return status_of(source); }

    /// Crashes the first `count` workers.
    void crash_workers(std::size_t count) {
        for (const cp::node_info& each : workers.snapshot()) {
            if (each.is_supervisor || count == 0) continue;
            count -= sim.crash_path(workers, each.path) ? 1 : 0;
        }
        sim.run();
    }

    std::shared_ptr<broker::routes<int>> exchange = std::make_shared<broker::routes<int>>();
    cp::handle<Workers> workers = sim.start<Workers>().value();
    std::shared_ptr<broker::queue_store<int>> store;
    cp::address_for<Queue> source;
};

}  // namespace test::dead_letter
