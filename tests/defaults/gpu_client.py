"""Runs shaders on a server's device, by `r` and by packets."""

import os
import struct
import subprocess
from pathlib import Path

import numpy as np
from nine import Nine


def glsl(text, *extensions, target="vulkan1.1"):
    head = "#version 450\n" + "".join(f"#extension GL_{name} : require\n" for name in extensions)
    Path("s.comp").write_text(head + text)
    subprocess.run(["glslangValidator", "--quiet", "-V", "--target-env", target, "-o", "s.spv", "s.comp"], check=True)
    return Path("s.spv").read_bytes()


def serve(gpufs, **env):
    """Every device, and `vulkan` under the validation layer unless the environment says otherwise."""
    gpufs.serve("", **{"GPUFS_VULKAN_VALIDATE": os.environ.get("GPUFS_VULKAN_VALIDATE", "1"), **env})


class Client(Nine):
    """Of the server at `./s`."""

    def __init__(self, device):
        super().__init__("s", device)

    def buffer(self, contents, kind="u4", placement=""):
        data = np.asarray(contents, kind).tobytes()
        buffer = self.ctl("ctl", f"n b {len(data)} {placement}")
        self.write(f"{buffer}/buffer", data)
        return buffer

    def values(self, buffer, kind="u4"):
        data = b""
        while more := self.read(f"{buffer}/buffer", len(data)):
            data += more
        return np.frombuffer(data, kind).tolist()

    def addresses(self, buffer):
        return [int(word, 16) for word in self.ctl(f"{buffer}/ctl", "resident").split()]

    def shader(self, module, *bindings, setup=""):
        """Each binding is a buffer, or its id followed by `BINDING [OFFSET SIZE]`."""
        shader, pool = self.ctl("ctl", "n s"), self.ctl("ctl", "n p 1")
        self.ctl("ctl", f"s {pool} 0 8")
        for index, binding in enumerate(bindings):
            buffer, _, place = binding.partition(" ")
            self.ctl("ctl", f"b {buffer} {pool} 0 {place or index}")
        self.write(f"{shader}/shader", module)
        self.ctl(f"{shader}/ctl", f"b {pool}\n{setup}\nc\n")
        return shader

    def run(self, shader, grid=""):
        self.ctl(f"{shader}/ctl", f"r main {grid}")

    def packet(self, shader, buffers, size, items, push=b""):
        """A dispatch, less its signal."""
        bindings = [(self.addresses(buffer)[0], int(self.info(f"{buffer}/info")["size"])) for buffer in buffers]
        kernargs = self.buffer(list(np.array(bindings, "u8").tobytes() + push), "u1", "host")
        kernel = int(self.ctl(f"{shader}/ctl", "kernel main"), 0)
        return struct.pack("<2H3H2x3I8x2Q8x", 0x1502, 3, *size, *items, kernel, self.addresses(kernargs)[0])

    def publish(self, packets):
        """On a new queue. Gives that, and a buffer whose marker is 0 when they have completed."""
        queue, done = self.ctl("ctl", "n q"), self.buffer([0])
        self.write(f"{done}/marker", b"1\n")
        signal = struct.pack("<Q", self.addresses(done)[1])
        self.write(f"{queue}/queue", bytes(8).join(packets) + signal)
        return queue, done

    def complete(self, packets):
        self.ctl(f"{self.publish(packets)[1]}/ctl", "wait eq 0")
