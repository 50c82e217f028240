// Completes a whole list of operations alike, however long it is, in slices.
#pragma once

#include <coppice/detail/base/attempt.hpp>
#include <coppice/detail/control/kernel.hpp>
#include <coppice/detail/control/operation.hpp>

namespace coppice::detail {

/// Completes one operation of the list.
using ending = void (*)(shard_lock& held, operation& each, const exit_reason& reason) noexcept;

template <errc Outcome>
void end_with(shard_lock& held, operation& each, const exit_reason& /*reason*/) noexcept {
    each.complete(held, Outcome);
}

/// What `complete_all` has left for later holds. It deletes itself when it is done.
template <class Tag>
class mass_completion final : public chore {
public:
    [[COPPICE_NOINLINE]] static void begin(shard_lock& held, node& owner, list<operation, Tag>& all,
                                           ending end, const exit_reason& reason) noexcept {
        while (!all.empty() && held.spend()) end(held, *all.front(), reason);
        if (all.empty()) return;
        mass_completion* later = nullptr;
        if (attempt([&] {
                owner.cold(held);
                later = make(owner, end, reason);
            })) {
            later->rest_.splice_back(all);
            return owner.begin_chore(with_control(held), *later);
        }
        // Short of memory, a long hold is the lesser evil.
        while (!all.empty()) end(held, *all.front(), reason);
    }

    [[COPPICE_COLD]] void run(control_lock& held) noexcept override {
        while (!rest_.empty()) {
            if (!held.spend()) return held.postpone(*this);
            end_(held, *rest_.front(), reason_);
        }
        owner_.end_chore(held);
        delete this;
    }

private:
    [[COPPICE_COLD, COPPICE_NOINLINE]] static mass_completion* make(node& owner, ending end,
                                                                    const exit_reason& reason) {
        return new mass_completion(owner, end, reason);
    }

    mass_completion(node& owner, ending end, const exit_reason& reason) noexcept
        : owner_(owner), end_(end) {
        assign(reason_, reason.kind, reason.text);
    }

    node& owner_;
    list<operation, Tag> rest_;
    ending end_;
    exit_reason reason_;
};

/// Empties `all` at once, and calls `end` for each operation that it held: for a slice of them now,
/// and for the rest in a chore of `owner`.
template <class Tag>
void complete_all(shard_lock& held, node& owner, list<operation, Tag>& all, ending end,
                  const exit_reason& reason = {}) noexcept {
    if (!all.empty()) mass_completion<Tag>::begin(held, owner, all, end, reason);
}

}  // namespace coppice::detail
