// The part of an actor that outlives its restarts: its mailbox, and when it may run and must stop.
#pragma once

#include <coppice/detail/actor/activation.hpp>
#include <coppice/detail/actor/actor_cold.hpp>
#include <coppice/detail/actor/actor_vtable.hpp>
#include <coppice/detail/base/downcast.hpp>
#include <coppice/detail/control/kernel.hpp>
#include <coppice/detail/shard/resident.hpp>

#include <cstdint>
#include <string>
#include <string_view>
#include <utility>

namespace coppice::detail {

/// A pool leaves a start or stop with such a limit for its watcher to time.
inline constexpr duration long_limit = std::chrono::seconds{5};

/// How far a turn has taken an instance through its life.
enum class progress : std::uint8_t { none, waits, started, ended };

/// What was wanted of an instance when its turn began.
struct alignas(4) orders {
    bool resume = false;
    bool stop = false;
    bool abandon = false;  ///< A suspended stop hook gets no more time.
};

/// The holders of the lock own all of it but its activation. Its instance and arguments lie behind
/// it, where its vtable's functions find them.
class actor_cell final : public leaf_node, public resident {
public:
    /// Makes one that is down. The caller holds no lock.
    static actor_cell& make(supervisor_node& parent, const child_spec& declared,
                            const actor_vtable& type);

    static actor_cell& of(node& actor) noexcept { return downcast<actor_cell>(actor); }
    static actor_cell& of(job& actor) noexcept { return static_cast<actor_cell&>(actor); }

    /// Gives it a thread of its own, if its runtime has such, before anyone else can reach it.
    void dedicate_thread();

    /// Makes it if need be, which may throw.
    actor_cold& cold(shard_lock& held) {
        actor_cold* const existing = cold_if_any(held);
        return existing != nullptr ? *existing : downcast<actor_cold>(node::cold(held));
    }
    [[nodiscard]] actor_cold* cold_if_any(const shard_lock& held) const noexcept {
        return static_cast<actor_cold*>(node::cold_if_any(held));
    }

    /// Its sorter, if that is active.
    [[nodiscard]] sorter* sorting(const shard_lock& held) const noexcept {
        sorter* const order = cold_if_any(held) != nullptr ? cold_if_any(held)->order : nullptr;
        return order != nullptr && order->is_active(held) ? order : nullptr;
    }

    /// Adds to what it keeps across restarts, before anyone else can reach it.
    keepsake*& first_keepsake() { return activation_.keepsakes(); }

    // Only the thread whose turn it is may call these.

    [[nodiscard]] activation& active() noexcept {
        COPPICE_ASSERT(thread_ != nullptr && thread_ == home.this_thread());
        return activation_;
    }
    [[nodiscard]] thread_context& thread() const noexcept { return *thread_; }

    /// How many instances have ended. It changes only in its own turns.
    [[nodiscard]] std::uint32_t generation() const noexcept { return generation_; }

    // Its mail. The bodies are in mail.ipp.

    /// Takes a message that its sender was told is accepted. `sender` is an actor of this runtime
    /// in mid-turn, or null.
    void deliver(shard_lock& held, envelope& message, actor_cell* sender) noexcept {
        if (sender == this) [[unlikely]] {
            mark_as_own(message);
            if (status(held).now == phase::starting) return put_early(held, message);
        }
        const std::int64_t depth = box.push(held, message);
        if (is_receptive_) {
            is_receptive_ = false;
            schedule(held, false);
        } else if (admits() != gate::anyone) [[unlikely]] {
            if (!status(held).is_open) return empty_mailbox(with_control(held), loss::not_running);
            mail_changed(held);
        }
        if (depth > box.limit && sender != nullptr) [[unlikely]]
            backpressure::press_back(held, *this, *sender, message);
    }

    /// It must come before an urgent message or notice does.
    void make_ready_for_urgent(shard_lock& held);

    /// The same as `deliver`, for a message that is urgent or a flush.
    void deliver_ranked(shard_lock& held, envelope& message, actor_cell* sender) noexcept;

