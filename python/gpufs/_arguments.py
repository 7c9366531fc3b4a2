"""Puts a call's values where the shader will find them, and brings its results back."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ._buffer import Buffer
from ._device import Device
from ._errors import ArgumentError
from ._foreign import Misfit, adopt
from ._link import Span, Workspace
from ._native import Parameter, address_of, pack
from ._storage import Storage, locate
from ._tensor import CudaTensor
from ._texture import Texture, is_picture, paste, pixels_of

PLAIN_NUMBERS = frozenset({int, float, bool, np.float32, np.float64, np.int32, np.int64, np.uint32, np.uint64})
# Parameters of one slot, each with the position of its value among the call's.
Parts = list[tuple[Parameter, int]]


class Argument:
    """An array that is known to fit its parameter, and the buffer that it lies in, if any."""

    __slots__ = ("array", "descriptor", "fit", "offset", "parameter", "picture", "storage", "tensor")
    array: Buffer | NDArray[Any]
    storage: Storage | None
    tensor: CudaTensor | None

    def __init__(self, parameter: Parameter, value: Any):
        texture = sampler = self.picture = self.tensor = None
        if is_image := parameter.is_image:
            if type(value) is Texture:
                value, texture, sampler = value.data, value.format, value.sampler
            if is_picture(value):
                if parameter.is_written and value.mode in ("P", "PA"):
                    raise ArgumentError(f"{parameter} is written, so it cannot take an image with a palette")
                self.picture, value = value, pixels_of(value, parameter.channels(texture))
        kind = type(value)
        array = value if kind is Buffer or kind is np.ndarray else _as_array(parameter, value)
        if isinstance(array, CudaTensor):
            # Only its dtype and its shape count, until `stand_in` replaces it.
            self.tensor, array = array, np.broadcast_to(np.zeros((), array.dtype), array.shape)
        if isinstance(array, Buffer):
            self.storage, self.offset = array._storage, array._offset
        else:
            self.storage, self.offset = locate(address_of(array)) or (None, 0)
            if self.storage is None and not parameter.is_storage and array.dtype.kind != "V":
                array = _converted(parameter, array)
        self.parameter, self.array, self.fit = parameter, array, parameter.fit(array.dtype, array.shape, texture)
        self.descriptor = parameter.descriptor(self.fit, sampler) if is_image else None

    def stand_in(self, copy: Buffer | NDArray[Any]) -> None:
        self.array = copy
        if isinstance(copy, Buffer):
            self.storage, self.offset = copy._storage, copy._offset

    def in_place(self, device: Device, alignment: int) -> Span | None:
        """Its own memory, if the shader can use that."""
        storage, array, fit, parameter = self.storage, self.array, self.fit, self.parameter
        if storage is None or not parameter.is_whole or self.offset % alignment:
            return None
        if isinstance(array, Buffer):
            if not fit.is_identity:
                return None
        elif (
            not (array.flags.c_contiguous if fit.is_identity else array.strides == fit.strides)
            or self.offset + fit.size > storage.address.size
            or (parameter.is_writable and not array.flags.writeable)
        ):
            return None
        return (storage.memory(), self.offset, fit.size) if storage.device is device else None

    def lent(self, everyone: list["Argument"]) -> NDArray[Any] | None:
        """Itself, if it is an ordinary array that a device in this process can be given as it is.

        One that another argument's results could change is not, since the shader is to see what it held before.
        """
        array = self.array
        if isinstance(array, Buffer) or self.storage is not None or self.picture is not None:
            return None
        if not self.has_shaders_layout() or not array.flags.c_contiguous:
            return None
        if self.parameter.is_writable and not array.flags.writeable:
            return None
        writers = (other for other in everyone if other is not self and other.parameter.is_writable)
        return None if any(map(self.overlaps, writers)) else array

    def has_shaders_layout(self) -> bool:
        """Whether its bytes, in C order, are all of its slot's."""
        return self.fit.is_identity and self.parameter.is_whole

    def pack(self, slot: bytearray | NDArray[np.uint8]) -> None:
        self.fit.pack(_bytes_of(np.ascontiguousarray(self.numpy())), slot)

    def unpack(self, slot: NDArray[np.uint8]) -> None:
        array = self.numpy()
        whole = array if array.flags.c_contiguous else array.copy()
        self.fit.unpack(slot, _bytes_of(whole))
        if isinstance(self.array, Buffer) and self.array._mapped() is None:
            self.array[...] = whole
        elif whole is not array:
            array[...] = whole
        if self.picture is not None:
            paste(whole, self.picture)

    def numpy(self) -> NDArray[Any]:
        return self.array.numpy() if isinstance(self.array, Buffer) else self.array

    def overlaps(self, other: "Argument") -> bool:
        if self.storage is not None and other.storage is not None:
            # A window is mapped apart from its buffer, but has its marker.
            return self.storage.address.marker == other.storage.address.marker
        if self.storage is not None or other.storage is not None:
            return False
        return np.may_share_memory(self.array, other.array)


def _as_array(parameter: Parameter, value: Any) -> Buffer | NDArray[Any] | CudaTensor:
    try:
        array = adopt(value)
    except Misfit as misfit:
        raise ArgumentError(parameter.refusal(str(misfit), f"a {type(value).__name__}")) from None
    if array is None or (isinstance(array, CudaTensor) and not parameter.is_storage):
        return _converted(parameter, value)
    return array


