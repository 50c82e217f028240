// What the default observer writes.
#include <cstdio>

#include "support.hpp"

namespace test::log_observer {

struct fixture : world {
    std::string written() const {
        std::string text(static_cast<std::size_t>(std::ftell(file.get())), '\0');
        std::rewind(file.get());
        CHECK(std::fread(text.data(), 1, text.size(), file.get()) == text.size());
        std::rewind(file.get());
        return text;
    }

    std::shared_ptr<std::FILE> file{std::tmpfile(), [](std::FILE* done) { std::fclose(done); }};
    cp::simulation sim{{.observer = std::make_shared<cp::log_observer>(file.get())}};
};

TEST_CASE_FIXTURE(fixture,
                  "faults are written with path, actor, message and reason, one to a line") {
    const auto tree =
        sim.start<cp::supervisor<cp::intensity<0, cp::seconds<1>>, kid<"a">>>().value();
    tree.find<"a">().send(Do{[](Puppet&, cp::context& context) { context.fail("two\nlines"); }});
    tree.find<"a">().send(Note{});
    sim.run();
    CHECK(written() ==
          "coppice: a (test::Puppet) crashed in test::Do: two\\x0alines\n"
          "coppice: (root) (supervisor) gave up: more than 0 restarts in 1000 ms, the last for a: "
          "two\\x0alines\n"
          "coppice: a (test::Puppet) left 1 undelivered test::Note: gave_up\n");
}

TEST_CASE_FIXTURE(fixture,
                  "a storm's repeats are folded into a count, which follows within a second") {
    const auto tree = sim.start<cp::supervisor<generous, kid<"w", cp::replicas<100>>>>().value();
    for (const puppet& worker : tree.find<"w">()) {
        worker.send(Crash{});
        sim.run();
    }
    const std::string first = written();
    CHECK(std::count(first.begin(), first.end(), '\n') == 5);
    sim.advance(1s);
    CHECK(written() ==
          "coppice: and 95 more crashed (test::Puppet, test::Crash), the last at w[99]: boom\n");

    tree.find<"w">()[0].send(Crash{});
    sim.run();
    CHECK(written() == "coppice: w[0] (test::Puppet) crashed in test::Crash: boom\n");
}

}  // namespace test::log_observer
