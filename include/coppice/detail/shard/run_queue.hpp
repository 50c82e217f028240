// The jobs that are ready for a thread.
#pragma once

#include <coppice/detail/base/list.hpp>

#include <cstddef>
#include <cstdint>

namespace coppice::detail {

/// Something that waits for a thread: an actor, or the shard's upkeep.
struct job : link<job> {};

/// First in, first out, with a fast track for starts, stops and overfull mailboxes. The fast track
/// gives way at intervals, so a child that fails every start cannot starve the rest.
class run_queue {
public:
    [[nodiscard]] bool empty() const noexcept { return ordinary_.empty() && urgent_.empty(); }

    void push(job& ready) noexcept { ordinary_.push_back(ready); }

    /// `ready` may be queued already.
    void push_urgent(job& ready) noexcept {
        list<job>::remove(ready);
        urgent_.push_back(ready);
    }

    /// `ready` has just been popped, and is to come next.
    void put_back(job& ready) noexcept { urgent_.push_front(ready); }

    /// Takes all the jobs of `other`, in constant time.
    void take_over(run_queue& other) noexcept {
        ordinary_.splice_back(other.ordinary_);
        urgent_.splice_back(other.urgent_);
    }

    /// How many jobs wait on the ordinary track, up to `most`.
    [[nodiscard]] std::size_t length(std::size_t most) const noexcept {
        std::size_t count = 0;
        for (job* at = ordinary_.front(); at != nullptr && count < most; at = ordinary_.after(*at))
            ++count;
        return count;
    }

    /// The next job comes from the ordinary track, if that has one.
    void give_way() noexcept { urgent_turns_ = urgent_run - 1; }

    [[nodiscard]] const list<job>& urgent() const noexcept { return urgent_; }

    job* pop() noexcept {
        if (!urgent_.empty() && (++urgent_turns_ % urgent_run != 0 || ordinary_.empty())) {
            return urgent_.pop_front();
        }
        return ordinary_.pop_front();
    }

    /// One of the first few of either track, as `chance` picks.
    job* pop_any(std::uint64_t chance) noexcept {
        const bool is_urgent = ordinary_.empty() || (!urgent_.empty() && chance % 2 == 0);
        const list<job>& track = is_urgent ? urgent_ : ordinary_;
        std::uint64_t candidates = 0;
        for (job* at = track.front(); at != nullptr && candidates < reach; at = track.after(*at)) {
            ++candidates;
        }
        if (candidates == 0) return nullptr;
        job* picked = track.front();
        for (auto skip = chance / 2 % candidates; skip > 0; --skip) picked = track.after(*picked);
        list<job>::remove(*picked);
        return picked;
    }

private:
    static constexpr std::uint32_t urgent_run = 16;
    static constexpr std::uint64_t reach = 32;

    list<job> ordinary_;
    list<job> urgent_;
    std::uint32_t urgent_turns_ = 0;
};

}  // namespace coppice::detail
