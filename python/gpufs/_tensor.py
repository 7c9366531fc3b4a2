"""Tensors that CUDA allocated. Vulkan cannot reach those, so a shader works on copies that both can reach."""

import contextlib
import math
import sys
from collections.abc import Iterator
from types import ModuleType
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ._buffer import Buffer, view, zeros
from ._device import Device
from ._errors import ArgumentError
from ._link import KEPT_BYTES
from ._storage import Storage


def library_of(value: object) -> ModuleType | None:
    """The package that its type or a base of that comes from, if that takes arrays by DLPack."""
    packages = (sys.modules.get(kind.__module__.partition(".")[0]) for kind in type(value).__mro__)
    return next((package for package in packages if hasattr(package, "from_dlpack")), None)


class CudaTensor:
    """Its own library does the copying, since that knows its strides and the stream that is at work on it."""

    def __init__(self, value: Any, library: ModuleType, shape: tuple[int, ...], dtype: np.dtype[Any]):
        self.shape, self.dtype = shape, dtype
        self._value, self._library = value, library
        self._copy: Any = None

    def copy_to(self, copy: Buffer | NDArray[Any]) -> None:
        with self._explained("copy an array to " + ("the GPU" if isinstance(copy, Buffer) else "the host")):
            self._copy = self._library.from_dlpack(copy)
            self._copy[...] = self._value

    def copy_back(self, name: str) -> None:
        with self._explained(f"write the results into {name}, which the shader does not declare read-only"):
            self._value[...] = self._copy

    @contextlib.contextmanager
    def _explained(self, job: str) -> Iterator[None]:
        try:
            yield
        except (BufferError, RuntimeError, TypeError, ValueError) as error:
            raise ArgumentError(f"{self._library.__name__} cannot {job}: {error}") from None


def copy_in(tensors: list[CudaTensor], device: Device, spare: list[Storage]) -> list[Buffer | NDArray[Any]]:
    """The copies are on the device if CUDA can reach that, and else on the host.

    `spare` keeps buffers from call to call, since CUDA takes far longer to import one than to fill it. The last copy
    out of one may still be under way, but lending it to CUDA again waits for that.
    """
    copies: list[Buffer | NDArray[Any]] = []
    taken: list[Storage] = []
    for tensor in tensors:
        size = math.prod(tensor.shape) * tensor.dtype.itemsize
        storage = spare.pop(0) if spare else None
        if storage is None or storage.address.size < size:
            storage = _shared_with_cuda(size, device)
        if storage is None:
            copies.append(np.empty(tensor.shape, tensor.dtype))
        else:
            copies.append(view(storage, 0, tensor.shape, tensor.dtype))
            taken.append(storage)
        tensor.copy_to(copies[-1])
    spare[:0] = taken
    while sum(storage.address.size for storage in spare) > KEPT_BYTES:
        spare.pop()
    return copies


def _shared_with_cuda(size: int, device: Device) -> Storage | None:
    """None if the device is no GPU of CUDA's, or is across a network."""
    if size and device._link().connection.gpu_uuid() is not None:
        storage = zeros(size, np.uint8, host=False, device=device)._storage
        with contextlib.suppress(BufferError):
            storage.cuda()
            return storage
    return None
