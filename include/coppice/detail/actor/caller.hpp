// Whoever is calling a runtime, and how each kind of caller is held back.
#pragma once

#include <coppice/detail/actor/actor_cell.hpp>

#include <cstdint>
#include <stop_token>

namespace coppice::detail {

/// An actor is paused, which holds back its next message. A thread of the user's, or an actor that
/// has one to itself, is blocked.
class caller {
public:
    explicit caller(kernel& called) noexcept : called_(called), thread_(called.this_thread()) {
        if (thread_ != nullptr && thread_->actor != nullptr)
            actor_ = &actor_cell::of(*thread_->actor);
        if (actor_ != nullptr && &actor_->home == &called) local_ = actor_;
    }

    /// The actor whose turn it is, of any runtime or only of the one that is called; or null.
    [[nodiscard]] actor_cell* actor() const noexcept { return actor_; }
    [[nodiscard]] actor_cell* local_actor() const noexcept { return local_; }

    [[nodiscard]] bool is_dedicated() const noexcept {
        return thread_ != nullptr && thread_->role == thread_role::dedicated;
    }

    /// Whether its thread should wait for something that is `excess` messages past its limit.
    [[nodiscard]] bool blocks(const shard_lock& held, std::int64_t excess) const noexcept {
        if (thread_ == nullptr) return called_.host().lets_caller_wait(held, excess);
        return is_dedicated() && actor_ != nullptr && actor_->active().activity() <= max_messages;
    }

    /// Pauses its actor until `wait` completes. The caller holds no lock. Short of memory, it does
    /// not.
    [[COPPICE_NOINLINE, COPPICE_COLD]] void pause(operation& wait) const noexcept {
        attempt([&] {
            const ref<operation> own = in_own_runtime(wait);
            control_lock held(actor_->home);
            if (!own->done()) actor_->cold(held).flow.pause_until(held, *own);
        });
    }

    /// Blocks its thread until `wait` completes, its actor is told to stop, or `stop` is requested.
    /// The caller holds no lock.
    [[COPPICE_NOINLINE, COPPICE_COLD]] errc block(operation& wait,
                                                  const std::stop_token* stop) const {
        const auto end_wait = [&wait]() noexcept {
            control_lock held(wait.home());
            wait.complete(held, errc::stopping);
        };
        const rollback leave_line(end_wait);
        const ref<operation> own = actor_ != nullptr ? in_own_runtime(wait) : ref<operation>(wait);
        if (actor_ != nullptr) {
            control_lock held(actor_->home);
            if (actor_->refuses_waits(held)) own->complete(held, errc::stopping);
            if (!own->done()) actor_->wait_on(held, *own);
        }
        const std::stop_callback on_request(stop != nullptr ? *stop : std::stop_token{}, end_wait);
        wait.block_until_done();
        if (own.get() != &wait) {
            // The news may still be on its way to the stand-in.
            control_lock held(actor_->home);
            own->complete(held, wait.status());
        }
        return wait.status();
    }

private:
    /// `wait` itself, or a stand-in for it in its actor's runtime.
    [[nodiscard]] ref<operation> in_own_runtime(operation& wait) const {
        if (local_ != nullptr) return ref<operation>(wait);
        ref<operation> stand_in = make_ref<valued<void>>(*actor_, need::nothing);
        stand_in->tie_to(wait);
        return stand_in;
    }

    kernel& called_;
    thread_context* thread_;
    actor_cell* actor_ = nullptr;
    actor_cell* local_ = nullptr;
};

}  // namespace coppice::detail
