// All that is spelt differently from one compiler or processor to the next.
//
// Clang takes GCC's spellings. MSVC's follow its documentation, and have not been run.
#pragma once

// These go inside the brackets of an attribute, where an empty one is allowed.
#if defined(__GNUC__) || defined(__clang__)
#define COPPICE_NOINLINE gnu::noinline
#define COPPICE_ALWAYS_INLINE gnu::always_inline
#define COPPICE_COLD gnu::cold
#define COPPICE_USED gnu::used
#else
#define COPPICE_NOINLINE msvc::noinline
#define COPPICE_ALWAYS_INLINE msvc::forceinline
#define COPPICE_COLD
#define COPPICE_USED
#endif

#if defined(_MSC_VER)
#define COPPICE_NO_UNIQUE_ADDRESS msvc::no_unique_address
#else
#define COPPICE_NO_UNIQUE_ADDRESS no_unique_address
#endif

#if defined(_WIN32)
#define COPPICE_VISIBLE
#define COPPICE_HIDDEN
#else
#define COPPICE_VISIBLE gnu::visibility("default")
#define COPPICE_HIDDEN gnu::visibility("hidden")
#endif

// The signature of `pretty_name<T>()`, and what stands before and after T in it.
#if defined(__GNUC__) || defined(__clang__)
#define COPPICE_SIGNATURE __PRETTY_FUNCTION__
#define COPPICE_SIGNATURE_BEFORE "T = "
#define COPPICE_SIGNATURE_AFTER "]"
#else
#define COPPICE_SIGNATURE __FUNCSIG__
#define COPPICE_SIGNATURE_BEFORE "pretty_name<"
#define COPPICE_SIGNATURE_AFTER ">(void) noexcept"
#endif

// Between these two, an aggregate may be given fewer values than it has members, with no warning.
#if defined(__GNUC__) || defined(__clang__)
#define COPPICE_BEGIN_PARTIAL_AGGREGATES                                   \
    _Pragma("GCC diagnostic push")                                         \
        _Pragma("GCC diagnostic ignored \"-Wmissing-field-initializers\"") \
            _Pragma("GCC diagnostic ignored \"-Wmissing-braces\"")
#define COPPICE_END_PARTIAL_AGGREGATES _Pragma("GCC diagnostic pop")
#else
#define COPPICE_BEGIN_PARTIAL_AGGREGATES
#define COPPICE_END_PARTIAL_AGGREGATES
#include <intrin.h>
#endif

#if defined(__has_feature)
#define COPPICE_DETAIL_HAS_FEATURE(name) __has_feature(name)
#else
#define COPPICE_DETAIL_HAS_FEATURE(name) 0
#endif

#if defined(__SANITIZE_THREAD__) || COPPICE_DETAIL_HAS_FEATURE(thread_sanitizer)
#define COPPICE_DETAIL_THREAD_SANITIZER
#endif

#include <cstddef>

namespace coppice::detail {

inline constexpr std::size_t cache_line = 64;

#if defined(__SANITIZE_ADDRESS__) || COPPICE_DETAIL_HAS_FEATURE(address_sanitizer)
inline constexpr bool has_address_sanitizer = true;
#else
inline constexpr bool has_address_sanitizer = false;
#endif

#if defined(__clang__)
inline constexpr int clang_version = __clang_major__;
inline constexpr int gcc_version = 0;
#elif defined(__GNUC__)
inline constexpr int clang_version = 0;
inline constexpr int gcc_version = __GNUC__;
#else
inline constexpr int clang_version = 0;
inline constexpr int gcc_version = 0;
#endif

/// A hint to the processor that this thread is about to use the memory at `address`.
inline void prefetch([[maybe_unused]] const void* address) noexcept {
#if defined(__GNUC__) || defined(__clang__)
    __builtin_prefetch(address);
#endif
}

/// A hint to the processor that this thread is waiting for another.
inline void relax_cpu(int times) noexcept {
    for (int i = 0; i < times; ++i) {
#if defined(__x86_64__) || defined(__i386__)
        __builtin_ia32_pause();
#elif defined(__aarch64__)
        asm volatile("isb");
#elif defined(_M_X64) || defined(_M_IX86)
        _mm_pause();
#elif defined(_M_ARM64)
        __yield();
#endif
    }
}

}  // namespace coppice::detail
