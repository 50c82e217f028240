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
              using child = typename decltype(all)::value_type;
              std::vector<Address> narrowed;
              if constexpr (enforce<std::is_convertible_v<child, Address>,
                                    rule::a_routers_members_must_take_all_of_its_messages<
                                        child, Address>>())
                  narrowed.assign(all.begin(), all.end());
              return narrowed;
          }),
          hire_([parent, given...] { return outcome_of(parent.start_child(given...)); }),
          dismiss_([parent](const Address& member) { return parent.drain_child(member); }) {}

    [[nodiscard]] bool is_dynamic() const noexcept { return static_cast<bool>(hire_); }

    /// Those that are going to run, in order.
    [[nodiscard]] std::vector<Address> list() const {
        std::vector<Address> all = list_();
        last_listed_ = all.size();
        std::erase_if(all, [](const Address& each) { return each.status().is_ending; });
        return all;
    }

    /// How many the last `list` looked at.
    [[nodiscard]] std::size_t last_listed() const noexcept { return last_listed_; }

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

    mutable std::size_t last_listed_ = 0;
    std::function<std::vector<Address>()> list_;
    std::function<task<result<void>>()> hire_;
    std::function<pending<void>(const Address&)> dismiss_;
};

}  // namespace coppice::detail
