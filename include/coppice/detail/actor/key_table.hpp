// Which child of a dynamic supervisor has which key.
#pragma once

#include <coppice/detail/actor/actor_cell.hpp>
#include <coppice/detail/actor/tree_builder.hpp>
#include <coppice/detail/supervision/restart_window.hpp>

#include <array>
#include <cstddef>
#include <cstdint>
#include <memory>

namespace coppice::detail {

/// It knows keys only by their hashes, as hashing and comparing them is users' code, which runs
/// under no lock. It is in parts, each with a lock that is taken before any node's. It lives as
/// long as its supervisor's node, and so outlives each child.
class key_table final : public counted {
public:
    /// One child's place in the table. That child owns it.
    class entry : public child_key, public thin_link<entry> {
    public:
        entry(key_table& in, std::size_t its_hash, actor_cell& its_child) noexcept
            : table_(in), hash_(its_hash), child_(its_child) {}

    private:
        friend key_table;

        COPPICE_INLINE void leave_table(worker* me) noexcept final;
        [[nodiscard]] COPPICE_INLINE restart_window* window() noexcept final;

        key_table& table_;
        const std::size_t hash_;
        actor_cell& child_;
        std::unique_ptr<restart_window> window_;  // It is made at the first restart.
    };

    /// A look through the children whose keys have one hash.
    struct search {
        std::size_t hash;
        std::size_t passed = 0;     ///< So many have had another key.
        std::uint32_t changes = 0;  ///< Their part of the table had had so many at the first.
    };

    static counted* make() { return new key_table; }
    static key_table& of(node& parent) noexcept;

    /// The next that is open, or null.
    [[nodiscard]] ref<actor_cell> find(worker* me, const node& parent, search& on) noexcept;

    /// Lists the child that `builder` has made, and starts it. The search `on` has found none. If
    /// the table has changed since, this returns `errc::running`, and the caller searches again.
    [[nodiscard]] errc add(tree_builder& builder, entry& made, const search& on,
                           bool refuses_if_full);

private:
    static constexpr std::size_t part_bits = 8;

    struct alignas(cache_line) part {
        [[nodiscard]] thin_list<entry>& bucket_of(std::size_t hash) noexcept;
        void grow();

        lock guard;
        std::uint32_t changes = 0;
        std::size_t size = 0;
        std::size_t bucket_count = 1;
        std::unique_ptr<thin_list<entry>[]> buckets;
        thin_list<entry> only_bucket;
    };

    [[nodiscard]] part& part_of(std::size_t hash) noexcept {
        return parts_[static_cast<std::size_t>(hash * random_step >> (64 - part_bits))];
    }

    std::array<part, std::size_t{1} << part_bits> parts_;
};

}  // namespace coppice::detail
