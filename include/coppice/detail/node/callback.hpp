// A user's callback for the outcome of an operation.
#pragma once

#include <coppice/detail/node/operation.hpp>

#include <utility>

namespace coppice::detail {

/// It is the partner of that operation, and then a job like any other.
class callback : public operation {
public:
    explicit callback(domain& of) noexcept : operation(of, need::nothing) {}

    /// Has it run once `source` has completed. It takes over the caller's reference.
    void begin(worker* me, operation& source) noexcept {
        where_ = source.find_subject(me, true);
        if (!where_) return call_soon(me);
        tie_to(me, source);
    }

    /// Calls it on this thread. If too many callbacks are on the stack, that is once the outermost
    /// has returned. It takes over the caller's reference.
    void call_soon(worker* me) noexcept {
        nesting& here = of_this_thread();
        if (here.depth >= most_depth) return here.put_off.push_back(*this);
        const nested inside;
        run(me);
    }

    /// Counts a callback that is running on this thread.
    class nested {
    public:
        nested() noexcept { ++of_this_thread().depth; }
        nested(const nested&) = delete;
        nested& operator=(const nested&) = delete;
        ~nested() {
            nesting& here = of_this_thread();
            while (job* const next = here.depth == 1 ? here.put_off.pop_front() : nullptr) {
                auto& due = static_cast<operation&>(*next);
                due.run(due.shared.this_worker());
            }
            --here.depth;
        }

        /// Whether one more may be called from here.
        static bool has_room() noexcept { return of_this_thread().depth < most_depth; }
    };

protected:
    virtual void call() noexcept = 0;

private:
    static constexpr int most_depth = 16;

    struct nesting {
        int depth;
        chain<job> put_off;
    };

    static nesting& of_this_thread() noexcept {
        static constinit thread_local nesting here{};
        return here;
    }

    void partner_ended(worker* me, errc outcome) noexcept final {
        complete(me, outcome);
        const ref<node> where = std::move(where_);
        todo(me).schedule(where->home, *this, track::ordinary);
    }

    /// As a job it has a reference, unless the watcher has dropped the last.
    void run(worker* me) noexcept final {
        if (std::exchange(is_called_, true)) return erase(me);
        call();
        release(me);
    }

    ref<node> where_;  // It keeps alive the runtime on which to run.
    bool is_called_ = false;
};

/// What it has captured is destroyed on the thread that calls it.
template <class Call>
class callback_to : public callback {
public:
    callback_to(domain& of, Call given) : callback(of), call_(std::move(given)) {}

private:
    void call() noexcept override {
        (*call_)();
        call_.reset();
    }

    std::optional<Call> call_;
};

/// The domain of a callback whose outcome was known from the start.
inline constinit domain no_runtime{};

}  // namespace coppice::detail
