// Intrusive reference counting.
#pragma once

#include <coppice/detail/base/compiler.hpp>

#include <atomic>
#include <cstdint>
#include <utility>

namespace coppice::detail {

/// An atomic count, for what is seldom shared. It is born with one reference. Nodes and operations
/// count under their locks instead.
class counted {
public:
    counted(const counted&) = delete;
    counted& operator=(const counted&) = delete;

    /// Relaxed: the caller already has a way to reach the object.
    void retain() noexcept { references_.fetch_add(1, std::memory_order_relaxed); }

    /// Acquire-release: every use precedes the destruction.
    [[COPPICE_NOINLINE]] void release() noexcept {
        if (references_.fetch_sub(1, std::memory_order_acq_rel) == 1) delete this;
    }

protected:
    counted() = default;
    virtual ~counted() = default;

private:
    std::atomic<std::uint32_t> references_{1};
};

/// One reference to anything that has `retain` and `release`.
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
