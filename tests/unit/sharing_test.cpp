// How many workers a pool has, and how many of them share its load.
#include <coppice/detail/base/system.hpp>
#include <coppice/detail/scheduler/share_judge.hpp>

#include <filesystem>
#include <fstream>
#include <random>

#include "support.hpp"

namespace test::sharing {

/// A judge in virtual time, with a load that always has jobs waiting.
struct court {
    explicit court(std::size_t most) : judge(most, most) {}

    /// A step takes `step_with(workers)` on each worker. Returns the share of the ticks in which
    /// there were `expected` workers.
    double share_with(std::size_t expected, int ticks, auto step_with, bool has_backlog = true) {
        int count = 0;
        for (int tick = 0; tick < ticks; ++tick) {
            const std::size_t workers = judge.wanted();
            const cp::duration busy = 1ms * static_cast<int>(workers);
            count += workers == expected ? 1 : 0;
            judge.hear(now += 1ms,
                       {.length = 1ms,
                        .busy = busy,
                        .backlog = has_backlog ? 1ms : 0ms,
                        .steps = static_cast<std::uint64_t>(busy / step_with(workers))});
        }
        return static_cast<double>(count) / ticks;
    }

    cp::detail::share_judge judge;
    cp::time_point now;
};

cp::duration independent(std::size_t /*workers*/) { return 300ns; }
cp::duration contended(std::size_t workers) { return 300ns * static_cast<int>(workers * workers); }

TEST_CASE("a load that gains from more workers soon has them all, and keeps them") {
    for (const std::size_t most : {2U, 6U, 64U}) {
        court test(most);
        test.share_with(most, 40, independent);
        CHECK(test.share_with(most, 5000, independent) > 0.98);
    }
}

TEST_CASE("a load that loses by more workers is tried ever more seldom") {
    court test(8);
    CHECK(test.share_with(1, 5000, contended) > 0.98);
}

TEST_CASE("a load gets as many workers as it can use") {
    court test(64);
    const auto eight_at_most = [](std::size_t workers) {
        return 100ns * static_cast<int>(std::max<std::size_t>(workers, 8)) / 8;
    };
    test.share_with(8, 100, eight_at_most);
    CHECK(test.share_with(8, 5000, eight_at_most) > 0.97);
}

TEST_CASE("a change of load is followed at once, however long the last has lasted") {
    court test(2);
    test.share_with(1, 10'000, [](std::size_t workers) { return contended(workers) / 8; });
    CHECK(test.share_with(2, 100, independent) > 0.8);
    CHECK(test.share_with(1, 100, [](std::size_t workers) { return contended(workers) / 8; }) >
          0.7);
}

TEST_CASE("long steps get every worker with no trial, and one chain of short ones gets no trial") {
    court slow(64);
    slow.share_with(64, 5, [](std::size_t) { return 50us; }, false);
    CHECK(slow.judge.wanted() == 64);
    CHECK(court(64).share_with(1, 1000, independent, false) == 1);
}

/// The files that Linux shows a process, in a folder of their own.
struct system_files {
    system_files(const system_files&) = delete;
    system_files(std::initializer_list<std::pair<const char*, const char*>> files) {
        for (const auto& [path, text] : files) {
            std::filesystem::create_directories((root / path).parent_path());
            std::ofstream(root / path) << text;
        }
    }
    ~system_files() { std::filesystem::remove_all(root); }

    [[nodiscard]] std::size_t quota() const { return cp::detail::processor_quota(root.string()); }

    std::filesystem::path root = std::filesystem::temp_directory_path() /
                                 ("coppice-" + std::to_string(std::random_device()()));
};

TEST_CASE("the quota of cgroup v2 is the least of a group and those above it, rounded up") {
    CHECK(system_files{{"proc/self/cgroup", "0::/\n"}, {"sys/fs/cgroup/cpu.max", "150000 100000\n"}}
              .quota() == 2);
    CHECK(system_files{{"proc/self/cgroup", "0::/\n"}, {"sys/fs/cgroup/cpu.max", "max 100000\n"}}
              .quota() == SIZE_MAX);
    CHECK(system_files{{"proc/self/cgroup", "0::/pods/mine\n"},
                       {"sys/fs/cgroup/pods/cpu.max", "300000 100000\n"},
                       {"sys/fs/cgroup/pods/mine/cpu.max", "800000 100000\n"}}
              .quota() == 3);
}

TEST_CASE("the quota of cgroup v1 is found inside a container, where its path does not exist") {
    const char* const groups = "5:cpuset:/other\n4:cpu,cpuacct:/docker/4f2a\n0::/\n";
    for (const auto& [quota, processors] :
         {std::pair{"50000\n", std::size_t{1}}, {"-1\n", SIZE_MAX}}) {
        CHECK(system_files{{"proc/self/cgroup", groups},
                           {"sys/fs/cgroup/cpu/cpu.cfs_quota_us", quota},
                           {"sys/fs/cgroup/cpu/cpu.cfs_period_us", "100000\n"}}
                  .quota() == processors);
    }
    CHECK(system_files{{"proc/version", "Linux\n"}}.quota() == SIZE_MAX);
}

}  // namespace test::sharing
