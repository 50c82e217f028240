// A node of a supervision tree: the part of an actor or supervisor that outlives its restarts.
#pragma once

#include <coppice/detail/base/counted.hpp>
#include <coppice/detail/base/list.hpp>
#include <coppice/detail/control/spec.hpp>
#include <coppice/detail/shard/shard.hpp>
#include <coppice/exit_reason.hpp>
#include <coppice/node_info.hpp>

#include <cstdint>
#include <string>
#include <string_view>

namespace coppice::detail {

class chore;
class control_lock;
class kernel;
class leaf_node;
class node;
class operation;
class supervisor_node;
struct node_record;
struct sibling_tag;
struct subject_tag;

enum class phase : std::uint8_t { down, starting, running, stopping };

/// A drain first marks every node of its tree, and only then seals them against outsiders. So no
/// actor in the tree is ever taken for an outsider.
enum class drain_stage : std::uint8_t {
    none,
    marked,
    sealed,
    finished,  ///< The drain is stopping this actor, which takes no more mail.
};

/// Where a node is in its life. Only the node itself changes it.
struct node_status {
    [[nodiscard]] bool is_active() const noexcept {
        return now == phase::starting || now == phase::running;
    }

    [[nodiscard]] node_state state() const noexcept {
        if (now == phase::down) return is_open ? node_state::restarting : node_state::stopped;
        if (now == phase::running) return node_state::running;
        return now == phase::starting ? node_state::starting : node_state::stopping;
    }

    phase now = phase::down;
    bool is_open = true;          ///< It runs, or will without anyone asking.
    bool is_retired = false;      ///< It has left its tree for ever.
    bool has_started = false;     ///< This instance got through its start.
    bool is_out_of_time = false;  ///< Its stop deadline, or an ancestor's, has passed.
    drain_stage drain = drain_stage::none;
    bool holds_up_drain = false;  ///< Its supervisor counts it as sealed and not idle.
};

/// What a supervisor remembers of one child. Only that supervisor changes it.
struct child_record {
    std::uint32_t restarts = 0;
    bool is_first_start = true;  ///< No instance has started under this instance of the supervisor.
    bool is_dismissed = false;   ///< It is being stopped, and will not be restarted.

    /// How it ended, for someone who hears of that later: the monitor of a dynamic child that has
    /// ended by itself, or a static supervisor that was busy. Otherwise it is `not_running`.
    exit_kind kept_exit = exit_kind::not_running;
};

/// The supervisor's record of a child that has backoff.
struct backoff_history {
    std::uint32_t failures = 0;  ///< In a row.
    time_point started_at{};
};

/// What a node waits for, if anything. `via` is null where the order of starts and stops is the
/// cause. `to` is null, and `via` is not, where the wait leads to another runtime.
struct wait_edge {
    node* to = nullptr;
    operation* via = nullptr;
};

/// What most nodes never need, kept apart so that an idle actor stays small. As a timer it is the
/// node's start or stop deadline, or while the node is down the end of its backoff.
class cold_state : public timer {
public:
    explicit cold_state(node& of) noexcept : owner_(of) {}
    virtual ~cold_state() = default;

    COPPICE_INLINE void expire(shard_lock& held) noexcept final;

    backoff_history backoff;
    std::uint32_t chores = 0;                   ///< See `node::begin_chore`.
    std::string exit_text;                      ///< See `node::keep_exit_text`.
    list<operation, subject_tag> end_watchers;  ///< These wait for it to be down.

private:
    node& owner_;
};

/// The tree holds one reference to each node until it is retired, and each address holds one. A
/// node with references holds one to its parent. A static supervisor's children are deleted with
/// it, so that a handle can find them for as long as it exists.
///
/// Members that take no lock may be called from any thread. Only an actor uses its `entrance`,
/// which lies here because it fills a gap.
class node : public counted, public entrance, public link<sibling_tag> {
public:
    // Its place in the tree, which is fixed before anyone else can reach it.

    void place_statically(std::uint32_t position, std::uint32_t replica) noexcept {
        is_static_child_ = true;
        place_ = std::uint64_t{replica} << 32U | position;
    }
    void place_dynamically(std::uint64_t number) noexcept { place_ = number; }

    [[nodiscard]] bool is_static_child() const noexcept { return is_static_child_; }

    [[nodiscard]] bool is_child_of(const node& supervisor) const noexcept;

    /// Its place among a static supervisor's children.
    [[nodiscard]] std::uint32_t position() const noexcept {
        return static_cast<std::uint32_t>(place_);
    }

    /// Which replica it is, or which dynamic child.
    [[nodiscard]] std::uint64_t number() const noexcept {
        return is_static_child_ ? place_ >> 32U : place_;
    }

    /// Adds a reference to a static child that may have none left, given one to an ancestor.
    [[nodiscard]] ref<node> revive() noexcept;

