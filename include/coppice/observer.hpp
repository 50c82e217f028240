// The interface through which a program hears a runtime's events.
#pragma once

#include <coppice/detail/base/hide_macros.inc>

#include <coppice/event.hpp>

#include <concepts>
#include <memory>
#include <utility>

namespace coppice {

/// A runtime calls its observer from one thread at a time, in the order things happened, and
/// never from inside a handler. What the observer throws is ignored.
class observer {
public:
    observer() = default;
    observer(const observer&) = delete;
    observer& operator=(const observer&) = delete;
    virtual ~observer() = default;

    /// Asked once for each kind, when the runtime is made. An unwanted event costs nothing.
    [[nodiscard]] virtual bool wants(event_kind /*kind*/) const { return true; }

    virtual void on(const event& happened) = 0;

    /// Called a second after the first event since the last flush, and when the runtime ends.
    virtual void flush() {}
};

/// An observer that hands every event to `callback`.
template <std::invocable<const event&> Callback>
std::shared_ptr<observer> observe(Callback callback) {
    struct adapter final : observer {
        explicit adapter(Callback&& given) : call(std::move(given)) {}
        void on(const event& happened) override { call(happened); }
        Callback call;
    };
    return std::make_shared<adapter>(std::move(callback));
}

}  // namespace coppice

#include <coppice/detail/base/restore_macros.inc>
