// Something that completes exactly once: an ask, a command, a sleep, a wait for room or an exit.
#pragma once

#include <coppice/detail/base/wakeup.hpp>
#include <coppice/detail/control/node.hpp>
#include <coppice/error.hpp>

#include <atomic>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <utility>

namespace coppice::detail {

struct owner_tag;
struct suspect_tag;

inline constexpr std::string_view neglected_loop = "no thread is running the event loop";

/// What an operation needs of its subject.
enum class need : std::uint8_t { reply, room, start, end, exit, time, nothing };

/// Whether an operation that needs this may depend on its subject's taking a turn.
constexpr bool needs_turn(need what) noexcept { return what <= need::end; }

/// How an operation that an actor waits for counts in the wait graph.
enum class edge_kind : std::uint8_t {
    none,      ///< It does not depend on its subject's taking a turn.
    certain,   ///< Only its subject can end it.
    doubtful,  ///< Its subject has passed on the right to answer, so anyone may end it.
    pause,     ///< It holds back a sender, and may be released early.
};

/// The lock of its subject's shard guards it. Its outcome is constant once it is `done()`.
///
/// It may be in one list of its subject's, in one of the actor that began it, and among the wait
/// graph's suspects. Completion takes it out of all three.
class operation : public wakeup,
                  public timer,
                  public link<subject_tag>,
                  public link<owner_tag>,
                  public link<suspect_tag> {
public:
    operation(node& about, need what) noexcept : subject(about), needs(what) {}

    COPPICE_INLINE void destroy() noexcept final;

    [[nodiscard]] kernel& home() const noexcept { return subject->home; }

    /// Acquire: pairs with `publish`, and makes the outcome readable.
    [[nodiscard]] bool done() const noexcept { return done_.load(std::memory_order_acquire); }
    [[nodiscard]] errc status() const noexcept { return status_; }
    [[nodiscard]] const std::string& cause() const noexcept { return cause_; }

    /// Has the runtime keep it alive until it completes.
    void hold(shard_lock& /*held*/) noexcept {
        if (!std::exchange(is_held_, true)) retain();
    }

    /// Has it complete with `outcome` at `due`, unless it has completed by then.
    void expire_at(shard_lock& held, time_point due, errc outcome) noexcept;

    /// The first outcome wins.
    void complete(shard_lock& held, errc outcome, std::string_view why = {}) noexcept;

    /// Completes it once the reaper has destroyed what is now waiting for it, so that whoever waits
    /// for a child's end finds its arguments and undelivered messages gone.
    void complete_after_reaping(control_lock& held, errc outcome,
                                std::string_view why = {}) noexcept;

    /// Completes it with the outcome that it has, which at first is success.
    void publish(shard_lock& held) noexcept;

    /// The node that is suspended or paused on it, and hears when it completes.
    [[nodiscard]] node* waiter(const shard_lock& /*held*/) const noexcept { return waiter_; }
    void set_waiter(shard_lock& held, node& waiting) noexcept {
        waiter_ = &waiting;
        count_as_wait(held);
    }

    /// What it is piped from or stands in for in another runtime, if that may be an edge.
    [[nodiscard]] operation* abroad(const shard_lock& /*held*/) const noexcept {
        return needs == need::nothing && partner_ && needs_turn(partner_->needs) ? partner_.get()
                                                                                 : nullptr;
    }

    /// Whether nobody but the runtime has a reference to it, so that nobody can hear its outcome.
    [[nodiscard]] bool is_forsaken(const shard_lock& /*held*/) const noexcept {
        return is_held_ && is_sole_reference() && waiter_ == nullptr && !partner_ && !is_counted_;
    }

    /// The node on whose turns it depends.
    [[nodiscard]] virtual node& awaited(const shard_lock& /*held*/) const noexcept {
        return *subject;
    }

    /// The edge that it is for its waiter, if any.
    [[nodiscard]] wait_edge edge(const shard_lock& held) noexcept {
        if (as_edge(held) != edge_kind::none) return {&awaited(held), this};
        return {nullptr, abroad(held) != nullptr ? this : nullptr};
    }

    [[nodiscard]] bool is_edge(const shard_lock& held) const noexcept {
        return as_edge(held) != edge_kind::none || abroad(held) != nullptr;
    }

    /// Has `thread` woken when it completes.
    void set_sleeper(shard_lock& /*held*/, wakeup& thread) noexcept {
        COPPICE_ASSERT(!sleeper_);
        sleeper_ = ref<wakeup>(thread);
    }

    /// A command that waits in its supervisor's line is no edge until its turn comes.
    void set_in_line(control_lock& held, bool is_in_line) noexcept {
        is_in_line_ = is_in_line;
        if (!is_in_line && waiter_ != nullptr) waiter_->mark_wait(held);
    }

    [[nodiscard]] COPPICE_INLINE virtual edge_kind as_edge(const shard_lock& held) const noexcept;

    /// Ends it to break a cycle in the wait graph. `chain` names the cycle if that spans runtimes.
    COPPICE_INLINE virtual void break_off(control_lock& held, std::string_view chain);

    /// A thread has been blocked on it for a while, and may be what its subject is waiting for.
    COPPICE_INLINE virtual void look_in(control_lock& held) noexcept;

    /// A thread is blocked on it, and nobody has run its event loop for `how_long`.
    COPPICE_INLINE virtual void bear_neglect(control_lock& held, duration how_long) noexcept;

    COPPICE_INLINE void expire(shard_lock& held) noexcept override;

    /// Makes this and `source`, which may be of another runtime, complete when the other does. The
    /// caller holds no lock.
    void tie_to(operation& source) noexcept;

    /// If it is tied to an event loop's operation and its timer has expired, it sees to that loop's
    /// limits. It lets go of the lock meanwhile.
    void visit_partner(control_lock& held) noexcept;

    /// The caller has seen it `done()` with no lock, so on a shard what was sent before the outcome
    /// may still be on its way. Returns true.
    [[nodiscard]] bool catch_up() const noexcept;

    /// Returns when it has completed. The caller holds no lock.
    void block_until_done();

    const ref<node> subject;
    const need needs;
    bool is_open_ended = false;  ///< It has no deadline, on purpose. Only its maker sets this.
    std::uint8_t size_class = uncached;  ///< Otherwise it lies in a block: see `make_operation`.

protected:
    [[COPPICE_NOINLINE]] COPPICE_INLINE ~operation() override;

    /// `hold`, while only its maker knows of it.
    void hold_unshared() noexcept {
        is_held_ = true;
        retain_unshared(1);
    }

    /// Whether its completion touches only its subject, the actor that began it, and its waiter.
    /// With `is_young` it is in the list of the shard that has its heap.
    [[nodiscard]] bool is_private(const shard_lock& held, bool is_young) const noexcept {
        return !partner_ && (is_young || !list<operation, subject_tag>::is_linked(*this)) &&
               !list<operation, suspect_tag>::is_linked(*this) && held.covers(heap);
    }

    /// Lets a wait for an end store its value, just before its outcome can be seen.
    virtual void prepare_value(shard_lock& /*held*/) noexcept {}

    /// Lets a kind of operation act on its own completion.
    virtual void completed(shard_lock& /*held*/) noexcept {}

    void count_as_wait(shard_lock& held) noexcept {
        if (needs_turn(needs) && !std::exchange(is_counted_, true))
            subject->count_waiter(held, true);
    }

    /// Has its outcome complete `other` too, while only its maker knows of it.
    void report_to(operation& other) noexcept { partner_ = ref<operation>(other); }
    void report_to_nobody(shard_lock& held) noexcept { held.let_go(*partner_.detach()); }

private:
    friend class wait_graph;

    void plan_visit(shard_lock& held, duration delay) noexcept;

    /// Passes the outcome to a partner in another runtime.
    COPPICE_INLINE void fire_and_release() noexcept final;

    errc status_ = success;
    errc on_expiry_ = errc::timeout;
    bool is_held_ = false;
    bool is_counted_ = false;
    bool is_in_line_ = false;
    bool is_visitor_ = false;  // Its timer is for `visit_partner`.
    std::atomic<bool> done_{false};
    std::uint64_t marked_at_ = 0;  // The wait graph's count of marks when it last became an edge.
    std::string cause_;
    node* waiter_ = nullptr;
    ref<wakeup> sleeper_;
    ref<operation> partner_;
};

/// An operation with a value, which its one producer stores before completing it with success.
template <class T, class Kind = operation>
struct valued final : Kind {
    using Kind::Kind;
    std::optional<T> value;
};

template <class Kind>
struct valued<void, Kind> final : Kind {
    using Kind::Kind;
};

}  // namespace coppice::detail
