// A readable name for a type, without RTTI.
#pragma once

#include <coppice/detail/base/compiler.hpp>

#include <array>
#include <cstddef>
#include <cstdint>
#include <string_view>

namespace coppice::detail {

template <class T>
constexpr auto pretty_name() noexcept {
    const std::string_view signature = COPPICE_SIGNATURE;
    constexpr std::string_view before = COPPICE_SIGNATURE_BEFORE;
    constexpr std::string_view after = COPPICE_SIGNATURE_AFTER;
    const auto first = signature.find(before) + before.size();
    return signature.substr(first, signature.size() - after.size() - first);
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

}  // namespace coppice::detail
