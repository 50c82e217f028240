// Sorts a mailbox into a lane for each type of message, so that no message is passed over twice.
#pragma once

#include <coppice/detail/actor/actor_cell.hpp>
#include <coppice/detail/actor/request.hpp>
#include <coppice/detail/actor/sending.hpp>
#include <coppice/detail/control/mass_completion.hpp>
#include <coppice/detail/shard/bundle.hpp>

#include <memory>
#include <span>

namespace coppice::detail {

/// While any type is deferred, each turn first moves a slice of the queue to the lanes. So all that
/// is in a lane is older than all that is in the queue. There, a message's `generation` is its
/// number in the order of arrival.
class lanes final : public sorter {
public:
    explicit lanes(actor_cell& of) noexcept : owner_(of), types_(of.vtable.message_count) {}

    [[nodiscard]] std::int64_t load_for(const shard_lock& held,
                                        message_index type) const noexcept override {
        if (is_urgent(type)) return urgent_.count;
        if (deferred_types_ == 0 || type == types_ || lanes_[type].is_deferred)
            return owner_.box.load(held) - urgent_.count;
        std::int64_t load = 0;
        for (const lane& each : all())
            load += each.is_deferred || &each == &flushes() ? 0 : each.count + each.expected;
        return load;
    }

    void expect(shard_lock& /*held*/, message_index type) noexcept override {
        if (deferred_types_ > 0) ++lanes_[type].expected;
    }

    void add_urgent(control_lock& held, envelope& place) noexcept override {
        put(urgent_, place);
        activate(held);
        if (owner_.is_in_turn(held) && in_a_row_ < most_in_a_row) owner_.cut_turn_short(held);
        owner_.mail_changed(held);
    }

    void withdraw(shard_lock& held, envelope& place) noexcept override {
        if (!place.is_sorted) {
            if (deferred_types_ > 0 && lanes_[place.index].expected > 0)
                --lanes_[place.index].expected;
            return;
        }
        lane& its = is_urgent(place.index) ? urgent_ : lane_of(place);
        --its.count;
        if (++its.empty_places > its.count + 16) drop_empty_places(held, its);
        while (!its.places.empty() && is_empty_place(*its.places.front()))
            held.let_go(*take(its).attachment);
    }

    [[nodiscard]] bool adopt(shard_lock& /*held*/, room_wait& wait) noexcept override {
        if (!is_urgent(wait.type) && deferred_types_ == 0) return false;
        list<operation, subject_tag>::remove(wait);
        (is_urgent(wait.type) ? urgent_ : lanes_[wait.type]).line.push_back(wait);
        return true;
    }

    [[nodiscard]] bool release_senders(shard_lock& held) noexcept override {
        for (lane& each : all()) {
            if (!release(held, each)) return false;
        }
        return release(held, urgent_);
    }

    void set_deferred(control_lock& held, std::span<const message_index> types,
                      bool is_deferred) override {
        if (lanes_ == nullptr) lanes_ = std::make_unique<lane[]>(types_ + extra_lanes);
        follow_restart();
        for (const message_index type : types) {
            if (std::exchange(lanes_[type].is_deferred, is_deferred) != is_deferred)
                is_deferred ? ++deferred_types_ : --deferred_types_;
        }
        if (deferred_types_ > 0) activate(held);
    }

    [[nodiscard]] const chain<envelope>& urgent_mail(
        const shard_lock& /*held*/) const noexcept override {
        return urgent_.places;
    }

    [[nodiscard]] bool has_work(const shard_lock& held) const noexcept override {
        if (may_take_urgent(held)) return true;
        return !owner_.is_paused(held) && (!owner_.box.empty(held) || oldest(true) != nullptr);
    }

