"""The bus through a mount: shell tools, waits that signals end, and mappings."""

import errno
import mmap
import os
import shutil
import signal
import sys
from pathlib import Path

import pytest
from harness import NUMBERS, PATIENCE, ROOT, SQUARES, sh, until


def may_pass_through():
    release = tuple(int(part) for part in os.uname().release.split(".")[:2])
    capabilities = int(Path("/proc/self/status").read_text().split("CapEff:")[1].split()[0], 16)
    every_uid = Path("/proc/self/uid_map").read_text().split() == ["0", "0", "4294967295"]
    return release >= (6, 9) and capabilities >> 21 & 1 and every_uid


needs_passthrough = pytest.mark.skipif(not may_pass_through(), reason="passthrough needs CAP_SYS_ADMIN and Linux 6.9")


@pytest.fixture(params=["local", "remote"])
def gpu(request, gpufs):
    options = ["--connect", gpufs.serve()[1]] if request.param == "remote" else []
    return gpufs.mount("mount", *options)[1]


def ctl(path, commands):
    with path.open("r+b", 0) as file:
        file.write(commands.encode())
        return file.read().decode().strip()


def start_wait(gpufs, gpu, command):
    write = "import sys; open(sys.argv[1], 'wb', 0).write(sys.argv[2].encode())"
    waiter = gpufs.spawn("env", "--default-signal", sys.executable, "-c", write, gpu / "0/ctl", command)
    until(lambda: "waiting 1" in (gpu / "0/info").read_text())
    return waiter


def mapped(path):
    with path.open("r+b") as file:
        return mmap.mmap(file.fileno(), 0)


def assert_unmappable(path):
    with pytest.raises(OSError, match=os.strerror(errno.ENODEV)):
        mapped(path)


@pytest.mark.parametrize("shell", ["dash", "bash"])
def test_the_example_needs_only_four_commands(gpufs, gpu, shell):
    tools = gpufs.folder / "tools"
    tools.mkdir()
    for name in ["echo", "cat", "printf", "dd"]:
        (tools / name).symlink_to(shutil.which(name))
    assert sh(f"PATH={tools} {shutil.which(shell)} {ROOT}/examples/bus.sh {gpu}", gpu) == "hello over the bus\n"
    until(lambda: "buffers 0" in (gpu / "info").read_text())


def test_dd_writes_reads_and_wakes_a_sleeper(gpufs, gpu):
    ctl(gpu / "ctl", "n b 3M")
    surface, marker = (int(word, 16) for word in ctl(gpu / "0/ctl", "resident").split())
    waiter, frame = start_wait(gpufs, gpu, "wait eq 4294967295"), os.urandom(3 << 20)
    (gpufs.folder / "frame").write_bytes(frame)
    script = rf"""
        dd if=frame of={gpu}/bus bs=4096 seek={surface // 4096}
        printf '\377\377\377\377' | dd of={gpu}/bus bs=4 seek={marker // 4}
        dd if={gpu}/bus of=back bs=1M iflag=skip_bytes skip={surface}
        cat {gpu}/0/marker; echo -7 >{gpu}/0/marker; echo wait lt 0 0 >{gpu}/0/ctl; cat {gpu}/0/marker
    """
    assert sh(script, gpufs.folder) == "4294967295\n-7\n"
    assert waiter.wait(PATIENCE) == 0
    assert (gpu / "0/buffer").read_bytes() == frame == (gpufs.folder / "back").read_bytes()


def test_the_far_end_of_the_bus_is_reached_and_empty(gpu):
    with (gpu / "bus").open("r+b", 0) as bus:
        with pytest.raises(OSError, match=os.strerror(errno.ENXIO)):
            os.pwrite(bus.fileno(), b"x", 2**63 - 2)
        assert "0x7ffffffffffffffe" in (gpu / "error").read_text()
        bus.truncate(2**63 - 1)
    assert (gpu / "bus").stat().st_size == 0


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGKILL])
def test_a_signal_ends_a_wait(gpufs, gpu, number):
    ctl(gpu / "ctl", "n b 4")
    waiter = start_wait(gpufs, gpu, "wait 1")
    waiter.send_signal(number)
    assert waiter.wait(PATIENCE) == -number
    assert "waiting 0" in (gpu / "0/info").read_text()


@needs_passthrough
def test_a_mapping_is_the_buffer_both_ways(gpu, spirv):
    ctl(gpu / "ctl", "n b 16 host\nn s\nn p 1\ns 0 0 1\nb 0 0 0 0")
    (gpu / "1/shader").write_bytes(spirv["square"])
    ctl(gpu / "ctl", "n x 16 " + ctl(gpu / "0/ctl", "name frame\nresident"))
    with (gpu / "0/buffer").open("rb") as held, mapped(gpu / "0/buffer") as memory:
        memory[:] = NUMBERS
        assert held.read() == NUMBERS
        ctl(gpu / "1/ctl", "b 0\nc\nr main")
        assert memory[:] == mapped(gpu / "named/frame/buffer")[:] == mapped(gpu / "2/buffer")[:] == SQUARES
        assert mmap.mmap(held.fileno(), 0, prot=mmap.PROT_READ)[:] == SQUARES

        # Writes still obey the buffer's rules.
        (gpu / "0/buffer").write_bytes(b"abc")
        assert memory[:] == b"abc".ljust(16, b"\0")
        with pytest.raises(OSError, match=os.strerror(errno.ENOSPC)):
            (gpu / "0/buffer").write_bytes(bytes(17))


