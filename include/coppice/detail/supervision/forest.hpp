// The parent of every tree of one runtime.
#pragma once

#include <coppice/detail/base/attempt.hpp>
#include <coppice/detail/supervision/dynamic_supervisor.hpp>

#include <utility>

namespace coppice::detail {

/// Each node's references lead up to it, and it has one to the kernel, which therefore lasts as
/// long as any address.
class forest final : public dynamic_supervisor_node {
public:
    explicit forest(kernel& owner) noexcept
        : dynamic_supervisor_node(owner, nullptr, declared, options), kernel_(owner) {
        phase_ = phase::running;
        owner.root = this;
    }

    /// Stops the trees one at a time, the newest first, as a later tree may use an earlier one.
    /// Short of memory, it tries again.
    [[COPPICE_COLD]] void stop_trees(worker* me) noexcept {
        while (const ref<node> newest = close_to_children(me)) {
            attempt([&] {
                const ref<watch> ended = make_operation<watch>(me, *newest, need::end);
                {
                    todo after(me);
                    supervisor_node::of(*newest).cut_drain_short(after);
                    if (!supervisor_node::of(*newest).request_stop(after, ended.get())) return;
                }
                home.after_command(me);
                ended->block_until_done();
            });
        }
    }

    /// Ends the waits that it keeps for outside threads, and takes no more.
    [[COPPICE_COLD]] void end_all_waits(worker* me) noexcept {
        {
            const lock::hold held = hold(me);
            refuses_waits_ = true;
        }
        if (waits() != nullptr) cancel_waits(me, errc::not_running);
    }

private:
    static constexpr child_spec declared = supervisor_defaults({}, true);
    static constexpr supervisor_spec options{.is_dynamic = true};

    void erase(worker* me) noexcept override {
        const ref<kernel> last = std::move(kernel_);
        free_waits(me);
        erase_from_block(me, *this);
    }

    ref<kernel> kernel_;
};

}  // namespace coppice::detail
