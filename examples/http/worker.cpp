#include <stdexcept>

#include "worker.hpp"

namespace http {

/// The sleep stands for a call to a database.
coppice::task<std::string> Worker::on(Job job, coppice::context& context) {
    if (job.query == "crash") throw std::runtime_error("asked to crash");
    (co_await context.sleep(cost_)).value();
    co_return "job " + std::to_string(++served_) + " of " + context.path() + "\n";
}

}  // namespace http
