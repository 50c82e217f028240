"""Checks that the wire encoding and cbor2 read each other. Usage: cbor2_test.py ECHO"""
import math
import random
import struct
import subprocess
import sys

import cbor2

RANDOM = random.Random(1)


def bits(most):
    return RANDOM.getrandbits(RANDOM.randint(1, most))


def integer(width):
    return RANDOM.choice([bits(width - 1), ~bits(width - 1)])


def real():
    form = RANDOM.choice("efd")
    value, = struct.unpack(form, RANDOM.randbytes(struct.calcsize(form)))
    return math.inf if math.isnan(value) else value


def text():
    codes = (bits(20) for _ in range(bits(6)))
    return "".join(chr(code) for code in codes if not 0xd800 <= code <= 0xdfff)


def sample(depth):
    return [bits(64), integer(64), real(), bits(1) == 1, text(), RANDOM.randbytes(bits(9)),
            RANDOM.choice([None, integer(32)]), RANDOM.choice([[0, integer(64)], [1, text()]]),
            {bits(32): text() for _ in range(bits(3))},
            [sample(depth - 1) for _ in range(RANDOM.randint(0, depth))]]


def changed(fields):
    count, offset, ratio, flag, words, data, maybe, either, names, parts = fields
    return [count // 3, ~offset, -ratio, not flag, words + str(len(words.encode())),
            data + bytes([len(data) % 256]), 7 if maybe is None else None, [1, str(either[1])],
            {key: names[key] + str(key) for key in sorted(names)}, [*map(changed, parts)]]


samples = [sample(3) for _ in range(500)]
# The canonical form has the shortest floats, and the other has only doubles.
for canonical in (False, True):
    output = subprocess.run(sys.argv[1], input=cbor2.dumps(samples, canonical=canonical),
                            stdout=subprocess.PIPE, check=True).stdout
    for sent, got in zip(samples, cbor2.loads(output), strict=True):
        # Unlike ==, this tells True from 1, and 0.0 from -0.0.
        assert repr(got) == repr(changed(sent)), f"{sent} came back as {got}"
