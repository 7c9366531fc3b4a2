"""A shader over the chunks of Dask arrays. The manual is docs/dask.md."""

import operator
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import accumulate
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ._errors import ArgumentError
from ._foreign import read_only
from ._kernel import Kernel
from ._native import Parameter, Shader
from ._program import flattened

try:
    import dask.array as da
    from dask.array.overlap import ensure_minimum_chunksize, overlap
except ImportError as error:
    raise ImportError("gpufs.dask needs Dask: pip install 'dask[array]'") from error

__all__ = ["Chunk", "map_chunks"]

_OPTIONS = ("invocations", "groups", "timeout")
_BOUNDARIES = ("reflect", "nearest", "periodic", "none")


class Chunk(NamedTuple):
    """What the shader is given of the whole, halo included, in elements along each axis."""

    # Negative where the halo lies outside.
    origin: tuple[int, ...]
    shape: tuple[int, ...]


def map_chunks(
    kernel: Kernel, /, *arrays: Any, halo: int | Sequence[int] = 0, boundary: str | float = "reflect", **named: Any
) -> Any:
    """Calls the kernel on each chunk of the Dask arrays among its arguments, and returns its results as Dask arrays.

    The results are the storage buffers that are left out, or else those of the Dask arrays that it may write: one
    array, or a tuple in the order of their bindings. Other arguments go to every call as they are, but a function is
    called with the `Chunk` first. Each chunk comes with `halo` more elements on each side. Past the array's edges those
    are as `boundary` says: "reflect", "nearest", "periodic", a number, or "none" to have none there.
    """
    named = flattened(named)
    program = kernel._source.program({name: named[name] for name in named if not callable(named[name])})
    shader, storage = program.shader, [whole for whole in program.slots if whole.is_storage]
    if len(arrays) > len(storage):
        raise ArgumentError(f"{shader.entry} has {len(storage)} storage buffers, not {len(arrays)}:\n{shader}")
    for whole, array in zip(storage, arrays, strict=False):
        if any(parameter.slot == whole.slot for parameter in _parameters(shader, named).values()):
            raise ArgumentError(f"{whole} is given twice")
        named[whole.slot_name] = array
    given = _parameters(shader, named)
    chunked = {name: named.pop(name) for name in list(named) if isinstance(named[name], da.Array)}
    if unknown := chunked.keys() - given.keys():
        raise ArgumentError(f"{min(unknown)} is no buffer that {shader.entry} uses:\n{shader}")
    grid = _grid({given[name]: array for name, array in chunked.items()})
    depths = _depths(halo, boundary, grid)

    taken = {parameter.slot for parameter in given.values()}
    fresh = [whole for whole in storage if whole.slot not in taken and whole.is_writable and whole.is_array]
    # Vectors and matrices have no padding here, as no one would want to keep it.
    outputs = {whole.slot_name: whole.dtype(False) for whole in fresh} or {
        name: np.dtype((array.dtype, array.shape[len(grid) :]))
        for name, array in sorted(chunked.items(), key=lambda item: given[item[0]].slot)
        if given[name].is_writable
    }
    if not outputs:
        raise ArgumentError(f"{shader.entry} has no result: leave out an array that it writes:\n{shader}")
    # Mistakes are better found now than on a worker.
    program.plan(0, [name for name in {**chunked, **named, **outputs} if name not in _OPTIONS])

    # A halo comes from the next chunk alone.
    first = next(iter(chunked.values()))
    chunks = tuple(ensure_minimum_chunksize(depth, sides) for depth, sides in zip(depths, first.chunks, strict=False))
    task = _Task(kernel, tuple(chunked), named, outputs, grid, depths, boundary != "none")
    results = _map(task, [_with_halo(array, chunks, depths, boundary) for array in chunked.values()], chunks)
    return results[0] if len(results) == 1 else tuple(results)


def _parameters(shader: Shader, named: Mapping[str, Any]) -> dict[str, Parameter]:
    return {name: found for name in named if name not in _OPTIONS and (found := shader.find(name))}


def _grid(chunked: Mapping[Parameter, Any]) -> tuple[int, ...]:
    """How the shader's elements are arranged: the arrays' shape, less the axes of a vector or a struct."""
    if not chunked:
        raise ArgumentError("at least one argument must be a Dask array")
    grids = {}
    for parameter, array in chunked.items():
        if np.isnan(array.shape).any():
            raise ArgumentError(f"the chunks of {parameter} have unknown sizes; call its compute_chunk_sizes()")
        if not parameter.is_storage or not parameter.is_open:
            raise ArgumentError(
                f"{parameter} is {parameter.type_name}, and only an array with no length can be chunked"
            )
        grid = parameter.fit(array.dtype, array.shape, None).shape
        if not grid or grid != array.shape[: len(grid)]:
            raise ArgumentError(f"{parameter} is {parameter.type_name}, so its elements need a last axis of their own")
        grids[f"{parameter.name} {grid}"] = grid
    if len(set(grids.values())) > 1:
        raise ArgumentError(f"the Dask arrays' elements must be arranged alike, unlike {' and '.join(grids)}")
    return next(iter(grids.values()))


