"""Other libraries' arrays, as NumPy's or as ours."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from ._buffer import Buffer, view
from ._cuda import DLPACK_CUDA
from ._storage import locate
from ._tensor import CudaTensor, library_of

RAW = np.dtype("V1")


class Misfit(Exception):
    """The argument says what would have been taken."""


def adopt(value: Any) -> Buffer | NDArray[Any] | CudaTensor | None:
    """An array on the value's own memory; read-only, if it may be a copy. None for numbers and lists."""
    if isinstance(value, Buffer):
        return value
    if isinstance(value, np.ndarray):
        return np.asarray(value)
    if isinstance(value, bytes | bytearray):
        return np.frombuffer(value, RAW)
    if isinstance(value, np.void) or (isinstance(value, list | tuple) and value and isinstance(value[0], np.void)):
        return read_only(np.array(value))
    if isinstance(value, int | float | complex | np.generic | list | tuple):
        return None
    if hasattr(value, "__dlpack__"):
        return _by_dlpack(value)
    try:
        return np.asarray(memoryview(value))
    except TypeError:
        if not hasattr(value, "__array__"):
            return None
    return read_only(value)


def plain(value: Any) -> Any:
    """Another library's array as an `ndarray` or a `Buffer` on the same memory, if it can be. Else the value."""
    if type(value) in (np.ndarray, Buffer) or not hasattr(value, "__dlpack__"):
        return value
    try:
        array = adopt(value)
    except Misfit:
        return value
    return array if isinstance(array, np.ndarray | Buffer) else value


def read_only(array: Any) -> NDArray[Any]:
    view = np.asarray(array).view()
    view.flags.writeable = False
    return view


def _is_lazy(value: Any) -> bool:
    """PyTorch may conjugate or negate a tensor by a flag alone, which no protocol passes on."""
    return hasattr(value, "is_neg") and bool(value.is_neg() or value.is_conj())


def _by_dlpack(value: Any) -> Buffer | NDArray[Any] | CudaTensor:
    try:
        if value.__dlpack_device__()[0] == DLPACK_CUDA:
            return _on_gpu(value)
        if _is_lazy(value):
            raise Misfit("a tensor whose memory holds its values, as after .resolve_conj().resolve_neg()")
        array = np.from_dlpack(value)
    except (BufferError, RuntimeError, TypeError, ValueError) as error:
        raise Misfit(f"an array that can be lent by DLPack ({error})") from None
    if not array.flags.writeable and hasattr(value, "__array__"):
        # Early versions of DLPack cannot say that an array may be written.
        other = np.asarray(value)
        if other.flags.writeable and np.may_share_memory(array, other):
            return other
    return array


def _on_gpu(value: Any) -> Buffer | CudaTensor:
    try:
        interface = value.__cuda_array_interface__
    except (AttributeError, KeyError, RuntimeError, TypeError) as error:
        raise Misfit(f"an array that can be lent ({error})") from None
    found, shape, dtype = locate(interface["data"][0]), tuple(interface["shape"]), np.dtype(interface["typestr"])
    if found is not None and interface.get("strides") is None and not _is_lazy(value):
        return view(*found, shape, dtype)
    if interface["data"][1] or (library := library_of(value)) is None:
        raise Misfit("a CUDA array only if it can be written, and its library has from_dlpack, as PyTorch has")
    return CudaTensor(value, library, shape, dtype)
