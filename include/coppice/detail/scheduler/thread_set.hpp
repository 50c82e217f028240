// Threads that end when they like, and are all joined in the end.
#pragma once

#include <coppice/detail/base/compiler.hpp>

#include <condition_variable>
#include <cstddef>
#include <memory>
#include <mutex>
#include <thread>

namespace coppice::detail {

/// Each thread that ends joins the one that ended before it, so only the last is left to join.
class thread_set {
public:
    /// Has a new thread call `Body` on `object`. It may throw, and then has done nothing.
    template <auto Body, class Object>
    void start(Object& object) {
        start([](void* it) noexcept { (static_cast<Object*>(it)->*Body)(); }, &object);
    }

    [[COPPICE_COLD, COPPICE_NOINLINE]] void join_all() noexcept {
        std::unique_lock held(mutex_);
        while (running_ > 0) ended_.wait(held);
        if (last_.joinable()) last_.join();
    }

private:
    [[COPPICE_COLD, COPPICE_NOINLINE]] void start(void (*body)(void*) noexcept, void* object) {
        auto handle = std::make_unique<std::thread>();
        std::thread& place = *handle;
        const std::lock_guard held(mutex_);
        place = std::thread([this, body, object, own = std::move(handle)] {
            body(object);
            leave(*own);
        });
        ++running_;
    }

    void leave(std::thread& own) noexcept {
        {
            const std::lock_guard held(mutex_);
            own.swap(last_);
            --running_;
            ended_.notify_all();
        }
        if (own.joinable()) own.join();
    }

    std::mutex mutex_;
    std::condition_variable ended_;
    std::thread last_;
    std::size_t running_ = 0;
};

}  // namespace coppice::detail
