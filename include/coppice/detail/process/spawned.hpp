// A child process, and the thread that spawns it, listens to its bell and reaps it.
#pragma once

#include <coppice/detail/process/system.hpp>
#include <coppice/reply_to.hpp>

#include <array>
#include <atomic>
#include <cstddef>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <thread>
#include <utility>

namespace coppice::detail::process {

/// Wakes an actor's handler and its task. Any thread may use it.
class doorbell {
public:
    enum sleeper : std::uint8_t { handler, task };

    void wake_with(sleeper who, completion<void> call) {
        const std::lock_guard held(mutex_);
        calls_[who] = std::move(call);
    }

    void ring() {
        std::unique_lock held(mutex_);
        const auto due = std::exchange(calls_, {});
        held.unlock();
        for (const auto& each : due) {
            if (each) (*each)();
        }
    }

private:
    std::mutex mutex_;
    std::array<std::optional<completion<void>>, 2> calls_;
};

/// Linux ties a child's life to the thread that spawned it, and a pool's threads come and go. So
/// each child has a thread of its own.
class spawned {
public:
    spawned(posix::fittings with, std::string role, std::string label, doorbell& door)
        : fittings_(std::move(with)),
          door_(door),
          thread_([this, as = std::move(role), shown = std::move(label)] { live(as, shown); }) {}
    spawned(const spawned&) = delete;
    spawned& operator=(const spawned&) = delete;
    ~spawned() { end(); }

    /// Kills it if need be, and returns when it has gone.
    void end() noexcept {
        if (!thread_.joinable()) return;
        {
            const std::lock_guard held(mutex_);
            is_doomed_ = true;
            if (child_ != 0) posix::kill(child_);
        }
        thread_.join();
    }

    /// Sequentially consistent: a sleeper asks after it has told the doorbell.
    [[nodiscard]] bool has_ended() const noexcept { return has_ended_; }

    /// It has ended.
    [[nodiscard]] const std::string& ending() const noexcept { return ending_; }

private:
    void live(const std::string& role, const std::string& label) noexcept {
        posix::block_all_signals();
        attempt([&] {
            pid_t child = 0;
            const int failure = posix::spawn(fittings_, role, label, child);
            fittings_.bell = posix::descriptor();
            fittings_.memory = posix::descriptor();
            ending_ = failure == 0
                          ? watch(child)
                          : "its process cannot be started: " + posix::text_of_error(failure);
        });
        has_ended_ = true;
        door_.ring();
    }

    /// A child that is exiting keeps its status if it is killed too.
    std::string watch(pid_t child) {
        const posix::descriptor end = posix::watch_end_of(child);
        posix::heard last = set_child(child) ? posix::heard::hang_up : posix::heard::nothing;
        while (last <= posix::heard::ring) {
            last = posix::listen(fittings_.parents_bell.get(), end.get(), forever);
            if (last == posix::heard::ring) door_.ring();
        }
        set_child(0);
        posix::kill(child);
        const std::string how = posix::reap(child);
        return last == posix::heard::noise ? "its process wrote bad bytes" : how;
    }

    /// Returns whether it is to be killed.
    bool set_child(pid_t to) {
        const std::lock_guard held(mutex_);
        child_ = to;
        return is_doomed_;
    }

    posix::fittings fittings_;
    doorbell& door_;
    std::mutex mutex_;
    pid_t child_ = 0;  // It is 0 again before the number can be another's.
    bool is_doomed_ = false;
    std::string ending_;
    std::atomic<bool> has_ended_{false};
    std::thread thread_;
};

}  // namespace coppice::detail::process
