// The thread of an actor that has one to itself.
#pragma once

#include <coppice/core/kernel.hpp>
#include <coppice/detail/base/parker.hpp>

#include <thread>

namespace coppice::detail {

class dedicated final : public private_thread {
public:
    explicit dedicated(kernel& home) : lane_(home, true), thread_([this] { run(); }) {}

    ~dedicated() override {
        {
            const access held(lane_.home);
            ending_ = true;
            lane_.home.raise(*bell_);
        }
        thread_.join();
    }

    void schedule(job& its_job) noexcept override {
        if (!list<job>::is_linked(its_job)) ready_.push_back(its_job);
        if (std::exchange(parked_, false)) lane_.home.raise(*bell_);
    }

private:
    void run() noexcept {
        kernel& home = lane_.home;
        const lane_scope scope(lane_);
        home.lock.acquire();
        while (!ending_) {
            job* const next = ready_.pop_front();
            parked_ = next == nullptr;
            home.host->react();
            if (next != nullptr) {
                home.run(*next, lane_);
                continue;
            }
            home.lend();
            bell_->wait();
            home.lock.acquire();
        }
        home.leave();
    }

    lane lane_;
    list<job> ready_;
    bool parked_ = false;
    bool ending_ = false;
    ref<bell> bell_ = make_ref<bell>();
    std::thread thread_;
};

}  // namespace coppice::detail
