// The state of a tree at one moment.
#pragma once

#include <coppice/core/receiver.hpp>
#include <coppice/supervision/supervisor_cell.hpp>

#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace coppice {

enum class node_state : std::uint8_t {
    starting,
    running,
    stopping,
    restarting,  ///< Down, and due a start: its mailbox keeps what is sent to it.
    stopped,     ///< Down, and will not restart by itself.
    declared,    ///< Of a tree's type, not of a running tree.
};

constexpr std::string_view to_string(node_state state) noexcept {
    switch (state) {
        case node_state::starting:
            return "starting";
        case node_state::running:
            return "running";
        case node_state::stopping:
            return "stopping";
        case node_state::restarting:
            return "restarting";
        case node_state::stopped:
            return "stopped";
        case node_state::declared:
            break;
    }
    return "declared";
}

/// One actor or supervisor. The counts run across its restarts.
struct node_info {
    std::string path{};       ///< From its tree's root: "sessions/session#7/reader".
    std::string name{};       ///< The last part of the path.
    std::string_view type{};  ///< The actor's type, "supervisor" or "dynamic_supervisor".
    std::size_t level = 0;    ///< How far it is below the node that was asked.
    bool is_supervisor = false;
    restart_type restart{};
    bool is_significant = false;
    std::string_view strategy{};  ///< For a supervisor: its name, or "custom".
    std::uint64_t max_restarts = 0;
    duration period{};

    node_state state = node_state::declared;
    std::string reason{};             ///< For a supervisor that has ended or is ending: why.
    std::uint64_t restarts = 0;       ///< Those that it caused.
    std::uint64_t restarts_left = 0;  ///< For a supervisor: what its window allows now.
    std::uint64_t mailbox_depth = 0;
    std::uint64_t handled = 0;
    std::uint64_t undelivered = 0;
    std::vector<std::string> waits_for{};  ///< Paths, of this tree or another of its runtime.
};

namespace detail {

inline node_state state_of(const cell& node) noexcept {
    switch (node.state) {
        case phase::starting:
            return node_state::starting;
        case phase::running:
            return node_state::running;
        case phase::stopping:
            return node_state::stopping;
        case phase::down:
            break;
    }
    return node.open ? node_state::restarting : node_state::stopped;
}

/// What a declaration says, without path or name.
inline node_info describe(const child_spec& spec, const supervisor_spec& rules, std::size_t level) {
    node_info info{.type = spec.type,
                   .level = level,
                   .is_supervisor = spec.is_supervisor,
                   .restart = spec.restart,
                   .is_significant = spec.significant};
    if (spec.is_supervisor) {
        info.strategy = rules.strategy_name;
        info.max_restarts = rules.max_restarts;
        info.period = rules.period;
    }
    return info;
}

/// Under the lease.
inline node_info describe(const cell& node, std::size_t level) {
    const auto* const supervisor =
        node.spec.is_supervisor ? static_cast<const supervisor_cell*>(&node) : nullptr;
    node_info info =
        describe(node.spec, supervisor != nullptr ? supervisor->rules : supervisor_spec{}, level);
    append_path(info.path, node);
    append_name(info.name, node);
    info.state = state_of(node);
    info.restarts = node.restarts;
    if (supervisor != nullptr) {
        info.restarts_left = supervisor->restarts_left();
        if (!node.is_active()) info.reason = supervisor->reason.text;
    } else {
        const auto& actor = static_cast<const receiver&>(node);
        info.mailbox_depth = static_cast<std::uint64_t>(actor.box.depth());
        info.handled = actor.handled();
        info.undelivered = actor.undelivered;
    }
    struct collector final : wait_edges {
        explicit collector(std::vector<std::string>& into) noexcept : paths(into) {}
        void add(cell& to, operation* /*via*/) override {
            std::string path = path_of(to);
            if (paths.empty() || paths.back() != path) paths.push_back(std::move(path));
        }
        std::vector<std::string>& paths;
    } edges(info.waits_for);
    node.waits_for(edges);
    return info;
}

/// Under the lease: `top` and all below it, parents first.
inline std::vector<node_info> describe_subtree(cell& top) {
    std::vector<node_info> nodes;
    std::vector<const cell*> ancestors;
    for_subtree(top, [&](const cell& node) {
        while (!ancestors.empty() && ancestors.back() != node.parent) ancestors.pop_back();
        nodes.push_back(describe(node, ancestors.size()));
        ancestors.push_back(&node);
    });
    return nodes;
}

}  // namespace detail
}  // namespace coppice
