// Failed allocations and throwing moves, at every point in turn.
#include "heap.hpp"
#include "support.hpp"

#if defined(__cpp_exceptions)

namespace test::failure {

struct books {
    long accepted = 0;
    long messages_alive = 0;
    long instances_alive = 0;
    long moves_until_throw = -1;
};

books ledger;

/// Counts its copies, and can throw from its move.
class Brittle {
public:
    using reply = std::string;

    explicit Brittle(int hops) : hops_(hops) { ++ledger.messages_alive; }
    Brittle(Brittle&& other) noexcept(false) : hops_(other.hops_) {
        if (ledger.moves_until_throw-- == 0) throw std::bad_cast();
        ++ledger.messages_alive;
    }
    Brittle& operator=(Brittle&&) = delete;
    ~Brittle() { --ledger.messages_alive; }

    [[nodiscard]] int hops() const { return hops_; }

private:
    int hops_;
};

template <class Message>
void send_counted(const cp::address<Message>& to, Message&& message) {
    ledger.accepted += to.send(std::forward<Message>(message)) ? 1 : 0;
}

/// Uses every service there is.
class Busy {
public:
    using messages = cp::messages<Brittle, Crash, Note, cp::down>;

    explicit Busy(cp::address<Brittle> peer) : peer_(std::move(peer)) { ++ledger.instances_alive; }
    Busy(const Busy&) = delete;
    Busy& operator=(const Busy&) = delete;
    ~Busy() { --ledger.instances_alive; }

    cp::task<> on_start(cp::context& context) {
        token_ = context.stop_token();
        context.monitor(this, peer_);
        context.every(this, 300ms, Note{});
        co_await context.sleep(1ms);
    }

    cp::task<std::string> on(Brittle message, cp::context& context) {
        for (int sent = 0; sent < message.hops(); ++sent) send_counted(peer_, Brittle(sent));
        if (message.hops() == 2) co_await context.room(peer_);
        if (message.hops() == 3) {
            auto asked = peer_.ask(Brittle(0));
            ledger.accepted += asked.ready() ? 0 : 1;
            co_await asked;
        }
        co_return std::string(40, 'x');
    }

    void on(Crash, cp::context& context) { context.fail("a reason too long for a small string"); }
    void on(Note) {}
    void on(const cp::down& /*news*/) {}
    cp::task<> on_stop(cp::context& context) { co_await context.sleep(1ms); }

private:
    cp::address<Brittle> peer_;
    std::stop_token token_;
};

using pace = cp::backoff<cp::milliseconds<1>, cp::milliseconds<8>, 4>;
using Pair = cp::supervisor<cp::one_for_all, cp::intensity<4, cp::seconds<10>>,
                            cp::child<"a", Busy, cp::mailbox<2>>,
                            cp::child<"b", Busy, cp::mailbox<2>, pace>>;
using Pool = cp::dynamic_supervisor<cp::child<"pair", Pair, cp::transient>>;

/// Returns whether the books balance after a run in which `arm` has planted a failure.
bool balances(const std::function<void()>& arm) {
    ledger = {};
    const long bytes_before = heap::live_bytes;
    cp::statistics totals;
    {
        cp::simulation sim{{.observer = cp::observe([](const cp::event&) {})}};
        const auto pool = sim.start<Pool>().value();
        arm();
        cp::detail::attempt([&] {
            const auto pair = pool.start_child(cp::args<"a">(cp::address_of<"b">),
                                               cp::args<"b">(cp::address_of<"a">))
                                  .get()
                                  .value();
            send_counted<Brittle>(pair.find<"a">(), Brittle(4));
            send_counted<Crash>(pair.find<"b">(), Crash{});
            send_counted<Brittle>(pair.find<"b">(), Brittle(3));
            sim.advance(1s);
            send_counted<Brittle>(pair.find<"a">(), Brittle(1));
            static_cast<void>(pool.snapshot());
            pool.stop();
        });
        sim.advance(1min);
        heap::end_of_failures = 0;
        pool.stop().value();
        totals = sim.stats();
    }
    return static_cast<long>(totals.handled + totals.undelivered) == ledger.accepted &&
           ledger.messages_alive == 0 && ledger.instances_alive == 0 &&
           heap::live_bytes == bytes_before;
}

TEST_CASE("a failed allocation at any point, or a run of them, leaves the books balanced") {
    long first = 0;
    REQUIRE(balances([&] { first = heap::allocations; }));
    const long total = heap::allocations - first;
    CHECK(total > 50);
    for (const long length : {1, 30}) {
        for (long at = 0; at < total; ++at) {
            const bool balanced = balances([&] {
                heap::first_failure = heap::allocations + at;
                heap::end_of_failures = heap::first_failure + length;
            });
            CHECK_MESSAGE(balanced, "from allocation ", at, " for ", length);
        }
    }
}

TEST_CASE("a throwing move at any point leaves the books balanced") {
    REQUIRE(balances([] {}));
    const long moves = -1 - ledger.moves_until_throw;
    CHECK(moves > 50);
    for (long at = 0; at < moves; ++at) {
        const bool balanced = balances([&] { ledger.moves_until_throw = at; });
        CHECK_MESSAGE(balanced, "at move ", at);
    }
}

}  // namespace test::failure

#endif
