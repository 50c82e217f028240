// The fields of an aggregate, found by initialising it and binding to it.
#pragma once

#include <coppice/detail/base/compiler.hpp>

#include <cstddef>
#include <tuple>
#include <type_traits>
#include <utility>

namespace coppice::detail {

inline constexpr std::size_t most_fields = 24;

/// It converts to the type of any field but a reference, which would dangle once decoded.
template <std::size_t Index>
struct any_field {
    template <class T>
    operator T() const&&;
    template <class T>
    operator T&() const& = delete;
};

template <class Derived>
struct any_base {
    template <class T>
        requires std::is_base_of_v<T, Derived>
    operator T() const&&;
};

COPPICE_BEGIN_PARTIAL_AGGREGATES

template <class Aggregate, std::size_t... Indexes>
constexpr bool takes_fields(std::index_sequence<Indexes...> /*count*/) noexcept {
    return requires { Aggregate{any_field<Indexes>{}...}; };
}

template <class Aggregate, std::size_t... Rest>
constexpr bool takes_a_base(std::index_sequence<Rest...> /*count*/) noexcept {
    return requires { Aggregate{any_base<Aggregate>{}, any_field<Rest>{}...}; };
}

template <class Aggregate, std::size_t... Before, std::size_t... After>
constexpr bool takes_braces_between(std::index_sequence<Before...> /*count*/,
                                    std::index_sequence<After...> /*count*/) noexcept {
    return requires { Aggregate{any_field<Before>{}..., {}, any_field<After>{}...}; };
}

COPPICE_END_PARTIAL_AGGREGATES

/// It counts down, as too few may fail for a field that has no default. It is `most_fields + 1` if
/// there are more.
template <class Aggregate, std::size_t Count = most_fields + 1>
constexpr std::size_t count_fields() noexcept {
    if constexpr (Count == 0 || std::is_empty_v<Aggregate>) {
        return 0;
    } else if constexpr (takes_fields<Aggregate>(std::make_index_sequence<Count>{})) {
        return Count;
    } else {
        return count_fields<Aggregate, Count - 1>();
    }
}

/// Each element of a C array is counted as a field, but one pair of braces stands for them all, and
/// so leaves room for fewer values after it.
template <class Aggregate, std::size_t At, std::size_t... Fewer>
constexpr bool has_c_array_at(std::index_sequence<Fewer...> after) noexcept {
    using before = std::make_index_sequence<At>;
    if constexpr (takes_braces_between<Aggregate>(before{}, decltype(after){})) {
        return false;
    } else {
        return (takes_braces_between<Aggregate>(before{}, std::make_index_sequence<Fewer>{}) ||
                ...);
    }
}

/// Whether the count can be trusted. A reference, a base class or a C array spoils it.
template <class Aggregate, std::size_t... At>
constexpr bool has_plain_fields(std::index_sequence<At...> /*count*/) noexcept {
    constexpr std::size_t count = sizeof...(At);
    if constexpr (count == 0) {
        return std::is_empty_v<Aggregate>;
    } else {
        return !takes_a_base<Aggregate>(std::make_index_sequence<count - 1>{}) &&
               !(has_c_array_at<Aggregate, At>(std::make_index_sequence<count - 1 - At>{}) || ...);
    }
}

/// A tuple of references to them. C++20 can bind only to a number of names that is written out.
template <class Aggregate>
constexpr auto fields_of([[maybe_unused]] Aggregate& it) noexcept {
    constexpr std::size_t count = count_fields<std::remove_const_t<Aggregate>>();
    // clang-format off
    if constexpr (count == 0) { return std::tie(); }
    else if constexpr (count == 1) { auto& [a] = it; return std::tie(a); }
    else if constexpr (count == 2) { auto& [a, b] = it; return std::tie(a, b); }
    else if constexpr (count == 3) { auto& [a, b, c] = it; return std::tie(a, b, c); }
    else if constexpr (count == 4) { auto& [a, b, c, d] = it; return std::tie(a, b, c, d); }
    else if constexpr (count == 5) { auto& [a, b, c, d, e] = it; return std::tie(a, b, c, d, e); }
    else if constexpr (count == 6) { auto& [a, b, c, d, e, f] = it; return std::tie(a, b, c, d, e, f); }
    else if constexpr (count == 7) { auto& [a, b, c, d, e, f, g] = it; return std::tie(a, b, c, d, e, f, g); }
    else if constexpr (count == 8) { auto& [a, b, c, d, e, f, g, h] = it; return std::tie(a, b, c, d, e, f, g, h); }
    else if constexpr (count == 9) { auto& [a, b, c, d, e, f, g, h, i] = it; return std::tie(a, b, c, d, e, f, g, h, i); }
    else if constexpr (count == 10) { auto& [a, b, c, d, e, f, g, h, i, j] = it; return std::tie(a, b, c, d, e, f, g, h, i, j); }
    else if constexpr (count == 11) { auto& [a, b, c, d, e, f, g, h, i, j, k] = it; return std::tie(a, b, c, d, e, f, g, h, i, j, k); }
    else if constexpr (count == 12) { auto& [a, b, c, d, e, f, g, h, i, j, k, l] = it; return std::tie(a, b, c, d, e, f, g, h, i, j, k, l); }
    else if constexpr (count == 13) { auto& [a, b, c, d, e, f, g, h, i, j, k, l, m] = it; return std::tie(a, b, c, d, e, f, g, h, i, j, k, l, m); }
    else if constexpr (count == 14) { auto& [a, b, c, d, e, f, g, h, i, j, k, l, m, n] = it; return std::tie(a, b, c, d, e, f, g, h, i, j, k, l, m, n); }
    else if constexpr (count == 15) { auto& [a, b, c, d, e, f, g, h, i, j, k, l, m, n, o] = it; return std::tie(a, b, c, d, e, f, g, h, i, j, k, l, m, n, o); }
    else if constexpr (count == 16) { auto& [a, b, c, d, e, f, g, h, i, j, k, l, m, n, o, p] = it; return std::tie(a, b, c, d, e, f, g, h, i, j, k, l, m, n, o, p); }
    else if constexpr (count == 17) { auto& [a, b, c, d, e, f, g, h, i, j, k, l, m, n, o, p, q] = it; return std::tie(a, b, c, d, e, f, g, h, i, j, k, l, m, n, o, p, q); }
    else if constexpr (count == 18) { auto& [a, b, c, d, e, f, g, h, i, j, k, l, m, n, o, p, q, r] = it; return std::tie(a, b, c, d, e, f, g, h, i, j, k, l, m, n, o, p, q, r); }
    else if constexpr (count == 19) { auto& [a, b, c, d, e, f, g, h, i, j, k, l, m, n, o, p, q, r, s] = it; return std::tie(a, b, c, d, e, f, g, h, i, j, k, l, m, n, o, p, q, r, s); }
    else if constexpr (count == 20) { auto& [a, b, c, d, e, f, g, h, i, j, k, l, m, n, o, p, q, r, s, t] = it; return std::tie(a, b, c, d, e, f, g, h, i, j, k, l, m, n, o, p, q, r, s, t); }
    else if constexpr (count == 21) { auto& [a, b, c, d, e, f, g, h, i, j, k, l, m, n, o, p, q, r, s, t, u] = it; return std::tie(a, b, c, d, e, f, g, h, i, j, k, l, m, n, o, p, q, r, s, t, u); }
    else if constexpr (count == 22) { auto& [a, b, c, d, e, f, g, h, i, j, k, l, m, n, o, p, q, r, s, t, u, v] = it; return std::tie(a, b, c, d, e, f, g, h, i, j, k, l, m, n, o, p, q, r, s, t, u, v); }
    else if constexpr (count == 23) { auto& [a, b, c, d, e, f, g, h, i, j, k, l, m, n, o, p, q, r, s, t, u, v, w] = it; return std::tie(a, b, c, d, e, f, g, h, i, j, k, l, m, n, o, p, q, r, s, t, u, v, w); }
    else if constexpr (count == 24) { auto& [a, b, c, d, e, f, g, h, i, j, k, l, m, n, o, p, q, r, s, t, u, v, w, x] = it; return std::tie(a, b, c, d, e, f, g, h, i, j, k, l, m, n, o, p, q, r, s, t, u, v, w, x); }
    // clang-format on
}

}  // namespace coppice::detail
