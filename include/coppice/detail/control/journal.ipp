// Writes and clears the journal's pages.
#pragma once

#include <coppice/detail/base/attempt.hpp>
#include <coppice/detail/base/text.hpp>
#include <coppice/detail/control/journal.hpp>

#include <utility>

namespace coppice::detail {

COPPICE_INLINE journal::~journal() {
    COPPICE_ASSERT(contents_.pages.empty());
    while (const page* const each = contents_.spare.pop_front()) delete each;
}

COPPICE_INLINE void journal::write(const event& happened, node* subject) noexcept {
    contents_.is_written = true;
    const auto kind = static_cast<std::size_t>(happened.kind);
    const auto make_room = [&] {
        if (contents_.last == nullptr || contents_.last->size == page::capacity) add_page();
        append(contents_.last->reasons, {happened.reason});
    };
    if (contents_.kept[kind] == capacity_per_kind || !attempt(make_room)) {
        contents_.left_out[kind] += happened.kind == event_kind::undelivered ? happened.count : 1;
        return;
    }
    ++contents_.kept[kind];
    if (subject != nullptr) subject->retain();
    contents_.last->entries[contents_.last->size++] = {happened, subject, happened.reason.size()};
}

[[COPPICE_COLD]] COPPICE_INLINE void journal::add_page() {
    page* const added = contents_.spare.empty() ? new page : contents_.spare.pop_front();
    contents_.pages.push_back(*added);
    contents_.last = added;
    added->reasons.reserve(page::capacity * 64);
}

COPPICE_INLINE void journal::swap(journal& other) noexcept {
    std::swap(contents_, other.contents_);
}

COPPICE_INLINE void journal::clear() noexcept {
    chain<page> spare = contents_.spare;
    while (page* const each = contents_.pages.pop_front()) {
        while (each->size > 0) {
            if (node* const subject = each->entries[--each->size].subject) subject->release();
        }
        each->reasons.clear();
        spare.push_back(*each);
    }
    contents_ = {};
    contents_.spare = spare;
}

}  // namespace coppice::detail
