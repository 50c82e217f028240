// A file that only defines an actor, for timing the compiler.
#include <coppice/actor.hpp>

namespace cp = coppice;

struct Add {
    int amount;
};
struct Total {
    using reply = int;
};
struct Changed {
    int total;
};

struct Counter {
    using messages = cp::messages<Add, Total>;

    void on(Add add, cp::context& context);
    int on(Total) const;

    cp::address<Changed> listener;
    int total = 0;
};

void Counter::on(Add add, cp::context& context) {
    if (add.amount < 0) return context.fail("negative amount");
    listener.send(Changed{total += add.amount});
}

int Counter::on(Total) const { return total; }
