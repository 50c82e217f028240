// Connects an end to the first of its brokers that will do.
#pragma once

#include <coppice/context.hpp>

#include <concepts>
#include <stdexcept>
#include <string>

#include "endpoint.hpp"
#include "fault.hpp"

namespace amqp {

/// Calls `connect` with each URI until it does not throw. If all do, this throws all the causes.
template <std::invocable<const Uri&> Connect>
void connect_to_any(Endpoint& endpoint, coppice::context& context, Connect connect) {
    std::string causes;
    std::size_t refusals = 0;
    for (const Uri& uri : endpoint.uris) {
        try {
            connect(uri);
            ++endpoint.connections;
            endpoint.is_connected = true;
            if (!causes.empty()) context.report_stuck(causes + "; so it uses " + uri.broker());
            return;
        } catch (const std::runtime_error& error) {
            causes.append(causes.empty() ? "" : "; ").append(error.what());
            if (dynamic_cast<const refusal*>(&error) != nullptr) ++refusals;
        }
        if (context.stop_token().stop_requested()) break;
    }
    endpoint.is_misconfigured = refusals == endpoint.uris.size() && endpoint.connections == 0;
    throw std::runtime_error(causes);
}

}  // namespace amqp
