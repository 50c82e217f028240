// The outcome of something that is already under way.
#pragma once

#include <coppice/detail/base/hide_macros.inc>

#include <coppice/detail/actor/continuation.hpp>
#include <coppice/detail/control/kernel.hpp>
#include <coppice/messages.hpp>
#include <coppice/result.hpp>

#include <concepts>
#include <optional>
#include <type_traits>
#include <utility>

namespace coppice {

namespace detail {

/// False if the calling thread is in a handler, a hook or anything else that takes turns.
inline bool may_block(const kernel& home) noexcept { return home.this_thread() == nullptr; }

[[COPPICE_NOINLINE, COPPICE_COLD]] inline error blocking_refused() {
    return {errc::deadlock, "a handler must not block on get(), wait() or start(); co_await"};
}

/// Why `source`, or if that is null what was `known` at once, has no value.
[[COPPICE_NOINLINE, COPPICE_COLD]] inline error failure_of(const operation* source, errc known) {
    if (source == nullptr) return known;
    // Its other runtime may have yet to hear of the stop.
    if (!source->done()) return errc::stopping;
    return {source->status(), source->cause()};
}

}  // namespace detail

/// A handler `co_await`s or pipes it; any other thread calls `get()` or `then()`. Dropping it
/// cancels nothing. It yields its outcome once, to one thread.
template <class T>
class pending {
public:
    using value_type = T;

    pending(pending&&) noexcept = default;
    pending& operator=(pending&&) noexcept = default;
    ~pending() = default;

    /// Whether `get()` would return without waiting.
    [[nodiscard]] bool ready() const noexcept {
        return !operation_ || (operation_->done() && operation_->catch_up());
    }

    /// Waits for the outcome; in a simulation or on an event loop's thread, by running it. Inside a
    /// handler it is the error `deadlock`.
    result<T> get() {
        if (operation_) {
            if (!detail::may_block(operation_->home())) return detail::blocking_refused();
            operation_->block_until_done();
        }
        return take();
    }

    /// Calls `callback` exactly once with the outcome, at the latest while the runtime ends. If the
    /// outcome is there already that is on this thread, and otherwise on one that runs the
    /// runtime's handlers. It must not throw, and should not block.
    template <std::invocable<result<T>> Callback>
    void then(Callback callback) {
        if (ready()) return static_cast<void>(std::move(callback)(take()));
        detail::operation& source = *operation_;
        auto deliver = [outcome = std::move(*this), told = std::move(callback)]() mutable {
            std::move(told)(outcome.take());
        };
        detail::make_ref<detail::continuation<decltype(deliver)>>(*source.subject,
                                                                  std::move(deliver))
            ->tie_to(source);
    }

protected:
    friend detail::backstage;

    template <class Kind>
        requires(!std::is_void_v<T>)
    explicit pending(detail::ref<detail::valued<T, Kind>> under_way) noexcept
        : value_(&under_way->value), operation_(std::move(under_way)) {}
    explicit pending(detail::ref<detail::operation> under_way) noexcept
        requires std::is_void_v<T>
        : operation_(std::move(under_way)) {}
    explicit pending(errc known) noexcept : known_(known) {}

private:
    result<T> take() {
        const detail::ref<detail::operation> source = std::move(operation_);
        const bool has_value = source ? source->done() && source->status() == detail::success
                                      : std::is_void_v<T> && known_ == detail::success;
        if (!has_value) return detail::failure_of(source.get(), known_);
        if constexpr (std::is_void_v<T>) {
            return {};
        } else {
            return std::move(**value_);
        }
    }

    std::conditional_t<std::is_void_v<T>, void, std::optional<T>>* value_ =
        nullptr;  // It lies in the operation.
    detail::ref<detail::operation> operation_;
    errc known_ = errc::no_reply;
};

namespace detail {

inline constexpr bool miscompiles_awaited_aggregates = gcc_version > 0 && gcc_version < 13;

/// GCC 12 copies the bytes of such a temporary, and destroys both, if it is beside a co_await.
template <class Argument>
concept fragile_temporary =
    miscompiles_awaited_aggregates && !std::is_reference_v<Argument> &&
    std::is_aggregate_v<Argument> && !std::is_trivially_destructible_v<Argument>;

/// A `pending` made from a fragile temporary, which may be awaited only once it has a name.
template <class T>
class must_be_named : public pending<T> {
    friend backstage;
    using pending<T>::pending;
};

template <class T, class... Arguments>
using pending_from =
    std::conditional_t<(fragile_temporary<Arguments> || ...), must_be_named<T>, pending<T>>;

/// `Awaited` is a reference if the expression has a name.
template <class Awaited>
constexpr void require_named() noexcept {
    using value = typename std::remove_cvref_t<Awaited>::value_type;
    static_assert(
        !std::is_same_v<Awaited, must_be_named<value>>,
        "coppice: GCC 12 miscompiles a temporary aggregate in an expression with co_await. "
        "Name the ask first: auto reply = to.ask(Message{...}); co_await reply;");
}

}  // namespace detail

template <class T>
concept pending_type =
    std::derived_from<std::remove_cvref_t<T>, pending<typename std::remove_cvref_t<T>::value_type>>;

}  // namespace coppice

#if !defined(COPPICE_SEPARATE_COMPILATION)
#include <coppice/detail/actor/bodies.hpp>
#endif

#include <coppice/detail/base/restore_macros.inc>
