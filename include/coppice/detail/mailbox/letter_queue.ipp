// The segments of a queue of letters.
#pragma once

#include <coppice/detail/mailbox/letter_queue.hpp>

namespace coppice::detail {

/// `size` counts its header.
COPPICE_INLINE void letter_queue::add_segment(worker* me, std::size_t size, std::int64_t number) {
    auto* const added = ::new (take_block(me, block_size(size)))
        segment{nullptr, number, sizeof(segment), sizeof(segment),
                static_cast<std::uint16_t>(size - longest)};
    added->next = empty() ? added : std::exchange(last_->next, added);
    last_ = added;
}

/// Most queues are short, so the first segment is.
[[COPPICE_NOINLINE]] COPPICE_INLINE void letter_queue::grow(worker* me) {
    const std::size_t lines = empty() ? 2 : last_->last_place < 2 * cache_line ? 5 : 16;
    add_segment(me, lines * cache_line - block_size::trailer, 0);
}

[[COPPICE_NOINLINE]] COPPICE_INLINE void letter_queue::push_numbered(worker* me, const letter& next,
                                                                     std::int64_t number) {
    add_segment(me, sizeof(segment) + longest, number);
    last_->write(next);
}

[[COPPICE_NOINLINE]] COPPICE_INLINE void letter_queue::drop_first(worker* me) noexcept {
    segment* const first = last_->next;
    (first == last_ ? last_ : last_->next) = first == last_ ? nullptr : first->next;
    give_block(me, first, block_size(first->last_place + longest));
}

[[COPPICE_COLD]] COPPICE_INLINE bool letter_queue::any(bool (*test)(const letter&, void*),
                                                       void* with) const noexcept {
    for (segment* each = last_; each != nullptr;) {
        each = each->next;
        letter it;
        for (std::size_t offset = each->begin; offset != each->end;) {
            offset = each->read(offset, it);
            if (test(it, with)) return true;
        }
        if (each == last_) break;
    }
    return false;
}

[[COPPICE_COLD]] COPPICE_INLINE void letter_queue::remove_if(worker* me,
                                                             bool (*test)(const letter&, void*),
                                                             void* with) noexcept {
    letter_queue kept;
    while (!empty()) {
        segment& first = *last_->next;
        std::size_t end = first.begin;
        letter it;
        for (std::size_t offset = first.begin; offset != first.end;) {
            const std::size_t from = std::exchange(offset, first.read(offset, it));
            if (test(it, with)) continue;
            std::memmove(first.at(end), first.at(from), offset - from);
            end += offset - from;
        }
        first.end = static_cast<std::uint16_t>(end);
        if (first.begin == first.end) {
            drop_first(me);
            continue;
        }
        (&first == last_ ? last_ : last_->next) = &first == last_ ? nullptr : first.next;
        letter_queue alone;
        alone.last_ = first.next = &first;
        kept.append(std::move(alone));
    }
    last_ = kept.last_;
}

}  // namespace coppice::detail
