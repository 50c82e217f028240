// A reference to a running supervisor, and the commands that it takes.
#pragma once

#include <coppice/arguments.hpp>
#include <coppice/context.hpp>
#include <coppice/node_info.hpp>
#include <coppice/supervision/drain.hpp>

#include <cstddef>
#include <type_traits>
#include <utility>
#include <vector>

namespace coppice {

/// What every `handle` can do, whatever its tree. Like an address, it outlives restarts, keeps
/// nothing running, and is safe from any thread and after the runtime is gone.
///
/// The calls that block are the error `deadlock` inside a handler.
class supervisor_handle {
public:
    /// Stops it as `terminate_child` would, without waiting. Fails with `restarting` if it is down
    /// because its own supervisor is, and will start again with that.
    pending<void> request_stop() const {
        if (!cell_) return detail::backstage::make<pending<void>>(errc::not_running);
        return command(*cell_, detail::need::end, [](detail::cell& me, detail::operation& done) {
            if (!me.open) return done.complete_after_sweep(detail::success);
            if (!me.is_static_child || me.parent->is_active())
                return supervisor_of(me).terminate(me, done);
            me.state == detail::phase::down ? done.complete(errc::restarting)
                                            : detail::watch(me, done);
        });
    }

    /// Stops it, and returns once every actor in it is destroyed. Queued messages are not handled.
    result<exit_reason> stop() const { return reason_after(request_stop()); }

    /// Returns why it ended, once it has. For a supervisor that restarts, that is its next end.
    result<exit_reason> wait() const { return wait_for(forever); }

    /// The same, or the error `timeout`.
    result<exit_reason> wait_for(any_duration limit) const {
        if (!cell_) return errc::not_running;
        return reason_after(
            command(*cell_, detail::need::end, [limit](detail::cell& me, detail::operation& done) {
                if (!me.open) return done.complete_after_sweep(detail::success);
                detail::watch(me, done);
                if (limit.value() != forever) done.expire_after(limit.value());
            }));
    }

    /// Refuses sends from outside the tree, silences its periodic timers, and keeps supervising
    /// until all of it is idle or `limit` has passed; then stops it. True if it had finished its
    /// work; otherwise the error is `timeout`, or `not_running` if it ended first.
    result<void> drain(any_duration limit) const {
        if (!cell_) return errc::not_running;
        if (result<void> allowed = detail::may_block(cell_->home); !allowed) return allowed;
        const auto idle = detail::make_ref<detail::idle_wait>(*cell_);
        {
            const detail::access held(cell_->home);
            if (!cell_->open) return errc::not_running;
            idle->begin(limit.value());
        }
        detail::block_on(*idle);
        stop();
        const detail::access held(cell_->home);
        detail::set_draining(*cell_, false);
        return idle->status;
    }

    /// Its children in start order, less those that it has forgotten. It never waits for a handler.
    [[nodiscard]] result<std::vector<node_info>> which_children() const {
        if (!cell_) return errc::not_running;
        std::vector<node_info> listed;
        const detail::access held(cell_->home);
        if (!cell_->open) return errc::not_running;
        cell_->children()->for_each([&](const detail::cell& child) {
            if (cell_->remembers(child)) listed.push_back(detail::describe(child, 1));
        });
        return listed;
    }

    /// It and everything below it, parents first. It never waits for a handler.
    [[nodiscard]] std::vector<node_info> snapshot() const {
        if (!cell_) return {};
        const detail::access held(cell_->home);
        cell_->home.collect_all();
        return detail::describe_subtree(*cell_);
    }

    /// False for the handle of nobody.
    explicit operator bool() const noexcept { return static_cast<bool>(cell_); }

    bool operator==(const supervisor_handle& other) const noexcept {
        return cell_.get() == other.cell_.get();
    }

protected:
    supervisor_handle() noexcept = default;
    explicit supervisor_handle(detail::cell& supervisor) noexcept
        : cell_(static_cast<detail::supervisor_cell&>(supervisor)) {}

    static detail::supervisor_cell& supervisor_of(const detail::cell& child) noexcept {
        return static_cast<detail::supervisor_cell&>(*child.parent);
    }

    result<exit_reason> reason_after(pending<void> end) const {
        if (const result<void> ended = end.get(); !ended) return ended.error();
        const detail::access held(cell_->home);
        return cell_->reason;
    }

    /// Calls `issue(subject, done)` under the lease.
    template <class Issue>
    static pending<void> command(detail::cell& subject, detail::need needs, Issue issue) {
        detail::ref<detail::operation> done =
            detail::make_ref<detail::valued<void>>(subject, needs);
        const detail::access held(subject.home);
        issue(subject, *done);
        return detail::backstage::make<pending<void>>(std::move(done));
    }

