// The Savina workloads that await asks, and one actor that asks another in a loop.
#include <vector>

#include "../harness.hpp"
#include "../workloads.hpp"

namespace bench::asks {

using namespace savina;

// The bank. Money moves only to an account with a higher number, so no asks form a cycle.

struct Deposit {
    long amount;
};
struct Transfer {
    cp::address<Deposit> to;
    long amount;
};
struct Transferred {};
struct Audit {};

struct Account {
    using messages = cp::messages<Transfer, Deposit, Audit>;

    cp::task<> on(const Transfer& order) {
        balance -= order.amount;
        (co_await order.to.ask(Deposit{order.amount}, std::chrono::minutes{1})).value();
        teller.send(Transferred{});
    }
    void on(Deposit deposit) { balance += deposit.amount; }
    void on(Audit) const { referee.send(Done{balance}); }

    cp::address<Transferred> teller;
    cp::address<Done> referee;
    long balance = 1;
};

struct Teller {
    using messages = cp::messages<Go, Transferred>;

    void on(Go) const {
        dice chance(1);
        for (long made = 0; made < transfers; ++made) {
            const std::size_t from = chance.below(accounts * 8 / 10);
            const std::size_t to = from + 1 + chance.below(accounts - from - 1);
            all[from].send(Transfer{all[to], chance.below(1000)});
        }
    }

    void on(Transferred) {
        if (++finished < transfers) return;
        for (const auto& each : all) each.send(Audit{});
    }

    std::vector<cp::address_for<Account>> all;
    long finished = 0;
};

// The logistic map.

struct Compute {
    using reply = double;
    double term;
};
struct NextTerm {};
struct GetTerm {};

struct Computer {
    using messages = cp::messages<Compute>;
    double on(Compute it) const { return next_term(it.term, rate_of(which)); }

    std::size_t which;
};

class Series {
public:
    using messages = cp::messages<NextTerm, GetTerm>;

    Series(const std::vector<cp::address<Compute>>& all, std::size_t which, cp::address<Done> judge)
        : computer_(all[which]), term_(first_term(which)), referee_(std::move(judge)) {}

    cp::task<> on(NextTerm) { term_ = (co_await computer_.ask(Compute{term_})).value(); }
    void on(GetTerm) const { referee_.send(Done{scaled(term_)}); }

private:
    cp::address<Compute> computer_;
    double term_;
    cp::address<Done> referee_;
};

struct Master {
    using messages = cp::messages<Go>;

    void on(Go) const {
        for (long term = 0; term < terms; ++term) {
            for (const auto& each : all) each.send(NextTerm{});
        }
        for (const auto& each : all) each.send(GetTerm{});
    }

    std::vector<cp::address<NextTerm, GetTerm>> all;
};

// The loop.

constexpr long loops = 200'000;

struct Looper {
    using messages = cp::messages<Go>;

    cp::task<> on(Go) const {
        long answered = 0;
        for (long asked = 0; asked < loops; ++asked)
            answered += (co_await computer.ask(Compute{0.5})).value() > 0 ? 1 : 0;
        referee.send(Done{answered});
    }

    cp::address<Compute> computer;
    cp::address<Done> referee;
};

double bank(std::size_t threads) {
    race<cp::child<"teller", Teller>, cp::child<"account", Account, cp::replicas<accounts>>> it(
        threads, accounts, cp::args<"teller">(cp::address_of<"account">),
        cp::args<"account">(cp::address_of<"teller">, referee));
    return it.run(std::vector{it.tree.find<"teller">()}, transfers, accounts);
}

double logistic_map(std::size_t threads) {
    race<cp::child<"computer", Computer, cp::replicas<series>>,
         cp::child<"series", Series, cp::replicas<series>>, cp::child<"master", Master>>
        it(threads, series, cp::args<"computer">(cp::replica_index),
           cp::args<"series">(cp::address_of<"computer">, cp::replica_index, referee),
           cp::args<"master">(cp::address_of<"series">));
    return it.run(std::vector{it.tree.find<"master">()}, series * terms, sum_of_last_terms());
}

double ask_loop(std::size_t threads) {
    race<cp::child<"computer", Computer>, cp::child<"looper", Looper>> it(
        threads, 1, cp::args<"computer">(std::size_t{0}),
        cp::args<"looper">(cp::address_of<"computer">, referee));
    return it.run(std::vector{it.tree.find<"looper">()}, loops, loops);
}

}  // namespace bench::asks
