// What waits for a thread, and the queue in which it waits.
#pragma once

#include <coppice/detail/base/compiler.hpp>
#include <coppice/detail/base/list.hpp>

#include <atomic>
#include <cstdint>

namespace coppice::detail {

enum class job_kind : std::uint8_t {
    actor,       ///< It takes a turn.
    supervisor,  ///< It takes a step.
    operation,   ///< It calls back, or destroys something of a user's.
};

/// Starts and stops take the fast track.
enum class track : std::uint8_t { ordinary, fast };

/// It is in one queue at most, and belongs to whoever has that.
struct job {
    explicit job(job_kind its_kind) noexcept : kind(its_kind) {}

    job* behind = nullptr;
    const job_kind kind;
    track bound_for = track::ordinary;  ///< It counts only while a `todo` has the job.
};

/// First in, first out on each track. The fast track gives way at intervals, so a child that fails
/// every start cannot starve the rest.
class run_queue {
public:
    /// Relaxed: a thread that does not hold the queue's lock takes it as a hint.
    [[nodiscard]] std::uint32_t size() const noexcept {
        return size_.load(std::memory_order_relaxed);
    }
    [[nodiscard]] std::int32_t fast_size() const noexcept {
        return fast_size_.load(std::memory_order_relaxed);
    }
    [[nodiscard]] bool empty() const noexcept { return size() == 0; }

    void push(job& ready, track which) noexcept {
        (which == track::fast ? fast_ : ordinary_).push_back(ready);
        if (which == track::fast) count_fast(1);
        resize(size() + 1);
    }

    [[nodiscard]] track next_track() const noexcept {
        const bool is_fast = !fast_.empty() && (fast_in_a_row_ < 16 || ordinary_.empty());
        return is_fast ? track::fast : track::ordinary;
    }

    /// Null if it is empty.
    job* pop() noexcept {
        if (!fast_.empty()) [[unlikely]] {
            const bool is_fast = next_track() == track::fast;
            fast_in_a_row_ = is_fast ? fast_in_a_row_ + 1 : 0;
            if (is_fast) return resize(size() - 1), count_fast(-1), fast_.pop_front();
        }
        if (ordinary_.empty()) return nullptr;
        resize(size() - 1);
        return ordinary_.pop_front();
    }

    /// One of the first few of either track, as `chance` picks. Null if it is empty.
    job* pop_any(std::uint64_t chance) noexcept {
        constexpr std::uint64_t reach = 32;
        const bool is_fast = ordinary_.empty() || (!fast_.empty() && chance % 2 == 0);
        chain<job>& from = is_fast ? fast_ : ordinary_;
        std::uint64_t candidates = 0;
        for (job* at = from.front(); at != nullptr && candidates < reach; at = at->behind)
            ++candidates;
        if (candidates == 0) return nullptr;
        chain<job> passed_over;
        for (auto left = chance / 2 % candidates; left > 0; --left)
            passed_over.push_back(*from.pop_front());
        job* const picked = from.pop_front();
        from.prepend(passed_over);
        if (is_fast) count_fast(-1);
        resize(size() - 1);
        return picked;
    }

    /// Moves `wanted` to the fast track, if it is among the first `reach` of the other. Returns
    /// whether it was. It may be gone, so only its address is used.
    [[COPPICE_NOINLINE]] bool promote(const job* wanted,
                                      std::uint32_t reach = UINT32_MAX) noexcept {
        chain<job> ahead;
        for (; reach > 0 && !ordinary_.empty() && ordinary_.front() != wanted; --reach)
            ahead.push_back(*ordinary_.pop_front());
        const bool is_found = ordinary_.front() == wanted;
        if (is_found) fast_.push_back(*ordinary_.pop_front()), count_fast(1);
        ordinary_.prepend(ahead);
        return is_found;
    }

    /// Moves its first `count` jobs to the end of `other`. Moving all of them takes constant time.
    [[COPPICE_NOINLINE]] void move_to(run_queue& other, std::uint32_t count) noexcept {
        if (count < size()) {
            for (; count > 0; --count) {
                const track which = next_track();
                other.push(*pop(), which);
            }
            return;
        }
        other.ordinary_.append(ordinary_.take_all());
        other.fast_.append(fast_.take_all());
        other.count_fast(fast_size());
        count_fast(-fast_size());
        other.resize(other.size() + size());
        resize(0);
    }

    /// Moves all its jobs to the front of `other`, in constant time.
    void move_ahead_of(run_queue& other) noexcept {
        other.move_to(*this, other.size());
        move_to(other, size());
    }

private:
    void resize(std::uint32_t to) noexcept { size_.store(to, std::memory_order_relaxed); }
    void count_fast(std::int32_t change) noexcept {
        fast_size_.store(fast_size() + change, std::memory_order_relaxed);
    }

    chain<job> ordinary_;
    chain<job> fast_;
    std::atomic<std::uint32_t> size_{0};
    std::atomic<std::int32_t> fast_size_{0};
    std::uint32_t fast_in_a_row_ = 0;
};

}  // namespace coppice::detail
