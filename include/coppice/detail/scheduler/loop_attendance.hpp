// Which threads run an event loop, and so which of them must not wait for another to.
#pragma once

#include <array>
#include <cstddef>
#include <memory>

namespace coppice::detail {

/// It stands for one thread, and expires with it. Unlike a thread's id, it is never used again.
using thread_mark = std::weak_ptr<const char>;

class loop_attendance {
public:
    /// The thread that makes the loop is its first owner.
    loop_attendance() { note_run(false); }

    /// The calling thread runs the loop: `by_host`, or else because it is waiting for something.
    void note_run(bool by_host) noexcept {
        if (is_owner()) return;
        owner_ = own_mark_();
        if (by_host && changes_of_hand_ < 2) ++changes_of_hand_;
        if (!has_run()) runners_[next_runner_++ % runners_.size()] = owner_;
    }

    /// Whether the calling thread ran it last.
    [[nodiscard]] bool is_owner() const noexcept { return is_own(owner_); }

    [[nodiscard]] bool is_orphaned() const noexcept { return owner_.expired(); }

    /// Whether the loop moves between threads, as on a strand, and the calling thread is one of
    /// them.
    [[nodiscard]] bool shares_it() const noexcept { return changes_of_hand_ == 2 && has_run(); }

private:
    /// Whether the calling thread has run it lately.
    [[nodiscard]] bool has_run() const noexcept {
        bool has = false;
        for (const thread_mark& each : runners_) has |= is_own(each);
        return has;
    }

    /// A thread whose thread-locals are gone, as after `main`, has an empty mark.
    static thread_mark mark_of_this_thread() noexcept {
        static thread_local bool is_gone = false;
        struct span {
            ~span() { is_gone = true; }
            std::shared_ptr<const char> mark = std::make_shared<char>();
        };
        if (is_gone) return {};
        static thread_local const span own;
        return own.mark;
    }

    [[nodiscard]] bool is_own(const thread_mark& mark) const noexcept {
        const thread_mark own = own_mark_();
        return !mark.owner_before(own) && !own.owner_before(mark);
    }

    // Each shared library has its own thread-locals, so all use those of the loop's maker.
    thread_mark (*own_mark_)() noexcept = &mark_of_this_thread;
    thread_mark owner_;
    std::array<thread_mark, 32> runners_;
    std::size_t next_runner_ = 0;
    int changes_of_hand_ = 0;
};

}  // namespace coppice::detail
