"""Compiles each case of errors.cpp, and reads its first error. Usage: errors_test.py COMPILER"""
import pathlib
import re
import subprocess
import sys
import tempfile

COMPILER = sys.argv[1]
SOURCE = pathlib.Path(__file__).resolve().with_name("errors.cpp")
INCLUDE = SOURCE.parents[2] / "include"
MACROS = subprocess.run([COMPILER, "-dM", "-E", "-x", "c++", "-"], input="", text=True,
                        stdout=subprocess.PIPE, check=True).stdout


def first_error(*flags):
    done = subprocess.run([COMPILER, "-std=c++20", f"-I{INCLUDE}", "-DCOPPICE_SEPARATE_COMPILATION", *flags],
                          text=True, stderr=subprocess.PIPE)
    # GCC names what it is instantiating before it gives the error. Clang 14 spells a name letter by letter.
    lines = [line for line in done.stderr.replace("', '", "").splitlines() if "error: " in line or "In instantiation" in line]
    return " ".join(lines[:2]) if done.returncode != 0 else None


failures = 0
with tempfile.TemporaryDirectory() as scratch:
    header = pathlib.Path(scratch) / "precompiled.hpp"
    header.write_text("#include <coppice/coppice.hpp>\n")
    assert first_error("-x", "c++-header", header, "-o", f"{header}.gch") is None
    cases = re.findall(r"defined\((\w+)\) +// error: (.*)", SOURCE.read_text())
    for case, words in [("NOTHING_WRONG", None), *cases]:
        if case == "GCC_12_TEMPORARY" and "#define __GNUC__ 12\n" not in MACROS:
            words = None
        error = first_error("-fsyntax-only", "-Wfatal-errors", "-include", header, f"-D{case}", SOURCE)
        passed = error is None if words is None else all(word in (error or "") for word in words.split())
        print("ok    " if passed else "FAILED", case, error)
        failures += not passed
sys.exit(failures)
