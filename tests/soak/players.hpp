// The actors that play a generated program, and the books that they keep.
#pragma once

#include <coppice/patterns/router.hpp>
#include <coppice/patterns/topic.hpp>

#include <array>
#include <chrono>
#include <utility>
#include <vector>

#include "ledger.hpp"
#include "program.hpp"

namespace soak {

struct Token {
    int hops;
};
struct Question {
    using reply = int;
    int hops;
};
struct Alarm : Token {
    static constexpr bool urgent = true;
};
struct Referral {
    using reply = int;
    std::size_t to;
    int hops;
};
struct Dispatch {
    std::size_t to;
    int hops;
};
struct Resume {};
struct Outcome {};
struct Due {
    int hops;
};
struct Tick {};
struct Feed {};
struct Export {};
struct Receipt {};
struct Row {};

using Seat = cp::address<Token, Alarm, Question, Referral, Row>;

struct Errand;
using Errands = cp::dynamic_supervisor<cp::child<"errand", Errand, cp::temporary>>;

struct Courier;
using Couriers = cp::dynamic_supervisor<
    cp::child<"errand", Courier, cp::transient, cp::keyed<int>, cp::mailbox<4>>>;

/// The counts of one tree.
struct Books {
    tally accepted, handled;  ///< Of the tokens that were sent to its players.
    tally asks, outcomes;     ///< Of the asks that its players made.
    tally refused_flushes;
};

/// What the players share. It is complete before the first token is sent.
struct Stage {
    explicit Stage(const program& to_play) : script(to_play) {}

    Books& books_of(std::size_t player) { return books.at(player / players_per_tree); }

    bool send(std::size_t player, int hops) {
        return count(player, seats[player].send(Token{hops}));
    }

    bool count(std::size_t player, cp::send_result sent) {
        if (sent) ++books_of(player).accepted;
        return static_cast<bool>(sent);
    }

    const program& script;
    std::vector<Seat> seats{};
    std::vector<cp::handle<Errands>> errands{};
    std::vector<cp::handle<Couriers>> couriers{};
    std::vector<cp::address<Token>> routers{}, topics{};
    cp::address<Receipt> feeder{};
    std::array<Books, 2> books{};
    tally fed, rows;
};

struct Errand {
    using messages = cp::messages<>;

    void on_start(cp::context& context) const {
        stage->send(to, hops);
        context.stop();
    }

    Stage* stage;
    std::size_t to;
    int hops;
};

struct Courier {
    using messages = cp::messages<Dispatch>;

    void on(Dispatch order, cp::context& context) const {
        stage->send(order.to, order.hops);
        ++books->handled;
        context.stop();
    }

    int key;
    Stage* stage;
    Books* books;
};

class Player {
public:
    using messages =
        cp::messages<Token, Alarm, Question, Referral, Row, Outcome, Due, Tick, Resume>;
    static constexpr std::size_t max_tasks = 8;

    Player(Stage* stage, std::size_t first, std::size_t replica)
        : stage_(*stage),
          number_(first + replica),
          part_(stage->script.parts[number_]),
          books_(stage->books_of(number_)) {}

    void on_start(cp::context& context) {
        if (part_.does == role::batches) context.every(this, std::chrono::milliseconds{50}, Tick{});
    }

    void on_stop() {
        for (const int hops : std::exchange(batch_, {})) {
            if (!stage_.send(part_.next, hops)) ++books_.refused_flushes;
        }
    }

    cp::task<> on(Token token, cp::context& context) {
        ++books_.handled;
        return play(token.hops, context);
    }

    cp::task<int> on(Question question, cp::context& context) {
        auto playing = play(question.hops, context);
        co_await playing;
        co_return question.hops;
    }

    void on(Referral referral, cp::reply_to<int> asker) const {
        stage_.seats[referral.to].forward(Question{referral.hops}, std::move(asker));
    }

    void on(Resume, cp::context& context) { context.accept<Token, Question>(this); }
    void on(Row) const { stage_.feeder.send(Receipt{}); }
    void on(Outcome) { ++books_.outcomes; }
    void on(Due due) { stage_.send(part_.next, due.hops); }

