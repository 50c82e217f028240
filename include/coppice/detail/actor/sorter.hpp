// Serves a mailbox out of order: urgent messages first, and deferred ones not yet.
#pragma once

#include <coppice/detail/actor/backpressure.hpp>
#include <coppice/detail/shard/envelope.hpp>

#include <cstdint>
#include <span>

namespace coppice::detail {

/// An actor has one from its first urgent message or deferral on. While it is *active*, the actor's
/// gate is shut, so that each send is decided under the lock, and each turn is for one message.
/// What it holds still counts in the depth of the mailbox.
///
/// `lanes` is the only kind. This stands between so that a program with no use for it compiles none
/// of that.
class sorter {
public:
    virtual ~sorter() = default;

    [[nodiscard]] bool is_active(const shard_lock& /*held*/) const noexcept { return is_active_; }
    [[nodiscard]] bool is_deferring(const shard_lock& /*held*/) const noexcept {
        return deferred_types_ > 0;
    }

    // For senders.

    /// How many messages count against the limit for one more of this type. Urgent ones count only
    /// for each other, and deferred ones only for those that would be deferred too.
    [[nodiscard]] virtual std::int64_t load_for(const shard_lock& held,
                                                message_index type) const noexcept = 0;

    /// A message of this type is about to join the queue.
    virtual void expect(shard_lock& held, message_index type) noexcept = 0;

    virtual void add_urgent(control_lock& held, envelope& place) noexcept = 0;

    /// The ask in `place` has been withdrawn.
    virtual void withdraw(shard_lock& held, envelope& place) noexcept = 0;

    /// Takes `wait` into a line of its own, if its turn does not follow from the queue's order.
    [[nodiscard]] virtual bool adopt(shard_lock& held, room_wait& wait) noexcept = 0;

    /// Releases those in its lines for whom there is room. Returns false if the slice ran out.
    [[nodiscard]] virtual bool release_senders(shard_lock& held) noexcept = 0;

    // For its actor.

    virtual void set_deferred(control_lock& held, std::span<const message_index> types,
                              bool is_deferred) = 0;

    [[nodiscard]] virtual const chain<envelope>& urgent_mail(
        const shard_lock& held) const noexcept = 0;
    [[nodiscard]] virtual bool has_work(const shard_lock& held) const noexcept = 0;

    /// Puts the message to be handled next at the front of the queue. Returns false if there is
    /// none.
    [[nodiscard]] virtual bool choose_next(control_lock& held) noexcept = 0;

    /// It becomes inactive if it has nothing left to do.
    virtual void end_turn(control_lock& held) noexcept = 0;

    /// Whom the actor has turned to for what will end its deferral, as far as that can be told.
    [[nodiscard]] virtual node* likely_blocker(const shard_lock& held) const noexcept = 0;

    /// Puts what it holds back in the queue, in order: all of it, or all that is not urgent.
    virtual void give_back(shard_lock& held, bool with_urgent) noexcept = 0;

protected:
    bool is_active_ = false;
    std::size_t deferred_types_ = 0;
};

sorter* make_sorter(actor_cell& owner);

/// For the actor's own turn. It takes the lock itself.
void set_deferred(actor_cell& actor, std::span<const message_index> types, bool is_deferred);

}  // namespace coppice::detail
