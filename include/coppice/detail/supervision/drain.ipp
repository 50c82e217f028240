// The stages of a drain.
//
// The top supervisor seals its tree with a sweep. Each sealed node counts in `busy_children` above
// it while it has work, so one look at the top says how the whole tree stands, whatever its size.
// The top looks until that is 0, and then has itself stopped. Before each child's stop, its
// supervisor looks there again.
#pragma once

#include <coppice/detail/base/attempt.hpp>
#include <coppice/detail/base/text.hpp>
#include <coppice/detail/supervision/supervisor_node.hpp>

#include <string>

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
    ref<drain_state> made = make_ref<drain_state>(*this, done.deadline);
    const lock::hold held = hold(after.me);
    if (!is_open_) return done.plan(errc::not_running, {}, {}), false;
    need_waits(after.me);
    if (!drain_) {
        drain_ = std::move(made);
        is_draining.store(true, std::memory_order_relaxed);
        home.drains.fetch_add(1, std::memory_order_relaxed);
        status_changed(after, false);
    } else if (done.deadline < drain_->deadline.load()) {
        drain_->deadline = done.deadline;
        wake(after);
    }
    done.lost_before = lost.load(std::memory_order_relaxed);
    return add_watch(done);
}

/// It looks the more seldom the longer it has waited, and so is late by 2% at most. Short of memory
/// for a timer, the drain waits no longer.
[[COPPICE_COLD, COPPICE_NOINLINE]] COPPICE_INLINE void supervisor_node::poll_drain(
    todo& after, drain_state& drain) noexcept {
    constexpr duration shortest = std::chrono::microseconds{20};
    constexpr duration longest = std::chrono::milliseconds{100};
    const time_point now = home.now();
    const time_point deadline = drain.deadline;
    if (now >= deadline || !attempt([&] { need_waits(after.me); }))
        return drain.cut_short(errc::timeout);
    if (now < polls_since_) polls_since_ = now;
    const duration nap = shortest + (now - polls_since_) / 64;
    const time_point next = later(now, nap < longest ? nap : longest);
    waits()->poll = next < deadline ? next : deadline;
    arm(after, waits()->poll);
}

[[COPPICE_NOINLINE]] COPPICE_INLINE bool supervisor_node::is_tree_quiet(todo& after) noexcept {
    const auto is_cut_short = [this] { return is_out_of_time_ || pacer_->failure != success; };
    if (!is_cut_short() && pacer_->top.busy_children > 0) {
        poll_drain(after, *pacer_);
        if (!is_cut_short()) return false;
    }
    polls_since_ = end_of_time;
    return true;
}

/// It is settled. Returns whether it is to have itself stopped now.
[[COPPICE_COLD, COPPICE_NOINLINE]] COPPICE_INLINE bool supervisor_node::tend_drain(
    todo& after) noexcept {
    drain_state& drain = *drain_;
    if (!is_open_ || (drain.is_stopping && (drain.has_ended || phase_ == phase::down)))
        return end_drain(after), false;
    if (drain.is_stopping) return false;
    if (busy_children > 0 || !is_idle()) {
        poll_drain(after, drain);
        if (drain.failure == success) return false;
        if (pacer_) pacer_->cut_short(errc::timeout);
    } else if (!pacer_) {
        pacer_ = drain_;
    }
    polls_since_ = end_of_time;
    return drain.is_stopping = true;
}

[[COPPICE_COLD]] COPPICE_INLINE void supervisor_node::end_drain(todo& after) noexcept {
    const ref<drain_state> drain = std::move(drain_);
    if (!drain->is_stopping) drain->cut_short(errc::not_running);
    if (pacer_.get() == drain.get()) pacer_ = {};
    for (watch* each = watchers_.front(); each != nullptr; each = thin_list<watch>::after(*each)) {
        if (each->needs != need::drain || each->is_planned()) continue;
        const std::uint64_t count =
            lost.load(std::memory_order_relaxed) - static_cast<drain_watch*>(each)->lost_before;
        if (drain->failure != success || count == 0) {
            each->plan(drain->failure, {}, {});
            continue;
        }
        each->plan(errc::undelivered, {}, {});
        attempt([&] {
            append(each->reason->text,
                   {decimal(count), " of the accepted messages will never be handled"});
        });
    }
    is_draining.store(false, std::memory_order_relaxed);
    home.drains.fetch_sub(1, std::memory_order_relaxed);
    status_changed(after, false);
}

[[COPPICE_NOINLINE]] COPPICE_INLINE void supervisor_node::cut_drain_short(todo& after) noexcept {
    const lock::hold held = hold(after.me);
    if (!pacer_) return;
    pacer_->cut_short(errc::not_running);
    wake(after);
}

}  // namespace coppice::detail
