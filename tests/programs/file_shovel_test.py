"""Runs file_shovel as its users would. Usage: file_shovel_test.py PROGRAM"""
import os
import pathlib
import pty
import random
import resource
import signal
import subprocess
import sys
import tempfile
import time
import unittest

PROGRAM = os.path.abspath(sys.argv[1])
MODES = ["on-confirm", "on-publish", "no-ack"]
LIMIT = 1 << 20


def lines(first, last):
    return b"".join(b"line %d %s\n" % (n, b"x" * (n % 50)) for n in range(first, last + 1))


class file_shovel(unittest.TestCase):
    def setUp(self):
        self.folder = pathlib.Path(self.enterContext(tempfile.TemporaryDirectory()))
        self.source, self.destination = self.folder / "in", self.folder / "out"
        self.checkpoint = self.folder / "out.checkpoint"
        self.command = [PROGRAM, self.source, self.destination]

    def begin(self, content):
        self.destination.unlink(missing_ok=True)
        self.checkpoint.unlink(missing_ok=True)
        self.source.write_bytes(content)

    def move(self, *options):
        done = subprocess.run(self.command + list(options), capture_output=True)
        self.assertEqual((done.returncode, done.stdout, done.stderr), (0, b"", b""))
        return self.destination.read_bytes()

    def refused(self, cause, *options, status=1, **how):
        done = subprocess.run(self.command + list(options), capture_output=True, text=True, **how)
        self.assertEqual(done.returncode, status, done.stderr)
        self.assertIn(cause, done.stderr)

    def kill_once_it_has(self, size, *options):
        with subprocess.Popen(self.command + list(options)) as run:
            while run.poll() is None and not (self.destination.exists() and self.destination.stat().st_size >= size):
                time.sleep(0.0005)
            run.kill()

    def test_bytes_stay_as_they_are_in_every_mode(self):
        odd = b"\xef\xbb\xbfa\r\n\n\xff\xfe\0b\rc\n" + lines(1, 5000) + b"no newline"
        for mode in MODES:
            for content in [b"", b"\n", odd]:
                self.begin(content)
                self.assertEqual(self.move("--ack", mode), content)
                self.assertEqual(self.move("--ack", mode), content)
                self.assertEqual(self.source.read_bytes(), content)

    def test_it_appends_and_follows_a_source_that_has_grown(self):
        self.begin(b"one\ntw")
        self.destination.write_bytes(b"before\n")
        self.move()
        self.source.write_bytes(b"one\ntwo\nthree\n")
        self.assertEqual(self.move(), b"before\none\ntwo\nthree\n")

    def test_delete_after_moves_that_many_more(self):
        for mode in MODES:
            self.begin(lines(1, 3000))
            self.assertEqual(self.move("--ack", mode, "--delete-after", "0"), b"")
            self.assertEqual(self.move("--ack", mode, "--delete-after", "1001"), lines(1, 1001))
            self.assertEqual(self.move("--ack", mode, "--delete-after=1001"), lines(1, 2002))
            self.assertEqual(self.move("--ack", mode, "--delete-after", "9999"), lines(1, 3000))

    def test_an_interrupted_delete_after_is_finished_and_not_overshot(self):
        self.begin(lines(1, 3000))
        self.kill_once_it_has(500, "--delete-after", "2000", "--rate", "100")
        self.assertEqual(self.move("--delete-after", "2000"), lines(1, 2000))

    def test_kill_9_at_any_moment_loses_tears_and_repeats_nothing(self):
        content, chance = lines(1, 20000), random.Random(1)
        for mode in MODES:
            self.begin(content)
            for size in [0] + sorted(chance.randrange(len(content)) for _ in range(8)):
                self.kill_once_it_has(size, "--ack", mode)
            self.assertEqual(self.move("--ack", mode), content)

    def test_a_line_torn_after_a_checkpoint_of_version_1_is_mended(self):
        self.begin(b"one\ntwo\nthree\n")
        self.destination.write_bytes(b"old\none\ntwo\nth")
        self.checkpoint.write_text("file_shovel 1 %020d %020d %020d %020d\n" % (4, 4, 0, 0))
        self.assertEqual(self.move(), b"old\none\ntwo\nthree\n")

    def test_the_rate_is_never_exceeded(self):
        self.begin(lines(1, 21))
        began = time.monotonic()
        self.assertEqual(self.move("--rate", "100"), lines(1, 21))
        self.assertGreaterEqual(time.monotonic() - began, 0.2)

    def test_a_line_past_the_limit_is_refused_after_those_before_it(self):
        fits = b"a\n" + b"x" * (LIMIT - 1) + b"\n"
        self.begin(fits + b"y" * LIMIT)
        self.assertEqual(self.move(), fits + b"y" * LIMIT)
        for mode in MODES:
            self.begin(fits + b"y" * LIMIT + b"\nz\n")
            self.refused(f"the line at byte {len(fits)} is longer than the limit", "--ack", mode)
            self.assertEqual(self.destination.read_bytes(), fits)

    def test_a_full_disk_leaves_whole_lines_and_a_later_run_finishes(self):
        self.begin(lines(1, 20000))
        self.refused(f"cannot write to {self.destination}: File too large",
                     preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (100001, 100001)))
        self.assertTrue(self.destination.read_bytes().endswith(b"\n"))
        self.assertEqual(self.move(), lines(1, 20000))

    def test_files_that_do_not_fit_the_checkpoint_are_refused_and_left_alone(self):
        for path, content, cause in [
                (self.source, b"one\n", "shorter than the checkpoint"),
                (self.source, b"uno\ndos\ntres\n", "filled from something other than"),
                (self.destination, b"one\n", "shorter than its checkpoint"),
                (self.destination, b"one\ntwo\nmine\n", "has bytes after byte 8"),
                (self.checkpoint, b"", "is damaged")]:
            self.begin(b"one\ntwo\n")
            self.move()
            path.write_bytes(content)
            before = {each: each.read_bytes() for each in self.folder.iterdir()}
            self.refused(cause)
            self.assertEqual({each: each.read_bytes() for each in self.folder.iterdir()}, before)

    def change_during_run(self, change, cause):
        self.begin(lines(1, 6000))
        with subprocess.Popen(self.command + ["--rate", "4000"], stderr=subprocess.PIPE, text=True) as run:
            while not (self.destination.exists() and self.destination.stat().st_size > 1000):
                time.sleep(0.001)
            run.send_signal(signal.SIGSTOP)
            os.waitpid(run.pid, os.WUNTRACED)
            change()
            run.send_signal(signal.SIGCONT)
            self.assertRegex(run.communicate()[1], cause)
        self.assertEqual(run.returncode, 1)

    def test_a_destination_that_changes_during_the_run_is_an_error_and_is_not_damaged(self):
        def append():
            with self.destination.open("ab") as other:
                other.write(b"precious\n")
        self.change_during_run(append, "out was (appended to|changed) by another program")
        self.assertIn(b"\nprecious\n", self.destination.read_bytes())
        self.change_during_run(lambda: self.destination.write_bytes(b""), "out was (cut short|changed) by")
        self.assertNotIn(b"\0", self.destination.read_bytes())
        self.change_during_run(self.destination.unlink, "out was deleted")
        self.change_during_run(lambda: self.destination.rename(self.folder / "out.1"), "renamed")

    def test_a_source_that_is_rewritten_during_the_run_is_an_error_and_is_not_spliced(self):
        for content in b"", lines(500000, 506000):
            self.change_during_run(lambda: self.source.write_bytes(content), "in was rewritten or cut short")
            moved = self.destination.read_bytes()
            self.assertEqual(moved, lines(1, moved.count(b"\n")))

    def test_paths_that_cannot_work_are_refused(self):
        self.refused(f"cannot open {self.source}: No such file")
        self.source.mkdir()
        self.refused("is not a regular file")
        self.assertFalse(self.destination.exists())
        self.source.rmdir()
        self.source.write_bytes(b"one\n")
        self.destination.symlink_to(self.source)
        self.refused("is the source itself")
        self.assertEqual(self.source.read_bytes(), b"one\n")

    def test_a_second_run_on_the_same_destination_is_refused(self):
        self.begin(lines(1, 1000))
        with subprocess.Popen(self.command + ["--rate", "1"]) as first:
            while not self.checkpoint.exists():
                time.sleep(0.001)
            self.refused("in use by another run")
            first.kill()

    def test_bad_options_are_named(self):
        self.begin(b"one\n")
        for options in [["--ack", "never"], ["--rate", "0"], ["--rate", "nan"], ["--delete-after", "-1"],
                        ["--delete-after", "1x"], ["--rate"], ["--frob", "1"], ["extra"]]:
            self.refused(options[0], *options, status=2)
        self.assertFalse(self.destination.exists())

    def test_a_terminal_is_shown_progress(self):
        self.begin(lines(1, 10))
        ours, theirs = pty.openpty()
        subprocess.run(self.command, stderr=theirs, check=True)
        self.assertIn(b"10 lines moved", os.read(ours, 4096))
        os.close(ours)
        os.close(theirs)


unittest.main(argv=sys.argv[:1])