    /// The same as `deliver`, under a narrow hold. Returns false, and does nothing, if that needs a
    /// wide one.
    [[nodiscard]] bool deliver_nearby(shard_lock& held, envelope& message, actor_cell& sender,
                                      run_queue& its_jobs) noexcept {
        // A receptive actor has an empty mailbox, and is neither sealed nor in mid-turn.
        if (is_receptive_ && is_plain_) [[likely]] {
            is_receptive_ = false;
            box.push(held, message);
            its_jobs.push(*this);
            return true;
        }
        if (!takes_nearby(held) || (&sender == this && status(held).now != phase::running))
            return false;
        deliver(held, message, &sender);
        return true;
    }

    [[nodiscard]] bool takes_nearby(const shard_lock& held) const noexcept {
        return admits() == gate::anyone && !has_private_thread_ && box.load(held) < box.limit;
    }

    /// Takes a message that came in a batch. Its gate is as the sender's shard saw it, because only
    /// a wide hold changes that.
    void deliver_from_afar(shard_lock& held, envelope& message) noexcept {
        COPPICE_ASSERT(admits() == gate::anyone && !has_private_thread_);
        if (box.push(held, message) >= box.limit) [[unlikely]]
            set_route(held, bucket(), true);
        if (std::exchange(is_receptive_, false)) held.jobs_of(*this).push(*this);
    }

    void review_crowding(shard_lock& held) noexcept {
        if (is_crowded() && !is_always_crowded() && box.depth() < box.limit / 2) [[unlikely]]
            set_route(held, bucket(), false);
    }

    /// Delivers what its running handler has sent so far.
    void deliver_sent(shard_lock& held, thread_context& on) noexcept {
        on.out.drain(held,
                     [&](resident& to, envelope& message) { deliver_one(held, of(to), message); });
    }

    /// The same, for a full outbox and on its own thread. The bodies of these two are in burst.ipp.
    void deliver_burst(shard_lock& held, thread_context& on) noexcept;

    /// Copies `message` into a bundle at the end of its queue and frees it, if it can.
    [[nodiscard]] bool pack(shard_lock& held, envelope& message, block_cache& blocks) noexcept;

    /// Mail that is waiting for an instance is not counted against what it sends itself as it
    /// starts.
    [[nodiscard]] bool is_full(const shard_lock& held, const actor_cell* sender,
                               message_index type) const noexcept {
        if (sender != this || status(held).now != phase::starting)
            return box.load(held) >= box.limit && load_for(held, type) >= box.limit;
        return cold_if_any(held) != nullptr && cold_if_any(held)->early_messages >= box.limit;
    }

    /// How many messages count against the limit for one more of this type. It is at most the load.
    [[nodiscard]] std::int64_t load_for(const shard_lock& held, message_index type) const noexcept;

    void deliver_notice(shard_lock& held, envelope& place) noexcept;

    /// An ask in its mailbox has ended, and `message` is taken back. Its cold state must exist.
    void withdraw(shard_lock& held, envelope& place, envelope& message,
                  std::string_view why) noexcept;

    /// Must follow any other change to its mailbox: a place that is reserved or freed.
    void mail_changed(shard_lock& held) noexcept;

    /// Opens or shuts its gate, as its status and its sorter need.
    void review_gate(control_lock& held) noexcept;

    [[nodiscard]] bool has_mail_left(const shard_lock& /*held*/) const noexcept override {
        return returns_;
    }
    void count_lost(control_lock& held, std::int64_t change, std::string_view why) noexcept;
    void count_undelivered(control_lock& held, message_index index, std::string_view why) noexcept;
    [[COPPICE_NOINLINE]] COPPICE_INLINE void empty_mailbox(control_lock& held,
                                                           std::string_view why) noexcept override;
    [[nodiscard]] COPPICE_INLINE double pressure(const shard_lock& held) const noexcept override;

    /// Moves it to the fast track, if it is in the run queue.
    void hurry(shard_lock& held) noexcept;

