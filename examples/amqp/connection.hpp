// A connection with one channel. It blocks while it opens and closes, and otherwise never waits.
#pragma once

#include <amqp.h>
#include <amqp_ssl_socket.h>
#include <amqp_tcp_socket.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <openssl/ssl.h>
#include <poll.h>
#include <sys/socket.h>

#include <array>
#include <cstdint>
#include <memory>
#include <optional>
#include <stdexcept>
#include <string>

#include "content.hpp"
#include "endpoint.hpp"

namespace amqp {

/// The broker answered, and trying again will not help unless something is changed.
struct refusal : std::runtime_error {
    using std::runtime_error::runtime_error;
};

struct missing_queue : refusal {
    using refusal::refusal;
};

template <class Method>
const Method& fields_of(const amqp_method_t& method) {
    return *static_cast<const Method*>(method.decoded);
}

class Connection {
public:
    static constexpr amqp_channel_t channel = 1;

    /// Every failure, here and later, is an exception that names the broker and the cause.
    explicit Connection(const Endpoint& to) : to_(to) {
        open_socket();
        log_in();
        amqp_channel_open(state(), channel);
        check_reply(amqp_get_rpc_reply(state()), "opening a channel");
    }

    [[nodiscard]] amqp_connection_state_t state() const noexcept { return state_.get(); }
    [[nodiscard]] int socket() const noexcept { return amqp_get_sockfd(state()); }

    /// Throws if the queue is not there. Returns false if this user may not ask.
    bool find_queue() {
        amqp_queue_declare(state(), channel, bytes_in(to_.queue), 1, 0, 0, 0, amqp_empty_table);
        const amqp_rpc_reply_t reply = amqp_get_rpc_reply(state());
        if (code_of(reply.reply) != AMQP_ACCESS_REFUSED) {
            check_reply(reply, "looking for the queue");
            return true;
        }
        send(AMQP_CHANNEL_CLOSE_OK_METHOD, amqp_channel_close_ok_t{});
        amqp_channel_open(state(), channel);
        check_reply(amqp_get_rpc_reply(state()), "opening a channel");
        return false;
    }

    template <class Method>
    void send(amqp_method_number_t id, Method fields) {
        check(amqp_send_method(state(), channel, id, &fields), "sending");
    }

    /// The next frame that has arrived, which is valid until the next call. It also sends and
    /// checks the heartbeats, so it must be called every second.
    std::optional<amqp_frame_t> next_frame() {
        amqp_maybe_release_buffers(state());
        amqp_frame_t frame{};
        timeval no_wait{};
        const int status = amqp_simple_wait_frame_noblock(state(), &frame, &no_wait);
        if (status == AMQP_STATUS_TIMEOUT) return {};
        check(status, "receiving");
        if (frame.frame_type == AMQP_FRAME_METHOD && code_of(frame.payload.method) != 0)
            throw_closed(frame.payload.method);
        return frame;
    }

    /// Whether the socket will take this many bytes without blocking.
    static constexpr std::size_t write_allowance = std::size_t{96} * 1024;
    [[nodiscard]] bool is_writable() const noexcept {
        pollfd wanted{socket(), POLLOUT, 0};
        return ::poll(&wanted, 1, 0) == 1;
    }

    /// While it is corked, small frames share their packets.
    void set_corked(bool is_corked) const noexcept {
        set_option(IPPROTO_TCP, TCP_CORK, is_corked ? 1 : 0);
    }

    /// The broker has seen to all that was sent once it answers.
    void close() const noexcept { amqp_connection_close(state(), AMQP_REPLY_SUCCESS); }

    /// What has been written and not yet sent never will be.
    void discard_unsent() const noexcept { set_option(SOL_SOCKET, SO_LINGER, linger{1, 0}); }

    void check(int status, const char* doing) const {
        if (status < 0) throw std::runtime_error(about(doing) + amqp_error_string2(status));
    }

private:
    [[nodiscard]] std::string about(const char* doing) const {
        return to_.broker() + ": " + doing + ": ";
    }

    template <class Value>
    void set_option(int level, int name, Value value) const noexcept {
        ::setsockopt(socket(), level, name, &value, sizeof value);
    }

