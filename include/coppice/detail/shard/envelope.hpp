// A message in transit: an untyped header, with the message behind it in the same block.
#pragma once

#include <coppice/detail/base/block_cache.hpp>
#include <coppice/detail/base/counted.hpp>

#include <cstddef>
#include <cstdint>
#include <new>
#include <type_traits>
#include <utility>

namespace coppice::detail {

/// A message's place in its actor's `messages`. Unlike the address of a static, it is the same in
/// every shared library.
using message_index = std::uint8_t;
inline constexpr std::size_t max_messages = 250;

enum class mail : std::uint8_t {
    plain,
    own,     ///< The receiver sent it to itself. It is void once that instance has ended.
    ask,     ///< The attachment is a `request`, which has the message until its turn comes.
    notice,  ///< The attachment is a `notice`, which makes the message when its turn comes.
    bundle,  ///< It is a `bundle` of plain messages.
    answer,  ///< It is only in an outbox. The attachment is a `request` that has its value.
};

/// A `bundle` copies whole words from behind it, so its size is whole words on 32 bits too.
struct alignas(8) envelope {
    envelope* behind = nullptr;
    void (*destroy_message)(envelope&) noexcept = nullptr;  ///< Null if there is nothing to do.
    counted* attachment = nullptr;                          ///< The envelope owns this reference.
    message_index index = 0;
    std::uint8_t size_class = 0;
    mail kind = mail::plain;
    bool is_sorted : 1 = false;       ///< Its receiver's `sorter` has it.
    bool is_from_itself : 1 = false;  ///< The receiver sent or arranged it.
    std::uint32_t generation = 0;     ///< If so, this is the instance that it belongs to.
};

constexpr std::size_t round_up(std::size_t size, std::size_t alignment) noexcept {
    return (size + alignment - 1) / alignment * alignment;
}

/// How messages of one type lie in an envelope.
template <class Message>
struct layout {
    static_assert(alignof(Message) <= max_block_alignment,
                  "coppice: a message may be aligned to 128 bytes at most");

    static constexpr std::size_t offset = round_up(sizeof(envelope), alignof(Message));
    static constexpr std::size_t size = offset + sizeof(Message);
    static constexpr std::uint8_t size_class = size_class_of(size, alignof(Message));

    static Message& open(envelope& sealed) noexcept {
        return *std::launder(static_cast<Message*>(place(&sealed)));
    }

    /// Builds an envelope in `block`, which is still the caller's if the message's constructor
    /// throws.
    template <class Source>
    static envelope& seal(void* block, message_index index, Source&& message) {
        if constexpr (!std::is_trivially_constructible_v<Message, Source>) lock::assert_none_held();
        ::new (place(block)) Message(std::forward<Source>(message));
        auto* const sealed = ::new (block) envelope{.index = index, .size_class = size_class};
        if constexpr (!std::is_trivially_destructible_v<Message>) {
            sealed->destroy_message = [](envelope& done) noexcept { open(done).~Message(); };
        }
        return *sealed;
    }

private:
    static void* place(void* block) noexcept { return static_cast<std::byte*>(block) + offset; }
};

/// Destroys an envelope that has no attachment.
inline void dispose_plain(envelope& done, block_cache& cache) noexcept {
    lock::assert_none_held();
    if (done.destroy_message != nullptr) done.destroy_message(done);
    cache.give(&done, done.size_class);
}

inline void dispose(envelope& done, block_cache& cache) noexcept {
    counted* const attachment = done.attachment;
    dispose_plain(done, cache);
    if (attachment != nullptr) attachment->release();
}

}  // namespace coppice::detail
