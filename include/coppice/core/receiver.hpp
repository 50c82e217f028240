// The side of an actor that senders see: its mailbox, its limit, and who waits for room in it.
#pragma once

#include <coppice/core/lifecycle.hpp>
#include <coppice/core/wait_graph.hpp>
#include <coppice/detail/shard/mailbox.hpp>

#include <atomic>
#include <cstdint>
#include <string_view>

namespace coppice::detail {

class instance;

/// One line of an actor type's table, at the message's index.
struct message_entry {
    void (*handle)(instance&, envelope&);
    std::string_view type;
};

/// Why an accepted message was not handled.
namespace loss {
inline constexpr std::string_view not_running = "not_running";
inline constexpr std::string_view gave_up = "gave_up";
inline constexpr std::string_view fresh_mailbox = "fresh_mailbox";
inline constexpr std::string_view expired = "expired";
inline constexpr std::string_view instance_ended = "instance_ended";
}  // namespace loss

/// Lasts until the message numbered `mark` is in the first half of the receiver's limit.
class room_wait final : public valued<void> {
public:
    static constexpr duration patience = std::chrono::seconds{5};

    explicit room_wait(receiver& full, time_point give_up_at = end_of_time) noexcept;

    /// Joins the receiver's line.
    void begin();

    void expire() noexcept override;

    std::int64_t mark = 0;

private:
    void wait_for_progress() noexcept;

    time_point give_up_at_;
    std::int64_t taken_before_ = 0;
};

class receiver : public cell {
public:
    receiver(kernel& owner, cell* supervisor, const child_spec& declared,
             const message_entry* table) noexcept
        : cell(owner, supervisor, declared),
          takes_buffered_(!declared.rejects),
          limit(declared.mailbox_limit),
          messages(table) {}

    /// No lease: whether a send needs no answer from the kernel. Relaxed: a send that races with
    /// the change is accepted, and then counted as undelivered if need be.
    [[nodiscard]] bool takes_buffered() const noexcept {
        return takes_buffered_.load(std::memory_order_relaxed);
    }

    [[nodiscard]] bool is_full() const noexcept { return box.depth() >= limit; }

    /// Takes a message that its sender was told is accepted. `sender` is an actor of this kernel in
    /// mid-turn, or null.
    void deliver(envelope& message, receiver* sender) noexcept {
        if (sender == this && message.kind == mail::plain) [[unlikely]] {
            message.kind = mail::own;
            message.generation = generation;
        }
        const std::int64_t depth = box.push(message);
        if (receptive_) {
            receptive_ = false;
            schedule(false);
        } else if (!open) [[unlikely]] {
            return empty_mailbox(loss::not_running);
        }
        if (depth > limit && sender != nullptr) [[unlikely]]
            push_back_on(*sender);
    }

    /// Counts a message from when its handler is called.
    [[nodiscard]] std::uint64_t handled() const noexcept {
        return static_cast<std::uint64_t>(box.taken()) - undelivered;
    }

    void notice_mail() noexcept {
        if (std::exchange(receptive_, false)) schedule(false);
    }

    /// Reports a depth that has doubled where nothing holds its senders back.
    [[gnu::noinline]] void note_overrun() noexcept {
        attempt([this] {
            std::int64_t& reported = extra().reported_depth;
            if (box.depth() / 2 < std::max<std::int64_t>(reported, limit)) return;
            reported = box.depth();
            report(*this, event_kind::overrun, {}, {}, static_cast<std::uint64_t>(reported));
        });
    }

    /// Only while it is down.
    [[gnu::noinline]] void empty_mailbox(std::string_view why) noexcept {
        chain<envelope> lost = box.borrow();
        std::uint64_t alike = 0;
        while (envelope* const message = lost.pop_front()) {
            if (message->kind == mail::notice) {
                home.let_go(*message->attachment);
                continue;
            }
            box.count_taken();
            ++alike;
            const envelope* const following = lost.front();
            const bool run_goes_on = following != nullptr && following->kind != mail::notice &&
                                     following->index == message->index;
            discard(*message, why, run_goes_on ? 0 : std::exchange(alike, 0));
        }
        release_senders();
    }

    void count_undelivered(message_index index, std::string_view why,
                           std::uint64_t count) noexcept {
        undelivered += count;
        home.totals.undelivered += count;
        report(*this, event_kind::undelivered, messages[index].type, why, count);
    }

    void gate_changed() noexcept override {
        takes_buffered_.store(open && !draining && !spec.rejects, std::memory_order_relaxed);
        if (open) return;
        empty_mailbox(loss::not_running);
        if (annex* const extra = extra_if_any()) {
            while (operation* const pause = extra->pauses.front()) pause->complete(success);
        }
    }

protected:
    /// Puts it in line for a thread. It may be in line already only if `urgent`.
    void schedule(bool urgent) noexcept {
        if (has_private_thread_) [[unlikely]] {
            extra_if_any()->thread->schedule(*this);
        } else if (urgent) {
            home.jobs.push_urgent(*this);
        } else {
            home.jobs.push(*this);
        }
    }

    /// Releases those for whom there is room once `about_to_take` more messages are out. Returns
    /// how many must be taken before the next one's turn comes.
    [[gnu::noinline]] std::int64_t release_senders(std::int64_t about_to_take = 0) noexcept {
        annex* const extra = extra_if_any();
        if (extra == nullptr) return no_limit;
        if (box.depth() == 0) extra->reported_depth = 0;
        while (operation* const first = extra->waiting_for_room.front()) {
            const std::int64_t ahead =
                static_cast<room_wait*>(first)->mark - box.taken() - limit / 2;
            if (ahead > about_to_take) return ahead;
            first->complete(open ? success : errc::not_running);
        }
        return no_limit;
    }

