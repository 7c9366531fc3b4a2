"""Kernels: shaders that are called like functions."""

import operator
import os
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from ._buffer import Buffer
from ._device import Device, choice
from ._errors import ArgumentError, Error, TimedOutError, with_findings
from ._foreign import plain
from ._grid import Counts
from ._program import Call, flattened
from ._repeat import Recipe, Repeat, outline
from ._source import Source, Text

# A worker gets the same kernel with every task, and must compile it only once.
_unpickled: dict[str, Source] = {}
_MAX_UNPICKLED = 256
_MAX_RECIPES = 64


class Kernel:
    """An entry point of a compute shader in any of gpufs's languages: its text, its bytes or its file's path.

    A list of texts and paths is one shader, as if they were joined in that order.

    It runs on `device`, else where its first gpufs array is, else on the default device. It is compiled for each at its
    first call there. Any number of threads may call it, and it can be pickled.
    """

    def __init__(
        self,
        source: Text | Sequence[Text],
        entry: str | None = None,
        *,
        language: str | None = None,
        defines: Mapping[str, object] | None = None,
        include: Iterable[str | os.PathLike[str]] = (),
        device: Device | str | None = None,
    ):
        self._source = Source(source, entry, language, defines or {}, include)
        self._device = device
        self._recipes: dict[tuple[Any, ...], Recipe] = {}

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

        `arrays` are its storage buffers and images in order. Those, samplers, members and constants may go by name.
        Without `invocations` or `groups`, which count along x, y and z, one invocation runs for each element of the
        largest array. Ctrl-C cancels the run, as does the passing of `timeout` seconds.
        """
        call = self._call(arrays, named, groups, invocations, None)
        workspace = call.link.take_workspace()
        try:
            bindings, push, grid = call.bind(workspace)
        except Error:
            workspace.give_back()
            raise
        # After a failure the workspace is dropped: its queue has stopped, and a GPU may still be writing its memory.
        try:
            (workspace.caller or workspace.queue).run(call.code, bindings, push, grid, timeout)
        except TimedOutError:
            if not workspace.caller:
                workspace.queue.stop()
            raise TimedOutError(f"{self._name()} was stopped after {timeout} s") from None
        except Error as error:
            raise with_findings(error, (code.log() for code in [call.code])) from None
        call.copy_out()
        workspace.give_back()

    def _call(
        self,
        arrays: tuple[Any, ...],
        named: dict[str, Any],
        groups: Any,
        invocations: Any,
        queues_device: Device | None,
    ) -> Call | Repeat:
        if dict in map(type, named.values()):
            named = flattened(named)
        values, program = [*arrays, *named.values(), groups], self._source.program(named)
        forms, places = outline(values)
        counts = invocations, None if places[-1] else groups
        key = (program, queues_device, choice.default, choice.forced, choice.checking, counts, forms, *named)
        try:
            recipe = self._recipes.get(key)
        except TypeError:
            # The counts are a list or an array.
            key, recipe = (), None
        if recipe and not recipe.link.is_inherited and recipe.link.connection.is_alive():
            return Repeat(recipe, values, places)
        adopted = [*map(plain, values[:-1])]
        if any(map(operator.is_not, adopted, values)):
            named = dict(zip(named, adopted[len(arrays) :], strict=True))
            return self._call(tuple(adopted[: len(arrays)]), named, groups, invocations, queues_device)
        call = Call(program, arrays, named, (groups, invocations), queues_device or self._device, bool(queues_device))
        # Counts in a buffer or a tensor may change while it stays the same key.
        if key and Recipe.suits(call) and not any(hasattr(each, "__dlpack__") for each in counts):
            if len(self._recipes) >= _MAX_RECIPES:
                self._recipes.clear()
            self._recipes[key] = Recipe(call)
        return call

    def dtype(self, name: str, /, **constants: Any) -> np.dtype[Any]:
        """The dtype of an element of that buffer, padding and all, with which it needs no rearranging."""
        parameter = self._source.program(constants).shader.find(name)
        if parameter is None:
            raise ArgumentError(f"{name} is no buffer that {self._name()} uses")
        return parameter.dtype(True)

    @property
    def workgroup_size(self) -> tuple[int, int, int]:
        """Invocations in a workgroup, along x, y and z, while the constants have their defaults."""
        return self._source.program({}).shader.workgroup_size

    @property
    def log(self) -> str:
        """What the devices have had to say: compile messages, `debugPrintfEXT` output and findings."""
        programs = dict.fromkeys([self._source.first, *self._source.programs.values()])
        return "".join(code.log() for program in programs for code in program.live_codes())

    def _name(self) -> str:
        return f"{self._source.first.shader.entry} of {self._source.path}"

    def __reduce__(self) -> tuple[Any, ...]:
        return _revive, (self._source, self._device)

    def __dask_tokenize__(self) -> object:
        return self._source.digest, repr(self._device)

    def __repr__(self) -> str:
        return f"<gpufs.Kernel {self._name()}, which takes:\n{self._source.first.shader}>"


def _revive(source: Source, device: Device | str | None) -> Kernel:
    if len(_unpickled) >= _MAX_UNPICKLED and source.digest not in _unpickled:
        _unpickled.clear()
    kernel = Kernel.__new__(Kernel)
    kernel._source, kernel._device, kernel._recipes = _unpickled.setdefault(source.digest, source), device, {}
    return kernel
