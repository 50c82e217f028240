// Writes publishes to a connection, never more at once than its socket will take.
#pragma once

#include <algorithm>
#include <cstddef>
#include <deque>
#include <span>
#include <string>

#include "connection.hpp"

namespace amqp {

/// A broker with an alarm stops reading. A write that then blocked would keep its thread from the
/// confirms, the heartbeats and a stop, so a large message goes out frame by frame.
class Publisher {
public:
    Publisher(Connection& connection, const std::string& queue) : wire_(connection), queue_(queue) {
        init_amqp_pool(&pool_, 4096);
    }
    Publisher(const Publisher&) = delete;
    Publisher& operator=(const Publisher&) = delete;
    ~Publisher() { empty_amqp_pool(&pool_); }

    void add(Content content) { unsent_.push_back(std::move(content)); }

    /// Returns whether any are left.
    bool write() {
        if (unsent_.empty()) return false;
        wire_.set_corked(true);
        for (std::size_t allowed = 0; !unsent_.empty();) {
            if (allowed < 2 * piece) {
                if (!wire_.is_writable()) break;
                allowed = Connection::write_allowance;
            }
            allowed -= std::min(allowed, write_piece());
        }
        wire_.set_corked(false);
        return !unsent_.empty();
    }

private:
    static constexpr std::size_t piece = std::size_t{16} * 1024;
    static constexpr std::size_t framing = 512;

    /// Returns about how many bytes that took.
    std::size_t write_piece() {
        const Content& first = unsent_.front();
        const std::size_t header = written_ == 0 ? write_header(first) : 0;
        const auto frame_room = static_cast<std::size_t>(amqp_get_frame_max(wire_.state())) - 8;
        const std::string_view part = first.body().substr(written_, std::min(piece, frame_room));
        if (!part.empty()) {
            amqp_frame_t frame{AMQP_FRAME_BODY, Connection::channel, {}};
            frame.payload.body_fragment = bytes_in(part);
            wire_.check(amqp_send_frame(wire_.state(), &frame), "publishing");
        }
        written_ += part.size();
        if (written_ == first.body().size()) {
            written_ = 0;
            unsent_.pop_front();
        }
        return header + part.size() + framing;
    }

    /// It goes to the default exchange, and is mandatory, so that a missing queue sends it back.
    std::size_t write_header(const Content& it) {
        recycle_amqp_pool(&pool_);
        amqp_frame_t frame{AMQP_FRAME_HEADER, Connection::channel, {}};
        auto& header = frame.payload.properties;
        header = {AMQP_BASIC_CLASS, it.body().size(), nullptr, {}};
        wire_.check(amqp_decode_properties(AMQP_BASIC_CLASS, &pool_, bytes_in(it.properties()),
                                           &header.decoded),
                    "reading a message's properties");
        mend_headers(*static_cast<amqp_basic_properties_t*>(header.decoded));
        wire_.send(AMQP_BASIC_PUBLISH_METHOD,
                   amqp_basic_publish_t{0, amqp_empty_bytes, bytes_in(queue_), 1, 0});
        wire_.check(amqp_send_frame(wire_.state(), &frame), "publishing");
        return it.properties().size();
    }

    /// `x-delivery-count` is the source queue's note on one delivery, and no part of the message.
    /// `CC` would have the broker route copies again, perhaps back to the source.
    static void mend_headers(amqp_basic_properties_t& properties) {
        if ((properties._flags & AMQP_BASIC_HEADERS_FLAG) == 0) return;
        amqp_table_t& table = properties.headers;
        const std::span entries(table.entries, static_cast<std::size_t>(table.num_entries));
        for (amqp_table_entry_t& each : entries) {
            if (view_of(each.key) == "CC") each.key = bytes_in("x-original-CC");
        }
        const auto kept = std::remove_if(
            entries.begin(), entries.end(),
            [](const amqp_table_entry_t& each) { return view_of(each.key) == "x-delivery-count"; });
        table.num_entries = static_cast<int>(kept - entries.begin());
        if (table.num_entries == 0 && !entries.empty())
            properties._flags &= ~amqp_flags_t{AMQP_BASIC_HEADERS_FLAG};
    }

    Connection& wire_;
    const std::string& queue_;
    amqp_pool_t pool_{};
    std::deque<Content> unsent_;
    std::size_t written_ = 0;  // So much of the first one's body has gone out.
};

}  // namespace amqp
