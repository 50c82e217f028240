// What a handle or a runtime can ask of a node. The caller holds no lock.
#pragma once

#include <coppice/detail/node/operation.hpp>
#include <coppice/exit_reason.hpp>

#include <string_view>

namespace coppice::detail {

/// Stops a supervisor as `terminate_child` would, but succeeds if it has ended already.
ref<operation> request_stop(node& supervisor);

/// Completes when the supervisor has ended, or with `timeout`.
ref<watch> await_end(node& supervisor, duration limit);

ref<operation> terminate_child(node& child);
ref<operation> restart_child(node& static_child);

/// Why the supervisor's last instance ended.
exit_reason last_reason(node& supervisor);

void crash(node& victim, std::string_view why) noexcept;

/// Completes when the supervisor has been drained and stopped.
ref<operation> begin_drain(node& supervisor, duration limit);

}  // namespace coppice::detail
