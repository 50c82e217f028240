// Makes anyone's text safe to put on one line of a log, a drawing or a JSON string.
#pragma once

#include <coppice/detail/base/hide_macros.inc>

#include <coppice/detail/base/text.hpp>

#include <cstddef>
#include <string>
#include <string_view>

namespace coppice {

namespace detail {

/// The size of the UTF-8 sequence that `text` begins with; 0 if it is malformed.
constexpr std::size_t utf8_size(std::string_view text) noexcept {
    const auto byte = [text](std::size_t at) -> unsigned {
        return at < text.size() ? static_cast<unsigned char>(text[at]) : 0U;
    };
    const unsigned lead = byte(0);
    if (lead < 0x80) return 1;
    if (lead < 0xc2 || lead > 0xf4) return 0;
    const bool is_overlong = (lead == 0xe0 && byte(1) < 0xa0) || (lead == 0xf0 && byte(1) < 0x90);
    const bool is_no_character =
        (lead == 0xed && byte(1) > 0x9f) || (lead == 0xf4 && byte(1) > 0x8f);
    if (is_overlong || is_no_character) return 0;
    const std::size_t size = 2U + (lead >= 0xe0 ? 1U : 0U) + (lead >= 0xf0 ? 1U : 0U);
    for (std::size_t at = 1; at < size; ++at) {
        if ((byte(at) & 0xc0U) != 0x80) return 0;
    }
    return size;
}

}  // namespace detail

/// Appends `text`, with its control characters, U+FFFE, U+FFFF and malformed UTF-8 as "\xNN".
inline void append_printable(std::string& out, std::string_view text) {
    constexpr std::string_view hex = "0123456789abcdef";
    while (!text.empty()) {
        const auto lead = static_cast<unsigned char>(text[0]);
        const std::size_t size = detail::utf8_size(text);
        // XML has no way to write U+FFFE or U+FFFF.
        const bool is_no_character =
            text.starts_with("\xef\xbf\xbe") || text.starts_with("\xef\xbf\xbf");
        const bool is_plain = size > 0 && !is_no_character && lead >= 0x20 && lead != 0x7f &&
                              (lead != 0xc2 || static_cast<unsigned char>(text[1]) >= 0xa0);
        if (is_plain) {
            detail::append(out, {text.substr(0, size)});
        } else {
            detail::append(out, {"\\x", {&hex[lead / 16], 1}, {&hex[lead % 16], 1}});
        }
        text.remove_prefix(is_plain ? size : 1);
    }
}

}  // namespace coppice

#include <coppice/detail/base/restore_macros.inc>
