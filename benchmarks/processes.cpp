// An actor in an own process, beside what the system alone costs for the same job.
//
// Usage: processes [--crashes N]. With that option it runs only the storm, and tells of it in
// words.
#include <coppice/process.hpp>

#include <sys/socket.h>

#include <algorithm>
#include <cstdio>
#include <filesystem>
#include <fstream>
#include <functional>
#include <string_view>
#include <vector>

#include "../examples/options.hpp"

namespace {

namespace cp = coppice;
using namespace std::chrono_literals;

struct Add {
    std::int64_t amount;
};
struct Total {
    using reply = std::int64_t;
};
struct Segfault {};

struct Counter {
    using messages = cp::messages<Add, Total, Segfault>;
    void on(Add it) { total += it.amount; }
    [[nodiscard]] std::int64_t on(Total) const { return total; }
    void on(Segfault) const { *nowhere = 1; }

    std::int64_t total = 0;
    volatile int* volatile nowhere = nullptr;
};

using counter = cp::address_for<Counter>;

struct AskOften {
    int count;
};
struct SendMany {
    int count;
};
struct Client {
    using messages = cp::messages<AskOften, SendMany>;
    cp::task<> on(SendMany order, cp::context& context) const {
        for (; order.count > 0; --order.count) {
            to.send(Add{1});
            if (order.count % 256 == 0) co_await context.room(to);
        }
    }
    cp::task<> on(AskOften order) const {
        while (order.count-- > 0) (co_await to.ask(Total{})).value();
    }
    counter to;
};

using Tree =
    cp::supervisor<cp::intensity<1'000'000, cp::milliseconds<1>>,
                   cp::child<"counter", cp::own_process<Counter>>, cp::child<"client", Client>>;

void require(bool holds, const char* what) {
    if (!holds) throw std::runtime_error(what);
}

// The bare baselines run this same executable, in one of these roles.

constexpr const char* role_variable = "BASELINE";

int play(std::string_view role) {
    std::array<char, 65536> bytes{};
    for (ssize_t count = 0;
         role != "exit" && (count = ::read(0, bytes.data(), bytes.size())) > 0;) {
        if (role == "echo" && ::write(0, bytes.data(), static_cast<std::size_t>(count)) != count)
            return 1;
    }
    return 0;
}

/// Calls `talk` with a socket whose other end the child has, and then waits for the child.
void with_bare_child(const std::string& role, const std::function<void(int)>& talk) {
    std::array<int, 2> ends{};
    if (talk)
        require(::socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends.data()) == 0,
                "socketpair");
    posix_spawn_file_actions_t files;
    ::posix_spawn_file_actions_init(&files);
    if (talk) ::posix_spawn_file_actions_adddup2(&files, ends[1], 0);
    std::string variable = role_variable + ('=' + role);
    const std::array<char*, 2> words{variable.data(), nullptr};
    pid_t child = 0;
    require(
        ::posix_spawn(&child, "/proc/self/exe", &files, nullptr, words.data(), words.data()) == 0,
        "spawn");
    ::posix_spawn_file_actions_destroy(&files);
    if (talk) {
        ::close(ends[1]);
        talk(ends[0]);
        ::close(ends[0]);
    }
    ::waitpid(child, nullptr, 0);
}

void write_words(const char* role, int count) {
    with_bare_child(role, [&](int socket) {
        for (std::int64_t word = 0; count > 0; --count) {
            require(::write(socket, &word, sizeof word) == sizeof word, "write");
            if (role == std::string_view("echo"))
                require(::read(socket, &word, sizeof word) == sizeof word, "read");
        }
    });
}

// The jobs.

struct footprint {
    long kilobytes = 0;
    std::ptrdiff_t descriptors =
        std::distance(std::filesystem::directory_iterator("/proc/self/fd"), {}) - 1;

    footprint() {
        std::ifstream("/proc/self/statm") >> kilobytes >> kilobytes;
        kilobytes *= ::sysconf(_SC_PAGESIZE) / 1024;
    }
};

