// Sets up TLS on a connection, and says why a handshake failed.
#pragma once

#include <amqp.h>
#include <amqp_ssl_socket.h>
#include <openssl/err.h>
#include <openssl/ssl.h>
#include <openssl/x509v3.h>

#include <new>
#include <string>

#include "fault.hpp"
#include "uri.hpp"

namespace amqp {

/// OpenSSL does the checks, as the client's own know no address, depth or other server name.
class Tls {
public:
    Tls(amqp_connection_state_t state, const TlsSettings& settings)
        : settings_(settings), socket_(amqp_ssl_socket_new(state)) {
        if (socket_ == nullptr) throw std::bad_alloc();
        amqp_ssl_socket_set_verify_peer(socket_, 0);
        amqp_ssl_socket_set_verify_hostname(socket_, 0);
        auto* const context = static_cast<SSL_CTX*>(amqp_ssl_socket_get_context(socket_));
        SSL_CTX_set_app_data(context, this);
        SSL_CTX_set_info_callback(context, &name_server);
        if (settings.verifies) verify_broker(context);
        if (!settings.certfile.empty()) present_certificate(context);
    }
    Tls(const Tls&) = delete;
    Tls& operator=(const Tls&) = delete;
    ~Tls() = default;

    [[nodiscard]] amqp_socket_t* socket() const noexcept { return socket_; }

    /// This thread's last call on the socket has failed. This is empty unless the cause was TLS
    /// itself, as against a peer that hung up.
    [[nodiscard]] std::string objection() const {
        if (verdict_ == X509_V_ERR_HOSTNAME_MISMATCH || verdict_ == X509_V_ERR_IP_ADDRESS_MISMATCH)
            return "its certificate is not for the name " + settings_.server_name;
        if (verdict_ != X509_V_OK) {
            return std::string("its certificate is not trusted: ") +
                   X509_verify_cert_error_string(verdict_);
        }
        const unsigned long error = ERR_peek_error();
        const int reason = ERR_GET_LIB(error) == ERR_LIB_SSL ? ERR_GET_REASON(error) : 0;
        if (reason == SSL_R_WRONG_VERSION_NUMBER) return "this is no TLS port";
        const int alert = reason - SSL_AD_REASON_OFFSET;
        if (alert <= 0 || alert > UCHAR_MAX || alert == SSL_AD_INTERNAL_ERROR ||
            alert == SSL_AD_USER_CANCELLED) {
            return {};
        }
        return std::string("it refused the handshake, and may want another certificate of ours: ") +
               ERR_reason_error_string(error);
    }

private:
    static Tls& owner_of(const SSL* link) {
        return *static_cast<Tls*>(SSL_CTX_get_app_data(SSL_get_SSL_CTX(link)));
    }

    /// The client has just set the host as the name.
    static void name_server(const SSL* link, int event, int /*detail*/) {
        if (event != SSL_CB_HANDSHAKE_START) return;
        const std::string& name = owner_of(link).settings_.server_name;
        SSL_ctrl(const_cast<SSL*>(link), SSL_CTRL_SET_TLSEXT_HOSTNAME, TLSEXT_NAMETYPE_host_name,
                 name.empty() ? nullptr : const_cast<char*>(name.c_str()));
    }

    static int note_verdict(int is_good, X509_STORE_CTX* chain) {
        const void* const link =
            X509_STORE_CTX_get_ex_data(chain, SSL_get_ex_data_X509_STORE_CTX_idx());
        if (is_good == 0)
            owner_of(static_cast<const SSL*>(link)).verdict_ = X509_STORE_CTX_get_error(chain);
        return is_good;
    }

    void verify_broker(SSL_CTX* context) const {
        SSL_CTX_set_verify(context, SSL_VERIFY_PEER, &note_verdict);
        SSL_CTX_set_verify_depth(context, settings_.depth);
        if (settings_.cacertfile.empty()) {
            SSL_CTX_set_default_verify_paths(context);
        } else if (amqp_ssl_socket_set_cacert(socket_, settings_.cacertfile.c_str()) != 0) {
            throw refusal("cannot read a certificate from " + settings_.cacertfile);
        }
        X509_VERIFY_PARAM* const wanted = SSL_CTX_get0_param(context);
        const std::string& name = settings_.server_name;
        if (!name.empty() && X509_VERIFY_PARAM_set1_ip_asc(wanted, name.c_str()) != 1 &&
            X509_VERIFY_PARAM_set1_host(wanted, name.c_str(), name.size()) != 1) {
            throw std::bad_alloc();
        }
    }

    void present_certificate(SSL_CTX* context) const {
        const std::string& certificate = settings_.certfile;
        const std::string& key = settings_.keyfile.empty() ? certificate : settings_.keyfile;
        SSL_CTX_set_default_passwd_cb_userdata(context,
                                               const_cast<char*>(settings_.key_password.c_str()));
        if (amqp_ssl_socket_set_key(socket_, certificate.c_str(), key.c_str()) != 0) {
            throw refusal("cannot read a certificate and its key from " + certificate + " and " +
                          key + ", or the key needs a password");
        }
    }

    const TlsSettings& settings_;
    amqp_socket_t* socket_;  // The connection owns it.
    int verdict_ = X509_V_OK;
};

}  // namespace amqp
