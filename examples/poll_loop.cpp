// A supervised tree inside a poll() loop, with no thread but the program's own. It sums the numbers
// on standard input, one to a line. A line that is no number crashes the parser, and not the sum.
#include <coppice/coppice.hpp>

#include <poll.h>
#include <unistd.h>

#include <array>
#include <chrono>
#include <iostream>
#include <sstream>
#include <string>

namespace {

namespace cp = coppice;
using namespace std::chrono_literals;

struct Line {
    std::string text;
};
struct Add {
    int amount;
};
struct Report {};

struct Sum {
    using messages = cp::messages<Add, Report>;

    void on(Add add, cp::context& context) {
        total += add.amount;
        quiet.cancel();
        quiet = context.after(this, 50ms, Report{});
    }
    void on(Report) const { std::cout << "so far " << total << std::endl; }
    void on_stop() const { std::cout << "total " << total << std::endl; }

    long total = 0;
    cp::subscription quiet{};
};

struct Parser {
    using messages = cp::messages<Line>;

    void on(const Line& line, cp::context& context) const {
        std::istringstream words(line.text);
        if ((words >> std::ws).eof()) return;
        int amount = 0;
        std::string rest;
        if (!(words >> amount) || words >> rest) return context.fail("not a number: " + line.text);
        sum.send(Add{amount});
    }

    cp::address<Add> sum;
};

using App = cp::supervisor<
    cp::child<"sum", Sum>,
    cp::child<"parser", Parser, cp::backoff<cp::milliseconds<1>, cp::milliseconds<10>>>>;

int milliseconds_until(std::optional<cp::time_point> deadline) {
    if (!deadline) return -1;
    const auto left = *deadline - std::chrono::steady_clock::now();
    return static_cast<int>(
        std::chrono::ceil<std::chrono::milliseconds>(std::clamp<cp::duration>(left, 0s, 1h))
            .count());
}

}  // namespace

int main() {
    std::array<int, 2> wake{};
    if (::pipe(wake.data()) != 0) return 1;
    cp::event_loop loop{{.wake = [&wake] { return ::write(wake[1], "", 1); }}};
    const auto app = loop.start<App>(cp::args<"parser">(cp::address_of<"sum">)).value();
    const auto parser = app.find<"parser">();

    std::string input;
    std::array<char, 4096> buffer{};
    for (bool is_open = true; is_open || !input.empty();) {
        // While the parser has no room, lines stay here and no more are read: that is backpressure.
        const bool wants_input = is_open && input.find('\n') == std::string::npos;
        std::array<pollfd, 2> watched{{{wake[0], POLLIN, 0}, {wants_input ? 0 : -1, POLLIN, 0}}};
        ::poll(watched.data(), watched.size(), milliseconds_until(loop.next_deadline()));
        if (watched[0].revents != 0 && ::read(wake[0], buffer.data(), buffer.size()) < 0) return 1;
        if (watched[1].revents != 0) {
            const ssize_t size = ::read(STDIN_FILENO, buffer.data(), buffer.size());
            is_open = size > 0;
            is_open ? input.append(buffer.data(), static_cast<std::size_t>(size)) : input += '\n';
        }
        loop.run();
        for (std::size_t end = 0; (end = input.find('\n')) != std::string::npos;
             input.erase(0, end + 1)) {
            if (!parser.try_send(Line{input.substr(0, end)})) break;
        }
    }
    return app.drain(1min) ? 0 : 1;
}
