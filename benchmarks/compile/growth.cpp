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

template <int... Numbers>
void run(std::integer_sequence<int, Numbers...>) {
    using Everything = Wide<std::make_integer_sequence<int, MESSAGES>>;
    using Tree =
        cp::supervisor<cp::child<"wide", Everything>, cp::child<name<Numbers>, Narrow<Numbers>>...>;
    cp::runtime runtime;
    const auto tree = runtime.start<Tree>().value();
    Everything::send_all(tree.template find<"wide">());
    (tree.template find<name<Numbers>>().send(Message<0>{1}), ...);
}

int main() { run(std::make_integer_sequence<int, CHILDREN>{}); }
