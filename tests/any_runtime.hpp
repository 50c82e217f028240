// Runs a test on all three runtimes, and on a pool that is forced to split.
#pragma once

#include "support.hpp"

namespace test {

/// A runtime of the kind that the subcase names. Every wait here drives it if it needs driving.
class any_runtime : public world {
public:
    any_runtime() {
        SUBCASE("pool") { host_ = make<cp::runtime>({.threads = 2, .observer = events}); }
        SUBCASE("split pool") {
            host_ = make<cp::runtime>({.observer = events, .forced_shards = 4});
        }
        SUBCASE("event loop") { host_ = make<cp::event_loop>({.observer = events}); }
        SUBCASE("simulation") {
            host_ = make<cp::simulation>({.observer = events});
            is_simulated_ = true;
        }
    }

    cp::basic_runtime* operator->() const { return host_.get(); }
    /// Drives it, or waits for it, until `holds`.
    template <class Condition>
    bool until(Condition holds) {
        if (!clock_)
            clock_ =
                host_->start<cp::supervisor<cp::child<"clock", Clock>>>().value().find<"clock">();
        return eventually([&] { return clock_.ask(Wait{}).get() && holds(); });
    }
    void end() { host_.reset(); }

    /// A hook that takes `blocked` with its thread held, and then `suspended` without. Virtual time
    /// passes only while a hook is suspended, so in a simulation it is suspended for both.
    [[nodiscard]] script taking(cp::duration blocked, cp::duration suspended) const {
        if (is_simulated_) return sleep(blocked + suspended);
        return [=](Puppet&, cp::context& context) -> cp::task<> {
            std::this_thread::sleep_for(blocked);
            if (suspended > 0s) co_await context.sleep(suspended);
        };
    }

private:
    struct Wait {};
    struct Clock {
        using messages = cp::messages<Wait>;
        cp::task<> on(Wait, cp::context& context) const { co_await context.sleep(1ms); }
    };

    template <class Kind>
    using options_of =
        std::conditional_t<std::is_same_v<Kind, cp::runtime>, cp::runtime_options,
                           std::conditional_t<std::is_same_v<Kind, cp::event_loop>,
                                              cp::event_loop_options, cp::simulation_options>>;

    template <class Kind>
    static std::shared_ptr<cp::basic_runtime> make(options_of<Kind> options) {
        return std::make_shared<Kind>(std::move(options));
    }

    std::shared_ptr<cp::basic_runtime> host_;
    cp::address<Wait> clock_;
    bool is_simulated_ = false;
};

}  // namespace test
