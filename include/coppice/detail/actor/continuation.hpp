// A callback for the outcome of an operation.
#pragma once

#include <coppice/detail/control/operation.hpp>

#include <utility>

namespace coppice::detail {

/// It is tied to that operation, and calls back when it is destroyed. So the reaper runs the
/// callback, outside the lock and on a thread of the runtime, unless the outcome comes before its
/// maker lets go.
template <class Callback>
class continuation final : public operation {
public:
    continuation(node& about, Callback callback)
        : operation(about, need::nothing), callback_(std::move(callback)) {}
    ~continuation() override { callback_(); }

private:
    Callback callback_;
};

}  // namespace coppice::detail
