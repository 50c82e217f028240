// A set of child positions that knows its first and last in a few steps, however many there are.
#pragma once

#include <bit>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <vector>

namespace coppice::detail {

/// Up to 64 positions are one word. More are words of 64, and a smaller set of the words in use.
class index_set {
public:
    explicit index_set(std::size_t size) {
        if (size <= bits) return;
        const std::size_t words = (size + bits - 1) / bits;
        large_ = std::make_unique<level>(words);
    }

    [[nodiscard]] bool empty() const noexcept;
    [[nodiscard]] bool contains(std::size_t index) const noexcept;
    [[nodiscard]] std::size_t first() const noexcept;
    [[nodiscard]] std::size_t last() const noexcept;
    void insert(std::size_t index) noexcept;
    void erase(std::size_t index) noexcept;

private:
    static constexpr std::size_t bits = 64;
    struct level;

    static std::uint64_t bit(std::size_t index) noexcept {
        return std::uint64_t{1} << index % bits;
    }
    [[nodiscard]] std::uint64_t word(std::size_t number) const noexcept;

    std::uint64_t small_ = 0;
    std::unique_ptr<level> large_;
};

struct index_set::level {
    explicit level(std::size_t count) : words(count), in_use(count) {}
    std::vector<std::uint64_t> words;
    index_set in_use;
};

inline std::uint64_t index_set::word(std::size_t number) const noexcept {
    return large_ ? large_->words[number] : small_;
}

inline bool index_set::empty() const noexcept {
    return large_ ? large_->in_use.empty() : small_ == 0;
}

inline bool index_set::contains(std::size_t index) const noexcept {
    return (word(index / bits) & bit(index)) != 0;
}

inline std::size_t index_set::first() const noexcept {
    const std::size_t number = large_ ? large_->in_use.first() : 0;
    return number * bits + static_cast<std::size_t>(std::countr_zero(word(number)));
}

inline std::size_t index_set::last() const noexcept {
    const std::size_t number = large_ ? large_->in_use.last() : 0;
    return number * bits + bits - 1 - static_cast<std::size_t>(std::countl_zero(word(number)));
}

inline void index_set::insert(std::size_t index) noexcept {
    if (large_ && word(index / bits) == 0) large_->in_use.insert(index / bits);
    (large_ ? large_->words[index / bits] : small_) |= bit(index);
}

inline void index_set::erase(std::size_t index) noexcept {
    if (large_ && word(index / bits) == bit(index)) large_->in_use.erase(index / bits);
    (large_ ? large_->words[index / bits] : small_) &= ~bit(index);
}

}  // namespace coppice::detail
