// An actor's turn: a batch of messages, or a step through the life of one instance.
//
// A turn begins and ends under the lock, and lends it out in between. The functions here that take
// no lock run in that gap, and may run users' code.
#pragma once

#include <coppice/detail/actor/actor_thread.hpp>
#include <coppice/detail/base/compiler.hpp>
#include <coppice/detail/shard/bundle.hpp>
#include <coppice/result.hpp>

#include <cstdint>
#include <exception>

namespace coppice::detail {

/// Turns what users' code has thrown into the failure of `actor`. Null is any other type.
void fail_on(actor_cell& actor, const std::exception* error) noexcept;
void fail_on(actor_cell& actor, const bad_result_access* error) noexcept;

template <class Code>
void run_users_code(actor_cell& actor, message_index activity, Code code) noexcept {
    lock::assert_none_held();
    actor.active().set_activity(activity);
    attempt_and_catch<bad_result_access>(code,
                                         [&actor](const auto* error) { fail_on(actor, error); });
}

inline void call_handler(actor_cell& actor, envelope& message) noexcept {
    const message_index index = message.index;
    run_users_code(actor, index, [&] { actor.vtable.messages[index].handle(actor, message); });
}

/// The handler of `message` has returned, or waits.
void finish_message(actor_cell& actor, envelope& message) noexcept;

/// Serves an ask, a notice or a message from the actor itself. Returns whether it counts as
/// handled.
bool serve_special(actor_cell& actor, envelope& place) noexcept;

/// Handles up to `budget` of its messages, and returns how many.
std::uint32_t serve_bundle(actor_cell& actor, bundle& packed, std::uint32_t budget) noexcept;

/// Returns how many messages count as handled.
inline std::uint32_t serve(actor_cell& actor, thread_context& on, chain<envelope>& batch,
                           std::uint32_t budget) noexcept {
    std::uint32_t handled = 0;
    do {
        envelope& message = *batch.pop_front();
        if (!batch.empty()) prefetch_to_write(batch.front());
        if (message.kind != mail::plain) [[unlikely]] {
            if (message.kind != mail::bundle) {
                handled += serve_special(actor, message) ? 1 : 0;
                continue;
            }
            auto& packed = static_cast<bundle&>(message);
            const std::uint32_t count = serve_bundle(actor, packed, budget);
            packed.empty() ? on.blocks.give(&packed, packed.size_class)
                           : batch.insert_after(nullptr, packed);
            handled += count;
            budget -= count - 1;
            continue;
        }
        actor.box.count_taken();
        ++handled;
        call_handler(actor, message);
        if (on.should_yield()) [[unlikely]] {
            finish_message(actor, message);
            break;
        }
        dispose_plain(message, on.blocks);
    } while (!batch.empty() && --budget > 0 && !on.should_yield());
    return handled;
}

/// Returns the turn's budget, which ends it when a waiting sender is due its release. It is 0 if
/// all of its mail is deferred.
std::uint32_t prepare_with_cold_state(control_lock& held, actor_cell& actor) noexcept;

/// Takes the instance as far through its life as it can go without a message. `lent` is the turn's
/// lock, which it takes back for a moment if the instance ends.
progress advance(control_lock& lent, actor_cell& actor, orders given) noexcept;

void take_lifecycle_turn(control_lock& held, actor_cell& actor, thread_context& on) noexcept;

/// Everything rare is kept out of line, as this is the path of every message. While a message is
/// the only thing to do, its receiver's turn follows at once, up to `hand_offs` times.
inline void take_turn(control_lock& held, actor_cell& first, thread_context& on,
                      int hand_offs) noexcept {
    std::uint32_t budget = on.budget;
    if (!first.begin_turn(held, on)) [[unlikely]] {
        if (!first.is_serving(held)) return take_lifecycle_turn(held, first, on);
        if (first.cold_if_any(held) != nullptr) budget = prepare_with_cold_state(held, first);
        if (budget == 0) return take_lifecycle_turn(held, first, on);
    }
    chain<envelope> batch = first.box.borrow(held);
    for (actor_cell* actor = &first;; --hand_offs) {
        held.lend();
        const std::uint32_t handled = serve(*actor, on, batch, budget);
        progress made = progress::none;
        if (on.should_yield()) [[unlikely]]
            made = advance(held, *actor, {});
        held.reclaim(on);

        on.handled += handled;
        held.totals().handled += handled;
        const bool may_hand_off = held.jobs().empty() && hand_offs > 0 && batch.empty() &&
                                  !on.should_yield() && !held.is_split();
        if (actor_cell* const next = may_hand_off ? actor->hand_off(held, on, batch) : nullptr) {
            actor = next;
            continue;
        }
        actor->box.give_back(held, batch);
        return actor->end_turn(held, on, made);
    }
}

}  // namespace coppice::detail
