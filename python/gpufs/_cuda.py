"""Device memory as CUDA's, through the driver's library, which is loaded at first use."""

import ctypes
import os
import weakref
from collections.abc import Iterator
from contextlib import contextmanager
from ctypes import byref, c_char_p, c_int, c_uint, c_uint64, c_void_p
from functools import cache

from . import _native

DLPACK_CPU, DLPACK_CUDA = 1, 2
_OPAQUE_FD = 1
# Where `DLTensor.device` lies in each kind of capsule.
_DEVICE_OFFSETS = {b"dltensor": 8, b"dltensor_versioned": 40}


class _HandleDescription(ctypes.Structure):
    """CUDA_EXTERNAL_MEMORY_HANDLE_DESC. The descriptor is one member of a union of 16 bytes."""

    _fields_ = (("type", c_int), ("handle", c_uint64 * 2), ("size", c_uint64), ("flags", c_uint), ("_", c_uint * 16))


class _BufferDescription(ctypes.Structure):
    """CUDA_EXTERNAL_MEMORY_BUFFER_DESC."""

    _fields_ = (("offset", c_uint64), ("size", c_uint64), ("flags", c_uint), ("_", c_uint * 16))


@cache
def _driver() -> ctypes.CDLL:
    try:
        return ctypes.CDLL("libcuda.so.1")
    except OSError as error:
        raise BufferError(_refusal(f"NVIDIA's driver is not installed ({error})")) from None


def _refusal(cause: str) -> str:
    return f"device memory can be lent only to CUDA, but {cause}; use a host buffer, or copy it with .numpy()"


def _call(function: str, *arguments: object) -> None:
    if status := getattr(_driver(), function)(*arguments):
        name = c_char_p()
        _driver().cuGetErrorName(status, byref(name))
        raise BufferError(_refusal(f"{function} failed with {name.value.decode() if name.value else status}"))


@cache
def _gpu(uuid: str | None) -> tuple[int, c_void_p]:
    """CUDA's number for the GPU, and its primary context, which is the one that PyTorch and CuPy use."""
    count, handle, found, context = c_int(), c_int(), ctypes.create_string_buffer(16), c_void_p()
    _call("cuInit", 0)
    _call("cuDeviceGetCount", byref(count))
    for ordinal in range(count.value):
        _call("cuDeviceGet", byref(handle), ordinal)
        _call("cuDeviceGetUuid", found, handle)
        if found.raw.hex() == (uuid or "").replace("-", "").lower():
            _call("cuDevicePrimaryCtxRetain", byref(context), handle)
            return ordinal, context
    raise BufferError(_refusal(f"CUDA does not see the GPU {uuid}"))


@contextmanager
def _current(context: c_void_p) -> Iterator[None]:
    _call("cuCtxPushCurrent_v2", context)
    try:
        yield
    finally:
        _call("cuCtxPopCurrent_v2", byref(c_void_p()))


class Import:
    def __init__(self, memory: _native.Memory, uuid: str | None):
        if uuid is None:
            raise BufferError(_refusal("this device is no GPU"))
        self.ordinal, self._context = _gpu(uuid)
        exported = memory.export()
        if exported is None:
            raise BufferError(_refusal("this device or connection cannot export it"))
        descriptor, allocation_size, offset = exported
        external, pointer = c_void_p(), c_uint64()
        with _current(self._context):
            try:
                handle = _HandleDescription(_OPAQUE_FD, (descriptor, 0), allocation_size)
                _call("cuImportExternalMemory", byref(external), byref(handle))
            except BufferError:
                # Only an import that succeeds takes it over.
                os.close(descriptor)
                raise
            weakref.finalize(self, _release, os.getpid(), self._context, external, pointer).atexit = False
            part = _BufferDescription(offset, memory.address()[0])
            _call("cuExternalMemoryGetMappedBuffer", byref(pointer), external, byref(part))
        self.pointer = pointer.value

    def synchronize(self) -> None:
        """Waits for all that CUDA has been asked to do on this GPU, since no semaphore joins it to Vulkan."""
        with _current(self._context):
            _call("cuCtxSynchronize")


def _release(process: int, context: c_void_p, external: c_void_p, pointer: c_uint64) -> None:
    if process == os.getpid():
        with _current(context):
            _call("cuCtxSynchronize")
            if pointer.value:
                _call("cuMemFree_v2", pointer)
            _call("cuDestroyExternalMemory", external)


def relabel(capsule: object, ordinal: int) -> None:
    """Makes a DLPack capsule, which NumPy made for an array at a CUDA address, say that it is CUDA's."""
    get_name = ctypes.PYFUNCTYPE(c_char_p, ctypes.py_object)(("PyCapsule_GetName", ctypes.pythonapi))
    get_pointer = ctypes.PYFUNCTYPE(c_void_p, ctypes.py_object, c_char_p)(("PyCapsule_GetPointer", ctypes.pythonapi))
    name = get_name(capsule)
    device = (ctypes.c_int32 * 2).from_address(get_pointer(capsule, name) + _DEVICE_OFFSETS[name])
    device[0], device[1] = DLPACK_CUDA, ordinal
