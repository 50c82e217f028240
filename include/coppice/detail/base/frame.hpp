// A suspended coroutine, which can be resumed or destroyed even if GCC 12 has laid it out wrongly.
#pragma once

#include <coroutine>

namespace coppice::detail {

/// A frame should begin with its two entry points, followed by its promise. GCC 12.2 puts a
/// variable ahead of them if a coroutine with no local variable awaits in the condition of an `if`.
/// Then the handle made from the promise finds the entry points, the handle that an awaiter is
/// given has the address that they expect, and neither works alone.
class frame {
public:
    frame() noexcept = default;
    frame(std::coroutine_handle<> from_promise, std::coroutine_handle<> from_awaiter) noexcept
        : entries_(from_promise), begin_(from_awaiter.address()) {}

    explicit operator bool() const noexcept { return begin_ != nullptr; }
    [[nodiscard]] bool done() const noexcept { return entries_.done(); }
    void resume() const { is_sound() ? entries_.resume() : call(0); }
    void destroy() const { is_sound() ? entries_.destroy() : call(1); }

private:
    [[nodiscard]] bool is_sound() const noexcept { return entries_.address() == begin_; }
    void call(int entry) const { static_cast<void (**)(void*)>(entries_.address())[entry](begin_); }

    std::coroutine_handle<> entries_;
    void* begin_ = nullptr;
};

}  // namespace coppice::detail