    bool receptive_ = false;  ///< Only the lack of a message keeps it from running.
    bool has_private_thread_ = false;

private:
    /// Counts `count` messages like this one.
    void discard(envelope& message, std::string_view why, std::uint64_t count) noexcept {
        if (count > 0) count_undelivered(message.index, why, count);
        if (message.kind == mail::ask) {
            static_cast<operation*>(message.attachment)
                ->complete(why == loss::fresh_mailbox ? errc::crashed : errc::not_running);
        }
        home.waste.messages.push_back(message);
        home.call_janitor();
    }

    void push_back_on(receiver& sender) noexcept;
    void begin_pause(receiver& sender) noexcept;

    std::atomic<bool> takes_buffered_;

public:
    const std::int32_t limit;
    std::uint32_t generation = 0;  ///< Counts ended instances.
    const message_entry* const messages;
    mailbox box;
    std::uint64_t undelivered = 0;

protected:
    lane* lane_ = nullptr;  ///< Where its turn is running.
};

/// Ends waits until no cycle runs through `origin`.
[[gnu::noinline]] inline void break_cycles(cell& origin) noexcept {
    const auto pressure = [](const operation& pause) {
        const auto& paused = static_cast<const receiver&>(*pause.waiter);
        return static_cast<double>(paused.box.depth()) / paused.limit;
    };
    attempt([&] {
        while (operation* const victim = cycle_search(origin).find_victim(pressure)) {
            if (victim->is_pause) {
                static_cast<receiver&>(*victim->subject).note_overrun();
                victim->complete(success);
            } else {
                victim->complete(errc::deadlock, describe_chain(*victim->waiter));
            }
        }
    });
}

/// Holds back the next message of `sender`, which is in mid-turn, until `until` completes.
inline void pause(cell& sender, operation& until) {
    sender.extra().pauses.push_back(until);
    until.waiter = &sender;
    until.hold();
}

/// The pause of `sender` on `full`, if any. Each lists it, so the shorter list ends the search.
inline room_wait* pause_between(const receiver& sender, const receiver& full) noexcept {
    if (sender.extra_if_any() == nullptr || full.extra_if_any() == nullptr) return nullptr;
    const auto& line = full.extra_if_any()->waiting_for_room;
    const auto& pauses = sender.extra_if_any()->pauses;
    operation* in_line = line.back();
    operation* own = pauses.back();
    for (; in_line != nullptr && own != nullptr; own = pauses.before(*own)) {
        if (in_line->is_pause && in_line->waiter == &sender)
            return static_cast<room_wait*>(in_line);
        if (own->subject.get() == &full) return static_cast<room_wait*>(own);
        in_line = line.before(*in_line);
    }
    return nullptr;
}

/// Each pause cuts a turn of the receiver short. Were there one for every few messages, it would
/// fall behind senders that run side by side, so a sender's pause is extended instead.
[[gnu::noinline]] inline void receiver::push_back_on(receiver& sender) noexcept {
    if (&sender == this) return note_overrun();
    room_wait* const earlier = pause_between(sender, *this);
    if (earlier == nullptr) return begin_pause(sender);
    earlier->mark = box.put();
    list<operation, subject_tag>& line = extra_if_any()->waiting_for_room;
    if (line.back() == earlier) return;
    list<operation, subject_tag>::remove(*earlier);
    line.push_back(*earlier);
}

[[gnu::noinline]] inline void receiver::begin_pause(receiver& sender) noexcept {
    if (!has_private_thread_ && list<job>::is_linked(*this)) schedule(true);
    attempt([&] {
        extra();
        sender.extra();
        room_wait& wait = *make_ref<room_wait>(*this).detach();
        wait.is_pause = true;
        wait.begin();
        pause(sender, wait);
        sender.lane_->set_yield(true);
        break_cycles(sender);
        home.let_go(wait);
    });
}

inline room_wait::room_wait(receiver& full, time_point give_up_at) noexcept
    : valued(full, need::room), give_up_at_(give_up_at) {}

inline void room_wait::begin() {
    auto& full = static_cast<receiver&>(*subject);
    full.extra().waiting_for_room.push_back(*this);
    mark = full.box.put();
    hold();
    wait_for_progress();
}

inline void room_wait::wait_for_progress() noexcept {
    taken_before_ = static_cast<receiver&>(*subject).box.taken();
    home().timers.arm(*this, std::min(give_up_at_, later(home().now(), patience)));
}

inline void room_wait::expire() noexcept {
    if (due() >= give_up_at_) return operation::expire();
    if (static_cast<receiver&>(*subject).box.taken() != taken_before_) return wait_for_progress();
    attempt([this] {
        const std::string sender = waiter != nullptr ? path_of(*waiter) : "(outside)";
        report(*subject, event_kind::stalled, {}, sender + " -> " + describe_chain(*subject));
    });
    if (is_pause && waiter == nullptr) {
        // An actor of another runtime may be in a cycle that neither wait graph can see.
        static_cast<receiver&>(*subject).note_overrun();
        return complete(success);
    }
    if (give_up_at_ != end_of_time) home().timers.arm(*this, give_up_at_);
}

}  // namespace coppice::detail
