"""Runs the command as a user types it."""

import os
import shlex
import subprocess
import time
from pathlib import Path

import pytest

PATIENCE = 60
every_device = pytest.mark.parametrize("device", ["cpu", "check", "vulkan"])


def numbers_in(text):
    return [float(word) for line in text.splitlines() if not line.startswith("#") for word in line.split()]


class Command:
    """Keyword arguments are environment variables. It ends the servers that it starts, and unmounts their folders."""

    def __init__(self, binary):
        self.binary, self.servers, self.mounts = binary, [], []

    def __call__(self, words, stdin=b"", **env):
        command = [self.binary, *shlex.split(words)]
        return subprocess.run(command, input=stdin, capture_output=True, env=os.environ | env, timeout=PATIENCE)

    def ok(self, words, stdin=b"", **env):
        done = self(words, stdin, **env)
        assert done.returncode == 0, done.stderr.decode()[:2000]
        return done.stdout.decode()

    def numbers(self, words, stdin=b"", **env):
        return numbers_in(self.ok(words, stdin, **env))

    def refusal(self, words, stdin=b"", status=2, **env):
        """What it says as it ends with that status."""
        done = self(words, stdin, **env)
        assert done.returncode == status, (done.stdout[:2000], done.stderr[:2000])
        return done.stderr.decode()

    def start(self, words, is_ready, **env):
        self.servers.append(subprocess.Popen([self.binary, *shlex.split(words)], env=os.environ | env))
        deadline = time.monotonic() + PATIENCE
        while not is_ready():
            assert self.servers[-1].poll() is None and time.monotonic() < deadline, f"no start: {words}"
            time.sleep(0.02)
        return self.servers[-1]

    def serve(self, words="--device cpu", **env):
        """At the socket `./s`."""
        return self.start(f"serve --listen ./s {words}", lambda: self("ls --connect ./s").returncode == 0, **env)

    def mount(self, words="--device cpu", **env):
        folder = Path(f"gpu{len(self.mounts)}").absolute()
        folder.mkdir()
        self.mounts.append(folder)
        self.start(f"mount {folder} {words}", (folder / "ctl").exists, **env)
        return folder

    def close(self):
        for server in reversed(self.servers):
            server.terminate()
            try:
                server.wait(5)
            except subprocess.TimeoutExpired:
                server.kill()
                server.wait()
        for folder in self.mounts:
            subprocess.run(["fusermount3", "-uz", folder], stderr=subprocess.DEVNULL, check=False)
