"""Compares amqp_shovel with RabbitMQ's own shovel, on a broker that it starts on loopback.

Usage: amqp_shovels.py PROGRAM. It needs pika, and rabbitmq-server on the PATH.
"""
import contextlib
import json
import pathlib
import statistics
import subprocess
import sys
import tempfile
import time

sys.path.append(str(pathlib.Path(__file__).resolve().parents[1] / "tests" / "amqp"))
from rabbit import Rabbit, losses_and_repeats, numbered, wait_until

COUNT, SIZE, ROUNDS = 200_000, 100, 5
FAULT_SECONDS = 60


@contextlib.contextmanager
def ours(rabbit, source, destination):
    with subprocess.Popen([sys.argv[1], "--from", rabbit.uri(), "--from-queue", source, "--to", rabbit.uri(),
                           "--to-queue", destination], stderr=subprocess.DEVNULL) as run:
        try:
            yield
        finally:
            run.terminate()


@contextlib.contextmanager
def theirs(rabbit, source, destination):
    """Its defaults are on-confirm and a prefetch of 1000, as ours are."""
    settings = {"src-uri": rabbit.uri(), "src-queue": source, "dest-uri": rabbit.uri(), "dest-queue": destination}
    command = [rabbit.tools / "rabbitmqctl", "-q", "set_parameter", "shovel", "it", json.dumps(settings)]
    with subprocess.Popen(command, env=rabbit.variables):
        yield
    rabbit.control("clear_parameter", "shovel", "it")


def speed(rabbit, shovel, source, destination):
    """The clock starts when a tenth has arrived, which leaves out the time that either takes to start."""
    def progress_at(goal):
        while (length := rabbit.length(destination)) < goal:
            time.sleep(0.02)
        return length, time.monotonic()

    with shovel(rabbit, source, destination):
        (first, began), (last, ended) = progress_at(COUNT // 10), progress_at(COUNT)
    wait_until(lambda: rabbit.length(source) == 0, "the source is empty")
    return (last - first) / (ended - began)


def losses(rabbit, shovel):
    """The destination is full for a while, and is then emptied until nothing more comes."""
    source, destination = shovel.__name__ + ".in", shovel.__name__ + ".out"
    rabbit.declare(source)
    rabbit.declare(destination, max_length=400, overflow="reject-publish")
    rabbit.fill(source, sent := numbered(1000))
    found = []
    with shovel(rabbit, source, destination):
        time.sleep(FAULT_SECONDS)
        while more := rabbit.bodies(destination):
            found += more
            time.sleep(10)
    return losses_and_repeats(sent, found + rabbit.bodies(source))


def main():
    with tempfile.TemporaryDirectory() as folder, Rabbit(folder, "rabbitmq_shovel") as rabbit:
        queues = ["a", "b"]
        for queue in queues:
            rabbit.declare(queue)
        rabbit.fill("a", numbered(COUNT, SIZE))
        speeds = {ours: [], theirs: []}
        for _ in range(ROUNDS):
            for shovel, measured in speeds.items():
                measured.append(speed(rabbit, shovel, *queues))
                queues.reverse()
        print("| Shovel | Messages a second | Spread | Lost of 1,000 | Repeated |\n|---|--:|--:|--:|--:|")
        for name, shovel in [("amqp_shovel", ours), ("RabbitMQ's", theirs)]:
            measured = speeds[shovel]
            lost, repeated = losses(rabbit, shovel)
            print(f"| {name} | {statistics.median(measured):,.0f} | {min(measured):,.0f} to {max(measured):,.0f} "
                  f"| {lost} | {repeated} |")


main()
