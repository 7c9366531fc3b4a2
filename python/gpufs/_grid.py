"""The options `invocations` and `groups`."""

import operator
from collections.abc import Sequence
from typing import Any, SupportsIndex

import numpy as np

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
