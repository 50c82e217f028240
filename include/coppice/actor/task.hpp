// The return type of handlers, hooks and helpers that are coroutines.
#pragma once

#include <coppice/actor/pending.hpp>
#include <coppice/actor/rules.hpp>
#include <coppice/core/instance.hpp>

#include <coroutine>
#include <optional>
#include <utility>

namespace coppice {

template <class T = void>
class task;

namespace detail {

template <class T>
inline constexpr bool is_task = false;
template <class T>
inline constexpr bool is_task<task<T>> = true;

template <class T>
class pending_awaiter {
public:
    pending_awaiter(instance& actor, pending<T>& awaited) noexcept
        : actor_(actor), awaited_(awaited) {}

    [[nodiscard]] bool await_ready() const noexcept { return false; }
    bool await_suspend(std::coroutine_handle<> frame) {
        return actor_.await(frame, backstage::operation_of(awaited_));
    }
    result<T> await_resume() { return backstage::take(awaited_); }

private:
    instance& actor_;
    pending<T>& awaited_;
};

template <class T>
class task_awaiter;

/// No coroutine resumes another: each names the next, and the actor's turn resumes that.
class promise_base {
public:
    [[nodiscard]] std::suspend_always initial_suspend() const noexcept { return {}; }

    [[nodiscard]] std::suspend_always final_suspend() const noexcept {
        actor->coroutine().next = caller;
        return {};
    }

    void unhandled_exception() const noexcept {
        actor->coroutine().thrown = std::current_exception();
    }

    template <class Awaited>
    auto await_transform(Awaited&& awaited) const noexcept {
        if constexpr (pending_type<Awaited>) {
            require_named<Awaited>();
            return pending_awaiter<typename std::remove_cvref_t<Awaited>::value_type>(*actor,
                                                                                      awaited);
        } else if constexpr (enforce<is_task<std::remove_reference_t<Awaited>>,
                                     rule::a_handler_may_await_only_a_coppice_task_or_pending<
                                         Awaited>>()) {
            return task_awaiter(*actor, awaited);
        }
    }

    instance* actor = nullptr;
    std::coroutine_handle<> caller;
};

template <class T>
struct promise : promise_base {
    task<T> get_return_object() noexcept;
    void return_value(T returned) { value.emplace(std::move(returned)); }
    std::optional<T> value;
};

template <>
struct promise<void> : promise_base {
    task<> get_return_object() noexcept;
    void return_void() const noexcept {}
};

}  // namespace detail

/// A coroutine that runs, in its actor's turns, from when it is awaited; await it once.
template <class T>
class [[nodiscard]] task {
public:
    using value_type = T;
    using promise_type = detail::promise<T>;

    task(task&& other) noexcept : frame_(other.take()) {}
    task& operator=(task&&) = delete;
    ~task() {
        if (frame_) frame_.destroy();
    }

private:
    friend detail::backstage;
    friend detail::task_awaiter<T>;
    using frame = std::coroutine_handle<promise_type>;

    explicit task(frame started) noexcept : frame_(started) {}
    frame take() noexcept { return std::exchange(frame_, {}); }

    frame frame_;
};

namespace detail {

template <class T>
task<T> promise<T>::get_return_object() noexcept {
    return backstage::make<task<T>>(std::coroutine_handle<promise>::from_promise(*this));
}

inline task<> promise<void>::get_return_object() noexcept {
    return backstage::make<task<>>(std::coroutine_handle<promise>::from_promise(*this));
}

template <class T>
class task_awaiter {
public:
    task_awaiter(instance& actor, task<T>& awaited) noexcept
        : actor_(actor), callee_(awaited.frame_) {}

    [[nodiscard]] bool await_ready() const noexcept { return false; }

    void await_suspend(std::coroutine_handle<> caller) const noexcept {
        callee_.promise().actor = &actor_;
        callee_.promise().caller = caller;
        actor_.coroutine().next = callee_;
    }

    T await_resume() const {
        std::exception_ptr& thrown = actor_.coroutine().thrown;
        if (thrown) std::rethrow_exception(std::exchange(thrown, {}));
        if constexpr (!std::is_void_v<T>) return std::move(*callee_.promise().value);
    }

private:
    instance& actor_;
    std::coroutine_handle<promise<T>> callee_;
};

/// Runs `body` as the handler or hook of `actor`.
template <class T>
void launch(instance& actor, task<T> body) {
    actor.coroutine();
    const auto frame = backstage::take(body);
    frame.promise().actor = &actor;
    actor.launch(frame);
}

}  // namespace detail
}  // namespace coppice
