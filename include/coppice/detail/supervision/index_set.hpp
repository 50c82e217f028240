// A set of child positions that knows its first and last in a few steps, however many there are.
#pragma once

#include <coppice/detail/base/compiler.hpp>

#include <algorithm>
#include <array>
#include <bit>
#include <cstddef>
#include <cstdint>
#include <memory>

namespace coppice::detail {

/// Words of 64 positions, under a word for each 64 of those that says which are in use, and so on.
class bit_tree {
public:
    explicit bit_tree(std::size_t size) {
        if (size > bits) add_levels(size);
    }

    [[nodiscard]] bool empty() const noexcept { return top_ == 0; }

    [[nodiscard]] bool contains(std::size_t index) const noexcept {
        return ((below_ ? level(0)[index / bits] : top_) & bit(index)) != 0;
    }

    /// The first or the last.
    [[nodiscard, COPPICE_NOINLINE]] std::size_t end(bool last) const noexcept {
        const auto pick = [last](std::uint64_t word) {
            return static_cast<std::size_t>(last ? 63 - std::countl_zero(word)
                                                 : std::countr_zero(word));
        };
        std::size_t index = pick(top_);
        for (std::size_t at = depth_; at-- > 0;) {
            index = index * bits + pick(level(at)[index]);
        }
        return index;
    }

    [[COPPICE_NOINLINE]] void insert(std::size_t index) noexcept {
        for (std::size_t at = 0; at < depth_; ++at, index /= bits) {
            level(at)[index / bits] |= bit(index);
        }
        top_ |= bit(index);
    }

    [[COPPICE_NOINLINE]] void erase(std::size_t index) noexcept {
        for (std::size_t at = 0; at < depth_; ++at, index /= bits) {
            if ((level(at)[index / bits] &= ~bit(index)) != 0) return;
        }
        top_ &= ~bit(index);
    }

private:
    static constexpr std::size_t bits = 64;
    static constexpr std::size_t max_depth = 10;

    static std::uint64_t bit(std::size_t index) noexcept {
        return std::uint64_t{1} << index % bits;
    }
    [[nodiscard]] std::uint64_t* level(std::size_t at) const noexcept {
        return &below_[static_cast<std::size_t>(below_[at])];
    }

    [[COPPICE_NOINLINE]] void add_levels(std::size_t size) {
        std::array<std::size_t, max_depth + 1> begins{max_depth};
        for (; size > bits; ++depth_) {
            size = (size + bits - 1) / bits;
            begins[depth_ + 1] = begins[depth_] + size;
        }
        below_ = std::make_unique<std::uint64_t[]>(begins[depth_]);
        std::copy_n(begins.begin(), depth_, below_.get());
    }

    std::uint64_t top_ = 0;
    std::size_t depth_ = 0;
    std::unique_ptr<std::uint64_t[]>
        below_;  // Where each level begins, and then the levels, widest first.
};

/// It mostly holds one position, which is kept apart from the rest.
class index_set {
public:
    explicit index_set(std::size_t size) : rest_(size) {}

    [[nodiscard]] bool empty() const noexcept { return one_ == none && rest_.empty(); }

    [[nodiscard]] bool contains(std::size_t index) const noexcept {
        return one_ == index || (!rest_.empty() && rest_.contains(index));
    }

    [[nodiscard]] std::size_t first() const noexcept {
        return rest_.empty() ? one_ : std::min(one_, rest_.end(false));
    }

    [[nodiscard]] std::size_t last() const noexcept {
        return rest_.empty() ? one_ : std::max(one_ == none ? 0 : one_, rest_.end(true));
    }

    void insert(std::size_t index) noexcept {
        if (empty()) {
            one_ = index;
        } else if (one_ != index) {
            rest_.insert(index);
        }
    }

    void erase(std::size_t index) noexcept {
        if (one_ == index) {
            one_ = none;
        } else if (!rest_.empty()) {
            rest_.erase(index);
        }
    }

private:
    static constexpr std::size_t none = SIZE_MAX;

    std::size_t one_ = none;
    bit_tree rest_;
};

}  // namespace coppice::detail
