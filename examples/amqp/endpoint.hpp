// A queue on a broker, from an AMQP URI. No text that is made here holds the password.
#pragma once

#include <amqp.h>

#include <atomic>
#include <map>
#include <sstream>
#include <stdexcept>
#include <string>

namespace amqp {

/// An end and whoever runs it share one. It outlives the end's restarts.
class Endpoint {
public:
    /// Throws `std::invalid_argument`.
    Endpoint(const std::string& uri, std::string queue_name) : queue(std::move(queue_name)) {
        if (!uri.starts_with("amqp://") && !uri.starts_with("amqps://"))
            throw std::invalid_argument("the URI must begin with amqp:// or amqps://");
        const std::size_t query = uri.find('?');
        std::string parsed = uri.substr(0, query);
        amqp_connection_info parts{};
        if (amqp_parse_url(parsed.data(), &parts) != AMQP_STATUS_OK || *parts.host == '\0') {
            throw std::invalid_argument(
                "the URI is malformed: check its host and port, and percent-encode any of "
                ":/?#@% in its user, password and vhost");
        }
        uses_tls = parts.ssl != 0;
        user = parts.user;
        password = parts.password;
        host = parts.host;
        port = parts.port;
        vhost = *parts.vhost != '\0' ? parts.vhost : "/";
        if (query != std::string::npos) read_query(uri.substr(query + 1));
        if (queue.empty() || queue.size() > 255)
            throw std::invalid_argument("a queue's name must have 1 to 255 bytes");
    }

    [[nodiscard]] std::string broker() const { return host + ":" + std::to_string(port); }

    [[nodiscard]] bool is_same_queue_as(const Endpoint& other) const {
        return broker() == other.broker() && vhost == other.vhost && queue == other.queue;
    }

    std::string queue;
    std::string host;
    int port = 0;
    std::string vhost;
    std::string user;
    std::string password;
    bool uses_tls = false;
    std::string cacertfile;  ///< If it is empty, the system's authorities are trusted.
    std::string certfile;
    std::string keyfile;
    int heartbeat = 10;  ///< In seconds.

    std::atomic<bool> has_connected{false};

    /// The broker turned it away before it had ever connected, so the settings are at fault.
    std::atomic<bool> is_misconfigured{false};

private:
    void read_query(const std::string& query) {
        std::string beat = std::to_string(heartbeat);
        const std::map<std::string, std::string*> known{{"cacertfile", &cacertfile},
                                                        {"certfile", &certfile},
                                                        {"keyfile", &keyfile},
                                                        {"heartbeat", &beat}};
        std::istringstream pairs(query);
        for (std::string pair; std::getline(pairs, pair, '&');) {
            const auto found = known.find(pair.substr(0, pair.find('=')));
            if (found == known.end() || pair.find('=') == std::string::npos) {
                throw std::invalid_argument(
                    "after a ? the URI may set only cacertfile, certfile, keyfile and heartbeat; "
                    "in a password, write ? as %3F");
            }
            *found->second = pair.substr(pair.find('=') + 1);
        }
        std::istringstream number(beat);
        if (!(number >> heartbeat) || !number.eof() || heartbeat < 2 || heartbeat > 3600)
            throw std::invalid_argument("the URI's heartbeat must be from 2 to 3600 seconds");
    }
};

}  // namespace amqp
