// What a drain waits for, and what it knows to have been lost.
#pragma once

#include <coppice/detail/base/lock.hpp>
#include <coppice/error.hpp>
#include <coppice/time.hpp>

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <utility>

namespace coppice::detail {

/// What something that an actor does or waits for means to a drain. Each begins with the effort of
/// the handler that begins it, which is that handler's *lineage*.
enum class effort : std::uint8_t {
    none,    ///< It is housekeeping: it descends only from a start or a periodic tick.
    errand,  ///< Housekeeping is in the middle of it. A drain waits, but lets no more begin.
    work,    ///< A message has led to it. Housekeeping goes on meanwhile, as it may be needed.
    echo,    ///< It is work that housekeeping has made during the drain.
};
inline constexpr std::size_t efforts = 4;

/// How a sealed node stands, as a set of these bits. Every supervisor above it counts each.
enum standing : std::uint8_t { busy = 1, working = 2, echoing = 4 };

constexpr std::uint8_t standing_with(effort most) noexcept {
    return static_cast<std::uint8_t>((1U << static_cast<unsigned>(most)) - 1);
}

/// How many nodes below one supervisor, at any depth, have each bit of a standing. A send counts
/// its receiver at every level before the sender can go idle, so no count is 0 too early.
class standing_counts {
public:
    [[nodiscard]] bool has_any(standing wanted) const noexcept {
        return wanted == echoing ? echoing_ > 0
                                 : (busy_and_working_ & spread(wanted) * UINT32_MAX) != 0;
    }

    void add(unsigned bits) noexcept {
        if (const std::uint64_t by = spread(bits); by != 0) busy_and_working_ += by;
        if ((bits & echoing) != 0) ++echoing_;
    }
    void remove(unsigned bits) noexcept {
        if (const std::uint64_t by = spread(bits); by != 0) busy_and_working_ -= by;
        if ((bits & echoing) != 0) --echoing_;
    }

private:
    static std::uint64_t spread(unsigned bits) noexcept {
        return (bits & busy) | std::uint64_t{bits & working} << 31U;
    }

    // Sequentially consistent: a drain reads them with no lock. The first two mostly change
    // together, and so share a word.
    std::atomic<std::uint64_t> busy_and_working_{0};
    std::atomic<std::uint32_t> echoing_{0};
};

struct drain_limits {
    time_point work = end_of_time;  ///< It waits for no work past this.

    /// Nor past this, which is never later, for a stop hook or for a timer that carries no data.
    time_point rest = end_of_time;
};

/// The mail that an actor had when a drain with no limit began. Work that outlasts that mail for
/// long may never end, and only a limit tells the two apart.
class drain_backlog {
public:
    drain_backlog(std::int64_t taken, std::int64_t depth, time_point now) noexcept
        : last_letter_(taken + depth), taken_(taken), least_depth_(depth), got_on_at_(now) {}

    /// Whether it is long since the actor took a letter of that mail. Later letters may pass
    /// deferred ones, so a depth that is lower than ever counts too.
    [[nodiscard]] bool is_stale(std::int64_t taken, std::int64_t depth, time_point now) noexcept {
        if (taken_ < last_letter_ && std::exchange(taken_, taken) != taken) got_on_at_ = now;
        if (depth < least_depth_) {
            least_depth_ = depth;
            got_on_at_ = now;
        }
        return now - got_on_at_ >= std::chrono::minutes{10};
    }

private:
    std::int64_t last_letter_;
    std::int64_t taken_;
    std::int64_t least_depth_;
    time_point got_on_at_;
};

/// The top of a drain has these, from its first drain for as long as it exists. So any node below
/// may use them with no lock but their own, which is taken after all others.
class drain_books {
public:
    /// Relaxed: it is set before the locks that seal the tree.
    [[nodiscard]] bool is_open() const noexcept { return is_open_.load(std::memory_order_relaxed); }
    [[nodiscard]] drain_limits limits() const noexcept {
        return {work_limit_.load(), rest_limit_.load()};
    }

    // The lock of the top is held for the next two.

    /// If they are open, this only brings the limits forward. Returns whether they were closed.
    bool open(drain_limits until) noexcept;

    /// Returns `undelivered` if anything was lost and there is no other `failure`. `why` gets the
    /// losses.
    [[nodiscard]] errc close(errc failure, std::string& why) noexcept;

    /// Stop hooks have only their own deadlines from now on.
    void withdraw_time() noexcept { rest_limit_ = time_point::min(); }

    /// It keeps the words for the first few, and counts the rest.
    void note_loss(std::string_view what) noexcept;

    std::optional<drain_backlog> backlog;  ///< The lock of the top guards it.

private:
    std::atomic<bool> is_open_{false};
    std::atomic<time_point> work_limit_{end_of_time};
    std::atomic<time_point> rest_limit_{end_of_time};

    lock guard_;
    std::string named_;
    std::uint32_t named_count_ = 0;
    std::uint64_t others_ = 0;
};

}  // namespace coppice::detail
