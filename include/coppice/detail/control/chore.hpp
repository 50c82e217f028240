// Work that is done under the control lock by whoever holds it, a slice at a time.
#pragma once

#include <coppice/detail/base/list.hpp>

namespace coppice::detail {

class control_lock;

/// Chores are queued and never nested, so a deep tree needs no deep stack. One that may be long
/// pays for each step with `held.spend()`, and when that fails calls `held.postpone(*this)` and
/// returns. It then goes on in a later hold.
///
/// A chore may point to a node without a reference, if the node is not at rest until the chore
/// is done. The reaper dismantles no such node.
class chore : public link<chore> {
public:
    virtual void run(control_lock& held) noexcept = 0;

protected:
    ~chore() = default;
};

}  // namespace coppice::detail