@needs_passthrough
def test_a_mapping_outlives_its_buffer_and_reaches_no_other(gpu):
    ctl(gpu / "ctl", "n b 4 host")
    with mapped(gpu / "0/buffer") as memory:
        with pytest.raises(OSError, match=os.strerror(errno.EBUSY)):
            ctl(gpu / "0/ctl", "size 8")
        ctl(gpu / "ctl", "d 0\nn b 4 host")
        memory[:] = b"mine"
        assert (memory[:], mapped(gpu / "0/buffer")[:]) == (b"mine", bytes(4))


def test_what_is_not_the_start_of_host_memory_cannot_be_mapped(gpu):
    ctl(gpu / "ctl", "n b 8K\nn b 8K host")
    surface, marker = ctl(gpu / "1/ctl", "resident").split()
    ctl(gpu / "ctl", f"n x 4K {int(surface, 16) + 4096} {marker}")
    for path in ["0/buffer", "1/marker", "2/buffer"]:
        assert_unmappable(gpu / path)


def test_a_mount_over_tcp_maps_nothing(gpufs):
    address = gpufs.serve("--listen", "127.0.0.1:0", "--no-auth")[1]
    gpu = gpufs.mount("mount", "--connect", address)[1]
    ctl(gpu / "ctl", "n b 4 host")
    assert_unmappable(gpu / "0/buffer")
    ctl(gpu / "0/ctl", "size 8")


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can mount in a user namespace on every system")
def test_a_mount_without_the_privilege_maps_nothing(gpufs):
    (gpufs.folder / "session.sh").write_text(f"""
        mkdir gpu; {gpufs.binary} mount gpu 2>log & mount=$!
        trap 'kill $mount; wait' EXIT
        until grep -qs mounted log; do kill -0 $mount; sleep 0.05; done
        echo n b 4 host >gpu/ctl
        {sys.executable} -c 'import mmap, os; mmap.mmap(os.open("gpu/0/buffer", os.O_RDWR), 0)' 2>&1 | tail -1
        echo size 8 >gpu/0/ctl
    """)
    said = sh("exec unshare --map-root-user --mount env -u GPUFS sh -e session.sh", gpufs.folder)
    assert os.strerror(errno.ENODEV) in said


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can be two users")
def test_two_uids_meet_only_by_invitation(gpufs):
    gpufs.serve()
    gpufs.folder.chmod(0o755)
    gpufs.socket.chmod(0o666)
    shutil.copy(gpufs.binary, gpufs.folder / "gpufs")
    guest = f"setpriv --reuid=65534 --regid=65534 --clear-groups ./gpufs ctl --connect {gpufs.socket}"
    gpufs("ctl", "ctl", "n b 4")
    gpufs("write", "0/ctl", stdin=b"name frame\nresident\n")
    assert "no resident buffer" in sh(f"! {guest} ctl lookup 0/frame 2>&1", gpufs.folder)
    gpufs("ctl", "0", "resident 65534")
    gpufs("write", "0/marker", stdin=b"3")
    sh(f"{guest} ctl n x $({guest} ctl lookup 0/frame); {guest} 0 wait eq 3 0", gpufs.folder)


def test_a_server_outgrows_a_low_limit_on_descriptors(gpufs):
    gpufs.spawn("prlimit", "--nofile=64:", gpufs.binary, "serve")
    until(gpufs.socket.exists)
    assert len(gpufs("write", "ctl", stdin=b"n b 1 host\n" * 100).split()) == 100


def test_running_out_of_descriptors_is_named_and_passes(gpufs):
    gpufs.spawn("prlimit", "--nofile=64", gpufs.binary, "serve")
    until(gpufs.socket.exists)
    gpu = gpufs.mount("mount", "--connect", gpufs.socket)[1]
    with pytest.raises(OSError, match=os.strerror(errno.EMFILE)):
        ctl(gpu / "ctl", "n b 1 host\n" * 100)
    assert "limit max_descriptors" in (gpu / "error").read_text()
    assert ctl(gpu / "0/ctl", "resident").startswith("0x")
    with pytest.raises(OSError, match=os.strerror(errno.EMFILE)):
        (gpu / "0/marker").write_text("1")
    ctl(gpu / "ctl", "d 1")
    (gpu / "0/marker").write_text("2")
    assert (gpu / "0/marker").read_text() == "2\n"
