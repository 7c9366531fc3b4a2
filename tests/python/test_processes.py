"""Buffers that other processes reach."""

import multiprocessing
import os
import pickle

import numpy as np
import pytest
from harness import PATIENCE
from kernels import SAXPY, python

import gpufs

pytestmark = pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")


def add(y, a):
    SAXPY(np.ones(len(y), np.float32), y, a=a)
    return y


def answer(y, go):
    go.wait(1, timeout=PATIENCE)
    with gpufs.Queue(y.device) as queue:
        queue.run(SAXPY, y, y, a=1)
        queue.set(y.marker, 1)


@pytest.mark.parametrize("method", ["fork", "spawn"])
def test_workers_use_the_parents_buffers(method, servers):
    server = gpufs.Device(connect=servers.serve("--listen", servers.folder / method, "--device", "cpu")[1])
    buffers = [gpufs.zeros(1 << 16), gpufs.zeros(128, host=False), gpufs.zeros(128, device=server)]
    buffers += [gpufs.zeros(128, host=False, device="vulkan")]
    assert len(pickle.dumps(buffers[0])) < 500
    with multiprocessing.get_context(method).Pool(1) as pool:
        for y in buffers:
            parts = pool.starmap_async(add, [(y.part(0, 64), 1), (y.part(64, None), 2)]).get(PATIENCE)
            assert (y[63], y[64], parts[1].device, parts[1][0]) == (1, 2, y.device, 2)
        gone = pickle.loads(pickle.dumps(gpufs.zeros(1)))
        with pytest.raises(gpufs.GoneError, match="while the process that allocated it keeps a reference"):
            pool.apply_async(add, (gone, 1)).get(PATIENCE)


def test_a_forked_child_uses_what_it_inherits_and_harms_none_of_it():
    y, go, queue = gpufs.array([1, 2], np.float32), gpufs.Marker(), gpufs.Queue()
    add(y, 0)

    def child():
        nonlocal queue, y
        with pytest.raises(gpufs.GoneError, match="before a fork"):
            queue.finish()
        answer(y, go)
        queue = y = None

    process = multiprocessing.get_context("fork").Process(target=child)
    process.start()
    y[1] = 5
    go.set(1)
    y.marker.wait(1, timeout=PATIENCE)
    process.join(PATIENCE)
    queue.run(SAXPY, y, y, a=1)
    queue.finish()
    assert (process.exitcode, y[:].tolist()) == (0, [4, 20])


def test_names_and_addresses_reach_the_command_and_back(servers):
    servers.serve("--device", "cpu")
    device = gpufs.Device(connect=servers.socket)
    frame = gpufs.array([[1, 2], [3, 4]], np.uint32, device=device)
    frame.publish("frame", users=[12345])
    text = servers("ctl", "ctl", "lookup", "frame").decode()
    assert text == f"{frame.address}\n"
    assert "guest 12345" in servers("read", "named/frame/info").decode()
    servers("write", "named/frame/marker", stdin=b"3")
    for where in ["frame", text, frame.address, tuple(frame.address)]:
        window = gpufs.window(where, np.uint32, (2, 2), device=device)
        window[1, 1] += 1
        assert window.marker.value == 3
    assert frame[1, 1] == 8
    assert gpufs.window("frame", device=device).shape == (16,)
    for arguments, message in [
        (("frame", "u4", 5), "has 16 bytes"),
        (("frame", "V3"), "has 16"),
        (("1 2",), "neither"),
    ]:
        with pytest.raises(gpufs.ArgumentError, match=message):
            gpufs.window(*arguments, device=device)
    with pytest.raises(gpufs.Error, match="nothing"):
        gpufs.window("nothing", device=device)
    del frame
    with pytest.raises(gpufs.GoneError):
        window.marker.wait(4, timeout=PATIENCE)


def test_the_variable_names_the_server_and_true_starts_one(servers, tmp_path):
    socket = servers.folder / "named"
    servers.serve("--listen", socket, "--device", "check")
    script = "import gpufs; print(gpufs.zeros(1).device.name, gpufs.Device(connect=False).name)"
    assert python(script, env={**os.environ, "GPUFS": str(socket)}) == "check cpu\n"
    (runtime := servers.folder / "runtime").mkdir()
    script = "import gpufs; print(gpufs.Device('check', connect=True).info('devices'))"
    assert "cpu check" in python(script, env={**os.environ, "XDG_RUNTIME_DIR": str(runtime)})
    assert (runtime / "gpufs.sock").exists()


def test_a_token_lets_in_and_is_never_shown(servers):
    token = "0123456789abcdef" * 2
    (tokens := servers.folder / "tokens").write_text(f"ada {token}\n")
    tokens.chmod(0o600)
    _, address = servers.serve("--listen", "127.0.0.1:0", "--tokens", tokens, "--device", "cpu")
    y = gpufs.zeros(1, device=gpufs.Device(connect=address, token=token))
    assert y.device.info("user") == "ada"
    assert token.encode() not in pickle.dumps([y, y.device, repr(y.device)])
    with pytest.raises(gpufs.Error, match="token"):
        gpufs.Device(connect=address, token="wrong")
    script = "import gpufs, pickle, sys; pickle.loads(bytes.fromhex(sys.argv[1]))[0] = 5; pickle.dumps(gpufs.zeros(1))"
    python(script, pickle.dumps(y).hex(), env={**os.environ, "GPUFS_TOKEN": token})
    assert y[0] == 5


def test_a_process_that_serves_itself_leaves_no_file(tmp_path):
    script = "import gpufs, os, pickle; pickle.dumps(gpufs.zeros(1)); os._exit(0)"
    (deep := tmp_path / ("long" * 30)).mkdir()
    python(script, env={**os.environ, "TMPDIR": str(deep)})
    assert not list(deep.iterdir())


def test_one_that_cannot_listen_still_runs_and_says_what_to_do():
    script = """
        import gpufs, pickle, pytest
        from kernels import SAXPY
        SAXPY([1], y := gpufs.zeros(1), a=2)
        with pytest.raises(gpufs.Error, match=r"allocate it on gpufs.Device\\(connect=True\\)"):
            pickle.dumps(y)
        print(y[0])
    """
    assert python(script, env={**os.environ, "TMPDIR": "/proc/nowhere"}) == "2.0\n"
