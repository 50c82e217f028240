// The nodes of a tree's type, in the shape of a snapshot, for drawing it without running it.
#pragma once

#include <coppice/handle.hpp>
#include <coppice/node_info.hpp>

#include <algorithm>
#include <string>
#include <vector>

namespace coppice {

namespace detail {

inline void add_declared(std::vector<node_info>& nodes, std::vector<const outline*>& ancestors,
                         const outline& node, const std::string& path) {
    const bool is_template = !ancestors.empty() && ancestors.back()->rules.is_dynamic;
    node_info& info = nodes.emplace_back(describe(node.spec, node.rules, ancestors.size()));
    info.path = path;
    info.name = node.spec.name;
    if (is_template) info.name += "#*";
    if (node.spec.replicated) info.name += "[0.." + std::to_string(node.spec.replicas - 1) + "]";
    if (std::find(ancestors.begin(), ancestors.end(), &node) != ancestors.end()) return;
    ancestors.push_back(&node);
    for (const outline& child : node.children()) {
        add_declared(nodes, ancestors, child, (path.empty() ? "" : path + "/") += child.spec.name);
    }
    ancestors.pop_back();
}

}  // namespace detail

/// One node for each declaration, parents first. A type that contains itself is unfolded once.
template <supervisor_type Tree>
[[nodiscard]] std::vector<node_info> declared_nodes() {
    std::vector<node_info> nodes;
    std::vector<const detail::outline*> ancestors;
    detail::add_declared(nodes, ancestors, detail::outline_of<detail::root_of<Tree>>, "");
    return nodes;
}

}  // namespace coppice
