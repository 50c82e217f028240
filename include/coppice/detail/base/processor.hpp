// Hints to the processor, which change no result.
#pragma once

namespace coppice::detail {

inline void relax_cpu(int times) noexcept {
    for (int i = 0; i < times; ++i) {
#if defined(__x86_64__) || defined(__i386__)
        __builtin_ia32_pause();
#elif defined(__aarch64__)
        asm volatile("isb");
#endif
    }
}

/// On x86 the builtin fetches only a shared copy, unless the program is built for a named
/// processor.
inline void prefetch_to_write(const void* line) noexcept {
#if defined(__x86_64__)
    asm volatile("prefetchw (%0)" : : "r"(line));
#else
    __builtin_prefetch(line, 1);
#endif
}

}  // namespace coppice::detail
