"""Work on the program's own arrays, on the devices that this process serves."""

import mmap
import sys
import threading

import numpy as np
import pytest
from harness import until
from kernels import SAXPY, SPIN, glsl, python

import gpufs

pytestmark = pytest.mark.parametrize("name", ["cpu", "check"])


@pytest.fixture(autouse=True)
def default_device(name):
    gpufs.use(name)
    yield
    gpufs.use(None)


class Tensor:
    """Any library's array, known only by DLPack."""

    def __init__(self, source):
        self.__dlpack__, self.__dlpack_device__ = source.__dlpack__, source.__dlpack_device__


@pytest.mark.parametrize("wrap", [np.asarray, Tensor, memoryview])
def test_the_shader_and_the_program_see_each_others_writes(wrap):
    # The second call takes the short way.
    for _ in range(2):
        flags = np.zeros(2, np.uint32)
        thread = threading.Thread(target=SPIN, args=[wrap(flags)], kwargs={"groups": 1, "timeout": 60})
        thread.start()
        until(lambda: flags[0])  # noqa: B023
        flags[1] = 1
        thread.join()


def test_a_tensor_that_is_negated_only_by_a_flag_is_refused():
    x = Tensor(np.ones(4, np.float32))
    x.is_neg = lambda: True
    with pytest.raises(gpufs.ArgumentError, match="resolve_neg"):
        SAXPY(x, np.zeros(4, np.float32), a=1)


def test_no_byte_beside_an_array_is_touched(name):
    """Each array has pages that fault on one side, and on the other side bytes that must stay as they are."""
    script = """
        import contextlib, ctypes, itertools, mmap, sys, numpy as np, gpufs
        from kernels import glsl

        def guarded(size, gap, is_at_end, protection):
            pages = np.frombuffer(mmap.mmap(-1, 3 * mmap.PAGESIZE), np.uint8).reshape(3, -1)
            pages[1] = 7
            for page, allowed in zip(pages, [0, protection, 0]):
                assert ctypes.CDLL(None).mprotect(ctypes.c_void_p(page.ctypes.data), len(page), allowed) == 0
            start = mmap.PAGESIZE - size - gap if is_at_end else gap
            array = pages[1, start : start + size]
            array.flags.writeable = bool(protection & mmap.PROT_WRITE)
            return array, pages[1]

        gpufs.use(sys.argv[1])
        TYPES = {"uint8_t": "u1", "uint": "u4", "uint64_t": "u8"}
        HEAD = "#extension GL_EXT_shader_explicit_arithmetic_types : enable\\n"
        calls = 0
        # Whole vectors; then gathers and scatters, whose idle lanes read the start of the array.
        for (scalar, dtype), at in itertools.product(TYPES.items(), ["i", "(i * 37u) % 128u"]):
            buffers = f"readonly buffer X {{ {scalar} x[]; }}; buffer Y {{ {scalar} y[]; }};"
            body = f"y[{at}] = x[{at}] + x[i - 64u] * x[i + 64u] + {scalar}(1);"
            kernel = glsl(HEAD + buffers, body, "local_size_x = 64")
            for count, gap, is_at_end in itertools.product([0, 1, 2, 7, 8, 9, 33, 64], [0, 1, 4], [False, True]):
                size = count * np.dtype(dtype).itemsize
                x, _ = guarded(size, gap, is_at_end, mmap.PROT_READ)
                y, page = guarded(size, gap, is_at_end, mmap.PROT_READ | mmap.PROT_WRITE)
                try:
                    kernel(x=x.view(dtype), y=y.view(dtype), groups=2)
                except gpufs.FindingError as finding:
                    assert "out of bounds" in str(finding)
                else:
                    assert (y.view(dtype) != x.view(dtype)).all(), (scalar, at, count, gap)
                y[:] = 7
                assert (page == 7).all(), (scalar, at, count, gap)
                calls += 1
        # A filter reads each texel's neighbours, and the grid sticks out on every side.
        body = "ivec2 at = ivec2(gl_GlobalInvocationID) - 1; imageStore(y, at, textureLod(x, vec2(at) / 4, 0) * 2);"
        kernel = glsl("uniform sampler2D x; layout(r8) uniform image2D y;", body, "local_size_x = 8, local_size_y = 8")
        for width, is_at_end in itertools.product([1, 3, 9], [False, True]):
            x, _ = guarded(8 * width, 0, is_at_end, mmap.PROT_READ)
            y, page = guarded(8 * width, 0, is_at_end, mmap.PROT_READ | mmap.PROT_WRITE)
            with contextlib.suppress(gpufs.FindingError):
                kernel(x=x.reshape(8, -1), y=y.reshape(8, -1), groups=(2, 2))
            assert (y == 14).all() and (page != 7).sum() == y.size, width
            calls += 1
        print(calls)
    """
    assert python(script, name) == "294\n"


def test_a_mapped_file_is_read_where_it_lies_and_never_written(tmp_path):
    (path := tmp_path / "numbers").write_bytes(np.arange(1024, dtype=np.float32).tobytes())
    frozen, y = np.memmap(path, np.float32, "r"), np.zeros(1024, np.float32)
    for _ in range(2):
        SAXPY(frozen, y, a=1)
        with pytest.raises(gpufs.ArgumentError, match="the shader wrote to y"):
            SAXPY(y, frozen, a=1)
    assert (y == 2 * frozen).all()
    assert frozen[1023] == 1023


def test_the_native_call_refuses_a_read_only_array_that_the_shader_may_write():
    y = np.zeros(64, np.float32)
    call = SAXPY._call((y.copy(), y), {"a": 1}, None, None, None)
    bindings, push, grid = call.bind(call.link.take_workspace())
    y.flags.writeable = False
    with pytest.raises(ValueError, match="read-only"):
        call.link.caller.run(call.code, bindings, push, grid, None)


