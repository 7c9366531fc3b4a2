"""Other libraries' arrays, as NumPy's or as ours."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from ._buffer import Buffer, view
from ._cuda import DLPACK_CUDA
from ._storage import locate

RAW = np.dtype("V1")


class Misfit(Exception):
    """The argument says what would have been taken."""


def adopt(value: Any) -> Buffer | NDArray[Any] | None:
    """An array on the value's own memory; read-only, if it may be a copy. None for numbers and lists."""
    if isinstance(value, Buffer):
        return value
    if isinstance(value, np.ndarray):
        return np.asarray(value)
    if isinstance(value, bytes | bytearray):
        return np.frombuffer(value, RAW)
    if isinstance(value, np.void) or (isinstance(value, list | tuple) and value and isinstance(value[0], np.void)):
        return read_only(np.array(value))
    if isinstance(value, int | float | np.generic | list | tuple):
        return None
    if hasattr(value, "__dlpack__"):
        return _on_gpu(value) if value.__dlpack_device__()[0] == DLPACK_CUDA else _by_dlpack(value)
    try:
        return np.asarray(memoryview(value))
    except TypeError:
        if not hasattr(value, "__array__"):
            return None
    return read_only(value)


def read_only(array: Any) -> NDArray[Any]:
    view = np.asarray(array).view()
    view.flags.writeable = False
    return view


def _by_dlpack(value: Any) -> NDArray[Any]:
    try:
        array = np.from_dlpack(value)
    except (BufferError, RuntimeError, TypeError) as error:
        raise Misfit(f"an array that can be lent by DLPack ({error})") from None
    if not array.flags.writeable and hasattr(value, "__array__"):
        # Early versions of DLPack cannot say that an array may be written.
        other = np.asarray(value)
        if other.flags.writeable and np.may_share_memory(array, other):
            return other
    return array


def _on_gpu(value: Any) -> Buffer:
    try:
        interface = value.__cuda_array_interface__
    except (AttributeError, RuntimeError, TypeError) as error:
        raise Misfit(f"an array that can be lent ({error})") from None
    found = locate(interface["data"][0])
    if found is None or interface.get("strides") is not None:
        raise Misfit(
            "a CUDA tensor only if it is contiguous and lies in a gpufs buffer, "
            "as torch.from_dlpack(gpufs.zeros(shape, dtype, host=False)) does"
        )
    return view(*found, tuple(interface["shape"]), np.dtype(interface["typestr"]))
