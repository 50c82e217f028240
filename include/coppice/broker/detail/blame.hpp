// Tells a poison message from a destination that fails on everything.
#pragma once

#include <coppice/broker/link.hpp>

#include <algorithm>
#include <chrono>
#include <cstdint>
#include <deque>

namespace coppice::broker::detail {

/// What is known against one message. A *failure* is the end of a link while it was in flight.
struct suspicion {
    /// Such a message is published alone, so that a further failure can be its own.
    [[nodiscard]] bool is_suspect() const noexcept { return failures >= 2; }

    std::uint64_t accepts_at_failure = 0;
    std::uint16_t failures = 0;
    bool is_proven = false;        ///< It has failed alone, and others were accepted before that.
    bool followed_accept = false;  ///< The destination was working just before its first failure.
};

class blame {
public:
    void note_accept() noexcept {
        ++accepts_;
        doubtful_ = 0;
    }
    void note_time_of_accept(time_point now) noexcept { accepted_at_ = now; }

    /// Records a failure, and returns whether it is the message's own. That takes a destination
    /// that has been seen to work, and no other message that it has failed on since.
    [[nodiscard]] bool note_failure(suspicion& it, bool was_alone, bool was_crash, time_point now) {
        const bool has_worked_since = it.failures > 0 && it.accepts_at_failure != accepts_;
        it.is_proven |= was_alone && has_worked_since;
        if (it.failures == 0)
            it.followed_accept =
                accepts_ > 0 && now - accepted_at_ <= std::chrono::milliseconds{10};
        if (!it.is_proven && (it.failures == 0 || has_worked_since)) ++doubtful_;
        if (it.failures < UINT16_MAX) ++it.failures;
        it.accepts_at_failure = accepts_;
        const bool has_evidence = it.is_proven || (was_crash && it.followed_accept);
        return was_alone && it.is_suspect() && has_evidence && doubtful_ <= 1;
    }

    /// A message goes back to its source. `id` is the source's, and may be 0.
    void remember(std::uint64_t id, const suspicion& it, time_point now) {
        constexpr std::size_t most = 4096;
        if (it.failures == 0) return;
        if (returned_.size() == most) returned_.pop_front();
        returned_.push_back({id, it, now});
    }

    [[nodiscard]] bool expects_returns() const noexcept { return !returned_.empty(); }

    /// What is known against a redelivered message. Those with no id come back promptly and in
    /// order, or else have been dead-lettered.
    [[nodiscard]] suspicion recognise(std::uint64_t id, time_point now) {
        while (!returned_.empty() && returned_.front().id == 0 &&
               now - returned_.front().when > std::chrono::minutes{1}) {
            returned_.pop_front();
        }
        const auto found = std::ranges::find(returned_, id, &entry::id);
        if (found == returned_.end()) return {};
        const suspicion known = found->known;
        returned_.erase(found);
        return known;
    }

private:
    struct entry {
        std::uint64_t id;
        suspicion known;
        time_point when;
    };

    std::uint64_t accepts_ = 0;
    std::uint64_t doubtful_ = 0;  // So many unproven messages have failed since the last accept.
    time_point accepted_at_{};
    std::deque<entry> returned_;
};

}  // namespace coppice::broker::detail
