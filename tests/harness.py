"""Starts the real binary, and sets up shaders through any wire."""

import contextlib
import os
import re
import struct
import subprocess
import threading
import time
from collections.abc import Callable, Iterator
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
PATIENCE = 30
NUMBERS = struct.pack("<4I", 2, 3, 4, 5)
SQUARES = struct.pack("<4I", 4, 9, 16, 25)


def until(condition: Callable[[], object]) -> None:
    deadline = time.monotonic() + PATIENCE
    while not condition():
        assert time.monotonic() < deadline, "timed out"
        time.sleep(0.005)


def sh(script: str, cwd: Path, shell: str = "bash") -> str:
    done = subprocess.run(
        [shell, "-ec", script], cwd=cwd, capture_output=True, text=True, timeout=PATIENCE, check=False
    )
    assert done.returncode == 0, done.stderr
    return done.stdout


@contextlib.contextmanager
def x_server(*screens: str) -> Iterator[str]:
    """Gives its `DISPLAY`. A screen is WIDTHxHEIGHTxDEPTH."""
    command = ["Xvfb", "-displayfd", "1", "-noreset", "-nolisten", "tcp"]
    command += [word for number, screen in enumerate(screens) for word in ("-screen", str(number), screen)]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        try:
            yield f":{int(server.stdout.readline())}"
        finally:
            server.terminate()


def is_mounted(directory: Path) -> bool:
    return f" {directory} " in Path("/proc/self/mounts").read_text()


class Gpufs:
    """The binary, with a default socket of its own. It ends what it starts."""

    def __init__(self, binary: Path, folder: Path):
        self.binary, self.folder = binary, folder
        self.socket = folder / "gpufs.sock"
        self.env = {**os.environ, "XDG_RUNTIME_DIR": str(folder), "GPUFS": ""}
        self.processes: list[subprocess.Popen] = []
        self.mounts: list[Path] = []

    def __call__(self, *args: object, stdin: bytes = b"") -> bytes:
        done = self._run(args, stdin)
        assert done.returncode == 0, done.stderr
        return done.stdout

    def refusal(self, *args: object) -> str:
        done = self._run(args, b"")
        assert done.returncode == 1, done.stderr
        return done.stderr.decode()

    def _run(self, args: tuple, stdin: bytes) -> subprocess.CompletedProcess:
        command = [self.binary, *map(str, args)]
        return subprocess.run(command, input=stdin, env=self.env, capture_output=True, timeout=PATIENCE, check=False)

    def spawn(self, *command: object, **options) -> subprocess.Popen:
        pipe = subprocess.PIPE
        self.processes.append(
            subprocess.Popen(list(map(str, command)), env=self.env, stdout=pipe, stderr=pipe, **options)
        )
        return self.processes[-1]

    def start(self, *args: object, ready: str) -> tuple[subprocess.Popen, str]:
        """Returns once the process says `ready`, with the rest of that line."""
        process, said = self.spawn(self.binary, *args), ""
        watchdog = threading.Timer(PATIENCE, process.kill)
        watchdog.start()
        try:
            for line in process.stderr:
                said += line.decode()
                if ready in said:
                    return process, said.split(ready)[1].strip()
        finally:
            watchdog.cancel()
        raise AssertionError(said)

    def serve(self, *args: object) -> tuple[subprocess.Popen, str]:
        return self.start("serve", *args, ready="listening on")

    def mount(self, *command: object) -> tuple[subprocess.Popen, Path]:
        """`command` lacks only the directory."""
        directory = self.folder / f"mount{len(self.mounts)}"
        directory.mkdir()
        self.mounts.append(directory)
        return self.start(*command, directory, ready="mounted on")[0], directory

    def close(self) -> None:
        for process in self.processes:
            process.kill()
        for process in self.processes:
            process.communicate()
        for directory in filter(is_mounted, self.mounts):
            subprocess.run(["fusermount3", "-uz", directory], check=True)


def load(write: Callable[[str, bytes], object], spirv: bytes, data: bytes) -> None:
    """On an empty tree: buffer 0 holds `data`, and is bound for shader 1, which is compiled."""
    write("ctl", b"n b %d\nn s\nn p 1\ns 0 0 1\nb 0 0 0 0\n" % len(data))
    write("0/buffer", data)
    write("1/shader", spirv)
    write("1/ctl", b"b 0\nc\n")


def children(pid: int) -> list[int]:
    """Those of any of its threads. A process that has gone has none."""
    found = []
    with contextlib.suppress(OSError):
        for task in os.listdir(f"/proc/{pid}/task"):
            with contextlib.suppress(OSError):
                found += map(int, Path(f"/proc/{pid}/task/{task}/children").read_text().split())
    return found


def holdings(pid: int) -> tuple[int, int, int]:
    """Its threads, its descriptors, and the KiB of memory that are no file's."""
    status = Path(f"/proc/{pid}/status").read_text()
    threads, *memory = (int(re.findall(rf"{key}:\s*(\d+)", status)[0]) for key in ("Threads", "RssAnon", "RssShmem"))
    return threads, len(os.listdir(f"/proc/{pid}/fd")), sum(memory)


def compile_glsl(source: str, folder: Path) -> bytes:
    (folder / "x.comp").write_text(f"#version 450\nlayout(binding = 0) buffer B {{ uint v[]; }};\n{source}")
    subprocess.run(["glslangValidator", "--quiet", "-V", "x.comp", "-o", "x.spv"], cwd=folder, check=True)
    return (folder / "x.spv").read_bytes()
