"""A shader with its constants chosen: its plans, its code on each device, and the work of one call."""

import os
import threading
from collections.abc import Iterable
from functools import partial
from typing import TYPE_CHECKING, Any, NamedTuple

from . import _arguments, _grid, _native, _tensor
from ._arguments import Argument, Copied, Parts
from ._device import Checking, Device, as_given, choice, resolve
from ._errors import ArgumentError
from ._link import Link, Workspace
from ._native import Parameter

if TYPE_CHECKING:
    from ._native import _Binding, _Grid, _Operand

_compiling: dict[object, threading.Lock] = {}
os.register_at_fork(after_in_child=_compiling.clear)


class Plan(NamedTuple):
    """Each slot's whole contents, with the parts of it that a call gives."""

    storage: list[tuple[Parameter, Parts]]
    constant: list[tuple[Parameter, Parts]]
    samplers: list[tuple[Parameter, Parts]]
    # Members that are left to the arrays' shape, each with its axis. Their values follow the call's.
    sides: list[tuple[Parameter, int]]


class Program:
    def __init__(self, shader: _native.Shader):
        self.shader, self.slots = shader, shader.slots()
        self.binding_count = sum(not whole.is_push for whole in self.slots)
        self.codes: dict[tuple[Link, Checking | None], _native.Code] = {}
        self._plans: dict[tuple[object, ...], Plan] = {}

    def plan(self, positional: int, names: Iterable[str]) -> Plan:
        key = (positional, *names)
        if key not in self._plans:
            parts, sides = self.shader.plan(positional, list(names))
            slots = list(zip(self.slots, parts, strict=True))
            storage = [slot for slot in slots if slot[0].is_storage]
            constant = [slot for slot in slots if not slot[0].is_storage and not slot[0].is_sampler]
            self._plans[key] = Plan(storage, constant, [slot for slot in slots if slot[0].is_sampler], sides)
        return self._plans[key]

    def code(self, link: Link, grid: "_Grid | None") -> _native.Code:
        """It is compiled for the grid of its first call."""
        checking = choice.checking
        key = link, checking
        if key not in self.codes:
            with _compiling.setdefault(self, threading.Lock()):
                try:
                    if key not in self.codes:
                        invocations = grid[:3] if grid and len(grid) == 4 and not grid[3] else None
                        lanes, allowed = (checking.subgroup_size, checking.allowed) if checking else (None, ())
                        self.codes[key] = link.connection.compile(self.shader, lanes, allowed, invocations)
                        if checking:
                            checking.releases.append(partial(self._release, key))
                finally:
                    _compiling.pop(self, None)
        return self.codes[key]

    def _release(self, key: tuple[Link, Checking | None]) -> str:
        code = self.codes.pop(key)
        return code.log() if key[0].connection.is_alive() else ""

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
        self.plan = program.plan(len(arrays), named)
        self.values = [*arrays, *named.values()]
        self.arguments = [Argument(each, self.values[at]) for _, parts in self.plan.storage for each, at in parts]
        self.samplers = [
            (whole.slot, _arguments.sampler(whole, parts, self.values)) for whole, parts in self.plan.samplers
        ]
        self.copies: list[Copied] = []
        self.tensors = [(each, each.tensor) for each in self.arguments if each.tensor is not None]
        homes = (argument.storage.device for argument in self.arguments if argument.storage is not None)
        self.device = as_given(device) if is_queued else resolve(device or next(homes, None))
        self.link = self.device._link()
        try:
            self.grid = self._grid(*counts)
        except ArgumentError:
            # A grid is not worth mending for a shader that the device refuses.
            program.code(self.link, None)
            raise
        self.code = program.code(self.link, self.grid)
        if self.plan.sides:
            self._add_sides()

    def bind(self, workspace: Workspace) -> tuple[list["_Binding"], bytes | bytearray, "_Grid"]:
        """The bindings, the push constants and the grid."""
        device = self.device
        if self.tensors:
            self._copy_tensors(workspace)
        spans: list[Any] = [None] * self.program.binding_count
        start = 0
        for whole, parts in self.plan.storage:
            end = start + len(parts)
            span: _Operand | None = self.arguments[start].in_place(device, workspace.link.alignment)
            if span is None and workspace.caller:
                span = self.arguments[start].lent(self.arguments)
            if span is None:
                own = self.arguments[start:end]
                for argument in own if self.is_queued else ():
                    # A copy would miss what earlier commands write, and later ones would miss what this one does.
                    if whole.is_writable or argument.storage is not None:
                        raise _arguments.refuse_on_queue(argument, device)
                copied = _arguments.copy_in(workspace, whole, own, self.arguments)
                if whole.is_writable:
                    self.copies.append(copied)
                span = copied.span
            descriptor = self.arguments[start].descriptor
            spans[whole.slot], start = span if descriptor is None else (span, descriptor), end
        for slot, descriptor in self.samplers:
            spans[slot] = None, descriptor
        push: bytes | bytearray = b""
        for whole, parts in self.plan.constant:
            if whole.is_push:
                push = _arguments.constants(whole, parts, self.values)
                continue
            span = _arguments.bind_uniform(workspace, device, parts, self.values)
            if span is None:
                block = _arguments.constants(whole, parts, self.values)
                span = block if workspace.caller else workspace.place(block, len(block))
            spans[whole.slot] = span
        return spans, push, self.grid

    def copy_out(self) -> None:
        _arguments.copy_out(self.copies)
        # Where two overlap, the results of one must not be undone by the other, which the shader only could write.
        for argument, tensor in sorted(self.tensors, key=lambda pair: pair[0].parameter.is_written):
            if argument.parameter.is_writable:
                tensor.copy_back(str(argument.parameter))

    def _copy_tensors(self, workspace: Workspace) -> None:
        for argument, _ in self.tensors if self.is_queued else ():
            if argument.parameter.is_writable:
                raise _arguments.refuse_on_queue(argument, self.device)
        # A queued command needs its copies for longer than this call lasts.
        spare = [] if self.is_queued else workspace.stand_ins
        copies = _tensor.copy_in([tensor for _, tensor in self.tensors], self.device, spare)
        for (argument, _), copy in zip(self.tensors, copies, strict=True):
            argument.stand_in(copy)

    def _arrays(self) -> list[tuple[Parameter, tuple[int, ...]]]:
        return [(each.parameter, shape) for each in self.arguments if (shape := each.fit.shape) is not None]

    def _add_sides(self) -> None:
        sides = self.program.shader.sides(self._arrays())
        if sides is None:
            names = " and ".join(str(parameter) for parameter, _ in self.plan.sides)
            raise ArgumentError(f"{names} must be given, since the arrays do not have one shape of two dimensions")
        self.values += [sides[axis] for _, axis in self.plan.sides]

    def _grid(self, groups: Any, invocations: Any) -> "_Grid":
        if groups is not None:
            if invocations is not None:
                raise ArgumentError("give either groups or invocations, not both")
            return _grid.indirect(groups, self.device) or (*_grid.counts("groups", groups), True)
        if invocations is None:
            return self.program.shader.default_grid(self._arrays())
        return self.program.shader.exactly(_grid.counts("invocations", invocations))


def flattened(values: dict[Any, Any], prefix: str = "") -> dict[str, Any]:
    """Turns `light={"pos": p}` into `light.pos=p`."""
    flat: dict[str, Any] = {}
    for name, value in values.items():
        flat |= flattened(value, f"{prefix}{name}.") if type(value) is dict else {f"{prefix}{name}": value}
    return flat
