// What a restart strategy of your own is given, and returns.
#pragma once

#include <coppice/detail/base/hide_macros.inc>

#include <cstddef>

namespace coppice {

/// The children at positions `first` up to, not including, `last`. Each replica has a position.
struct child_range {
    std::size_t first;
    std::size_t last;
};

/// Whom to restart when the child at position `failed`, of `count`, is due a restart.
using strategy_function = child_range (*)(std::size_t failed, std::size_t count);

}  // namespace coppice

#include <coppice/detail/base/restore_macros.inc>
