"""One device in a process of its own: drivers do not meet, and a crash or a hang costs one row."""

import multiprocessing
import os
import pickle
import statistics
import tempfile
import time
import timeit
from dataclasses import dataclass
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

from case import Case
from devices import DeviceError, Job, Mount, Vulkan

TIMEOUT_S = 120


@dataclass
class Task:
    case: Case
    spirv: bytes
    opencl: str


class OpenCL:
    """The first device of an OpenCL vendors folder, with the interface of devices.py."""

    def __init__(self, vendors: str):
        os.environ["OCL_ICD_VENDORS"] = vendors
        import pyopencl

        self.cl: Any = pyopencl
        self.device = self.cl.get_platforms()[0].get_devices()[0]
        self.name = f"{self.device.name} ({self.device.driver_version})"
        self.context = self.cl.Context([self.device])
        self.queue = self.cl.CommandQueue(self.context)
        self.source = ""

    def load(self, job: Job) -> None:
        flags = self.cl.mem_flags.READ_WRITE | self.cl.mem_flags.COPY_HOST_PTR
        self.buffers = [self.cl.Buffer(self.context, flags, hostbuf=data) for data in job.buffers]
        # Vulkan's float rules are relaxed too.
        (self.kernel,) = self.cl.Program(self.context, self.source).build("-cl-fast-relaxed-math").all_kernels()
        self.kernel.set_args(*self.buffers, *(job.push[i : i + 4] for i in range(0, len(job.push), 4)))
        required_size = self.cl.kernel_work_group_info.COMPILE_WORK_GROUP_SIZE
        self.local = self.kernel.get_work_group_info(required_size, self.device)
        self.grid = [count * size for count, size in zip(job.groups, self.local, strict=True)]

    def run(self) -> None:
        self.cl.enqueue_nd_range_kernel(self.queue, self.kernel, self.grid, self.local).wait()

    def write(self, slot: int, data: bytes) -> None:
        self.cl.enqueue_copy(self.queue, self.buffers[slot], data)

    def read(self, slot: int) -> bytes:
        out = bytearray(self.buffers[slot].size)
        self.cl.enqueue_copy(self.queue, out, self.buffers[slot])
        return bytes(out)

    def free(self) -> None:
        self.buffers = []


class Bench:
    """The worker's side: each public method is a request."""

    def open(self, spec: str) -> str:
        kind, _, place = spec.partition(":")
        kinds: dict[str, type[Mount | Vulkan | OpenCL]] = {"mount": Mount, "vulkan": Vulkan, "opencl": OpenCL}
        self.device = kinds[kind](place)
        return self.device.name

    def load(self, task_file: Path) -> float:
        """Loads and warms a task. Returns the compile time, first dispatch included since drivers compile lazily."""
        with task_file.open("rb") as file:
            task: Task = pickle.load(file)
        self.case, self.job = task.case, task.case.job(task.spirv)
        if isinstance(self.device, OpenCL):
            self.device.source = task.opencl
        stub = Job(task.spirv, [bytes(1 << 16)] * len(self.job.buffers), push=bytes(len(self.job.push)))
        start = time.perf_counter()
        self.device.load(stub)
        self.device.run()
        compile_s = time.perf_counter() - start
        self.device.free()
        self.device.load(self.job)
        self.device.run()
        self._reset()  # what is checked must come from a timed dispatch
        return compile_s

    def time(self, dispatches: int) -> float:
        """The median time of a dispatch, from submission to completion."""
        setup = self._reset if self.case.accumulates else "pass"
        return statistics.median(timeit.repeat(self.device.run, setup, repeat=dispatches, number=1))

    def finish(self) -> None:
        self.case.check(self.device.read)
        self.device.free()

    def _reset(self) -> None:
        for slot in self.case.outputs:
            self.device.write(slot, self.job.buffers[slot])


def _serve(pipe: Connection, cache: str) -> None:
    os.environ.update(
        MESA_SHADER_CACHE_DISABLE="true", __GL_SHADER_DISK_CACHE="0", PYOPENCL_NO_CACHE="1", POCL_CACHE_DIR=cache
    )  # compile times are cold
    bench = Bench()
    while True:
        try:
            request, arguments = pipe.recv()
        except EOFError:
            return
        try:
            pipe.send(getattr(bench, request)(*arguments))
        except Exception as error:
            pipe.send(DeviceError(str(error) or repr(error)))


class Worker:
    """The caller's side. After a failure the next request gets a fresh process."""

    def __init__(self, spec: str, scratch: str):
        self.spec, self.scratch = spec, scratch
        self._start()

    def ask(self, request: str, *arguments: object) -> Any:
        if self.pipe.closed:
            self._start()
        try:
            self.pipe.send((request, arguments))
            reply = self.pipe.recv() if self.pipe.poll(TIMEOUT_S) else DeviceError(f"no answer in {TIMEOUT_S} s")
        except (EOFError, OSError):
            self.process.join(5)
            reply = DeviceError(f"the worker died with status {self.process.exitcode}")
        if isinstance(reply, DeviceError):
            self.close()
            raise reply
        return reply

    def close(self) -> None:
        self.process.kill()
        self.process.join(5)
        self.pipe.close()

    def _start(self) -> None:
        spawn = multiprocessing.get_context("spawn")
        self.pipe, theirs = spawn.Pipe()
        self.process = spawn.Process(target=_serve, args=(theirs, tempfile.mkdtemp(dir=self.scratch)), daemon=True)
        self.process.start()
        theirs.close()
        self.name: str = self.ask("open", self.spec)
