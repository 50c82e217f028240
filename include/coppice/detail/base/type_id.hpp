// Tells whether two parts of a program mean the same type.
#pragma once

#include <coppice/detail/base/type_name.hpp>

#include <cstdint>
#include <typeinfo>

namespace coppice::detail {

/// Each mark fails somewhere. Shared libraries may each have their own copy of it, compilers spell
/// a name differently, and a program may have no RTTI. So any one that agrees will do.
struct type_id {
    friend bool operator==(const type_id& one, const type_id& other) noexcept {
        return &one == &other || one.hash == other.hash ||
               (one.info != nullptr && other.info != nullptr && *one.info == *other.info);
    }

    std::uint64_t hash;
    const std::type_info* info = nullptr;
};

/// It is complete even where `T` is not.
template <class T>
struct type_tag {};

template <class T>
#if defined(__cpp_rtti)
inline constexpr type_id id_of{hash_of(pretty_name<T>()), &typeid(type_tag<T>)};
#else
inline constexpr type_id id_of{hash_of(pretty_name<T>())};
#endif

}  // namespace coppice::detail
