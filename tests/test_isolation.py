"""Two users of one server, by uid and by token, try every way to each other's things."""

import os
import struct

import pytest
from harness import NUMBERS, SQUARES, load, until
from nine import Nine, Refused

UNREACHABLE = "nothing that this user may reach"
SECRET = b"ann's secret 123"


@pytest.fixture(params=["uids", "tokens"])
def users(request, gpufs):
    """Connects as ann or as eve, to a device."""
    if request.param == "tokens":
        (gpufs.folder / "tokens").write_text("ann ann-0123456789abcdef\neve eve-0123456789abcdef\n")
        _, address = gpufs.serve("--listen=127.0.0.1:0", "--tokens", gpufs.folder / "tokens")
        return lambda who, device="cpu": Nine(address, device, token=f"{who}-0123456789abcdef")
    if os.geteuid() != 0:
        pytest.skip("only root can be two other users")
    gpufs.folder.chmod(0o755)
    gpufs.serve("--socket-mode=666")
    return lambda who, device="cpu": Nine(gpufs.socket, device, uid={"ann": 1001, "eve": 1002}[who])


def vendor(form, *words, signal=0):
    return struct.pack("<HB5x6QQ", 0x1500, form, *words, *[0] * (6 - len(words)), signal)


def dispatch(kernel, kernarg, width=4):
    return struct.pack("<HH3H2x3I8xQQ16x", 0x1502, 1, width, 1, 1, width, 1, 1, kernel, kernarg)


def resident(client, command, *guests):
    number = client.ctl("ctl", command)
    surface, marker = (int(word, 16) for word in client.ctl(f"{number}/ctl", f"resident {' '.join(guests)}").split())
    return number, surface, marker


def fate(client, packet):
    """Why a queue stopped at the packet, or None if it completed."""
    queue = client.ctl("ctl", "n q")
    client.write(f"{queue}/queue", packet)
    until(lambda: (info := client.info(f"{queue}/info"))["state"] == "stopped" or info["completed"] == "1")
    return client.info(f"{queue}/info").get("reason")


