"""The `vulkan` device from outside, on lavapipe and under the validation layer."""

import struct
import subprocess
from pathlib import Path

import pytest
from harness import NUMBERS, PATIENCE, SQUARES, load

LANES = """#version 450
#extension GL_KHR_shader_subgroup_basic : require
layout(binding = 0) buffer Result { uint same; float near; uvec2 wide[2]; };
void main() { same = 7; near = 1.0 + float(gl_SubgroupSize == 32) * 1e-6; wide[1].y = WIDE; }
"""


@pytest.fixture
def gpufs(gpufs):
    drivers = sorted(Path("/usr/share/vulkan/icd.d").glob("lvp_icd*.json"))
    assert drivers, "these tests need lavapipe (mesa-vulkan-drivers)"
    gpufs.env.update(VK_DRIVER_FILES=":".join(map(str, drivers)), GPUFS_VULKAN_VALIDATE="1")
    return gpufs


@pytest.fixture
def two_gpus(gpufs):
    """The loader takes a driver once for each manifest."""
    manifests = gpufs.env["VK_DRIVER_FILES"].split(":")
    for index, manifest in enumerate(manifests[:]):
        manifests.append(str(gpufs.folder / f"twin{index}.json"))
        Path(manifests[-1]).write_text(Path(manifest).read_text())
    gpufs.env["VK_DRIVER_FILES"] = ":".join(manifests)
    return gpufs


def info(gpufs, device, path="info"):
    return dict(line.split(" ", 1) for line in gpufs("read", path, "--device", device).decode().splitlines())


def run(gpufs, *args):
    command = [gpufs.binary, "run", *args]
    return subprocess.run(command, env=gpufs.env, capture_output=True, text=True, timeout=PATIENCE, check=False)


def test_a_software_driver_is_offered_but_is_not_the_default(two_gpus):
    gpufs = two_gpus
    assert [line.split()[0] for line in gpufs("devices").splitlines()] == [b"cpu", b"check", b"vulkan", b"vulkan1"]
    assert "there is: cpu, check, vulkan, vulkan1" in gpufs.refusal("devices", "--device", "vulkan2")
    gpufs.serve()
    assert [info(gpufs, name)["device"] for name in ["", "vulkan0", "vulkan1"]] == ["cpu", "vulkan", "vulkan1"]
    assert {"backend": "vulkan", "gpu_type": "software"}.items() <= info(gpufs, "vulkan").items()


def test_a_machine_with_no_driver_has_the_cpu(gpufs):
    gpufs.env["VK_DRIVER_FILES"] = str(gpufs.folder / "missing.json")
    assert [line.split()[0] for line in gpufs("devices").splitlines()] == [b"cpu", b"check"]
    assert "cannot open the device vulkan: no Vulkan driver" in gpufs.refusal("serve", "--device", "vulkan")


def test_the_cpu_device_loads_no_driver(gpufs):
    server, _ = gpufs.serve("--device", "cpu")
    assert "vulkan" not in Path(f"/proc/{server.pid}/maps").read_text().replace(str(gpufs.binary), "")


@pytest.mark.parametrize(
    ("owner", "guest", "placement", "without", "reach"),
    [
        ("cpu", "vulkan", "host", "", "imported"),
        ("cpu", "vulkan", "host", "import", "staged"),
        ("cpu", "vulkan", "", "", "staged"),
        ("vulkan", "cpu", "host", "", "direct"),
        ("vulkan", "cpu", "", "mapping", "staged"),
        ("vulkan", "vulkan1", "", "mapping", "imported"),
        ("vulkan", "vulkan1", "", "export", "staged"),
    ],
)
def test_a_shader_works_through_a_window_on_another_device(two_gpus, spirv, owner, guest, placement, without, reach):
    gpufs = two_gpus
    gpufs.env["GPUFS_VULKAN_WITHOUT"] = without
    server, _ = gpufs.serve()
    gpufs("ctl", "--device", owner, "/", f"n b 16 {placement}")
    gpufs("write", "--device", owner, "0/buffer", stdin=NUMBERS)
    addresses = gpufs("ctl", "--device", owner, "0", "resident").decode().strip()
    waiter = gpufs.spawn(gpufs.binary, "ctl", "--device", owner, "0", "wait 1")

    def write(path, data):
        gpufs("write", "--device", guest, path, stdin=data)

    load(write, spirv["square"], bytes(16))
    write("ctl", f"n x 16 {addresses}\nb 2 0 0 0\n".encode())
    write("1/ctl", b"r main 4\n")
    write("2/marker", b"1\n")
    assert waiter.wait(PATIENCE) == 0
    assert gpufs("read", "--device", owner, "0/buffer") == SQUARES
    assert info(gpufs, guest, "2/info")["reach"] == reach
    server.terminate()
    assert server.wait(PATIENCE) == 0


def test_compare_names_what_differs(gpufs, tmp_path):
    # Subgroups have 32 lanes on `cpu`, and at most 16 on lavapipe.
    shader, saved = tmp_path / "lanes.comp", tmp_path / "saved"
    shader.write_text(LANES)
    flags = [shader, "--compare", "vulkan", "-o", f"Result={saved}"]

    differs = run(gpufs, *flags, "-DWIDE=uint(gl_SubgroupSize == 32)")
    assert (differs.returncode, saved.exists()) == (4, False)
    assert "between cpu and vulkan in 1 of 6 numbers:\n  Result.wide[1][1] is 1 on cpu, 0 on vulkan" in differs.stderr
    exact = run(gpufs, *flags, "-DWIDE=5", "--tolerance", "0")
    assert exact.returncode == 4
    assert "Result.near is 1.000001 on cpu, 1" in exact.stderr
    agrees = run(gpufs, *flags, "-DWIDE=5")
    assert (agrees.returncode, agrees.stderr) == (0, "gpufs: note: cpu and vulkan agree on 1 buffer\n")
    assert struct.unpack("<If4I", saved.read_bytes())[::5] == (7, 5)
    assert "there is no device" in run(gpufs, shader, "-DWIDE=5", "--compare", "abacus", "-p", "Result").stderr
