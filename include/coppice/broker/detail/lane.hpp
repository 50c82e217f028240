// The letters that a dead-letter worker has for one destination: those queued, and those sent.
#pragma once

#include <coppice/broker/link.hpp>

#include <chrono>
#include <cstdint>
#include <deque>
#include <map>
#include <optional>
#include <string>
#include <utility>
#include <vector>

namespace coppice::broker::detail {

struct lane_entry {
    std::uint64_t sequence;
    std::string name;  ///< The target's. Several may share a destination.
    bool goes_alone = false;
    bool is_late = false;  ///< Its outcome came after the worker had given up waiting.
};

template <class Body>
class lane {
public:
    explicit lane(destination<Body> to) noexcept : where(std::move(to)) {}

    [[nodiscard]] std::uint64_t size() const noexcept { return queued_.size() + awaited_.size(); }
    [[nodiscard]] bool is_owed() const noexcept { return !awaited_.empty(); }

    void add(lane_entry letter) {
        has_suspects_ = letter.goes_alone || (has_suspects_ && size() > 0);
        queued_.push_back(std::move(letter));
    }

    /// Whether the next letter can be sent.
    [[nodiscard]] bool has_room(std::uint64_t window) const noexcept {
        if (queued_.empty() || awaited_.empty()) return !queued_.empty();
        return awaited_.size() < window && !queued_.front().goes_alone &&
               !awaited_.begin()->second.goes_alone;
    }

    lane_entry take_next() {
        lane_entry next = std::move(queued_.front());
        queued_.pop_front();
        return next;
    }

    void await(const lane_entry& sent) {
        late_.erase(sent.sequence);
        awaited_.emplace(sent.sequence, sent);
    }

    std::optional<lane_entry> take_answered(std::uint64_t sequence) {
        hear();
        if (auto found = awaited_.extract(sequence)) return std::move(found.mapped());
        if (auto found = late_.extract(sequence)) return std::move(found.mapped());
        return {};
    }

    std::deque<lane_entry> take_queued() { return std::exchange(queued_, {}); }

    std::vector<lane_entry> take_awaited() {
        std::vector<lane_entry> all;
        for (auto& [sequence, each] : std::exchange(awaited_, {})) all.push_back(std::move(each));
        return all;
    }

    /// The same, but a late confirm will still count.
    std::vector<lane_entry> give_up_waiting() {
        std::vector<lane_entry> all = take_awaited();
        for (const lane_entry& each : all)
            late_.emplace(each.sequence, each)->second.is_late = true;
        return all;
    }

    // Silence.

    void hear() noexcept {
        has_heard_ = true;
        silence_ = since_timeout_ = {};
    }

    /// Another `interval` has passed. Returns true once for each `timeout` of silence.
    [[nodiscard]] bool has_waited(duration interval, duration timeout) noexcept {
        if (size() == 0) hear();
        if (std::exchange(has_heard_, size() == 0)) return false;
        silence_ += interval;
        since_timeout_ += interval;
        if (since_timeout_ < timeout) return false;
        since_timeout_ = {};
        return true;
    }

    [[nodiscard]] bool is_slow() const noexcept {
        return silence_ > duration::zero() || has_suspects_;
    }
    [[nodiscard]] bool is_stalled() const noexcept { return silence_ >= std::chrono::seconds{10}; }

    const destination<Body> where;

private:
    std::deque<lane_entry> queued_;
    std::multimap<std::uint64_t, lane_entry> awaited_;
    std::multimap<std::uint64_t, lane_entry> late_;
    duration silence_{};
    duration since_timeout_{};
    bool has_heard_ = true;
    bool has_suspects_ = false;
};

}  // namespace coppice::broker::detail