    [[nodiscard]] bool choose_next(control_lock& held) noexcept override {
        follow_restart();
        if (deferred_types_ > 0 && !sort(held)) return false;
        lane* const next = oldest(true);
        const bool has_ordinary =
            !owner_.is_paused(held) &&
            (next != nullptr || (deferred_types_ == 0 && !owner_.box.empty(held)));
        if (in_a_row_ > 0) owed_turns_ = turns_owed(held);
        if (!has_ordinary) owed_turns_ = 0;
        if (may_take_urgent(held) && (owed_turns_ == 0 || holds_back_flush(held, next))) {
            in_a_row_ = has_ordinary ? in_a_row_ + 1 : 1;
            presses_before_ = flow(held).presses(held);
            owner_.box.queue(held).insert_after(nullptr, take(urgent_));
            return true;
        }
        if (!has_ordinary) return false;
        in_a_row_ = 0;
        ahead_of_flush_ = -1;
        owed_turns_ -= owed_turns_ > 0 ? 1 : 0;
        if (next != nullptr) owner_.box.queue(held).insert_after(nullptr, take(*next));
        return true;
    }

    void end_turn(control_lock& held) noexcept override {
        if (deferred_types_ > 0) {
            if (node* const awaited = likely_blocker(held)) awaited->mark_wait(held);
            return;
        }
        if (!urgent_.places.empty() || oldest(false) != nullptr || has_pressed(held)) return;
        if (in_a_row_ > 0) owed_turns_ = turns_owed(held);
        if (owed_turns_ > 1 && !owner_.box.empty(held)) return;
        owed_turns_ = 0;
        ahead_of_flush_ = -1;
        is_active_ = false;
        in_a_row_ = 0;
        owner_.review_gate(held);
        for (lane& each : all()) urgent_.line.splice_back(each.line);
        complete_all(held, owner_, urgent_.line, &end_with<success>);
    }

    /// That is the subject of one of its first pipes, and by preference one that is held up itself.
    [[nodiscard]] node* likely_blocker(const shard_lock& held) const noexcept override {
        if (deferred_types_ == 0 || !flow(held).has_line(held)) return nullptr;
        const list<operation, owner_tag>& begun = owner_.cold_if_any(held)->begun;
        node* found = nullptr;
        const operation* each = begun.front();
        for (int left = 32; left > 0 && each != nullptr; --left, each = begun.after(*each)) {
            operation* const source = each->abroad(held);
            if (source == nullptr || &source->home() != &owner_.home) continue;
            node* const subject = source->edge(held).to;
            if (subject == nullptr || subject == &owner_ || subject->spec.is_supervisor) continue;
            if (actor_cell::of(*subject).is_held_up(held)) return subject;
            if (found == nullptr) found = subject;
        }
        return found;
    }

    void give_back(shard_lock& held, bool with_urgent) noexcept override {
        chain<envelope> older;
        while (with_urgent && !urgent_.places.empty()) older.push_back(take(urgent_));
        while (lane* const next = oldest(false)) {
            envelope& place = take(*next);
            if (place.kind != mail::notice) ++next->expected;
            older.push_back(place);
        }
        owner_.box.give_back(held, older);
        if (with_urgent) forget_expected();
    }

private:
    struct lane {
        chain<envelope> places;
        list<operation, subject_tag> line;
        std::int64_t count = 0;         ///< Of the messages in `places`.
        std::int64_t expected = 0;      ///< Of those that are known to be in the queue.
        std::int64_t empty_places = 0;  ///< Their asks have been withdrawn.
        bool is_deferred = false;
    };

    // Behind the lanes of the actor's own types come those of flushes, of the notices that are no
    // message, and of what an earlier instance sent itself.
    static constexpr std::size_t extra_lanes = 3;
    [[nodiscard]] lane& flushes() const noexcept { return lanes_[types_]; }
    [[nodiscard]] lane& calls() const noexcept { return lanes_[types_ + 1U]; }
    [[nodiscard]] lane& stale() const noexcept { return lanes_[types_ + 2U]; }

    /// After so many urgent messages, one of the others has its turn.
    static constexpr int most_in_a_row = 16;

    /// A step of each background task may be waiting, with nothing piling up.
    static constexpr std::int64_t in_line_anyway = 1024;

