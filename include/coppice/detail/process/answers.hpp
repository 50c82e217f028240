// The answer that an own process owes to the ask that it has in hand.
#pragma once

#include <coppice/detail/process/child_link.hpp>

#include <cstdint>
#include <utility>

namespace coppice::detail::process {

/// One that is there when its handler ends is written at once, before anything else can crash.
class any_answer {
public:
    any_answer() = default;
    any_answer(const any_answer&) = delete;
    any_answer& operator=(const any_answer&) = delete;
    virtual ~any_answer() = default;

    virtual void write_when_there(child_link& to, std::uint64_t number) = 0;
};

template <class Reply>
class answer_of final : public any_answer {
public:
    explicit answer_of(pending<Reply> asked) noexcept : outcome_(std::move(asked)) {}

    void write_when_there(child_link& to, std::uint64_t number) override {
        outcome_.then([&to, number](const result<Reply>& it) {
            // The actor has ended first, and the next instance is to have the message.
            if (number > to.last_begun) return;
            add_answer(to.wire, number, it, to);
            to.flush();
        });
    }

private:
    pending<Reply> outcome_;
};

}  // namespace coppice::detail::process
