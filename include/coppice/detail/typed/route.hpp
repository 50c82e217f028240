// Paths such as "sessions/session/reader": resolved at compile time, followed at run time.
#pragma once

#include <coppice/address.hpp>
#include <coppice/detail/actor/tree_builder.hpp>
#include <coppice/detail/typed/outline.hpp>

#include <array>
#include <cstddef>
#include <span>
#include <string_view>

namespace coppice {

template <class Supervisor>
class handle;

namespace detail {

template <std::size_t Depth>
struct route {
    std::array<route_step, Depth> steps{};
    bool exists = true;
    bool is_dynamic = false;  ///< It passes through a dynamic supervisor.
};

constexpr std::size_t depth_of(std::string_view path) noexcept {
    return path.empty() ? 0
                        : 1 + static_cast<std::size_t>(std::count(path.begin(), path.end(), '/'));
}

/// Not by `string_view::find`, which GCC cannot evaluate on a template argument under UBSan.
constexpr std::string_view first_name(std::string_view path) noexcept {
    std::size_t size = 0;
    while (size < path.size() && path[size] != '/') ++size;
    return path.substr(0, size);
}

template <std::size_t Depth>
constexpr route<Depth> find_route(const outline* at, std::string_view path) noexcept {
    route<Depth> found;
    for (route_step& next : found.steps) {
        const std::string_view name = first_name(path);
        path.remove_prefix(std::min(path.size(), name.size() + 1));
        const std::span<const outline> declared = at->children();
        std::size_t index = 0;
        while (index < declared.size() && declared[index].spec.name != name) ++index;
        if (index == declared.size()) return {.exists = false};
        found.is_dynamic |= at->rules.is_dynamic;
        at = &declared[index];
        next = {index, positions_before(declared, index), at->spec.replicas, at->spec.replicated};
    }
    return found;
}

/// `Path` below a node of the type `Top`.
template <class Top, fixed_string Path>
inline constexpr auto route_to =
    find_route<depth_of(Path.view())>(&outline_of<root_of<Top>>, Path.view());

/// Breaks a rule unless `Path` leads to nodes that exist as long as `Top`'s does.
template <class Top, fixed_string Path>
constexpr bool check_static_path() noexcept {
    using label = rule::named<Path>;
    return require<route_to<Top, Path>.exists, rule::no_child_has_this_path<label>>() &&
           require<!route_to<Top, Path>.is_dynamic,
                   rule::a_dynamic_child_is_reached_through_start_child_not_by_path<label>>();
}

template <class At, auto Route, std::size_t Depth = 0>
constexpr auto follow_types() noexcept {
    if constexpr (Depth == Route.steps.size()) {
        return std::type_identity<At>{};
    } else {
        return follow_types<typename child_at<At, Route.steps[Depth].declaration>::type, Route,
                            Depth + 1>();
    }
}

/// The type of the actor or supervisor at a path that exists.
template <class Top, fixed_string Path>
using type_at_path = typename decltype(follow_types<Top, route_to<Top, Path>>())::type;

template <class Type>
struct reference_for {
    using type = handle<Type>;
};
template <actor Type>
struct reference_for<Type> {
    using type = address_for<Type>;
};

/// An actor's address, or a supervisor's handle.
template <class Type>
using reference_to = typename reference_for<Type>::type;

constexpr bool fans_out(std::span<const route_step> steps) noexcept {
    return std::any_of(steps.begin(), steps.end(),
                       [](const route_step& each) { return each.replicated; });
}

/// The reference to the `Type` that `steps` lead to, or with `Many` the list of them.
template <class Type, bool Many>
auto references_on(node& from, std::span<const route_step> steps) {
    const auto reference = [&](std::size_t which) {
        return backstage::make<reference_to<Type>>(ref<node>(node_on(from, steps, which)));
    };
    if constexpr (Many) {
        replica_list<reference_to<Type>> all;
        const std::size_t count = count_on(from, steps);
        all.reserve(count);
        while (all.size() < count) all.push_back(reference(all.size()));
        return all;
    } else {
        return reference(0);
    }
}

}  // namespace detail
}  // namespace coppice
