#!/usr/bin/env python3
"""Times llama.cpp's llama-bench on a GPU's own driver, and on gpufs over each kind of link.

docs/remote.md has the method. It needs a C compiler, for the relay.
Give the native run the extensions that gpufs has, by GGML_VK_DISABLE_* variables.
"""

import argparse
import json
import os
import re
import secrets
import socket
import statistics
import subprocess
import tempfile
import threading
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from pathlib import Path

HERE = Path(__file__).resolve().parent
MBIT_S, ROUND_TRIP_US = 1000, 2000


@dataclass
class Way:
    """One way to the GPU, and the tokens a second that each round gave."""

    name: str
    prefix: list[str]
    env: dict[str, str] = field(default_factory=dict)
    prompt: list[float] = field(default_factory=list)
    new: list[float] = field(default_factory=list)

    def run(self, *command: object) -> subprocess.CompletedProcess[str]:
        words, env = [*self.prefix, *map(str, command)], os.environ | self.env | {"GPUFS_STATS": "1"}
        done = subprocess.run(words, env=env, capture_output=True, text=True, check=False)
        if done.returncode:
            raise SystemExit(f"{self.name}: {done.stderr[-2000:]}")
        return done


@contextmanager
def started(*command: object) -> Iterator[subprocess.Popen[str]]:
    pipe = subprocess.PIPE
    with subprocess.Popen(list(map(str, command)), stdout=pipe, stderr=subprocess.STDOUT, text=True) as process:
        try:
            yield process
        finally:
            process.terminate()


def first_port(process: subprocess.Popen[str], pattern: str) -> int:
    said = ""
    for line in process.stdout or ():
        said += line
        if found := re.search(pattern, line):
            return int(found[1])
    raise SystemExit(said)


def copy_time(path: Path, listener: socket.socket, port: int) -> float:
    """The seconds that the file takes to get from `port` to the listener."""

    def send() -> None:
        with socket.create_connection(("127.0.0.1", port)) as link, path.open("rb") as file:
            link.sendfile(file)

    start, room = time.monotonic(), bytearray(1 << 20)
    threading.Thread(target=send).start()
    with listener.accept()[0] as link:
        while link.recv_into(room):
            pass
    return time.monotonic() - start


def round_trips(done: subprocess.CompletedProcess[str]) -> int:
    return int(re.findall(r"(\d+) round trips", done.stderr)[-1])


def compare(ways: list[Way], bench: list[object], options: argparse.Namespace) -> None:
    for _ in range(options.rounds):
        for way in ways:
            rows = json.loads(way.run(*bench, "-p", options.prompt, "-n", options.new, "-r", options.repeats).stdout)
            way.prompt += rows[0]["samples_ts"]
            way.new += rows[1]["samples_ts"]
    medians = [(statistics.median(way.prompt), statistics.median(way.new)) for way in ways]
    print(f"{'tokens a second':28}{'prompt':>9}{'ratio':>7}{'new':>9}{'ratio':>7}{'ms a new token':>16}")
    for way, (prompt, new) in zip(ways, medians, strict=True):
        ratios = prompt / medians[0][0], new / medians[0][1]
        print(f"{way.name:28}{prompt:9.0f}{ratios[0]:7.2f}{new:9.1f}{ratios[1]:7.2f}{1e3 / new:16.2f}", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", type=Path)
    parser.add_argument("--gpufs", default="target/release/gpufs")
    parser.add_argument("--llama-bench", default="llama-bench")
    for name, usual in ("rounds", 3), ("repeats", 5), ("prompt", 512), ("new", 128):
        parser.add_argument(f"--{name}", type=int, default=usual)
    options = parser.parse_args()
    bench = [options.llama_bench, "-m", options.model, "-dev", "Vulkan0", "-ngl", 99, "-o", "json"]

    with ExitStack() as stack:
        folder, token = Path(stack.enter_context(tempfile.TemporaryDirectory())), secrets.token_hex(16)
        subprocess.run(["cc", "-O2", HERE / "relay.c", "-o", folder / "relay", "-lpthread"], check=True)
        (folder / "tokens").write_text(f"{os.getuid()} {token}\n")
        (folder / "tokens").chmod(0o600)
        listen = "--listen", folder / "socket", "--listen", "127.0.0.1:0", "--tokens", folder / "tokens"
        server = stack.enter_context(started(options.gpufs, "serve", "--device", "vulkan", *listen))
        port = first_port(server, r"listening on tcp\S*!(\d+)")

        def slowed(port: int) -> int:
            return first_port(stack.enter_context(started(folder / "relay", port, MBIT_S, ROUND_TRIP_US)), r"(\d+)")

        def through(name: str, address: object, token: str = "") -> Way:
            return Way(name, [options.gpufs, "exec", "--connect", str(address), "--"], {"GPUFS_TOKEN": token})

        slow = through(f"{MBIT_S} Mbit/s, {ROUND_TRIP_US / 1000:g} ms", f"127.0.0.1:{slowed(port)}", token)
        ways = [Way("the GPU's own driver", [], {"GGML_VK_VISIBLE_DEVICES": "0"})]
        ways += [through("a unix socket", folder / "socket"), through("encrypted TCP", f"127.0.0.1:{port}", token)]
        compare([*ways, slow], bench, options)

        one_token, start = [*bench, "-p", 0, "-r", 1, "--no-warmup", "-n"], time.monotonic()
        first = slow.run(*one_token, 1)
        load = time.monotonic() - start
        listener = stack.enter_context(socket.create_server(("127.0.0.1", 0)))
        copy = copy_time(options.model, listener, slowed(listener.getsockname()[1]))
        print(f"over the slow link, a whole run of one token: {load:.2f} s, and {round_trips(first)} round trips")
        print(f"copying the model's file that way: {copy:.2f} s; the ratio is {load / copy:.2f}")
        more = round_trips(slow.run(*one_token, 1 + options.new)) - round_trips(first)
        print(f"round trips for each further token: {more / options.new:.2f}")


if __name__ == "__main__":
    main()
