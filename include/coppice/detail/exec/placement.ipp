// Clusters the sampled actors, and spreads the clusters.
#pragma once

#include <coppice/detail/exec/placement.hpp>

#include <algorithm>
#include <bit>
#include <utility>

namespace coppice::detail {

[[COPPICE_COLD]] COPPICE_INLINE placement::placement(std::span<turn_sample> samples,
                                                     std::size_t shards, bool afresh)
    : shards_(shards), size_(std::bit_ceil(2 * samples.size() + 1)), table_(new actor[size_]) {
    for (const turn_sample& each : samples) {
        if (each.actor != nullptr) count(each, afresh);
    }
    // Large clusters may not pack evenly.
    const float share = total_ / static_cast<float>(shards);
    for (const float most : {1.05F, 0.2F}) {
        cluster(most * share);
        even_out();
        if (heaviest_load() < 1.15F * share) break;
    }
    const float by_chance = 1 - 1 / static_cast<float>(shards);
    for (turn_sample& each : samples) {
        if (each.actor == nullptr) continue;
        const std::uint8_t home = head_of(slot_of(each.actor)).target;
        each.moves = std::exchange(each.home, home) % shards != home;
        actor& partner = slot_of(each.partner);
        const float crosses = partner.key == nullptr            ? by_chance
                              : head_of(partner).target != home ? 1
                                                                : 0;
        crossings_ += crosses * static_cast<float>(each.sent);
    }
}

COPPICE_INLINE float placement::heaviest_load() const noexcept {
    return *std::max_element(loads_.begin(), loads_.end());
}

COPPICE_INLINE float placement::gain(float per_crossing, float serial) const noexcept {
    return total_ / (heaviest_load() + crossings_ * per_crossing / static_cast<float>(shards_) +
                     serial * total_ + 2 * wide_);
}

[[COPPICE_NOINLINE]] COPPICE_INLINE placement::actor& placement::slot_of(
    const void* key) const noexcept {
    // The table is in order of address, more or less, so actors that move together are neighbours
    // in memory, and few cache lines are shared between shards.
    std::size_t at = reinterpret_cast<std::uintptr_t>(key) / 128;
    while (table_[at &= size_ - 1].key != nullptr && table_[at].key != key) ++at;
    return table_[at];
}

[[COPPICE_NOINLINE]] COPPICE_INLINE placement::actor& placement::head_of(actor& member) noexcept {
    actor* at = &member;
    while (at->head != at) at = at->head = at->head->head;
    return *at;
}

COPPICE_INLINE void placement::count(const turn_sample& turn, bool afresh) noexcept {
    actor& it = slot_of(turn.actor);
    it.key = turn.actor;
    it.home = static_cast<std::uint8_t>(afresh ? 0 : turn.home % shards_);
    it.own_weight += turn.cost;
    total_ += turn.cost;
    wide_ += turn.is_wide ? turn.cost : 0;
    ++it.turns;
    if (turn.partner == nullptr) return;
    if (it.lead == 0) it.partner = turn.partner;
    it.partner == turn.partner ? ++it.lead : --it.lead;
}

/// An asker takes two turns for each ask. A cluster is at home where its heavier part was.
COPPICE_INLINE void placement::cluster(float most) noexcept {
    for (actor& each : std::span(table_.get(), size_)) {
        if (each.key == nullptr) continue;
        each.head = &each;
        each.weight = each.own_weight;
        each.target = each.home;
    }
    for (actor& each : std::span(table_.get(), size_)) {
        if (each.lead < 2 || 5 * each.lead < 2 * each.turns) continue;
        actor& partner = slot_of(each.partner);
        if (partner.key == nullptr) continue;
        actor* heavier = &head_of(each);
        actor* lighter = &head_of(partner);
        if (heavier == lighter || heavier->weight + lighter->weight > most) continue;
        const bool is_tie =
            heavier->weight < 2 * lighter->weight && lighter->weight < 2 * heavier->weight;
        if (is_tie ? lighter < heavier : heavier->weight < lighter->weight)
            std::swap(heavier, lighter);
        lighter->head = heavier;
        heavier->weight += lighter->weight;
    }
}

/// A move must narrow a gap by more than the noise of a sample could have made it. One shard is
/// filled before the next, so that neighbours stay together.
COPPICE_INLINE void placement::even_out() noexcept {
    const std::span all(table_.get(), size_);
    loads_ = {};
    for (const actor& each : all) {
        if (each.head == &each) loads_[each.target] += each.weight;
    }
    const float share = total_ / static_cast<float>(shards_);
    float* light = nullptr;
    for (actor& each : all) {
        if (each.head != &each || loads_[each.target] <= share) continue;
        if (light == nullptr || *light + each.weight / 2 > share)
            light = std::min_element(loads_.data(), loads_.data() + shards_);
        if (loads_[each.target] - *light <= each.weight + 0.03F * share) continue;
        loads_[each.target] -= each.weight;
        *light += each.weight;
        each.target = static_cast<std::uint8_t>(light - loads_.data());
    }
}

}  // namespace coppice::detail
