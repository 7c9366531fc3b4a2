"""Queues, markers, the GIL, and the ways in which a wait ends."""

import threading

import numpy as np
import pytest
from harness import ROOT, until
from kernels import SAXPY, SPIN, glsl, python

import gpufs


def test_commands_run_in_order_after_their_marker(device):
    x, y = gpufs.zeros(100, host=False, device=device), gpufs.zeros(100, device=device)
    go = gpufs.Marker(device)
    with gpufs.Queue(device) as queue:
        queue.wait(go, 1)
        queue.fill(x, 1.5)
        queue.copy(x.part(0, 50), y.part(50, 100))
        queue.run(SAXPY, ones := np.ones(100, np.float32), y, a=1)
        ones[:] = 0
        queue.run(SAXPY, x, y, a=2)
        queue.set(y.marker, -7)
        with pytest.raises(TimeoutError):
            queue.finish(timeout=0.01)
        assert not y[:].any()
        go.set(1)
        y.marker.wait(0, "<")
    assert (y[0], y[99], y.marker.value) == (4, 5.5, -7)


def test_a_queue_takes_more_commands_than_its_ring_and_its_scratch_memory_hold():
    x, y = gpufs.array([1], np.float32), gpufs.zeros(1)
    with gpufs.Queue() as queue:
        for step in range(5000):
            queue.run(SAXPY, x, y, a=step % 3)
    assert y[0] == 4999


def test_counts_and_uniforms_that_earlier_commands_wrote(device):
    declarations = "layout(binding = 0) buffer C { uvec3 counts; }; layout(binding = 1) buffer A { float a; };"
    prepare = glsl(declarations, "counts = uvec3(2, 1, 1); a = 3;")
    counts, a, y = gpufs.zeros(3, "u4", device=device), gpufs.zeros((), device=device), gpufs.zeros(256, device=device)
    with gpufs.Queue(device) as queue:
        queue.run(prepare, counts, a, invocations=1)
        queue.run(SAXPY, [1] * 256, y, a=a, groups=counts)
    assert y[:].tolist() == [3] * 128 + [0] * 128


def test_a_queue_refuses_what_it_cannot_do_and_goes_on():
    queue, y = gpufs.Queue("cpu"), gpufs.zeros(4, device="cpu")
    for command, message in [
        (lambda: queue.run(SAXPY, y, np.zeros(4, "f4"), a=1), "not in a gpufs buffer"),
        (lambda: queue.run(SAXPY, y[1:], y[:3], a=1), "starts 4 bytes into its buffer"),
        (lambda: queue.run(SAXPY, y[::2], y[:2], a=1), "strided"),
        (lambda: queue.run(SAXPY, y, gpufs.zeros(4, device="check"), a=1), r"it is on gpufs.Device\('check'\)"),
        (lambda: queue.run(SAXPY, y, y, a=1, groups=y), "three uint32"),
        (lambda: queue.copy(y, y.part(0, 2)), "cannot copy 16 bytes to 8"),
        (lambda: queue.copy(y, y.numpy()), "takes Buffers"),
        (lambda: queue.fill(gpufs.zeros(1, "f8", device="cpu"), 1), "repeats four bytes"),
        (lambda: queue.wait(y.marker, 1, ">"), "compares by >=, <, == or !="),
        (lambda: queue.set(y.marker, 1 << 63), "signed 64-bit"),
        (lambda: queue.set(gpufs.Marker("check"), 1), "takes a Marker on"),
    ]:
        with pytest.raises(gpufs.ArgumentError, match=message):
            command()
    queue.fill(y, 2)
    queue.finish()
    assert y[3] == 2


def test_a_failure_stops_the_queue_with_the_servers_sentence():
    queue = gpufs.Queue("check")
    queue.run(gpufs.Kernel(ROOT / "examples/racy.comp"), gpufs.zeros(64, "u4", device="check"), groups=1)
    for _ in range(2):
        with pytest.raises(gpufs.FindingError, match=r"queue \d+ stopped: packet 0: race: "):
            queue.finish()


def test_python_goes_on_during_a_run():
    flags = gpufs.zeros(2, np.uint32, device="cpu")
    thread = threading.Thread(target=lambda: SPIN(flags, groups=1, timeout=60))
    thread.start()
    until(lambda: flags[0])
    assert flags.device.info("running") == "1"
    flags[1] = 1
    thread.join()


def test_a_timeout_cancels_the_run():
    flags = np.zeros(2, np.uint32)
    with pytest.raises(gpufs.TimedOutError, match=r"main of <shader> was stopped after 0.05 s"):
        SPIN(flags, groups=1, timeout=0.05)
    assert (gpufs.Device().info("running"), flags[1]) == ("0", 0)
    with pytest.raises(gpufs.TimedOutError):
        gpufs.Marker().wait(1, timeout=0)


