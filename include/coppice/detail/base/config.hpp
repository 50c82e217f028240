// The settings that a program chooses for coppice, and the check that all its files agree on them.
#pragma once

#include <coppice/detail/base/compiler.hpp>
#include <coppice/version.hpp>

#include <cstdio>
#include <cstdlib>

// COPPICE_INLINE begins each definition in an .ipp file. By default every file that needs a body
// compiles it. With separate compilation only the file that includes <coppice/src.hpp> does. A
// virtual function's declaration has the macro too, or GCC would compile its class in every file.
// If that declaration says `noinline`, the definition has neither, or GCC would warn.
#if defined(COPPICE_SEPARATE_COMPILATION)
#define COPPICE_INLINE
#define COPPICE_DETAIL_MODE separate
#else
#define COPPICE_INLINE inline
#define COPPICE_DETAIL_MODE header_only
#endif

#if defined(__cpp_exceptions)
#define COPPICE_DETAIL_EXCEPTIONS exceptions
#else
#define COPPICE_DETAIL_EXCEPTIONS no_exceptions
#endif

// COPPICE_ASSERT states what the types cannot show. It is checked only under COPPICE_DEBUG, because
// most optimised builds leave NDEBUG undefined.
#if defined(COPPICE_DEBUG)
#define COPPICE_ASSERT(condition) \
    ::coppice::detail::assert_that(condition, #condition, __FILE__, __LINE__)
#define COPPICE_DETAIL_CHECKS debug
#else
#define COPPICE_ASSERT(condition) static_cast<void>(sizeof(!(condition)))
#define COPPICE_DETAIL_CHECKS no_debug
#endif

#define COPPICE_DETAIL_JOIN(a, b, c) coppice_##a##_##b##_##c
#define COPPICE_DETAIL_NAME(a, b, c) COPPICE_DETAIL_JOIN(a, b, c)
#define COPPICE_DETAIL_QUOTE(name) #name
#define COPPICE_DETAIL_TEXT(name) COPPICE_DETAIL_QUOTE(name)

// One name for all three settings, such as coppice_separate_exceptions_no_debug.
#define COPPICE_DETAIL_SETTINGS \
    COPPICE_DETAIL_NAME(COPPICE_DETAIL_MODE, COPPICE_DETAIL_EXCEPTIONS, COPPICE_DETAIL_CHECKS)

namespace coppice::detail {

#if defined(__cpp_exceptions)
inline constexpr bool has_exceptions = true;
#else
inline constexpr bool has_exceptions = false;
#endif

#if defined(COPPICE_DEBUG)
inline constexpr bool is_debug = true;
#else
inline constexpr bool is_debug = false;
#endif

inline void assert_that(bool holds, const char* condition, const char* file, int line) noexcept {
    if (holds) return;
    std::fprintf(stderr, "%s:%d: coppice: assertion failed: %s\n", file, line, condition);
    std::abort();
}

struct COPPICE_DETAIL_SETTINGS {};
using settings = COPPICE_DETAIL_SETTINGS;

/// Only a core that was compiled with these settings defines it. With separate compilation every
/// file calls for it, so a mismatch fails to link even across shared libraries.
void require_core(settings /*of_caller*/) noexcept;

#if defined(COPPICE_SEPARATE_COMPILATION)
[[COPPICE_USED, COPPICE_HIDDEN]] inline void ask_for_core(settings of_this_file) noexcept {
    require_core(of_this_file);
}
#endif

#if defined(__ELF__)
/// Every file defines the same symbol, in a section group that is named for its settings. The
/// linker keeps one group of each name, so files that disagree leave it with two definitions. This
/// stands in a function because Clang's link-time optimiser misreads assembly at namespace scope.
[[COPPICE_USED, COPPICE_HIDDEN]] inline void record(settings /*of_this_file*/) {
    asm(".pushsection .rodata.coppice,\"aG\",%progbits,"  //
        COPPICE_DETAIL_TEXT(COPPICE_DETAIL_SETTINGS) ",comdat\n"
        ".globl coppice_settings_must_be_the_same_in_every_file\n"
        ".hidden coppice_settings_must_be_the_same_in_every_file\n"
        "coppice_settings_must_be_the_same_in_every_file: .byte 0\n"
        ".popsection");
}
#endif

}  // namespace coppice::detail
