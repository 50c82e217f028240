"""Compiles each header alone, and all in two translation units. Usage: headers_test.py COMPILER"""
import concurrent.futures
import os
import pathlib
import subprocess
import sys
import tempfile

INCLUDE = pathlib.Path(__file__).resolve().parents[2] / "include"
COMPILE = [sys.argv[1], "-std=c++20", f"-I{INCLUDE}", "-Werror", "-Wall", "-Wextra", "-Wpedantic",
           "-Wshadow", "-Wconversion"]
LINES = [f"#include <{each.relative_to(INCLUDE)}>\n" for each in sorted(INCLUDE.rglob("*.hpp"))]


def compile_alone(line):
    subprocess.run([*COMPILE, "-fsyntax-only", "-x", "c++", "-"], input=line, text=True, check=True)


with concurrent.futures.ThreadPoolExecutor(os.cpu_count()) as pool:
    list(pool.map(compile_alone, LINES))

with tempfile.TemporaryDirectory() as scratch:
    first, second = pathlib.Path(scratch, "first.cpp"), pathlib.Path(scratch, "second.cpp")
    first.write_text("".join(LINES) + "int main() {}\n")
    second.write_text("".join(reversed(LINES)))
    subprocess.run([*COMPILE, "-pthread", first, second, "-o", f"{scratch}/both"], check=True)
