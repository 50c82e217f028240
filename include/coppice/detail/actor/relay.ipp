// An ask is forwarded as a second one, a *relay*, whose outcome completes the first.
//
// The two may be of different runtimes. However often it is passed on, only the newest relay lives.
#pragma once

#include <coppice/detail/actor/request.hpp>

namespace coppice::detail {

COPPICE_INLINE ref<request> request::make_relay(actor_cell& to) {
    request& first = origin();
    duration left = forever;
    {
        control_lock held(first.home());
        if (!first.is_open_ended) left = first.deadline(held) - first.home().now();
        if (left <= duration::zero()) first.complete(held, errc::timeout);
        if (first.done()) return {};
    }
    ref<request> relay = make_ref<valued<void, request>>(to, need::reply, left);
    relay->origin_ = ref<request>(first);
    relay->hops_ = hops_ + 1;
    relay->report_to(first);
    return relay;
}

COPPICE_INLINE void request::hand_over(request& relay) noexcept {
    if (origin_) {
        control_lock held(home());
        if (!done()) report_to_nobody(held);
        complete(held, success);
    }
    request& first = origin();
    control_lock held(first.home());
    first.is_passed_on_ = true;
    if (&relay.home() != &first.home() || relay.done()) return;
    if (first.done()) return relay.complete(held, errc::timeout);
    // Whoever has the relay may have passed it on, and that one in turn, before this.
    if (first.relay_ != nullptr && first.relay_->hops_ > relay.hops_) return;
    first.relay_ = &relay;
    relay.count_as_wait(held);
    // That may close a cycle, which is found from either end. The asker may be of another runtime.
    node* const asker = first.waiter(held);
    (asker != nullptr ? *asker : *relay.subject).mark_wait(held);
}

/// It has completed, as the first ask or as a relay.
[[COPPICE_NOINLINE]] COPPICE_INLINE void request::end_relay(shard_lock& held) noexcept {
    if (origin_ && &origin_->home() == &home() && origin_->relay_ == this)
        origin_->relay_ = nullptr;
    if (relay_ != nullptr) std::exchange(relay_, nullptr)->complete(held, errc::timeout);
}

COPPICE_INLINE void request::fail(errc code, std::string_view why) noexcept {
    control_lock held(home());
    complete(held, code, why);
}

}  // namespace coppice::detail