    COPPICE_INLINE void destroy() noexcept final;

    /// Drops a reference under the lock. A static child never waits among the garbage, as it may be
    /// revived and dropped again meanwhile.
    void let_go(shard_lock& held) noexcept;

    [[nodiscard]] const node_status& status(const shard_lock& /*held*/) const noexcept {
        return status_;
    }
    [[nodiscard]] child_record& record(control_lock& /*held*/) noexcept { return record_; }
    [[nodiscard]] const child_record& record(const control_lock& /*held*/) const noexcept {
        return record_;
    }

    [[nodiscard]] bool is_on_first_life(const shard_lock& /*held*/) const noexcept {
        return record_.restarts == 0;
    }

    /// Makes it if need be, which may throw.
    cold_state& cold(shard_lock& held);
    [[nodiscard]] cold_state* cold_if_any(const shard_lock& /*held*/) const noexcept {
        return cold_;
    }

    /// Makes its cold state before anyone else can reach it.
    void prepare_cold();

    /// Has `long_job`, which is part of its end, go on in later holds. Until `end_chore` follows,
    /// its supervisor decides nothing and no new instance runs. Its cold state must exist.
    void begin_chore(control_lock& held, chore& long_job) noexcept;
    void end_chore(control_lock& held) noexcept;

    [[nodiscard]] bool has_chores(const shard_lock& /*held*/) const noexcept {
        return cold_ != nullptr && cold_->chores > 0;
    }

    /// Whether all that follows from its last end is done, but for the reaper's part.
    [[nodiscard]] bool is_at_rest(const control_lock& held) const noexcept;

    // What its supervisor does to it.

    /// Begins an instance. The parent hears `child_started` or `child_ended`, never from within.
    virtual void start(control_lock& held) noexcept = 0;

    /// Asks the instance to end; harmless if it is ending. `for_good` says that no restart follows.
    virtual void stop(control_lock& held, bool for_good) noexcept = 0;

    /// Says whether it and all below it are going to run. Only a node that is down may be closed.
    void set_open(control_lock& held, bool is_open) noexcept;

    /// Takes on its parent's retirement, drain and passed deadline, and hands them further down.
    void inherit(control_lock& held) noexcept;

    /// Ends it for ever. It is down, and its parent no longer lists it.
    void retire(control_lock& held) noexcept;

    void disarm_deadline(shard_lock& held) noexcept {
        if (cold_ != nullptr) held.timers().disarm(*cold_);
    }

    /// Keeps the words of its exit for someone who hears of it later. Short of memory, they are
    /// lost.
    void keep_exit_text(shard_lock& held, std::string_view text) noexcept;
    [[nodiscard]] std::string_view exit_text(const shard_lock& held) const noexcept;

    // What anyone may do to it.

    /// Ends the instance as if it had crashed by itself.
    virtual void crash(control_lock& held, std::string_view why) noexcept = 0;

    /// `started` completes with the outcome of the next start.
    void watch_start(control_lock& held, operation& started) noexcept;

    /// Gives up the operation that waits for its start, if nobody can hear of that.
    [[nodiscard]] ref<operation> take_forsaken_watcher(control_lock& held) noexcept;

    /// `ended` completes once it is down. Its cold state must exist.
    void watch_end(control_lock& held, operation& ended) noexcept;

    /// `monitor` is a `valued<exit_reason>`, which gets the reason of the next exit.
    void watch_exit(control_lock& held, operation& monitor) noexcept;

    // What the wait graph and snapshots ask of it.

    /// The first thing that must happen before it can take its next message, or finish starting or
    /// stopping.
    [[nodiscard]] virtual wait_edge blocker(const shard_lock& held) const noexcept = 0;

    /// Whether `edge`, its own, is only the guess of an actor that defers its mail.
    [[nodiscard]] bool guesses(const shard_lock& /*held*/, wait_edge edge) const noexcept {
        return edge.via == nullptr && status_.now == phase::running && !spec.is_supervisor;
    }

    /// Something that it awaited, or was paused on, has completed.
    virtual void wait_ended(shard_lock& held, operation& wait) noexcept = 0;

    /// How much it has to do, where 1 is a full mailbox.
    [[nodiscard]] virtual double pressure(const shard_lock& held) const noexcept = 0;

    /// A wait for it begins or ends. A count that reaches its limit stays there.
    void count_waiter(shard_lock& /*held*/, bool begins) noexcept {
        if (waiters_ != UINT8_MAX) begins ? ++waiters_ : --waiters_;
    }

    /// If nothing waits for it, no wait of its own can close a cycle.
    [[nodiscard]] bool may_be_awaited(const shard_lock& /*held*/) const noexcept {
        return waiters_ > 0 || status_.now != phase::running || spec.is_supervisor;
    }

