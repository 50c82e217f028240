// Each step of a background task, from one wait to the next, is a notice in its actor's mailbox.
#pragma once

#include <coppice/detail/actor/background.hpp>

#include <utility>

namespace coppice::detail {

/// It belongs to the thread whose turn it is.
class task_list final : public background_tasks {
public:
    /// It is a notice only so that a `subscription` can cancel it, and never comes itself.
    struct entry : notice, link<entry> {
        entry(actor_cell& actor, task_list& of) noexcept : notice(actor), tasks(of) {}

        void cancel() noexcept override {
            if (outermost) tasks.end(*this);
            release();
        }
        bool make_message(worker& /*me*/, letter& /*into*/) override { return false; }

        task_list& tasks;
        frame outermost;
        frame waiting;
        ref<notice> next_step;
    };

    explicit task_list(actor_cell& of) noexcept : actor_(of) {}

    ref<notice> begin(frame body, std::size_t most) {
        if (count_ >= most) return {};
        ref<entry> task = make_operation<entry>(actor_.this_worker(), actor_, *this);
        plan_step(*task, nullptr);
        task->outermost = task->waiting = body;
        all_.push_back(*ref<entry>(task).detach());
        ++count_;
        return task;
    }

    /// A task whose waits are all over at once still lets the handlers have their turns.
    bool await(frame awaiting, operation* wait) override {
        constexpr int most_in_a_row = 64;
        const bool is_over = wait == nullptr || wait->done();
        if (is_cancelled_) return true;
        if (is_over && !actor_.is_alerted() && ++in_a_row_ < most_in_a_row) return false;
        plan_step(*running_, is_over ? nullptr : wait);
        running_->waiting = awaiting;
        return true;
    }

    void end_all() noexcept override {
        while (entry* const task = all_.back()) end(*task);
    }

private:
    struct task_step : notice {
        task_step(actor_cell& actor, entry& of) noexcept : notice(actor), task(of) {}

        bool make_message(worker& /*me*/, letter& /*into*/) override {
            task->tasks.run(*task);
            return false;
        }

        ref<entry> task;
    };

    void plan_step(entry& task, operation* wait) {
        worker* const me = actor_.this_worker();
        ref<notice> next = make_operation<task_step>(me, actor_, task);
        next->begin_pipe(me, wait, true);
        task.next_step = std::move(next);
    }

    void run(entry& task) {
        actor_waits& frames = *actor_.waits();
        task.next_step = {};
        running_ = &task;
        in_a_row_ = 0;
        frames.is_in_task = true;
        frames.next = std::exchange(task.waiting, {});
        while (const frame next = std::exchange(frames.next, {})) next.resume();
        frames.is_in_task = false;
        running_ = nullptr;
        if (std::exchange(is_cancelled_, false) || !task.waiting) end(task);
        if (frames.thrown) std::rethrow_exception(std::exchange(frames.thrown, {}));
    }

    /// A task that cancels itself goes on until it next waits.
    void end(entry& task) noexcept {
        if (&task == running_) {
            is_cancelled_ = true;
            return;
        }
        const auto owned = ref<entry>::adopt(&task);
        list<entry>::remove(task);
        --count_;
        if (notice* const planned = task.next_step.detach()) planned->cancel();
        std::exchange(task.outermost, {}).destroy();
    }

    actor_cell& actor_;
    list<entry> all_;
    std::size_t count_ = 0;
    entry* running_ = nullptr;
    int in_a_row_ = 0;
    bool is_cancelled_ = false;
};

COPPICE_INLINE ref<notice> begin_task(actor_cell& actor, frame body, std::size_t most) {
    background_tasks*& tasks = actor.own_extras().tasks;
    if (tasks == nullptr) tasks = new task_list(actor);
    return static_cast<task_list*>(tasks)->begin(body, most);
}

}  // namespace coppice::detail
