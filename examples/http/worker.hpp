// Does the work of one request. A change to its handler rebuilds only worker.cpp.
#pragma once

#include <coppice/actor.hpp>

#include <string>

namespace http {

struct Job {
    using reply = std::string;
    std::string query;
};

class Worker {
public:
    using messages = coppice::messages<Job>;

    explicit Worker(coppice::duration cost) : cost_(cost) {}

    coppice::task<std::string> on(Job job, coppice::context& context);

private:
    coppice::duration cost_;
    long served_ = 0;
};

}  // namespace http
