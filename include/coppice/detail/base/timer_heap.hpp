// Deadlines, earliest first: an intrusive pairing heap, so arming one cannot fail.
#pragma once

#include <coppice/time.hpp>

#include <cstdint>
#include <utility>

namespace coppice::detail {

class alarm {
public:
    alarm() = default;
    alarm(const alarm&) = delete;
    alarm& operator=(const alarm&) = delete;

    [[nodiscard]] bool armed() const noexcept { return order_ != 0; }
    [[nodiscard]] time_point due() const noexcept { return due_; }

    /// Called under the lease, after the alarm is disarmed.
    virtual void expire() noexcept = 0;

protected:
    ~alarm() = default;

private:
    friend class timer_store;

    time_point due_{};
    std::uint64_t order_ = 0;  // Equal deadlines expire in the order they were armed.
    alarm* child_ = nullptr;
    alarm* sibling_ = nullptr;
    alarm* before_ = nullptr;  // The sibling before it, or else its parent.
};

/// Arming is O(1); disarming and expiry are O(log n), amortised.
class timer_store {
public:
    [[nodiscard]] bool empty() const noexcept { return root_ == nullptr; }
    [[nodiscard]] time_point earliest() const noexcept {
        return empty() ? end_of_time : root_->due_;
    }

    void arm(alarm& item, time_point due) noexcept {
        disarm(item);
        item.due_ = due;
        item.order_ = ++armed_so_far_;
        item.child_ = item.sibling_ = nullptr;
        root_ = meld(root_, &item);
    }

    void disarm(alarm& item) noexcept {
        if (!item.armed()) return;
        item.order_ = 0;
        alarm* const orphans = meld_siblings(item.child_);
        if (&item == root_) {
            root_ = orphans;
            return;
        }
        (item.before_->child_ == &item ? item.before_->child_ : item.before_->sibling_) =
            item.sibling_;
        if (item.sibling_ != nullptr) item.sibling_->before_ = item.before_;
        root_ = meld(root_, orphans);
    }

    void expire_until(time_point now) noexcept {
        while (!empty() && root_->due_ <= now) {
            alarm& first = *root_;
            disarm(first);
            first.expire();
        }
    }

private:
    static alarm* meld(alarm* one, alarm* other) noexcept {
        if (one == nullptr || other == nullptr) return one != nullptr ? one : other;
        if (std::pair{other->due_, other->order_} < std::pair{one->due_, one->order_}) {
            std::swap(one, other);
        }
        other->sibling_ = std::exchange(one->child_, other);
        other->before_ = one;
        if (other->sibling_ != nullptr) other->sibling_->before_ = other;
        return one;
    }

    /// Melds them in pairs from the left, then the pairs from the right.
    static alarm* meld_siblings(alarm* first) noexcept {
        alarm* pairs = nullptr;
        while (first != nullptr) {
            alarm* const second = first->sibling_;
            alarm* const rest = second != nullptr ? second->sibling_ : nullptr;
            alarm* const pair = meld(first, second);
            pair->sibling_ = std::exchange(pairs, pair);
            first = rest;
        }
        alarm* root = nullptr;
        while (pairs != nullptr) {
            alarm* const rest = std::exchange(pairs->sibling_, nullptr);
            root = meld(root, std::exchange(pairs, rest));
        }
        return root;
    }

    alarm* root_ = nullptr;
    std::uint64_t armed_so_far_ = 0;
};

}  // namespace coppice::detail
