"""A buffer's memory, as each process reaches it, and the way back from a pointer to its buffer."""

import os
import threading
import weakref
from bisect import bisect_left
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from . import _cuda, _native
from ._device import Device
from ._errors import Error, GoneError
from ._link import Link, make_room_for_descriptors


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

    def __init__(self, name: str, server: str | bool, address: Address):
        self.address = address
        self._origin = name, server
        self._device: Device | None = None
        self._link: Link | None = None
        # The newest comes last. Arrays may still point into the earlier ones.
        self._memories: list[_native.Memory] = []
        self._marker: _native.Marker | None = None
        self._cuda: _cuda.Import | None = None
        _by_address.setdefault(address, self)

    @classmethod
    def of(cls, device: Device, link: Link, memory: _native.Memory) -> "Storage":
        self = cls(device.name, device._server, Address(*memory.address()))
        self._device = device
        self._adopt(link, memory)
        return self

    @property
    def device(self) -> Device:
        if self._device is None:
            name, server = self._origin
            try:
                self._device = Device(name, connect=server)
            except GoneError as error:
                raise _gone(error) from None
        return self._device

    def memory(self) -> _native.Memory:
        """Ready for the device to use."""
        link = self.device._link()
        if link is not self._link:
            try:
                self._adopt(link, link.connection.window(self.address))
            except GoneError as error:
                raise _gone(error) from None
            make_room_for_descriptors()
        if self._cuda is not None:
            self._cuda.synchronize()
        return self._memories[-1]

    def _adopt(self, link: Link, memory: _native.Memory) -> None:
        self._memories.append(memory)
        self._link, self._marker, self._cuda = link, None, None
        if (pointer := memory.pointer()) is not None:
            _note(pointer, self)

    def marker(self) -> _native.Marker:
        memory = self.memory()
        if self._marker is None:
            self._marker = memory.marker()
        return self._marker

    def mapped(self) -> NDArray[np.uint8] | None:
        pointer = (self._memories[-1] if self._memories else self.memory()).pointer()
        return None if pointer is None else bytes_at(pointer, self.address.size, self)

    def cuda(self) -> _cuda.Import:
        memory = self.memory()
        if self._cuda is None:
            self._cuda = _cuda.Import(memory, self.device.info("gpu_uuid"))
            _note(self._cuda.pointer, self)
        return self._cuda

    def __reduce__(self) -> tuple[Any, ...]:
        if self._origin[1] is False:
            raise Error(
                "other processes cannot reach this buffer, because this one could not listen on a socket, which takes "
                "/proc and a temporary folder; allocate it on gpufs.Device(connect=True)"
            )
        return _revive, (*self._origin, self.address)


def _revive(name: str, server: str | bool, address: Address) -> Storage:
    return _by_address.get(address) or Storage(name, server, address)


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
# The start and end of each mapping, in order. It is replaced whole, so that readers need no lock.
_mappings: list[tuple[int, int, "weakref.ref[Storage]"]] = []
_noting = threading.Lock()


def _note(start: int, storage: Storage) -> None:
    global _mappings
    end = start + storage.address.size
    with _noting:
        # Whatever started in this range has been unmapped.
        before, after = _mappings[: bisect_left(_mappings, (start,))], _mappings[bisect_left(_mappings, (end,)) :]
        _mappings = [*before, (start, end, weakref.ref(storage)), *after]
        if len(_mappings) > 4 * len(_by_address) + 64:
            _mappings = [mapping for mapping in _mappings if mapping[2]() is not None]


def locate(pointer: int) -> tuple[Storage, int] | None:
    """The buffer that is mapped there, for the processor or for CUDA, and the offset in it."""
    mappings = _mappings
    if index := bisect_left(mappings, (pointer + 1,)):
        start, end, reference = mappings[index - 1]
        if pointer < end and (storage := reference()) is not None:
            return storage, pointer - start
    return None


def _unlock() -> None:
    global _noting
    _noting = threading.Lock()


os.register_at_fork(after_in_child=_unlock)