def _depths(halo: int | Sequence[int], boundary: str | float, grid: tuple[int, ...]) -> tuple[int, ...]:
    depths = tuple(halo) if isinstance(halo, Sequence) else (halo,) * len(grid)
    fits = len(depths) == len(grid) and all(isinstance(depth, int | np.integer) for depth in depths)
    if not fits or not all(0 <= depth <= side for depth, side in zip(depths, grid, strict=True)):
        raise ArgumentError(f"halo is a number of elements, or one for each axis, from 0 to {grid}; not {halo!r}")
    if boundary not in _BOUNDARIES and not isinstance(boundary, int | float | np.number):
        raise ArgumentError(f"boundary is a number or one of {', '.join(_BOUNDARIES)}; not {boundary!r}")
    return tuple(map(int, depths))


def _with_halo(array: Any, chunks: tuple[tuple[int, ...], ...], depths: tuple[int, ...], boundary: str | float) -> Any:
    array = array.rechunk(chunks + (-1,) * (array.ndim - len(chunks)))
    if not any(depths):
        return array
    return overlap(array, dict(enumerate(depths)), dict.fromkeys(range(len(depths)), boundary), allow_rechunk=False)


@dataclass(frozen=True)
class _Task:
    kernel: Kernel
    inputs: tuple[str, ...]
    constants: dict[str, Any]
    outputs: dict[str, np.dtype[Any]]
    grid: tuple[int, ...]
    depths: tuple[int, ...]
    has_outer_halo: bool

    def __call__(self, *blocks: NDArray[Any]) -> tuple[NDArray[Any], ...]:
        """The inputs' chunks come first, and then for each axis where this one starts and stops."""
        named: dict[str, Any] = {}
        for name, block in zip(self.inputs, blocks, strict=False):
            # Other tasks may be reading it.
            named[name] = block.copy() if name in self.outputs else read_only(block)
        ranges = [(int(block[0, 0]), int(block[0, 1])) for block in blocks[len(self.inputs) :]]
        before = [
            depth * (self.has_outer_halo or start > 0) for depth, (start, _) in zip(self.depths, ranges, strict=True)
        ]
        origin = tuple(start - depth for (start, _), depth in zip(ranges, before, strict=True))
        chunk = Chunk(origin, blocks[0].shape[: len(self.grid)])
        named |= {name: np.zeros(chunk.shape, dtype) for name, dtype in self.outputs.items() if name not in named}
        named |= {name: _constant(value, chunk) for name, value in self.constants.items()}
        self.kernel(**named)
        inside = tuple(slice(depth, depth + stop - start) for depth, (start, stop) in zip(before, ranges, strict=True))
        return tuple(named[name][inside] for name in self.outputs)


def _constant(value: Any, chunk: Chunk) -> Any:
    return value(chunk) if callable(value) else read_only(value) if isinstance(value, np.ndarray) else value


def _map(task: _Task, inputs: list[Any], chunks: tuple[tuple[int, ...], ...]) -> list[Any]:
    axes = [f"axis {axis}" for axis in range(len(chunks))]
    pairs: list[Any] = []
    for number, array in enumerate(inputs):
        pairs += [array, (*axes, *(f"input {number} axis {axis}" for axis in range(len(axes), array.ndim)))]
    for axis, sides in zip(axes, chunks, strict=True):
        ranges = np.array([(stop - side, stop) for side, stop in zip(sides, accumulate(sides), strict=True)])
        pairs += [da.from_array(ranges, chunks=(1, 2)), (axis, "ends")]
    tuples = da.blockwise(
        task,
        axes,
        *pairs,
        meta=np.empty((0,) * len(axes), object),
        adjust_chunks=dict(zip(axes, chunks, strict=True)),
        align_arrays=False,
        concatenate=True,
        token="gpufs",
    )
    results = []
    for position, dtype in enumerate(task.outputs.values()):
        inner = {f"inner {axis}": side for axis, side in enumerate(dtype.shape)}
        meta = np.empty((0,) * (len(axes) + len(inner)), dtype.base)
        results.append(
            da.blockwise(operator.getitem, [*axes, *inner], tuples, axes, position, None, new_axes=inner, meta=meta)
        )
    return results
