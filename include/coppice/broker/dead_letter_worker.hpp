// Moves one queue's dead letters to their targets, at least once.
#pragma once

#include <coppice/broker/outlets.hpp>

#include <algorithm>
#include <chrono>
#include <concepts>
#include <map>
#include <set>
#include <string>

namespace coppice::broker {

/// The defaults are RabbitMQ's.
struct dead_letter_settings {
    std::uint64_t prefetch = 32;
    duration confirm_timeout = std::chrono::seconds{180};  ///< Also the interval between retries.
    duration checkout_timeout = std::chrono::seconds{60};
    int checkout_attempts = 5;
};

/// From the queue: the route, with a checkout and after each change.
template <class Body>
struct reroute {
    link_id link;
    dead_letter_route<Body> route;
};

/// From the queue: it is not the leader, or has a later worker.
struct dismissed {
    link_id link;
};

template <class Body>
using dead_letter_consumer = address<ready, delivery<Body>, exhausted, reroute<Body>, dismissed>;

/// A `subscribe` to a queue's dead letters. One from an earlier epoch evicts nobody.
template <class Body>
struct checkout {
    link_id link;
    std::uint64_t epoch;
    dead_letter_consumer<Body> worker;
};

/// From the worker: how many of its loans have nowhere to go.
struct holding {
    link_id link;
    std::uint64_t unroutable;
};

template <class Body>
using dead_letter_source = address<checkout<Body>, credit, settle, holding>;

/// It holds nothing that cannot be rebuilt: the queue owns each dead letter until it is settled,
/// and it is settled only when all its present targets have confirmed. One with no target is held.
template <std::copy_constructible Body>
class dead_letter_worker {
    struct queue_down {};
    struct checkout_overdue {};
    struct retry {
        std::uint64_t sequence;
    };

public:
    using messages =
        coppice::messages<ready, delivery<Body>, exhausted, reroute<Body>, dismissed, flow, outcome,
                          outlet_down, queue_down, checkout_overdue, retry>;

    dead_letter_worker(dead_letter_source<Body> queue, std::uint64_t epoch,
                       dead_letter_settings settings)
        : queue_(std::move(queue)), epoch_(epoch), settings_(settings) {}

    void on_start(context& self) {
        self.monitor(this, queue_, queue_down{});
        on(checkout_overdue{}, self);
    }

    void on(checkout_overdue, context& self) {
        if (attempts_++ >= settings_.checkout_attempts) return self.fail("the checkout timed out");
        link_ = new_link(self);
        if (!queue_.send(checkout<Body>{link_, epoch_, self.self(this)})) return self.stop();
        checkout_timer_ = self.after(this, settings_.checkout_timeout, checkout_overdue{});
    }

    void on(const ready& answer) {
        if (answer.link != link_) return;
        checkout_timer_.cancel();
        queue_.send(credit{link_, settings_.prefetch});
    }

    void on(dismissed order, context& self) const {
        if (order.link == link_) self.stop();
    }
    void on(queue_down, context& self) const { self.stop(); }
    void on(exhausted) const {}

    void on(reroute<Body> change, context& self) {
        if (change.link != link_) return;
        route_ = std::move(change.route);
        forward_each(self, [](const letter& each) { return each.awaited.empty(); });
    }

    void on(delivery<Body> lent, context& self) {
        if (lent.link != link_) return;
        if (lent.sequence != delivered_++) return self.fail("a gap in the dead letters' sequence");
        forward(letters_.emplace(lent.sequence, letter{std::move(lent.content)}).first, self);
    }

    void on(retry due, context& self) {
        const auto found = letters_.find(due.sequence);
        if (found == letters_.end()) return;
        // Silence this long may mean that the link's `open` was lost, so that is sent again too.
        for (const auto& [name, link] : std::exchange(found->second.awaited, {})) {
            found->second.overdue[name] = link;
            outlets_.reopen(link, self.self(this));
        }
        forward(found, self);
    }