def test_ctrl_c_cancels_and_the_device_goes_on():
    script = """
        import os, signal, threading, time, gpufs
        from kernels import SAXPY, SPIN

        signal.signal(signal.SIGINT, signal.default_int_handler)

        def press(flags):
            while not flags[0]:
                time.sleep(0.001)
            time.sleep(0.02)
            os.kill(os.getpid(), signal.SIGINT)

        def call(flags):
            SPIN(flags, groups=1)

        def finish(flags, commands=0):
            with gpufs.Queue() as queue:
                queue.run(SPIN, flags, groups=1)
                for _ in range(commands):
                    queue.set(flags.marker, 1)

        def wait(flags):
            flags[0] = 1
            flags.marker.wait(1)

        for block in [call, finish, lambda flags: finish(flags, 10_000), wait]:
            flags = gpufs.zeros(2, "u4")
            try:
                threading.Thread(target=press, args=[flags]).start()
                block(flags)
            except KeyboardInterrupt:
                SAXPY([2], y := gpufs.zeros(1), a=3)
                print(flags.device.info("running"), y[0])
    """
    assert python(script) == "0 6.0\n" * 4


def test_a_server_that_dies_ends_waits_and_is_found_again(servers):
    server, _ = servers.serve("--device", "cpu")
    device = gpufs.Device(connect=servers.socket)
    y, queue = gpufs.array([1], np.float32, device=device), gpufs.Queue(device)
    queue.wait(y.marker, 1)
    server.kill()
    server.wait()
    with pytest.raises(ConnectionError):
        queue.finish()
    with pytest.raises(gpufs.GoneError, match="cannot connect"):
        gpufs.zeros(1, device=device)
    servers.serve("--device", "cpu")
    SAXPY([1], fresh := gpufs.zeros(1, device=device), a=2)
    assert (fresh[0], y[0]) == (2, 1)
    with pytest.raises(gpufs.GoneError, match="the buffer is gone"):
        SAXPY([1], y, a=2)


def test_dlpack_waits_for_the_commands_that_use_the_buffer():
    flags, y, other = gpufs.zeros(2, np.uint32), gpufs.zeros(128), gpufs.zeros(1)
    release = flags.numpy()
    with gpufs.Queue() as queue:
        queue.run(SPIN, flags, groups=1)
        queue.run(SAXPY, [1] * 64, y.numpy()[64:], a=2)
        assert np.from_dlpack(other)[0] == 0
        threading.Timer(0.1, release.__setitem__, [1, 1]).start()
        assert np.from_dlpack(y.part(100, 101))[0] == 2


def test_dlpack_tells_once_of_a_command_that_failed():
    queue, result = gpufs.Queue("check"), gpufs.zeros(64, "u4", device="check")
    queue.run(gpufs.Kernel(ROOT / "examples/racy.comp"), result)
    with pytest.raises(gpufs.FindingError):
        np.from_dlpack(result)
    assert np.from_dlpack(result).shape == (64,)


def test_a_dropped_queue_finishes_its_work():
    flags, y = gpufs.zeros(2, np.uint32), gpufs.zeros(1)
    queue = gpufs.Queue()
    queue.run(SPIN, flags, groups=1)
    queue.fill(y, 5)
    threading.Timer(0.1, flags.__setitem__, [1, 1]).start()
    del queue
    assert y[0] == 5


def test_a_dropped_queue_that_waits_for_a_marker_goes_on_later():
    go, y, queue = gpufs.Marker(), gpufs.zeros(1), gpufs.Queue()
    queues = int(y.device.info("queues"))
    queue.wait(go, 1)
    queue.fill(y, 5)
    del queue
    go.set(1)
    assert np.from_dlpack(y)[0] == 5
    until(lambda: int(y.device.info("queues")) == queues - 1)


def test_a_dropped_queue_that_fails_warns():
    queue = gpufs.Queue("check")
    queue.run(gpufs.Kernel(ROOT / "examples/racy.comp"), gpufs.zeros(64, "u4", device="check"))
    with pytest.warns(RuntimeWarning, match="failed after it was dropped: .*race"):
        del queue


def test_a_program_that_ends_finishes_its_queues_or_says_why_not(servers):
    _, address = servers.serve("--listen", servers.folder / "ending", "--device", "cpu")
    y = gpufs.zeros(2, np.uint32, device=gpufs.Device(connect=address))
    script = """
        import sys, threading, warnings, gpufs
        from kernels import SPIN

        warnings.showwarning = lambda message, *_: print(message)
        gpufs.use(gpufs.Device(connect=sys.argv[1]))
        flags, busy, held = gpufs.zeros(2, "u4"), gpufs.Queue(), gpufs.Queue()
        busy.run(SPIN, flags, groups=1)
        busy.fill(gpufs.window(sys.argv[2], "u4"), 7)
        held.wait(gpufs.Marker(), 1)
        timer = threading.Timer(0.3, flags.__setitem__, [1, 1])
        timer.daemon = True
        timer.start()
    """
    assert "while a queue was waiting for a marker" in python(script, address, y.address)
    assert y[1] == 7
