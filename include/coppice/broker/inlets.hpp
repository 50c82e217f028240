// The links of a destination: who publishes to it, and when each is to be blocked.
#pragma once

#include <coppice/detail/base/hide_macros.inc>

#include <coppice/broker/link.hpp>

#include <cstddef>
#include <map>

namespace coppice::broker {

/// For each publisher, by how many of its publishes have no outcome yet.
struct soft_limit {
    std::size_t block_at = SIZE_MAX;
    std::size_t unblock_at = 0;
};

/// Those of RabbitMQ's queue types.
inline constexpr soft_limit quorum{33, 31};
inline constexpr soft_limit stream{256, 255};
inline constexpr soft_limit classic{};

/// The mover of this link has exited.
struct inlet_down {
    link_id link;
};

/// A member of an actor that accepts `open`, `publish` and `inlet_down`.
class inlets {
public:
    inlets() = default;
    explicit inlets(soft_limit limit) noexcept : limit_(limit) {}

    template <actor Destination>
    void add(open request, Destination* me, context& destination) {
        forget(request.replaces);
        const auto [found, is_new] =
            all_.try_emplace(request.link, inlet{std::move(request.from), {}});
        inlet& from = found->second;
        if (is_new) from.watch = destination.monitor(me, from.who, inlet_down{request.link});
        from.who.send(flow{request.link, all_blocked_ || from.blocked});
    }

    void forget(link_id link) {
        if (auto gone = all_.extract(link)) gone.mapped().watch.cancel();
    }

    /// Whether a publish on `link` is to be taken. If so, `answer` must follow.
    [[nodiscard]] bool admit(link_id link) {
        const auto found = all_.find(link);
        if (found == all_.end()) return link == no_link;
        inlet& from = found->second;
        if (++from.owed >= limit_.block_at) set_blocked(link, from, true);
        return true;
    }

    void answer(const outcome& result) {
        const auto found = all_.find(result.link);
        if (found == all_.end()) return;
        inlet& from = found->second;
        from.who.send(result);
        if (--from.owed <= limit_.unblock_at) set_blocked(result.link, from, false);
    }

    /// For a cause that is not any one publisher's. Sends nothing unless it is a change.
    void block_all(bool blocked) {
        if (std::exchange(all_blocked_, blocked) == blocked) return;
        for (const auto& [link, from] : all_) {
            if (!from.blocked) from.who.send(flow{link, blocked});
        }
    }

    /// Tells each publisher that is owed an outcome that it will come, so that none gives up.
    void reassure() const {
        for (const auto& [link, from] : all_) {
            if (from.owed > 0) from.who.send(flow{link, all_blocked_ || from.blocked});
        }
    }

private:
    struct inlet {
        publisher who;
        subscription watch;
        std::size_t owed = 0;
        bool blocked = false;
    };

    void set_blocked(link_id link, inlet& from, bool blocked) const {
        if (std::exchange(from.blocked, blocked) == blocked || all_blocked_) return;
        from.who.send(flow{link, blocked});
    }

    soft_limit limit_;
    bool all_blocked_ = false;
    std::map<link_id, inlet> all_;
};

}  // namespace coppice::broker

#include <coppice/detail/base/restore_macros.inc>
