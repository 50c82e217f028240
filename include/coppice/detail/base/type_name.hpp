// A readable name for a type, without RTTI.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <string_view>

namespace coppice::detail {

template <class T>
constexpr auto pretty_name() noexcept {
    const std::string_view signature = __PRETTY_FUNCTION__;  // "... [with T = Name]"
    const auto first = signature.find("T = ") + 4;
    return signature.substr(first, signature.size() - 1 - first);
}

/// "queue<...>::commit".
struct elided_name {
    constexpr explicit elided_name(std::string_view whole) noexcept {
        for (int depth = 0; const char letter : whole) {
            if (letter == '>') --depth;
            if (depth == 0) add({&letter, 1});
            if (letter == '<' && depth++ == 0) add("...");
        }
    }

    constexpr void add(std::string_view text) noexcept {
        for (const char letter : text.substr(0, letters.size() - size)) letters[size++] = letter;
    }

    std::array<char, 160> letters{};
    std::size_t size = 0;
};

template <class T>
inline constexpr elided_name elided_name_of{pretty_name<T>()};

/// A long one loses its template arguments, which can fill a screen.
template <class T>
inline constexpr std::string_view type_name = [] {
    if constexpr (pretty_name<T>().size() <= 80) {
        return pretty_name<T>();
    } else {
        return std::string_view(elided_name_of<T>.letters.data(), elided_name_of<T>.size);
    }
}();

/// FNV-1a.
constexpr std::uint64_t hash_of(std::string_view text) noexcept {
    std::uint64_t hash = 0xcbf29ce484222325U;
    for (const char letter : text)
        hash = (hash ^ static_cast<unsigned char>(letter)) * 0x100000001b3U;
    return hash;
}

/// Unlike the address of a static, the same in every shared library.
template <class T>
inline constexpr std::uint64_t type_hash = hash_of(pretty_name<T>());

}  // namespace coppice::detail
