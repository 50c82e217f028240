// Records a failure, and runs coroutines.
#pragma once

#include <coppice/detail/actor/activation.hpp>

#include <utility>

namespace coppice::detail {

[[COPPICE_NOINLINE]] COPPICE_INLINE activation::extras& activation::add_extras() {
    extras_ = new extras;
    return *extras_;
}

[[COPPICE_NOINLINE]] COPPICE_INLINE void activation::drop_extras() noexcept {
    delete extras_->frames.tasks;
    delete extras_;
}

[[COPPICE_NOINLINE]] COPPICE_INLINE void activation::fail(thread_context& on, exit_kind kind,
                                                          std::string_view why) noexcept {
    on.set_yield(true);
    if (std::exchange(has_failed_, true)) return;
    assign(stage_ == stage::stopping ? on.stop_hook_verdict : on.verdict, kind, why);
}

COPPICE_INLINE void activation::launch(thread_context& on, frame body) {
    coroutine_state& frames = extras_->frames;
    frames.outermost = frames.next = body;
    frames.refusals = 0;
    run_frames(on);
}

COPPICE_INLINE void activation::resume(thread_context& on, bool abandon) {
    coroutine_state& frames = extras_->frames;
    const frame waiting = std::exchange(frames.waiting, {});
    if (!abandon) frames.next = waiting;
    run_frames(on);
}

COPPICE_INLINE void activation::run_frames(thread_context& on) {
    coroutine_state& frames = extras_->frames;
    while (const frame next = std::exchange(frames.next, {})) next.resume();
    if (frames.waiting) return;
    if (!frames.outermost.done()) fail(on, exit_kind::shutdown, {});
    std::exchange(frames.outermost, {}).destroy();
    if (frames.thrown) std::rethrow_exception(std::exchange(frames.thrown, {}));
}

[[COPPICE_NOINLINE, COPPICE_COLD]] COPPICE_INLINE void fire_callbacks(
    std::stop_source& source) noexcept {
    lock::assert_none_held();
    source.request_stop();
}

[[COPPICE_NOINLINE]] COPPICE_INLINE void activation::drop(std::stop_source& source) noexcept {
    source = std::stop_source(std::nostopstate);
}

}  // namespace coppice::detail
