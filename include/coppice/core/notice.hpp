// A message that an actor has arranged for itself: a tick, a monitor's news, a piped result.
#pragma once

#include <coppice/core/worker.hpp>

namespace coppice::detail {

/// On completion it takes a place in its subject's mailbox, outside the limit. The message itself
/// is made when that place comes up, in the actor's own turn, since making it runs users' code.
class notice : public operation {
public:
    explicit notice(worker& owner) noexcept : operation(owner, need::nothing) {
        on_expiry = success;
        place_.kind = mail::notice;
        place_.attachment = this;
        place_.generation = owner.generation;
    }

    /// Outside the lease.
    virtual envelope& make_message(lane& on) = 0;

    void cancel() noexcept {
        cancelled_ = true;
        complete(errc::stopping);
    }

    /// Its place has come up. Returns whether the message is still wanted.
    bool claim() noexcept {
        queued_ = false;
        return !cancelled_ && place_.generation == owner().generation;
    }

    /// A periodic timer keeps to its grid, and skips the ticks that it has missed.
    void expire() noexcept final {
        if (period == duration::zero()) return operation::expire();
        if (!owner().draining) post();
        const time_point now = home().now();
        home().timers.arm(*this, later(now, period - (now - due()) % period));
    }

    duration period{};

private:
    [[nodiscard]] worker& owner() const noexcept { return static_cast<worker&>(*subject); }

    void completed() noexcept final { post(); }

    void post() noexcept {
        if (queued_ || cancelled_ || !owner().is_active()) return;
        queued_ = true;
        retain();
        owner().box.push_notice(place_);
        owner().notice_mail();
    }

    envelope place_;
    bool queued_ = false;
    bool cancelled_ = false;
};

}  // namespace coppice::detail
