// The Savina workloads that only send messages. `big` is in cores.cpp.
#include <unordered_map>
#include <vector>

#include "../harness.hpp"
#include "../workloads.hpp"

namespace bench::sends {

using namespace savina;

// Ping-pong, and the thread ring.

struct Token {
    long left;
};

class Relay {
public:
    using messages = cp::messages<Go, Token>;

    Relay(const std::vector<cp::address<Token>>& all, std::size_t me, long hops,
          cp::address<Done> judge)
        : next_(all[(me + 1) % all.size()]), hops_(hops), referee_(std::move(judge)) {}

    void on(Go) { next_.send(Token{hops_ - 1}); }
    void on(Token token) {
        token.left == 0 ? referee_.send(Done{hops_}) : next_.send(Token{token.left - 1});
    }

private:
    cp::address<Token> next_;
    long hops_;
    cp::address<Done> referee_;
};

template <std::uint32_t Size>
double pass_around(std::size_t threads, long hops, long ops) {
    race<cp::child<"relay", Relay, cp::replicas<Size>>> it(
        threads, 1, cp::args<"relay">(cp::address_of<"relay">, cp::replica_index, hops, referee));
    const double figure = it.run(std::vector{it.tree.template find<"relay">().front()}, ops, hops);
    it.expect_messages(hops + 3);
    return figure;
}

// Counting, and fork-join throughput.

struct Job {
    long value;
};
struct Report {};

struct Adder {
    using messages = cp::messages<Job, Report>;

    void on(Job job) { sum += job.value; }
    void on(Report) const { referee.send(Done{sum}); }

    cp::address<Done> referee;
    long sum = 0;
};

struct Dealer {
    using messages = cp::messages<Go>;

    void on(Go) const {
        for (long job = 1; job <= jobs; ++job) {
            for (const auto& each : workers) each.send(Job{job});
        }
        for (const auto& each : workers) each.send(Report{});
    }

    std::vector<cp::address<Job, Report>> workers;
    long jobs;
};

template <std::uint32_t Workers>
double deal(std::size_t threads, long jobs) {
    race<cp::child<"adder", Adder, cp::replicas<Workers>>, cp::child<"dealer", Dealer>> it(
        threads, Workers, cp::args<"adder">(referee),
        cp::args<"dealer">(cp::address_of<"adder">, jobs));
    return it.run(std::vector{it.tree.template find<"dealer">()}, Workers * jobs,
                  Workers * jobs * (jobs + 1) / 2);
}

// Chameneos.

struct Meet {
    std::size_t who;
    int colour;
};
struct Change {
    int colour;
};
struct Fade {};

struct Mall {
    using messages = cp::messages<Meet>;

    void on(Meet meet) {
        if (left == 0) return void(all[meet.who].send(Fade{}));
        if (!waiting) return void(waiting = meet.who);
        --left;
        all[*std::exchange(waiting, std::nullopt)].send(meet);
    }

    std::vector<cp::address<Meet, Fade>> all;
    long left = meetings;
    std::optional<std::size_t> waiting{};
};

struct Chameneo {
    using messages = cp::messages<Go, Meet, Change, Fade>;

    void on(Go) const { mall.send(Meet{me, colour}); }
    void on(Meet other) {
        const Change both{complement(colour, other.colour)};
        all[other.who].send(both);
        on(both);
    }
    void on(Change to) {
        colour = to.colour;
        ++met;
        on(Go{});
    }
    void on(Fade) const { referee.send(Done{met}); }

    std::vector<cp::address<Change>> all;
    std::size_t me;
    cp::address<Meet> mall;
    cp::address<Done> referee;
    int colour = static_cast<int>(me % 3);
    long met = 0;
};

// The dining philosophers.

struct Hungry {
    std::size_t who;
};
struct Sated {
    std::size_t who;
};
struct Eat {};
struct Denied {};

struct Arbitrator {
    using messages = cp::messages<Hungry, Sated>;

