// A message in transit: an untyped header, with the message behind it in the same block.
#pragma once

#include <coppice/detail/base/attempt.hpp>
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
    own,     ///< From the receiver to itself; void once that instance has ended.
    ask,     ///< Void once `attachment` has completed.
    notice,  ///< Stands in for the tick or result that `attachment` will make when its turn comes.
};

struct envelope {
    envelope* behind = nullptr;
    void (*destroy_message)(envelope&) noexcept = nullptr;  ///< Null if there is nothing to do.
    counted* attachment = nullptr;                          ///< An owned reference.
    message_index index = 0;
    std::uint8_t size_class = 0;
    mail kind = mail::plain;
    std::uint32_t generation = 0;  ///< For `own` and `notice`: the instance it belongs to.
};

/// How messages of one type lie in an envelope.
template <class Message>
struct layout {
    static_assert(alignof(Message) <= max_block_alignment,
                  "coppice: a message may be aligned to 128 bytes at most");

    static constexpr std::size_t offset = std::max(sizeof(envelope), alignof(Message));
    static constexpr std::size_t size = offset + sizeof(Message);
    static constexpr std::uint8_t size_class = size_class_of(size, alignof(Message));

    static Message& open(envelope& sealed) noexcept {
        return *std::launder(static_cast<Message*>(place(&sealed)));
    }

    /// If the message's constructor throws, `block` goes back to `cache`.
    template <class Source>
    static envelope& seal(void* block, block_cache& cache, message_index index, Source&& message) {
        rollback give_back([&] { cache.give(block, size_class); });
        ::new (place(block)) Message(std::forward<Source>(message));
        give_back.dismiss();
        auto* const sealed = ::new (block) envelope{.index = index, .size_class = size_class};
        if constexpr (!std::is_trivially_destructible_v<Message>) {
            sealed->destroy_message = [](envelope& done) noexcept { open(done).~Message(); };
        }
        return *sealed;
    }

private:
    static void* place(void* block) noexcept { return static_cast<std::byte*>(block) + offset; }
};

/// For an envelope with no attachment. Runs the message's destructor, so never under the lease.
inline void dispose_plain(envelope& done, block_cache& cache) noexcept {
    if (done.destroy_message != nullptr) done.destroy_message(done);
    cache.give(&done, done.size_class);
}

inline void dispose(envelope& done, block_cache& cache) noexcept {
    counted* const attachment = done.attachment;
    dispose_plain(done, cache);
    if (attachment != nullptr) attachment->release();
}

}  // namespace coppice::detail
