"""Markers."""

import operator
from typing import Literal, Self

from ._device import Device, resolve
from ._errors import ArgumentError
from ._storage import Storage

Comparison = Literal[">=", "<", "==", "!="]


class Marker:
    """A signed 64-bit number that says "this is ready". It starts at 0, and pickles as its address.

    Every buffer has one. What was written before a marker is set is there after the wait for it.
    """

    def __init__(self, device: Device | str | None = None):
        chosen = resolve(device)
        link = chosen._link()
        self._storage = Storage.of(chosen, link, link.allocate(8, True))

    @classmethod
    def _of(cls, storage: Storage) -> Self:
        self = cls.__new__(cls)
        self._storage = storage
        return self

    @property
    def value(self) -> int:
        return self._storage.marker().get()

    def set(self, value: int) -> None:
        """Stores the value, and wakes those who wait for it."""
        self._storage.marker().set(checked(value))

    def wait(self, value: int, comparison: Comparison = ">=", *, timeout: float | None = None) -> None:
        """Returns once the marker compares so with the value. After `timeout` seconds it raises TimedOutError."""
        self._storage.marker().wait(comparison, checked(value), timeout)

    def __repr__(self) -> str:
        return f"<gpufs.Marker at {self._storage.address.marker:#x}>"


def checked(value: int) -> int:
    if not hasattr(value, "__index__") or not -(1 << 63) <= operator.index(value) < 1 << 63:
        raise ArgumentError(f"a marker holds a signed 64-bit integer, not {value!r}")
    return value