    /// Whether its turns and its asks need only a narrow hold.
    [[nodiscard]] bool is_ordinary(const shard_lock& held) const noexcept {
        if (is_plain_) return true;
        const actor_cold* const mine = cold_if_any(held);
        return status(held).now == phase::running && status(held).drain < drain_stage::sealed &&
               !has_private_thread_ &&
               (mine == nullptr || (mine->flow.is_quiet(held) && sorting(held) == nullptr));
    }

    /// Puts it in another bucket, and if it is waiting for a thread, in that shard's run queue.
    void move_to(control_lock& held, std::size_t to) noexcept;

    // Its waits. The bodies are in waits.ipp. `refuses_waits`, `own` and `wait_on` are for its own
    // turn.

    /// Whether its waits end at once, with `stopping`.
    [[nodiscard]] bool refuses_waits(const shard_lock& held) const noexcept {
        return activation_.has_failed() || is_told_to_stop(held);
    }
    [[nodiscard]] bool is_told_to_stop(const shard_lock& held) const noexcept {
        return status(held).now == phase::stopping && !is_in_stop_hook_;
    }

    [[nodiscard]] bool is_paused(const shard_lock& held) const noexcept;
    [[nodiscard]] bool is_held_up(const shard_lock& held) const noexcept {
        return awaited_ != nullptr || is_paused(held);
    }

    /// Has `begun`, which is pending, end with this instance at the latest. Its cold state must
    /// exist.
    void own(shard_lock& held, operation& begun) const noexcept;

    /// The same, whether or not it refuses waits.
    void keep(shard_lock& held, operation& begun) const noexcept;

    /// It can do nothing more until `wait`, which is pending, completes.
    void wait_on(control_lock& held, operation& wait) noexcept;

    /// Whether a narrow hold will do for that. It tries to reach the subject of `wait`.
    [[nodiscard]] bool can_wait_nearby(shard_lock& held, const operation& wait) const noexcept;

    /// Has `source` fired when this instance is told to stop. Returns false if it has been.
    [[nodiscard]] bool fire_at_stop(shard_lock& held, const std::stop_source& source);

    /// Something that a drain waits for begins or ends: an answer with a deadline, due to it or
    /// from it.
    void count_under_way(shard_lock& held, bool begins) noexcept;

    /// It has left an ask to be answered later, which is to hear the words of its crash.
    void note_debt(shard_lock& /*held*/) noexcept { has_debts_ = true; }

    COPPICE_INLINE void wait_ended(shard_lock& held, operation& wait) noexcept override;
    [[nodiscard]] COPPICE_INLINE wait_edge blocker(const shard_lock& held) const noexcept override;
    [[COPPICE_NOINLINE]] COPPICE_INLINE void mark_wait(control_lock& held) noexcept override;

    // Its life. The bodies are in lifecycle.ipp.

    COPPICE_INLINE void start(control_lock& held) noexcept override;
    [[COPPICE_NOINLINE]] COPPICE_INLINE void stop(control_lock& held,
                                                  bool for_good) noexcept override;
    [[COPPICE_NOINLINE]] COPPICE_INLINE void crash(control_lock& held,
                                                   std::string_view why) noexcept override;

    /// The same, and none of its mail is kept for the next instance.
    void crash_and_discard(control_lock& held, std::string_view why) noexcept;

    /// Whether it has been told to stop, or is ending by itself, and its own code is running.
    [[nodiscard]] bool is_busy_ending(const shard_lock& held) const noexcept {
        return status(held).now == phase::stopping && thread_ != nullptr;
    }

    /// It may be joining a thread that waits for room. This is that thread's refusal, if it gets
    /// one.
    [[nodiscard]] errc verdict_on_waiting_thread(const shard_lock& held) const noexcept {
        if (!is_busy_ending(held)) return success;
        if (ends_for_good_) return errc::not_running;
        return status(held).is_out_of_time ? errc::stopping : success;
    }
    [[nodiscard]] bool ends_for_good(const shard_lock& /*held*/) const noexcept {
        return ends_for_good_;
    }

