// What the compiler proves about a tree. These speak of lifecycle, not of delay; "faults" are any
// crashes and failed restarts of actors.
#pragma once

#include <coppice/detail/base/hide_macros.inc>

#include <coppice/detail/typed/faults.hpp>
#include <coppice/detail/typed/route.hpp>

#include <array>
#include <cstddef>
#include <string_view>

namespace coppice {

namespace detail {

template <class Tree, fixed_string Path>
constexpr auto members_on() noexcept {
    constexpr const auto& found = route_to<Tree, Path>;
    static_assert(require<found.exists, rule::no_child_has_this_path<rule::named<Path>>>());
    std::array<faults::member, found.steps.size()> members{};
    const outline* at = &outline_of<root_of<Tree>>;
    for (std::size_t level = 0; level < members.size(); ++level) {
        members[level] = faults::member_at(*at, found.steps[level].declaration);
        at = members[level].node;
    }
    return members;
}

constexpr std::string_view first_names(std::string_view path, std::size_t count) noexcept {
    std::size_t size = 0;
    for (; count > 0; --count) size += first_name(path.substr(size)).size() + 1;
    return path.substr(0, size > 0 ? size - 1 : 0);
}

}  // namespace detail

/// The path of the smallest subtree that holds `Path` and all that faults at or below it can stop.
/// It is empty for the root.
template <supervisor_type Tree, fixed_string Path>
inline constexpr std::string_view blast_radius =
    detail::first_names(Path.view(), detail::faults::blast_depth(detail::members_on<Tree, Path>()));

/// Faults at or below `Path` stop nothing else: of a dynamic child or a replica, no other instance.
template <supervisor_type Tree, fixed_string Path>
inline constexpr bool isolated = blast_radius<Tree, Path>.size() == Path.view().size();

/// No faults can end this supervisor, by its intensity or by `auto_shutdown`.
template <supervisor_type Supervisor>
inline constexpr bool never_gives_up =
    !detail::faults::can_end(detail::outline_of<detail::root_of<Supervisor>>);

/// Faults anywhere in the tree can leave `Path` down for good while the root runs on.
template <supervisor_type Tree, fixed_string Path>
inline constexpr bool can_be_stranded =
    detail::faults::can_be_stranded(detail::members_on<Tree, Path>());

}  // namespace coppice

#include <coppice/detail/base/restore_macros.inc>
