// How many messages a shovel may have in flight at a destination that is full at times.
#pragma once

#include <algorithm>
#include <cstdint>

namespace coppice::broker::detail {

/// When a destination fills and then gets room, a later message in flight may pass an earlier one.
/// So no message is further out of order than the number in flight, and after a refusal that
/// number begins at 1 and grows slowly.
class pace {
public:
    explicit pace(std::uint64_t most) noexcept : most_(most), accepts_(slowness * most) {}

    /// It is 0 from a halt until the next round.
    [[nodiscard]] std::uint64_t allowance() const noexcept {
        if (is_halted_) return 0;
        return std::min({most_, 1 + accepts_, quick_start + accepts_ / slowness});
    }
    [[nodiscard]] bool is_halted() const noexcept { return is_halted_; }

    void note_accept() noexcept { ++accepts_; }
    void halt() noexcept {
        is_halted_ = true;
        accepts_ = 0;
    }
    void resume() noexcept { is_halted_ = false; }

private:
    static constexpr std::uint64_t quick_start = 8;
    static constexpr std::uint64_t slowness = 16;

    std::uint64_t most_;
    std::uint64_t accepts_;  // Since the last halt.
    bool is_halted_ = false;
};

}  // namespace coppice::broker::detail
