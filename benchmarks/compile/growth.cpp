// An actor with MESSAGES types of message, and a supervisor of CHILDREN types of actor, for timing
// the compiler as either grows. Every message is sent, and every child is found by its path.
#include <coppice/coppice.hpp>

#include <utility>

namespace cp = coppice;

template <int Number>
struct Message {
    int value;
};

template <class Numbers>
struct Wide;

template <int... Numbers>
struct Wide<std::integer_sequence<int, Numbers...>> {
    using messages = cp::messages<Message<Numbers>...>;

    template <int Number>
    void on(Message<Number> message) {
        sum += message.value * Number;
    }

    static void send_all(const typename messages::address& to) {
        (to.send(Message<Numbers>{1}), ...);
    }

    int sum = 0;
};

template <int Number>
struct Narrow {
    using messages = cp::messages<Message<0>>;
    void on(Message<0> message) { sum += message.value * Number; }
    int sum = 0;
};

template <int Number>
constexpr char name[]{'a' + Number / 26, 'a' + Number % 26, '\0'};

using Everything = Wide<std::make_integer_sequence<int, MESSAGES>>;
using Children = std::make_integer_sequence<int, CHILDREN>;

template <int... Numbers>
auto declare(std::integer_sequence<int, Numbers...>)
    -> cp::supervisor<cp::child<"wide", Everything>, cp::child<name<Numbers>, Narrow<Numbers>>...>;

struct Tree : decltype(declare(Children{})){};

/// Not inlined: optimising one huge function would swamp what is being measured.
template <int Number>
[[gnu::noinline]] void greet(const cp::handle<Tree>& tree) {
    tree.find<name<Number>>().send(Message<0>{1});
}

template <int... Numbers>
void run(std::integer_sequence<int, Numbers...>) {
    cp::runtime runtime;
    const auto tree = runtime.start<Tree>().value();
    Everything::send_all(tree.find<"wide">());
    (greet<Numbers>(tree), ...);
}

int main() { run(Children{}); }
