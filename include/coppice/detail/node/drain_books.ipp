// A drain's books, and how a node finds those of the drains that it is in.
#pragma once

#include <coppice/detail/base/attempt.hpp>
#include <coppice/detail/base/text.hpp>
#include <coppice/detail/node/node.hpp>
#include <coppice/detail/node/path.hpp>

#include <memory>
#include <utility>

namespace coppice::detail {

// The books.

[[COPPICE_COLD]] COPPICE_INLINE bool drain_books::open(drain_limits until) noexcept {
    const bool is_new = !is_open();
    if (is_new || until.work < work_limit_.load()) work_limit_ = until.work;
    if (is_new || until.rest < rest_limit_.load()) rest_limit_ = until.rest;
    is_open_.store(true, std::memory_order_relaxed);
    return is_new;
}

[[COPPICE_COLD]] COPPICE_INLINE errc drain_books::close(errc failure, std::string& why) noexcept {
    const lock::hold held = guard_.take();
    is_open_.store(false, std::memory_order_relaxed);
    backlog.reset();
    const bool has_losses = std::exchange(named_count_, 0) > 0 || others_ > 0;
    why = std::exchange(named_, {});
    if (const std::uint64_t others = std::exchange(others_, 0); others > 0)
        attempt([&] { append(why, {"; and ", decimal(others), " more"}); });
    return failure == success && has_losses ? errc::undelivered : failure;
}

[[COPPICE_COLD]] COPPICE_INLINE void drain_books::note_loss(std::string_view what) noexcept {
    constexpr std::uint32_t most_named = 8;
    const lock::hold held = guard_.take();
    if (!is_open() || (!what.empty() && named_.ends_with(what))) return;
    const auto name_it = [&] { append(named_, {named_.empty() ? "" : "; ", what}); };
    if (named_count_ < most_named && attempt(name_it)) {
        ++named_count_;
    } else {
        ++others_;
    }
}

// The drains that a node is in.

[[COPPICE_COLD]] COPPICE_INLINE drain_books& node::need_books(worker* me) {
    std::atomic<drain_books*>& books = need_waits(me).books;
    if (books.load() == nullptr) books = std::make_unique<drain_books>().release();
    return *books.load();
}

[[COPPICE_COLD]] COPPICE_INLINE void node::open_books(drain_limits until) const noexcept {
    if (waits()->books.load()->open(until)) home.drains.fetch_add(1, std::memory_order_relaxed);
}

[[COPPICE_COLD]] COPPICE_INLINE void node::close_books(errc failure) noexcept {
    std::string why;
    const errc outcome = own_drain()->close(failure, why);
    home.drains.fetch_sub(1, std::memory_order_relaxed);
    plan_watches(need::drain, outcome, {}, why);
}

[[COPPICE_NOINLINE]] COPPICE_INLINE const node* node::top_of_drain() const noexcept {
    const node* top = nullptr;
    for (const node* at = this; at != nullptr; at = at->parent) {
        if (at->own_drain() != nullptr) top = at;
    }
    return top;
}

/// The seal reaches the nodes one by one, and none of them is an outsider meanwhile.
[[COPPICE_NOINLINE]] COPPICE_INLINE bool node::is_drain_insider() const noexcept {
    return (is_sealed() && own_drain() == nullptr) || parent->top_of_drain() != nullptr;
}

[[COPPICE_NOINLINE]] COPPICE_INLINE drain_limits
node::limits_of_drain(drain_limits in_none) const noexcept {
    std::optional<drain_limits> earliest;
    for (const node* at = this; at != nullptr; at = at->parent) {
        const drain_books* const books = at->own_drain();
        if (books == nullptr) continue;
        const drain_limits its = books->limits();
        if (!earliest) earliest = its;
        if (its.work < earliest->work) earliest->work = its.work;
        if (its.rest < earliest->rest) earliest->rest = its.rest;
    }
    return earliest.value_or(in_none);
}

[[COPPICE_COLD, COPPICE_NOINLINE]] COPPICE_INLINE void node::note_loss(
    std::initializer_list<std::string_view> words) const noexcept {
    if (home.drains.load(std::memory_order_relaxed) == 0 || top_of_drain() == nullptr) return;
    std::string what;
    attempt([&] {
        append_short_path(what, *this);
        append(what, {": "});
        append(what, words);
    });
    for (const node* at = this; at != nullptr; at = at->parent) {
        if (drain_books* const books = at->own_drain()) books->note_loss(what);
    }
}

[[COPPICE_NOINLINE]] COPPICE_INLINE void node::report_standing(std::uint8_t next) noexcept {
    const unsigned before = standing_;
    standing_ = next & 7U;
    if (next == before) return;
    for (parent_node* at = parent; at != nullptr; at = at->parent) {
        at->below.add(next & ~before);
        at->below.remove(before & ~unsigned{next});
    }
}

/// In a drain a stop may go on until the limit. That may be taken back, so it asks again at
/// intervals.
[[COPPICE_COLD]] COPPICE_INLINE void node::pass_deadline(todo& after) noexcept {
    constexpr duration shortest = std::chrono::milliseconds{100};
    disarm_deadline();
    const time_point now = home.now();
    const time_point limit = phase_ == phase::stopping ? limits_of_drain({now, now}).rest : now;
    if (limit <= now || !attempt([&] { need_waits(after.me); })) return overdue(after);
    const time_point next = later(now, time_limit() > shortest ? time_limit() : shortest);
    waits()->deadline = next < limit ? next : limit;
    arm(after, waits()->deadline);
}

}  // namespace coppice::detail
