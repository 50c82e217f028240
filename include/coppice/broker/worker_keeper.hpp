// The part of a queue that sees to it that it has a dead-letter worker.
#pragma once

#include <coppice/detail/base/hide_macros.inc>

#include <coppice/broker/dead_letter_trees.hpp>

#include <type_traits>
#include <utility>

namespace coppice::broker {

/// The queue monitors its worker, and adds it again with this backoff when it ends or cannot be
/// added.
template <backoff_type Backoff = backoff<milliseconds<100>, seconds<30>>>
struct watched {
    using pace = Backoff;
};

/// As in RabbitMQ: the queue adds a worker on becoming leader and never looks again, and crashes if
/// the supervisor refuses.
struct unwatched {};

template <class T>
concept watch_policy = std::same_as<T, unwatched> || backoff_type<typename T::pace>;

/// A member of an actor that accepts `added`, `ended` and `again`, and passes them on to it.
template <class Body, dynamic_supervisor_type Supervisor, watch_policy Watch>
class worker_keeper {
    using child_reference =
        typename decltype(std::declval<handle<Supervisor>>().children())::value_type;
    static constexpr bool watches = !std::is_same_v<Watch, unwatched>;

public:
    struct added {
        std::uint64_t epoch;
        result<child_reference> child;
    };
    struct ended {};
    struct again {};

    worker_keeper(handle<Supervisor> supervisor, dead_letter_settings settings) noexcept
        : supervisor_(std::move(supervisor)), settings_(settings) {}

    [[nodiscard]] bool has_supervisor() const noexcept { return static_cast<bool>(supervisor_); }

    /// Replaces any worker with one for `epoch`, which is not 0.
    template <actor Queue>
    void keep(std::uint64_t epoch, Queue* me, context& queue) {
        let_go();
        epoch_ = epoch;
        on(again{}, me, queue);
    }

    void let_go() {
        epoch_ = 0;
        remove_child();
    }

    template <actor Queue>
    void on(again, Queue* me, context& queue) {
        queue.pipe(me, add(queue.self(me)), [epoch = epoch_](result<child_reference> child) {
            return added{epoch, std::move(child)};
        });
    }

    template <actor Queue>
    void on(added news, Queue* me, context& queue) {
        if (news.epoch != epoch_) {
            if (news.child) supervisor_.terminate_child(*news.child);
        } else if (news.child) {
            child_ = std::move(*news.child);
            added_at_ = queue.now();
            if constexpr (watches) watch_ = queue.monitor(me, child_, ended{});
        } else if constexpr (watches) {
            back_off(me, queue);
        } else {
            queue.fail("no dead-letter worker could be started: " + news.child.error().message());
        }
    }

    template <actor Queue>
    void on(ended, Queue* me, context& queue) {
        if constexpr (watches) {
            remove_child();
            if (queue.now() - added_at_ >= Watch::pace::longest) failures_ = 0;
            back_off(me, queue);
        }
    }

private:
    auto add(const dead_letter_source<Body>& queue) const {
        if constexpr (std::is_base_of_v<supervisor_handle, child_reference>) {
            return supervisor_.start_child(args<"worker">(queue, epoch_, settings_));
        } else {
            return supervisor_.start_child(queue, epoch_, settings_);
        }
    }

    void remove_child() {
        watch_.cancel();
        if (child_) supervisor_.terminate_child(std::exchange(child_, child_reference()));
    }

    template <class Queue>
    void back_off(Queue* me, context& queue) {
        watch_ = queue.after(me, Watch::pace::delay(failures_++, queue.random()), again{},
                             purpose::housekeeping);
    }

    handle<Supervisor> supervisor_;
    dead_letter_settings settings_;
    std::uint64_t epoch_ = 0;
    child_reference child_{};
    subscription watch_;  // The monitor of the child, or the timer for the next.
    time_point added_at_{};
    std::uint32_t failures_ = 0;
};

}  // namespace coppice::broker

#include <coppice/detail/base/restore_macros.inc>
