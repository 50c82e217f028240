// What the three runtimes share: a kernel, the trees started on it, and the way it all ends.
#pragma once

#include <coppice/core/janitor.hpp>
#include <coppice/handle.hpp>
#include <coppice/runtime/reporter.hpp>

#include <memory>
#include <utility>

namespace coppice {

namespace detail {

/// The parent of every tree. Each cell's references lead up to it, so it owns the kernel, which
/// therefore lasts as long as any address.
class forest final : public dynamic_supervisor_cell {
public:
    explicit forest(std::unique_ptr<kernel> made) noexcept
        : dynamic_supervisor_cell(*made, nullptr, declared, options), kernel_(std::move(made)) {
        state = phase::running;
    }

    /// Stops the trees one at a time, the newest first, as a later tree may use an earlier one.
    void stop_trees() noexcept {
        for (;;) {
            ref<operation> ended;
            {
                const access held(home);
                open = false;
                cell* const newest = children_.back();
                if (newest == nullptr) return;
                if (attempt([&] { ended = make_ref<valued<void>>(*newest, need::end); })) {
                    terminate(*newest, *ended);
                }
            }
            if (ended) attempt([&] { block_on(*ended); });
        }
    }

private:
    static constexpr child_spec declared = supervisor_defaults({}, true);
    static constexpr supervisor_spec options{.is_dynamic = true};

    std::unique_ptr<kernel> kernel_;
};

}  // namespace detail

/// The base of `runtime`, `event_loop` and `simulation`: take a reference to it in code that starts
/// trees on any of them. Destroying one stops and joins every tree.
class basic_runtime {
public:
    basic_runtime(const basic_runtime&) = delete;
    basic_runtime& operator=(const basic_runtime&) = delete;

    /// Returns once every child has started, or with `start_failed` and the cause once those that
    /// had are stopped again. From any thread, but not from a handler.
    template <supervisor_type Tree, path_arguments... Given>
    [[nodiscard]] result<handle<Tree>> start(Given&&... given) {
        const result<void> allowed = detail::may_block(home());
        if (!allowed) return allowed.error();
        return detail::add_child<detail::root_of<Tree>, pending<handle<Tree>>>(
                   *forest_, std::forward<Given>(given)...)
            .get();
    }

    [[nodiscard]] time_point now() const noexcept { return home().now(); }

    /// From any thread. A message counts as handled when its turn ends.
    [[nodiscard]] statistics stats() const noexcept {
        const detail::access held(home());
        return home().totals;
    }

    /// For tests and drills: ends the present instance of an actor or supervisor as if it had
    /// crashed. A handler that is running or suspended is told to stop first.
    template <node_reference Node>
    void crash(const Node& victim, std::string_view reason = injected) noexcept {
        detail::cell* const node = detail::backstage::cell_of(victim);
        if (node == nullptr) return;
        const detail::access held(node->home);
        node->crash(reason);
    }

    /// The same by path. Of replicas, all crash.
    template <fixed_string Path, class Tree>
    void crash(const handle<Tree>& tree, std::string_view reason = injected) {
        const auto found = tree.template find<Path>();
        if constexpr (node_reference<std::remove_const_t<decltype(found)>>) {
            crash(found, reason);
        } else {
            for (const auto& replica : found) crash(replica, reason);
        }
    }

    /// The same by a path as `snapshot()` spells it, "sessions/session#7/reader", or as the tree
    /// declares it, "sessions/session/reader", which means every instance. Returns how many were up
    /// to crash.
    std::size_t crash_path(const supervisor_handle& tree, std::string_view path,
                           std::string_view reason = injected) {
        if (!tree) return 0;
        detail::cell& top = *detail::backstage::cell_of(tree);
        std::vector<detail::cell*> victims;
        const detail::access held(top.home);
        detail::for_subtree(top, [&](detail::cell& node) {
            if (node.is_active() && detail::has_path(node, path)) victims.push_back(&node);
        });
        for (detail::cell* const victim : victims) victim->crash(reason);
        return victims.size();
    }

protected:
    /// Makes an `Executor` from the kernel, the reporter and `arguments`.
    template <class Executor, class... Arguments>
    basic_runtime(std::type_identity<Executor> /*kind*/, std::shared_ptr<observer> audience,
                  Arguments&&... arguments)
        : basic_runtime(std::make_unique<detail::kernel>(), std::move(audience)) {
        auto host =
            std::make_unique<Executor>(home(), reporter_, std::forward<Arguments>(arguments)...);
        home().host = std::move(host);
    }

    ~basic_runtime() {
        detail::kernel& core = home();
        forest_->stop_trees();
        core.host->join();

        // What is left can only be waits that nobody will end, and their litter.
        detail::lane mine(core);
        const detail::lane_scope scope(mine);
        core.lock.acquire();
        core.closing = true;
        do {
            core.timers.expire_until(detail::end_of_time);
            while (detail::job* const next = core.jobs.pop()) core.run(*next, mine);
        } while (!core.timers.empty());
        core.closed = true;
        reporter_.close();
        core.lend();
    }

    [[nodiscard]] detail::kernel& home() const noexcept { return forest_->home; }

private:
    basic_runtime(std::unique_ptr<detail::kernel> core, std::shared_ptr<observer> audience)
        : forest_(detail::make_ref<detail::forest>(equip(std::move(core)))),
          reporter_(home(), std::move(audience)) {}

    static std::unique_ptr<detail::kernel> equip(std::unique_ptr<detail::kernel> core) {
        core->janitor = detail::make_ref<detail::janitor>();
        core->host = std::make_unique<detail::executor>();
        return core;
    }

    static constexpr std::string_view injected = "crashed on purpose";

    detail::ref<detail::forest> forest_;
    detail::reporter reporter_;
};

}  // namespace coppice
