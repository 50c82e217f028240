// Measures how a tree of your own rides out a restart storm.
#include <coppice/coppice.hpp>
#include <coppice/inspect/storm.hpp>

#include <iostream>

namespace cp = coppice;

struct Parser {
    using messages = cp::messages<>;
    std::vector<char> buffer = std::vector<char>(4096);
};

using App = cp::supervisor<cp::intensity<50'000, cp::seconds<60>>,
                           cp::child<"parsers", Parser, cp::replicas<1000>>>;

int main() {
    const auto start = [](cp::basic_runtime& runtime) { return runtime.start<App>().value(); };
    std::cout << to_text(cp::measure_storm({.path = "parsers", .rounds = 100}, start));
}
