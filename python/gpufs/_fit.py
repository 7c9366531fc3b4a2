"""Whether an array holds a shader's type, and how its numbers get from one layout to the other."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ._types import Leaf, Type

RAW = np.dtype("V1")


class Misfit(Exception):
    """The argument says what the type takes."""


@dataclass(frozen=True, slots=True)
class Fit:
    # How the shader's elements are arranged, or None if the type is no array.
    shape: tuple[int, ...] | None
    # Bytes in the shader's layout.
    size: int
    # For each leaf of an element, the array's and the shader's. None if the layouts are the same.
    pairs: tuple[tuple[Leaf, Leaf], ...] | None = None
    count: int = 0
    strides: tuple[int, int] = (0, 0)

    def pack(self, array: NDArray[Any], memory: NDArray[np.uint8]) -> None:
        source = np.ascontiguousarray(array).reshape(-1).view(np.uint8)
        if self.pairs is None:
            memory[: source.size] = source
        for theirs, ours in self.pairs or ():
            self._numbers(memory, ours, 1)[...] = self._numbers(source, theirs, 0)

    def unpack(self, memory: NDArray[np.uint8], array: NDArray[Any]) -> None:
        whole = array if array.flags.c_contiguous else array.copy()
        destination = whole.reshape(-1).view(np.uint8)
        if self.pairs is None:
            destination[:] = memory[: destination.size]
        for theirs, ours in self.pairs or ():
            self._numbers(destination, theirs, 0)[...] = self._numbers(memory, ours, 1)
        if whole is not array:
            array[...] = whole

    def _numbers(self, memory: NDArray[np.uint8], leaf: Leaf, side: int) -> NDArray[Any]:
        shape, strides = (self.count, *leaf.shape), (self.strides[side], *leaf.strides)
        return np.ndarray(shape, leaf.dtype, memory, leaf.offset if math.prod(shape) else 0, strides)

    def lies_in_place(self, array: NDArray[Any]) -> bool:
        """Whether its numbers are where the shader looks for them, as those of `padded[:, :3]` are."""
        if self.pairs is None:
            return bool(array.flags.c_contiguous)
        (theirs, ours), shape = self.pairs[0], self.shape or ()
        if ours.path or theirs.dtype != ours.dtype or array.shape != shape + ours.shape:
            return False
        strides = [self.strides[1] * math.prod(shape[axis + 1 :]) for axis in range(len(shape))]
        return array.strides == (*strides, *ours.strides)


def fit(ty: Type, dtype: np.dtype[Any], shape: tuple[int, ...]) -> Fit:
    if dtype == RAW:
        return _raw(ty, math.prod(shape))
    if ty.tail:
        whole = ty.with_tail(length := _tail_length(ty, dtype, shape))
        found = fit(whole, dtype, shape)
        return Fit((length,), found.size, found.pairs, found.count, found.strides)
    element, stride = (ty.element, ty.stride) if ty.is_array and ty.element else (ty, ty.size)
    arrangement, pairs, their_stride = (_records if dtype.names else _plain)(element, stride, dtype, shape)
    count, wanted = math.prod(arrangement), ty.length if ty.is_array else 1
    # By an old custom, an array of one goes on to the end of its buffer.
    if count != wanted and wanted is not None and not (ty.is_array and wanted == 1 and count):
        raise Misfit(f"{wanted} element{'s' * (wanted != 1)}, not {count}")
    if pairs is not None and len(pairs) == len(element.leaves) and all(a[1:] == b[1:] for a, b in pairs):
        pairs = None if their_stride == stride else pairs
    return Fit(arrangement if ty.is_array else None, count * stride, pairs, count, (their_stride, stride))


def _raw(ty: Type, size: int) -> Fit:
    if size < ty.size:
        raise Misfit(f"at least {ty.size} bytes, not {size}")
    start, array = ty.tail[1:] if ty.tail else (0, ty)
    return Fit(((size - start) // array.stride,) if array.is_array else None, size)


def _tail_length(ty: Type, dtype: np.dtype[Any], shape: tuple[int, ...]) -> int:
    assert ty.tail is not None
    name, _, array = ty.tail
    if dtype.names and name in dtype.names and dtype[name].shape:
        return int(dtype[name].shape[0])
    each = array.element.count if array.element else 1
    length, rest = divmod(math.prod(shape) - ty.count, each)
    if ty.only_scalar != dtype or len(shape) != 1 or length < 0 or rest:
        flat = "" if ty.only_scalar is None else f", or a flat {ty.only_scalar} array of all its numbers"
        raise Misfit(f"its members by name ({', '.join(member.name for member in ty.members)}){flat}")
    return length


_Match = tuple[tuple[int, ...], tuple[tuple[Leaf, Leaf], ...] | None, int]


def _plain(element: Type, stride: int, dtype: np.dtype[Any], shape: tuple[int, ...]) -> _Match:
    scalar = element.only_scalar
    if scalar is None:
        raise Misfit(f"records with the fields {_fields(element)}; Kernel.dtype gives their dtype")
    if element.text == "u32" and dtype == np.uint8 and shape[-1:] == (4,) and stride == 4:
        return shape[:-1], None, stride
    if dtype.newbyteorder("=") != scalar:
        raise Misfit(f"{scalar}")
    pairs = tuple(
        (theirs._replace(dtype=dtype), ours) for theirs, ours in zip(element.dense.leaves, element.leaves, strict=True)
    )
    if (arrangement := _without_last(shape, element.count)) is not None:
        return arrangement, pairs, element.dense.size
    if len(shape) == 1 and shape[0] % element.count == 0:
        return (shape[0] // element.count,), pairs, element.dense.size
    padded = stride // scalar.itemsize
    if dtype == scalar and (arrangement := _without_last(shape, padded)) is not None:
        return arrangement, None, stride
    sides = ", ".join(map(str, (element.count,) if element.members else element.leaves[0].shape))
    padding = f", or {padded} with its padding, as its stride is {stride} bytes" if padded != element.count else ""
    raise Misfit(f"{element.count} numbers for each {element.text}, as in the shape (..., {sides}){padding}")


def _without_last(shape: tuple[int, ...], numbers: int) -> tuple[int, ...] | None:
    """The shape less the last dimensions, if those hold just so many numbers."""
    return next((shape[:at] for at in range(len(shape), -1, -1) if math.prod(shape[at:]) == numbers), None)


def _records(element: Type, stride: int, dtype: np.dtype[Any], shape: tuple[int, ...]) -> _Match:
    if dtype == element.dtype(stride):
        return shape, None, stride
    if not element.members or dtype.hasobject:
        raise Misfit(f"records with the fields {_fields(element)}" if element.members else f"{element.only_scalar}")
    leaves = Type.of_dtype(dtype).leaves
    theirs = {leaf.path: leaf for leaf in leaves}
    if element.members[0].name == "0" and len(leaves) == len(element.leaves):
        theirs = {ours.path: leaf for ours, leaf in zip(element.leaves, leaves, strict=True)}
    pairs = []
    for ours in element.leaves:
        leaf = theirs.get(ours.path)
        if leaf is None and any(map(is_padding, ours.path)):
            continue
        if leaf is None or leaf.dtype.newbyteorder("=") != ours.dtype or leaf.shape != ours.shape:
            raise Misfit(f"records with the field {_field(ours)}" + (f", not {_field(leaf)}" if leaf else ""))
        pairs.append((leaf, ours))
    return shape, tuple(pairs), dtype.itemsize


def _field(leaf: Leaf) -> str:
    return f"{'.'.join(leaf.path)}: {leaf.dtype}{f' {leaf.shape}' if leaf.shape else ''}"


def _fields(element: Type) -> str:
    return ", ".join(map(_field, element.leaves))


def is_padding(member: str) -> bool:
    """Whether a name is like `_unused`, `pad0` or `padding`."""
    return member.startswith("_") or member.rstrip("0123456789_") in ("pad", "padding")


def convert(value: Any, scalar: np.dtype[Any] | None) -> NDArray[Any]:
    """Numbers as the shader's scalar, by the rules of the `set` command: they must fit, and no float is an integer."""
    try:
        given = np.asarray(value)
    except (ValueError, TypeError):
        raise Misfit("an array, or numbers in lists of equal length") from None
    if given.dtype.kind == "V" or given.dtype == scalar:
        return given
    if scalar is None:
        raise Misfit("a dict of its members, or records of the dtype that Kernel.dtype gives")
    if scalar.kind != "f" and given.size and given.dtype.kind in "fO":
        # NumPy makes floats of a list that has both small integers and huge ones.
        given = np.array(value, object)
        if not all(isinstance(number, int | np.integer) for number in given.flat):
            raise Misfit("integers")
    elif given.dtype.kind not in "biuf":
        raise Misfit("numbers")
    if scalar.kind == "f":
        with np.errstate(over="ignore"):
            converted = given.astype(scalar)
        if np.any(np.isinf(converted) & np.isfinite(given)):
            raise Misfit(f"numbers up to {np.finfo(scalar).max:.6g}")
        return converted
    limits = np.iinfo(scalar)
    if given.size and not limits.min <= int(given.min()) <= int(given.max()) <= limits.max:
        raise Misfit(f"integers from {limits.min} to {limits.max}")
    return given.astype(scalar)
