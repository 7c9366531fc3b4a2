"""Kernels: shaders that are called like functions."""

import os
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from . import _arguments
from ._buffer import Buffer
from ._device import Device, choice, resolve
from ._errors import Error, TimedOutError, of_run
from ._grid import Counts
from ._program import Call
from ._signature import flattened
from ._source import Source

# A worker gets the same kernel with every task, and must compile it only once.
_unpickled: dict[str, Source] = {}
_MAX_UNPICKLED = 256


class Kernel:
    """An entry point of a compute shader in WGSL, GLSL, HLSL or SPIR-V: its text, its bytes or its file's path.

    It runs on `device`, else where its first gpufs array is, else on the default device. It is compiled for each at its
    first call there. Any number of threads may call it, and it can be pickled.
    """

    def __init__(
        self,
        source: str | bytes | os.PathLike[str],
        entry: str | None = None,
        *,
        defines: Mapping[str, object] | None = None,
        include: Iterable[str | os.PathLike[str]] = (),
        device: Device | str | None = None,
    ):
        self._source = Source(source, entry, defines or {}, include)
        self._device = device

    def __call__(
        self,
        /,
        *arrays: Any,
        invocations: Counts | None = None,
        groups: Counts | Buffer | np.ndarray[Any, Any] | None = None,
        timeout: float | None = None,
        **named: Any,
    ) -> None:
        """Runs the shader, and returns when its results are in the arrays.

        `arrays` are its storage buffers in order. Any buffer, member of a block or constant may be given by name.
        Without `invocations` or `groups`, which count along x, y and z, one invocation runs for each element of the
        largest array. Ctrl-C cancels the run, as does the passing of `timeout` seconds.
        """
        call = self._call(arrays, named)
        device = choice.forced or resolve(self._device or call.home())
        link = device._link()
        code, grid = call.program.code(link), call.grid(device, groups, invocations)
        lane = link.take_lane()
        try:
            bindings, push = call.bind(device, lane, False)
            try:
                lane.queue.run(code, bindings, push, grid, timeout)
            except BaseException as error:
                # A queue that has stopped is of no more use, and a GPU may still be writing the scratch memory.
                stopped, lane = lane, None  # type: ignore[assignment]
                if isinstance(error, TimedOutError):
                    stopped.queue.stop()
                    raise TimedOutError(f"{self._name()} was stopped after {timeout} s") from None
                if type(error) is Error:
                    raise of_run(error, [code.log()], hide_queue=True) from None
                raise
            if call.copies:
                _arguments.copy_out(call.copies)
        finally:
            if lane is not None:
                lane.recycle()
                link.idle.append(lane)

    def _call(self, arrays: tuple[Any, ...], named: dict[str, Any]) -> Call:
        if dict in map(type, named.values()):
            named = flattened(named)
        return Call(self._source.program(named), arrays, named)

    def dtype(self, name: str, /, **constants: Any) -> np.dtype[Any]:
        """The dtype of an element of that buffer, padding and all, with which it needs no rearranging."""
        ty = self._source.program(constants).signature.find(name).type
        return ty.element.dtype(ty.stride) if ty.is_array and ty.element else ty.dtype()

    @property
    def workgroup_size(self) -> tuple[int, int, int]:
        """Invocations in a workgroup, along x, y and z, while the constants have their defaults."""
        return self._source.program({}).module["workgroup_size"]

    @property
    def log(self) -> str:
        """What the devices have had to say: compile messages, `debugPrintfEXT` output and findings."""
        programs = dict.fromkeys([self._source.first, *self._source.programs.values()])
        return "".join(code.log() for program in programs for code in program.live_codes())

    def _name(self) -> str:
        return f"{self._source.first.module['entry']} of {self._source.path}"

    def __reduce__(self) -> tuple[Any, ...]:
        return _revive, (self._source, self._device)

    def __dask_tokenize__(self) -> object:
        return self._source.digest, repr(self._device)

    def __repr__(self) -> str:
        return f"<gpufs.Kernel {self._name()}, which takes:\n{self._source.first.signature}>"


def _revive(source: Source, device: Device | str | None) -> Kernel:
    if len(_unpickled) >= _MAX_UNPICKLED and source.digest not in _unpickled:
        _unpickled.clear()
    kernel = Kernel.__new__(Kernel)
    kernel._source, kernel._device = _unpickled.setdefault(source.digest, source), device
    return kernel