    template <class Issue>
    pending<void> command_on(std::span<const detail::step> steps, std::size_t replica,
                             detail::need needs, Issue issue) const {
        if (!cell_) return detail::backstage::make<pending<void>>(errc::not_running);
        if (replica >= detail::cells_on(steps)) {
            return detail::backstage::make<pending<void>>(errc::not_found);
        }
        return command(*detail::hold_descendant(detail::cell_on(*cell_, steps, replica)), needs,
                       issue);
    }

    friend detail::backstage;
    detail::ref<detail::supervisor_cell> cell_;
};

/// `Supervisor` may be incomplete until a member is called.
template <class Supervisor>
class handle : public supervisor_handle {
    template <class Self>
    using template_of = detail::child_at<Self, 0>;
    template <class Self>
    using child_reference = detail::reference_to<typename template_of<Self>::type>;

public:
    /// The handle of nobody. Explicit for the same reason as an address's.
    explicit handle() noexcept = default;

    /// The address of the actor at `Path`, or the handle of the supervisor; for replicas, a list.
    template <fixed_string Path>
    [[nodiscard]] auto find() const {
        static_assert(detail::check_static_path<Supervisor, Path>());
        constexpr const auto& steps = detail::route_to<Supervisor, Path>.steps;
        using type = detail::type_at_path<Supervisor, Path>;
        using found = decltype(detail::references_on<type, detail::fans_out(steps)>(*cell_, steps));
        return cell_ ? detail::references_on<type, detail::fans_out(steps)>(*cell_, steps)
                     : found();
    }

    /// Stops a child, and leaves it stopped. Fails with `not_found` for one that is forgotten.
    template <fixed_string Path>
        requires(!Path.view().empty())
    pending<void> terminate_child(std::size_t replica = 0) const {
        static_assert(detail::check_static_path<Supervisor, Path>());
        return command_on(detail::route_to<Supervisor, Path>.steps, replica, detail::need::end,
                          [](detail::cell& child, detail::operation& done) {
                              supervisor_of(child).terminate(child, done);
                          });
    }

    /// Starts a stopped child. Fails with `running`, `restarting`, `not_found`, `declined` or
    /// `start_failed`.
    template <fixed_string Path>
        requires(!Path.view().empty())
    pending<void> restart_child(std::size_t replica = 0) const {
        static_assert(detail::check_static_path<Supervisor, Path>());
        return command_on(
            detail::route_to<Supervisor, Path>.steps, replica, detail::need::start,
            [](detail::cell& child, detail::operation& done) {
                static_cast<detail::static_supervisor*>(child.parent)->restart(child, done);
            });
    }

    /// Adds a child to a dynamic supervisor, and yields its address or handle once it has started.
    /// An actor takes its constructor's arguments; a supervisor takes `cp::args`, with paths from
    /// itself.
    template <class... Arguments, dynamic_supervisor_type Self = Supervisor>
    auto start_child(Arguments&&... given) const {
        using outcome = detail::pending_from<child_reference<Self>, Arguments...>;
        if (!cell_) return detail::backstage::make<outcome>(errc::not_running);
        if constexpr (actor<typename template_of<Self>::type>) {
            return detail::add_child<template_of<Self>, outcome>(
                *cell_, args<"">(std::forward<Arguments>(given)...));
        } else {
            static_assert((path_arguments<Arguments> && ...),
                          "coppice: a supervisor's start_child takes cp::args<\"path\">(...)");
            return detail::add_child<template_of<Self>, outcome>(*cell_,
                                                                 std::forward<Arguments>(given)...);
        }
    }

    /// Stops and removes a dynamic child. Fails with `not_found` for any other node.
    template <node_reference Child, dynamic_supervisor_type = Supervisor>
    pending<void> terminate_child(const Child& which) const {
        detail::cell* const child = detail::backstage::cell_of(which);
        if (!cell_ || child == nullptr || child->parent != cell_.get()) {
            return detail::backstage::make<pending<void>>(errc::not_found);
        }
        return command(
            *child, detail::need::end,
            [this](detail::cell& it, detail::operation& done) { cell_->terminate(it, done); });
    }

    /// The addresses or handles of a dynamic supervisor's children, in the order they were added.
    template <dynamic_supervisor_type Self = Supervisor>
    [[nodiscard]] std::vector<child_reference<Self>> children() const {
        std::vector<child_reference<Self>> all;
        if (!cell_) return all;
        const detail::access held(cell_->home);
        cell_->children()->for_each([&all](detail::cell& child) {
            all.push_back(detail::backstage::make<child_reference<Self>>(child));
        });
        return all;
    }

private:
    friend detail::backstage;
    explicit handle(detail::cell& supervisor) noexcept : supervisor_handle(supervisor) {}
};

}  // namespace coppice

template <class Supervisor>
struct std::hash<coppice::handle<Supervisor>> {
    std::size_t operator()(const coppice::handle<Supervisor>& whom) const noexcept {
        return std::hash<const void*>{}(coppice::detail::backstage::cell_of(whom));
    }
};
