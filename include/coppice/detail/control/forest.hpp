// The parent of every tree of one runtime.
#pragma once

#include <coppice/detail/base/attempt.hpp>
#include <coppice/detail/base/downcast.hpp>
#include <coppice/detail/control/dynamic_supervisor.hpp>
#include <coppice/detail/control/kernel.hpp>

#include <memory>
#include <utility>

namespace coppice::detail {

/// Each node's references lead up to it, so it owns the kernel, which therefore lasts as long as
/// any address.
class forest final : public dynamic_supervisor_node {
public:
    [[COPPICE_COLD]] explicit forest(std::unique_ptr<kernel> made) noexcept
        : dynamic_supervisor_node(*made, nullptr, declared, options), kernel_(std::move(made)) {
        control_lock held(home);
        enter_phase(held, phase::running);
    }
    [[COPPICE_NOINLINE, COPPICE_COLD]] ~forest() override = default;

    /// Stops the trees one at a time, the newest first, as a later tree may use an earlier one.
    /// Short of memory, it tries again.
    [[COPPICE_COLD]] void stop_trees() noexcept {
        for (bool has_trees = true; has_trees;) attempt([&] { has_trees = stop_newest(); });
    }

private:
    static constexpr child_spec declared = supervisor_defaults({}, true);
    static constexpr supervisor_spec options{.is_dynamic = true};

    [[COPPICE_COLD]] bool stop_newest() {
        ref<operation> ended;
        {
            control_lock held(home);
            refuse_children(held);
            node* const newest = newest_child(held);
            if (newest == nullptr) return false;
            newest->cold(held);
            ended = make_ref<valued<void>>(*newest, need::end);
            downcast<supervisor_node>(*newest).cut_drain_short(held, errc::not_running);
            terminate(held, *newest, *ended);
        }
        ended->block_until_done();
        return true;
    }

    std::unique_ptr<kernel> kernel_;
};

}  // namespace coppice::detail
