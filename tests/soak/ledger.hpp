// What a soak counts, and the laws that the counts must keep.
#pragma once

#include <coppice/coppice.hpp>

#include <atomic>
#include <cstdint>
#include <cstdio>
#include <string>

namespace soak {

namespace cp = coppice;

/// Relaxed, so that counting gives ThreadSanitizer no ordering that the library did not.
class tally {
public:
    void operator+=(std::uint64_t more) { count_.fetch_add(more, std::memory_order_relaxed); }
    void operator++() { *this += 1; }
    operator std::uint64_t() const { return count_.load(std::memory_order_relaxed); }

private:
    std::atomic<std::uint64_t> count_{0};
};

struct Ledger final : cp::observer {
    void on(const cp::event& it) override {
        if (it.kind == cp::event_kind::undelivered) undelivered += it.count;
        if (it.kind == cp::event_kind::started) start_events += it.count;
        if (it.kind == cp::event_kind::exited) exit_events += it.count;
        if (it.kind == cp::event_kind::crashed) crashes += it.count;
        if (it.kind == cp::event_kind::gave_up) give_ups += it.count;
    }

    void expect(bool holds, const char* law) {
        if (holds) return;
        ++violations;
        std::fprintf(stderr, "soak: broken: %s\n", law);
    }

    [[nodiscard]] std::int64_t unaccounted() const {
        return static_cast<std::int64_t>(offered - handled - refused - undelivered);
    }

    /// When no runtime is left.
    void audit() {
        expect(unaccounted() == 0, "each message is handled, refused or undelivered");
        expect(offered == destroyed, "each message is destroyed once");
        expect(constructions == destructions, "each instance is destroyed");
        expect(starts == stops, "each instance that started has its stop hook");
        expect(start_events == exit_events, "one exit is reported for each start");
        expect(asks == answers, "each ask completes once");
    }

    [[nodiscard]] std::string summary() const {
        const auto field = [](const char* name, std::uint64_t count) {
            return std::string(name) + "=" + std::to_string(count) + " ";
        };
        return field("offered", offered) + field("handled", handled) + field("refused", refused) +
               field("undelivered", undelivered) + field("asks", asks) + field("starts", starts) +
               field("crashes", crashes) + field("give_ups", give_ups) +
               field("violations", violations) + "unaccounted=" + std::to_string(unaccounted());
    }

    tally offered, handled, refused, undelivered, destroyed, asks, answers;
    tally constructions, destructions, starts, stops, start_events, exit_events;
    tally crashes, give_ups, violations;
};

}  // namespace soak
