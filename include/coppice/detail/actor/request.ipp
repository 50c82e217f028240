// The ways in which an ask ends.
#pragma once

#include <coppice/detail/actor/request.hpp>

namespace coppice::detail {

COPPICE_INLINE void request::set_asker(shard_lock& held, actor_cell& asker) noexcept {
    asker_ = &asker;
    asker.count_open_ask(held, true);
    asker.own(held, *this);
}

[[gnu::noinline]] COPPICE_INLINE void request::answer() noexcept {
    control_lock held(home());
    complete(held, success);
}

/// While the handler runs, this may be the unwinding of its crash, so the handler's end decides.
[[gnu::noinline]] COPPICE_INLINE void request::drop_reply() noexcept {
    control_lock held(home());
    is_reply_dropped_ = true;
    if (!has_handler_returned_) return;
    const actor_cell& actor = actor_cell::of(*subject);
    if (!actor.is_crashing(held)) return complete(held, errc::no_reply);
    complete(held, errc::crashed, is_owed_ ? actor.exit_text(held) : "");
}

COPPICE_INLINE void request::handler_returned() noexcept {
    actor_cell& actor = actor_cell::of(*subject);
    const exit_reason& verdict = actor.thread().verdict;
    const bool has_failed = actor.active().has_failed();
    control_lock held(home());
    has_handler_returned_ = true;
    if (has_failed && verdict == exit_kind::crashed) {
        complete(held, errc::crashed, verdict.text);
    } else if (has_failed) {
        complete(held, errc::stopping);
    } else if (!is_deferred()) {
        complete(held, success);
    } else if (is_reply_dropped_) {
        complete(held, errc::no_reply);
    } else if (!done()) {
        is_owed_ = true;
        actor.count_open_ask(held, true);
    }
}

COPPICE_INLINE edge_kind request::as_edge(const shard_lock& /*held*/) const noexcept {
    if (needs != need::reply) return edge_kind::none;
    return is_deferred() ? edge_kind::doubtful : edge_kind::certain;
}

COPPICE_INLINE void request::completed(shard_lock& held) noexcept {
    if (asker_ != nullptr) asker_->count_open_ask(held, false);
    if (is_owed_) actor_cell::of(*subject).count_open_ask(held, false);
}

}  // namespace coppice::detail