    void open_socket() {
        if (!state_) throw std::bad_alloc();
        amqp_socket_t* const made = to_.uses_tls ? make_tls_socket() : amqp_tcp_socket_new(state());
        if (made == nullptr) throw std::bad_alloc();
        timeval patience{.tv_sec = 5, .tv_usec = 0};
        const int status = amqp_socket_open_noblock(made, to_.host.c_str(), to_.port, &patience);
        if (status == AMQP_STATUS_SSL_PEER_VERIFY_FAILED)
            throw refusal(about("TLS") + "no trusted authority vouches for its certificate");
        if (status == AMQP_STATUS_SSL_HOSTNAME_VERIFY_FAILED)
            throw refusal(about("TLS") + "its certificate is not for the name " + to_.host);
        if (status == AMQP_STATUS_SSL_CONNECTION_FAILED) {
            throw refusal(about("TLS") +
                          "the handshake failed: its certificate is not trusted, it wants one of "
                          "ours, or this is no TLS port");
        }
        if (status == AMQP_STATUS_SOCKET_ERROR)
            throw std::runtime_error(about("connecting") +
                                     "it cannot be reached, or is not running");
        check(status, "connecting");
        amqp_set_handshake_timeout(state(), &patience);
        amqp_set_rpc_timeout(state(), &patience);
        // Linux reports a socket as writable when a third of this is free, after doubling it.
        set_option(SOL_SOCKET, SO_SNDBUF, 1 << 20);
    }

    [[nodiscard]] amqp_socket_t* make_tls_socket() const {
        amqp_socket_t* const made = amqp_ssl_socket_new(state());
        if (made == nullptr) return nullptr;
        amqp_ssl_socket_set_verify_peer(made, 1);
        amqp_ssl_socket_set_verify_hostname(made, 1);
        if (to_.cacertfile.empty()) {
            SSL_CTX_set_default_verify_paths(
                static_cast<SSL_CTX*>(amqp_ssl_socket_get_context(made)));
        } else if (amqp_ssl_socket_set_cacert(made, to_.cacertfile.c_str()) != AMQP_STATUS_OK) {
            throw refusal("cannot read a certificate from " + to_.cacertfile);
        }
        const std::string& key = to_.keyfile.empty() ? to_.certfile : to_.keyfile;
        if (!to_.certfile.empty() &&
            amqp_ssl_socket_set_key(made, to_.certfile.c_str(), key.c_str()) != AMQP_STATUS_OK) {
            throw refusal("cannot read a certificate and its key from " + to_.certfile + " and " +
                          key);
        }
        return made;
    }

    void log_in() {
        const auto yes = [](std::string_view name) {
            return amqp_table_entry_t{bytes_in(name), {AMQP_FIELD_KIND_BOOLEAN, {.boolean = 1}}};
        };
        std::array abilities{yes("connection.blocked"), yes("consumer_cancel_notify")};
        amqp_table_entry_t entry{bytes_in("capabilities"),
                                 {AMQP_FIELD_KIND_TABLE, {.table = {2, abilities.data()}}}};
        const amqp_table_t properties{1, &entry};
        const amqp_rpc_reply_t reply = amqp_login_with_properties(
            state(), to_.vhost.c_str(), 0, AMQP_DEFAULT_FRAME_SIZE, to_.heartbeat, &properties,
            AMQP_SASL_METHOD_PLAIN, to_.user.c_str(), to_.password.c_str());
        if (reply.library_error == AMQP_STATUS_BAD_AMQP_DATA)
            throw refusal(about("logging in") + "this port does not speak plain AMQP 0-9-1");
        check_reply(reply, "logging in");
    }

    /// The broker's reply code if `method` closes the channel or the connection, and otherwise 0.
    static int code_of(const amqp_method_t& method) {
        if (method.id == AMQP_CHANNEL_CLOSE_METHOD)
            return fields_of<amqp_channel_close_t>(method).reply_code;
        if (method.id == AMQP_CONNECTION_CLOSE_METHOD)
            return fields_of<amqp_connection_close_t>(method).reply_code;
        return 0;
    }

    [[noreturn]] void throw_closed(const amqp_method_t& method) const {
        std::string why = to_.broker() + ": ";
        why += view_of(method.id == AMQP_CHANNEL_CLOSE_METHOD
                           ? fields_of<amqp_channel_close_t>(method).reply_text
                           : fields_of<amqp_connection_close_t>(method).reply_text);
        const int code = code_of(method);
        if (code == AMQP_NOT_FOUND) throw missing_queue(why);
        if (code == AMQP_ACCESS_REFUSED || code == AMQP_NOT_ALLOWED) throw refusal(why);
        throw std::runtime_error(why);
    }

    void check_reply(const amqp_rpc_reply_t& reply, const char* doing) const {
        if (reply.reply_type == AMQP_RESPONSE_SERVER_EXCEPTION) throw_closed(reply.reply);
        if (reply.reply_type != AMQP_RESPONSE_NORMAL) check(reply.library_error, doing);
    }

    const Endpoint& to_;
    std::unique_ptr<amqp_connection_state_t_, int (*)(amqp_connection_state_t)> state_{
        amqp_new_connection(), &amqp_destroy_connection};
};

/// Calls `connect`, and notes in `endpoint` how that went.
template <class Connect>
void note_outcome_of(Endpoint& endpoint, Connect connect) {
    try {
        connect();
        endpoint.has_connected = true;
    } catch (const refusal&) {
        endpoint.is_misconfigured = !endpoint.has_connected;
        throw;
    }
}

}  // namespace amqp
