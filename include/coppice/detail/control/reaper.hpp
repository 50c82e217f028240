// Destroys, outside the lock and on a thread of the runtime, what was thrown away under it.
#pragma once

#include <coppice/detail/control/operation.hpp>

namespace coppice::detail {

/// Frees what a retired or never adopted subtree holds, node by node, and drops the tree's
/// references to it. Arguments go before the nodes, as they may hold addresses within the subtree.
/// Its user holds no lock.
class dismantler {
public:
    dismantler() = default;
    explicit dismantler(node& top) noexcept : top_(&top), next_(&top) {}

    [[nodiscard]] bool is_done() const noexcept { return top_ == nullptr; }
    void step() noexcept;

private:
    node* top_ = nullptr;
    node* next_ = nullptr;
};

/// It takes all that is waiting as one batch, works through that a slice each turn, and then
/// completes the operations that were waiting for it.
class reaper {
public:
    /// Takes over the tree's references to the retired subtree `top`.
    void bury(control_lock& held, node& top) noexcept;

    /// Takes over `waiting`, and publishes each once all that is now thrown away has been
    /// destroyed.
    void complete_later(control_lock& held, list<operation, subject_tag>& waiting) noexcept;

    /// Lends out the lock while destructors run. No other thread is reaping.
    void take_turn(control_lock& held, thread_context& mine) noexcept;

    [[nodiscard]] bool is_in_mid_batch(const control_lock& held) const noexcept;
    [[nodiscard]] bool has_next_batch(const control_lock& held) const noexcept;

private:
    void gather_batch(control_lock& held) noexcept;
    [[nodiscard]] bool has_things_to_destroy() const noexcept;
    void destroy_one(block_cache& blocks) noexcept;

    chain<counted> retired_;
    list<operation, subject_tag> waiting_;
    list<operation, subject_tag> waiting_for_batch_;

    // The batch belongs to the thread that is reaping.
    garbage batch_;
    chain<counted> retired_in_batch_;
    dismantler dismantling_;
};

}  // namespace coppice::detail
