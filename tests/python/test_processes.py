"""Buffers that other processes reach."""

import itertools
import multiprocessing
import os
import pickle
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import numpy as np
import pytest
from harness import PATIENCE, ROOT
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


def peek(y):
    y[1] = 9
    return int(y[0])


@pytest.mark.parametrize("name", ["cpu", "vulkan"])
def test_sharing_a_buffer_loses_no_write_that_is_under_way(name):
    counts, ones = gpufs.zeros(1 << 16, device=name), gpufs.array(np.ones(1 << 16, np.float32)[64:], device=name)
    sums, done = gpufs.zeros(1 << 21, np.uint32, device=name), threading.Event()
    view = sums.numpy()

    def count():
        for rounds in itertools.count(1):
            view[2:] += 1
            if done.is_set():
                return rounds

    with multiprocessing.get_context("spawn").Pool(1) as pool, ThreadPoolExecutor() as threads, ExitStack() as end:
        end.callback(done.set)
        pool.apply(peek, (gpufs.zeros(2),))
        rounds = threads.submit(count)
        with gpufs.Queue(name) as queue:
            for step in range(300):
                queue.run(SAXPY, ones, counts.part(64, None), a=1)
                if step == 100:
                    peeks = pool.map_async(peek, [counts, sums])
            assert peeks.get(PATIENCE) == [0, 0]
    assert view.ctypes.data == sums.numpy().ctypes.data
    assert (view[1], counts[1]) == (9, 9)
    assert (view[2:] == rounds.result()).all()
    assert (counts[64:] == 300).all()


def test_a_fork_shares_more_buffers_than_there_are_descriptors():
    script = """
        import multiprocessing, os, resource, gpufs, pytest
        from kernels import SAXPY
        from test_processes import peek
        resource.setrlimit(resource.RLIMIT_NOFILE, (128, 128))
        buffers = [gpufs.array([n, 0], "f4") for n in range(300)]
        views = [y.numpy() for y in buffers]
        if not os.fork():
            for view in views:
                view[1] = 1
            SAXPY(buffers[298], buffers[299], a=1)
            os._exit(0)
        assert os.wait()[1] == 0
        with multiprocessing.get_context("spawn").Pool(1) as pool:
            assert pool.apply(peek, (buffers[1],)) == 1
            with pytest.raises(gpufs.Error, match="ulimit -n"):
                pool.apply(peek, (buffers[299],))
        print(sum(view[1] for view in views), views[299][0])
    """
    assert (
        python(script, env={**os.environ, "PYTHONPATH": f"{os.environ['PYTHONPATH']}:{ROOT}/tests"}) == "309.0 597.0\n"
    )


def test_a_buffer_that_another_thread_makes_during_a_fork_is_not_copied():
    script = """
        import os
        made = []
        # This runs after the package's own preparations, as another thread may.
        os.register_at_fork(before=lambda: made.append(gpufs.zeros(1)))
        import gpufs, pickle
        gpufs.Device()
        reader, writer = os.pipe()
        if not os.fork():
            pickle.loads(os.read(reader, 4096)).numpy()[0] = 7
            made[0][0] += 1
            os._exit(0)
        os.write(writer, pickle.dumps(made[0]))
        print(os.wait()[1], made[0][0])
    """
    assert python(script) == "0 8.0\n"


def test_a_fork_leaves_room_for_mappings_and_the_child_reaches_the_other_buffers():
    script = """
        import os, gpufs, pytest
        gpufs._fork._max_mappings = lambda: 8
        buffers = [gpufs.zeros(1) for _ in range(5)]
        views = [y.numpy() for y in buffers]
        with pytest.warns(RuntimeWarning, match="vm.max_map_count"):
            if not os.fork():
                for y in buffers:
                    y.numpy()[0] += 1
                    y[0] += 1
                os._exit(0)
        print(os.wait()[1], sum(view[0] for view in views))
    """
    assert python(script) == "0 10.0\n"


def test_a_window_on_a_buffer_of_this_process_leaves_its_views_in_place():
    y = gpufs.zeros(2048)
    view, (_, surface, marker) = y.numpy(), y.address
    for offset in [0, 4096]:
        with gpufs.Queue() as queue:
            window = gpufs.window((16, surface + offset, marker), np.float32).numpy()
            queue.run(SAXPY, np.ones(2048, np.float32), view, a=1)
            queue.run(SAXPY, np.ones(4, np.float32), window, a=0)
            del window
            queue.run(SAXPY, np.ones(1024, np.float32), view[1024:], a=1)
    assert view.tolist() == [2] * 1024 + [4] * 1024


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
    named = gpufs.Device(f"cpu:{token}", connect=address)
    assert named is y.device
    with pytest.raises(gpufs.Error, match="token"):
        gpufs.Device(f"cpu:{token[::-1]}", connect=address)
    assert token.encode() not in pickle.dumps([y, named, repr(named)])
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
        import gpufs, os, pickle, pytest
        from kernels import SAXPY
        SAXPY([1], y := gpufs.zeros(1), a=2)
        with pytest.raises(gpufs.Error, match=r"allocate it on gpufs.Device\\(connect=True\\)"):
            pickle.dumps(y)
        with pytest.warns(RuntimeWarning, match="cannot listen on a socket"):
            os.fork() or os._exit(0)
        print(y[0])
    """
    assert python(script, env={**os.environ, "TMPDIR": "/proc/nowhere"}) == "2.0\n"
