// Accepts connections, and starts a session for each.
#pragma once

#include <coppice/handle.hpp>

#include <memory>
#include <vector>

#include "session.hpp"

namespace http {

using Sessions =
    coppice::dynamic_supervisor<coppice::max_children<10'000>,
                                coppice::child<"session", Session, coppice::temporary>>;

class Listener {
    struct Next {};
    struct Accepted {
        std::shared_ptr<Connection> connection;  ///< It is null if the accept has failed.
    };

public:
    using messages = coppice::messages<Next, Accepted>;

    Listener(std::shared_ptr<asio::ip::tcp::acceptor> acceptor, const Site* site,
             coppice::handle<Sessions> sessions, std::vector<coppice::address<Job>> workers)
        : acceptor_(std::move(acceptor)),
          site_(*site),
          sessions_(std::move(sessions)),
          workers_(std::move(workers)) {}

    void on_start(coppice::context& context) { on(Next{}, context); }
    void on_drain(coppice::context& context);
    void on(Next, coppice::context& context);
    coppice::task<> on(Accepted accepted, coppice::context& context);

private:
    std::shared_ptr<asio::ip::tcp::acceptor> acceptor_;
    const Site& site_;
    coppice::handle<Sessions> sessions_;
    std::vector<coppice::address<Job>> workers_;
    std::size_t accepted_ = 0;
    bool is_accepting_ = false;
    bool is_draining_ = false;
    coppice::subscription
        last_accept_;  // It keeps a drain waiting for the accept that is under way.
};

}  // namespace http
