"""Arrays that lie in gpufs's own buffers."""

import math
import operator
from collections.abc import Iterable, Sequence
from typing import Any, Self, SupportsIndex

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

from . import _cuda, _native, _unfinished
from ._device import Device, as_given, resolve
from ._errors import ArgumentError
from ._link import Span
from ._marker import Marker
from ._operators import Operators
from ._png import png_of
from ._storage import Address, Storage, bytes_at

Shape = SupportsIndex | Sequence[SupportsIndex]


class Buffer(_native.Exporter, Operators):
    """An array in C order, which shaders use where it lies. `zeros`, `array` and `window` make one.

    It works in NumPy's operators and functions, whose results are ordinary arrays.
    NumPy and PyTorch see a host buffer with no copy, and CUDA a device buffer. It pickles as its address.
    """

    __slots__ = ("__weakref__", "_array", "_offset", "_storage", "dtype", "nbytes", "shape")
    shape: tuple[int, ...]
    dtype: np.dtype[Any]
    nbytes: int
    _storage: Storage
    _offset: int
    _array: NDArray[Any] | None

    def __new__(cls) -> Self:
        raise ArgumentError("a Buffer is made by gpufs.zeros, gpufs.array or gpufs.window")

    @property
    def device(self) -> Device:
        return self._storage.device

    @property
    def marker(self) -> Marker:
        """That of the whole buffer, which all its parts and windows share."""
        return Marker._of(self._storage)

    @property
    def address(self) -> Address:
        """What `window`, the `bus` file and the other libraries need to reach it."""
        whole = self._storage.address
        return Address(self.nbytes, whole.surface + self._offset, whole.marker)

    def publish(self, name: str | None = None, *, users: Iterable[str | int] | None = None) -> None:
        """Lets `window` find the whole buffer by a name, or lets these other users of the server reach it."""
        if users is not None:
            self._storage.memory().share([users] if isinstance(users, str) else [str(user) for user in users])
        if name is not None:
            self._storage.memory().set_name(name)

    def part(self, start: int | None, stop: int | None) -> "Buffer":
        """The rows `start:stop`, as a Buffer on the same memory."""
        rows = range(len(self))[start:stop]
        offset = self._offset + rows.start * math.prod(self.shape[1:]) * self.dtype.itemsize
        return view(self._storage, offset, (len(rows), *self.shape[1:]), self.dtype)

    def numpy(self) -> NDArray[Any]:
        """The memory itself, if it is mapped: if it is a host buffer, and not across a network. Else a copy."""
        if (mapped := self._mapped()) is not None:
            return mapped.view()
        copy = np.empty(self.shape, self.dtype)
        self._storage.memory().read(self._offset, copy)
        return copy

    def __getitem__(self, key: Any) -> Any:
        """As on `numpy()`. A copy is read-only, since writing to it would not reach the buffer."""
        if (mapped := self._mapped()) is not None:
            return mapped[key]
        rows, key = self._narrow(key)
        copy = rows.numpy()
        copy.flags.writeable = False
        return copy[key]

    def __setitem__(self, key: Any, value: Any) -> None:
        if (mapped := self._mapped()) is not None:
            mapped[key] = value
            return
        rows, key = self._narrow(key)
        if key is Ellipsis and isinstance(value, np.ndarray) and (value.shape, value.dtype) == (rows.shape, rows.dtype):
            new = np.ascontiguousarray(value)
        else:
            new = np.zeros(rows.shape, rows.dtype) if key is Ellipsis else rows.numpy()
            new[key] = value
        self._storage.memory().write(rows._offset, new)

    def _narrow(self, key: Any) -> tuple["Buffer", Any]:
        """The rows that an index touches, and the index into those."""
        if self.shape and isinstance(key, slice) and key.step in (None, 1):
            return self.part(key.start, key.stop), ...
        if self.shape and isinstance(key, int | np.integer) and not isinstance(key, bool):
            row = range(len(self))[key]
            return self.part(row, row + 1), 0
        return self, key

    def _mapped(self) -> NDArray[Any] | None:
        is_unknown = self._array is None or self._storage.pages == "stale"
        if is_unknown and (memory := self._storage.mapped()) is not None:
            self._array = np.ndarray(self.shape, self.dtype, memory, self._offset)
        return self._array

    def _span(self) -> Span:
        return self._storage.memory(), self._offset, self.nbytes

    def _exported(self) -> NDArray[Any]:
        mapped = self._mapped()
        if mapped is None:
            raise BufferError("only a host buffer on this machine has memory to lend; .numpy() makes a copy")
        if self.dtype.kind == "V":
            # The protocol's formats lose padding, and NumPy would prefer them to `__array__`.
            raise BufferError("a buffer of records is lent by .numpy() alone")
        return mapped

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> NDArray[Any]:
        if copy is False and self._mapped() is None:
            raise ArgumentError("only a host buffer on this machine can be an array without a copy")
        return np.array(self.numpy(), dtype, copy=copy)

    def __dlpack_device__(self) -> tuple[int, int]:
        if self._mapped() is not None:
            return _cuda.DLPACK_CPU, 0
        return _cuda.DLPACK_CUDA, self._storage.cuda().ordinal

    def __dlpack__(
        self,
        *,
        stream: Any = None,
        max_version: tuple[int, int] | None = None,
        dl_device: tuple[int, int] | None = None,
        copy: bool | None = None,
    ) -> Any:
        """Waits for the commands on this process's queues that use it."""
        _unfinished.wait_for_buffer(self._storage.address.marker)
        wants_host_copy = dl_device is not None and dl_device[0] == _cuda.DLPACK_CPU and copy is not False
        if self._mapped() is not None or wants_host_copy:
            return self.numpy().__dlpack__(max_version=max_version, dl_device=dl_device, copy=copy)
        imported = self._storage.cuda()
        if copy or dl_device not in (None, (_cuda.DLPACK_CUDA, imported.ordinal)):
            raise BufferError("device memory is lent only where it lies, and with no copy")
        memory = bytes_at(imported.pointer, self._storage.address.size, self._storage)
        capsule = np.ndarray(self.shape, self.dtype, memory, self._offset).__dlpack__(max_version=max_version)
        _cuda.relabel(capsule, imported.ordinal)
        return capsule

    def __len__(self) -> int:
        if not self.shape:
            raise ArgumentError("a buffer with no dimensions has no rows")
        return self.shape[0]

    def __iter__(self) -> Any:
        return iter(self[...])

    def __reduce__(self) -> tuple[Any, ...]:
        return view, (self._storage, self._offset, self.shape, self.dtype)

    def __copy__(self) -> "Buffer":
        return array(self, host=self._mapped() is not None, device=self.device)

    def __deepcopy__(self, _: object) -> "Buffer":
        return self.__copy__()

    def _repr_png_(self) -> bytes | None:
        """For a notebook, which shows it if it is a picture."""
        return png_of(self)

    def __repr__(self) -> str:
        return f"<gpufs.Buffer {self.shape} {self.dtype} at {self.address.surface:#x}>"


