// A node of a supervision tree: the part of an actor or supervisor that outlives its restarts.
#pragma once

#include <coppice/core/kernel.hpp>
#include <coppice/detail/control/spec.hpp>

#include <cstdint>
#include <memory>
#include <string>
#include <vector>

namespace coppice::detail {

struct sibling_tag;
struct owner_tag;

enum class phase : std::uint8_t { down, starting, running, stopping };

/// Receives the edges of the wait graph that leave one cell.
class wait_edges {
public:
    /// `via` is the wait itself, or null where the order of starts and stops is the cause.
    virtual void add(cell& to, operation* via) = 0;

protected:
    ~wait_edges() = default;
};

/// What most cells never need, kept apart so that an idle actor stays small.
struct annex final : alarm {
    explicit annex(cell& of) noexcept : owner(of) {}
    ~annex() = default;

    /// The start or stop deadline, or while it is down the end of its backoff.
    void expire() noexcept override;

    cell& owner;
    std::uint32_t failures = 0;  ///< In a row, for backoff.
    std::int64_t reported_depth = 0;
    time_point started_at{};
    exit_reason imposed;  ///< See `worker::crash`, and `cell::last_words`.
    list<operation, subject_tag> waiting_for_room;
    list<operation, owner_tag> pauses;
    list<operation, owner_tag> begun;  ///< Ends with the instance.
    std::unique_ptr<private_thread> thread;
};

/// The tree holds one reference to each cell until it is retired, and each address holds one.
/// A cell with references holds one to its parent. A static supervisor's children are deleted with
/// it, so that a handle can find them for as long as it exists.
///
/// All but the constant members need the lease.
class cell : public job, public link<sibling_tag> {
public:
    cell(kernel& owner, cell* supervisor, const child_spec& declared) noexcept
        : home(owner), parent(supervisor), spec(declared) {
        if (parent != nullptr) parent->retain();
    }

    /// Begins an instance. The parent hears `child_started` or `child_ended`, never from within.
    virtual void start() noexcept = 0;

    /// Asks the instance to end; harmless if it is ending. `for_good` says that no restart follows.
    virtual void stop(bool for_good) noexcept = 0;

    /// Ends the instance as if it had crashed by itself.
    virtual void crash(std::string_view why) noexcept = 0;

    /// Its start or stop deadline has passed.
    virtual void overdue() noexcept = 0;

    /// `open` or `draining` has changed.
    virtual void gate_changed() noexcept = 0;

    /// Whether a drain may take it as finished.
    [[nodiscard]] virtual bool is_idle() const noexcept = 0;

    /// What must happen before it can take its next message, or finish starting or stopping.
    virtual void waits_for(wait_edges& edges) const = 0;

    /// The words that go with `final_exit`.
    virtual void keep_last_words(std::string_view /*text*/) noexcept {}
    [[nodiscard]] virtual std::string_view last_words() const noexcept = 0;

    virtual void wait_ended(operation& /*wait*/) noexcept {}

    /// Outside the lease, once retired: destroys its constructor arguments.
    virtual void drop_arguments() noexcept {}

    // What a child needs of its supervisor.
    [[nodiscard]] virtual const list<cell, sibling_tag>* children() const noexcept {
        return nullptr;
    }
    virtual void child_started(cell& /*child*/) noexcept {}
    virtual void child_ended(cell& /*child*/, const exit_reason& /*reason*/) noexcept {}
    virtual void backoff_ended(cell& /*child*/) noexcept {}
    virtual void start_waits_for(const cell& /*child*/, wait_edges& /*edges*/) {}

    [[nodiscard]] bool is_active() const noexcept {
        return state == phase::starting || state == phase::running;
    }

    annex& extra() {
        if (!annex_) add_annex();
        return *annex_;
    }
    [[nodiscard]] annex* extra_if_any() const noexcept { return annex_.get(); }

    /// Adds a reference to a static child that may have none left, given one to an ancestor.
    void revive() noexcept {
        for (cell* at = this; at->retain() == 0;) at = at->parent;
    }

    void destroy() noexcept final {
        for (cell* at = this; at != nullptr;) {
            cell* const above = at->parent;
            if (!at->is_static_child) at->erase();
            at = above != nullptr && above->drop() ? above : nullptr;
        }
    }

    kernel& home;
    cell* const parent;
    const child_spec& spec;
    std::uint64_t number = 0;  ///< Which replica it is, or which dynamic child.
    list<operation, subject_tag>
        watchers;  ///< Of its start, end or exit, and asks that it has deferred.

private:
    std::unique_ptr<annex> annex_;  // Before the small members, so that subclasses fill their gap.

public:
    std::uint32_t slot = 0;  ///< Its place among a static supervisor's children.
    std::uint32_t restarts = 0;
    phase state = phase::down;
    bool is_static_child = false;
    bool open = true;  ///< It runs, or will without anyone asking.
    bool draining = false;
    bool retired = false;
    bool has_started = false;  ///< This instance got through its start.
    bool first_start = true;   ///< No instance has, under this instance of its supervisor.
    bool dismissed = false;    ///< `terminate_child` is stopping it.
    bool out_of_time = false;  ///< Its stop deadline, or an ancestor's, has passed.
    exit_kind final_exit = exit_kind::not_running;  ///< Of a dynamic child that ended by itself.
    std::uint8_t searched = 0;                      ///< Marks of the wait graph's search.

protected:
    ~cell() override = default;

    static void erase_static_child(cell& child) noexcept { delete &child; }

private:
    [[gnu::noinline]] void add_annex() { annex_ = std::make_unique<annex>(*this); }

    void erase() noexcept {
        {
            // An outbox may name this cell though the address it was sent to is gone.
            const access held(home);
            home.collect_all();
        }
        delete this;
    }
};

inline void annex::expire() noexcept {
    if (owner.state == phase::down) {
        owner.parent->backoff_ended(owner);
    } else {
        owner.overdue();
    }
}

/// The cell after `at` in a walk of the tree under `top`, parents first; null at the end.
inline cell* next_below(const cell& top, const cell& at) noexcept {
    if (const auto* const below = at.children(); below != nullptr && !below->empty()) {
        return below->front();
    }
    for (const cell* up = &at; up != &top; up = up->parent) {
        if (cell* const sibling = up->parent->children()->after(*up)) return sibling;
    }
    return nullptr;
}

template <class Visit>
void for_subtree(cell& top, Visit visit) {
    for (cell* at = &top; at != nullptr; at = next_below(top, *at)) visit(*at);
}

[[gnu::noinline]] inline void write_event(cell& about, event happened) noexcept {
    happened.time = about.home.now();
    happened.path = about.spec.name;
    happened.actor_type = about.spec.type;
    // A retired cell may be past its last reference, so it goes by its bare name.
    about.home.events.write(happened, about.retired ? nullptr : &about);
}

inline void report(cell& about, event_kind kind, std::string_view message_type = {},
                   std::string_view reason = {}, std::uint64_t count = 1) noexcept {
    if (!about.home.reports(kind)) return;
    write_event(about,
                {.kind = kind, .message_type = message_type, .reason = reason, .count = count});
}

}  // namespace coppice::detail
