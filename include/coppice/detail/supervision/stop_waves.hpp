// How many children of a dynamic supervisor a drain stops at once.
//
// Their stop hooks may all save to one store, whose queue would outlast their asks if they came
// together. Or each may just take its time, and then many should overlap. So the waves grow for as
// long as that makes them take no longer, and otherwise stay at about a second's worth.
#pragma once

#include <coppice/time.hpp>

#include <cstddef>
#include <cstdint>

namespace coppice::detail {

class stop_waves {
public:
    /// The first sweep only counts the children, and the second stops them.
    bool has_counted = false;

    [[nodiscard]] bool has_place() const noexcept { return places_ > 0; }
    [[nodiscard]] bool has_ended() const noexcept { return stopping_ == 0; }

    /// If no child ends by then, the next wave goes ahead of those that are left.
    [[nodiscard]] time_point stalls_at(time_point limit) const noexcept {
        const duration half = limit > last_news_ ? (limit - last_news_) / 2 : duration{};
        return later(last_news_, half < longest_stall ? half : longest_stall);
    }

    /// Returns the number of the wave, which is never 0.
    [[nodiscard]] std::uint8_t add_child() noexcept {
        --places_;
        ++stopping_;
        return number_;
    }

    void child_ended(std::uint8_t its_wave, time_point now) noexcept {
        if (its_wave != number_ || stopping_ == 0) return;
        --stopping_;
        last_news_ = now;
    }

    /// So many `children` are left. Whatever the store can take, the last wave is to end by
    /// `limit`.
    void begin_next(time_point now, std::size_t children, time_point limit) noexcept {
        const duration took = now - began_;
        std::size_t size = number_ == 0 ? first_size : size_after(took);
        if (number_ != 0 && limit != end_of_time && took > duration::zero()) {
            const duration::rep waves = now < limit ? (limit - now) / took : 0;
            const std::size_t needed =
                waves > 1
                    ? static_cast<std::size_t>(static_cast<duration::rep>(children) / waves) + 1
                    : children;
            if (needed > size) size = needed;
        }
        has_grown_ = number_ != 0 && size > size_;
        took_before_ = took;
        places_ = size_ = size < children ? size : children;
        stopping_ = 0;
        began_ = last_news_ = now;
        number_ = static_cast<std::uint8_t>(number_ % 255 + 1);
    }

private:
    static constexpr std::size_t first_size = 8;
    static constexpr std::size_t most_if_quick = 1024;  // That is what a mailbox holds by default.
    static constexpr duration quick = std::chrono::milliseconds{100};
    static constexpr duration slow = std::chrono::seconds{1};
    static constexpr duration longest_stall = std::chrono::seconds{5};

    [[nodiscard]] std::size_t size_after(duration took) const noexcept {
        if (took <= quick) return 4 * size_ < most_if_quick ? 4 * size_ : most_if_quick;
        if (has_grown_ && took <= took_before_ + took_before_ / 4) return 4 * size_;
        return has_grown_ && took > slow ? (size_ + 1) / 2 : size_ + (size_ + 1) / 2;
    }

    std::size_t size_ = 0;
    std::size_t places_ = 0;
    std::size_t stopping_ = 0;
    time_point began_{};
    time_point last_news_{};
    duration took_before_{};
    std::uint8_t number_ = 0;
    bool has_grown_ = false;
};

}  // namespace coppice::detail
