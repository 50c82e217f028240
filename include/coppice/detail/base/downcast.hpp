// A cast to a derived class, which a debug build checks.
#pragma once

#include <coppice/detail/base/config.hpp>

#include <type_traits>

namespace coppice::detail {

template <class Derived, class Base>
Derived& downcast(Base& object) noexcept {
#if defined(COPPICE_DEBUG) && defined(__cpp_rtti)
    if constexpr (std::is_polymorphic_v<Base>) {
        COPPICE_ASSERT(dynamic_cast<Derived*>(&object) != nullptr);
    }
#endif
    return static_cast<Derived&>(object);
}

}  // namespace coppice::detail
