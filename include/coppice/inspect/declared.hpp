// The nodes of a tree's type, in the shape of a snapshot, for drawing it without running it.
#pragma once

#include <coppice/detail/base/hide_macros.inc>

#include <coppice/declaration.hpp>
#include <coppice/node_info.hpp>

#include <algorithm>
#include <string>
#include <vector>

namespace coppice {

namespace detail {

inline void add_declared(std::vector<node_info>& nodes, std::vector<declaration>& ancestors,
                         const declaration& declared, const std::string& parent_path) {
    node_info& info = nodes.emplace_back(declared.info());
    const std::string path = parent_path.empty() ? info.name : parent_path + "/" + info.name;
    info.path = path;
    info.level = ancestors.size();
    if (!ancestors.empty() && ancestors.back().is_dynamic()) info.name += "#*";
    if (const auto count = declared.replicas())
        info.name += "[0.." + std::to_string(*count - 1) + "]";
    if (std::find(ancestors.begin(), ancestors.end(), declared) != ancestors.end()) return;
    ancestors.push_back(declared);
    for (const declaration& each : declared.children()) add_declared(nodes, ancestors, each, path);
    ancestors.pop_back();
}

}  // namespace detail

/// One node for each declaration, parents first. A type that contains itself is unfolded once.
template <supervisor_type Tree>
[[nodiscard]] std::vector<node_info> declared_nodes() {
    std::vector<node_info> nodes;
    std::vector<declaration> ancestors;
    detail::add_declared(nodes, ancestors, declaration::of<Tree>(), "");
    return nodes;
}

}  // namespace coppice

#include <coppice/detail/base/restore_macros.inc>
