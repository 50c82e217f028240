// Where a router's members come from: a list of replicas, or a dynamic supervisor.
#pragma once

#include <coppice/handle.hpp>

#include <cstddef>
#include <functional>
#include <utility>
#include <vector>

namespace coppice::detail {

template <class Address>
class workforce {
public:
    explicit workforce(std::vector<Address> replicas)
        : list_([all = std::move(replicas)] { return all; }) {}

    template <class Supervisor, class... Arguments>
    workforce(const handle<Supervisor>& parent, Arguments... given)
        : list_([parent] {
              const auto all = parent.children();
              return std::vector<Address>(all.begin(), all.end());
          }),
          hire_([parent, given...] { return outcome_of(parent.start_child(given...)); }),
          dismiss_([parent](const Address& member) { return parent.terminate_child(member); }) {}

    [[nodiscard]] bool is_dynamic() const noexcept { return static_cast<bool>(hire_); }

    /// Those that are going to run, in order.
    [[nodiscard]] std::vector<Address> list() const {
        std::vector<Address> all = list_();
        std::erase_if(all, [](const Address& each) { return each.status().is_ending; });
        return all;
    }

    /// These two are for a dynamic one.
    [[nodiscard]] task<result<void>> hire() const { return hire_(); }
    [[nodiscard]] pending<void> dismiss(const Address& member) const { return dismiss_(member); }

private:
    struct awaiter {
        template <class Started>
        task<result<void>> operator()(pending<Started> start) const {
            const result<Started> started = co_await start;
            if (!started) co_return started.error();
            co_return result<void>();
        }
    };
    static constexpr awaiter outcome_of{};

    std::function<std::vector<Address>()> list_;
    std::function<task<result<void>>()> hire_;
    std::function<pending<void>(const Address&)> dismiss_;
};

}  // namespace coppice::detail
