// Sending. Handlers, outside threads and other runtimes all take this one way.
#pragma once

#include <coppice/detail/actor/actor_cell.hpp>
#include <coppice/detail/actor/request.hpp>
#include <coppice/error.hpp>
#include <coppice/node_info.hpp>

#include <span>
#include <stop_token>
#include <type_traits>
#include <utility>

namespace coppice::detail {

/// How a message is sent.
struct terms {
    request* ask = nullptr;
    const std::stop_token* stop = nullptr;  ///< It ends a thread's wait for room.
    bool refuses_if_full = false;
    bool is_urgent = false;
    bool is_forwarded = false;
    bool is_reserved = false;  ///< It was accepted before it was moved.
};

/// Decides on a send that finds no room, is urgent or is from the receiver itself: it may refuse
/// the message, make its thread wait, or pause its sender. It takes over `held`, the lock of `to`.
/// With no `mail` it only reserves a place.
send_result admit(actor_cell& to, worker* me, lock::hold& held, message_index type,
                  const letter* mail, const terms& how);

/// Leaves in `wait` what completes when `to` has room for each of `types`, unless the outcome can
/// be returned now. `asker` has the turn.
errc wait_for_room(actor_cell& asker, actor_cell& to, std::span<const message_index> types,
                   ref<operation>& wait);

actor_status status_of(actor_cell& actor, std::span<const message_index> types) noexcept;

/// Posts a message, or the ask that is to carry it.
[[COPPICE_ALWAYS_INLINE]] inline send_result post(actor_cell& to, worker* me, const letter& message,
                                                  const terms& how) {
    if (how.ask == nullptr) return to.post(me, message, how);
    if (!how.is_forwarded) return to.post(me, how.ask->enclose(message), how);
    rollback take_back([&] { how.ask->take_back(me); });
    const send_result sent = to.post(me, how.ask->redirect(me, to, message), how);
    if (sent) take_back.dismiss();
    return sent;
}

/// A move is users' code, so it runs under no lock. It may also empty its source, so it runs only
/// once the message has been accepted.
template <class Source>
[[COPPICE_ALWAYS_INLINE]] inline send_result send(actor_cell& to, worker* me, message_index type,
                                                  Source&& message, terms how) {
    using shape = layout<std::remove_cvref_t<Source>>;
    if constexpr (shape::is_in_place) {
        return post(to, me, shape::seal(me, type, std::forward<Source>(message)), how);
    } else {
        if constexpr (shape::template takes_from<Source>) {
            if (const send_result accepted = to.reserve(me, type, how); !accepted) return accepted;
            how.is_reserved = true;
        }
        void* box = nullptr;
        rollback undo([&] {
            if (box != nullptr) shape::erase_box(me, box);
            if (how.is_reserved) to.unreserve(me);
        });
        const letter sealed = shape::seal(me, type, std::forward<Source>(message));
        box = sealed.pointer();
        const send_result sent = post(to, me, sealed, how);
        if (sent) undo.dismiss();
        return sent;
    }
}

/// Sends `message` with `how.ask`, which is new. If that is refused, the ask has ended.
template <class Source>
send_result ask(actor_cell& to, worker* me, message_index type, Source&& message, terms how) {
    if (const errc refusal = how.ask->begin(me, to); refusal != success) return refusal;
    rollback end_it([&] { how.ask->complete(me, errc::not_running, {}, 1); });
    const send_result sent = send(to, me, type, std::forward<Source>(message), how);
    if (sent) end_it.dismiss();
    return sent;
}

}  // namespace coppice::detail
