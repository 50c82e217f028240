// A set of child positions that knows its first and last in a few steps, however many there are.
#pragma once

#include <algorithm>
#include <bit>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <vector>

namespace coppice::detail {

/// Words of 64 positions, under a word for each 64 of those that says which are in use, and so on.
class bit_tree {
public:
    explicit bit_tree(std::size_t size) {
        if (size > bits) below_ = std::make_unique<levels>();
        for (; size > bits; below_->emplace_back(size)) size = (size + bits - 1) / bits;
    }

    [[nodiscard]] bool empty() const noexcept { return top_ == 0; }

    [[nodiscard]] bool contains(std::size_t index) const noexcept {
        return ((below_ ? below_->front()[index / bits] : top_) & bit(index)) != 0;
    }

    /// The first or the last.
    [[nodiscard]] std::size_t end(bool last) const noexcept {
        const auto pick = [last](std::uint64_t word) {
            return static_cast<std::size_t>(last ? 63 - std::countl_zero(word)
                                                 : std::countr_zero(word));
        };
        std::size_t index = pick(top_);
        for (std::size_t level = depth(); level-- > 0;) {
            index = index * bits + pick((*below_)[level][index]);
        }
        return index;
    }

    void insert(std::size_t index) noexcept {
        for (std::size_t level = 0; level < depth(); ++level, index /= bits) {
            (*below_)[level][index / bits] |= bit(index);
        }
        top_ |= bit(index);
    }

    void erase(std::size_t index) noexcept {
        for (std::size_t level = 0; level < depth(); ++level, index /= bits) {
            if (((*below_)[level][index / bits] &= ~bit(index)) != 0) return;
        }
        top_ &= ~bit(index);
    }

private:
    using levels = std::vector<std::vector<std::uint64_t>>;
    static constexpr std::size_t bits = 64;

    static std::uint64_t bit(std::size_t index) noexcept {
        return std::uint64_t{1} << index % bits;
    }
    [[nodiscard]] std::size_t depth() const noexcept { return below_ ? below_->size() : 0; }

    std::uint64_t top_ = 0;
    std::unique_ptr<levels> below_;  // The widest first.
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
