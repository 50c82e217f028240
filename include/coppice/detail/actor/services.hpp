// What an actor asks of its runtime in its own turn. Each takes the lock itself.
#pragma once

#include <coppice/detail/actor/actor_cell.hpp>
#include <coppice/detail/actor/request.hpp>
#include <coppice/detail/base/type_id.hpp>

#include <cstdint>
#include <stop_token>

namespace coppice::detail {

/// The coroutine `awaiting` awaits `wait`, which is null if its outcome was known from the start.
/// Returns whether it stays suspended.
bool await(actor_cell& actor, frame awaiting, operation* wait);

/// Where `actor` lists the message of this type and name. Throws if it does not.
message_index index_in(const actor_cell& actor, const type_id& type, std::string_view name);

std::stop_token stop_token_of(actor_cell& actor);
std::uint64_t random_for(actor_cell& actor) noexcept;
void report_stuck(actor_cell& actor, std::string_view why) noexcept;

/// Completes with success after `delay`.
ref<operation> begin_sleep(actor_cell& actor, duration delay);

/// Has `wait`, whose subject is the calling actor, end with that instance or after `timeout`.
void begin_wait_for_callback(request& wait, duration timeout);

/// Completes with the reason of the next exit of `peer`.
ref<valued<exit_reason>> begin_monitor(node& peer);

}  // namespace coppice::detail
