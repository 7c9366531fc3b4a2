"""How many invocations a call runs."""

import math
import operator
from collections.abc import Sequence
from typing import Any, SupportsIndex

import numpy as np

from ._arguments import Argument
from ._buffer import Buffer
from ._device import Device
from ._errors import ArgumentError
from ._link import Span
from ._native import address_of
from ._storage import locate

Counts = SupportsIndex | Sequence[SupportsIndex]
Sides = tuple[int, int, int]


def counts(option: str, given: Any) -> Sides:
    try:
        sides = [given] if type(given) is int else [*map(operator.index, given if np.ndim(given) else [given])]
    except (TypeError, ValueError):
        sides = []
    if not 1 <= len(sides) <= 3 or min(sides) < 0 or max(sides) >> 32:
        raise ArgumentError(f"{option} is one to three counts below 2**32, along x, y and z, not {given!r}")
    x, y, z = (*sides, 1, 1)[:3]
    return x, y, z


def indirect(groups: Any, device: Device) -> Span | None:
    """Where the counts lie, if that is in a buffer."""
    if isinstance(groups, Buffer):
        storage, offset, is_dense = groups._storage, groups._offset, True
    elif isinstance(groups, np.ndarray) and (found := locate(address_of(groups))):
        (storage, offset), is_dense = found, groups.flags.c_contiguous
    else:
        return None
    if groups.dtype != np.uint32 or groups.nbytes < 12 or not is_dense or storage.device is not device:
        raise ArgumentError(f"groups in a buffer are three uint32 in a row, on {device!r}; it was given {groups!r}")
    return storage.memory(), offset, 12


def leading_shape(arguments: list[Argument]) -> tuple[int, ...] | None:
    """That of the largest array, unless the shader writes a smaller one, as a reduction or a product may."""
    lead, most, least_written, fixed = None, -1, math.inf, None
    for argument in arguments:
        shape, parameter = argument.fit.shape, argument.parameter
        if shape is None:
            continue
        count = math.prod(shape)
        if (parameter.type.length or 0) > 1:
            fixed = shape if fixed is None or count > math.prod(fixed) else fixed
            continue
        if count > most or (count == most and lead is not None and len(shape) > len(lead)):
            lead, most = shape, count
        if parameter.slot.is_writable and count < least_written:
            least_written = count
    return fixed if lead is None else lead if least_written >= most else None


def covering(shape: tuple[int, ...] | None, workgroup: Sides, arguments: list[Argument]) -> Sides:
    """An invocation for each element. The last axis is x."""
    axes = 3 if workgroup[2] > 1 else 2 if workgroup[1] > 1 else 1
    if shape is not None and (axes == 1 or len(shape) == axes):
        x, y, z = (math.prod(shape), 1, 1) if axes == 1 else (*shape[::-1], 1)[:3]
        if max(x, y, z) >> 32 == 0:
            return x, y, z
    arrays = [f"{each.parameter.name} {each.fit.shape}" for each in arguments if each.fit.shape is not None]
    raise ArgumentError(
        f"add invocations= or groups=: for workgroups of {workgroup}, their number does not follow from "
        + (f"the arrays, whose elements are arranged as {', '.join(arrays)}" if arrays else "any array")
    )
