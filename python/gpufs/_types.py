"""How values lie in memory: a shader's types and NumPy's dtypes, in one form."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np


class Member(NamedTuple):
    name: str
    offset: int
    type: "Type"


class Leaf(NamedTuple):
    """All the numbers that have one path of member names, as a strided array."""

    path: tuple[str, ...]
    dtype: np.dtype[Any]
    offset: int
    shape: tuple[int, ...]
    strides: tuple[int, ...]


@dataclass(frozen=True, eq=False)
class Type:
    """A scalar, an array or a struct. A vector is an array, and a matrix an array of columns."""

    text: str
    size: int
    scalar: np.dtype[Any] | None = None
    element: "Type | None" = None
    # None for an array that fills its buffer.
    length: int | None = None
    stride: int = 0
    members: tuple[Member, ...] = ()

    @classmethod
    def of_shader(cls, described: tuple[str, int, Any]) -> "Type":
        text, size, body = described
        if isinstance(body, str):
            return cls(text, size, scalar=np.dtype(body))
        if isinstance(body, tuple):
            return cls(text, size, element=cls.of_shader(body[2]), length=body[0], stride=body[1])
        members = (Member(name or str(at), offset, cls.of_shader(ty)) for at, (name, offset, ty) in enumerate(body))
        return cls(text, size, members=tuple(members))

    @classmethod
    def of_dtype(cls, dtype: np.dtype[Any]) -> "Type":
        if dtype.fields is not None and dtype.names is not None:
            members = (Member(name, dtype.fields[name][1], cls.of_dtype(dtype.fields[name][0])) for name in dtype.names)
            return cls("", dtype.itemsize, members=tuple(members))
        if not dtype.shape:
            return cls("", dtype.itemsize, scalar=dtype)
        whole = cls.of_dtype(dtype.base)
        for length in reversed(dtype.shape):
            whole = cls("", length * whole.size, element=whole, length=length, stride=whole.size)
        return whole

    @cached_property
    def leaves(self) -> tuple[Leaf, ...]:
        return tuple(self._leaves())

    def _leaves(self) -> Iterator[Leaf]:
        if self.scalar is not None:
            yield Leaf((), self.scalar, 0, (), ())
        for leaf in self.element.leaves if self.element else ():
            length = self.length or 0
            # The stride of a single element says nothing, and must not make two layouts differ.
            yield leaf._replace(shape=(length, *leaf.shape), strides=(self.stride * (length > 1), *leaf.strides))
        for name, offset, ty in self.members:
            yield from (leaf._replace(path=(name, *leaf.path), offset=offset + leaf.offset) for leaf in ty.leaves)

    @cached_property
    def only_scalar(self) -> np.dtype[Any] | None:
        scalars = {leaf.dtype for leaf in self.leaves}
        return scalars.pop() if len(scalars) == 1 else None

    @cached_property
    def count(self) -> int:
        """How many numbers it holds."""
        return sum(math.prod(leaf.shape) for leaf in self.leaves)

    @property
    def is_array(self) -> bool:
        """Whether the shader calls it one."""
        return self.text.startswith("array<")

    @property
    def tail(self) -> Member | None:
        """A last member that is an array with no length."""
        last = self.members[-1] if self.members else None
        return last if last and last.type.element and last.type.length is None else None

    def with_tail(self, length: int) -> "Type":
        assert self.tail is not None
        name, offset, array = self.tail
        closed = replace(array, length=length, size=length * array.stride)
        return replace(self, size=offset + closed.size, members=(*self.members[:-1], Member(name, offset, closed)))

    @cached_property
    def dense(self) -> "Type":
        """The same numbers in the shader's order, with no padding."""
        if self.element:
            element = self.element.dense
            return replace(self, element=element, stride=element.size, size=element.size * (self.length or 0))
        members, offset = [], 0
        for name, _, ty in self.members:
            members.append(Member(name, offset, ty.dense))
            offset += ty.dense.size
        return replace(self, members=tuple(members), size=offset) if members else self

    def dtype(self, room: int = 0) -> np.dtype[Any]:
        """A dtype of just this layout, padded to `room` bytes. A padded vector gets more components."""
        room = max(room, self.size)
        if self.members:
            names, offsets, types = zip(*self.members, strict=True)
            formats = [ty.dtype() for ty in types]
            return np.dtype({"names": names, "offsets": offsets, "formats": formats, "itemsize": room})
        if self.element is None:
            assert self.scalar is not None
            return self.scalar if room == self.size else np.dtype((self.scalar, (room // self.size,)))
        if self.element.size > self.stride:
            # NumPy's fields have no strides, and the name keeps anyone from taking the rows for columns.
            rows = np.dtype((self.leaves[0].dtype, (self.element.length or 0, self.element.stride // self.stride)))
            return np.dtype({"names": ["rows"], "formats": [rows], "itemsize": room})
        element = self.element.dtype(self.stride)
        length = room // self.stride if self.element.scalar is not None else self.length or 0
        return np.dtype((element.base, (length, *element.shape)))
