// The stages of a drain.
//
// The top supervisor seals its tree with a sweep. Each sealed node reports its standing to those
// above it, so one look at the top says how the whole tree stands, whatever its size.
// The top looks until nobody is busy, and then has itself stopped. Before each child's stop, its
// supervisor looks there again.
#pragma once

#include <coppice/detail/base/attempt.hpp>
#include <coppice/detail/supervision/supervisor_node.hpp>

#include <utility>

namespace coppice::detail {

[[COPPICE_COLD]] COPPICE_INLINE void drain_watch::bear_neglect(worker* me,
                                                               duration how_long) noexcept {
    if (deadline == end_of_time) return operation::bear_neglect(me, how_long);
    const bool is_late =
        how_long >= std::chrono::milliseconds{100} && std::chrono::steady_clock::now() >= deadline;
    if (is_late) complete(me, errc::timeout, neglected_loop);
}

/// A second drain of the same supervisor joins the first.
[[COPPICE_COLD]] COPPICE_INLINE bool supervisor_node::begin_drain(todo& after, drain_watch& done) {
    const lock::hold held = hold(after.me);
    if (!is_open_) return done.plan(errc::not_running, {}, {}), false;
    if (!drain_) drain_ = make_ref<drain_state>(*this, need_books(after.me));
    open_books({done.deadline, done.deadline});
    has_new_limit_ = true;
    status_changed(after, false);
    return add_watch(done);
}

/// It polls the more seldom the longer it has waited, and so is late by 2% at most.
[[COPPICE_COLD, COPPICE_NOINLINE]] COPPICE_INLINE bool supervisor_node::look_again(
    todo& after, time_point until, bool is_polling) noexcept {
    constexpr duration shortest = std::chrono::microseconds{20};
    constexpr duration longest = std::chrono::milliseconds{100};
    const time_point now = home.now();
    if (now >= until || !attempt([&] { need_waits(after.me); })) return false;
    if (is_polling) {
        if (now < polls_since_) polls_since_ = now;
        const duration nap = shortest + (now - polls_since_) / 64;
        if (const time_point next = later(now, nap < longest ? nap : longest); next < until)
            until = next;
    }
    waits()->poll = until;
    arm(after, until);
    return true;
}

[[COPPICE_NOINLINE]] COPPICE_INLINE bool supervisor_node::is_tree_quiet(todo& after) noexcept {
    if (patient_pacer() == nullptr || !pacer_->top.below.has_any(busy)) return true;
    if (look_again(after, pacer_->books.limits().work, true)) return false;
    pacer_->cut_short(errc::timeout);
    return true;
}

/// `child` is busy. Past the limit it may still handle what stop hooks have sent it.
[[COPPICE_COLD]] COPPICE_INLINE bool supervisor_node::has_had_its_time(todo& after,
                                                                       const node& child) noexcept {
    if (!is_tree_quiet(after)) return false;
    return is_out_of_time_ || pacer_->failure != errc::timeout ||
           !look_again(after, child.grace_until(), true);
}

/// It is settled. Returns whether it is to have itself stopped now.
[[COPPICE_COLD, COPPICE_NOINLINE]] COPPICE_INLINE bool supervisor_node::tend_drain(
    todo& after) noexcept {
    drain_state& drain = *drain_;
    if (!is_open_ || (drain.is_stopping && (drain.has_ended || phase_ == phase::down)))
        return end_drain(after), false;
    if (drain.is_stopping) return false;
    if (below.has_any(busy) || standing_now() != 0) {
        if (drain.failure == success && look_again(after, drain.books.limits().work, true))
            return false;
        drain.cut_short(errc::timeout);
        if (pacer_) pacer_->cut_short(errc::timeout);
    }
    if (!pacer_ && is_active()) pacer_ = drain_;
    stop_polling();
    return drain.is_stopping = true;
}

[[COPPICE_COLD]] COPPICE_INLINE void supervisor_node::end_drain(todo& after) noexcept {
    const ref<drain_state> drain = std::move(drain_);
    if (!drain->is_stopping) drain->cut_short(errc::not_running);
    if (pacer_.get() == drain.get()) pacer_ = {};
    close_books(drain->failure);
    status_changed(after, false);
}

[[COPPICE_NOINLINE]] COPPICE_INLINE void supervisor_node::cut_drain_short(todo& after) noexcept {
    const lock::hold held = hold(after.me);
    if (!pacer_) return;
    pacer_->cut_short(errc::not_running);
    wake(after);
}

}  // namespace coppice::detail
