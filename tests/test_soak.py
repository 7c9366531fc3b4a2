"""Many clients make mixed requests, and some are killed. `GPUFS_TEST_SOAK` is for how many seconds."""

import os
import random
import re
import signal
import subprocess
import time

import pytest
from harness import children, holdings, until
from nine import Nine

pytestmark = pytest.mark.long

CLIENTS, USERS = 200, 4
SECONDS = float(os.environ.get("GPUFS_TEST_SOAK", "6"))
# What the allocator and the C library keep of the threads' arenas and stacks.
SLACK_KIB = 24 << 10


def test_every_result_is_right_and_everything_comes_back(gpufs, c):
    program, tokens = c.build("tests/c/soak.c", "-O2"), [f"token-of-user-{user}-0123" for user in range(USERS)]
    (gpufs.folder / "tokens").write_text("".join(f"user{user} {token}\n" for user, token in enumerate(tokens)))
    gpufs.env["GPUFS_CACHE"] = str(gpufs.folder / "cache")
    listen = ["--listen=127.0.0.1:0", f"--listen={gpufs.socket}"]
    server, tcp = gpufs.serve("--device=cpu", "--log=off", "--tokens", gpufs.folder / "tokens", *listen)
    assert b"listening" in server.stderr.readline()
    owner = Nine(gpufs.socket)
    owner.read("stats")
    before, chance = holdings(server.pid), random.Random(1)
    rounds = gpufs.folder / "rounds"

    def start():
        # The machine may be so loaded that a second passes between a thread's turns.
        env = {"GPUFS": chance.choice([tcp, str(gpufs.socket)]), "GPUFS_TOKEN": chance.choice(tokens)}
        command = [program, str(chance.getrandbits(60))]
        return subprocess.Popen(command, cwd=c.prefix, env={**env, "GPUFS_TIMEOUT": "120"}, stdout=log)

    with rounds.open("ab") as log:
        clients, kills, end = [start() for _ in range(CLIENTS)], 0, time.monotonic() + SECONDS
        try:
            while time.monotonic() < end or rounds.stat().st_size < CLIENTS:
                time.sleep(0.1)
                assert [client.poll() for client in clients] == [None] * CLIENTS
                victim = clients.pop(chance.randrange(CLIENTS))
                victim.kill()
                assert victim.wait() == -signal.SIGKILL
                clients.append(start())
                kills += 1
            peak = tuple(map(sum, zip(*map(holdings, [server.pid, *children(server.pid)]), strict=True)))
        finally:
            for client in clients:
                client.kill()
            statuses = {client.wait() for client in clients}
    assert statuses == {-signal.SIGKILL}
    gauges = r'^gpufs_(?!\w+_total|limit)\w+\{user="user.*\} (\d+)$'
    until(lambda: set(re.findall(gauges, owner.read("stats").decode(), re.MULTILINE)) == {"0"})
    until(lambda: len(children(server.pid)) == 1)
    until(lambda: (now := holdings(server.pid))[:2] == before[:2] and now[2] <= before[2] + SLACK_KIB)
    print(f"{rounds.stat().st_size} rounds and {kills} kills; threads, descriptors and KiB:")
    print(f"before {before}, at the end {peak}, after {holdings(server.pid)}")
