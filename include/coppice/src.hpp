// The core's bodies. With COPPICE_SEPARATE_COMPILATION, exactly one file of a program includes
// this.
#pragma once

#include <coppice/detail/base/hide_macros.inc>
#if !defined(COPPICE_SEPARATE_COMPILATION)
#error \
    "<coppice/src.hpp> is for separate compilation: define COPPICE_SEPARATE_COMPILATION in every file"
#endif

#include <coppice/detail/scheduler/bodies.hpp>
#include <coppice/detail/scheduler/event_loop.ipp>
#include <coppice/detail/scheduler/pool.ipp>
#include <coppice/detail/scheduler/simulation.ipp>
#include <coppice/log_observer.ipp>

// NOLINTNEXTLINE(misc-definitions-in-headers): exactly one file includes this.
void coppice::detail::require_core(settings /*of_caller*/) noexcept {}

#include <coppice/detail/base/restore_macros.inc>
