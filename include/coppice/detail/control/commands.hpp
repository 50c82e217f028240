// What a handle or a runtime can ask of a node. Each takes the lock itself.
#pragma once

#include <coppice/detail/control/operation.hpp>
#include <coppice/exit_reason.hpp>

#include <string_view>

namespace coppice::detail {

/// Stops a supervisor as `terminate_child` would, but succeeds if it has ended already.
ref<operation> request_stop(node& supervisor);

/// A wait for a supervisor's end, whose value is the reason.
class end_wait : public operation {
public:
    using operation::operation;

private:
    COPPICE_INLINE void prepare_value(shard_lock& held) noexcept override;
};

/// Completes when the supervisor has ended, or with `timeout`.
ref<valued<exit_reason, end_wait>> await_end(node& supervisor, duration limit);

ref<operation> terminate_child(node& child);
ref<operation> restart_child(node& static_child);

/// Why the supervisor's last instance ended.
exit_reason last_reason(node& supervisor);

void refuse(operation& unbegun, errc code, std::string_view why) noexcept;

void crash(node& victim, std::string_view why) noexcept;

/// Completes when the supervisor has been drained and stopped.
ref<operation> begin_drain(node& supervisor, duration limit, const node* caller);

}  // namespace coppice::detail