    void on(Hungry it) {
        if (forks.at(it.who) || forks.at((it.who + 1) % forks.size()))
            return void(all[it.who].send(Denied{}));
        forks.at(it.who) = forks.at((it.who + 1) % forks.size()) = true;
        all[it.who].send(Eat{});
    }
    void on(Sated it) { forks.at(it.who) = forks.at((it.who + 1) % forks.size()) = false; }

    std::vector<cp::address<Eat, Denied>> all;
    std::array<bool, philosopher_count> forks{};
};

struct Philosopher {
    using messages = cp::messages<Go, Eat, Denied>;

    void on(Go) const { table.send(Hungry{me}); }
    void on(Denied) const { on(Go{}); }
    void on(Eat, cp::context& context) {
        table.send(Sated{me});
        ++eaten < meals ? context.self(this).send(Go{}) : referee.send(Done{eaten});
    }

    std::size_t me;
    cp::address<Hungry, Sated> table;
    cp::address<Done> referee;
    long eaten = 0;
};

// The concurrent dictionary.

struct Lookup {
    std::size_t who;
    std::uint32_t key;
    bool writes;
};
struct Found {
    std::uint32_t key;
    std::uint32_t value;
};

struct Dictionary {
    using messages = cp::messages<Lookup>;

    void on(Lookup it) {
        if (it.writes) values[it.key] = it.key;
        const auto found = values.find(it.key);
        all[it.who].send(Found{it.key, found != values.end() ? found->second : it.key});
    }

    std::vector<cp::address<Found>> all;
    std::unordered_map<std::uint32_t, std::uint32_t> values{};
};

struct User {
    using messages = cp::messages<Go, Found>;

    void on(Go) {
        dictionary.send(Lookup{me, chance.below(dictionary_keys), chance.below(10) == 0});
    }
    void on(Found it) {
        right += it.key == it.value ? 1 : 0;
        ++answers < lookups ? on(Go{}) : void(referee.send(Done{right}));
    }

    std::size_t me;
    cp::address<Lookup> dictionary;
    cp::address<Done> referee;
    dice chance{me};
    long answers = 0;
    long right = 0;
};

double ping_pong(std::size_t threads) { return pass_around<2>(threads, 2 * pings, pings); }
double ring(std::size_t threads) { return pass_around<ring_size>(threads, ring_hops, ring_hops); }
double counting(std::size_t threads) { return deal<1>(threads, counts); }
double fork_join(std::size_t threads) { return deal<fork_workers>(threads, fork_jobs); }

double chameneos(std::size_t threads) {
    race<cp::child<"mall", Mall>, cp::child<"it", Chameneo, cp::replicas<chameneos_count>>> it(
        threads, chameneos_count, cp::args<"mall">(cp::address_of<"it">),
        cp::args<"it">(cp::address_of<"it">, cp::replica_index, cp::address_of<"mall">, referee));
    return it.run(it.tree.find<"it">(), meetings, 2 * meetings);
}

double philosophers(std::size_t threads) {
    race<cp::child<"table", Arbitrator>,
         cp::child<"it", Philosopher, cp::replicas<philosopher_count>>>
        it(threads, philosopher_count, cp::args<"table">(cp::address_of<"it">),
           cp::args<"it">(cp::replica_index, cp::address_of<"table">, referee));
    return it.run(it.tree.find<"it">(), philosopher_count * meals, philosopher_count * meals);
}

double dictionary(std::size_t threads) {
    race<cp::child<"book", Dictionary>, cp::child<"it", User, cp::replicas<dictionary_users>>> it(
        threads, dictionary_users, cp::args<"book">(cp::address_of<"it">),
        cp::args<"it">(cp::replica_index, cp::address_of<"book">, referee));
    return it.run(it.tree.find<"it">(), dictionary_users * lookups, dictionary_users * lookups);
}

}  // namespace bench::sends
