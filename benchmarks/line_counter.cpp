// Counts the cache lines that pass between two workers for each op of a workload.
//
// The workloads and the core are compiled as for ThreadSanitizer, which makes each access to memory
// a call. This file answers those calls, and follows each line as a coherent cache would.
#include <array>
#include <atomic>
#include <cstdint>
#include <cstdio>

#include "harness.hpp"
#include "workloads.hpp"

namespace {

/// For each line, a bit for each thread that has a copy. Lines that are 256 MiB apart share one.
std::array<std::atomic<std::uint8_t>, std::size_t{1} << 22U> holders;
std::atomic<unsigned> threads_so_far{0};
std::atomic<std::int64_t> transfers{0};

void touch(const volatile void* address, bool writes) noexcept {
    static thread_local const auto mine = static_cast<std::uint8_t>(1U << threads_so_far++ % 8);
    std::atomic<std::uint8_t>& line =
        holders[reinterpret_cast<std::uintptr_t>(address) / 64 % holders.size()];
    const std::uint8_t before = line.load(std::memory_order_relaxed);
    if (writes ? before == mine : (before & mine) != 0) return;
    line.store(writes ? mine : static_cast<std::uint8_t>(before | mine), std::memory_order_relaxed);
    if (before != 0) ++transfers;
}

void touch_all(const char* first, std::size_t size, bool writes) noexcept {
    for (std::size_t offset = 0; offset < size; offset += 64) touch(first + offset, writes);
}

}  // namespace

// NOLINTBEGIN(bugprone-macro-parentheses, readability-non-const-parameter)
#define PLAIN(bytes)                                                  \
    void __tsan_read##bytes(void* address) { touch(address, false); } \
    void __tsan_write##bytes(void* address) { touch(address, true); }

#define UPDATE(bits, name, builtin)                                                    \
    std::uint##bits##_t __tsan_atomic##bits##_##name(std::uint##bits##_t* at,          \
                                                     std::uint##bits##_t value, int) { \
        return touch(at, true), builtin(at, value, __ATOMIC_SEQ_CST);                  \
    }

#define ATOMIC(bits)                                                                             \
    std::uint##bits##_t __tsan_atomic##bits##_load(std::uint##bits##_t* at, int) {               \
        return touch(at, false), __atomic_load_n(at, __ATOMIC_SEQ_CST);                          \
    }                                                                                            \
    bool __tsan_atomic##bits##_compare_exchange_strong(std::uint##bits##_t* at,                  \
                                                       std::uint##bits##_t* expected,            \
                                                       std::uint##bits##_t value, int, int) {    \
        return touch(at, true), __atomic_compare_exchange_n(at, expected, value, false,          \
                                                            __ATOMIC_SEQ_CST, __ATOMIC_SEQ_CST); \
    }                                                                                            \
    [[gnu::alias("__tsan_atomic" #bits "_compare_exchange_strong")]] bool                        \
        __tsan_atomic##bits##_compare_exchange_weak(std::uint##bits##_t*, std::uint##bits##_t*,  \
                                                    std::uint##bits##_t, int, int);              \
    UPDATE(bits, store, __atomic_exchange_n)                                                     \
    UPDATE(bits, exchange, __atomic_exchange_n)                                                  \
    UPDATE(bits, fetch_add, __atomic_fetch_add)                                                  \
    UPDATE(bits, fetch_sub, __atomic_fetch_sub)

extern "C" {
// clang-format off
PLAIN(1) PLAIN(2) PLAIN(4) PLAIN(8) PLAIN(16)
ATOMIC(8) ATOMIC(16) ATOMIC(32) ATOMIC(64)
void __tsan_read_range(const char* first, std::size_t size) { touch_all(first, size, false); }
// clang-format on
void __tsan_write_range(const char* first, std::size_t size) { touch_all(first, size, true); }
void __tsan_vptr_update(void* address, void* /*value*/) { touch(address, true); }
void __tsan_init() {}
void __tsan_func_entry(void* /*caller*/) {}
void __tsan_func_exit() {}
}
// NOLINTEND(bugprone-macro-parentheses, readability-non-const-parameter)

int main() {
    bench::meter = [] { return transfers.load(); };
    const auto show = [](const bench::workload& each) {
        std::printf("%s lines_per_op=%.2f\n", each.name, each.run(2));
    };
    show({"pairs_work", bench::cores::pairs_work});
    show({"ask_pairs_work", bench::cores::ask_pairs_work});
    show({"big_work", bench::cores::big_work});
    for (const bench::workload& each : bench::service_workloads()) {
        if (std::string_view(each.name).ends_with("_work")) show(each);
    }
}
