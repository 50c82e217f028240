// The thread of an actor that has one to itself.
#pragma once

#include <coppice/detail/base/parker.hpp>
#include <coppice/detail/exec/engine.hpp>

#include <thread>
#include <utility>

namespace coppice::detail {

class dedicated final : public private_thread {
public:
    /// It counts itself in `busy` during each turn.
    dedicated(kernel& home, int& busy)
        : context_(home, thread_role::dedicated),
          home_(home),
          busy_(busy),
          thread_([this] { run(); }) {}

    [[COPPICE_COLD]] ~dedicated() override {
        {
            const control_lock held(home_);
            is_ending_ = true;
            held.wake(*parker_);
        }
        thread_.join();
    }

    void schedule(shard_lock& held, job& its_job) noexcept override {
        if (!list<job>::is_linked(its_job)) ready_.push_back(its_job);
        if (std::exchange(is_parked_, false)) held.wake(*parker_);
    }

private:
    void run() noexcept {
        const context_scope scope(context_);
        control_lock held(home_, context_);
        while (!is_ending_) {
            if (job* const next = held.life() == kernel_life::open ? ready_.pop_front() : nullptr) {
                ++busy_;
                run_one_job(held, *next, context_);
                --busy_;
                continue;
            }
            is_parked_ = true;
            const unlocked meanwhile(held);
            parker_->park();
        }
    }

    actor_thread context_;
    kernel& home_;
    ref<parker> parker_ = make_ref<parker>();

    // The lock guards these.
    int& busy_;
    list<job> ready_;
    bool is_parked_ = false;
    bool is_ending_ = false;

    std::thread thread_;
};

}  // namespace coppice::detail
