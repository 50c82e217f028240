// What holds on a pool whose actors keep moving among its workers.
#include <atomic>
#include <random>

#include "support.hpp"

namespace test::split {

cp::runtime_options forced(std::size_t shards) {
    return {.threads = shards, .observer = nullptr, .forced_shards = shards};
}

// Causal order. A witness must get each `Fact` before any `Rumour` that follows from it.

struct Fact {
    std::size_t origin;
    int number;
};
struct Rumour : Fact {
    std::size_t witness;
    int hops;
};
struct Query : Rumour {
    using reply = Rumour;
};
struct Begin {};

constexpr std::size_t gossips = 24;
constexpr int rounds = COPPICE_TESTS_ARE_SANITIZED ? 500 : 3000;

struct Verdict {
    std::atomic<int> early = 0;
    std::atomic<int> finished = 0;
};

class Gossip {
public:
    using messages = cp::messages<Begin, Fact, Rumour, Query>;
    using peer = cp::address<Begin, Fact, Rumour, Query>;

    Gossip(std::vector<peer> all, std::size_t me, bool asks, Verdict* verdict)
        : all_(std::move(all)),
          me_(me),
          asks_(asks),
          verdict_(verdict),
          chance_(static_cast<unsigned>(me + 1)) {}

    cp::task<> on(Begin) {
        if (++number_ > rounds) co_return void(++verdict_->finished);
        const Rumour rumour = tell_witness({me_, number_});
        // Only the first half ask, and only the second half answer, so no asks form a cycle.
        if (!asks_ || me_ >= gossips / 2) co_return void(anyone().send(rumour));
        auto answer = all_[gossips / 2 + chance_() % (gossips / 2)].ask(Query{rumour}, cp::forever);
        const cp::result<Rumour> heard = co_await answer;
        all_[heard->witness].send(*heard);
    }

    void on(Fact fact) { known_.at(fact.origin) = std::max(known_.at(fact.origin), fact.number); }

    void on(Rumour rumour) {
        if (rumour.hops-- > 0)
            return void((rumour.hops > 0 ? anyone() : all_[rumour.witness]).send(rumour));
        verdict_->early += known_.at(rumour.origin) < rumour.number ? 1 : 0;
        all_[rumour.origin].send(Begin{});
    }

    /// The fact then travels by the ask, or by the reply.
    Rumour on(const Query& query) {
        Rumour passed_on = chance_() % 2 == 0 ? tell_witness(query) : Rumour(query);
        passed_on.hops = 0;
        return passed_on;
    }

private:
    Rumour tell_witness(Fact fact) {
        const std::size_t witness = chance_() % gossips;
        all_[witness].send(fact);
        return {fact, witness, 1 + static_cast<int>(chance_() % 3)};
    }

    const peer& anyone() { return all_[chance_() % gossips]; }

    std::vector<peer> all_;
    std::size_t me_;
    bool asks_;
    Verdict* verdict_;
    std::minstd_rand chance_;
    int number_ = 0;
    std::array<int, gossips> known_{};
};

TEST_CASE("what a message, an ask or a reply causes never overtakes what was sent before it") {
    for (const std::size_t shards : {3U, 8U}) {
        for (const bool asks : {false, true}) {
            // The number of workers that are awake is random, so it plays until it has seen three.
            CHECK(eventually([&] {
                Verdict verdict;
                cp::runtime runtime(forced(shards));
                using Tree = cp::supervisor<cp::child<"gossip", Gossip, cp::replicas<gossips>>>;
                const auto tree =
                    runtime
                        .start<Tree>(cp::args<"gossip">(cp::address_of<"gossip">, cp::replica_index,
                                                        asks, &verdict))
                        .value();
                for (const auto& each : tree.find<"gossip">()) each.send(Begin{});
                std::size_t most_shards = 0;
                CHECK(eventually([&] {
                    most_shards = std::max(most_shards, runtime.stats().shards);
                    return verdict.finished == gossips;
                }));
                CHECK(verdict.early == 0);
                return most_shards >= 3;
            }));
        }
    }
}

/// Puppets on such a pool, beside actors that keep its workers awake.
template <class Tree>
struct busy : world {
    struct Spinner {
        using messages = cp::messages<Begin>;
        void on(Begin, cp::context& context) { context.self(this).send(Begin{}); }
    };

    busy() {
        tree = runtime.start<Tree>().value();
        spinners = runtime.start<Spinners>().value();
        for (const auto& each : spinners.template find<"it">()) each.send(Begin{});
        CHECK(eventually([this] { return runtime.stats().shards > 1; }));
    }

