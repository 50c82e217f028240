// Moves messages from a queue of one AMQP 0-9-1 broker to a queue of another, or of the same.
#include <coppice/broker/shovel.hpp>
#include <coppice/printable.hpp>

#include <csignal>
#include <cstdlib>
#include <iostream>

#include "../options.hpp"
#include "destination.hpp"
#include "source.hpp"

namespace amqp {
namespace {

namespace cp = coppice;
using namespace std::chrono_literals;
using broker::ack_mode;
using example::usage_error;

constexpr const char* usage =
    "amqp_shovel --from URI --from-queue NAME --to URI --to-queue NAME\n"
    "                   [--ack on-confirm|on-publish|no-ack] [--delete-after N|queue-length]\n"
    "A URI is amqp[s]://USER:PASSWORD@HOST:PORT/VHOST. Without --from or --to, it is taken from\n"
    "AMQP_SHOVEL_FROM or AMQP_SHOVEL_TO. SIGTERM and SIGINT end it when the confirms have come.";

using Patiently = cp::backoff<cp::milliseconds<100>, cp::seconds<5>>;

template <ack_mode Mode>
using Tree = cp::supervisor<cp::child<"source", Source, Patiently, cp::mailbox<4096>>,
                            cp::child<"destination", Destination, Patiently, cp::mailbox<4096>>,
                            broker::shovel_child<"shovel", broker::shovel<Content, Mode>>>;

struct Job {
    std::shared_ptr<Endpoint> from;
    std::shared_ptr<Endpoint> to;
    broker::shovel_options options;
};

/// Writes whole lines, so that the observer's thread and the main one do not mix theirs.
class Terminal {
public:
    void say(std::string_view who, std::string_view what) const {
        std::string line = is_watched_ ? "\r\033[Kamqp_shovel: " : "amqp_shovel: ";
        line.append(who).append(who.empty() ? "" : ": ");
        cp::append_printable(line, what);
        std::cerr << line + '\n';
    }

    void show(const broker::shovel_status& status, cp::duration taken, const char* ending) const {
        if (!is_watched_) return;
        const double rate =
            static_cast<double>(status.accepted) / std::chrono::duration<double>(taken).count();
        std::cerr << "\r\033[K" + std::to_string(status.accepted) + " moved, " +
                         std::to_string(static_cast<std::uint64_t>(rate)) + " a second, " +
                         std::to_string(status.in_flight) + " in flight, " +
                         std::string(to_string(status.state)) + ending;
    }

private:
    bool is_watched_ = ::isatty(STDERR_FILENO) != 0;
};

/// Tells of each fault, but not of each attempt that meets it again within a minute.
std::shared_ptr<cp::observer> fault_reporter(Terminal terminal) {
    return cp::observe(
        [terminal, told = std::map<std::string, cp::time_point>()](const cp::event& it) mutable {
            if (it.kind != cp::event_kind::crashed && it.kind != cp::event_kind::stuck) return;
            std::erase_if(told, [&](const auto& each) { return it.time - each.second > 1min; });
            if (told.emplace(std::string(it.path).append(it.reason), it.time).second)
                terminal.say(it.path == "shovel" ? "" : it.path, it.reason);
        });
}

template <ack_mode Mode>
int move_messages(const Job& job) {
    // The signals are blocked before any thread starts, so that only this one sees them.
    sigset_t endings;
    sigemptyset(&endings);
    sigaddset(&endings, SIGTERM);
    sigaddset(&endings, SIGINT);
    pthread_sigmask(SIG_BLOCK, &endings, nullptr);

    const Terminal terminal;
    const auto memory = std::make_shared<broker::shovel_memory>();
    cp::runtime runtime{{.observer = fault_reporter(terminal)}};
    const cp::time_point began = runtime.now();
    const auto tree =
        runtime
            .start<Tree<Mode>>(
                cp::args<"source">(job.from), cp::args<"destination">(job.to),
                cp::args<"shovel">(cp::address_of<"source">, cp::address_of<"destination">, memory,
                                   job.options))
            .value();
    const timespec interval{.tv_sec = 0, .tv_nsec = 100'000'000};
    while (memory->status().state != broker::shovel_state::done &&
           ::sigtimedwait(&endings, nullptr, &interval) < 0) {
        if (job.from->is_misconfigured || job.to->is_misconfigured) return 1;
        terminal.show(memory->status(), runtime.now() - began, "");
    }

    // An end that keeps failing to connect is never idle, and with nothing in hand that is no
    // matter.
    const broker::shovel_status last = memory->status();
    const bool has_nothing = last.state == broker::shovel_state::starting && last.in_flight == 0;
    const bool is_drained = tree.drain(has_nothing ? 500ms : 5s) || (has_nothing && last.held == 0);
    terminal.show(memory->status(), runtime.now() - began, "\n");
    if (is_drained) return 0;
    terminal.say("", Mode == ack_mode::on_confirm
                         ? "stopped without the last confirms; those messages stay at the source"
                         : "stopped without the last confirms; those messages may be lost");
    return Mode == ack_mode::on_confirm ? 0 : 1;
}

std::shared_ptr<Endpoint> endpoint_of(const example::command_line& given, const std::string& option,
                                      const char* variable) {
    // NOLINTNEXTLINE(concurrency-mt-unsafe): no other thread has started.
    const char* const inherited = std::getenv(variable);
    if (!given.text(option) && inherited == nullptr)
        throw usage_error(option + " is missing, and " + variable + " is not set");
    const auto queue = given.text(option + "-queue");
    if (!queue) throw usage_error(option + "-queue is missing");
    try {
        return std::make_shared<Endpoint>(given.text(option) ? *given.text(option) : inherited,
                                          *queue);
    } catch (const std::invalid_argument& error) {
        throw usage_error(option + ": " + error.what());
    }
}

int run(const example::command_line& given) {
    Job job{endpoint_of(given, "--from", "AMQP_SHOVEL_FROM"),
            endpoint_of(given, "--to", "AMQP_SHOVEL_TO"),
            {}};
    if (job.from->is_same_queue_as(*job.to))
        throw usage_error("the source and the destination are the same queue");
    if (given.text("--delete-after") == "queue-length") {
        job.options.delete_after = broker::queue_length{};
    } else if (const auto count = given.number("--delete-after")) {
        job.options.delete_after = *count;
    }
    const std::string mode = given.text("--ack").value_or("on-confirm");
    if (mode == "on-confirm") return move_messages<ack_mode::on_confirm>(job);
    if (mode == "on-publish") return move_messages<ack_mode::on_publish>(job);
    if (mode == "no-ack") return move_messages<ack_mode::no_ack>(job);
    throw usage_error("--ack must be on-confirm, on-publish or no-ack, not '" + mode + "'");
}

}  // namespace
}  // namespace amqp

int main(int argc, char** argv) {
    std::signal(SIGPIPE, SIG_IGN);  // OpenSSL writes to a closed socket with no guard of its own.
    return example::run_main(
        argc, argv, {"--from", "--from-queue", "--to", "--to-queue", "--ack", "--delete-after"}, 0,
        amqp::usage, amqp::run);
}
