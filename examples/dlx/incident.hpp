// RabbitMQ's dead-letter incident, on coppice supervisors in virtual time.
//
// Three nodes hold a member of each queue. In a spell of churn most queues get a new leader that
// has no quorum, so their new workers time out on checkout and crash together. Some then change
// leader again.
#pragma once

#include <coppice/broker/queue.hpp>
#include <coppice/coppice.hpp>

#include <chrono>
#include <memory>
#include <random>
#include <set>
#include <vector>

namespace incident {

namespace cp = coppice;
namespace broker = coppice::broker;
using namespace std::chrono_literals;

using Letter = std::size_t;
constexpr std::size_t nodes = 3;

struct Outcome {
    std::size_t members_stranded = 0;
    std::size_t queues_without_worker = 0;
    std::size_t letters_undelivered = 0;
};

/// Where all dead letters go. It confirms each, and notes which it has seen.
template <class Body>
struct Target {
    using messages = cp::messages<broker::open, broker::publish<Body>, broker::inlet_down>;

    void on(broker::open request, cp::context& context) {
        links.add(std::move(request), this, context);
    }
    void on(broker::inlet_down gone) { links.forget(gone.link); }
    void on(const broker::publish<Body>& letter) {
        if (!links.admit(letter.link)) return;
        seen->insert(letter.content.body);
        links.answer({letter.link, letter.sequence, broker::verdict::accepted});
    }

    std::shared_ptr<std::set<Body>> seen;
    broker::inlets links{};
};

template <class Workers, class Watch>
class Cluster {
public:
    using Queue = broker::queue<Letter, Workers, Watch>;

    // clang-format off
    using Member = cp::supervisor<cp::one_for_all, cp::intensity<2, cp::seconds<5>>,
        cp::child<"queue", Queue, cp::transient>>;
    using Node = cp::supervisor<cp::one_for_all, cp::intensity<0, cp::seconds<1>>,
        cp::child<"dlx", Workers, cp::transient>,
        cp::child<"members", cp::dynamic_supervisor<cp::child<"member", Member, cp::temporary>>>>;
    using Tree = cp::supervisor<cp::child<"target", Target<Letter>>, cp::child<"node", Node, cp::replicas<nodes>>>;
    // clang-format on

    Cluster(cp::simulation& sim, std::size_t queues)
        : sim_(sim), tree_(sim.start<Tree>(cp::args<"target">(seen_)).value()) {
        const auto exchange = std::make_shared<broker::routes<Letter>>();
        exchange->bind("#", {"target", tree_.template find<"target">()});
        while (queues_.size() < queues) declare_queue(exchange);
    }

    [[nodiscard]] const cp::handle<Tree>& tree() const { return tree_; }

    /// The script depends on the seed alone, so every kind of cluster gets the same faults.
    Outcome replay(std::uint64_t seed) {
        std::mt19937_64 random(seed);
        const auto for_some = [&](std::uint64_t percent, auto act) {
            for (Replicated& queue : queues_) {
                if (random() % 100 < percent) act(queue);
            }
        };
        const auto change_leader = [&](Replicated& queue, bool has_quorum) {
            queue.members[queue.leader].ask(broker::follow{}).get();
            queue.leader =
                (queue.leader + 1 + static_cast<std::size_t>(random() % (nodes - 1))) % nodes;
            queue.members[queue.leader].send(broker::lead{has_quorum});
        };

        publish_and_wait(1min);
        for_some(75, [&](Replicated& queue) { change_leader(queue, false); });
        publish_and_wait(6min);  // Five checkouts of a minute each time out.
        for_some(100, [](Replicated& queue) { queue.members[queue.leader].send(broker::lead{}); });
        for_some(9, [&](Replicated& queue) { change_leader(queue, true); });
        publish_and_wait(30min);
        return count();
    }

private:
    struct Replicated {
        std::vector<cp::address_for<Queue>> members{};
        std::size_t leader = 0;
    };

    void declare_queue(const std::shared_ptr<broker::routes<Letter>>& exchange) {
        Replicated queue{.leader = queues_.size() % nodes};
        const auto store = std::make_shared<broker::queue_store<Letter>>(
            broker::queue_options<Letter>{
                .name = "q" + std::to_string(queues_.size()),
                .ttl = 10s,
                .dead_letters = {broker::dead_letter_strategy::at_least_once, {exchange}}},
            static_cast<int>(queue.leader));
        for (const auto& node : tree_.template find<"node">()) {
            const int number = static_cast<int>(queue.members.size());
            auto member = node.template find<"members">().start_child(
                cp::args<"queue">(store, node.template find<"dlx">(), number));
            queue.members.push_back(member.get().value().template find<"queue">());
        }
        queues_.push_back(std::move(queue));
    }

    /// Each queue gets a message that will expire. A stranded leader takes none.
    void publish_and_wait(cp::duration span) {
        sim_.run();
        for (const Replicated& queue : queues_) {
            const auto taken =
                queue.members[queue.leader].ask(broker::enqueue<Letter>{{published_}}).get();
            if (taken.value_or(broker::verdict::rejected) == broker::verdict::accepted)
                ++published_;
        }
        sim_.advance(span);
    }

    Outcome count() {
        Outcome counted{.letters_undelivered = published_ - seen_->size()};
        for (const Replicated& queue : queues_) {
            bool has_worker = false;
            for (const auto& member : queue.members) {
                const auto status = member.ask(broker::get_status{}).get();
                counted.members_stranded += status ? 0 : 1;
                has_worker |= status && status->has_worker;
            }
            counted.queues_without_worker += has_worker ? 0 : 1;
        }
        return counted;
    }

    cp::simulation& sim_;
    std::shared_ptr<std::set<Letter>> seen_ = std::make_shared<std::set<Letter>>();
    cp::handle<Tree> tree_;
    std::vector<Replicated> queues_;
    Letter published_ = 0;
};

using Flat = Cluster<broker::flat_sup<Letter>, broker::unwatched>;
using SupSup = Cluster<broker::sup_sup<Letter>, broker::unwatched>;
using Watched = Cluster<broker::sup_sup<Letter>, broker::watched<>>;

// The compiler knows the outcome before anything runs.
static_assert(cp::can_be_stranded<Flat::Node, "dlx">);
static_assert(cp::blast_radius<Flat::Node, "dlx/worker"> == "dlx");
static_assert(!cp::can_be_stranded<SupSup::Node, "dlx">);
static_assert(cp::isolated<SupSup::Node, "dlx/worker_sup">);
static_assert(cp::never_gives_up<broker::sup_sup<Letter>>);

}  // namespace incident
