// Intrusive reference counting.
#pragma once

#include <coppice/detail/base/lock.hpp>

#include <atomic>
#include <cstdint>
#include <utility>

namespace coppice::detail {

/// It is born with one reference. Its destruction may run users' code, so that never happens under
/// a lock: a holder of one calls `let_go` in place of `release`.
class counted {
public:
    counted(const counted&) = delete;
    counted& operator=(const counted&) = delete;

    /// Returns the count before. Relaxed: the caller already has a way to reach the object.
    std::uint32_t retain() noexcept { return references_.fetch_add(1, std::memory_order_relaxed); }

    /// The same, while only its maker knows of it.
    void retain_unshared(std::uint32_t count) noexcept {
        references_.store(references_.load(std::memory_order_relaxed) + count,
                          std::memory_order_relaxed);
    }

    /// True if that was the last reference. Acquire-release: every use precedes the destruction.
    [[nodiscard]] bool drop() noexcept {
        return references_.fetch_sub(1, std::memory_order_acq_rel) == 1;
    }

    /// Acquire: pairs with `drop`.
    [[nodiscard]] bool is_sole_reference() const noexcept {
        return references_.load(std::memory_order_acquire) == 1;
    }

    void release() noexcept {
        if (drop()) release_last();
    }

    virtual void destroy() noexcept { delete this; }

    counted* behind = nullptr;  ///< Links it in a chain of things to do outside a lock.

protected:
    counted() = default;
    virtual ~counted() = default;

private:
    [[COPPICE_NOINLINE]] void release_last() noexcept {
        lock::assert_none_held();
        destroy();
    }

    std::atomic<std::uint32_t> references_{1};
};

template <class T>
class ref {
public:
    ref() noexcept = default;
    explicit ref(T& object) noexcept : object_(&object) { object.retain(); }
    ref(const ref& other) noexcept : object_(other.object_) {
        if (object_ != nullptr) object_->retain();
    }
    ref(ref&& other) noexcept : object_(other.detach()) {}
    template <class Derived>
    ref(ref<Derived>&& other) noexcept : object_(other.detach()) {}
    ref& operator=(ref other) noexcept {
        std::swap(object_, other.object_);
        return *this;
    }
    ~ref() {
        if (object_ != nullptr) object_->release();
    }

    /// Takes over a reference that the caller owns.
    static ref adopt(T* object) noexcept {
        ref owner;
        owner.object_ = object;
        return owner;
    }

    /// Hands the reference to the caller.
    T* detach() noexcept { return std::exchange(object_, nullptr); }

    [[nodiscard]] T* get() const noexcept { return object_; }
    T& operator*() const noexcept { return *object_; }
    T* operator->() const noexcept { return object_; }
    explicit operator bool() const noexcept { return object_ != nullptr; }

private:
    T* object_ = nullptr;
};

template <class T, class... Args>
ref<T> make_ref(Args&&... args) {
    return ref<T>::adopt(new T(std::forward<Args>(args)...));
}

}  // namespace coppice::detail
