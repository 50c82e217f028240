// A message's body and properties, as they came from the broker.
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
    /// `bytes` has the properties as AMQP encodes them, and from `body_at` on the body.
    Content(std::string bytes, std::size_t body_at)
        : bytes_(std::make_shared<const std::string>(std::move(bytes))), body_at_(body_at) {}

    /// A persistent message with no other property.
    static Content persistent(std::string_view body) {
        constexpr std::string_view delivery_mode_2("\x10\x00\x02", 3);
        return {std::string(delivery_mode_2).append(body), delivery_mode_2.size()};
    }

    [[nodiscard]] std::string_view bytes() const noexcept { return *bytes_; }
    [[nodiscard]] std::string_view properties() const { return bytes().substr(0, body_at_); }
    [[nodiscard]] std::string_view body() const { return bytes().substr(body_at_); }
    [[nodiscard]] std::size_t size() const noexcept { return bytes_->size(); }

private:
    std::shared_ptr<const std::string> bytes_;
    std::size_t body_at_;
};

/// Joins a header frame and the body frames that follow it.
class Assembler {
public:
    /// Returns the content when `frame` completes it.
    std::optional<Content> add(const amqp_frame_t& frame) {
        if (frame.frame_type == AMQP_FRAME_HEADER) {
            body_at_ = frame.payload.properties.raw.len;
            size_ = body_at_ + frame.payload.properties.body_size;
            bytes_.reserve(size_);
            bytes_ = view_of(frame.payload.properties.raw);
        } else {
            bytes_ += view_of(frame.payload.body_fragment);
        }
        if (bytes_.size() < size_) return {};
        return Content(std::exchange(bytes_, {}), body_at_);
    }

private:
    std::string bytes_;
    std::size_t body_at_ = 0;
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
