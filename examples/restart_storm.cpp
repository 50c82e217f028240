// 1,000 workers crash again and again with work queued behind each crash. No work is lost, until
// their supervisor has seen more restarts than its window allows, and gives up.
#include <coppice/coppice.hpp>

#include <chrono>
#include <cstdio>
#include <vector>

namespace {

namespace cp = coppice;

constexpr long workers = 1'000;
constexpr long window = workers * 100;

struct Crash {};
struct Job {
    long number;
};
struct Storm {};

struct Worker {
    using messages = cp::messages<Crash, Job>;

    void on(Crash, cp::context& context) { context.fail("lightning"); }
    void on(Job job) const { tally.send(job); }

    cp::address<Job> tally;
};

/// Sends each worker a crash with a job behind it, and begins the next round when all have
/// reported.
struct Driver {
    using messages = cp::messages<Storm, Job>;

    void on(Storm, cp::reply_to<void> reply) {
        waiting = std::move(reply);
        strike();
    }

    void on(Job job) {
        done += job.number == sent / workers ? 1 : 0;
        if (done < sent) return;
        done == window ? waiting.send() : strike();
    }

    void strike() {
        sent += workers;
        for (const auto& worker : all) {
            worker.send(Crash{});
            worker.send(Job{sent / workers});
        }
    }

    std::vector<cp::address<Crash, Job>> all;
    cp::reply_to<void> waiting{};
    long sent = 0;
    long done = 0;
};

using Workers = cp::supervisor<cp::one_for_one, cp::intensity<window, cp::hours<1>>,
                               cp::child<"worker", Worker, cp::replicas<workers>>>;
using App =
    cp::supervisor<cp::child<"workers", Workers, cp::transient>, cp::child<"driver", Driver>>;

}  // namespace

int main() {
    cp::runtime runtime{{.observer = nullptr}};
    const auto app = runtime
                         .start<App>(cp::args<"workers/worker">(cp::address_of<"driver">),
                                     cp::args<"driver">(cp::address_of<"workers/worker">))
                         .value();

    std::printf("Restart storm: %ld workers, each crashed %ld times with a job queued behind it\n",
                workers, window / workers);
    const auto start = std::chrono::steady_clock::now();
    app.find<"driver">().ask(Storm{}, std::chrono::minutes{5}).get().value();
    const std::chrono::duration<double> taken = std::chrono::steady_clock::now() - start;

    const cp::statistics totals = runtime.stats();
    const auto restarts = static_cast<long>(totals.restarts);
    long jobs = -restarts;
    for (const cp::node_info& node : app.find<"workers">().snapshot()) {
        jobs += static_cast<long>(node.handled);
    }
    std::printf("  restarts   %ld in %.2f s: %.0f restarts per second\n", restarts, taken.count(),
                static_cast<double>(restarts) / taken.count());
    std::printf("  jobs       %ld queued, %ld handled, %ld lost\n", window, jobs, window - jobs);

    app.find<"workers/worker">().front().send(Crash{});
    const cp::exit_reason reason = app.find<"workers">().wait().value();
    std::printf("  one more   the supervisor gave up: %s\n", reason.text.c_str());
    return jobs == window && reason == cp::exit_kind::gave_up ? 0 : 1;
}
