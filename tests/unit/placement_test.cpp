// Where a split pool puts its actors, and for how long it stays split.
#include <coppice/detail/exec/placement.hpp>
#include <coppice/detail/exec/split_judge.hpp>

#include "support.hpp"

namespace test::placement {

using cp::detail::turn_sample;

/// Ten turns of each actor. `partner_of(actor, turn)` is whom it sends to.
struct survey {
    survey(std::size_t count, auto partner_of) : actors(count) {
        for (std::size_t turn = 0; turn < 10; ++turn) {
            for (std::size_t at = 0; at < count; ++at)
                samples.push_back({&actors[at], &actors[partner_of(at, turn) % count], 300, 1});
        }
    }

    float place(std::size_t shards) { return cp::detail::placement(samples, shards).gain(100, 0); }
    [[nodiscard]] bool has_moves() const {
        return std::ranges::any_of(samples, &turn_sample::moves);
    }

    std::vector<char> actors;
    std::vector<turn_sample> samples;
};

TEST_CASE("partners stay together, the load is even, and a second look moves nobody") {
    for (const std::size_t shards : {2U, 8U, 64U}) {
        survey pairs(256, [](std::size_t at, std::size_t) { return at ^ 1U; });
        CHECK(pairs.place(shards) > 0.95F * static_cast<float>(shards));
        CHECK(pairs.has_moves());
        for (std::size_t at = 0; at < 256; ++at)
            CHECK(pairs.samples[at].home == pairs.samples[at ^ 1U].home);
        pairs.place(shards);
        CHECK(!pairs.has_moves());
    }
}

TEST_CASE("a ring is cut where it outweighs a shard, and random partners form no cluster") {
    survey ring(100, [](std::size_t at, std::size_t) { return at + 1; });
    CHECK(ring.place(2) > 1.8F);
    survey crowd(100, [](std::size_t at, std::size_t turn) { return at + 1 + 7 * turn; });
    CHECK(crowd.place(4) == doctest::Approx(4 / 1.25).epsilon(0.1));
}

TEST_CASE("a split that does not pay is tried ever more rarely, until the load changes") {
    cp::detail::split_judge judge;
    cp::time_point now{};
    int trials = 0;
    for (; now < cp::time_point(10s); now += 1ms) {
        if (!judge.may_try(now, 1e6)) continue;
        ++trials;
        judge.begin_trial(now, 1e6);
        CHECK(!judge.keeps(now, 1.05e6, 2, 2));
    }
    CHECK(trials < 20);
    CHECK(!judge.may_try(now, 1.2e6));
    CHECK(judge.may_try(now, 3e6));
    judge.fail(now, 3);
    CHECK(judge.ceiling() == 2);
}

TEST_CASE("a split that pays ends when the rate changes for good, or half its shards are idle") {
    cp::detail::split_judge judge;
    const cp::time_point now{};
    judge.begin_trial(now, 1e6);
    CHECK(judge.keeps(now, 7e6, 8, 8));
    CHECK(judge.keeps(now, 1e6, 8, 8));
    CHECK(judge.keeps(now, 7e6, 8, 8));
    CHECK(judge.keeps(now, 20e6, 8, 8));
    CHECK(!judge.keeps(now, 20e6, 8, 8));
    judge.begin_trial(now, 1e6);
    CHECK(!judge.keeps(now, 2e6, 2.1, 8));
    CHECK(judge.ceiling() == 4);
    judge.begin_trial(now, 1e6);
    CHECK(!judge.keeps(now + 2s, 4e6, 4, 4));
}

}  // namespace test::placement
