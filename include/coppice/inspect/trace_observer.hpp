// An observer that writes a timeline in Chrome's trace format, which Perfetto opens.
#pragma once

#include <coppice/detail/base/hide_macros.inc>

#include <coppice/inspect/quote.hpp>
#include <coppice/observer.hpp>

#include <chrono>
#include <map>
#include <optional>
#include <ostream>
#include <string>
#include <utility>

namespace coppice {

/// Each path is a track, each instance a slice on it, and each fault a mark. It remembers every
/// path it has seen, so it is for a spell of investigation, not for a service's whole life.
class trace_observer final : public observer {
public:
    /// `out` must outlive the observer, whose destructor ends the JSON array.
    explicit trace_observer(std::ostream& out) : out_(out) { out_ << '['; }
    ~trace_observer() override {
        // A stream of its own throws nothing, whatever `out` is set to do.
        std::ostream(out_.rdbuf()) << "\n]\n" << std::flush;
    }

    void on(const event& happened) override {
        using detail::in_quotes;
        origin_ = origin_.value_or(happened.time);
        track& row =
            track_of(happened.actor_type.empty() ? "(left out)" : happened.path, happened.time);
        const bool is_summary = happened.actor_type.empty();
        const bool starts = happened.kind == event_kind::started && !is_summary;
        const bool exits = happened.kind == event_kind::exited && !is_summary;
        if ((starts || exits) && std::exchange(row.is_running, starts)) {
            write(row, happened.time,
                  R"("ph":"E","args":{"exit":)" +
                      in_quotes(exits ? to_string(happened.exit) : "unknown") + R"(,"reason":)" +
                      in_quotes(happened.reason) + "}");
        }
        if (starts) {
            write(row, happened.time, R"("ph":"B","name":)" + in_quotes(happened.actor_type));
        } else if (!exits) {
            write(row, happened.time,
                  R"("ph":"i","s":"t","name":)" + in_quotes(to_string(happened.kind)) +
                      R"(,"args":{"message":)" + in_quotes(happened.message_type) +
                      R"(,"reason":)" + in_quotes(happened.reason) + R"(,"count":)" +
                      std::to_string(happened.count) + "}");
        }
    }

    void flush() override { out_.flush(); }

private:
    struct track {
        std::size_t number;
        bool is_running = false;
    };

    track& track_of(std::string_view path, time_point now) {
        const auto [found, is_new] =
            tracks_.try_emplace(std::string(path), track{tracks_.size() + 1});
        if (is_new) {
            write(found->second, now,
                  R"("ph":"M","name":"thread_name","args":{"name":)" +
                      detail::in_quotes(path.empty() ? "(root)" : path) + "}");
        }
        return found->second;
    }

    /// Times are microseconds since the first event, spelt out so that no locale can touch them.
    void write(const track& row, time_point when, const std::string& fields) {
        const auto ns = std::chrono::nanoseconds(when - *origin_).count();
        out_ << (std::exchange(is_empty_, false) ? "\n{" : ",\n{") << fields << R"(,"pid":1,"tid":)"
             << std::to_string(row.number) << R"(,"ts":)" << std::to_string(ns / 1000) << '.'
             << std::to_string(1000 + ns % 1000).substr(1) << '}';
    }

    std::ostream& out_;
    std::map<std::string, track> tracks_;
    std::optional<time_point> origin_;
    bool is_empty_ = true;
};

}  // namespace coppice

#include <coppice/detail/base/restore_macros.inc>
