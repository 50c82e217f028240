// An actor that does everything an actor can, at random.
#pragma once

#include <stdexcept>
#include <thread>

#include "world.hpp"

namespace soak {

using namespace std::chrono_literals;

class Gremlin {
    struct Tick {};
    struct Answer {
        cp::reply_to<std::uint64_t> to;
        std::uint64_t sequence;
    };

public:
    using messages = cp::messages<Plain, Awaiting, Deferred, Tick, Answer>;

    explicit Gremlin(World* world) : world_(*world) { ++world_.books.constructions; }
    Gremlin(const Gremlin&) = delete;
    Gremlin& operator=(const Gremlin&) = delete;
    ~Gremlin() {
        if (desk_ != nullptr) desk_->has_instance = false;
        ++world_.books.destructions;
    }

    cp::task<> on_start(cp::context& context) {
        desk_ = &world_.desk_of(context.path());
        world_.books.expect(!std::exchange(desk_->has_instance, true), "one instance at a time");
        world_.announce(context.self(this));
        targets_ = world_.targets();
        targets_.emplace_back(context.self(this));
        const auto fate = roll(40);
        if (fate == 0) throw std::runtime_error("a failed start");
        if (fate == 1) co_return context.fail("a refused start");
        if (fate == 2) std::this_thread::sleep_for(desk_->up_to(3000us));
        if (fate == 3) co_await context.sleep(desk_->up_to(3000us));
        if (fate == 4) co_await ask_someone(0);
        if (fate < 10) context.every(this, 1ms, Tick{});
        ++world_.books.starts;
    }

    cp::task<> on_stop(cp::context& context) {
        ++world_.books.stops;
        const auto fate = roll(40);
        if (fate == 0) throw std::runtime_error("a failed stop");
        if (fate == 1) std::this_thread::sleep_for(desk_->up_to(3000us));
        if (fate == 2) co_await context.sleep(desk_->up_to(3000us));
        if (fate < 8) desk_->send(someone(), 0);
    }

    std::uint64_t on(const Plain& letter, cp::context& context) {
        const turn alone(*this);
        desk_->receive(letter);
        misbehave(letter.hops_left, context);
        return letter.sequence;
    }

    cp::task<std::uint64_t> on(const Awaiting& letter, cp::context& context) {
        const turn alone(*this);
        desk_->receive(letter);
        const auto fate = letter.hops_left > 0 ? roll(40) : never;
        if (fate < 10) co_await ask_someone(letter.hops_left - 1);
        if (fate == 10) co_await context.sleep(desk_->up_to(300us));
        if (fate == 11) co_await context.room(someone());
        if (fate == 12) {
            auto [callback, called] = context.make_completion(2ms);
            world_.leave_for_a_thread(std::move(callback));
            co_await called;
        }
        misbehave(letter.hops_left, context);
        co_return letter.sequence;
    }

    void on(const Deferred& letter, cp::reply_to<std::uint64_t> reply, cp::context& context) {
        const turn alone(*this);
        desk_->receive(letter);
        if (roll(8) == 0) return;
        context.after(this, desk_->up_to(200us), Answer{std::move(reply), letter.sequence});
    }

    void on(Answer due) { due.to.send(due.sequence); }

    void on(Tick, cp::context& context) {
        const turn alone(*this);
        if (roll(8) == 0) targets_ = world_.targets();
        misbehave(1, context);
    }

private:
    static constexpr std::size_t never = SIZE_MAX;

    class turn {
    public:
        explicit turn(Gremlin& of) : desk_(*of.desk_) {
            of.world_.books.expect(!std::exchange(desk_.is_in_handler, true),
                                   "one handler at a time");
        }
        turn(const turn&) = delete;
        turn& operator=(const turn&) = delete;
        ~turn() { desk_.is_in_handler = false; }

    private:
        Desk& desk_;
    };

    std::size_t roll(std::size_t sides) { return world_.is_calm() ? never : desk_->roll(sides); }
    const Target& someone() { return targets_[desk_->roll(targets_.size())]; }

    cp::task<> ask_someone(int hops_left) {
        auto reply = desk_->ask(someone(), hops_left);
        const std::uint64_t sequence = desk_->sent;
        ++world_.books.asks;
        const auto outcome = co_await reply;
        ++world_.books.answers;
        desk_->check_answer(outcome, sequence);
    }

    void misbehave(int hops_left, cp::context& context) {
        if (hops_left > 0) spread(hops_left - 1, context);
        const auto fate = roll(2000);
        if (fate == 0) std::this_thread::sleep_for(desk_->up_to(4000us));
        if (fate >= 1 && fate < 10) throw std::runtime_error("a thrown crash");
        if (fate >= 10 && fate < 20) context.fail("a crash");
        if (fate >= 20 && fate < 25) context.stop();
        if (fate >= 25 && fate < 30) static_cast<void>(context.stop_token());
    }

    void spread(int hops_left, cp::context& context) {
        const auto fate = roll(200);
        if (fate < 170) desk_->send(someone(), hops_left);
        if (fate < 30) desk_->send(someone(), hops_left);
        if (fate == 170) {
            const Target& flooded = someone();
            for (int count = 0; count < 150; ++count) desk_->send(flooded, 0);
        }
        if (fate == 171) context.monitor(this, someone(), Tick{});
        if (fate == 172) context.notify_room(this, someone(), Tick{});
        if (fate == 173) context.after(this, desk_->up_to(500us), Tick{}).cancel();
        if (fate == 174 || fate == 175) {
            auto reply = desk_->ask(someone(), hops_left);
            context.pipe(this, std::move(reply),
                         [this, sequence = desk_->sent](const cp::result<std::uint64_t>& outcome) {
                             desk_->check_answer(outcome, sequence);
                             return Tick{};
                         });
        }
    }

    World& world_;
    Desk* desk_ = nullptr;
    std::vector<Target> targets_;
};

}  // namespace soak