/// Each instance gets three additions and is asked for their total, before the message that kills
/// it.
void storm(const counter& to, int crashes) {
    constexpr int at_once = 100;
    while (crashes > 0) {
        std::vector<cp::pending<std::int64_t>> totals;
        for (; crashes > 0 && totals.size() < at_once; --crashes) {
            to.send(Segfault{});
            for (const int amount : {1, 2, 3}) to.send(Add{amount});
            totals.push_back(to.ask(Total{}, 1min));
        }
        for (auto& each : totals)
            require(each.get().value() == 6, "a message was lost or repeated");
    }
}

void stream(const counter& to, int count, const std::function<void()>& send_all) {
    const std::int64_t before = to.ask(Total{}).get().value();
    send_all();
    require(to.ask(Total{}, 1min).get().value() == before + count,
            "a message was lost or repeated");
}

double nanoseconds_each(int count, const std::function<void(int)>& job) {
    const auto began = std::chrono::steady_clock::now();
    job(count);
    return std::chrono::duration<double, std::nano>(std::chrono::steady_clock::now() - began)
               .count() /
           count;
}

/// The two take turns, and each figure is a median.
void compare(const char* name, int count, const std::function<void(int)>& ours,
             const std::function<void(int)>& bare) {
    constexpr std::size_t rounds = 7;
    std::array<std::vector<double>, 2> times;
    while (times[0].size() < rounds) {
        times[0].push_back(nanoseconds_each(count, ours));
        times[1].push_back(nanoseconds_each(count, bare));
    }
    for (auto& each : times) std::ranges::sort(each);
    const double own = times[0][rounds / 2];
    const double other = times[1][rounds / 2];
    std::printf("| %s | %.0f | %.0f | %.2f |\n", name, own, other, own / other);
}

void tell_of_storm(const counter& to, int crashes) {
    storm(to, 100);
    const footprint before;
    const double each = nanoseconds_each(crashes, [&](int count) { storm(to, count); });
    const footprint after;
    std::printf(
        "%d segfaults in an own process, %.2f ms for each with its restart, and no other message "
        "lost.\n"
        "The parent had %ld kB and %td descriptors before, and %ld kB and %td after.\n",
        crashes, each / 1e6, before.kilobytes, before.descriptors, after.kilobytes,
        after.descriptors);
}

int run(const example::command_line& given) {
    cp::runtime runtime{{.observer = nullptr}};
    const auto tree = runtime.start<Tree>(cp::args<"client">(cp::address_of<"counter">)).value();
    const counter to = tree.find<"counter">();
    const auto crashes = given.number("--crashes", 1, INT32_MAX);
    tell_of_storm(to, static_cast<int>(crashes.value_or(10'000)));
    if (crashes) return 0;

    std::printf("\n| Job | Own process, ns | Bare, ns | Ratio |\n|---|--:|--:|--:|\n");
    compare(
        "a restart", 300, [&](int count) { storm(to, count); },
        [](int count) {
            while (count-- > 0) with_bare_child("exit", nullptr);
        });
    const auto round_trips = [](int count) { write_words("echo", count); };
    compare(
        "an ask from a handler", 20'000,
        [&](int count) { tree.find<"client">().ask(AskOften{count}, 1min).get().value(); },
        round_trips);
    compare(
        "an ask from a thread", 20'000,
        [&](int count) {
            while (count-- > 0) to.ask(Total{}).get().value();
        },
        round_trips);
    const auto writes = [](int count) { write_words("sink", count); };
    compare(
        "a stream from a handler", 500'000,
        [&](int count) {
            stream(to, count,
                   [&] { tree.find<"client">().ask(SendMany{count}, 1min).get().value(); });
        },
        writes);
    compare(
        "a stream from a thread", 500'000,
        [&](int count) {
            stream(to, count, [&] {
                for (int sent = 0; sent < count; ++sent) to.send(Add{1});
            });
        },
        writes);
    return 0;
}

}  // namespace

int main(int argc, char** argv) {
    cp::serve_if_child<Counter>();
    // NOLINTNEXTLINE(concurrency-mt-unsafe): no other thread has started.
    if (const char* const role = std::getenv(role_variable)) return play(role);
    const rlimit no_core_files{0, 0};
    ::setrlimit(RLIMIT_CORE, &no_core_files);
    return example::run_main(argc, argv, {"--crashes"}, 0, "processes [--crashes N]", run);
}
