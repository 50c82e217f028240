// Position of a type in a pack and type at a position, without recursion.
#pragma once

#include <cstddef>
#include <utility>

namespace coppice::detail {

template <std::size_t Index, class T>
struct table_row {
    using type = T;
    static constexpr std::size_t index = Index;
};

template <class Indexes, class... Ts>
struct table_rows;

template <std::size_t... Indexes, class... Ts>
struct table_rows<std::index_sequence<Indexes...>, Ts...> : table_row<Indexes, Ts>... {};

/// Its types may be incomplete.
template <class... Ts>
using type_table = table_rows<std::index_sequence_for<Ts...>, Ts...>;

template <class T, std::size_t Index>
table_row<Index, T> row_of(const table_row<Index, T>*);

template <std::size_t Index, class T>
table_row<Index, T> row_at(const table_row<Index, T>*);

/// Whether `T` is in the table exactly once.
template <class T, class Table>
concept listed_in = requires(const Table* table) { detail::row_of<T>(table); };

template <class T, class Table>
using row_for = decltype(detail::row_of<T>(static_cast<const Table*>(nullptr)));

template <std::size_t Index, class Table>
using type_at = typename decltype(detail::row_at<Index>(static_cast<const Table*>(nullptr)))::type;

}  // namespace coppice::detail
