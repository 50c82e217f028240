// Moves the lines of one file to the end of another, and can be killed and run again at any moment.
#include <coppice/broker/shovel.hpp>

#include <csignal>
#include <cstdlib>
#include <iostream>

#include "../options.hpp"
#include "ends.hpp"

namespace file_shovel {
namespace {

using namespace std::chrono_literals;
using broker::ack_mode;

constexpr const char* usage =
    "file_shovel SOURCE DESTINATION [--ack on-confirm|on-publish|no-ack] [--delete-after N]\n"
    "                   [--rate LINES_PER_SECOND]\n"
    "Appends the lines of SOURCE, of up to 1 MiB each, to DESTINATION. SOURCE is never changed.\n"
    "DESTINATION.checkpoint lets a later run resume.";

/// A fault ends the run at once: the checkpoint makes the next run its restart.
template <ack_mode Mode>
using Tree =
    cp::supervisor<cp::intensity<0, cp::seconds<1>>, cp::auto_shutdown::any_significant,
                   cp::child<"source", FileSource, cp::dedicated_thread, cp::mailbox<2048>>,
                   cp::child<"destination", FileDestination, cp::dedicated_thread>,
                   cp::child<"shovel", broker::shovel<Line, Mode>, cp::transient, cp::significant,
                             typename broker::shovel<Line, Mode>::mailbox>>;

void show_progress(const broker::shovel_memory& memory, cp::duration taken, const char* ending) {
    if (::isatty(STDERR_FILENO) == 0) return;
    const std::uint64_t lines = memory.status().accepted;
    const double seconds = std::chrono::duration<double>(taken).count();
    std::cerr << "\r\033[K" << lines << " lines moved, "
              << static_cast<std::uint64_t>(static_cast<double>(lines) / seconds) << " a second"
              << ending;
}

template <ack_mode Mode>
void move_lines(Reading& reading, Output& output, const broker::shovel_options& options) {
    const auto memory = std::make_shared<broker::shovel_memory>();
    cp::runtime runtime{{.threads = 1, .observer = nullptr}};
    const cp::time_point began = runtime.now();
    const auto tree =
        runtime
            .start<Tree<Mode>>(cp::args<"source">(&reading), cp::args<"destination">(&output),
                               cp::args<"shovel">(cp::address_of<"source">,
                                                  cp::address_of<"destination">, memory, options))
            .value();
    while (!tree.wait_for(200ms)) show_progress(*memory, runtime.now() - began, "");
    show_progress(*memory, runtime.now() - began, "\n");
    const cp::exit_reason reason = tree.wait().value();
    if (reason == cp::exit_kind::normal) return;
    throw std::runtime_error(
        reason.text.substr(reason.text.find(": ") + 2));  // Past the child's name.
}

cp::duration interval_of(const std::optional<std::string>& rate) {
    if (!rate) return {};
    char* end = nullptr;
    const double lines = std::strtod(rate->c_str(), &end);
    if (*end != '\0' || !(lines >= 0.001 && lines <= 1e9)) {
        throw example::usage_error("--rate needs a number from 0.001 to 1000000000, not '" + *rate +
                                   "'");
    }
    return std::chrono::duration_cast<cp::duration>(1.0s / lines);
}

int run(const example::command_line& given) {
    const std::map<std::string, void (*)(Reading&, Output&, const broker::shovel_options&)> movers{
        {"on-confirm", move_lines<ack_mode::on_confirm>},
        {"on-publish", move_lines<ack_mode::on_publish>},
        {"no-ack", move_lines<ack_mode::no_ack>}};
    const std::string mode = given.text("--ack").value_or("on-confirm");
    if (!movers.contains(mode)) {
        throw example::usage_error("--ack must be on-confirm, on-publish or no-ack, not '" + mode +
                                   "'");
    }
    const auto goal = given.number("--delete-after");
    const cp::duration interval = interval_of(given.text("--rate"));

    const File source(given.operands[0], O_RDONLY);
    static_cast<void>(source.size());  // Refuses a directory before the destination is created.
    Output output(source, given.operands[1], goal.value_or(0));
    Reading reading{source, output.offset(), interval};
    broker::shovel_options options{.patience = cp::forever};
    if (goal) options.delete_after = *goal - output.moved();
    movers.at(mode)(reading, output, options);
    if (!reading.fault.empty()) throw std::runtime_error(reading.fault);
    output.close_goal();
    return 0;
}

}  // namespace
}  // namespace file_shovel

int main(int argc, char** argv) {
    std::signal(SIGXFSZ, SIG_IGN);  // A limit on file size is then an error like a full disk.
    return example::run_main(argc, argv, {"--ack", "--delete-after", "--rate"}, 2,
                             file_shovel::usage, file_shovel::run);
}
