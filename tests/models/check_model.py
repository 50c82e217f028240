"""Checks a model exhaustively with spin, and then that each of its planted faults is found.

Usage: check_model.py MODEL.pml. The models assume sequential consistency, but for
the store buffers that they spell out.
"""
import pathlib
import re
import shutil
import subprocess
import sys
import tempfile

MODEL = pathlib.Path(sys.argv[1])


def count_errors(*defines):
    with tempfile.TemporaryDirectory() as scratch:
        shutil.copy(MODEL, scratch)
        for command in (["spin", *defines, "-a", MODEL.name],
                        ["cc", "-O1", "-DSAFETY", "-w", "-o", "pan", "pan.c"],
                        ["./pan", "-n", "-E", "-m100000"]):
            report = subprocess.run(command, cwd=scratch, check=True, stdout=subprocess.PIPE, text=True).stdout
    errors = int(re.search(r"errors: (\d+)", report)[1])
    if errors == 0 and ("too small" in report or "not completed" in report):
        sys.exit(f"the search was not exhaustive:\n{report}")
    print(*defines, re.search(r"(\S+) states, stored", report)[1], "states,", errors, "errors")
    return errors


for variant in ["USUAL", *re.findall(r"\* variant (\w+):", MODEL.read_text())]:
    if count_errors(f"-D{variant}") > 0:
        sys.exit("the protocol is wrong")
for fault, variant in re.findall(r"\* fault (\w+)(?: in (\w+))?:", MODEL.read_text()):
    if count_errors(f"-D{fault}", f"-D{variant or 'USUAL'}") == 0:
        sys.exit(f"the check does not find {fault}")