    template <cp::fixed_string Path>
    auto at() const {
        return tree.template find<Path>();
    }

    // Workers are woken only while jobs wait, so there are more of them than workers.
    using Spinners = cp::supervisor<cp::child<"it", Spinner, cp::replicas<6>>>;
    cp::runtime runtime{forced(4)};
    cp::handle<Tree> tree;
    cp::handle<Spinners> spinners;
};

TEST_CASE("a monitor's notice follows its subject's last messages, from any worker") {
    busy<cp::supervisor<cp::intensity<1000, cp::seconds<1>>, kid<"a">, kid<"b">>> test;
    const puppet a = test.at<"a">();
    const puppet b = test.at<"b">();
    for (int round = 1; round <= 50; ++round) {
        CHECK(a.ask(Do{[&](Puppet& me, cp::context& context) {
                   context.monitor(&me, b, Note{4 * round});
               }}).get());
        b.send(Do{noting(a, 4 * round - 3, 4 * round - 1)});
        b.send(Crash{});
        CHECK(eventually([&] { return std::ssize(test.notes("a")) == 4L * round; }));
    }
    CHECK(test.notes("a") == iota(1, 200));
}

TEST_CASE("on many workers a cycle of asks is a deadlock, and an ask times out") {
    busy<cp::supervisor<kid<"a">, kid<"b">, kid<"c">>> test;
    const puppet a = test.at<"a">();
    for (int round = 0; round < 30; ++round) {
        test.story();
        const Await last{asking(a, Echo{}, "c:")};
        CHECK(a.ask(Await{asking(test.at<"b">(), Await{asking(test.at<"c">(), last, "b:")}, "a:")})
                  .get());
        // Whichever awaits last closes the cycle.
        CHECK(test.at<"b">().flush().get());
        CHECK(test.at<"c">().flush().get());
        const std::string story = test.story();
        CHECK(story.find("deadlock") == story.rfind("deadlock"));
        CHECK(story.size() == std::string_view("c:deadlock b:ok a:ok").size());
    }
    std::atomic<int> timeouts = 0;
    const script ask_in_vain = [&](Puppet&, cp::context&) -> cp::task<> {
        auto reply = test.at<"b">().ask(Ignore{}, 3ms);
        const cp::result<int> outcome = co_await reply;
        timeouts += outcome == cp::errc::timeout ? 1 : 0;
    };
    for (int round = 0; round < 30; ++round) {
        // Without the spinners the workers park while the ask's timer runs.
        if (round == 15) CHECK(test.spinners.stop());
        CHECK(a.ask(Await{ask_in_vain}).get());
    }
    CHECK(timeouts == 30);
}

TEST_CASE("a blocked handler holds up no actor of its worker, and an idle pool has one shard") {
    busy<cp::supervisor<kid<"a">, kid<"b", cp::replicas<16>>>> test;
    gate blocked;
    test.at<"a">().send(passing(blocked));
    CHECK(blocked.holds(1));
    for (const auto& each : test.at<"b">()) CHECK(each.ask(Echo{1}).get());
    blocked.open();
    CHECK(test.spinners.stop());
    CHECK(eventually([&] { return test.runtime.stats().shards == 1; }));
}

struct Flood {
    using messages = cp::messages<Begin>;

    void on(Begin, cp::context& context) {
        to.send(Note{});
        context.self(this).send(Begin{});
    }

    cp::address<Note> to;
};

TEST_CASE("senders on other workers are paused with no slack") {
    constexpr std::uint64_t senders = 6;
    busy<cp::supervisor<kid<"roomy">, kid<"tight", cp::mailbox<8>>>> test;
    for (const puppet& each : {test.at<"roomy">(), test.at<"tight">()}) {
        each.send(Await{world::sleep(1h)});
        using Floods = cp::supervisor<cp::child<"flood", Flood, cp::replicas<senders>>>;
        const auto floods = test.runtime.start<Floods>(cp::args<"flood">(each)).value();
        for (const auto& flood : floods.find<"flood">()) flood.send(Begin{});
        CHECK(eventually([&] {
            return std::ranges::all_of(floods.snapshot(), [](const cp::node_info& it) {
                return it.path.empty() || !it.waits_for.empty();
            });
        }));
    }
    const auto nodes = test.tree.snapshot();
    CHECK(nodes[1].mailbox_depth <= 1024 + senders);
    CHECK(nodes[2].mailbox_depth <= 8 + senders);
}

}  // namespace test::split
