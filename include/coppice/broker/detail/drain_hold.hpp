// Keeps a drain waiting while a mover is owed outcomes.
#pragma once

#include <coppice/coppice.hpp>

#include <optional>

namespace coppice::broker::detail {

struct hold_over {};

/// A member of an actor that accepts `hold_over`. A drain waits for a completion that is
/// work, so it keeps one under way.
class drain_hold {
public:
    void begin() noexcept { is_draining_ = true; }
    [[nodiscard]] bool is_draining() const noexcept { return is_draining_; }

    template <actor Mover>
    void set(bool is_busy, Mover* me, context& mover) {
        if (!is_draining_ || is_busy == under_way_.has_value()) return;
        if (!is_busy) return under_way_.reset();
        auto [finish, finished] = mover.make_completion();
        mover.pipe(
            me, std::move(finished), [](const result<void>&) { return hold_over{}; },
            purpose::work);
        under_way_ = std::move(finish);
    }

private:
    bool is_draining_ = false;
    std::optional<completion<void>> under_way_;
};

}  // namespace coppice::broker::detail
