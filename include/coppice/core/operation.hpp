// Something that completes exactly once: an ask, a command, a sleep, a wait for room or an exit.
#pragma once

#include <coppice/core/cell.hpp>
#include <coppice/detail/base/parker.hpp>
#include <coppice/error.hpp>

#include <atomic>
#include <optional>
#include <string>

namespace coppice::detail {

/// What an operation needs of its subject. All but `exit` and `nothing` are wait-graph edges.
enum class need : std::uint8_t { reply, room, start, end, exit, nothing };

/// Guarded by the lease of its subject's kernel. The outcome is constant once `done()`.
class operation : public signal, public alarm, public link<subject_tag>, public link<owner_tag> {
public:
    operation(cell& about, need what) noexcept : subject(about), needs(what) {}

    [[nodiscard]] kernel& home() const noexcept { return subject->home; }

    /// No lease. Acquire: pairs with `complete`, and makes the outcome readable.
    [[nodiscard]] bool done() const noexcept { return done_.load(std::memory_order_acquire); }

    /// Has the kernel keep it alive until it completes.
    void hold() noexcept {
        if (!std::exchange(held_, true)) retain();
    }

    void expire_after(duration delay) noexcept {
        hold();
        home().timers.arm(*this, later(home().now(), delay));
    }

    /// The first outcome wins.
    [[gnu::noinline]] void complete(errc outcome, std::string_view why = {}) noexcept {
        if (done()) return;
        status = outcome;
        assign(cause, why);
        publish();
    }

    /// Completes it once the janitor has destroyed what is now waiting for it, so that whoever
    /// waits for a child's end finds its arguments and undelivered messages gone.
    [[gnu::noinline]] void complete_after_sweep(errc outcome, std::string_view why = {}) noexcept {
        if (home().closed) return complete(outcome, why);
        status = outcome;
        assign(cause, why);
        hold();
        list<operation, subject_tag>::remove(*this);
        home().after_sweep.push_back(*this);
        home().call_janitor();
    }

    /// Completes it with the outcome that it has.
    [[gnu::noinline]] void publish() noexcept {
        kernel& held = home();
        list<operation, subject_tag>::remove(*this);
        list<operation, owner_tag>::remove(*this);
        held.timers.disarm(*this);
        done_.store(true, std::memory_order_release);
        completed();
        if (waiter != nullptr) std::exchange(waiter, nullptr)->wait_ended(*this);
        if (partner && &partner->home() == &held) {
            operation& other = *partner.detach();
            other.complete(status);
            held.let_go(other);
        }
        if (partner) held.raise(*this);
        if (sleeper) held.raise(*sleeper);
        if (held_) held.let_go(*this);
    }

    void expire() noexcept override { complete(home().closing ? errc::not_running : on_expiry); }

    /// Passes the outcome to a partner in another kernel.
    void fire() noexcept final {
        const ref<operation> other = std::move(partner);
        const access held(other->home());
        other->complete(status);
    }

    const ref<cell> subject;
    const need needs;
    errc status = success;
    errc on_expiry = errc::timeout;
    bool is_pause = false;  ///< The wait graph may end it early, with success.
    std::string cause;

    cell* waiter = nullptr;  ///< The actor that is suspended or paused on it.
    ref<bell> sleeper;       ///< The thread that is blocked on it.
    ref<operation> partner;  ///< Each of two partners completes when the other does.

    /// For an ask: the handler took a `reply_to`, so the answer may come from anywhere.
    /// Relaxed: the handler's thread takes the lease before anything depends on it.
    std::atomic<bool> deferred{false};
    bool handler_returned = false;
    bool reply_dropped = false;

protected:
    ~operation() override = default;
    virtual void completed() noexcept {}

private:
    bool held_ = false;
    std::atomic<bool> done_{false};
};

/// An operation with a value, which its one producer stores before completing it with success.
template <class T>
struct valued : operation {
    using operation::operation;
    std::optional<T> value;
};

template <>
struct valued<void> : operation {
    using operation::operation;
};

/// Outside the lease: makes `mine` and `source`, which may be of another kernel, partners.
inline void follow(operation& mine, operation& source) noexcept {
    {
        const access held(mine.home());
        if (!mine.done()) mine.partner = ref<operation>(source);
    }
    {
        const access held(source.home());
        if (mine.done()) source.complete(errc::stopping);
        if (!source.done()) {
            source.partner = ref<operation>(mine);
            return;
        }
    }
    const access held(mine.home());
    mine.complete(source.status);
}

/// Outside the lease: returns when `awaited` has completed.
inline void block_on(operation& awaited) {
    if (awaited.done()) return;
    kernel& home = awaited.home();
    const ref<bell> wake = make_ref<bell>();
    bool drives = false;
    {
        const access held(home);
        if (awaited.done()) return;
        drives = home.host->is_driven_by_caller();
        if (!drives) awaited.sleeper = wake;
    }
    if (drives) return home.host->drive_until(awaited);
    while (!awaited.done()) wake->wait();
}

}  // namespace coppice::detail
