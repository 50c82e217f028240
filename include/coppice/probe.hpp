// An actor for tests that keeps what it is sent.
#pragma once

#include <coppice/detail/base/hide_macros.inc>

#include <coppice/address.hpp>
#include <coppice/reply_to.hpp>
#include <coppice/supervisor.hpp>

#include <memory>
#include <tuple>
#include <utility>
#include <vector>

namespace coppice {

namespace detail {

template <class Message>
struct probe_log {
    std::vector<Message> messages;
    std::vector<reply_to<reply_t<Message>>> replies;
};

template <class... Messages>
struct recorder {
    using messages = coppice::messages<Messages...>;

    template <class Message>
    void on(Message message, reply_to<reply_t<Message>> reply) {
        auto& log = std::get<probe_log<Message>>(*logs);
        log.messages.push_back(std::move(message));
        log.replies.push_back(std::move(reply));
    }

    std::shared_ptr<std::tuple<probe_log<Messages>...>> logs;
};

}  // namespace detail

/// Stands in for a collaborator in a simulation: pass `address()` to the actor under test.
template <class... Messages>
class probe {
    using list = messages<Messages...>;

public:
    [[nodiscard]] const coppice::address<Messages...>& address() const noexcept { return address_; }

    /// The messages of one type that it has got so far, in order.
    template <accepted_message<list> Message>
    [[nodiscard]] std::vector<Message>& received() const noexcept {
        return std::get<detail::probe_log<Message>>(*logs_).messages;
    }

    /// How to answer each of those, if it was asked.
    template <accepted_message<list> Message>
    [[nodiscard]] std::vector<reply_to<reply_t<Message>>>& replies() const noexcept {
        return std::get<detail::probe_log<Message>>(*logs_).replies;
    }

private:
    friend detail::backstage;
    using logs = std::tuple<detail::probe_log<Messages>...>;

    probe(coppice::address<Messages...> where, std::shared_ptr<logs> kept) noexcept
        : address_(std::move(where)), logs_(std::move(kept)) {}

    coppice::address<Messages...> address_;
    std::shared_ptr<logs> logs_;
};

}  // namespace coppice

#include <coppice/detail/base/restore_macros.inc>