    /// It is in the run queue, and no thread is free: its start is timed from now.
    void wait_for_thread(shard_lock& held) noexcept {
        if (status(held).now == phase::starting) arm_deadline(held);
    }

    /// Whether it is ending because of a crash, whose words are then its `exit_text`.
    [[nodiscard]] bool is_crashing(const shard_lock& /*held*/) const noexcept {
        return is_crashing_;
    }

    /// Does what cannot wait for the end of a long turn on another thread.
    void check_on(control_lock& held, time_point now) noexcept;

    [[nodiscard]] bool is_in_turn(const shard_lock& /*held*/) const noexcept {
        return thread_ != nullptr;
    }
    [[nodiscard]] bool is_handling(const shard_lock& held) const noexcept {
        return is_in_turn(held) || is_suspended_;
    }

    void cut_turn_short(shard_lock& /*held*/) const noexcept { thread_->set_yield(true); }

    // The locked parts of its turn, in order. turn.hpp has what comes between them.

    /// Returns whether it is plain: running, not suspended, open to anyone, and with no cold state.
    [[nodiscard]] bool begin_turn(shard_lock& /*held*/, thread_context& on) noexcept {
        thread_ = &on;
        on.actor = this;
        on.set_yield(false);
        return is_plain_;
    }

    /// Whether the turn is for messages. Otherwise `take_orders` follows.
    [[nodiscard]] bool is_serving(const shard_lock& held) const noexcept {
        return status(held).now == phase::running && !is_suspended_;
    }

    [[nodiscard]] orders take_orders(control_lock& held) noexcept;

    /// The instance is going to end. Leaves the reason in its thread's `verdict`.
    void begin_stop(control_lock& held) noexcept;

    /// Acts on a deadline that has passed in this turn, if nobody else has.
    void check_deadline(control_lock& held) noexcept {
        if (thread_->hook_began != end_of_time || cold_if_any(held) != nullptr) [[unlikely]]
            enforce_deadline(held, thread_->hook_began);
    }

    void end_turn(control_lock& held, thread_context& on, progress made) noexcept {
        deliver_sent(held, on);
        end_delivered_turn(held, on, made);
    }

    /// If it has sent just one message, to an idle actor, and both are plain: ends its turn, and
    /// begins that actor's with the message in `batch`. That saves the way through two queues.
    [[nodiscard]] actor_cell* hand_off(control_lock& held, thread_context& on,
                                       chain<envelope>& batch) noexcept {
        if (!is_plain_ || !box.empty(held) || on.out.size() != 1) return nullptr;
        actor_cell& next = of(*on.out.last_receiver());
        envelope& message = on.out.last_message();
        if (!next.is_receptive_ || !next.is_plain_ || message.kind != mail::plain) return nullptr;
        on.out.clear(held);
        thread_ = nullptr;
        is_receptive_ = true;
        next.is_receptive_ = false;
        next.box.count_put(held, 1);
        next.thread_ = &on;
        on.actor = &next;
        batch.push_back(message);
        return &next;
    }

    /// The same as `end_turn`, where the outbox is empty.
    void end_delivered_turn(control_lock& held, thread_context& on, progress made) noexcept {
        on.actor = nullptr;
        if (made != progress::none || !is_plain_) [[unlikely]]
            return end_eventful_turn(held, made);
        thread_ = nullptr;
        is_receptive_ = box.empty(held);
        if (!is_receptive_)
            held.jobs_of(*this).push(*this);  // A private thread would be in its cold state.
    }

    // What others see of it. The bodies are in actor_cell.ipp.

    [[nodiscard]] std::string_view label(message_index activity) const noexcept;
    COPPICE_INLINE void describe(control_lock& held, node_record& into) const override;
    void describe_next_turn(const shard_lock& held, std::string& out) const;
    COPPICE_INLINE void check_invariants(control_lock& held) const noexcept override;
    COPPICE_INLINE void release_resources() noexcept override;