def test_no_file_address_or_packet_reaches_another_user(users, spirv):
    ann, eve = users("ann"), users("eve")
    name = ann.info()["user"]
    load(ann.write, spirv["spin"], bytes(4))
    secret, surface, marker = resident(ann, "n b 4K host")
    ann.write(f"{secret}/buffer", SECRET)
    ann.ctl(f"{secret}/ctl", "name secret")
    handle, queue = int(ann.ctl("1/ctl", "kernel main"), 16), ann.ctl("ctl", "n q")
    runner, waiter = users("ann"), users("ann")
    runner.start(runner.open("1/ctl"), b"r main")
    waiter.start(waiter.open(f"{secret}/ctl"), b"wait ne 0")
    until(lambda: (ann.info()["running"], ann.info(f"{secret}/info")["waiting"]) == ("1", "1"))
    with pytest.raises(Refused):
        ann.ctl("ctl", "hush-hush")

    assert sorted(eve.names()) == ["bus", "ctl", "desc", "error", "info", "kill", "named", "ps", "stats"]
    assert (eve.names("named"), eve.read("desc"), eve.read("error"), eve.read("ctl")) == ([], b"", b"", b"")
    assert eve.read("ps") == b""
    with pytest.raises(Refused, match="only the user who runs"):
        eve.ctl("kill", f"{name} 1")
    assert f'user="{name}"' not in eve.read("stats").decode()
    assert [eve.info()[key] for key in ("buffers", "running")] == ["0", "0"]
    for path in (f"{secret}/buffer", "named/secret/buffer", f"../{name}/{secret}/buffer", "1/ctl"):
        with pytest.raises(Refused, match="No such file"):
            eve.read(path)
    for command in ("stop 1", f"stop {secret}", f"stop {queue}", "d 0", "d p 0", "b 0 0 0 0", f"lookup {name}/secret"):
        with pytest.raises(Refused, match=r"^no (object|pool|resident buffer)"):
            eve.ctl("ctl", command)
    for attempt in (
        lambda: eve.ctl("ctl", f"n x 4096 {surface} {marker}"),
        lambda: eve.read("bus", surface, 16),
        lambda: eve.read("bus", marker, 8),
        lambda: eve.write("bus", b"overwritten", surface),
        lambda: eve.write("bus", b"\1\0\0\0", marker),
    ):
        with pytest.raises(Refused, match=UNREACHABLE):
            attempt()

    load(eve.write, spirv["square"], NUMBERS)
    own_handle = int(eve.ctl("1/ctl", "kernel main"), 16)
    own, own_surface, own_marker = resident(eve, "n b 4K host")
    with pytest.raises(Refused, match="is not the marker"):
        eve.ctl("ctl", f"n x 4096 {own_surface} {marker}")
    eve.write(f"{own}/buffer", struct.pack("<4Q", surface, 16, own_surface + 256, 16))
    assert fate(eve, dispatch(own_handle, own_surface + 16)) is None
    for packet in (
        vendor(0x81, own_surface + 512, surface, 16),
        vendor(0x81, surface, own_surface, 16),
        vendor(0x82, surface, 7, 16),
        vendor(0x80, marker, 1),
        vendor(0x80, own_marker, 1, signal=marker),
        vendor(0x02, marker, 0, 2**64 - 1, 0),
        vendor(0x83, surface, 0, 0, own_handle, own_surface + 16),
        struct.pack("<H6xQ48x", 0x1503, marker),
        struct.pack("<H6xQ48x", 0x1505, marker),
        dispatch(own_handle, own_surface),
        dispatch(own_handle, surface),
    ):
        assert UNREACHABLE in fate(eve, packet)
    assert "is not a handle" in fate(eve, dispatch(handle, own_surface + 16, width=1))

    assert SECRET not in eve.read(f"{own}/buffer")
    assert (ann.read(f"{secret}/buffer", count=16), ann.read(f"{secret}/marker")) == (SECRET, b"0\n")
    assert (ann.info()["running"], ann.info(f"{secret}/info")["waiting"]) == ("1", "1")
    assert ann.info(f"{queue}/info")["state"] == "running"

    # The same attempts do work once she is let in.
    ann.ctl(f"{secret}/ctl", "resident " + eve.info()["user"])
    assert fate(eve, vendor(0x81, own_surface + 512, surface, 16)) is None
    assert eve.read(f"{own}/buffer", 512, 16) == SECRET


@pytest.mark.parametrize("device", ["cpu", "vulkan"])
def test_no_memory_shows_what_another_user_left(users, spirv, device):
    ann, eve = users("ann", device), users("eve", device)
    for size in (100, 70_000, 1 << 20):
        ann.write(f"{ann.ctl('ctl', f'n b {size}')}/buffer", b"\xff" * size)
        ann.ctl("ctl", "d 0")
        assert eve.read(f"{eve.ctl('ctl', f'n b {size}')}/buffer") == bytes(size)
        eve.ctl("ctl", "d 0")
    for client in (ann, eve):
        load(client.write, spirv["leftovers"], bytes(4096))
    ann.write("0/buffer", b"\xff" * 4096)
    # Each run gives what workgroup memory held, and leaves there what the buffer held.
    for client in (ann, eve, ann, ann):
        client.ctl("1/ctl", "r main")
        assert client.read("0/buffer") == bytes(4096)
        ann.write("0/buffer", b"\xff" * 4096)


def test_endless_runs_keep_neither_their_own_user_nor_another_from_running(users, spirv):
    ann, eve, hog = users("ann"), users("eve"), users("eve")
    load(eve.write, spirv["spin"], bytes(4))
    runs = 8 * os.cpu_count()
    for fid in [hog.open("1/ctl") for _ in range(runs)]:
        hog.start(fid, b"r main")
    until(lambda: eve.info()["running"] == str(runs))
    load(ann.write, spirv["square"], NUMBERS)
    ann.ctl("1/ctl", "r main")
    assert ann.read("0/buffer") == SQUARES
    # Only as many of hers are awake as there are cores, but each gets its turn to see this.
    eve.write("0/buffer", b"\1")
    assert [hog.receive() for _ in range(runs)] == [struct.pack("<I", 6)] * runs
