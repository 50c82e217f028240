// What a shovel keeps across its restarts, and what it shows of itself.
#pragma once

#include <coppice/detail/base/hide_macros.inc>

#include <coppice/broker/detail/ack_history.hpp>
#include <coppice/broker/detail/blame.hpp>

#include <algorithm>
#include <array>
#include <atomic>
#include <cstdint>
#include <mutex>
#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <utility>

namespace coppice::broker {

enum class shovel_state : std::uint8_t {
    starting,  ///< It has no link, or its ends have yet to answer.
    running,
    blocked,
    done,
};

constexpr std::string_view to_string(shovel_state state) noexcept {
    constexpr std::array<std::string_view, 4> names{"starting", "running", "blocked", "done"};
    return names[static_cast<std::size_t>(state)];
}

struct shovel_status {
    shovel_state state = shovel_state::starting;
    bool destination_blocked = false;
    bool backing_off = false;  ///< The destination's last answer was a refusal, and a retry is due.
    std::set<std::string> alarms{};
    std::string stuck{};  ///< Why messages have been unable to move for 10 s; otherwise empty.

    std::uint64_t links = 0;      ///< To the destination.
    std::uint64_t published = 0;  ///< Repeats included.
    std::uint64_t accepted = 0;
    std::uint64_t refused = 0;    ///< Rejected, or unroutable.
    std::uint64_t let_go = 0;     ///< By the source: what `delete_after` counts.
    std::uint64_t in_flight = 0;  ///< Published on the present link, with no outcome yet.
    std::uint64_t held = 0;       ///< On loan, and waiting to be published or retried.
    std::optional<std::uint64_t> remaining{};
    std::uint64_t parked = 0;  ///< They cannot be moved, and the source keeps them aside.
};

/// Give each shovel its own. `status()` is for any thread, also while the shovel is down or done;
/// the rest is the shovel's.
class shovel_memory {
public:
    explicit shovel_memory(std::set<std::string> alarms = {}) { shown_.alarms = std::move(alarms); }

    [[nodiscard]] shovel_status status() const {
        const std::lock_guard lock(mutex_);
        shovel_status now = shown_;
        now.links = links;
        now.published = published;
        now.accepted = accepted;
        now.refused = refused;
        now.let_go = let_go;
        now.in_flight = in_flight;
        now.held = held;
        now.parked = parked;
        if (now.remaining) *now.remaining -= std::min(*now.remaining, now.let_go);
        return now;
    }

    /// One writer, and readers that only report, so every access is relaxed.
    class counter {
    public:
        void set(std::uint64_t count) noexcept { count_.store(count, std::memory_order_relaxed); }
        void operator++() noexcept { set(*this + 1); }
        operator std::uint64_t() const noexcept { return count_.load(std::memory_order_relaxed); }

    private:
        std::atomic<std::uint64_t> count_{0};
    };

    /// The flags, with `remaining` as it was at the outset. The shovel, as the only writer, needs
    /// no lock.
    [[nodiscard]] const shovel_status& flags() const noexcept { return shown_; }

    template <class Change>
    void change(Change apply) {
        const std::lock_guard lock(mutex_);
        apply(shown_);
    }

    counter links, published, accepted, refused, let_go, in_flight, held, parked;
    detail::blame judge;
    detail::ack_history acks;
    std::uint64_t horizon = unlimited;  ///< For `queue_length`: the first id that came too late.

private:
    mutable std::mutex mutex_;
    shovel_status shown_;
};

}  // namespace coppice::broker

#include <coppice/detail/base/restore_macros.inc>
