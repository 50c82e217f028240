// What a runtime tells its observer.
#pragma once

#include <coppice/exit_reason.hpp>
#include <coppice/time.hpp>

#include <concepts>
#include <cstdint>
#include <memory>
#include <string_view>
#include <utility>

namespace coppice {

enum class event_kind : std::uint8_t {
    started,       ///< An instance has started.
    exited,        ///< An instance that had started has ended, for any reason.
    crashed,       ///< A handler or the stop hook threw or failed.
    start_failed,  ///< The constructor or start hook threw, failed or ran out of time.
    gave_up,       ///< A supervisor passed its intensity, or a child's limit of failures.
    undelivered,   ///< `count` accepted messages will never be handled; `reason` says why.
    overrun,       ///< A mailbox has doubled past its limit, to a depth of `count`.
    stalled,       ///< A sender has been held for 5 s with no progress; `reason` has the chain.
    stuck,         ///< A handler or hook is still not done at its deadline.
};

inline constexpr std::size_t event_kinds = static_cast<std::size_t>(event_kind::stuck) + 1;

constexpr std::string_view to_string(event_kind kind) noexcept {
    switch (kind) {
        case event_kind::started:
            return "started";
        case event_kind::exited:
            return "exited";
        case event_kind::crashed:
            return "crashed";
        case event_kind::start_failed:
            return "start_failed";
        case event_kind::gave_up:
            return "gave_up";
        case event_kind::undelivered:
            return "undelivered";
        case event_kind::overrun:
            return "overrun";
        case event_kind::stalled:
            return "stalled";
        case event_kind::stuck:
            break;
    }
    return "stuck";
}

/// The views are valid during the observer's call.
struct event {
    event_kind kind{};
    time_point time{};
    std::string_view path{};          ///< "sessions/session#7/reader"; empty for a tree's root.
    std::string_view actor_type{};    ///< Empty on a summary of events that were left out.
    std::string_view message_type{};  ///< Or the name of a hook; empty if neither applies.
    std::string_view reason{};
    exit_kind exit{};  ///< For `exited`.
    std::uint64_t count = 1;
};

/// A runtime calls its observer from one thread at a time, in the order things happened, and
/// never from inside a handler. What the observer throws is ignored.
class observer {
public:
    observer() = default;
    observer(const observer&) = delete;
    observer& operator=(const observer&) = delete;
    virtual ~observer() = default;

    /// Asked once for each kind, when the runtime is made. An unwanted event costs nothing.
    [[nodiscard]] virtual bool wants(event_kind /*kind*/) const { return true; }

    virtual void on(const event& happened) = 0;

    /// Called a second after the first event since the last flush, and when the runtime ends.
    virtual void flush() {}
};

/// An observer that hands every event to `callback`.
template <std::invocable<const event&> Callback>
std::shared_ptr<observer> observe(Callback callback) {
    struct adapter final : observer {
        explicit adapter(Callback&& given) : call(std::move(given)) {}
        void on(const event& happened) override { call(happened); }
        Callback call;
    };
    return std::make_shared<adapter>(std::move(callback));
}

/// A runtime's totals since it was made. Ticks, monitor notices and piped results are not counted.
struct statistics {
    std::uint64_t handled = 0;
    std::uint64_t undelivered = 0;
    std::uint64_t restarts = 0;
};

}  // namespace coppice