def _converted(parameter: Parameter, value: Any) -> NDArray[Any]:
    """A read-only array of the shader's scalar."""
    data, shape, dtype = parameter.convert(value)
    return np.frombuffer(data, dtype).reshape(shape)


def _bytes_of(array: NDArray[Any]) -> NDArray[np.uint8]:
    return array.reshape(-1).view(np.uint8)


def constants(whole: Parameter, parts: Parts, values: list[Any]) -> bytearray:
    """The bytes of the push constants or of a uniform block."""
    numbers = [(parameter, at) for parameter, at in parts if is_plain_number(parameter, values[at])]
    block = pack(whole.slot_size, numbers, values)
    for parameter, at in parts if len(numbers) < len(parts) else ():
        if not is_plain_number(parameter, values[at]):
            Argument(parameter, values[at]).pack(block)
    return block


def is_plain_number(parameter: Parameter, value: Any) -> bool:
    return type(value) in PLAIN_NUMBERS and parameter.is_number


def sampler(whole: Parameter, parts: Parts, values: list[Any]) -> bytes:
    """The descriptor of a slot that is only a sampler."""
    words = values[parts[-1][1]] if parts else None
    if words is not None and not isinstance(words, str):
        raise ArgumentError(f"{whole} is a sampler, which takes words such as 'nearest repeat'; it was given {words!r}")
    return whole.descriptor(None, words)


def bind_uniform(workspace: Workspace, device: Device, parts: Parts, values: list[Any]) -> Span | None:
    """A uniform block that lies in a buffer is bound there, so that it holds what earlier commands wrote."""
    if len(parts) != 1 or type(value := values[parts[0][1]]) not in (Buffer, np.ndarray):
        return None
    return Argument(parts[0][0], value).in_place(device, workspace.link.alignment)


class Copied(NamedTuple):
    """A storage buffer whose arguments went to scratch memory."""

    arguments: list[Argument]
    span: Span
    # What was sent, if there is a need to know whether the shader changed it.
    sent: NDArray[np.uint8] | None
    # A texture may round what was sent, so that texels which the shader wrote look unchanged.
    counts_as_changed: bool = False


def copy_in(workspace: Workspace, whole: Parameter, arguments: list[Argument], everyone: list[Argument]) -> Copied:
    first = arguments[0]
    needs_care = whole.is_writable and any(_needs_care(argument, everyone) for argument in arguments)
    if not needs_care and first.storage is None and first.has_shaders_layout():
        return Copied(arguments, workspace.place(np.ascontiguousarray(first.array), first.fit.size), None)
    sent = np.zeros(max(whole.slot_size, *(each.fit.size for each in arguments)), np.uint8)
    for argument in arguments:
        argument.pack(sent)
    span = workspace.place(sent, sent.size)
    return Copied(arguments, span, sent, whole.is_image and whole.is_written and not needs_care)


def _needs_care(argument: Argument, everyone: list[Argument]) -> bool:
    """Whether it would be wrong to write it back unless the shader changed it."""
    if _is_read_only(argument) or argument.picture is not None:
        return True
    return any(other is not argument and argument.overlaps(other) for other in everyone)


def _is_read_only(argument: Argument) -> bool:
    return not isinstance(argument.array, Buffer) and not argument.array.flags.writeable


def copy_out(copies: list[Copied]) -> None:
    """Nothing is written back unless all can be."""
    changed: list[tuple[Argument, NDArray[np.uint8]]] = []
    for arguments, (memory, offset, size), sent, counts_as_changed in copies:
        if sent is not None:
            result = np.empty(size, np.uint8)
            memory.read(offset, result)
            for argument in arguments:
                part = slice(argument.parameter.offset, argument.fit.size)
                if counts_as_changed or not np.array_equal(result[part], sent[part]):
                    changed.append((argument, result))
    for argument, _ in changed:
        if _is_read_only(argument):
            raise ArgumentError(
                f"the shader wrote to {argument.parameter}, which was given as a read-only array, a list or a number; "
                "give it an array that can be written"
            )
    for arguments, (memory, offset, _), sent, _ in copies:
        if sent is None:
            array = arguments[0].numpy()
            whole = array if array.flags.c_contiguous else np.empty(array.shape, array.dtype)
            memory.read(offset, whole)
            if whole is not array:
                array[...] = whole
    for argument, result in changed:
        argument.unpack(result)


def refuse_on_queue(argument: Argument, device: Device) -> ArgumentError:
    """Says why it cannot be used in place."""
    alignment = device._link().alignment
    if argument.storage is None:
        cause = "it is not in a gpufs buffer; make one with gpufs.array"
    elif argument.storage.device is not device:
        cause = f"it is on {argument.storage.device!r}, and the queue on {device!r}"
    elif not argument.parameter.is_whole:
        cause = f"it is only a member of {argument.parameter.slot_name}"
    elif argument.offset % alignment:
        cause = f"it starts {argument.offset} bytes into its buffer, which is not a multiple of {alignment}"
    else:
        cause = "it is read-only, strided, or not laid out as the shader's type is, which Kernel.dtype gives"
    return ArgumentError(f"a queue must use {argument.parameter} where it lies, but {cause}")
