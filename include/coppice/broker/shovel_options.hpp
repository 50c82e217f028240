// What a user chooses of a shovel, and tells it.
#pragma once

#include <coppice/detail/base/hide_macros.inc>

#include <coppice/broker/link.hpp>

#include <chrono>
#include <cstdint>
#include <string>
#include <variant>

namespace coppice::broker {

/// When the source lets go of a message.
enum class ack_mode : std::uint8_t {
    on_confirm,  ///< When the destination has accepted it. A fault may repeat it, but not lose it.
    on_publish,  ///< Just after the publish. A reject or a fault loses it.
    no_ack,      ///< As it delivers it. The same.
};

/// As `delete_after`: the messages that the source held when the shovel first subscribed.
struct queue_length {};

struct shovel_options {
    /// The shovel ends cleanly once the source has let go of this many.
    std::variant<std::monostate, std::uint64_t, queue_length> delete_after{};
    /// The most credit that is out at once, and so the most that follows a block or an alarm.
    std::uint64_t slice = 64;
    /// In `on_confirm`, acknowledge an unroutable message in place of retrying it.
    bool drop_unroutable = false;
    /// An end that owes an answer for this long, and is not blocked, gets a new link.
    duration patience = std::chrono::seconds{60};
    /// The window in bytes, by `bytes_of`. One message may be larger.
    std::uint64_t max_bytes = std::uint64_t{32} << 20U;
    /// One message is in flight at a time, and none passes one that is to be retried.
    bool ordered = false;
};

/// Raises or clears a named alarm. While any is raised, the shovel grants no credit.
struct alarm {
    std::string name;
    bool raised = true;
};

}  // namespace coppice::broker

#include <coppice/detail/base/restore_macros.inc>
