// A backlog of small messages is packed in bundles as it comes, and unpacked as it is handled.
#pragma once

#include <coppice/detail/actor/sending.hpp>
#include <coppice/detail/actor/turn.hpp>
#include <coppice/detail/shard/bundle.hpp>

namespace coppice::detail {

/// A bundle begins only behind another message that could be in one, and is large only behind a
/// full one. So no mix of messages takes much more memory for being packed.
[[COPPICE_NOINLINE]] COPPICE_INLINE bool actor_cell::pack_anew(shard_lock& held,
                                                               const envelope& message,
                                                               block_cache& blocks) noexcept {
    constexpr std::int64_t backlog = 16;
    const envelope& last = *box.queue(held).back();
    const bool follows_bundle = last.kind == mail::bundle;
    if (!follows_bundle && (box.depth() < backlog || last.kind != mail::plain ||
                            vtable.messages[last.index].words == 0))
        return false;
    const std::uint8_t size_class = follows_bundle ? bundle::large : bundle::small;
    void* block = nullptr;
    if (!attempt([&] { block = take_block(home, blocks, size_class, 0); })) return false;
    bundle& made = *::new (block) bundle(size_class);
    box.queue(held).push_back(made);
    return made.push(message, vtable.messages[message.index].words);
}

/// An actor with mail in its queue needs no scheduling for more.
COPPICE_INLINE bool actor_cell::pack(shard_lock& held, envelope& message,
                                     block_cache& blocks) noexcept {
    envelope* const last = box.queue(held).back();
    const std::size_t words = vtable.messages[message.index].words;
    if (last == nullptr || words == 0 || message.kind != mail::plain || admits() != gate::anyone)
        return false;
    const bool fits =
        last->kind == mail::bundle && static_cast<bundle&>(*last).push(message, words);
    if (!fits && !pack_anew(held, message, blocks)) return false;
    box.count_put(held, 1);
    blocks.give(&message, 0);
    return true;
}

/// In a run of messages for one full mailbox, the last does the pressing back for all.
[[COPPICE_FLATTEN]] COPPICE_INLINE void actor_cell::deliver_burst(shard_lock& held,
                                                                  thread_context& on) noexcept {
    envelope last_packed;
    actor_cell* packed_for = nullptr;
    const auto end_run = [&] {
        if (packed_for != nullptr && packed_for->box.depth() > packed_for->box.limit)
            backpressure::press_back(held, *packed_for, *this, last_packed);
    };
    on.out.drain(held, [&](resident& receiver, envelope& message) {
        actor_cell& to = of(receiver);
        if (&to != packed_for) end_run();
        last_packed.index = message.index;
        const bool is_packed =
            &to != this && message.kind == mail::plain && to.pack(held, message, on.blocks);
        packed_for = is_packed ? &to : nullptr;
        if (!is_packed) deliver_one(held, to, message);
    });
    end_run();
}

/// Short of memory for an envelope, the actor crashes and keeps the messages.
[[COPPICE_NOINLINE, COPPICE_FLATTEN]] COPPICE_INLINE std::uint32_t serve_bundle(
    actor_cell& actor, bundle& packed, std::uint32_t budget) noexcept {
    thread_context& on = actor.thread();
    envelope* message = nullptr;
    run_users_code(actor, packed.index,
                   [&] { message = ::new (take_block(actor.home, on.blocks, 0, 0)) envelope; });
    if (message == nullptr) return 0;
    std::uint32_t handled = 0;
    do {
        packed.pop(*message, actor.vtable.messages[packed.index].words);
        actor.box.count_taken();
        call_handler(actor, *message);
    } while (++handled < budget && !packed.empty() && !on.should_yield());
    finish_message(actor, *message);
    return handled;
}

}  // namespace coppice::detail
