"""Starts gpufs for the benchmarks that need servers of their own."""

import subprocess
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path


@contextmanager
def mounted(gpufs: str, *flags: str) -> Iterator[tuple[Path, int]]:
    """A fresh tree of the `cpu` device, and its server's process id."""
    with tempfile.TemporaryDirectory() as folder:
        server = subprocess.Popen([gpufs, "mount", folder, "--device", "cpu", *flags], stderr=subprocess.DEVNULL)
        try:
            while not Path(folder, "ctl").exists():
                if server.poll() is not None:
                    raise SystemExit(f"`{gpufs} mount` failed; run it by hand to see why")
                time.sleep(0.01)
            yield Path(folder), server.pid
        finally:
            server.terminate()
            server.wait()
