// Puts one thread to sleep until another wakes it.
#pragma once

#include <coppice/detail/base/compiler.hpp>
#include <coppice/time.hpp>

#include <condition_variable>
#include <mutex>

namespace coppice::detail {

/// A wakeup that comes before the thread parks is kept. It must outlive each call of `unpark`.
class parker {
public:
    [[COPPICE_NOINLINE]] void park_until(time_point deadline) noexcept {
        std::unique_lock held(mutex_);
        while (!is_woken_) {
            if (deadline == end_of_time) {
                changed_.wait(held);
            } else if (changed_.wait_until(held, deadline) == std::cv_status::timeout) {
                break;
            }
        }
        is_woken_ = false;
    }

    [[COPPICE_NOINLINE]] void unpark() noexcept {
        mutex_.lock();
        is_woken_ = true;
        mutex_.unlock();
        changed_.notify_one();
    }

private:
    std::mutex mutex_;
    std::condition_variable changed_;
    bool is_woken_ = false;
};

}  // namespace coppice::detail
