// Quoted strings for JSON, DOT and Prometheus.
#pragma once

#include <coppice/detail/base/hide_macros.inc>

#include <coppice/printable.hpp>

#include <string>
#include <string_view>

namespace coppice::detail {

inline std::string printable(std::string_view text) {
    std::string made;
    append_printable(made, text);
    return made;
}

/// Once text is printable, all three formats need only its quotes and backslashes escaped.
inline std::string escaped(std::string_view text) {
    std::string made;
    for (const char letter : printable(text)) {
        if (letter == '"' || letter == '\\') made += '\\';
        made += letter;
    }
    return made;
}

inline std::string in_quotes(std::string_view text) { return '"' + escaped(text) + '"'; }

/// Graphviz also reads HTML entities in labels.
inline std::string dot_escaped(std::string_view text) {
    std::string made;
    for (const char letter : escaped(text))
        made += letter == '&' ? "&amp;" : std::string(1, letter);
    return made;
}

}  // namespace coppice::detail

#include <coppice/detail/base/restore_macros.inc>
