// In a simulation an own process's actor runs in its place, and gets decoded copies of everything.
#pragma once

#include <coppice/detail/process/exports.hpp>
#include <coppice/detail/typed/hosted.hpp>

#include <array>
#include <cstddef>
#include <new>
#include <string>
#include <tuple>
#include <utility>

namespace coppice::detail::process {

/// The value as it would be on the other side.
template <class T>
result<T> carry_across(const T& value, const context& owner) {
    exports book(backstage::cell_of(owner));
    std::string bytes;
    wire::writer out(bytes, &book);
    out.write(value);
    if (out.failed()) return error(errc::failed, out.fault());
    wire::reader in(bytes, &book);
    T copy = in.read_all<T>();
    if (in.failed()) return error(errc::failed, in.fault());
    return result<T>(std::move(copy));
}

template <class Actor>
class simulated {
public:
    /// The arguments outlive it.
    template <class... Arguments>
    simulated(context& owner, const std::tuple<Arguments...>& given) : context_(owner) {
        std::apply(
            [this](const Arguments&... each) { construct_actor<Actor>(place_.data(), each...); },
            given);
    }
    simulated(const simulated&) = delete;
    simulated& operator=(const simulated&) = delete;
    ~simulated() { self().~Actor(); }

    task<> start() {
        return run([this] { return call_on_start(self(), context_); });
    }
    task<> drain() {
        return run([this] { return call_on_drain(self(), context_); });
    }
    task<> stop(const exit_reason& why) {
        return run([this, &why] { return call_on_stop(self(), why, context_); });
    }

    template <class Message>
    task<> handle(const Message& sent, reply_to<reply_t<Message>> asker) {
        using reply = reply_t<Message>;
        result<Message> message = carry_across(sent, context_);
        if (!message) {
            const std::string why =
                "the message cannot cross to its process: " + message.error().cause();
            co_return asker.is_asked() ? asker.fail(why) : context_.fail(why);
        }
        if constexpr (handler_choice<Actor, Message>::takes_reply_to) {
            auto handling =
                run([&] { return call_on(self(), context_, *message, std::move(asker)); });
            co_await handling;
        } else if constexpr (std::is_void_v<reply>) {
            auto handling = run([&] { return call_on(self(), context_, *message); });
            co_await handling;
            if (!has_failed()) asker.send();
        } else if constexpr (is_task<decltype(call_on(self(), context_, *message))>) {
            auto handling = call_on(self(), context_, *message);
            const reply value = co_await handling;
            answer(value, asker);
        } else {
            answer<reply>(call_on(self(), context_, *message), asker);
        }
    }

private:
    Actor& self() noexcept { return *std::launder(reinterpret_cast<Actor*>(place_.data())); }
    [[nodiscard]] bool has_failed() const noexcept {
        return backstage::cell_of(context_).has_failed();
    }

    template <class Call>
    task<> run(Call call) const {
        if constexpr (std::is_void_v<decltype(call())>) {
            co_return call();
        } else {
            auto running = call();
            co_await running;
        }
    }

    template <class Reply>
    void answer(const Reply& value, reply_to<Reply>& asker) const {
        if (has_failed() || !asker.is_asked()) return;
        result<Reply> copy = carry_across(value, context_);
        copy ? asker.send(std::move(*copy))
             : asker.fail("the reply cannot cross: " + copy.error().cause());
    }

    context& context_;
    alignas(Actor) std::array<std::byte, sizeof(Actor)> place_{};
};

}  // namespace coppice::detail::process
