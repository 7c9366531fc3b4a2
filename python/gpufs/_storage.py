"""A buffer's memory, as each process reaches it, and the way back from a pointer to its buffer."""

import weakref
from collections.abc import Callable
from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from . import _cuda, _native
from ._device import Device
from ._errors import Error, GoneError
from ._link import Link


class Address(NamedTuple):
    """A place on a server's bus. As text it is `SIZE 0xSURFACE 0xMARKER`, as the ctl files write it."""

    size: int
    surface: int
    marker: int

    def __str__(self) -> str:
        return f"{self.size} {self.surface:#x} {self.marker:#x}"


class Storage:
    """One that was unpickled or inherited becomes a window at its first use.

    Not sooner, since a `multiprocessing.Pool` hangs if unpickling fails.
    """

    __slots__ = (
        "__weakref__",
        "_cuda",
        "_device",
        "_link",
        "_marker",
        "_memory",
        "_origin",
        "_owner",
        "address",
        "pages",
    )

    def __init__(self, address: Address, origin: tuple[str, str | bool] | None):
        self.address = address
        # The device's name and server, if it came from another process.
        self._origin = origin
        self._device: Device | None = None
        self._link: Link | None = None
        self._memory: _native.Memory | None = None
        # The first that it had, which arrays point into.
        self._owner: _native.Memory | None = None
        self._marker: _native.Marker | None = None
        self._cuda: _cuda.Import | None = None
        # A child of `fork` gets a stale copy of pages that are still private, so it maps the buffer anew.
        self.pages: Literal["private", "shared", "stale"] = "private" if origin is None else "shared"
        _by_address.setdefault(address, self)

    @classmethod
    def of(cls, device: Device, link: Link, memory: _native.Memory) -> "Storage":
        self = cls(Address(*memory.address()), None)
        self._device, self._link, self._memory, self._owner = device, link, memory, memory
        return self

    @property
    def device(self) -> Device:
        if self._device is None:
            assert self._origin is not None
            name, server = self._origin
            try:
                self._device = Device(name, connect=server)
            except GoneError as error:
                raise _gone(error) from None
        return self._device

    def memory(self) -> _native.Memory:
        """Ready for the device to use."""
        link = self.device._link()
        if link is not self._link or self._memory is None:
            try:
                self._memory = link.connection.window(self.address, self._owner is None)
            except GoneError as error:
                raise _gone(error) from None
            self._link, self._owner, self._marker, self._cuda = link, self._owner or self._memory, None, None
        if self._cuda is not None:
            self._cuda.synchronize()
        return self._memory

    def marker(self) -> _native.Marker:
        memory = self.memory()
        if self._marker is None:
            self._marker = memory.marker()
        return self._marker

    def mapped(self) -> NDArray[np.uint8] | None:
        pointer = (self._owner or self.memory()).pointer()
        if pointer is None:
            return None
        # A window on a buffer of this process lies in that buffer's pages, whose views must still be found.
        known, offset = locate(pointer) or (None, 0)
        if not known or known.address.marker != self.address.marker or offset + self.address.size > known.address.size:
            mappings.add(pointer, self.address.size, weakref.ref(self))
        return bytes_at(pointer, self.address.size, self)

    def cuda(self) -> _cuda.Import:
        memory = self.memory()
        if self._cuda is None:
            self._cuda = _cuda.Import(memory, self.device._link().connection.gpu_uuid())
            mappings.add(self._cuda.pointer, self.address.size, weakref.ref(self))
        return self._cuda

    def __reduce__(self) -> tuple[Any, ...]:
        return _revive, (*(self._origin or (self.device.name, self.device._address())), self.address)


def _revive(name: str, server: str | bool, address: Address) -> Storage:
    return _by_address.get(address) or Storage(address, (name, server))


def _gone(cause: Error) -> GoneError:
    return GoneError(
        f"the buffer is gone ({cause}); it lives only as long as its server, and while the process that allocated it "
        "keeps a reference"
    )


class _Lender:
    def __init__(self, pointer: int, size: int, owner: object):
        self.owner = owner
        self.__array_interface__ = {"version": 3, "shape": (size,), "typestr": "|u1", "data": (pointer, False)}


def bytes_at(pointer: int, size: int, owner: object) -> NDArray[np.uint8]:
    """An array that keeps the memory's owner alive."""
    return np.asarray(_Lender(pointer, size, owner))


_by_address: "weakref.WeakValueDictionary[Address, Storage]" = weakref.WeakValueDictionary()
mappings = _native.Mappings()
# The buffer that is mapped at a pointer, for the processor or for CUDA, and the offset in it.
locate: Callable[[int], tuple[Storage, int] | None] = mappings.find


def storages() -> list[Storage]:
    """The oldest first."""
    return [storage for reference in _by_address.valuerefs() if (storage := reference())]


def forget_copies() -> None:
    """For a child of `fork`. Another thread may have allocated while the fork was prepared."""
    for storage in storages():
        if storage.pages == "private":
            storage.pages, storage._owner = "stale", None
            del _by_address[storage.address]
