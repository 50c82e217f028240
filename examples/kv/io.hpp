// Plumbing that is not about actors: a descriptor that closes itself, and readiness callbacks.
#pragma once

#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include <cerrno>
#include <cstdint>
#include <functional>
#include <map>
#include <mutex>
#include <system_error>
#include <thread>
#include <utility>

namespace kv {

inline int checked(int status, const char* call) {
    if (status < 0) throw std::system_error(errno, std::generic_category(), call);
    return status;
}

class Descriptor {
public:
    explicit Descriptor(int fd) noexcept : fd_(fd) {}
    Descriptor(Descriptor&& other) noexcept : fd_(std::exchange(other.fd_, -1)) {}
    Descriptor& operator=(Descriptor&&) = delete;
    ~Descriptor() {
        if (fd_ >= 0) ::close(fd_);
    }

    operator int() const noexcept { return fd_; }

private:
    int fd_;
};

/// Stands for whatever callback I/O library a service uses.
class Poller {
public:
    Poller() { when_ready(quit_, EPOLLIN, {}); }
    Poller(const Poller&) = delete;
    Poller& operator=(const Poller&) = delete;
    ~Poller() {
        ::eventfd_write(quit_, 1);
        thread_.join();
    }

    /// Calls `callback` once, on the poller's thread.
    void when_ready(int fd, std::uint32_t events, std::function<void()> callback) {
        const std::lock_guard lock(mutex_);
        callbacks_[fd] = std::move(callback);
        epoll_event wanted{.events = events | EPOLLONESHOT, .data = {.fd = fd}};
        if (::epoll_ctl(epoll_, EPOLL_CTL_MOD, fd, &wanted) == 0) return;
        checked(::epoll_ctl(epoll_, EPOLL_CTL_ADD, fd, &wanted), "epoll_ctl");
    }

private:
    void run() {
        for (epoll_event ready{};;) {
            if (::epoll_wait(epoll_, &ready, 1, -1) != 1) continue;
            const int fd = ready.data.fd;
            if (fd == quit_) return;
            const std::lock_guard lock(mutex_);
            if (const auto callback = std::exchange(callbacks_[fd], {})) callback();
        }
    }

    Descriptor epoll_{checked(::epoll_create1(EPOLL_CLOEXEC), "epoll_create1")};
    Descriptor quit_{checked(::eventfd(0, EFD_CLOEXEC), "eventfd")};
    std::mutex mutex_;
    std::map<int, std::function<void()>> callbacks_;
    std::thread thread_{[this] { run(); }};
};

}  // namespace kv
