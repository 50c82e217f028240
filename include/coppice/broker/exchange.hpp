// A destination that passes each message on to all the destinations that it is routed to.
#pragma once

#include <coppice/broker/inlets.hpp>
#include <coppice/broker/outlets.hpp>

#include <concepts>
#include <map>
#include <memory>
#include <vector>

namespace coppice::broker {

/// A message is accepted when all its targets have accepted it, and rejected if one rejects it,
/// exits or is not running; the others keep their copies. While any target is blocked, so is the
/// exchange.
template <std::copy_constructible Body>
class exchange {
public:
    using messages = coppice::messages<open, publish<Body>, inlet_down, flow, outcome, outlet_down>;

    explicit exchange(std::shared_ptr<const routes<Body>> table) : table_(std::move(table)) {}

    void on(open request, context& self) { inlets_.add(std::move(request), this, self); }
    void on(inlet_down gone) { inlets_.forget(gone.link); }

    void on(const publish<Body>& incoming, context& self) {
        if (!inlets_.admit(incoming.link)) return;
        const auto targets = table_->route(incoming.content.properties_or_none().routing_keys);
        fan_out sent{{incoming.link, incoming.sequence,
                      targets.empty() ? verdict::unroutable : verdict::accepted}};
        for (const target<Body>& to : targets) {
            const link_id link = outlets_.link_to(to.where, this, self);
            if (link != no_link && to.where.send(publish<Body>{link, next_, incoming.content})) {
                sent.awaited.push_back(link);
            } else {
                sent.result.what = verdict::rejected;
            }
        }
        if (sent.awaited.empty()) return inlets_.answer(sent.result);
        pending_.emplace(next_++, std::move(sent));
    }

    void on(const outcome& part) {
        const auto found = pending_.find(part.sequence);
        if (found != pending_.end()) resolve(found, part.link, part.what);
    }

    void on(flow signal) {
        outlets_.note(signal);
        inlets_.block_all(outlets_.any_blocked());
    }

    void on(outlet_down gone) {
        outlets_.forget(gone.link);
        for (auto each = pending_.begin(); each != pending_.end();) {
            resolve(each++, gone.link, verdict::rejected);
        }
        inlets_.block_all(outlets_.any_blocked());
    }

private:
    struct fan_out {
        outcome result;
        std::vector<link_id> awaited{};
    };
    using pending_map = std::map<std::uint64_t, fan_out>;

    void resolve(typename pending_map::iterator found, link_id link, verdict what) {
        fan_out& sent = found->second;
        if (std::erase(sent.awaited, link) == 0) return;
        if (what != verdict::accepted) sent.result.what = verdict::rejected;
        if (!sent.awaited.empty()) return;
        inlets_.answer(sent.result);
        pending_.erase(found);
    }

    std::shared_ptr<const routes<Body>> table_;
    inlets inlets_;
    outlets<Body> outlets_;
    pending_map pending_;
    std::uint64_t next_ = 0;
};

}  // namespace coppice::broker
