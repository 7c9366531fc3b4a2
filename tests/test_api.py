"""The programs that are written on the Rust API: `gpufs bench` and the example. Neither is timed."""

import subprocess

import pytest
from harness import PATIENCE

LAUNCH = ["round_trip", "batched"]
HAND_OFF = ["hand_off_64B", "hand_off_64MiB", "bare_ping_pong"]
TRANSFER = ["memcpy", "host_write", "host_read", "device_write", "device_read", "copy_to_device", "copy_to_host"]


def bench(gpufs, *args):
    rows = [line.split() for line in gpufs("bench", "--time=8", "--device=cpu", *args).decode().splitlines()]
    assert [row[0] for row in rows[:3]] == ["device", "backend", "mapped"]
    assert all(float(value) >= 0 and unit in {"us", "Mpackets/s", "GB/s"} for _, value, unit in rows[3:])
    return rows[2][1], [row[0] for row in rows[3:]]


def test_bench_starts_a_server_and_needs_no_tools(gpufs):
    gpufs.env |= {"PATH": "", "TMPDIR": str(gpufs.folder)}
    assert bench(gpufs) == ("yes", LAUNCH + HAND_OFF + TRANSFER)
    assert not list(gpufs.folder.iterdir())


def test_bench_works_over_tcp_and_leaves_nothing(gpufs):
    _, address = gpufs.serve("--device=cpu", "--no-auth", "--listen=127.0.0.1:0")
    assert bench(gpufs, "--connect", address, "hand-off", "launch") == ("no", LAUNCH + HAND_OFF)
    assert b"\nbuffers 0\n" in gpufs("read", "--connect", address, "info")


def test_bench_names_a_missing_device(gpufs):
    assert "abacus" in gpufs.refusal("bench", "--device=abacus")


@pytest.mark.parametrize("served", [False, True])
def test_the_chain_example(gpufs, served):
    env = gpufs.env | {"GPUFS": gpufs.serve()[1] if served else ""}
    chain = gpufs.binary.parent / "examples/chain"
    assert subprocess.check_output(chain, env=env, timeout=PATIENCE) == b"77031 takes 350 steps\n"
