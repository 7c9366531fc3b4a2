"""What only a real GPU shows. scripts/test.sh hides GPUs, so run this file by itself."""

import struct

import pytest
from harness import NUMBERS, SQUARES, load, until
from nine import Nine, Refused


@pytest.fixture
def user(gpufs):
    if not gpufs("devices").startswith(b"vulkan"):
        pytest.skip("it needs a GPU")
    gpufs.serve("--device=vulkan")

    def add(name, limits=""):
        gpufs("ctl", "users", f"add {name} socket={gpufs.folder / name} {limits}")
        return Nine(gpufs.folder / name)

    return add


def test_a_hung_shader_times_out_and_the_server_goes_on(user, spirv):
    ann, bob = user("ann", "gpu_run_ms=100"), user("bob")
    load(bob.write, spirv["square"], NUMBERS)
    # About a second. Much more would wake the driver's watchdog.
    load(ann.write, spirv["toil"], struct.pack("<2I", 1 << 27, 0))
    with pytest.raises(Refused, match="limit max_gpu_run_ms"):
        ann.ctl("1/ctl", "r main")
    assert [client.info()["running"] for client in (ann, bob)] == ["0", "0"]
    bob.ctl("1/ctl", "r main")
    assert bob.read("0/buffer") == SQUARES
    until(lambda: ann.read("0/buffer", count=4) == bytes(4))
    ann.ctl("1/ctl", "r main")
