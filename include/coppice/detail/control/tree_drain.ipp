// The stages of a drain.
#pragma once

#include <coppice/detail/base/attempt.hpp>
#include <coppice/detail/base/text.hpp>
#include <coppice/detail/control/tree_drain.hpp>

#include <string>

namespace coppice::detail {

COPPICE_INLINE void stop_supervisor(control_lock& held, node& supervisor,
                                    operation& done) noexcept {
    if (!supervisor.status(held).is_open) return done.complete_after_reaping(held, success);
    if (!supervisor.is_static_child() || supervisor.parent->status(held).is_active()) {
        return supervisor.parent->terminate(held, supervisor, done);
    }
    if (supervisor.status(held).now == phase::down) return done.complete(held, errc::restarting);
    supervisor.watch_end(held, done);
}

COPPICE_INLINE void tree_drain::begin(control_lock& held) noexcept {
    hold(held);
    lost_before_ = top_.lost(held);
    top_.begin_drain(held);
    expire(held);
}

COPPICE_INLINE void tree_drain::expire(shard_lock& held) noexcept {
    constexpr duration interval = std::chrono::milliseconds{1};
    if (is_stopping_) return look_again(with_control(held));
    if (!top_.status(held).is_open)
        return complete_after_reaping(with_control(held), errc::not_running);
    const time_point now = home().now();
    time_point next_look = later(now, interval);
    if (seal(with_control(held))) {
        if (is_idle(with_control(held))) return stop_tree(with_control(held));
        if (now >= deadline_) {
            failure_ = errc::timeout;
            top_.cut_drain_short(with_control(held), errc::timeout);
            return stop_tree(with_control(held));
        }
        if (deadline_ < next_look) next_look = deadline_;
    }
    held.timers().arm(*this, next_look);
}

/// Returns whether the seal has reached every node.
COPPICE_INLINE bool tree_drain::seal(control_lock& held) noexcept {
    if (is_sealed_) return true;
    held.run_chores();
    if (top_.is_settled(held) && top_.own_drain(held) != drain_stage::sealed) {
        top_.seal(held);
        held.run_chores();
    }
    is_sealed_ = top_.is_settled(held) && top_.own_drain(held) == drain_stage::sealed;
    return is_sealed_;
}

/// News of a busy node travels up by its ancestors' steps, so none of those may be waiting.
COPPICE_INLINE bool tree_drain::is_idle(control_lock& held) noexcept {
    held.collect_all();
    held.run_chores();
    const node_status& top = top_.status(held);
    return !held.has_new_chores() && top_.is_settled(held) && top.is_open && !top.holds_up_drain;
}

COPPICE_INLINE void tree_drain::stop_tree(control_lock& held) noexcept {
    is_stopping_ = true;
    if (failure_ == success && !top_.is_finishing(held)) {
        top_.set_finishing(held, this);
        if (deadline_ != end_of_time) held.timers().arm(*this, deadline_);
    }
    stop_supervisor(held, top_, *this);
}

COPPICE_INLINE void tree_drain::run(control_lock& held) noexcept {
    held.collect_all();
    if (held.has_new_chores()) return held.postpone(*this);
    const bool is_busy = !done() && top_.has_busy_children(held);
    if (failure_ == success && is_busy && !waiting_.empty() && home().now() >= deadline_)
        failure_ = errc::timeout;
    while ((!is_busy || failure_ != success) && !waiting_.empty()) {
        if (!held.spend()) return held.postpone(*this);
        waiting_.pop_front()->get_leave(held);
    }
    held.let_go(*this);
}

COPPICE_INLINE void tree_drain::completed(shard_lock& held) noexcept {
    look_again(with_control(held));
    top_.end_drain(with_control(held));
    if (failure_ != success) return outcome_->complete(held, failure_);
    if (status() != success) return outcome_->complete(held, errc::not_running);
    const std::uint64_t lost = top_.lost(with_control(held)) - lost_before_;
    std::string words;
    if (lost > 0)
        attempt([&] {
            append(words, {decimal(lost), " of the accepted messages will never be handled"});
        });
    outcome_->complete(held, lost > 0 ? errc::undelivered : success, words);
}

}  // namespace coppice::detail
