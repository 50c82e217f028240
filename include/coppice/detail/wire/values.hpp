// The codecs of numbers, strings and other single values.
#pragma once

#include <coppice/detail/wire/streams.hpp>

#include <chrono>
#include <concepts>
#include <limits>
#include <string>
#include <type_traits>
#include <variant>

namespace coppice::wire {

template <>
struct codec<bool> : private detail::wire_access {
    static void write(writer& out, bool value) {
        put(out, major::simple, value ? detail::cbor::is_true : detail::cbor::is_false);
    }
    static bool read(reader& in) {
        const std::uint8_t info = expect(in, major::simple, major::simple).info;
        if (info != detail::cbor::is_true && info != detail::cbor::is_false) in.fail(wrong_type);
        return info == detail::cbor::is_true;
    }
};

/// A negative number n is written as -1 - n, which is its complement.
template <std::integral T>
struct codec<T> : private detail::wire_access {
    static_assert(sizeof(T) <= sizeof(std::uint64_t), "coppice: CBOR's integers have 64 bits");

    static void write(writer& out, T value) {
        if constexpr (std::is_signed_v<T>) {
            if (value < 0) return put(out, major::negative, ~static_cast<std::uint64_t>(value));
        }
        put(out, major::positive, static_cast<std::uint64_t>(value));
    }
    static T read(reader& in) {
        const detail::cbor::head it = expect(in, major::positive, major::negative);
        const bool is_negative = it.type == major::negative;
        if (it.argument > std::uint64_t{std::numeric_limits<T>::max()} ||
            (is_negative && !std::is_signed_v<T>)) {
            in.fail(out_of_range);
        }
        return in.failed() ? T{} : static_cast<T>(is_negative ? ~it.argument : it.argument);
    }
};

/// It is from 0 to 255, because platforms differ in whether a char has a sign.
template <>
struct codec<char> {
    static void write(writer& out, char value) { out.write(static_cast<unsigned char>(value)); }
    static char read(reader& in) { return static_cast<char>(in.read<unsigned char>()); }
};

template <class T>
    requires std::same_as<T, float> || std::same_as<T, double>
struct codec<T> : private detail::wire_access {
    static void write(writer& out, T value) { put(out, detail::cbor::head_of_float(value)); }
    static T read(reader& in) {
        const std::optional<double> value = detail::cbor::number_in(take(in));
        if (!value) in.fail(wrong_type);
        if (value && std::isfinite(*value) && std::abs(*value) > std::numeric_limits<T>::max())
            in.fail(out_of_range);
        return in.failed() ? T{} : static_cast<T>(value.value_or(0));
    }
};

template <class T>
    requires std::is_enum_v<T>
struct codec<T> {
    using number = std::underlying_type_t<T>;
    static void write(writer& out, T value) { out.write(static_cast<number>(value)); }
    static T read(reader& in) { return static_cast<T>(in.read<number>()); }
};

/// It is text if it is UTF-8, and otherwise bytes.
template <>
struct codec<std::string> : private detail::wire_access {
    static void write(writer& out, const std::string& value) {
        put_string(out, detail::cbor::is_utf8(value) ? major::text : major::bytes, value);
    }
    static std::string read(reader& in) {
        return take_string(in, expect(in, major::text, major::bytes));
    }
};

template <>
struct codec<std::monostate> : private detail::wire_access {
    static void write(writer& out, std::monostate /*value*/) {
        put(out, major::simple, detail::cbor::is_null);
    }
    static std::monostate read(reader& in) {
        if (!take_null(in)) in.fail(wrong_type);
        return {};
    }
};

/// It is the count, in its own unit.
template <class Count, class Unit>
struct codec<std::chrono::duration<Count, Unit>> {
    using span = std::chrono::duration<Count, Unit>;
    static void write(writer& out, span value) { out.write(value.count()); }
    static span read(reader& in) { return span(in.read<Count>()); }
};

template <class Clock, class Span>
struct codec<std::chrono::time_point<Clock, Span>> {
    using time = std::chrono::time_point<Clock, Span>;
    static void write(writer& out, time value) { out.write(value.time_since_epoch()); }
    static time read(reader& in) { return time(in.read<Span>()); }
};

}  // namespace coppice::wire
