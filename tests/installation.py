"""The project installed under a prefix, and C programs built against that."""

import os
import shlex
import subprocess
from pathlib import Path

from harness import PATIENCE, ROOT

STRICT = ["-Wall", "-Wextra", "-Werror"]


def run(*command, **options):
    done = subprocess.run(command, capture_output=True, text=True, timeout=4 * PATIENCE, check=False, **options)
    assert done.returncode == 0, done.stderr
    return done.stdout


class Installation:
    def __init__(self, prefix):
        self.prefix = prefix

    def pkg_config(self, *options, folder=None):
        path = folder or self.prefix / "lib/pkgconfig"
        return shlex.split(run("pkg-config", *options, "gpufs", env={**os.environ, "PKG_CONFIG_PATH": str(path)}))

    def build(self, source, *options, static=False):
        program, flags = self.prefix / Path(source).stem, self.pkg_config("--cflags", "--libs", *["--static"] * static)
        if static:
            flags = ["-l:libgpufs.a" if flag == "-lgpufs" else flag for flag in flags]
        run("cc", *STRICT, *options, ROOT / source, "-o", program, *flags, f"-Wl,-rpath,{self.prefix}/lib")
        return program

    def run(self, *command, server=""):
        return run(*command, cwd=self.prefix, env={**os.environ, "GPUFS": server})
