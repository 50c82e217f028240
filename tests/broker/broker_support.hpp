// Queues of numbers on a simulation.
#pragma once

#include <coppice/broker/queue.hpp>

#include "support.hpp"

namespace test {

namespace broker = coppice::broker;

inline std::vector<int> bodies(const std::vector<broker::delivery<int>>& deliveries) {
    std::vector<int> numbers;
    numbers.reserve(deliveries.size());
    for (const auto& each : deliveries) numbers.push_back(each.content.body);
    return numbers;
}

inline broker::message<int> keyed(int number, const char* key) {
    return {number, std::make_shared<broker::headers>(broker::headers{.routing_keys = {key}})};
}

/// A destination that crashes on a negative number.
struct Fussy {
    struct Habits {
        std::vector<int> stored{};
        bool fails_on_all = false;
        bool is_blocked = false;
        int rejects_below = 0;
    };

    using messages = cp::messages<broker::open, broker::publish<int>, broker::inlet_down>;

    void on(broker::open request, cp::context& context) {
        links.block_all(habits->is_blocked);
        links.add(std::move(request), this, context);
    }
    void on(broker::inlet_down gone) { links.forget(gone.link); }

    void on(const broker::publish<int>& incoming, cp::context& context) {
        const int number = incoming.content.body;
        if (!links.admit(incoming.link)) return;
        if (number < 0 || habits->fails_on_all) return context.fail("cannot store it");
        const bool is_taken = number >= habits->rejects_below;
        if (is_taken) habits->stored.push_back(number);
        links.answer({incoming.link, incoming.sequence,
                      is_taken ? broker::verdict::accepted : broker::verdict::rejected});
    }

    std::shared_ptr<Habits> habits;
    broker::inlets links{};
};

struct queues {
    using options = broker::queue_options<int>;
    using Tree = cp::supervisor<generous, cp::child<"queue", broker::queue<int>>>;

    /// A queue in a tree of its own.
    struct declared {
        cp::result<void> take_down() const { return tree.terminate_child<"queue">().get(); }
        cp::result<void> bring_back() const { return tree.restart_child<"queue">().get(); }

        cp::handle<Tree> tree;
        cp::address_for<broker::queue<int>> address;
    };

    explicit queues(std::uint64_t seed = 1) : sim({.seed = seed, .observer = events}) {}

    declared declare(options chosen = {}) {
        const auto store = std::make_shared<broker::queue_store<int>>(std::move(chosen));
        const auto tree = sim.start<Tree>(cp::args<"queue">(store)).value();
        return {tree, tree.find<"queue">()};
    }

    void fill(const cp::address<broker::enqueue<int>>& queue, int first, int last) {
        for (int number = first; number <= last; ++number)
            queue.send(broker::enqueue<int>{{number}});
        sim.run();
    }

    /// Once nothing more happens.
    broker::queue_status status_of(const cp::address<broker::get_status>& queue) {
        sim.run();
        return queue.ask(broker::get_status{}).get().value();
    }

    auto make_consumer() {
        return sim.make_probe<broker::ready, broker::delivery<int>, broker::exhausted>();
    }

    /// Consumes all that the queue holds.
    std::vector<broker::delivery<int>> consume(const declared& queue) {
        const auto consumer = make_consumer();
        const std::size_t length = status_of(queue.address).waiting;
        queue.address.send(broker::subscribe<int>{1, consumer.address(), true});
        queue.address.send(broker::credit{1, length});
        sim.run();
        return consumer.received<broker::delivery<int>>();
    }

    std::vector<int> take_all(const declared& queue) { return bodies(consume(queue)); }

    std::shared_ptr<event_log> events = std::make_shared<event_log>();
    cp::simulation sim;
};

}  // namespace test