    const actor_vtable& vtable;

private:
    actor_cell(supervisor_node& supervisor, const child_spec& declared, const actor_vtable& type,
               std::uint16_t place) noexcept;
    ~actor_cell() override = default;

    COPPICE_INLINE void erase() noexcept override;
    [[nodiscard]] COPPICE_INLINE cold_state* make_cold() override;
    [[COPPICE_NOINLINE]] COPPICE_INLINE void overdue(control_lock& held) noexcept override;
    COPPICE_INLINE void status_changed(control_lock& held, bool of_openness) noexcept override;
    COPPICE_INLINE void retired(control_lock& held) noexcept override;
    COPPICE_INLINE void chores_ended(control_lock& held) noexcept override;
    [[nodiscard]] COPPICE_INLINE bool is_idle(const shard_lock& held) const noexcept override;

    /// The slack of a batch would dwarf a small limit.
    [[nodiscard]] bool is_always_crowded() const noexcept {
        return box.limit < 256 || spec.dedicated_thread;
    }

    /// Puts it in line for a thread. It may be in line already only if `is_urgent`.
    void schedule(shard_lock& held, bool is_urgent) noexcept {
        if (has_private_thread_) [[unlikely]] {
            cold_if_any(held)->thread->schedule(held, *this);
        } else if (is_urgent) {
            held.jobs_of(*this).push_urgent(*this);
        } else {
            held.jobs_of(*this).push(*this);
        }
    }

    void deliver_one(shard_lock& held, actor_cell& to, envelope& message) noexcept {
        if (message.kind != mail::plain) [[unlikely]]
            return deliver_for_ask(held, to, message);
        to.deliver(held, message, this);
    }
    void deliver_for_ask(shard_lock& held, actor_cell& to, envelope& message) noexcept;
    [[nodiscard]] bool pack_anew(shard_lock& held, const envelope& message,
                                 block_cache& blocks) noexcept;

    void mark_as_own(envelope& message) const noexcept {
        message.is_from_itself = true;
        if (message.kind == mail::plain) message.kind = mail::own;
        message.generation = generation_;
    }
    void put_early(shard_lock& held, envelope& message) noexcept;
    [[nodiscard]] bool is_wanted_again(shard_lock& held) noexcept;
    [[nodiscard]] bool has_mail_from_others(const chain<envelope>& mail) const noexcept;
    void call_drain_hook(shard_lock& held) noexcept;
    void finish_drain(control_lock& held) noexcept;
    void list_wait(control_lock& held) noexcept;
    void suspend(control_lock& held, time_point hook_began) noexcept;
    void reconsider(shard_lock& held) noexcept;
    void cancel_waits(shard_lock& held) noexcept;
    void interrupt(control_lock& held) noexcept;
    void start_clock(shard_lock& held) noexcept;
    void end_eventful_turn(control_lock& held, progress made) noexcept;
    void end_instance(control_lock& held, const exit_reason& reason) noexcept;

    thread_context* thread_ = nullptr;  // Its turn is running there.
    operation* awaited_ = nullptr;
    std::uint64_t undelivered_ = 0;
    activation activation_;
    std::uint32_t generation_ = 0;
    std::uint32_t under_way_ = 0;
    bool is_receptive_ = false;  // Only the lack of a message keeps it from running.
    bool is_plain_ = false;      // See `begin_turn`. Only the end of a turn sets it.
    bool has_private_thread_ = false;
    bool is_suspended_ = false;  // It is between turns, and a coroutine of it waits.
    bool is_in_stop_hook_ = false;
    bool is_crashing_ = false;
    bool ends_for_good_ = false;
    bool is_imposed_ : 1 =
        false;  // It has been crashed from outside, for the reason in `exit_text`.
    bool discards_mail_ : 1 = false;
    bool has_debts_ : 1 = false;
    bool has_heard_of_drain_ : 1 = false;
    bool returns_ : 1 = false;  // It is keyed, and its last instance left mail for the next.
};

}  // namespace coppice::detail
