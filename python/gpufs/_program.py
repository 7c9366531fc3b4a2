"""A shader with its constants chosen: its signature, its code on each device, and the work of one call."""

import os
import threading
from typing import TYPE_CHECKING, Any

from . import _arguments, _grid, _native
from ._arguments import Argument, Copied
from ._device import Device, as_given, choice, resolve
from ._errors import ArgumentError
from ._link import Lane, Link, Span
from ._signature import Signature

if TYPE_CHECKING:
    from ._native import _Grid, _Module

_compiling: dict[object, threading.Lock] = {}
os.register_at_fork(after_in_child=_compiling.clear)


class Program:
    def __init__(self, module: "_Module"):
        self.module = module
        self.signature = Signature(module)
        self.codes: dict[tuple[Link, int | None], _native.Code] = {}

    def code(self, link: Link) -> _native.Code:
        key = link, choice.subgroup_size
        if key not in self.codes:
            with _compiling.setdefault(self, threading.Lock()):
                try:
                    if key not in self.codes:
                        spirv, entry, bits = self.module["spirv"], self.module["entry"], self.module["specialization"]
                        self.codes[key] = link.connection.compile(spirv, entry, bits, key[1])
                finally:
                    _compiling.pop(self, None)
        return self.codes[key]

    def live_codes(self) -> list[_native.Code]:
        return [
            code for (link, _), code in list(self.codes.items()) if not link.is_inherited and link.connection.is_alive()
        ]


class Call:
    """Making one checks the arrays, chooses the device and compiles for it."""

    def __init__(
        self,
        program: Program,
        arrays: tuple[Any, ...],
        named: dict[str, Any],
        counts: tuple[Any, Any],
        device: Device | str | None,
        is_queued: bool,
    ):
        self.program, self.is_queued = program, is_queued
        self.plan = program.signature.plan(len(arrays), named)
        self.values = [*arrays, *named.values()]
        self.arguments = [Argument(each, self.values[at]) for _, parts in self.plan.storage for each, at in parts]
        self.copies: list[Copied] = []
        homes = (argument.storage.device for argument in self.arguments if argument.storage is not None)
        self.device = as_given(device) if is_queued else resolve(device or next(homes, None))
        self.link = self.device._link()
        self.code = program.code(self.link)
        self.grid = self._grid(*counts)
        if self.plan.sides:
            self._add_sides()

    def bind(self, lane: Lane) -> tuple[list[Span], bytes | bytearray, "_Grid"]:
        """The bindings, the push constants and the grid."""
        device = self.device
        spans: list[Any] = [None] * self.program.signature.binding_count
        start = 0
        for slot, parts in self.plan.storage:
            end = start + len(parts)
            span = self.arguments[start].in_place(device, lane.link.alignment)
            if span is None:
                own = self.arguments[start:end]
                for argument in own if self.is_queued else ():
                    # A copy would miss what earlier commands write, and later ones would miss what this one does.
                    if slot.is_writable or argument.storage is not None:
                        raise _arguments.refuse_on_queue(argument, device)
                copied = _arguments.copy_in(lane, slot, own, self.arguments)
                if slot.is_writable:
                    self.copies.append(copied)
                span = copied.span
            spans[slot.index or 0], start = span, end
        push: bytes | bytearray = b""
        for slot, parts in self.plan.constant:
            if slot.index is None:
                push = _arguments.constants(slot, parts, self.values)
                continue
            span = _arguments.bind_uniform(lane, device, parts, self.values)
            if span is None:
                block = _arguments.constants(slot, parts, self.values)
                span = lane.take(len(block))
                span[0].write(span[1], block)
            spans[slot.index] = span
        return spans, push, self.grid

    def copy_out(self) -> None:
        _arguments.copy_out(self.copies)

    def _add_sides(self) -> None:
        shape = _grid.leading_shape(self.arguments)
        if shape is None or len(shape) != 2:
            names = " and ".join(str(parameter) for parameter, _ in self.plan.sides)
            raise ArgumentError(f"{names} must be given, since the arrays do not have one shape of two dimensions")
        self.values += [shape[axis] for _, axis in self.plan.sides]

    def _grid(self, groups: Any, invocations: Any) -> "_Grid":
        if groups is not None:
            if invocations is not None:
                raise ArgumentError("give either groups or invocations, not both")
            return _grid.indirect(groups, self.device) or (*_grid.counts("groups", groups), True)
        size = self.program.module["workgroup_size"]
        if invocations is None:
            x, y, z = _grid.covering(_grid.leading_shape(self.arguments), size, self.arguments)
        else:
            x, y, z = _grid.counts("invocations", invocations)
        if self.program.module["has_barriers"]:
            return -(-x // size[0]), -(-y // size[1]), -(-z // size[2]), True
        return x, y, z, False
