// A snapshot for programs: as JSON and in Prometheus's text format.
#pragma once

#include <coppice/detail/base/hide_macros.inc>

#include <coppice/inspect/figures.hpp>
#include <coppice/inspect/prometheus.hpp>
#include <coppice/inspect/quote.hpp>

#include <span>
#include <string>
#include <string_view>

namespace coppice {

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

}  // namespace coppice

#include <coppice/detail/base/restore_macros.inc>
