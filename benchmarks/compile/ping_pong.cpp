// A whole program of two actors, for timing the compiler.
#include <coppice/coppice.hpp>

namespace cp = coppice;

struct Ball {
    int left;
};

struct Player {
    using messages = cp::messages<Ball>;

    void on(Ball ball, cp::context& context) const {
        if (ball.left == 0) return context.stop();
        other.send(Ball{ball.left - 1});
    }

    cp::address<Ball> other;
};

using Match = cp::supervisor<cp::auto_shutdown::any_significant,
                             cp::child<"ping", Player, cp::transient, cp::significant>,
                             cp::child<"pong", Player>>;

int main() {
    cp::runtime runtime;
    const auto match = runtime
                           .start<Match>(cp::args<"ping">(cp::address_of<"pong">),
                                         cp::args<"pong">(cp::address_of<"ping">))
                           .value();
    match.find<"ping">().send(Ball{1000});
    return match.wait() ? 0 : 1;
}