    /// Something has begun to wait for it by the order of starts and stops, which may close a
    /// cycle. It marks its own wait in the wait graph.
    virtual void mark_wait(control_lock& held) noexcept = 0;

    /// Fills in what is particular to its kind.
    virtual void describe(control_lock& held, node_record& into) const = 0;

    /// Asserts what must hold whenever no turn runs and no chore is left.
    COPPICE_INLINE virtual void check_invariants(control_lock& held) const noexcept;

    kernel& home;
    supervisor_node* const parent;
    const child_spec& spec;

protected:
    node(kernel& owner, supervisor_node* supervisor, const child_spec& declared) noexcept;
    [[COPPICE_NOINLINE]] COPPICE_INLINE ~node() override;

    /// Its start or stop deadline has passed.
    virtual void overdue(control_lock& held) noexcept = 0;

    /// Its status has changed in a way that those below it, or its mailbox, must follow.
    virtual void status_changed(control_lock& held, bool of_openness) noexcept = 0;

    /// It has left its tree for ever. One with no cold state has nothing to hand on, and is not
    /// told.
    virtual void retired(control_lock& held) noexcept = 0;

    /// The last of its chores has ended.
    virtual void chores_ended(control_lock& held) noexcept = 0;

    /// Whether a drain may take it as finished.
    [[nodiscard]] virtual bool is_idle(const shard_lock& held) const noexcept = 0;

    [[nodiscard]] virtual cold_state* make_cold() = 0;

    /// Frees it, which only the class that allocated it can do.
    virtual void erase() noexcept { delete this; }
    static void erase(node& static_child) noexcept { static_child.erase(); }

    void enter_phase(control_lock& held, phase next) noexcept;
    void begin_start(control_lock& held) noexcept;
    void announce_start(control_lock& held) noexcept;
    void announce_end(control_lock& held, const exit_reason& reason) noexcept;

    /// The instance got through its start, though it has been told to stop meanwhile.
    void count_as_started(control_lock& held) noexcept;

    void run_out_of_time(control_lock& held) noexcept;

    /// Moves between `sealed` and `finished`.
    void enter_drain_stage(shard_lock& held, drain_stage next) noexcept {
        status_.drain = next;
        report_idleness(held);
    }

    /// How long the start or stop that is under way may take.
    [[nodiscard]] duration time_limit(const shard_lock& /*held*/) const noexcept {
        return status_.now == phase::starting ? spec.start_timeout : spec.stop_timeout;
    }

    /// Arms the deadline of a start or stop that began at `began`, or by default begins now, unless
    /// it is armed already.
    void arm_deadline(shard_lock& held, time_point began = end_of_time) noexcept;

    /// Calls `overdue` if the deadline has passed though its timer has not expired, as when the
    /// thread that would expire it was itself running the hook.
    void enforce_deadline(control_lock& held, time_point began = end_of_time) noexcept;

    /// Must follow whatever may have changed `is_idle`.
    void review_idleness(shard_lock& held) noexcept {
        if (status_.drain == drain_stage::sealed) [[unlikely]]
            report_idleness(held);
    }

private:
    friend cold_state;

    void report_idleness(shard_lock& held) noexcept;
    void mark_retired(control_lock& held) noexcept;
    void refuse_start(control_lock& held) noexcept;
    void release_end_watchers(control_lock& held) noexcept;
    [[nodiscard]] operation* start_watcher() const noexcept;

    std::uint64_t place_ = 0;
    list<operation, subject_tag> watchers_;  // That of its start comes first, then the monitors.
    cold_state* cold_ = nullptr;
    [[COPPICE_NO_UNIQUE_ADDRESS]] child_record record_;
    std::uint8_t waiters_ = 0;
    node_status status_;
    bool is_static_child_ = false;
};

/// An actor, as the tree and its operations see it.
class leaf_node : public node {
public:
    /// Counts all of its mailbox as undelivered, for the cause `why`. It is down.
    virtual void empty_mailbox(control_lock& held, std::string_view why) noexcept = 0;

    /// Whether it is keyed, and has stopped itself with mail that another instance would handle. It
    /// is down.
    [[nodiscard]] virtual bool has_mail_left(const shard_lock& held) const noexcept = 0;

    /// Destroys its constructor arguments and joins its thread. It is retired, or was never
    /// adopted, and the caller holds no lock.
    virtual void release_resources() noexcept = 0;

protected:
    using node::node;
};

/// Why an accepted message was not handled.
namespace loss {
inline constexpr std::string_view not_running = "not_running";
inline constexpr std::string_view gave_up = "gave_up";
inline constexpr std::string_view fresh_mailbox = "fresh_mailbox";
inline constexpr std::string_view overrun = "overrun";
inline constexpr std::string_view expired = "expired";
inline constexpr std::string_view instance_ended = "instance_ended";
}  // namespace loss

}  // namespace coppice::detail
