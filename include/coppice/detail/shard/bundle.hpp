// Many small messages in one place of a mailbox, so that a backlog takes little memory.
#pragma once

#include <coppice/detail/shard/envelope.hpp>

#include <cstddef>
#include <cstdint>
#include <cstring>
#include <type_traits>

namespace coppice::detail {

inline constexpr std::size_t word_size = 8;

/// How many words a message takes in a bundle, or 0 if it cannot go in one.
template <class Message>
inline constexpr std::uint8_t words_of =
    std::is_trivially_copyable_v<Message> && layout<Message>::size_class == 0 &&
            layout<Message>::offset == sizeof(envelope)
        ? (sizeof(Message) + word_size - 1) / word_size
        : 0;

/// The rest of its block has the messages' words from the front, and their indexes from the back.
/// Its own `index` is that of its first message.
class bundle : public envelope {
public:
    static constexpr std::uint8_t small = 1;
    static constexpr std::uint8_t large = 3;

    explicit bundle(std::uint8_t its_class) noexcept
        : envelope{.size_class = its_class, .kind = mail::bundle},
          first_index_(static_cast<std::uint16_t>(block_sizes[its_class])),
          last_index_(first_index_) {}

    [[nodiscard]] bool empty() const noexcept { return first_index_ == last_index_; }

    /// Copies the message of `from`, unless there is no room.
    [[nodiscard]] bool push(const envelope& from, std::size_t words) noexcept {
        const std::size_t end = end_ + words * word_size;
        if (end >= last_index_) return false;
        if (empty()) index = from.index;
        copy(bytes() + end_, reinterpret_cast<const std::byte*>(&from + 1), words);
        end_ = static_cast<std::uint16_t>(end);
        bytes()[--last_index_] = std::byte{from.index};
        return true;
    }

    /// Moves its first message to `into`.
    void pop(envelope& into, std::size_t words) noexcept {
        into.index = index;
        copy(reinterpret_cast<std::byte*>(&into + 1), bytes() + begin_, words);
        drop(words);
    }

    void drop(std::size_t words) noexcept {
        begin_ = static_cast<std::uint16_t>(begin_ + words * word_size);
        if (--first_index_ != last_index_)
            index = static_cast<message_index>(bytes()[first_index_ - 1]);
    }

private:
    [[nodiscard]] std::byte* bytes() noexcept { return reinterpret_cast<std::byte*>(this); }

    /// A call of `memcpy` would cost more than the rest of a message's way.
    static void copy(std::byte* to, const std::byte* from, std::size_t words) noexcept {
        std::memcpy(to, from, word_size);
        for (std::size_t at = 1; at < block_sizes[0] / word_size && at < words; ++at)
            std::memcpy(to + at * word_size, from + at * word_size, word_size);
    }

    // These are offsets in its block.
    std::uint16_t begin_ = sizeof(bundle);
    std::uint16_t end_ = sizeof(bundle);
    std::uint16_t first_index_;
    std::uint16_t last_index_;
};

}  // namespace coppice::detail
