"""What the tests of `gpufs stream` share."""

import subprocess

import numpy as np
from harness import PATIENCE, ROOT

NEGATIVE = ROOT / "examples/video/negative.comp"
RANDOM = np.random.default_rng(4)


def ffmpeg(*flags, stdin=b""):
    command = ["ffmpeg", "-v", "error", *map(str, flags)]
    done = subprocess.run(command, input=stdin, capture_output=True, timeout=PATIENCE, check=False)
    assert done.returncode == 0 and not done.stderr, done.stderr
    return done.stdout


def stream(gpufs, *flags, stdin=b"", status=0):
    """Its output and its messages."""
    command = [gpufs.binary, "stream", *map(str, flags)]
    done = subprocess.run(command, input=stdin, env=gpufs.env, capture_output=True, timeout=PATIENCE, check=False)
    assert done.returncode == status, done.stderr
    return done.stdout, done.stderr.decode()


def start(gpufs, *flags):
    """A stage whose three pipes have no buffers of Python's."""
    command, pipe = [gpufs.binary, "stream", *map(str, flags)], subprocess.PIPE
    gpufs.processes.append(subprocess.Popen(command, env=gpufs.env, stdin=pipe, stdout=pipe, stderr=pipe, bufsize=0))
    return gpufs.processes[-1]


def finish(stage, stdin=b"", status=0):
    output, said = stage.communicate(stdin, PATIENCE)
    assert stage.returncode == status, said
    return output, said.decode()


def take(stage, count):
    data = b""
    while len(data) < count:
        data += (piece := stage.stdout.read(count - len(data)))
        assert piece, stage.stderr.read()
    return data


def negative(data):
    return (~np.frombuffer(data, "u1")).tobytes()
