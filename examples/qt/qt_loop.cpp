// A Qt program whose presenter runs on Qt's own loop, and hands its slow work to a pool.
#include <QCoreApplication>
#include <QThread>
#include <QTimer>

// Either order will do. In this one, `forever` and `slots` are Qt's macros by now.
#include <coppice/coppice.hpp>

#include <iostream>

namespace {

namespace cp = coppice;
using namespace std::chrono_literals;

/// Runs an event loop on the thread that makes it.
class QtLoop : public QObject {
public:
    QtLoop() {
        timer_.setSingleShot(true);
        timer_.setTimerType(Qt::PreciseTimer);
        connect(&timer_, &QTimer::timeout, this, &QtLoop::run);
    }

    cp::event_loop* operator->() noexcept { return &loop_; }

private:
    void run() {
        if (loop_.run(256)) return;
        const auto due = loop_.next_deadline();
        if (!due) return timer_.stop();
        const auto delay = std::chrono::ceil<std::chrono::milliseconds>(*due - loop_.now());
        timer_.start(std::clamp<std::chrono::milliseconds>(delay, 0ms, 1h));
    }

    QTimer timer_;
    cp::event_loop loop_{
        {.wake = [this] { QMetaObject::invokeMethod(this, &QtLoop::run, Qt::QueuedConnection); }}};
};

bool is_on_qt_thread() {
    return QThread::currentThread() == QCoreApplication::instance()->thread();
}

struct CountPrimes {
    using reply = std::string;
    int below;
};

struct Counter {
    using messages = cp::messages<CountPrimes>;

    std::string on(CountPrimes job) const {
        int count = 0;
        for (int number = 2; number < job.below; ++number) {
            int factor = 2;
            while (factor * factor <= number && number % factor != 0) ++factor;
            count += factor * factor > number ? 1 : 0;
        }
        return std::to_string(count) + " primes below " + std::to_string(job.below) +
               (is_on_qt_thread() ? ", counted on Qt's thread" : ", counted on the pool");
    }
};

struct Show {
    int below;
};

/// It may touch Qt's objects, as it runs on their thread.
struct Presenter {
    using messages = cp::messages<Show>;

    cp::task<> on(Show order, cp::context& context) const {
        const cp::result<std::string> text =
            co_await counter.ask(CountPrimes{order.below}, cp::no_timeout);
        co_await context.sleep(10ms);
        std::cout << text.value()
                  << (is_on_qt_thread() ? ", shown on Qt's thread\n" : ", shown elsewhere\n");
    }

    cp::address<CountPrimes> counter;
};

}  // namespace

int main(int argc, char** argv) {
    const QCoreApplication application(argc, argv);
    cp::runtime pool;
    const auto counter =
        pool.start<cp::supervisor<cp::child<"counter", Counter>>>().value().find<"counter">();

    using Front = cp::supervisor<cp::child<"presenter", Presenter>>;
    QtLoop loop;
    loop->request_start<Front>(cp::args<"presenter">(counter))
        .then([](cp::result<cp::handle<Front>> front) {
            for (const int below : {100, 100'000})
                front.value().find<"presenter">().send(Show{below});
            // A wait with no timeout is housekeeping, so the drain follows the last answer.
            front->find<"presenter">().ask(Show{10}).then([tree = *front](const cp::result<void>&) {
                tree.request_drain(5s).then([](const cp::result<void>& drained) {
                    QCoreApplication::exit(drained ? 0 : 1);
                });
            });
        });
    return QCoreApplication::exec();
}
