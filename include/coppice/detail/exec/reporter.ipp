// Takes the journal's pages, and reads them to the observer.
#pragma once

#include <coppice/detail/control/path.hpp>
#include <coppice/detail/exec/reporter.hpp>

#include <utility>

namespace coppice::detail {

[[COPPICE_COLD]] COPPICE_INLINE reporter::reporter(std::shared_ptr<observer> audience)
    : audience_(std::move(audience)) {
    for (std::size_t kind = 0; kind < event_kinds; ++kind) {
        wanted_[kind] = audience_ && audience_->wants(static_cast<event_kind>(kind));
    }
}

COPPICE_INLINE void reporter::deliver(control_lock& held) noexcept {
    if (held.events().empty() && flush_due_ == end_of_time) return;
    const time_point now = held.home().now();
    const bool flushes = now >= flush_due_;
    if (held.events().empty() && !flushes) return;
    if (flushes || flush_due_ == end_of_time) {
        flush_due_ = flushes ? end_of_time : later(now, std::chrono::seconds{1});
    }
    tell(held, flushes);
}

[[COPPICE_COLD]] COPPICE_INLINE void reporter::close(control_lock& held) noexcept {
    held.set_reported({});
    flush_due_ = end_of_time;
    if (!audience_) return;
    tell(held, true);
    const unlocked meanwhile(held);
    audience_.reset();
}

[[COPPICE_NOINLINE]] COPPICE_INLINE void reporter::tell(control_lock& held, bool flushes) noexcept {
    held.events().swap(taken_);
    const unlocked meanwhile(held);
    for (const journal::page* each = taken_.first_page(); each != nullptr; each = each->behind) {
        tell_page(*each);
    }
    for (std::size_t kind = 0; kind < event_kinds; ++kind) {
        if (taken_.left_out(kind) == 0) continue;
        const event summary{.kind = static_cast<event_kind>(kind),
                            .time = held.home().now(),
                            .reason = "too many at once to report one by one",
                            .count = taken_.left_out(kind)};
        attempt([&] { audience_->on(summary); });
    }
    taken_.clear();
    if (flushes) attempt([this] { audience_->flush(); });
}

[[COPPICE_COLD]] COPPICE_INLINE void reporter::tell_page(const journal::page& written) noexcept {
    const char* reason = written.reasons.data();
    for (std::size_t at = 0; at < written.size; ++at) {
        const journal::entry& entry = written.entries[at];
        event happened = entry.happened;
        happened.reason = {reason, entry.reason_size};
        reason += entry.reason_size;
        path_.clear();
        if (entry.subject != nullptr && attempt([&] { append_path(path_, *entry.subject); })) {
            happened.path = path_;
            happened.tree = tree_number_of(*entry.subject);
        }
        attempt([&] { audience_->on(happened); });
    }
}

}  // namespace coppice::detail
