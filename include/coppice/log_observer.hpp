// The default observer: a line for each fault, with a storm's repeats folded into a count.
#pragma once

#include <coppice/event.hpp>
#include <coppice/printable.hpp>

#include <algorithm>
#include <cstdint>
#include <cstdio>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

namespace coppice {

/// Between flushes it writes the first five different events of each kind, actor type and message
/// type, and counts the rest. Control characters are escaped, so each event is exactly one line.
/// For one runtime at a time.
class log_observer final : public observer {
public:
    explicit log_observer(std::FILE* out = stderr) noexcept : out_(out) {}

    [[nodiscard]] bool wants(event_kind kind) const override {
        return kind != event_kind::started && kind != event_kind::exited;
    }

    void on(const event& happened) override {
        group& alike = group_of(happened);
        const bool is_repeat = alike.written > 0 && alike.last_path == happened.path &&
                               alike.last_reason == happened.reason;
        if (is_repeat || alike.written == lines_per_group || happened.actor_type.empty()) {
            alike.folded += happened.kind == event_kind::overrun ? 1 : happened.count;
        } else {
            ++alike.written;
            write_event(happened);
        }
        if (!is_repeat) {
            alike.last_path = happened.path;
            alike.last_reason = happened.reason;
        }
    }

    void flush() override {
        for (group& alike : groups_) {
            if (alike.folded > 0) write_count(alike);
            alike.written = 0;
            alike.folded = 0;
        }
    }

private:
    static constexpr int lines_per_group = 5;

    struct group {
        event_kind kind;
        std::string actor_type;
        std::string message_type;
        std::string last_path{};
        std::string last_reason{};
        int written = 0;
        std::uint64_t folded = 0;
    };

    group& group_of(const event& happened) {
        const auto known = std::find_if(groups_.begin(), groups_.end(), [&](const group& alike) {
            return alike.kind == happened.kind && alike.actor_type == happened.actor_type &&
                   alike.message_type == happened.message_type;
        });
        if (known != groups_.end()) return *known;
        return groups_.emplace_back(group{happened.kind, std::string(happened.actor_type),
                                          std::string(happened.message_type)});
    }

    void write_event(const event& happened) {
        add("coppice: ", happened.path.empty() ? "(root)" : happened.path, " (",
            happened.actor_type, ")");
        const std::string count = std::to_string(happened.count);
        switch (happened.kind) {
            case event_kind::undelivered:
                add(" left ", count, " undelivered");
                break;
            case event_kind::overrun:
                add(" has ", count, " messages, far past its limit");
                break;
            case event_kind::start_failed:
                add(" failed to start");
                break;
            case event_kind::gave_up:
                add(" gave up");
                break;
            case event_kind::stalled:
                add(" has stalled its senders");
                break;
            case event_kind::stuck:
                add(" is stuck");
                break;
            default:
                add(" ", to_string(happened.kind));
        }
        if (!happened.message_type.empty()) {
            add(happened.kind == event_kind::undelivered ? " " : " in ", happened.message_type);
        }
        if (!happened.reason.empty()) add(": ", happened.reason);
        end_line();
    }

    void write_count(const group& alike) {
        add("coppice: and ", std::to_string(alike.folded), " more ", to_string(alike.kind));
        if (!alike.actor_type.empty()) {
            add(" (", alike.actor_type, alike.message_type.empty() ? "" : ", ", alike.message_type);
            add("), the last at ",
                alike.last_path.empty() ? "(root)" : std::string_view(alike.last_path));
        }
        if (!alike.last_reason.empty()) add(": ", alike.last_reason);
        end_line();
    }

    template <class... Pieces>
    void add(const Pieces&... pieces) {
        (detail::append_printable(line_, pieces), ...);
    }

    void end_line() {
        line_ += '\n';
        std::fwrite(line_.data(), 1, line_.size(), out_);
        std::fflush(out_);
        line_.clear();
    }

    std::FILE* out_;
    std::vector<group> groups_;
    std::string line_;
};

inline std::shared_ptr<observer> default_observer() { return std::make_shared<log_observer>(); }

}  // namespace coppice
