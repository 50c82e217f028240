// Carries events from a kernel's journal to the observer.
#pragma once

#include <coppice/core/path.hpp>

#include <memory>
#include <string>
#include <utility>

namespace coppice::detail {

/// Used by one thread at a time.
class reporter {
public:
    reporter(kernel& home, std::shared_ptr<observer> audience)
        : home_(home), audience_(std::move(audience)) {
        for (std::size_t kind = 0; kind < event_kinds; ++kind) {
            home.reported[kind] = audience_ && audience_->wants(static_cast<event_kind>(kind));
        }
    }

    [[nodiscard]] bool has_audience() const noexcept { return audience_ != nullptr; }

    /// When the observer is next to be flushed. Written under the lease.
    [[nodiscard]] time_point flush_due() const noexcept { return flush_due_; }

    /// Under the lease, which it lends out while the observer runs.
    void deliver() noexcept {
        if (home_.events.empty() && flush_due_ == end_of_time) return;
        const time_point now = home_.now();
        const bool flushes = now >= flush_due_;
        if (home_.events.empty() && !flushes) return;
        if (flushes || flush_due_ == end_of_time) {
            flush_due_ = flushes ? end_of_time : later(now, std::chrono::seconds{1});
        }
        tell(flushes);
    }

    /// Under the lease: delivers the last events, and lets the observer go.
    void close() noexcept {
        home_.reported = {};
        flush_due_ = end_of_time;
        if (!audience_) return;
        tell(true);
        home_.lend();
        audience_.reset();
        home_.lock.acquire();
    }

private:
    void tell(bool flushes) noexcept {
        std::swap(home_.events, taken_);
        home_.lend();
        std::size_t reason_begin = 0;
        for (const journal::entry& entry : taken_.entries) {
            event happened = entry.happened;
            happened.reason = std::string_view(taken_.reasons)
                                  .substr(reason_begin, entry.reason_end - reason_begin);
            reason_begin = entry.reason_end;
            if (entry.subject) {
                path_.clear();
                if (attempt(
                        [&] { append_path(path_, static_cast<const cell&>(*entry.subject)); })) {
                    happened.path = path_;
                }
            }
            attempt([&] { audience_->on(happened); });
        }
        for (std::size_t kind = 0; kind < event_kinds; ++kind) {
            if (taken_.left_out[kind] == 0) continue;
            const event summary{.kind = static_cast<event_kind>(kind),
                                .time = home_.now(),
                                .reason = "too many at once to report one by one",
                                .count = taken_.left_out[kind]};
            attempt([&] { audience_->on(summary); });
        }
        taken_.clear();
        if (flushes) attempt([this] { audience_->flush(); });
        home_.lock.acquire();
    }

    kernel& home_;
    std::shared_ptr<observer> audience_;
    journal taken_;
    std::string path_;
    time_point flush_due_ = end_of_time;
};

}  // namespace coppice::detail
