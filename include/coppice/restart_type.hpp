// After which exits a child is restarted.
#pragma once

#include <coppice/detail/base/hide_macros.inc>

#include <cstdint>
#include <string_view>

namespace coppice {

enum class restart_type : std::uint8_t { permanent, transient, temporary };

constexpr std::string_view to_string(restart_type type) noexcept {
    return type == restart_type::permanent   ? "permanent"
           : type == restart_type::transient ? "transient"
                                             : "temporary";
}

}  // namespace coppice

#include <coppice/detail/base/restore_macros.inc>
