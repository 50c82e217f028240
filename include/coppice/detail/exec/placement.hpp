// Decides, from a sample of turns, on which shard each actor should live.
#pragma once

#include <coppice/detail/base/config.hpp>
#include <coppice/detail/shard/entrance.hpp>

#include <array>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>

namespace coppice::detail {

struct turn_sample {
    void* actor = nullptr;          ///< It is null if no turn was sampled.
    const void* partner = nullptr;  ///< The last actor that it sent to or asked, if any.
    float cost = 0;                 ///< In ns.
    std::uint32_t sent = 0;
    bool is_wide = false;   ///< It would hold up every shard.
    std::uint8_t home = 0;  ///< Its bucket, and afterwards the shard where it should be.
    bool moves = false;     ///< Afterwards: that is not where it is.
};

/// Actors that talk mostly to one partner form clusters, which stay whole unless they outweigh a
/// shard's share. Each cluster stays where it is, unless a move evens out the load. So a steady
/// load causes no moves, and the time taken is linear in the sample.
class placement {
public:
    /// With `afresh` it takes no notice of where they are.
    placement(std::span<turn_sample> samples, std::size_t shards, bool afresh = false);

    /// How many times as fast as one shard it expects these to be, if a message that crosses costs
    /// `per_crossing` ns, and all of them are held up for the share `serial` of the sampled time.
    [[nodiscard]] float gain(float per_crossing, float serial) const noexcept;

private:
    struct actor {
        const void* key = nullptr;
        const void* partner = nullptr;  // It is the winner of a majority vote.
        std::uint32_t lead = 0;
        std::uint32_t turns = 0;
        float own_weight = 0;
        std::uint8_t home = 0;

        // These two count only for the head of a cluster.
        std::uint8_t target = 0;
        float weight = 0;
        actor* head = nullptr;
    };

    [[nodiscard]] actor& slot_of(const void* key) const noexcept;
    static actor& head_of(actor& member) noexcept;
    void count(const turn_sample& turn, bool afresh) noexcept;
    void cluster(float most) noexcept;
    [[nodiscard]] float heaviest_load() const noexcept;
    void even_out() noexcept;

    const std::size_t shards_;
    const std::size_t size_;
    const std::unique_ptr<actor[]> table_;
    std::array<float, max_shards> loads_{};
    float total_ = 0;
    float crossings_ = 0;
    float wide_ = 0;
};

}  // namespace coppice::detail
