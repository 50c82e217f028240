// The state that most actors never need, kept apart so that an idle one stays small.
#pragma once

#include <coppice/detail/actor/backpressure.hpp>
#include <coppice/detail/actor/sorter.hpp>
#include <coppice/detail/actor/triage.hpp>
#include <coppice/detail/control/kernel.hpp>

#include <cstdint>
#include <utility>

namespace coppice::detail {

/// Notices are outside a mailbox's limit, so this tells when they multiply without end.
struct notice_count {
    /// One is taken. Returns whether, with very many queued, each has long been making more.
    [[nodiscard]] bool runs_away() noexcept {
        const bool has_multiplied = std::exchange(begun_since_taken, 0) > 1;
        strikes = --queued > backpressure::ceiling ? strikes + (has_multiplied ? 1 : 0) : 0;
        return strikes > 1000;
    }

    std::int32_t queued = 0;
    std::uint32_t begun_since_taken = 0;
    std::uint32_t strikes = 0;
};

struct actor_cold final : cold_state {
    explicit actor_cold(actor_cell& of) noexcept;
    COPPICE_INLINE ~actor_cold() override;

    backpressure flow;
    list<operation, owner_tag> begun;  ///< These end with the instance, at the latest.
    stop_request stop;                 ///< It shares the state of the instance's stop token.
    private_thread* thread = nullptr;  ///< The actor owns it.
    triage* overload = nullptr;        ///< The actor owns it, for as long as it is overloaded.
    sorter* order = nullptr;           ///< The actor owns it.
    envelope* last_early = nullptr;    ///< See `actor_cell::put_early`.
    envelope* tidied_up_to = nullptr;  ///< See `actor_cell::withdraw`.
    std::int32_t early_messages = 0;   ///< This instance has sent itself so many as it started.
    notice_count notices;
    std::uint32_t taken_before = 0;  ///< See `actor_cell::is_wanted_again`.
    std::uint32_t disposals = 0;     ///< How often its mailbox has been emptied.
};

}  // namespace coppice::detail
