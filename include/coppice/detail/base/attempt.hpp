// The library's only uses of try and throw, so that the rest also builds with -fno-exceptions.
#pragma once

#include <cstdio>
#include <cstdlib>
#include <exception>
#include <utility>

namespace coppice::detail {

/// Runs `body`. If it throws, calls `caught` with the exception, or with null if that is no
/// `std::exception`, and returns false.
template <class Body, class Caught>
bool attempt(Body&& body, [[maybe_unused]] Caught&& caught) noexcept {
#if defined(__cpp_exceptions)
    try {
        body();
        return true;
    } catch (const std::exception& error) {
        caught(&error);
    } catch (...) {
        caught(static_cast<const std::exception*>(nullptr));
    }
    return false;
#else
    body();
    return true;
#endif
}

template <class Body>
bool attempt(Body&& body) noexcept {
    return attempt(body, [](const std::exception*) {});
}

/// Throws `error`; without exceptions, prints it and aborts.
template <class Exception>
[[noreturn]] void raise(const Exception& error) {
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
