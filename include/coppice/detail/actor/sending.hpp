// Sending: the quick way through a handler's outbox, and the general way under the lock.
#pragma once

#include <coppice/detail/actor/actor_cell.hpp>
#include <coppice/detail/actor/request.hpp>
#include <coppice/error.hpp>
#include <coppice/node_info.hpp>

#include <cstddef>
#include <cstdint>
#include <span>
#include <stop_token>
#include <type_traits>
#include <utility>

namespace coppice::detail {

// The general way.

/// A message that stays with its sender until it is accepted.
struct parcel {
    void* message;
    envelope& (*seal)(void* block, message_index index, void* message);
    std::size_t size;
    std::uint8_t size_class;
    message_index index;
    bool is_plain;  ///< Moving it copies a few bytes and runs no users' code.
    priority rank;

    template <class Message>
    static parcel of(Message& message, message_index index, priority rank) noexcept {
        using shape = layout<Message>;
        const auto seal = [](void* block, message_index at, void* source) -> envelope& {
            return shape::seal(block, at, std::move(*static_cast<Message*>(source)));
        };
        constexpr bool is_plain =
            std::is_trivially_move_constructible_v<Message> && shape::size_class != uncached;
        return {
            std::addressof(message), seal, shape::size, shape::size_class, index, is_plain, rank};
    }
};

struct terms {
    bool refuse_if_full = false;
    const std::stop_token* stop = nullptr;
    request* ask = nullptr;
    duration timeout = forever;
};

send_result make_offer(actor_cell& to, const parcel& what, const terms& how);
void* take_block(kernel& home, block_cache& blocks, std::uint8_t size_class, std::size_t size);
void flush_outbox(kernel& home) noexcept;
void post_ask(thread_context& mine, request& ask, envelope& message, duration timeout) noexcept;

inline constexpr slow_sends own_slow_sends{&make_offer, &take_block, &flush_outbox, &post_ask};

/// Leaves in `wait` what completes when `to` has room for each of `types`, unless the outcome can
/// be returned now.
errc wait_for_room(actor_cell& to, std::span<const message_index> types, ref<operation>& wait);

actor_status status_of(actor_cell& actor, std::span<const message_index> types) noexcept;

/// A thread of a runtime finds the memory in its cache of blocks. `sends` may be any actor's.
template <class Kind, class Subject, class... Arguments>
ref<Kind> make_operation(const slow_sends& sends, Subject& about, Arguments... arguments) {
    constexpr std::uint8_t size_class = size_class_of(sizeof(Kind), alignof(Kind));
    thread_context* const mine = size_class != uncached ? about.home.this_thread() : nullptr;
    if (mine == nullptr) return make_ref<Kind>(about, arguments...);
    void* block = mine->blocks.take_loose(size_class);
    if (block == nullptr)
        block = sends.take_block(about.home, mine->blocks, size_class, sizeof(Kind));
    Kind* const made = ::new (block) Kind(about, arguments...);
    made->size_class = size_class;
    return ref<Kind>::adopt(made);
}

// The quick way.

/// The calling thread's context, if a send from it to `to` can go through its outbox.
inline thread_context* buffering_thread(const actor_cell& to) noexcept {
    thread_context* const mine = to.home.this_thread();
    if (mine == nullptr || !mine->buffers(to.home.routing())) return nullptr;
    const gate entry = to.admits();
    const bool is_insider =
        entry == gate::insiders && actor_cell::of(*mine->actor).admits() == gate::insiders;
    return entry == gate::anyone || is_insider ? mine : nullptr;
}

/// The same, but null too where finding out takes a call, so that the quick way saves no registers.
inline thread_context* nearby_thread(const actor_cell& to) noexcept {
    const shard_set& home = to.home.routing();
    if (!home.was_made_in_this_library()) return nullptr;
    thread_context* const mine = home.this_thread();
    return mine != nullptr && mine->buffers(home) && to.admits() == gate::anyone ? mine : nullptr;
}

/// Builds an envelope in `block`, which goes back to `mine` if the message's constructor throws.
template <class Source>
envelope& seal_in(void* block, thread_context& mine, message_index index, Source&& message) {
    using shape = layout<std::remove_cvref_t<Source>>;
    rollback give_back([&] { mine.blocks.give(block, shape::size_class); });
    envelope& sealed = shape::seal(block, index, std::forward<Source>(message));
    give_back.dismiss();
    return sealed;
}

/// Estimates whether one more message would pass the limit of `to`, were all `buffered` for it. In
/// a run of sends to one actor it looks only at first, as that may be taking them on another core.
inline bool looks_full(thread_context& mine, const actor_cell& to,
                       std::uint32_t buffered) noexcept {
    if (buffered == 0) return to.box.depth() >= to.box.limit;
    if (buffered > 1 && mine.last_seen == &to && buffered < mine.room_seen) return false;
    mine.last_seen = &to;
    mine.room_seen = to.box.limit - to.box.depth();
    return buffered >= mine.room_seen;
}

/// It takes no atomic read-modify-write, and no lock until the outbox is full.
inline void post(thread_context& mine, actor_cell& to, envelope& message) noexcept {
    const std::uint32_t earlier = mine.out.push(to, message);
    // If this send may earn a pause, the shard must see it before the sender's next message.
    if (!mine.is_far[to.route()] && looks_full(mine, to, earlier)) [[unlikely]]
        mine.set_yield(true);
    if (earlier + 1 == outbox::capacity) [[unlikely]]
        to.vtable.sends->flush_outbox(to.home);
}

/// The same, for what goes in no mailbox.
inline void post_quietly(thread_context& mine, actor_cell& about, envelope& message) noexcept {
    if (mine.out.push(about, message) + 1 == outbox::capacity) [[unlikely]]
        about.vtable.sends->flush_outbox(about.home);
}

/// The calling thread's context, if an ask of `to` can go through its outbox.
inline thread_context* quick_asker(const actor_cell& to) noexcept {
    thread_context* const mine = nearby_thread(to);
    if (mine == nullptr || mine->actor == &to || mine->should_yield() || mine->is_far[to.route()])
        return nullptr;
    return actor_cell::of(*mine->actor).active().may_ask_quickly() ? mine : nullptr;
}

}  // namespace coppice::detail