    [[nodiscard]] std::span<lane> all() const noexcept {
        return {lanes_.get(), lanes_ != nullptr ? types_ + extra_lanes : 0};
    }
    [[nodiscard]] bool is_urgent(message_index type) const noexcept {
        return owner_.vtable.messages[type].is_urgent;
    }
    [[nodiscard]] backpressure& flow(const shard_lock& held) const noexcept {
        return owner_.cold_if_any(held)->flow;
    }

    void activate(control_lock& held) noexcept {
        if (!std::exchange(is_active_, true)) owner_.review_gate(held);
    }

    /// The last instance's deferrals go on counting for the limit, until the next one runs.
    void follow_restart() noexcept {
        if (std::exchange(generation_, owner_.generation()) == owner_.generation()) return;
        for (lane& each : all()) each.is_deferred = false;
        deferred_types_ = 0;
    }

    /// A pause holds back urgent messages only if one of them has added to it.
    [[nodiscard]] bool may_take_urgent(const shard_lock& held) const noexcept {
        return !urgent_.places.empty() && !(owner_.is_paused(held) && has_pressed(held));
    }

    /// Whether the last message was urgent, and its handler sent past a limit.
    [[nodiscard]] bool has_pressed(const shard_lock& held) const noexcept {
        return in_a_row_ > 0 && flow(held).presses(held) != presses_before_;
    }

    /// How many others come before the next urgent message. If those pile up work for their own
    /// actor, that is all of it.
    [[nodiscard]] std::int64_t turns_owed(const shard_lock& held) const noexcept {
        const std::int64_t messages = owner_.box.load(held) - urgent_.count;
        const std::int64_t notices = owner_.cold_if_any(held)->notices.queued;
        if (notices > owner_.box.limit + in_line_anyway ||
            (has_pressed(held) && messages > owner_.box.limit))
            return messages + notices;
        return in_a_row_ < most_in_a_row ? 0 : 1;
    }

    /// A flush that is next lets by as many urgent messages as were waiting when it came to be
    /// next.
    [[nodiscard]] bool holds_back_flush(const shard_lock& held, const lane* next) noexcept {
        if (!is_flush(next != nullptr ? *next->places.front() : owner_.box.front(held)))
            return false;
        if (ahead_of_flush_ < 0) ahead_of_flush_ = urgent_.count;
        if (ahead_of_flush_ == 0) return false;
        ahead_of_flush_ -= holds_message(*urgent_.places.front()) ? 1 : 0;
        return true;
    }

    [[nodiscard]] bool is_flush(const envelope& place) const noexcept {
        return place.kind == mail::ask && place.index == types_;
    }
    [[nodiscard]] static bool is_empty_place(const envelope& place) noexcept {
        return place.kind == mail::ask && !holds_message(place);
    }

    /// The lane whose first message came first. A flush can be taken only behind all the others.
    [[nodiscard]] lane* oldest(bool must_be_acceptable) const noexcept {
        const auto keep_older = [](lane*& best, lane& other) {
            const std::uint32_t number = other.places.front()->generation;
            if (best == nullptr ||
                static_cast<std::int32_t>(number - best->places.front()->generation) < 0)
                best = &other;
        };
        lane* of_all = nullptr;
        lane* acceptable = nullptr;
        for (lane& each : all()) {
            if (each.places.empty()) continue;
            if (!must_be_acceptable || !each.is_deferred || each.count > 0)
                keep_older(of_all, each);
            if (!each.is_deferred && &each != &flushes()) keep_older(acceptable, each);
        }
        if (of_all == nullptr || !must_be_acceptable) return of_all;
        return of_all == &flushes() ? of_all : acceptable;
    }

    static void put(lane& in, envelope& place) noexcept {
        place.is_sorted = true;
        in.places.push_back(place);
        if (holds_message(place)) {
            ++in.count;
        } else if (place.kind == mail::ask) {
            ++in.empty_places;
        }
    }

    envelope& take(lane& from) noexcept {
        envelope& place = *from.places.pop_front();
        place.is_sorted = false;
        if (holds_message(place)) {
            --from.count;
        } else if (place.kind == mail::ask) {
            --from.empty_places;
        }
        if (&from != &urgent_) place.generation = owner_.generation() - (&from == &stale() ? 1 : 0);
        return place;
    }

