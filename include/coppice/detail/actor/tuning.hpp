// A copy of a tree's outline with some numbers overridden. Only the levels on their paths are
// copied.
#pragma once

#include <coppice/detail/actor/outline.hpp>
#include <coppice/detail/base/counted.hpp>

#include <vector>

namespace coppice::detail {

/// The outlines of one supervisor's children. Each node of that supervisor has a reference to it.
struct tuned_level final : counted {
    std::vector<outline> children;
    std::vector<ref<tuned_level>> below;
    outline root;  ///< The top level has the root's own outline too.
};

}  // namespace coppice::detail
