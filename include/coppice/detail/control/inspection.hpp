// Questions about a whole tree. Each walks it in slices, and holds up nobody for long.
#pragma once

#include <coppice/detail/control/node.hpp>
#include <coppice/detail/control/restart_rules.hpp>
#include <coppice/node_info.hpp>
#include <coppice/result.hpp>

#include <cstddef>
#include <string_view>
#include <vector>

namespace coppice::detail {

/// What a declaration says, without path or name.
node_info describe(const child_spec& spec, const supervisor_spec& rules, std::size_t level);

/// `top` and all below it, parents first.
std::vector<node_info> snapshot(node& top);

result<std::vector<node_info>> which_children(node& supervisor);
std::vector<ref<node>> children_of(node& supervisor);

/// Crashes the nodes under `top` that have this path and are up. Returns how many there were.
std::size_t crash_path(node& top, std::string_view path, std::string_view why);

}  // namespace coppice::detail
