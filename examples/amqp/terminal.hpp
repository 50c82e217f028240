// What amqp_shovel says as it runs.
#pragma once

#include <coppice/broker/shovel_memory.hpp>
#include <coppice/observer.hpp>
#include <coppice/printable.hpp>

#include <unistd.h>

#include <chrono>
#include <iostream>
#include <memory>
#include <string>
#include <string_view>
#include <unordered_set>

namespace amqp {

/// Writes whole lines, so that the observer's thread and the main one do not mix theirs.
class Terminal {
public:
    void say(std::string_view what) const {
        std::string line = is_watched_ ? "\r\033[Kamqp_shovel: " : "amqp_shovel: ";
        coppice::append_printable(line, what);
        std::cerr << line + '\n';
    }

    void show(const coppice::broker::shovel_status& status, coppice::duration taken) const {
        if (!is_watched_) return;
        const double rate =
            static_cast<double>(status.accepted) / std::chrono::duration<double>(taken).count();
        std::cerr << "\r\033[K" + std::to_string(status.accepted) + " moved, " +
                         std::to_string(static_cast<std::uint64_t>(rate)) + " a second, " +
                         std::to_string(status.in_flight) + " in flight, " +
                         std::string(to_string(status.state));
    }

private:
    bool is_watched_ = ::isatty(STDERR_FILENO) != 0;
};

/// Tells of each fault, but once a minute of one that comes again and again.
inline std::shared_ptr<coppice::observer> fault_reporter(Terminal terminal) {
    return coppice::observe([terminal, told = std::unordered_set<std::string>(),
                             forgets_at = coppice::time_point()](const coppice::event& it) mutable {
        if (it.kind != coppice::event_kind::crashed && it.kind != coppice::event_kind::stuck)
            return;
        if (it.time >= forgets_at) {
            told.clear();
            forgets_at = it.time + std::chrono::minutes{1};
        }
        const std::string who = it.path == "shovel" ? "" : std::string(it.path) + ": ";
        if (const auto [line, is_new] = told.insert(who + std::string(it.reason)); is_new)
            terminal.say(*line);
    });
}

}  // namespace amqp