    void on(const outcome& result) {
        const auto found = letters_.find(result.sequence);
        if (found == letters_.end()) return;
        letter& sent = found->second;
        for (auto* const asked : {&sent.awaited, &sent.overdue}) {
            const auto answered = std::find_if(asked->begin(), asked->end(), [&](const auto& each) {
                return each.second == result.link;
            });
            if (answered == asked->end()) continue;
            if (result.what == verdict::accepted) sent.confirmed.insert(answered->first);
            asked->erase(answered);
        }
        if (result.what == verdict::accepted && is_done(sent, route_.targets_of(sent.content))) {
            finish(found);
        }
    }

    void on(flow signal, context& self) {
        outlets_.note(signal);
        if (!signal.blocked)
            forward_each(self, [](const letter& each) { return each.is_held_back; });
    }

    /// What that target had not confirmed is sent again at once.
    void on(outlet_down gone, context& self) {
        outlets_.forget(gone.link);
        forward_each(self, [&](letter& each) {
            const auto is_lost = [&](const auto& sent) { return sent.second == gone.link; };
            return std::erase_if(each.awaited, is_lost) > 0 || each.is_held_back;
        });
    }

private:
    struct letter {
        message<Body> content;
        std::set<std::string> confirmed{};
        std::map<std::string, link_id> awaited{};
        std::map<std::string, link_id> overdue{};  ///< A late confirm still counts.
        subscription timer{};
        bool is_held_back = false;  ///< A target is blocked.
        bool is_unroutable = false;
    };
    using position = typename std::map<std::uint64_t, letter>::iterator;

    static bool is_done(const letter& sent, const std::vector<target<Body>>& targets) {
        return !sent.confirmed.empty() &&
               std::all_of(targets.begin(), targets.end(), [&](const target<Body>& to) {
                   return sent.confirmed.contains(to.name);
               });
    }

    template <class Wanted>
    void forward_each(context& self, Wanted wanted) {
        for (auto next = letters_.begin(); next != letters_.end();) {
            const auto each = next++;
            if (wanted(each->second)) forward(each, self);
        }
    }

    /// Routes it afresh, and publishes it to each target that has neither confirmed nor owes an
    /// answer.
    void forward(position found, context& self) {
        letter& dead = found->second;
        const auto targets = route_.targets_of(dead.content);
        if (is_done(dead, targets)) return finish(found);
        set_unroutable(dead, targets.empty());
        dead.is_held_back = false;
        for (const target<Body>& to : targets) {
            if (dead.confirmed.contains(to.name) || dead.awaited.contains(to.name)) continue;
            const link_id link = outlets_.link_to(to.where, this, self);
            if (outlets_.is_blocked(link)) {
                dead.is_held_back = true;
            } else if (link != no_link &&
                       to.where.send(
                           publish<Body>{link, found->first, route_.readdress(dead.content)})) {
                dead.awaited[to.name] = link;
            }
        }
        dead.timer.cancel();
        dead.timer = self.after(this, settings_.confirm_timeout, retry{found->first});
    }

    void finish(position found) {
        set_unroutable(found->second, false);
        found->second.timer.cancel();
        queue_.send(settle{link_, found->first});
        letters_.erase(found);
        queue_.send(credit{link_, ++settled_ + settings_.prefetch});
    }

    void set_unroutable(letter& dead, bool is_unroutable) {
        if (std::exchange(dead.is_unroutable, is_unroutable) == is_unroutable) return;
        queue_.send(holding{link_, is_unroutable ? ++unroutable_ : --unroutable_});
    }

    dead_letter_source<Body> queue_;
    std::uint64_t epoch_;
    dead_letter_settings settings_;

    link_id link_ = no_link;
    int attempts_ = 0;
    subscription checkout_timer_;
    dead_letter_route<Body> route_;
    outlets<Body> outlets_;
    std::map<std::uint64_t, letter> letters_;
    std::uint64_t delivered_ = 0;
    std::uint64_t settled_ = 0;
    std::uint64_t unroutable_ = 0;
};

}  // namespace coppice::broker
