// A message's routing key, properties and body, as they came from the broker.
#pragma once

#include <amqp.h>

#include <cstddef>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <utility>

namespace amqp {

inline std::string_view view_of(amqp_bytes_t bytes) {
    return {static_cast<const char*>(bytes.bytes), bytes.len};
}

/// The client takes what it only reads by a pointer that is not constant.
inline amqp_bytes_t bytes_in(std::string_view text) {
    return {text.size(), const_cast<char*>(text.data())};
}

/// Copies share their bytes, so a shovel keeps one for a retry at no cost.
class Content {
public:
    /// The bytes begin with the routing key. The properties are as AMQP encodes them.
    struct Layout {
        std::size_t properties_at = 0;
        std::size_t body_at = 0;
    };

    Content(std::string bytes, Layout layout)
        : bytes_(std::make_shared<const std::string>(std::move(bytes))), layout_(layout) {}

    Content(std::string_view key, std::string_view properties, std::string_view body)
        : Content(std::string(key).append(properties).append(body),
                  {key.size(), key.size() + properties.size()}) {}

    /// A persistent message with no other property.
    static Content persistent(std::string_view body) {
        constexpr std::string_view delivery_mode_2("\x10\x00\x02", 3);
        return {"", delivery_mode_2, body};
    }

    [[nodiscard]] std::string_view bytes() const noexcept { return *bytes_; }
    [[nodiscard]] Layout layout() const noexcept { return layout_; }
    [[nodiscard]] std::size_t size() const noexcept { return bytes_->size(); }

    [[nodiscard]] std::string_view routing_key() const {
        return bytes().substr(0, layout_.properties_at);
    }
    [[nodiscard]] std::string_view properties() const {
        return bytes().substr(layout_.properties_at, layout_.body_at - layout_.properties_at);
    }
    [[nodiscard]] std::string_view body() const { return bytes().substr(layout_.body_at); }

private:
    std::shared_ptr<const std::string> bytes_;
    Layout layout_;
};

/// Joins a header frame and the body frames that follow it.
class Assembler {
public:
    void begin(std::string_view routing_key) { key_ = routing_key; }

    /// Returns the content when `frame` completes it.
    std::optional<Content> add(const amqp_frame_t& frame) {
        if (frame.frame_type == AMQP_FRAME_HEADER) {
            layout_ = {key_.size(), key_.size() + frame.payload.properties.raw.len};
            size_ = layout_.body_at + frame.payload.properties.body_size;
            bytes_.reserve(size_);
            bytes_.assign(key_).append(view_of(frame.payload.properties.raw));
        } else {
            bytes_ += view_of(frame.payload.body_fragment);
        }
        if (bytes_.size() < size_) return {};
        return Content(std::exchange(bytes_, {}), layout_);
    }

private:
    std::string key_;
    std::string bytes_;
    Content::Layout layout_;
    std::size_t size_ = 0;
};

}  // namespace amqp

/// A broker adds to the properties of a message that it delivers again.
template <>
struct std::hash<amqp::Content> {
    std::size_t operator()(const amqp::Content& it) const {
        return std::hash<std::string_view>{}(it.body());
    }
};
