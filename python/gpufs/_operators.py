"""What lets a buffer stand for an array in NumPy's operators and functions."""

import math
from collections import UserList, deque
from collections.abc import Callable, Iterable, Mapping
from typing import Any

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin
from numpy.typing import NDArray

# They write into their first argument, which has this name.
_WRITERS: dict[object, str] = {
    np.copyto: "dst",
    np.fill_diagonal: "a",
    np.place: "arr",
    np.put: "a",
    np.put_along_axis: "arr",
    np.putmask: "a",
}


def _forwarded(name: str) -> Any:
    return property(lambda self: getattr(self[...], name), doc=f"As for `buffer[...].{name}`.")


def _operators(names: str) -> list[Any]:
    return [_forwarded(f"__{name}__") for name in names.split()]


class Operators(NDArrayOperatorsMixin):
    """Memory that is not mapped is read as a copy. That is read-only, unless it is known to be the result."""

    __slots__ = ()
    shape: tuple[int, ...]
    # `==` compares elements, but a buffer can still be a key, as a tensor of PyTorch's can.
    __hash__ = object.__hash__

    T, real, imag, reshape, astype, copy = map(_forwarded, ["T", "real", "imag", "reshape", "astype", "copy"])
    all, any, min, max, argmin, argmax = map(_forwarded, ["all", "any", "min", "max", "argmin", "argmax"])
    sum, mean, std, item, tolist = map(_forwarded, ["sum", "mean", "std", "item", "tolist"])
    # These are more than their ufuncs: they leave a sparse matrix or the like to its own operator, and compare records.
    __eq__, __ne__, __lt__, __le__, __gt__, __ge__, __contains__ = _operators("eq ne lt le gt ge contains")
    __add__, __sub__, __mul__, __matmul__, __pow__ = _operators("add sub mul matmul pow")
    __truediv__, __floordiv__, __mod__, __divmod__ = _operators("truediv floordiv mod divmod")
    __and__, __or__, __xor__, __lshift__, __rshift__ = _operators("and or xor lshift rshift")

    def numpy(self) -> NDArray[Any]:
        raise NotImplementedError

    def _mapped(self) -> NDArray[Any] | None:
        raise NotImplementedError

    def __getitem__(self, key: Any) -> Any:
        raise NotImplementedError

    def __setitem__(self, key: Any, value: Any) -> None:
        raise NotImplementedError

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    def __bool__(self) -> bool:
        return bool(self[...])

    def __int__(self) -> int:
        return int(self[...])

    def __float__(self) -> float:
        return float(self[...])

    def __complex__(self) -> complex:
        return complex(self[...])

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, /, *inputs: Any, **options: Any) -> Any:
        written = inputs[:1] if method == "at" else options.get("out", ())
        return _apply(getattr(ufunc, method), inputs, options, written)

    def __array_function__(
        self, function: Callable[..., Any], _: object, inputs: tuple[Any, ...], options: Mapping[str, Any]
    ) -> Any:
        written = [*inputs[:1], options.get(_WRITERS[function])] if function in _WRITERS else [options.get("out")]
        return _apply(function, inputs, options, written)


def _apply(
    function: Callable[..., Any], inputs: Iterable[Any], options: Mapping[str, Any], written: Iterable[Any]
) -> Any:
    """A result that is one of the `written` buffers is returned as that buffer."""
    targets = {buffer: buffer.numpy() for buffer in written if isinstance(buffer, Operators)}

    def as_arrays(value: Any) -> Any:
        if isinstance(value, Operators):
            return targets[value] if value in targets else value[...]
        if isinstance(value, list | tuple | deque | UserList):
            return (tuple if isinstance(value, tuple) else list)(map(as_arrays, value))
        return value

    def as_buffer(result: Any) -> Any:
        return next((buffer for buffer, array in targets.items() if array is result), result)

    result = function(*map(as_arrays, inputs), **{name: as_arrays(value) for name, value in options.items()})
    for buffer, array in targets.items():
        if buffer._mapped() is None:
            buffer[...] = array
    return tuple(map(as_buffer, result)) if type(result) is tuple else as_buffer(result)
