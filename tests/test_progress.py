"""What a terminal shows during a long compile."""

import os
import pty
import select
import subprocess

import pytest
from harness import PATIENCE

STEP = "tile[lane] += tile[(lane * 5 + {0}) % 64] * data[(lane + {0}) * (lane + 1)]; barrier();"


@pytest.mark.long
def test_a_long_compile_says_so(gpufs):
    (shader := gpufs.folder / "long.comp").write_text(
        "#version 450\nlayout(local_size_x = 64) in; layout(binding = 0) buffer Data { float data[]; };\n"
        "shared float tile[64]; void main() { uint lane = gl_LocalInvocationID.x;\n"
        + "\n".join(map(STEP.format, range(3000)))
        + "data[lane] = tile[lane]; }"
    )
    ours, terminal = pty.openpty()
    command = [gpufs.binary, "run", "--device", "cpu", shader, "-o", "data=out.bin:256", "-g", "1"]
    with subprocess.Popen(command, cwd=gpufs.folder, env=gpufs.env, stderr=terminal) as run:
        # A terminal may deliver a line in parts.
        shown = b""
        while b" so far" not in shown and select.select([ours], [], [], PATIENCE)[0]:
            shown += os.read(ours, 100)
        run.kill()
    os.close(ours)
    os.close(terminal)
    assert shown.startswith(b"\rgpufs: compiling shader 1, "), shown
