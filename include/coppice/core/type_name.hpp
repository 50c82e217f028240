// A readable name for a type, without RTTI.
#pragma once

#include <cstdint>
#include <string_view>

namespace coppice::detail {

template <class T>
constexpr auto pretty_name() noexcept {
    const std::string_view signature = __PRETTY_FUNCTION__;  // "... [with T = Name]"
    const auto first = signature.find("T = ") + 4;
    return signature.substr(first, signature.size() - 1 - first);
}

template <class T>
inline constexpr std::string_view type_name = pretty_name<T>();

/// FNV-1a.
constexpr std::uint64_t hash_of(std::string_view text) noexcept {
    std::uint64_t hash = 0xcbf29ce484222325U;
    for (const char letter : text)
        hash = (hash ^ static_cast<unsigned char>(letter)) * 0x100000001b3U;
    return hash;
}

/// Unlike the address of a static, the same in every shared library.
template <class T>
inline constexpr std::uint64_t type_hash = hash_of(type_name<T>);

}  // namespace coppice::detail