    void on(Tick) {
        for (const int hops : std::exchange(batch_, {})) stage_.send(part_.next, hops);
    }

private:
    cp::task<> play(int hops, cp::context& context) {
        if (part_.does == role::sinks || (hops == 0 && stage_.script.is_slow_at_last_hop)) {
            co_await context.sleep(std::chrono::microseconds{20});
        } else if (hops > 0 && part_.does == role::asks) {
            auto answer = ask(hops - 1);
            co_await answer;
            ++books_.outcomes;
        } else if (hops > 0 && part_.does == role::refers) {
            ++books_.asks;
            auto answer = stage_.seats[part_.other].ask(Referral{part_.next, hops - 1}, patience());
            co_await answer;
            ++books_.outcomes;
        } else if (hops > 0 && part_.does == role::spawns) {
            auto started = stage_.errands[tree()].start_child(&stage_, part_.next, hops - 1);
            if (!part_.is_hasty) co_await started;
        } else if (hops > 0) {
            pass_on(hops - 1, context);
        }
    }

    void pass_on(int hops, cp::context& context) {
        switch (part_.does) {
            case role::pipes:
                context.pipe(this, ask(hops), [](const cp::result<int>&) { return Outcome{}; });
                return;
            case role::delays:
                context.after(this, std::chrono::microseconds{context.random() % 200}, Due{hops});
                return;
            case role::batches:
                batch_.push_back(hops);
                if (batch_.size() == 7) on(Tick{});
                return;
            case role::defers:
                context.defer<Token, Question>(this);
                context.pipe(this, context.sleep(std::chrono::microseconds{20}),
                             [](const cp::result<void>&) { return Resume{}; });
                break;
            case role::hurries:
                stage_.count(part_.next, stage_.seats[part_.next].send(Alarm{{hops}}));
                return;
            case role::detaches:
                if (context.start_task(this, see_through(hops))) return;
                break;
            case role::routes:
                stage_.count(number_, stage_.routers[tree()].send(Token{hops}));
                return;
            case role::publishes:
                stage_.count(number_, stage_.topics[tree()].send(Token{hops}));
                return;
            case role::keys:
                stage_.count(number_, cp::child_for(stage_.couriers[tree()], hops, &stage_, &books_)
                                          .send(Dispatch{part_.next, hops}));
                return;
            case role::forks:
                stage_.send(part_.other, hops);
                break;
            case role::crashes:
                if (context.random() % 20 == 0) context.fail("planned");
                break;
            default:
                break;
        }
        stage_.send(part_.next, hops);
    }

    cp::pending<int> ask(int hops) {
        ++books_.asks;
        return stage_.seats[part_.next].ask(Question{hops}, patience());
    }

    cp::task<> see_through(int hops) {
        auto answer = ask(hops);
        co_await answer;
        ++books_.outcomes;
    }

    [[nodiscard]] std::chrono::microseconds patience() const {
        return std::chrono::microseconds{part_.is_hasty ? 100 : 60'000'000};
    }
    [[nodiscard]] std::size_t tree() const { return number_ / players_per_tree; }

    Stage& stage_;
    std::size_t number_;
    const part& part_;
    Books& books_;
    std::vector<int> batch_;
};

/// It sends one token in each handler, so that only a pause holds it back.
struct Feeder {
    using messages = cp::messages<Feed, Export, Receipt>;

    void on(Feed, cp::context& context) {
        stage->send(stage->script.entry, stage->script.hops);
        ++stage->fed;
        if (stage->fed < program::tokens) context.self(this).send(Feed{});
    }

    cp::task<> on(Export, cp::context& context) const {
        const Seat entry = stage->seats[stage->script.entry];
        for (;;) {
            if (!co_await context.room(entry)) co_return;
            for (int row = 0; row < 256; ++row) entry.send(Row{});
            stage->rows += 256;
        }
    }

    void on(Receipt) const {}

    Stage* stage;
};

// clang-format off
using Theatre = cp::supervisor<cp::intensity<1'000'000, cp::seconds<1>>,
    cp::child<"tight", Player, cp::replicas<3>, cp::mailbox<4>>,
    cp::child<"errands", Errands>,
    cp::child<"roomy", Player, cp::replicas<3>, cp::mailbox<32>>,
    cp::child<"group", cp::supervisor<cp::intensity<1'000'000, cp::seconds<1>>,
        cp::child<"nested", Player, cp::replicas<2>, cp::mailbox<8>>>>,
    cp::child<"couriers", Couriers>,
    cp::child<"router", cp::router<cp::address<Token>, cp::by_load>, cp::mailbox<4>>,
    cp::child<"topic", cp::topic<Token>, cp::mailbox<4>>,
    cp::child<"feeder", Feeder>>;
// clang-format on

}  // namespace soak
