// Whether a drain waits for a timer, a pipe or a task.
#pragma once

#include <coppice/detail/base/hide_macros.inc>

#include <cstdint>

namespace coppice {

enum class purpose : std::uint8_t {
    inherited,     ///< It is work if a message led to it, or if it is a timer that carries data.
    work,          ///< A drain waits for it, and fails if it is cut short.
    housekeeping,  ///< A drain does neither, for it or for what descends only from it.
};

}  // namespace coppice

#include <coppice/detail/base/restore_macros.inc>
