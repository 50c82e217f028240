// An actor's letters, and the counts that hold them to its limit.
#pragma once

#include <coppice/detail/base/attempt.hpp>
#include <coppice/detail/mailbox/letter_queue.hpp>

#include <atomic>
#include <cstdint>
#include <utility>

namespace coppice::detail {

/// The letters lie, from the oldest, in the *slot*, in the *batch* and in the *queue*. Senders add
/// to the queue, under the actor's lock, or put the one that wakes an idle actor in the slot. The
/// actor's turn takes the whole queue as its batch, and works through that with no lock. The
/// message that it is handling lies in the slot too.
///
/// While the actor is down or starting, the lock guards the batch as well. It is then the mail that
/// is to be thrown away, or that the new instance has sent itself.
///
/// Notices are letters too, but no count here includes them.
class mailbox {
public:
    explicit mailbox(std::int32_t limit) noexcept : room_(limit) {}

    // For a holder of the lock.

    [[nodiscard]] std::int64_t put() const noexcept { return put_; }
    [[nodiscard]] std::int64_t depth() const noexcept { return put_ - taken(); }

    /// It counts the messages that are still being moved in, too.
    [[nodiscard]] std::int64_t load() const noexcept { return depth() + reserved_; }

    /// Whether one more message needs no check. With no room, each send goes through `admission`.
    [[nodiscard]] bool has_room() const noexcept { return room_ > 0; }
    void check_each() noexcept { room_ = 0; }
    void set_room(std::int64_t room) noexcept {
        room_ = static_cast<std::int32_t>(room > 0 ? room : -1);
    }

    /// Whether the last check found nothing amiss but the limit.
    [[nodiscard]] bool is_only_full() const noexcept { return room_ < 0; }

    void reserve() noexcept { ++reserved_, use_room(); }
    void unreserve() noexcept { --reserved_; }
    void count_put(bool was_reserved) noexcept {
        ++put_;
        was_reserved ? unreserve() : use_room();
    }
    void count_withdrawn() noexcept { --put_; }

    /// Moves the slot's letter and the batch back to the queue, so that others may go ahead of
    /// them. Short of memory, the slot keeps its letter.
    [[COPPICE_NOINLINE]] void put_back(worker* me) noexcept {
        letter_queue first;
        if (has_first && attempt([&] { first.push(me, slot); })) has_first = false;
        batch.prepend(std::move(first));
        queue.prepend(std::move(batch));
    }

    // For the actor's turn, and for a holder of the lock while the actor is down.

    /// Relaxed: a sender that reads an old count only waits for room that is there, and the line is
    /// looked at again at the end of the turn and at the next review.
    [[nodiscard]] std::int64_t taken() const noexcept {
        return taken_.load(std::memory_order_relaxed);
    }
    void count_taken(std::int64_t count) noexcept {
        taken_.store(taken() + count, std::memory_order_relaxed);
    }

    /// Counts one, and returns `is_release_due`.
    [[nodiscard]] bool take_one() noexcept {
        const std::int64_t count = taken() + 1;
        taken_.store(count, std::memory_order_relaxed);
        return is_release_due(count);
    }

    /// Whether so many are taken that someone in line may be due its release. The count that it
    /// compares with wraps around, and is relaxed like `taken`.
    [[nodiscard]] bool is_release_due() const noexcept { return is_release_due(taken()); }
    [[nodiscard]] bool is_release_due(std::int64_t count) const noexcept {
        const std::uint32_t due = release_at_.load(std::memory_order_relaxed);
        return static_cast<std::int32_t>(static_cast<std::uint32_t>(count) - due) >= 0;
    }
    void release_at(std::int64_t count_of_taken) noexcept {
        release_at_.store(static_cast<std::uint32_t>(count_of_taken), std::memory_order_relaxed);
    }
    static constexpr std::int64_t far_off = std::int64_t{1} << 30U;

    // What senders write comes first, and what the turn writes for each message comes last.

    letter_queue queue;

private:
    void use_room() noexcept {
        if (has_room()) --room_;
    }

    std::int64_t put_ = 0;
    std::int32_t room_;
    std::int32_t reserved_ = 0;

public:
    letter slot;
    letter_queue batch;

private:
    std::atomic<std::int64_t> taken_{0};
    std::atomic<std::uint32_t> release_at_{far_off};

public:
    bool has_first = false;      ///< The slot's letter is yet to be handled.
    bool has_line = false;       ///< Someone may be waiting for room. The lock guards this.
    std::uint8_t disposals = 1;  ///< It changes whenever the mailbox is emptied, and is never 0.
};

}  // namespace coppice::detail
