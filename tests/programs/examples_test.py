"""Runs the example programs as their users would. Usage: examples_test.py CLASS PROGRAM [FILE]"""
import os
import pathlib
import signal
import socket
import subprocess
import sys
import tempfile
import unittest

PROGRAM = os.path.abspath(sys.argv[2])


def run(*arguments, **options):
    return subprocess.run([PROGRAM, *map(str, arguments)], capture_output=True, text=True, **options)


class quick_start(unittest.TestCase):
    def test_prints_42_and_reports_the_crash(self):
        done = run(check=True)
        self.assertEqual(done.stdout, "42\n")
        self.assertEqual(done.stderr, "coppice: counter (Counter) crashed in Add: negative amount\n")


class worker_pool(unittest.TestCase):
    def test_counts_on_real_threads(self):
        self.assertEqual(run(check=True).stdout, "9592 primes below 100000\n")


class seed_sweep(unittest.TestCase):
    def test_finds_the_bug_and_a_new_process_replays_its_trace(self):
        found = run(check=True).stdout
        self.assertIn("overdraws the account\n0 ns: account starts\n", found)
        seed = int(found.split()[1])
        self.assertEqual(run(seed, check=True).stdout, found)
        self.assertGreater(seed, 1)
        self.assertIn("passes", run(seed - 1, check=True).stdout)


class poll_loop(unittest.TestCase):
    def test_timers_fire_and_crashes_are_survived_with_no_other_thread(self):
        pipes = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)
        with subprocess.Popen([PROGRAM], text=True, **pipes) as program:
            program.stdin.write("40\noops\n")
            program.stdin.flush()
            self.assertEqual(program.stdout.readline(), "so far 40\n")
            self.assertEqual(len(os.listdir(f"/proc/{program.pid}/task")), 1)
            output, errors = program.communicate("2")
        self.assertTrue(output.endswith("total 42\n"))
        self.assertIn("not a number: oops", errors)
        self.assertEqual(program.returncode, 0)

    def test_input_far_past_the_mailbox_is_all_summed(self):
        done = run(input="x\n" + "1\r\n" * 5000, check=True)
        self.assertTrue(done.stdout.endswith("total 5000\n"))


class kv_service(unittest.TestCase):
    def setUp(self):
        self.volume = pathlib.Path(self.enterContext(tempfile.TemporaryDirectory())) / "volume"
        self.start()

    def start(self):
        self.service = self.enterContext(subprocess.Popen(
            [PROGRAM, self.volume / "data"], text=True, stdout=subprocess.PIPE, stderr=subprocess.PIPE))
        self.addCleanup(self.service.kill)
        self.port = int(self.service.stdout.readline().split(":")[1])

    def connect(self):
        client = self.enterContext(socket.create_connection(("127.0.0.1", self.port), timeout=30))
        return self.enterContext(client.makefile("rw", newline="\n"))

    def ask(self, client, request):
        print(request, file=client, flush=True)
        return client.readline()

    def stop(self):
        self.service.send_signal(signal.SIGTERM)
        self.assertEqual(self.service.stdout.readline(), "draining\n")

    def expect_drained(self):
        output, errors = self.service.communicate()
        self.assertEqual((output, self.service.returncode), ("drained\n", 0), errors)
        return errors

    def test_a_bad_request_ends_only_its_own_session(self):
        self.volume.mkdir()
        good, bad = self.connect(), self.connect()
        self.assertEqual(self.ask(good, "SET colour deep green\r"), "OK\n")
        self.assertEqual(self.ask(bad, "FROB"), "")
        self.assertEqual(self.ask(good, "GET colour"), "VALUE deep green\n")
        self.assertEqual(self.ask(self.connect(), "GET size"), "NONE\n")
        self.stop()
        self.assertIn("bad request: FROB", self.expect_drained())
        self.assertEqual(good.readline(), "")

    def test_the_store_reconnects_and_a_drain_finishes_the_request_that_waited_for_it(self):
        self.assertIn("store (kv::Store) failed to start", self.service.stderr.readline())
        client, witness = self.connect(), self.connect()
        print("SET a 1", file=client, flush=True)
        self.assertEqual(self.ask(witness, "FROB"), "")  # Accepted later, so the first one has been.
        self.stop()
        self.volume.mkdir()
        self.assertEqual(client.readline(), "OK\n")
        self.expect_drained()
        self.start()
        self.assertEqual(self.ask(self.connect(), "GET a"), "VALUE 1\n")


class otp_replay(unittest.TestCase):
    SCENARIO = "scenario defaults 1\nboot => ok | +a +b | a b root\nstop => ok | -b -a |\n"

    def replay(self, text):
        with tempfile.NamedTemporaryFile() as file:
            file.write(text.encode())
            file.flush()
            return run(file.name)

    def test_the_whole_recording_passes(self):
        recording = pathlib.Path(__file__).parent.parent / "otp" / "scenarios.txt"
        self.assertEqual(run(recording, check=True).stdout, "600 passed, 0 failed\n")

    def test_a_file_saved_on_windows_is_the_same_file(self):
        done = self.replay("\ufeff" + self.SCENARIO.replace("\n", " \r\n").rstrip())
        self.assertEqual((done.stdout, done.returncode), ("1 passed, 0 failed\n", 0))

    def test_a_difference_is_shown_at_its_first_line(self):
        done = self.replay(self.SCENARIO + "\n" + self.SCENARIO.replace("+a +b", "+b +a"))
        self.assertEqual(done.returncode, 1)
        self.assertEqual(done.stdout.splitlines(), [
            "scenario defaults 1, line 6, seed 1",
            "  OTP:     boot => ok | +b +a | a b root",
            "  coppice: boot => ok | +a +b | a b root",
            "1 passed, 1 failed"])

    def test_a_malformed_file_is_refused_with_its_cause(self):
        for text, cause in [
                ("", "no scenario"),
                ("scenario oak 1\n", "line 1: expected scenario TREE"),
                ("scenario defaults 1\n", "must boot once"),
                (self.SCENARIO[:-3], "line 3: expected STEP => RESULT"),
                (self.SCENARIO + "wait soon\n", "line 4: not a step"),
                (self.SCENARIO + "\nwait 1\n", "line 5: a step outside")]:
            done = self.replay(text)
            self.assertEqual(done.returncode, 2)
            self.assertIn(cause, done.stderr)


unittest.main(argv=sys.argv[:2])
