// The names of cells, as people read them.
#pragma once

#include <coppice/core/cell.hpp>

#include <algorithm>
#include <array>
#include <charconv>
#include <cstdint>
#include <string>
#include <string_view>

namespace coppice::detail {

inline std::string& append_number(std::string& out, std::uint64_t number) {
    std::array<char, 20> digits{};
    const char* const end = std::to_chars(digits.data(), digits.data() + digits.size(), number).ptr;
    return out.append(digits.data(), static_cast<std::size_t>(end - digits.data()));
}

/// A tree's root is a child of the runtime's own supervisor, which no path mentions.
inline bool is_root(const cell& node) noexcept {
    return node.parent == nullptr || node.parent->parent == nullptr;
}

/// "reader", "workers[3]" or "session#7". Needs no lease.
inline void append_name(std::string& out, const cell& node) {
    out += node.spec.name;
    if (node.spec.replicated) {
        append_number(out.append("["), node.number).append("]");
    } else if (!node.is_static_child && !is_root(node)) {
        append_number(out.append("#"), node.number);
    }
}

/// "sessions/session#7/reader", or nothing for a root. Needs no lease.
inline void append_path(std::string& out, const cell& node) {
    const auto reverse_from = [&out](std::size_t first) {
        std::reverse(out.begin() + static_cast<std::ptrdiff_t>(first), out.end());
    };
    const std::size_t path_begin = out.size();
    for (const cell* at = &node; !is_root(*at); at = at->parent) {
        if (at != &node) out += '/';
        const std::size_t name_begin = out.size();
        append_name(out, *at);
        reverse_from(name_begin);
    }
    reverse_from(path_begin);
}

inline std::string path_of(const cell& node) {
    std::string path;
    append_path(path, node);
    return path;
}

/// Whether `path` is that of `node`, where each of its names may be with or without its number.
inline bool has_path(const cell& node, std::string_view path) {
    for (const cell* at = &node; !is_root(*at); at = at->parent) {
        const std::size_t slash = path.rfind('/');
        const std::string_view name = path.substr(slash + 1);
        if (!name.starts_with(at->spec.name)) return false;
        if (name != at->spec.name) {
            std::string numbered;
            append_name(numbered, *at);
            if (name != numbered) return false;
        }
        path = path.substr(0, slash == std::string_view::npos ? 0 : slash);
    }
    return path.empty();
}

}  // namespace coppice::detail
