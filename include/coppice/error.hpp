// Why a send, an ask or a command did not succeed.
#pragma once

#include <coppice/detail/base/hide_macros.inc>

#include <coppice/detail/base/text.hpp>

#include <cstdint>
#include <iosfwd>
#include <string>
#include <string_view>
#include <utility>

namespace coppice {

enum class errc : std::uint8_t {
    timeout = 1,        ///< No outcome within the time allowed.
    crashed,            ///< The receiver crashed before it answered.
    not_running,        ///< The receiver is down and will not restart by itself.
    full,               ///< The mailbox is at its limit.
    no_reply,           ///< The `reply_to` was dropped unanswered.
    deadlock,           ///< The wait could never end.
    stopping,           ///< One of the two parties is being stopped or drained.
    not_found,          ///< The supervisor has no such child.
    running,            ///< `restart_child` of a child that runs.
    restarting,         ///< `restart_child` of a child that is due a restart.
    declined,           ///< The child declined to start.
    start_failed,       ///< The child failed to start.
    too_many_children,  ///< The supervisor is at its `max_children`.
    undelivered,        ///< A drain has ended in time, but something was lost or cut short.
    invalid_override,   ///< A number from a configuration does not fit the tree.
    failed,             ///< The receiver answered with `reply_to.fail`.
};

constexpr std::string_view to_string(errc code) noexcept {
    switch (code) {
        case errc::timeout:
            return "timeout";
        case errc::crashed:
            return "crashed";
        case errc::not_running:
            return "not_running";
        case errc::full:
            return "full";
        case errc::no_reply:
            return "no_reply";
        case errc::deadlock:
            return "deadlock";
        case errc::stopping:
            return "stopping";
        case errc::not_found:
            return "not_found";
        case errc::running:
            return "running";
        case errc::restarting:
            return "restarting";
        case errc::declined:
            return "declined";
        case errc::start_failed:
            return "start_failed";
        case errc::too_many_children:
            return "too_many_children";
        case errc::undelivered:
            return "undelivered";
        case errc::invalid_override:
            return "invalid_override";
        case errc::failed:
            return "failed";
    }
    return "ok";
}

/// A code to branch on, and words for a person.
class error {
public:
    error(errc code, std::string cause = {}) noexcept : code_(code), cause_(std::move(cause)) {}

    [[nodiscard]] errc code() const noexcept { return code_; }

    /// Empty if none is known.
    [[nodiscard]] const std::string& cause() const noexcept { return cause_; }

    /// The code's name, then the cause if one is known: "crashed: negative amount".
    [[nodiscard]] std::string message() const {
        std::string text;
        detail::append(text, {to_string(code_), cause_.empty() ? "" : ": ", cause_});
        return text;
    }

    friend bool operator==(const error& lhs, errc rhs) noexcept { return lhs.code_ == rhs; }

    template <class Traits>
    friend std::basic_ostream<char, Traits>& operator<<(std::basic_ostream<char, Traits>& out,
                                                        const error& it) {
        return out << it.message();
    }

private:
    errc code_;
    std::string cause_;
};

namespace detail {
inline constexpr errc success{};
}

/// What became of a send. True if the message was accepted; otherwise the caller still has it.
class send_result {
public:
    constexpr send_result(errc code = detail::success, bool over_limit = false) noexcept
        : code_(code), over_limit_(over_limit) {}

    constexpr explicit operator bool() const noexcept { return code_ == detail::success; }

    /// `full`, `not_running` or `stopping`, for a message that was refused.
    [[nodiscard]] constexpr errc error() const noexcept { return code_; }

    /// Accepted past the limit from a thread that can neither wait nor be paused.
    [[nodiscard]] constexpr bool over_limit() const noexcept { return over_limit_; }

    friend constexpr bool operator==(send_result lhs, errc rhs) noexcept {
        return lhs.code_ == rhs;
    }

private:
    errc code_;
    bool over_limit_;
};

}  // namespace coppice

#include <coppice/detail/base/restore_macros.inc>
