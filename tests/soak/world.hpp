// What the senders of one round share: the messages, and where to find someone to send them to.
#pragma once

#include <chrono>
#include <deque>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <random>
#include <vector>

#include "ledger.hpp"

namespace soak {

struct count_destruction {
    void operator()(Ledger* books) const { ++books->destroyed; }
};

/// Its token moves only if the message is accepted.
struct Letter {
    using reply = std::uint64_t;
    std::unique_ptr<Ledger, count_destruction> token;
    const void* sender;
    std::uint64_t sequence;
    int hops_left;
};

struct Plain : Letter {};     ///< For a plain handler.
struct Awaiting : Letter {};  ///< For a coroutine.
struct Deferred : Letter {};  ///< Answered from a timer, if at all.

using Target = cp::address<Plain, Awaiting, Deferred>;

/// An actor's or a thread's own state, which outlives restarts. None of it is atomic: two handlers
/// or two instances at once are a data race.
class Desk {
public:
    Desk(Ledger& books, std::uint64_t seed) : books_(books), dice_(seed) {}

    std::size_t roll(std::size_t sides) { return static_cast<std::size_t>(dice_() % sides); }
    cp::duration up_to(std::chrono::microseconds most) {
        return most * static_cast<int>(roll(101)) / 100;
    }

    /// Has `send` offer a new message, and returns what it does.
    template <class Message, class Send>
    auto offer(int hops_left, Send send) {
        Message message{{decltype(Letter::token)(&books_), this, ++sent, hops_left}};
        ++books_.offered;
        auto outcome = send(message);
        if constexpr (std::is_same_v<decltype(outcome), cp::send_result>) {
            books_.expect(!outcome == (message.token != nullptr), "a refused message stays");
        }
        if (message.token) ++books_.refused;
        return outcome;
    }

    void send(const Target& to, int hops_left) {
        const auto somehow = [&](auto& message) {
            return roll(4) == 0 ? to.try_send(std::move(message)) : to.send(std::move(message));
        };
        roll(3) == 0 ? offer<Awaiting>(hops_left, somehow) : offer<Plain>(hops_left, somehow);
    }

    cp::pending<std::uint64_t> ask(const Target& to, int hops_left) {
        // Anyone may hold a deferred reply, so only its timeout can end a cycle through it.
        const bool defers = roll(3) == 0;
        const cp::duration timeout =
            !defers && roll(2) == 0 ? cp::forever : up_to(std::chrono::microseconds{3000});
        const auto somehow = [&](auto& message) -> cp::pending<std::uint64_t> {
            return to.ask(std::move(message), timeout);
        };
        if (defers) return offer<Deferred>(hops_left, somehow);
        return roll(2) == 0 ? offer<Awaiting>(hops_left, somehow)
                            : offer<Plain>(hops_left, somehow);
    }

    void check_answer(const cp::result<std::uint64_t>& outcome, std::uint64_t sequence) {
        books_.expect(!outcome || *outcome == sequence, "an ask gets its own reply");
    }

    void receive(const Letter& letter) {
        ++books_.handled;
        books_.expect(std::exchange(latest_[letter.sender], letter.sequence) < letter.sequence,
                      "messages from one sender keep their order");
    }

    std::uint64_t sent = 0;
    bool has_instance = false;
    bool is_in_handler = false;

private:
    Ledger& books_;
    std::mt19937_64 dice_;
    std::map<const void*, std::uint64_t> latest_;
};

class World {
public:
    World(Ledger& ledger, std::uint64_t seed) : books(ledger), seed_(seed) {}

    Desk& desk_of(const std::string& name) {
        const std::lock_guard lock(mutex_);
        return desks_.try_emplace(name, books, seed_ + desks_.size()).first->second;
    }

    /// Only the latest are kept, so that removed children lose their last address at odd moments.
    void announce(const Target& newcomer) {
        Target forgotten;
        const std::lock_guard lock(mutex_);
        if (std::find(targets_.begin(), targets_.end(), newcomer) != targets_.end()) return;
        targets_.push_back(newcomer);
        if (targets_.size() <= 24) return;
        forgotten = std::move(targets_.front());
        targets_.erase(targets_.begin());
    }

    std::vector<Target> targets() {
        const std::lock_guard lock(mutex_);
        return targets_;
    }

    void leave_for_a_thread(cp::completion<void> callback) {
        const std::lock_guard lock(mutex_);
        callbacks_.push_back(std::move(callback));
    }

    void call_back() {
        std::unique_lock lock(mutex_);
        const auto due = std::exchange(callbacks_, {});
        lock.unlock();
        for (const auto& callback : due) callback();
    }

    /// While it is calm, nobody fails and nothing new is sent.
    [[nodiscard]] bool is_calm() const { return calm_.load(std::memory_order_relaxed); }
    void set_calm(bool calm) { calm_.store(calm, std::memory_order_relaxed); }

    Ledger& books;

private:
    std::uint64_t seed_;
    std::atomic<bool> calm_{true};
    std::mutex mutex_;
    std::map<std::string, Desk> desks_;
    std::vector<Target> targets_;
    std::vector<cp::completion<void>> callbacks_;
};

}  // namespace soak
