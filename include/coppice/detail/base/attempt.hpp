// The library's only uses of try and throw, so that the rest also builds with -fno-exceptions.
#pragma once

#include <coppice/detail/base/config.hpp>

#include <cstdio>
#include <cstdlib>
#include <exception>
#include <utility>

namespace coppice::detail {

/// Runs `body`, and returns false if it throws.
template <class Body>
bool attempt(Body&& body) noexcept {
#if defined(__cpp_exceptions)
    try {
        body();
    } catch (...) {
        return false;
    }
#else
    body();
#endif
    return true;
}

/// Runs `body`. If it throws, calls `caught` with a pointer to the exception: as a `Special` if it
/// is one, or else as a `std::exception`, which is null if it is not that either.
template <class Special, class Body, class Caught>
[[COPPICE_ALWAYS_INLINE]] inline void attempt_and_catch(Body&& body,
                                                        [[maybe_unused]] Caught&& caught) noexcept {
#if defined(__cpp_exceptions)
    try {
        body();
    } catch (const Special& error) {
        caught(&error);
    } catch (const std::exception& error) {
        caught(&error);
    } catch (...) {
        caught(static_cast<const std::exception*>(nullptr));
    }
#else
    body();
#endif
}

/// Runs `body`. If it throws an `Exception`, calls `caught` with that. Any other goes on its way.
template <class Exception, class Body, class Caught>
void catch_only(Body&& body, [[maybe_unused]] Caught&& caught) {
#if defined(__cpp_exceptions)
    try {
        body();
    } catch (const Exception& error) {
        caught(error);
    }
#else
    body();
#endif
}

/// Without exceptions it prints `error` and aborts.
template <class Exception>
[[noreturn]] void throw_or_abort(const Exception& error) {
#if defined(__cpp_exceptions)
    throw error;
#else
    std::fprintf(stderr, "%s\n", error.what());
    std::abort();
#endif
}

/// Runs an action when the scope is left, unless dismissed first.
template <class Action>
class rollback {
public:
    explicit rollback(Action action) noexcept : action_(std::move(action)) {}
    rollback(const rollback&) = delete;
    rollback& operator=(const rollback&) = delete;
    ~rollback() {
        if (armed_) action_();
    }

    void dismiss() noexcept { armed_ = false; }

private:
    Action action_;
    bool armed_ = true;
};

}  // namespace coppice::detail
