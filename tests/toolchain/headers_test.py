"""Checks that headers stand alone, and that files must agree on coppice's settings.

Usage: headers_test.py COMPILER
"""
import concurrent.futures
import os
import pathlib
import subprocess
import sys
import tempfile
import unittest

INCLUDE = pathlib.Path(__file__).resolve().parents[2] / "include"
COMPILE = [sys.argv.pop(1), "-std=c++20", "-pthread", f"-I{INCLUDE}", "-Werror", "-Wall", "-Wextra",
           "-Wpedantic", "-Wshadow", "-Wconversion"]
SEPARATE = "-DCOPPICE_SEPARATE_COMPILATION"
PUBLIC = [f"#include <{each.relative_to(INCLUDE)}>\n" for each in sorted(INCLUDE.rglob("*.hpp"))
          if "detail" not in each.parts[len(INCLUDE.parts):] and each.name != "src.hpp"]


class Headers(unittest.TestCase):
    def setUp(self):
        self.scratch = pathlib.Path(self.enterContext(tempfile.TemporaryDirectory()))

    def compile(self, name, text, *flags):
        made = self.scratch / f"{name}.o"
        subprocess.run([*COMPILE, *flags, "-c", "-o", made, "-x", "c++", "-"], input=text, text=True, check=True)
        return made

    def link(self, *objects):
        """The linker's complaint, if any."""
        return subprocess.run([*COMPILE, *objects, "-o", self.scratch / "program"], text=True,
                              stderr=subprocess.PIPE).stderr

    def test_each_public_header_stands_alone(self):
        with concurrent.futures.ThreadPoolExecutor(os.cpu_count()) as pool:
            list(pool.map(lambda line: self.compile("alone", line, SEPARATE, "-fsyntax-only"), PUBLIC))

    def test_the_macros_of_qt_and_windows_do_no_harm_and_are_kept(self):
        macros = ("#include <chrono>\n#define forever for (;;)\n#define slots\n#define signals public\n#define emit\n"
                  "#define foreach for\n#define small char\n#define near\n#define far\n#define interface struct\n"
                  "#define min(a, b) a\n#define max(a, b) b\n")
        use = "static_assert(max(1, 2) == 2);\nvoid spin(coppice::address<int> to) { forever (void)to.ask(1, coppice::no_timeout); }\n"
        self.compile("after", macros + "".join(PUBLIC) + use, "-fsyntax-only")
        self.compile("before", "".join(PUBLIC) + macros + use, "-fsyntax-only")

    def test_each_runtime_brings_the_bodies_that_it_uses(self):
        for name in ["runtime", "event_loop", "simulation"]:
            program = f"#include <coppice/{name}.hpp>\nint main() {{ coppice::{name} it; }}\n"
            self.assertEqual(self.link(self.compile(name, program)), "")

    def test_all_headers_link_in_two_files(self):
        first = self.compile("first", "".join(PUBLIC) + "int main() {}\n")
        self.assertEqual(self.link(first, self.compile("second", "".join(reversed(PUBLIC)))), "")

    def test_a_file_of_actors_needs_no_other_to_link(self):
        self.assertEqual(self.link(self.compile("actor", """#include <coppice/actor.hpp>
            struct Tick {};
            struct It {
                using messages = coppice::messages<Tick, coppice::down>;
                coppice::task<> on(Tick, coppice::reply_to<void> reply, coppice::context& context);
            };
            coppice::task<> It::on(Tick, coppice::reply_to<void> reply, coppice::context& context) {
                const auto me = context.self(this);
                context.every(this, std::chrono::seconds{context.random() % 9}, Tick{}).cancel();
                context.monitor(this, me);
                context.fail(context.path());
                me.send(Tick{}, context.stop_token());
                co_await context.room(me);
                co_await context.sleep({});
                auto both = context.make_completion();
                me.ask(Tick{}).get();
                reply.send();
            }
            int main() {}""")), "")

    def test_files_with_different_settings_do_not_link(self):
        header = "#include <coppice/result.hpp>\n"
        main = self.compile("main", header + "int main() {}\n")
        self.assertEqual(self.link(main, self.compile("alike", header, "-O2")), "")
        for flag in [SEPARATE, "-fno-exceptions", "-DCOPPICE_DEBUG"]:
            complaint = self.link(main, self.compile("unlike", header, flag))
            self.assertIn("coppice_settings_must_be_the_same_in_every_file", complaint, flag)

    def test_a_shared_core_with_other_settings_does_not_link(self):
        core = self.compile("core", "#include <coppice/src.hpp>\n", SEPARATE, "-fPIC")
        library = self.scratch / "libcore.so"
        subprocess.run([*COMPILE, "-shared", core, "-o", library], check=True)
        program = "#include <coppice/runtime.hpp>\nint main() { coppice::runtime it; }\n"
        self.assertEqual(self.link(self.compile("alike", program, SEPARATE), library), "")
        complaint = self.link(self.compile("unlike", program, SEPARATE, "-fno-exceptions"), library)
        self.assertIn("coppice_separate_no_exceptions", complaint)


unittest.main()
