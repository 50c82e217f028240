// All that the untyped core knows of an actor's type.
#pragma once

#include <coppice/detail/shard/envelope.hpp>
#include <coppice/error.hpp>
#include <coppice/exit_reason.hpp>
#include <coppice/time.hpp>

#include <cstddef>
#include <cstdint>
#include <string_view>

namespace coppice::detail {

class actor_cell;
class shard_lock;
class kernel;
class request;
class sorter;
class thread_context;
struct parcel;
struct terms;
struct type_id;

/// The parts of a send that are too rare to inline. They are in sending.hpp.
struct slow_sends {
    /// Tries to hand a message to an actor, from any thread.
    send_result (*make_offer)(actor_cell&, const parcel&, const terms&);
    void* (*take_block)(kernel&, block_cache&, std::uint8_t size_class, std::size_t size);
    void (*flush_outbox)(kernel&) noexcept;
    void (*post_ask)(thread_context&, request&, envelope&, duration timeout) noexcept;
};

/// How one type of message is handled, and what it is called.
struct message_entry {
    void (*handle)(actor_cell&, envelope&);
    std::string_view type;
    const type_id* id;
    std::uint8_t words;  ///< See `words_of`.
    bool is_urgent;
};

/// It is constant. Its own functions are users' code, so no lock is held around them.
struct actor_vtable {
    /// It has each message at its index. Then comes one entry for `on_drain`, flushes and tasks.
    const message_entry* messages;
    message_index message_count;
    bool is_open_in_drain;  ///< A drain refuses none of its mail, as it stops its own intake.

    /// The instance and its arguments lie behind the cell, in one allocation of this size.
    std::size_t size;
    std::size_t alignment;

    void (*prepare)(actor_cell&) noexcept;  ///< Makes that space ready, with no instance in it.
    void (*construct)(actor_cell&);
    void (*call_start_hook)(actor_cell&);
    void (*call_stop_hook)(actor_cell&, const exit_reason&);
    void (*destruct)(actor_cell&) noexcept;
    void (*drop_arguments)(actor_cell&) noexcept;

    /// Senders find these here, so that a file which only sends does not compile the core.
    const slow_sends* sends;

    /// It is null without `on_drain`, so that a program with none does not compile it.
    void (*queue_drain_hook)(shard_lock&, actor_cell&) noexcept;

    /// The same, without an urgent message.
    sorter* (*make_sorter)(actor_cell&);
};

}  // namespace coppice::detail
