// An AMQP URI, by RabbitMQ's specification. No text that is made here holds a password.
#pragma once

#include <algorithm>
#include <cctype>
#include <charconv>
#include <chrono>
#include <climits>
#include <optional>
#include <stdexcept>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace amqp {

struct TlsSettings {
    std::string cacertfile;  ///< If it is empty, the system's authorities are trusted.
    std::string certfile;
    std::string keyfile;
    std::string key_password;
    bool verifies = true;
    std::string server_name;  ///< If it is empty, none is sent or checked.
    int depth = 10;           ///< So many certificates may lie between the broker's and a root.
};

class Uri {
public:
    /// Throws `std::invalid_argument`.
    explicit Uri(std::string_view text) {
        const std::string scheme = in_lower_case(take_before(text, "://").value_or(""));
        if (scheme != "amqp" && scheme != "amqps")
            throw std::invalid_argument("the URI must begin with amqp:// or amqps://");
        if (scheme == "amqps") tls.emplace();
        const std::string_view query = take_after(text, '?').value_or("");
        const std::string_view path = take_after(text, '/').value_or("");
        if (auto login = take_before(text, "@")) {
            if (const auto given = take_after(*login, ':')) password = unescaped(*given);
            user = unescaped(*login);
        }
        if (path.find_first_of("/#") != std::string_view::npos) throw malformed();
        if (!path.empty()) vhost = unescaped(path);
        read_address(text);
        if (tls) tls->server_name = host;
        read_query(query);
    }

    [[nodiscard]] std::string broker() const {
        const bool is_ipv6 = host.find(':') != std::string::npos;
        return (is_ipv6 ? '[' + host + ']' : host) + ':' + std::to_string(port);
    }

    std::string host = "localhost";
    int port = 0;
    std::string vhost = "/";
    std::string user = "guest";
    std::string password = "guest";
    std::vector<std::string> mechanisms;  ///< SASL's, in lower case and in order of preference.
    std::optional<TlsSettings> tls;
    int heartbeat = 10;  ///< In seconds. With 0 there is none.
    int frame_max = 0;   ///< With 0 the broker chooses, as it does `channel_max`.
    int channel_max = 0;
    std::chrono::milliseconds connection_timeout{5000};

    static std::string in_lower_case(std::string_view text) {
        std::string made(text);
        for (char& letter : made)
            letter = static_cast<char>(std::tolower(static_cast<unsigned char>(letter)));
        return made;
    }

private:
    static std::invalid_argument malformed() {
        return std::invalid_argument(
            "the URI is malformed: check its host and port, and percent-encode any of "
            ":/?#@% in its user, password and vhost");
    }

    // These two cut `text` at the first separator, if it has one.

    static std::optional<std::string_view> take_before(std::string_view& text,
                                                       std::string_view separator) {
        const std::size_t at = text.find(separator);
        if (at == std::string_view::npos) return {};
        return std::exchange(text, text.substr(at + separator.size())).substr(0, at);
    }

    static std::optional<std::string_view> take_after(std::string_view& text, char separator) {
        const std::size_t at = text.find(separator);
        if (at == std::string_view::npos) return {};
        return std::exchange(text, text.substr(0, at)).substr(at + 1);
    }

    static std::optional<int> number_in(std::string_view text, int least, int most, int base = 10) {
        int value = 0;
        const char* const end = text.data() + text.size();
        const auto [stop, error] = std::from_chars(text.data(), end, value, base);
        if (error != std::errc{} || stop != end || value < least || value > most) return {};
        return value;
    }

    static std::string unescaped(std::string_view text) {
        std::string made;
        while (const auto plain = take_before(text, "%")) {
            const std::optional<int> code = number_in(text.substr(0, 2), 1, UCHAR_MAX, 16);
            if (!code || text.size() < 2) throw malformed();
            made.append(*plain).push_back(static_cast<char>(*code));
            text.remove_prefix(2);
        }
        return made.append(text);
    }

