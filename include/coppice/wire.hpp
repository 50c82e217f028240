// Values as CBOR (RFC 8949), with no macros. docs/wire.md says what each type becomes.
#pragma once

#include <coppice/detail/base/hide_macros.inc>

#include <coppice/detail/wire/composites.hpp>
#include <coppice/result.hpp>

#include <concepts>
#include <string>
#include <string_view>

namespace coppice::wire {

/// The error is `failed` if the value passes a limit.
template <std::destructible T>
[[nodiscard]] result<std::string> encode(const T& value) {
    std::string bytes;
    writer out(bytes);
    out.write(value);
    if (out.failed()) return error(errc::failed, out.fault());
    return bytes;
}

/// It trusts nothing in `bytes`. The error is `failed`, with what is wrong.
template <std::move_constructible T>
[[nodiscard]] result<T> decode(std::string_view bytes) {
    reader in(bytes);
    T value = in.read_all<T>();
    if (in.failed()) return error(errc::failed, in.fault());
    return result<T>(std::move(value));
}

}  // namespace coppice::wire

#include <coppice/detail/base/restore_macros.inc>
