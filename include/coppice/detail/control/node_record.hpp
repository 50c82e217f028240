// What a walk notes of one node under the lock, so that its text can be written outside it.
#pragma once

#include <coppice/detail/control/node.hpp>

#include <cstddef>
#include <cstdint>
#include <string>
#include <vector>

namespace coppice::detail {

/// It holds references, so it is destroyed outside the lock.
struct node_record {
    static constexpr std::size_t max_blockers = 64;

    /// Ignores null and repeats. Returns whether there is room for more.
    [[COPPICE_NOINLINE]] bool add_blocker(node* blocker) {
        bool is_repeat = false;
        for (const ref<node>& each : blockers) is_repeat |= each.get() == blocker;
        if (blocker != nullptr && !is_repeat) blockers.emplace_back() = blocker->revive();
        return blockers.size() < max_blockers;
    }

    ref<node> subject;
    std::size_t level = 0;
    node_status status;
    bool is_remembered = true;
    std::uint64_t restarts = 0;
    std::uint64_t restarts_left = 0;
    std::uint64_t mailbox_depth = 0;
    std::uint64_t handled = 0;
    std::uint64_t undelivered = 0;
    std::string reason;
    std::vector<ref<node>> blockers;
};

}  // namespace coppice::detail
