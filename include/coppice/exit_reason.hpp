// Why an instance of an actor or supervisor ended.
#pragma once

#include <coppice/detail/base/hide_macros.inc>

#include <coppice/detail/base/attempt.hpp>

#include <cstdint>
#include <string>
#include <string_view>

namespace coppice {

enum class exit_kind : std::uint8_t {
    normal,       ///< It ended by itself: `context.stop()`, or a supervisor's `auto_shutdown`.
    shutdown,     ///< Its supervisor stopped it.
    crashed,      ///< It threw, called `context.fail()`, or failed to start.
    gave_up,      ///< A supervisor passed its restart intensity.
    declined,     ///< Its start hook called `context.decline()`.
    not_running,  ///< For a monitor: no instance runs, and none ever will.
};

constexpr std::string_view to_string(exit_kind kind) noexcept {
    switch (kind) {
        case exit_kind::normal:
            return "normal";
        case exit_kind::shutdown:
            return "shutdown";
        case exit_kind::crashed:
            return "crashed";
        case exit_kind::gave_up:
            return "gave_up";
        case exit_kind::declined:
            return "declined";
        case exit_kind::not_running:
            break;
    }
    return "not_running";
}

struct exit_reason {
    exit_kind kind = exit_kind::normal;
    std::string text{};

    friend bool operator==(const exit_reason& lhs, exit_kind rhs) noexcept {
        return lhs.kind == rhs;
    }
};

namespace detail {

/// Reuses the capacity of `to`. Short of memory, the words are lost and nothing else.
[[COPPICE_NOINLINE]] inline void assign(std::string& to, std::string_view text) noexcept {
    if (to == text) return;  // In a storm it mostly is.
    to.clear();
    attempt([&] { to.append(text); });
}

inline void assign(exit_reason& to, exit_kind kind, std::string_view text = {}) noexcept {
    to.kind = kind;
    text.empty() ? to.text.clear() : assign(to.text, text);
}

}  // namespace detail
}  // namespace coppice

#include <coppice/detail/base/restore_macros.inc>
