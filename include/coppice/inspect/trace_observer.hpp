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

/// Each tree is a process, each path a track, each instance a slice on it, and each fault a mark.
/// It remembers every path it has seen, so it is for a spell of investigation, not for a service's
/// whole life.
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
        track& row = track_of(happened.actor_type.empty() ? "(left out)" : happened.path, happened);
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
        std::uint64_t tree;
        std::size_t number;
        bool is_running = false;
    };

    track& track_of(std::string_view path, const event& happened) {
        std::map<std::string, track>& of_tree = tracks_[happened.tree];
        const auto [found, is_new] =
            of_tree.try_emplace(std::string(path), track{happened.tree, track_count_ + 1});
        track& row = found->second;
        if (!is_new) return row;
        ++track_count_;
        const auto name = [&](const std::string& what, std::string_view text) {
            write(row, happened.time,
                  R"("ph":"M","name":")" + what + R"(_name","args":{"name":)" +
                      detail::in_quotes(text) + "}");
        };
        if (of_tree.size() == 1)
            name("process",
                 happened.tree == 0 ? "runtime" : "tree " + std::to_string(happened.tree));
        name("thread", path.empty() ? "(root)" : path);
        return row;
    }

    /// Times are microseconds since the first event, spelt out so that no locale can touch them.
    void write(const track& row, time_point when, const std::string& fields) {
        const auto ns = std::chrono::nanoseconds(when - *origin_).count();
        out_ << (std::exchange(is_empty_, false) ? "\n{" : ",\n{") << fields << R"(,"pid":)"
             << std::to_string(row.tree) << R"(,"tid":)" << std::to_string(row.number)
             << R"(,"ts":)" << std::to_string(ns / 1000) << '.'
             << std::to_string(1000 + ns % 1000).substr(1) << '}';
    }

    std::ostream& out_;
    std::map<std::uint64_t, std::map<std::string, track>> tracks_;
    std::size_t track_count_ = 0;
    std::optional<time_point> origin_;
    bool is_empty_ = true;
};

}  // namespace coppice

#include <coppice/detail/base/restore_macros.inc>
