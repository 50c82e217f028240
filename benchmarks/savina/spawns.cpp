// The Savina workloads that make an actor for each piece of work. All are supervised.
#include <vector>

#include "../harness.hpp"
#include "../workloads.hpp"

namespace bench::spawns {

using namespace savina;

// Fork-join create.

struct Errand {
    using messages = cp::messages<>;

    void on_start(cp::context& context) const {
        referee->send(Done{1});
        context.stop();
    }

    const cp::address<Done>* referee;
};

using Errands = cp::dynamic_supervisor<cp::child<"errand", Errand, cp::temporary>>;

struct Forker {
    using messages = cp::messages<Go>;

    void on(Go) const {
        for (long made = 0; made < forks_created; ++made) errands.start_child(&referee);
    }

    cp::handle<Errands> errands;
    cp::address<Done> referee;
};

// Fibonacci.

struct Term;
using Terms = cp::dynamic_supervisor<cp::child<"term", Term, cp::temporary>>;

struct Term {
    using messages = cp::messages<Done>;

    void on_start(cp::context& context);

    void on(Done part, cp::context& context) {
        sum += part.result;
        if (--missing > 0) return;
        parent.send(Done{sum});
        context.stop();
    }

    const cp::handle<Terms>* terms;
    int of;
    cp::address<Done> parent;
    int missing = 2;
    long sum = 0;
};

void Term::on_start(cp::context& context) {
    if (of <= 2) {
        parent.send(Done{1});
        return context.stop();
    }
    terms->start_child(terms, of - 1, cp::address<Done>(context.self(this)));
    terms->start_child(terms, of - 2, cp::address<Done>(context.self(this)));
}

struct Root {
    using messages = cp::messages<Go>;
    void on(Go) const { terms.start_child(&terms, fib_of, referee); }

    cp::handle<Terms> terms;
    cp::address<Done> referee;
};

double fork_create(std::size_t threads) {
    race<cp::child<"errands", Errands>, cp::child<"forker", Forker>> it(
        threads, forks_created, cp::args<"forker">(cp::address_of<"errands">, referee));
    return it.run(std::vector{it.tree.find<"forker">()}, forks_created, forks_created);
}

double fib(std::size_t threads) {
    race<cp::child<"terms", Terms>, cp::child<"root", Root>> it(
        threads, 1, cp::args<"root">(cp::address_of<"terms">, referee));
    return it.run(std::vector{it.tree.find<"root">()}, fib_actors(fib_of), fibonacci(fib_of));
}

}  // namespace bench::spawns
