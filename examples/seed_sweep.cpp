// seed_sweep [SEED]: finds an ordering bug by sweeping simulation seeds, or replays one seed.
//
// The bug: a deposit goes by way of one clerk, while the withdrawal that relies on it goes by way
// of three clerks. The longer way is usually the slower, but nothing makes it so.
#include <coppice/coppice.hpp>

#include <cstdlib>
#include <iostream>

namespace {

namespace cp = coppice;

struct Change {
    int amount;
    int detours = 0;
};
struct Lowest {
    using reply = int;
};

struct Account {
    using messages = cp::messages<Change, Lowest>;
    void on(Change change) { lowest = std::min(lowest, balance += change.amount); }
    int on(Lowest) const { return lowest; }

    int balance = 0;
    int lowest = 0;
};

struct Clerk {
    using messages = cp::messages<Change>;
    void on(Change change) const {
        (change.detours > 0 ? colleagues[static_cast<std::size_t>(--change.detours)] : account)
            .send(change);
    }

    cp::address<Change> account;
    std::vector<cp::address<Change>> colleagues;
};

using Bank =
    cp::supervisor<cp::child<"account", Account>, cp::child<"clerk", Clerk, cp::replicas<4>>>;

bool is_never_overdrawn(cp::simulation& sim) {
    const auto bank =
        sim.start<Bank>(cp::args<"clerk">(cp::address_of<"account">, cp::address_of<"clerk">))
            .value();
    bank.find<"clerk">()[3].send(Change{100});
    bank.find<"clerk">()[2].send(Change{-100, 2});
    sim.run();
    return bank.find<"account">().ask(Lowest{}).get().value() >= 0;
}

}  // namespace

int main(int argc, char** argv) {
    const auto seed =
        argc > 1 ? std::strtoull(argv[1], nullptr, 10) : cp::sweep(1000, is_never_overdrawn);
    if (!seed) return 0;
    cp::simulation sim{{.seed = *seed, .trace = true}};
    const bool passed = is_never_overdrawn(sim);
    std::cout << "seed " << *seed << (passed ? " passes\n" : " overdraws the account\n")
              << sim.trace();
}
