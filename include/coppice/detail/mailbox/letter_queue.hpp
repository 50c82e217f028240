// Letters in order, packed end to end in blocks, so that a backlog takes little memory.
#pragma once

#include <coppice/detail/mailbox/letter.hpp>

#include <cstddef>
#include <cstdint>
#include <cstring>
#include <utility>

namespace coppice::detail {

/// A letter lies in a *segment* as its type, its form, the words that it uses, and for one of the
/// receiver's own its generation. No segment is empty, and they form a ring, so an empty queue is
/// one null pointer. Its owner empties it before it is destroyed.
class letter_queue {
public:
    letter_queue() noexcept = default;
    letter_queue(letter_queue&& other) noexcept : last_(std::exchange(other.last_, nullptr)) {}
    letter_queue& operator=(letter_queue&& other) noexcept {
        std::swap(last_, other.last_);
        return *this;
    }
    ~letter_queue() = default;

    [[nodiscard]] bool empty() const noexcept { return last_ == nullptr; }

    /// It may throw, and then has done nothing.
    [[COPPICE_ALWAYS_INLINE]] void push(worker* me, const letter& next) {
        if (last_ == nullptr || last_->end > last_->last_place) [[unlikely]]
            grow(me);
        last_->write(next);
    }

    /// The same, in a segment of its own that has this number.
    void push_numbered(worker* me, const letter& next, std::int64_t number);
    [[nodiscard]] std::int64_t first_number() const noexcept { return last_->next->number; }

    [[nodiscard]] letter front() const noexcept {
        letter first;
        static_cast<void>(last_->next->read(last_->next->begin, first));
        return first;
    }

    [[COPPICE_ALWAYS_INLINE]] void pop(worker* me, letter& into) noexcept {
        segment& first = *last_->next;
        first.begin = first.read(first.begin, into);
        if (first.begin == first.end) [[unlikely]]
            drop_first(me);
    }

    /// Messages in boxes come in runs, and one that has waited long is in no cache.
    void prefetch_first() const noexcept {
        if (empty()) return;
        if (const letter first = front(); first.kind() != mail::in_place) prefetch(first.pointer());
    }

    /// It takes constant time.
    void append(letter_queue later) noexcept {
        if (later.empty()) return;
        if (!empty()) std::swap(last_->next, later.last_->next);
        last_ = later.last_;
    }
    void prepend(letter_queue earlier) noexcept {
        earlier.append(std::move(*this));
        last_ = earlier.last_;
    }

    /// Whether `test` holds for any.
    [[nodiscard]] bool any(bool (*test)(const letter&, void*), void* with) const noexcept;

    /// Takes out each for which `test` holds.
    void remove_if(worker* me, bool (*test)(const letter&, void*), void* with) noexcept;

private:
    /// A write may store more words than its letter uses.
    static constexpr std::size_t longest = 2 + sizeof letter::words + sizeof letter::generation;

    struct segment {
        [[nodiscard]] std::byte* at(std::size_t offset) noexcept {
            return reinterpret_cast<std::byte*>(this) + offset;
        }

        [[COPPICE_ALWAYS_INLINE]] void write(const letter& it) noexcept {
            std::byte* const place = at(end);
            std::size_t size = 2 + it.bytes();
            place[0] = std::byte{it.type};
            place[1] = std::byte{it.form};
            std::memcpy(place + 2, it.words.data(), letter::word);
            if (it.bytes() > letter::word)
                std::memcpy(place + 2 + letter::word, &it.words[1], 2 * letter::word);
            if (it.is_own()) [[unlikely]] {
                std::memcpy(place + size, &it.generation, sizeof it.generation);
                size += sizeof it.generation;
            }
            end = static_cast<std::uint16_t>(end + size);
        }

        /// Returns where the next one begins.
        [[nodiscard, COPPICE_ALWAYS_INLINE]] std::uint16_t read(std::size_t offset,
                                                                letter& into) noexcept {
            const std::byte* const place = at(offset);
            into.type = static_cast<message_index>(place[0]);
            into.form = static_cast<std::uint8_t>(place[1]);
            std::size_t size = 2 + into.bytes();
            std::memcpy(into.words.data(), place + 2, letter::word);
            if (into.bytes() > letter::word)
                std::memcpy(&into.words[1], place + 2 + letter::word, 2 * letter::word);
            if (into.is_own()) [[unlikely]] {
                std::memcpy(&into.generation, place + size, sizeof into.generation);
                size += sizeof into.generation;
            }
            return static_cast<std::uint16_t>(offset + size);
        }

        segment* next;
        std::int64_t number;
        std::uint16_t begin;
        std::uint16_t end;
        std::uint16_t last_place;  ///< No letter may begin behind this.
    };

    void grow(worker* me);
    void add_segment(worker* me, std::size_t size, std::int64_t number);
    void drop_first(worker* me) noexcept;

    segment* last_ = nullptr;
};

}  // namespace coppice::detail
