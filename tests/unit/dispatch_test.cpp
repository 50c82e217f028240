// Which handler a message goes to, and actors that extend others.
#include <concepts>

#include "support.hpp"

namespace test::dispatch {

/// Each handler logs its own name.
struct Logs {
    static void took(const char* name) { world::current->log(name); }
};

template <class Actor, class... Messages>
std::string handlers_of(Messages... messages) {
    simulated<cp::supervisor<cp::child<"it", Actor>>> test;
    (test.template at<"it">().send(std::move(messages)), ...);
    return test.play();
}

struct Media {};
struct Image : Media {};
struct Raw : Image {};
struct Png : Image {};
struct Text {};
template <class T>
struct Put {};

struct WithCatchAll : Logs {
    using messages = cp::messages<Png, Raw, Image, Put<int>, Text>;
    void on(Png) const { took("png"); }
    void on(Raw&, cp::context&) { took("raw"); }
    void on(const Image&, cp::reply_to<void>) { took("image"); }
    template <class T>
    void on(Put<T>) {
        took("put");
    }
    template <class Other>
    void on(const Other&, cp::context&) {
        took("other");
    }
};

TEST_CASE("a message's own handler beats a catch-all, whatever else each takes") {
    CHECK(handlers_of<WithCatchAll>(Png{}, Raw{}, Image{}, Put<int>{}, Text{}) ==
          "png raw image put other");
}

struct WithBases : Logs {
    using messages = cp::messages<Media, Image, Raw, Png>;
    void on(const Media&, cp::context&) { took("media"); }
    void on(const Image&) { took("image"); }
    void on(Png&) { took("png"); }
};

TEST_CASE("the handler of the nearest base wins") {
    CHECK(handlers_of<WithBases>(Media{}, Image{}, Raw{}, Png{}) == "media image image png");
}

struct WithNumbers : Logs {
    using messages = cp::messages<int, double, short, float, const char*, std::string>;
    void on(int, cp::context&) { took("int"); }
    void on(double) { took("double"); }
    void on(const std::string&, cp::context&) { took("string"); }
    void on(const void*) { took("pointer"); }
};

TEST_CASE("an exact match beats a promotion, that a conversion, and that a constructor") {
    CHECK(handlers_of<WithNumbers>(1, 2.5, short{3}, 4.5F, static_cast<const char*>(""),
                                   std::string()) == "int double int double pointer string");
}

struct WithReferences : Logs {
    using messages = cp::messages<Text>;
    void on(const Text&) { took("copy"); }
    void on(Text&&, cp::context&) { took("move"); }
};

TEST_CASE("an rvalue reference beats a constant one") {
    CHECK(handlers_of<WithReferences>(Text{}) == "move");
}

struct WithConstraint : Logs {
    using messages = cp::messages<Raw, Text>;
    void on(const std::derived_from<Media> auto&) { took("media"); }
    auto on(auto&&, cp::context&) { took("other"); }
};

TEST_CASE("a constrained template beats one that takes anything") {
    CHECK(handlers_of<WithConstraint>(Raw{}, Text{}) == "media other");
}

struct Sealed final : Logs {
    using messages = cp::messages<Raw, Png, int, double>;
    void on(const Media&, cp::context&) { took("media"); }
    void on(const Image&) { took("image"); }
    void on(Png, cp::reply_to<void>) { took("png"); }
    void on(int, cp::context&) { took("int"); }
    void on(double) { took("double"); }
};

struct SealedCatchAll final : Logs {
    using messages = cp::messages<Png, Text>;
    void on(Png) { took("png"); }
    void on(const auto&, cp::context&) { took("other"); }
};

TEST_CASE("a final class's handlers are compared too") {
    CHECK(handlers_of<Sealed>(Raw{}, Png{}, 1, 2.5) == "image png int double");
    CHECK(handlers_of<SealedCatchAll>(Png{}, Text{}) == "png other");
}

struct Forwards : Logs {
    using messages = cp::messages<Text>;
    template <class... Rest>
    void on(Text, Rest&&...) {
        took(sizeof...(Rest) == 1 ? "one" : "other");
    }
};

TEST_CASE("a handler that takes any further arguments gets the context") {
    CHECK(handlers_of<Forwards>(Text{}) == "one");
}

struct Beat {};
struct Again {};

struct Heart : Logs {
    using messages = cp::messages<Beat, Again>;
    void on_start(cp::context& context) {
        context.every(this, 1s, Beat{});
        context.self(this).send(Again{});
    }
    void on(Beat) { took("beat"); }
    void on(Again) { took("again"); }
};

struct Service : Heart {
    using messages = cp::messages<Text, Again, Beat>;
    using Heart::on;
    void on(Text) { took("text"); }
};

TEST_CASE("what a base class arranges for itself reaches a derived actor that lists more") {
    simulated<cp::supervisor<cp::child<"it", Service>>> test;
    test.at<"it">().send(Text{});
    test.sim.advance(2s);
    CHECK(test.story() == "again text beat beat");
}

}  // namespace test::dispatch
