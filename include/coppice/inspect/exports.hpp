// A snapshot for programs: as JSON and in Prometheus's text format.
#pragma once

#include <coppice/detail/base/hide_macros.inc>

#include <coppice/inspect/quote.hpp>
#include <coppice/node_info.hpp>

#include <array>
#include <span>
#include <string>
#include <string_view>

namespace coppice {

namespace detail {

struct figure {
    std::string_view name;
    std::uint64_t node_info::* field;
    bool is_counter;
    bool of_supervisors;
    bool of_actors;
    std::string_view help;

    [[nodiscard]] constexpr bool applies_to(const node_info& node) const noexcept {
        return node.is_supervisor ? of_supervisors : of_actors;
    }
};

inline constexpr std::array<figure, 5> figures{{
    {"restarts", &node_info::restarts, true, true, true, "Restarts that the node has caused."},
    {"restarts_left", &node_info::restarts_left, false, true, false, "What the window allows now."},
    {"mailbox_depth", &node_info::mailbox_depth, false, false, true, "Messages waiting."},
    {"handled", &node_info::handled, true, false, true, "Messages handled."},
    {"undelivered", &node_info::undelivered, true, false, true,
     "Messages accepted and never handled."},
}};

}  // namespace detail

/// An array with one object for each node, parents first.
[[nodiscard]] inline std::string to_json(std::span<const node_info> nodes) {
    using detail::in_quotes;
    std::string text = "[";
    for (const node_info& node : nodes) {
        text += &node == nodes.data() ? "\n" : ",\n";
        text += "  {\"path\": " + in_quotes(node.path) +
                ", \"level\": " + std::to_string(node.level) +
                ", \"type\": " + in_quotes(node.type) +
                ", \"state\": " + in_quotes(to_string(node.state));
        if (node.is_supervisor) text += ", \"reason\": " + in_quotes(node.reason);
        for (const detail::figure& each : detail::figures) {
            if (!each.applies_to(node)) continue;
            text += ", " + in_quotes(each.name) + ": " + std::to_string(node.*each.field);
        }
        text += ", \"waits_for\": [";
        for (const std::string& other : node.waits_for) {
            text += (&other == &node.waits_for.front() ? "" : ", ") + in_quotes(other);
        }
        text += "]}";
    }
    return text + "\n]\n";
}

/// Each series has the labels `tree` and `path`. Each dynamic child is a series of its own, so
/// leave out those that come and go.
[[nodiscard]] inline std::string to_prometheus(std::span<const node_info> nodes,
                                               std::string_view tree = "main") {
    using detail::in_quotes;
    std::string text;
    std::string metric;
    const auto declare = [&](std::string_view name, bool is_counter, std::string_view help) {
        metric = "coppice_" + std::string(name) + (is_counter ? "_total" : "");
        text += "# HELP " + metric + " " + std::string(help) + "\n# TYPE " + metric +
                (is_counter ? " counter\n" : " gauge\n");
    };
    const auto sample = [&](const node_info& node, const std::string& labels, std::uint64_t value) {
        text += metric + "{tree=" + in_quotes(tree) + ",path=" + in_quotes(node.path) + labels +
                "} " + std::to_string(value) + "\n";
    };

    declare("state", false, "1, with the node's state and type as labels.");
    for (const node_info& node : nodes) {
        sample(node, ",state=" + in_quotes(to_string(node.state)) + ",type=" + in_quotes(node.type),
               1);
    }
    for (const detail::figure& each : detail::figures) {
        declare(each.name, each.is_counter, each.help);
        for (const node_info& node : nodes) {
            if (each.applies_to(node)) sample(node, {}, node.*each.field);
        }
    }
    declare("waits_for", false, "1, with the path that the node waits for as a label.");
    for (const node_info& node : nodes) {
        for (const std::string& other : node.waits_for)
            sample(node, ",other=" + in_quotes(other), 1);
    }
    return text;
}

}  // namespace coppice

#include <coppice/detail/base/restore_macros.inc>
