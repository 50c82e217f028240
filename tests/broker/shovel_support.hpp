// A shovel between two queues, on a simulation.
#pragma once

#include <coppice/broker/exchange.hpp>
#include <coppice/broker/shovel.hpp>

#include "broker_support.hpp"

namespace test::shovel {

using broker::ack_mode;
using broker::shovel_state;

constexpr std::size_t window = 1000;

/// A source and a destination, and a shovel between them once `start` is called.
struct rig : queues {
    explicit rig(ack_mode chosen_mode = ack_mode::on_confirm, options destination = {},
                 std::uint64_t seed = 1)
        : queues(seed), mode(chosen_mode), to(declare(std::move(destination))) {}

    template <ack_mode Mode, std::size_t Window>
    void start_as(const broker::shovel_options& chosen) {
        using Shoveling =
            cp::supervisor<broker::shovel_child<"shovel", broker::shovel<int, Mode, Window>>>;
        const auto arguments = cp::args<"shovel">(inlet, outlet, memory, chosen);
        const auto tree = sim.start<Shoveling>(arguments).value();
        mover = tree.template find<"shovel">();
        movers_tree = tree;
    }

    template <std::size_t Window = window>
    void start(const broker::shovel_options& chosen = {}) {
        if (mode == ack_mode::on_confirm) start_as<ack_mode::on_confirm, Window>(chosen);
        if (mode == ack_mode::on_publish) start_as<ack_mode::on_publish, Window>(chosen);
        if (mode == ack_mode::no_ack) start_as<ack_mode::no_ack, Window>(chosen);
    }

    /// Puts an exchange in the destination's place.
    std::shared_ptr<broker::routes<int>> use_exchange() {
        auto table = std::make_shared<broker::routes<int>>();
        using Routing = cp::supervisor<cp::child<"exchange", broker::exchange<int>>>;
        outlet = sim.start<Routing>(cp::args<"exchange">(table)).value().find<"exchange">();
        return table;
    }

    broker::shovel_status status() {
        sim.run();
        return memory->status();
    }

    std::size_t held_by(const declared& queue) {
        const broker::queue_status now = status_of(queue.address);
        return now.waiting + now.lent;
    }

    ack_mode mode;
    declared from = declare({.publisher_limit = broker::classic});
    declared to;
    broker::source<int> inlet = from.address;
    broker::destination<int> outlet = to.address;
    std::shared_ptr<broker::shovel_memory> memory = std::make_shared<broker::shovel_memory>();
    cp::address<broker::alarm> mover{};
    std::optional<cp::supervisor_handle> movers_tree;
};

template <class Test>
void in_every_mode(Test test) {
    for (const ack_mode mode : {ack_mode::on_confirm, ack_mode::on_publish, ack_mode::no_ack}) {
        CAPTURE(mode);
        test(mode);
    }
}

}  // namespace test::shovel
