// The copy of a message that goes back to the source, in place of one that is near its delivery
// limit.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "properties.hpp"

namespace amqp {

/// A copy goes by the default exchange, so this header keeps its routing key.
inline constexpr std::string_view key_header = "x-shovel-routing-key";

/// The copy has been changed, and its original could not be moved. So it is not to be moved either.
inline constexpr std::string_view unmovable_header = "x-shovel-unmovable";

/// The source's broker may refuse a copy for the same cause as the destination. Each form gives up
/// more than the last.
enum class copy_form : std::uint8_t {
    exact,
    mended,   ///< It has its `user_id` as a header, and none of the broker's death records.
    wrapped,  ///< Its encoded properties lead its body, and a header says how long they are.
};

inline Content copy_of(const Content& it, std::string_view queue, copy_form form,
                       bool is_unmovable) {
    const std::string size = std::to_string(it.properties().size());
    const Content original =
        form == copy_form::wrapped
            ? Content::persistent(std::string(it.properties()).append(it.body()))
            : it;
    Properties properties(original);
    if (it.routing_key() != queue) properties.set_header(key_header, it.routing_key());
    if (form == copy_form::wrapped) properties.set_header("x-shovel-properties-size", size);
    if (form == copy_form::mended) {
        if (const std::string_view user = properties.user_id(); !user.empty())
            properties.set_header("x-original-user-id", user);
        properties.clear(AMQP_BASIC_USER_ID_FLAG);
        properties.remove_headers([](std::string_view name) {
            return name == "x-death" || name.starts_with("x-first-death-") ||
                   name.starts_with("x-last-death-");
        });
    }
    if (form == copy_form::wrapped || (form == copy_form::mended && is_unmovable))
        properties.set_header(unmovable_header, "");
    return {queue, properties.encoded(), original.body()};
}

/// The search for its name spares nearly all messages the decoding.
inline bool has_text_header(const Content& it, std::string_view name) {
    return it.properties().find(name) != std::string_view::npos &&
           header_of(Properties(it).fields, name, AMQP_FIELD_KIND_UTF8) != nullptr;
}

inline bool is_marked_unmovable(const Content& it) { return has_text_header(it, unmovable_header); }

/// If it is a copy, this is the message with its own routing key again.
inline Content as_original(Content it) {
    if (!has_text_header(it, key_header)) return it;
    constexpr std::size_t longest_key = 255;
    Properties properties(it);
    const amqp_bytes_t key =
        header_of(properties.fields, key_header, AMQP_FIELD_KIND_UTF8)->value.bytes;
    properties.remove_headers([](std::string_view name) { return name == key_header; });
    return {view_of(key).substr(0, longest_key), properties.encoded(), it.body()};
}

}  // namespace amqp
