"""`serve`, `devices`, `ls`, `read`, `write` and `ctl`."""

import random
import signal

from harness import NUMBERS, PATIENCE, SQUARES, load, until


def load_with(gpufs, module, data):
    load(lambda path, contents: gpufs("write", path, stdin=contents), module, data)


def test_the_commands_run_a_shader(gpufs, spirv):
    gpufs.serve()
    load_with(gpufs, spirv["square"], NUMBERS)
    assert gpufs("ctl", "1/ctl", "r", "main") == b""
    assert gpufs("read", "0/buffer") == SQUARES
    assert gpufs("ctl", "ctl", "n", "b", "4K") == b"2\n"
    assert gpufs("ls", "-l", "2/buffer").split() == [b"-rw-", b"4096", b"buffer"]
    gpufs("ctl", "/", "b", "-1", "0", "0", "0", "--device", "cpu")
    assert "(Numbers) is not bound" in gpufs.refusal("ctl", "1", "r main")


def test_write_replaces_data_and_sends_commands_by_line(gpufs):
    gpufs.serve()
    assert gpufs("write", "ctl", stdin=b"\xef\xbb\xbfn b\r\n\r\nn s") == b"0\n1\n"
    for size in (2 << 20, (3 << 20) + 1, 5, 0):
        data = random.Random(size).randbytes(size)
        gpufs("write", "0/buffer", stdin=data)
        assert gpufs("read", "0/buffer") == data


def test_a_buffer_can_be_filtered_into_itself(gpufs):
    gpufs.serve()
    for size in ("", "8M"):
        buffer = gpufs("ctl", "ctl", f"n b {size}").decode().strip() + "/buffer"
        gpufs("write", buffer, stdin=b"a" * (8 << 20))
        script = '"$0" read "$1" | tr a b | "$0" write "$1"'
        assert gpufs.spawn("sh", "-c", script, gpufs.binary, buffer).wait(PATIENCE) == 0
        assert gpufs("read", buffer).count(b"b") == 8 << 20


def test_mistakes_are_named_and_lose_nothing(gpufs):
    assert f"unix!{gpufs.socket}: no server is listening" in gpufs.refusal("ls")
    gpufs.serve()
    gpufs("ctl", "ctl", "n b")
    gpufs("write", "0/buffer", stdin=b"precious")
    assert "not a ctl file" in gpufs.refusal("ctl", "0/buffer", "size 1")
    assert "is a directory" in gpufs.refusal("read", "0")
    assert "does not exist" in gpufs.refusal("read", "9/buffer")
    assert "nosuch" in gpufs.refusal("ls", "--device", "nosuch")
    assert "a vsock address is" in gpufs.refusal("ls", "--connect", "vsock!guest!564")
    assert gpufs("read", "0/buffer") == b"precious"


def test_ctl_tells_negative_numbers_from_options(gpufs):
    _, address = gpufs.serve("--listen", gpufs.folder / "other")
    gpufs.env["GPUFS"] = str(gpufs.folder / "nothing")
    assert gpufs("ctl", "--connect", address, "ctl", "n", "s") == b"0\n"
    for value in ("-1e-3", "-inf", "-.5"):
        gpufs("ctl", "0", "spec", "0", value, "--connect", address)


def test_ctrl_c_cancels_a_run(gpufs, spirv):
    gpufs.serve()
    load_with(gpufs, spirv["spin"], bytes(4))
    run = gpufs.spawn("env", "--default-signal", gpufs.binary, "ctl", "1/ctl", "r main")
    until(lambda: b"running 1" in gpufs("read", "1/info"))
    run.send_signal(signal.SIGINT)
    assert run.wait(PATIENCE) == -signal.SIGINT
    until(lambda: b"running 0" in gpufs("read", "1/info"))


def test_a_broken_pipe_is_quiet(gpufs):
    gpufs.serve()
    gpufs("ctl", "ctl", "n b 8M")
    pipeline = gpufs.spawn("bash", "-c", 'set -o pipefail; "$0" read 0/buffer | head -c 1', gpufs.binary)
    assert (pipeline.communicate(timeout=PATIENCE), pipeline.returncode) == ((b"\0", b""), 0)


def test_serve_guards_its_addresses(gpufs):
    assert "--no-auth" in gpufs.refusal("serve", "--listen", "127.0.0.1:0")
    assert "nosuch" in gpufs.refusal("serve", "--device", "nosuch")
    first, _ = gpufs.serve()
    assert gpufs.socket.stat().st_mode & 0o777 == 0o600
    assert "already listening" in gpufs.refusal("serve")
    assert b"ctl" in gpufs("ls")
    first.kill()
    first.wait()
    second, _ = gpufs.serve()
    second.terminate()
    assert (second.wait(PATIENCE), gpufs.socket.exists()) == (0, False)


def test_devices_are_the_same_here_and_through_a_server(gpufs):
    local = gpufs("devices")
    gpufs.env["GPUFS"] = gpufs.serve("--listen", "127.0.0.1:0", "--no-auth", "--threads", "3")[1]
    assert local.startswith(b"cpu  ")
    assert gpufs("devices") == local
    assert b"\nthreads 3\n" in gpufs("read", "info")


def test_a_warning_reaches_the_server_and_its_clients(gpufs):
    gpufs.env["GPUFS_LLVM"] = "none"
    server, warning = gpufs.start("serve", ready="WARNING")
    assert b"listening" in server.stderr.readline()
    _, remote_warning = gpufs.start("devices", "--connect", gpufs.socket, ready="WARNING")
    assert "interpret" in warning
    assert remote_warning == warning