    void read_address(std::string_view text) {
        const std::optional<std::string_view> ipv6 =
            text.starts_with('[') ? take_before(text, "]") : std::nullopt;
        const std::string_view digits = take_after(text, ':').value_or("");
        if (ipv6 ? !text.empty() : text.find_first_of("@#[] ") != std::string_view::npos)
            throw malformed();
        if (ipv6 || !text.empty()) host = in_lower_case(unescaped(ipv6 ? ipv6->substr(1) : text));
        port = digits.empty() ? (tls ? 5671 : 5672) : number_in(digits, 1, 65535).value_or(0);
        if (port == 0) throw malformed();
    }

    void read_query(std::string_view query) {
        while (!query.empty()) {
            std::string_view name = query;
            query = take_after(name, '&').value_or("");
            const std::optional<std::string_view> value = take_after(name, '=');
            if (name.empty() && !value) continue;
            if (!value) throw unknown_setting();
            set(in_lower_case(unescaped(name)), unescaped(*value));
        }
        if (mechanisms.empty()) mechanisms = {"plain", "amqplain"};
        if (tls && tls->certfile.empty() && !tls->keyfile.empty())
            throw std::invalid_argument("the URI's keyfile needs a certfile");
    }

    /// It does not name the setting, as that may be the end of a password.
    static std::invalid_argument unknown_setting() {
        return std::invalid_argument(
            "after a ? the URI may set only auth_mechanism, cacertfile, certfile, channel_max, "
            "connection_timeout, depth, fail_if_no_peer_cert, frame_max, heartbeat, keyfile, "
            "password, server_name_indication and verify; in a password, write ? as %3F");
    }

    void set(const std::string& name, const std::string& value) {
        const auto number = [&](int least, int most) {
            if (const std::optional<int> it = number_in(value, least, most)) return *it;
            throw std::invalid_argument("the URI's " + name + " must be a whole number from " +
                                        std::to_string(least) + " to " + std::to_string(most));
        };
        const auto one_of = [&](const std::vector<std::string>& words) {
            if (std::ranges::count(words, in_lower_case(value)) > 0) return in_lower_case(value);
            std::string complaint = "the URI's " + name + " must be one of:";
            for (const std::string& each : words) complaint.append(" ").append(each);
            throw std::invalid_argument(complaint);
        };
        const auto secure = [&]() -> TlsSettings& {
            if (tls) return *tls;
            throw std::invalid_argument("the URI's " + name +
                                        " is for TLS, so its scheme must be amqps");
        };
        if (name == "heartbeat") {
            heartbeat = number(0, 65535);
        } else if (name == "connection_timeout") {
            connection_timeout = std::chrono::milliseconds{number(1, INT_MAX)};
        } else if (name == "frame_max") {
            frame_max = value == "0" ? 0 : number(4096, INT_MAX);
        } else if (name == "channel_max") {
            channel_max = number(0, 65535);
        } else if (name == "auth_mechanism") {
            mechanisms.push_back(one_of({"plain", "amqplain", "external", "anonymous"}));
        } else if (name == "cacertfile") {
            secure().cacertfile = value;
        } else if (name == "certfile") {
            secure().certfile = value;
        } else if (name == "keyfile") {
            secure().keyfile = value;
        } else if (name == "password") {
            secure().key_password = value;
        } else if (name == "verify") {
            secure().verifies = one_of({"verify_peer", "verify_none"}) == "verify_peer";
        } else if (name == "server_name_indication") {
            secure().server_name = in_lower_case(value) == "disable" ? "" : value;
        } else if (name == "depth") {
            secure().depth = number(0, 255);
        } else if (name == "fail_if_no_peer_cert") {
            // It is a setting for servers, which RabbitMQ's client takes too, to no effect.
            secure();
            one_of({"true", "false"});
        } else {
            throw unknown_setting();
        }
    }
};

}  // namespace amqp
