// The numbers of a node that the exports show.
#pragma once

#include <coppice/node_info.hpp>

#include <array>
#include <cstdint>
#include <string_view>

namespace coppice::detail {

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

}  // namespace coppice::detail
