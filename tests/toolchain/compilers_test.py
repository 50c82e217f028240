"""Runs an actor that one compiler has built in a tree that the other has."""
import pathlib
import subprocess
import tempfile

ROOT = pathlib.Path(__file__).resolve().parents[2]
FLAGS = ["-std=c++20", "-pthread", f"-I{ROOT / 'include'}", "-DCOPPICE_SEPARATE_COMPILATION", "-fPIC"]

SHARED = """#include <coppice/coppice.hpp>
template <class T> struct Put { T value; struct Again {}; };
struct Get { using reply = long; };
struct Store {
    using messages = coppice::messages<Put<long>, Put<std::string>, Put<unsigned short>::Again, Get>;
    __attribute__((visibility("default"))) void on_start(coppice::context& context);
    void on(Put<long> put) { sum += put.value; }
    void on(const Put<std::string>& put) { sum += static_cast<long>(put.value.size()); }
    void on(Put<unsigned short>::Again) { sum *= 2; }
    long on(Get) const { return sum; }
    long sum = 0;
};
"""
ACTOR = SHARED + """void Store::on_start(coppice::context& context) {
    context.self(this).send(Put<long>{18});
    context.self(this).send(Put<std::string>{"abc"});
    context.after(this, std::chrono::seconds{0}, Put<unsigned short>::Again{});
}"""
TREE = SHARED + """int main() {
    coppice::runtime runtime;
    const auto tree = runtime.start<coppice::supervisor<coppice::child<"store", Store>>>().value();
    return tree.find<"store">().ask(Get{}).get().value() == 42 ? 0 : 1;
}"""

with tempfile.TemporaryDirectory() as scratch:
    def build(compiler, text, name, *flags):
        made = f"{scratch}/{name}"
        subprocess.run([compiler, *FLAGS, "-o", made, "-x", "c++", "-", "-x", "none", *flags], input=text, text=True, check=True)
        return made

    core = build("clang++", "#include <coppice/src.hpp>", "libcore.so", "-shared")
    # In one program, even with no RTTI; and from a library that hides its symbols.
    actor = build("g++", ACTOR, "actor.o", "-c", "-fno-rtti")
    subprocess.run(build("clang++", TREE, "linked", "-fno-rtti", actor, core), check=True)
    library = build("clang++", ACTOR, "libactor.so", "-shared", "-fvisibility=hidden", core)
    subprocess.run(build("g++", TREE, "loaded", library, core), check=True)