    /// Short of memory to unpack a bundle, the actor crashes and keeps the messages.
    [[nodiscard]] bool sort(control_lock& held) noexcept {
        chain<envelope>& queue = owner_.box.queue(held);
        for (int left = shard_lock::slice; left > 0 && !queue.empty(); --left) {
            envelope* next = nullptr;
            if (!attempt([&] { next = &unpack_next(held, queue); })) {
                owner_.crash(held, "out of memory");
                return false;
            }
            if (is_empty_place(*next)) {
                held.let_go(*next->attachment);
                continue;
            }
            // A flush of one type has nothing to wait for in a lane that is empty.
            if (is_flush(*next) && next->size_class < types_ && lanes_[next->size_class].count == 0)
                next->size_class = types_ + 1;
            lane& its = lane_of(*next);
            next->generation = arrivals_++;
            if (its.expected > 0 && next->kind != mail::notice) --its.expected;
            put(its, *next);
        }
        if (queue.empty()) forget_expected();
        return true;
    }

    envelope& unpack_next(control_lock& held, chain<envelope>& queue) {
        if (queue.front()->kind != mail::bundle) return *queue.pop_front();
        auto& packed = static_cast<bundle&>(*queue.front());
        envelope& message = *::new (take_block(owner_.home, held.blocks(), 0, 0)) envelope;
        packed.pop(message, owner_.vtable.messages[packed.index].words);
        if (packed.empty()) held.throw_away(*queue.pop_front());
        return message;
    }

    /// An ask stays with its type, where its withdrawal looks for it.
    [[nodiscard]] lane& lane_of(const envelope& place) const noexcept {
        if (is_flush(place)) return lanes_[place.size_class];
        const bool is_stale = place.is_from_itself && place.generation != owner_.generation();
        if (is_stale && place.kind != mail::ask) return stale();
        return place.index == types_ && place.kind == mail::notice ? calls() : lanes_[place.index];
    }

    void forget_expected() noexcept {
        for (lane& each : all()) each.expected = 0;
    }

    /// It runs only once half of the places are empty, so it takes two steps for each withdrawal.
    static void drop_empty_places(shard_lock& held, lane& from) noexcept {
        chain<envelope> before = from.places.take_all();
        from.empty_places = 0;
        while (envelope* const place = before.pop_front()) {
            is_empty_place(*place) ? held.let_go(*place->attachment)
                                   : from.places.push_back(*place);
        }
    }

    [[nodiscard]] bool release(shard_lock& held, lane& of) noexcept {
        if (of.line.empty()) return true;
        const bool is_open = owner_.status(held).is_open;
        const message_index type = downcast<room_wait>(*of.line.front()).type;
        if (is_open && load_for(held, type) >= owner_.box.limit) return true;
        while (!of.line.empty() && held.spend())
            of.line.front()->complete(held, is_open ? success : errc::not_running);
        return of.line.empty();
    }

    actor_cell& owner_;
    const message_index types_;
    std::unique_ptr<lane[]> lanes_;  // They are made at the first deferral.
    lane urgent_;                    // All urgent types share it.
    std::uint32_t generation_ = 0;   // The deferrals are those of this instance.
    std::uint32_t arrivals_ = 0;
    std::int64_t owed_turns_ = 0;
    std::int64_t ahead_of_flush_ = -1;
    int in_a_row_ = 0;
    std::uint16_t presses_before_ = 0;
};

COPPICE_INLINE sorter* make_sorter(actor_cell& owner) { return new lanes(owner); }

COPPICE_INLINE void set_deferred(actor_cell& actor, std::span<const message_index> types,
                                 bool is_deferred) {
    control_lock held(actor.home);
    actor_cold& mine = actor.cold(held);
    if (mine.order == nullptr) mine.order = make_sorter(actor);
    mine.order->set_deferred(held, types, is_deferred);
    mine.flow.release_senders(held);
    actor.cut_turn_short(held);
}

}  // namespace coppice::detail