def view(storage: Storage, offset: int, shape: tuple[int, ...], dtype: np.dtype[Any]) -> Buffer:
    self = _native.Exporter.__new__(Buffer)
    self._storage, self._offset, self._array = storage, offset, None
    self.shape, self.dtype, self.nbytes = shape, dtype, math.prod(shape) * dtype.itemsize
    return self


def _form(shape: Shape, dtype: DTypeLike) -> tuple[tuple[int, ...], np.dtype[Any]]:
    sides = tuple(map(operator.index, shape)) if isinstance(shape, Iterable) else (operator.index(shape),)
    full = np.dtype(dtype)
    if full.hasobject or not full.itemsize:
        raise ArgumentError(f"a buffer cannot hold the dtype {full}")
    if any(side < 0 for side in sides) or math.prod(sides) * full.itemsize >= 1 << 63:
        raise ArgumentError(f"no buffer has the shape {sides}")
    return sides + full.shape, full.base


def zeros(
    shape: Shape, dtype: DTypeLike = np.float32, *, host: bool = True, device: Device | str | None = None
) -> Buffer:
    """A new buffer. With `host=False` it is in the device's own memory: on a GPU that is faster, but not mapped."""
    sides, base = _form(shape, dtype)
    chosen = resolve(device)
    link = chosen._link()
    return view(Storage.of(chosen, link, link.allocate(math.prod(sides) * base.itemsize, host)), 0, sides, base)


def array(
    values: ArrayLike, dtype: DTypeLike | None = None, *, host: bool = True, device: Device | str | None = None
) -> Buffer:
    """A new buffer with a copy of the values. `host` is as for `zeros`."""
    source = np.asarray(values, dtype)
    buffer = zeros(source.shape, source.dtype, host=host, device=device)
    buffer[...] = source
    return buffer


def window(
    where: str | tuple[int, int, int],
    dtype: DTypeLike = np.uint8,
    shape: Shape | None = None,
    *,
    device: Device | str | None = None,
) -> Buffer:
    """The very memory and marker of a buffer on the device's server, of any process.

    `where` is its published name, `USER/NAME` for another user's, or its address, which may be text.
    """
    chosen = as_given(device)
    link = chosen._link()
    is_name = isinstance(where, str) and len(where.split()) <= 1
    address = link.connection.lookup(str(where)) if is_name else _address(where)
    sides, base = _form(address[0] // max(np.dtype(dtype).itemsize, 1) if shape is None else shape, dtype)
    size = math.prod(sides) * base.itemsize
    if size > address[0] or (shape is None and size != address[0]):
        raise ArgumentError(f"the buffer has {address[0]} bytes, and {sides} of {base} are {size}")
    return view(Storage.of(chosen, link, link.connection.window(address, True)), 0, sides, base)


def _address(where: str | tuple[int, int, int]) -> Address:
    try:
        address = Address(*(int(word, 0) for word in where.split()) if isinstance(where, str) else where)
        if all(0 <= number < 1 << 64 for number in address):
            return address
    except (TypeError, ValueError):
        pass
    raise ArgumentError(f"{where!r} is neither a name nor an address, which is SIZE 0xSURFACE 0xMARKER")