@pytest.mark.parametrize("access", ["readonly", ""])
def test_arrays_that_overlap_are_read_as_they_were_before_the_call(access):
    declarations = f"layout(binding = 0) {access} buffer X {{ int x[]; }}; layout(binding = 1) buffer Y {{ int y[]; }};"
    kernel = glsl(declarations, "y[i] = x[x.length() - 1 - i];")
    for start in [200, 200, 0, 2, 100, 198, 200, 2]:
        both = np.arange(400, dtype=np.int32)
        model = both.copy()
        model[start : start + 200] = both[199::-1]
        kernel(both[:200], both[start : start + 200])
        np.testing.assert_array_equal(both, model)


def test_an_array_is_held_during_its_run_and_no_longer():
    memory = mmap.mmap(-1, 8)
    thread = threading.Thread(target=lambda: SPIN(memoryview(memory).cast("I"), groups=1, timeout=60))
    thread.start()
    until(lambda: memory[0])
    with pytest.raises(BufferError):
        memory.close()
    memory[4] = 1
    thread.join()
    memory.close()
    y = np.zeros(64, np.float32)
    references = sys.getrefcount(y)
    for _ in range(3):
        SAXPY(y.copy(), y, a=1)
    assert sys.getrefcount(y) == references


def test_a_run_has_let_go_of_its_arrays_when_its_call_raises(name):
    """The shader never stops writing, and its memory is unmapped at once."""
    script = """
        import mmap, signal, sys, time, numpy as np, gpufs
        from kernels import glsl

        gpufs.use(sys.argv[1])
        endless = glsl("coherent buffer B { uint v[]; };", "while (v[i] != 0xffffffffu) v[i] ^= 1u;")
        signal.signal(signal.SIGALRM, signal.default_int_handler)
        for timeout in [0.1, 0, 0.02, None, None]:
            memory = mmap.mmap(-1, 1 << 16)
            try:
                signal.setitimer(signal.ITIMER_REAL, 0.02 if timeout is None else 0)
                endless(memoryview(memory).cast("I"), timeout=timeout)
            except (KeyboardInterrupt, TimeoutError) as error:
                print(type(error).__name__, gpufs.Device(sys.argv[1]).info("running"))
            memory.close()
            time.sleep(0.01)
    """
    assert python(script, name) == "TimedOutError 0\n" * 3 + "KeyboardInterrupt 0\n" * 2


def test_a_signals_handler_may_call_kernels_while_its_thread_is_in_a_call(name):
    script = """
        import signal, sys, numpy as np, gpufs
        from kernels import SPIN

        def handler(*_):
            if flags[0]:
                signal.setitimer(signal.ITIMER_REAL, 0)
                SPIN(own := np.uint32([0, 1]))
                flags[1] = own[0]

        gpufs.use(sys.argv[1])
        flags = np.zeros(2, np.uint32)
        signal.signal(signal.SIGALRM, handler)
        signal.setitimer(signal.ITIMER_REAL, 0.02, 0.02)
        SPIN(flags)
        print(flags)
    """
    assert python(script, name) == "[1 1]\n"


def test_a_thread_that_nothing_can_interrupt_runs_its_own_call(name):
    """A thread that forks is the child's main one, so there Ctrl-C has to reach it."""
    script = """
        import os, pathlib, signal, sys, threading, numpy as np, gpufs
        from kernels import SPIN

        def print_helpers():
            names = [path.read_text() for path in pathlib.Path("/proc/self/task").glob("*/comm")]
            print(names.count("gpufs-call\\n"), flush=True)

        def work():
            SPIN(np.uint32([0, 1]))
            print_helpers()
            try:
                SPIN(np.uint32([0, 0]), timeout=0.02)
            except TimeoutError:
                print_helpers()
            if child := os.fork():
                os.waitpid(child, 0)
                return
            signal.signal(signal.SIGALRM, signal.default_int_handler)
            SPIN(np.uint32([0, 1]))
            try:
                signal.setitimer(signal.ITIMER_REAL, 0.05)
                SPIN(np.uint32([0, 0]))
            except KeyboardInterrupt:
                print("interrupted", flush=True)
            os._exit(0)

        gpufs.use(sys.argv[1])
        (thread := threading.Thread(target=work)).start()
        thread.join()
    """
    assert python(script, name) == "0\n1\ninterrupted\n"


def test_a_program_may_end_while_a_daemon_thread_is_in_a_call(name):
    script = """
        import sys, threading, time, numpy as np, gpufs
        from kernels import SPIN

        gpufs.use(sys.argv[1])
        flags = np.zeros(2, np.uint32)
        threading.Thread(target=SPIN, args=[flags], daemon=True).start()
        while not flags[0]:
            time.sleep(0.001)
        print("running")
    """
    assert python(script, name) == "running\n"


def test_the_threads_that_a_call_starts_take_none_of_the_programs_signals(name):
    script = """
        import pathlib, re, signal, sys, time, numpy as np, gpufs
        from kernels import SAXPY

        gpufs.use(gpufs.Device(sys.argv[1], threads=2))
        SAXPY(np.ones(4096, np.float32), np.ones(4096, np.float32), a=1)
        masks = []
        while not masks:
            time.sleep(0.05)
            statuses = [path.read_text() for path in pathlib.Path("/proc/self/task").glob("*/status")]
            masks = [int(re.search(r"SigBlk:\\s*(\\w+)", text)[1], 16) for text in statuses if "\\tgpufs-" in text]
        print({mask >> (signal.SIGINT - 1) & 1 for mask in masks})
    """
    assert python(script, name) == "{1}\n"
