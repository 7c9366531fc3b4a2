"""What an entry point takes, and which of that each argument of a call means."""

import difflib
import reprlib
import struct
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import numpy as np

from ._errors import ArgumentError
from ._fit import Fit, Misfit, fit, is_padding
from ._types import Type

if TYPE_CHECKING:
    from ._native import _Block, _Module

# Members that get the shape of the arrays, if the call leaves them out, and the axis of each.
_SIDES = {"height": 0, "width": 1}
_REMEMBERED = 64
_MEMBER_RANK = 4
_CODES = {"f2": "e", "f4": "f", "f8": "d", "i1": "b", "i2": "h", "i4": "i", "i8": "q"}
_CODES |= {"u1": "B", "u2": "H", "u4": "I", "u8": "Q"}


@dataclass(eq=False)
class Slot:
    # Its place among the bindings, or None for the push constants.
    index: int | None
    place: str
    is_storage: bool
    is_writable: bool
    size: int
    whole: "Parameter" = field(init=False)

    @property
    def padded_size(self) -> int:
        """A uniform block is read 16 bytes at a time."""
        return self.size if self.index is None else self.size + -self.size % 16


class Parameter:
    """A slot's contents, or a member of them."""

    def __init__(self, slot: Slot, name: str, offset: int, ty: Type, parent: "Parameter | None" = None):
        self.slot, self.name, self.parent = slot, name, parent
        self.names = [name]
        # For a slot's whole contents, a name that nothing else has.
        self.key = ""
        # Compilers wrap a buffer's real type in structs of one member.
        while len(ty.members) == 1:
            self.names.append(ty.members[0].name)
            offset, ty = offset + ty.members[0].offset, ty.members[0].type
        self.offset, self.type = offset, ty
        self.members = [Parameter(slot, name, offset + at, member, self) for name, at, member in ty.members]
        self.format = "" if ty.scalar is None else _CODES[ty.scalar.str[1:]]
        self.store = struct.Struct("<" + self.format).pack_into if self.format else None
        self._fits: dict[tuple[np.dtype[Any], tuple[int, ...]], Fit] = {}

    def fit(self, dtype: np.dtype[Any], shape: tuple[int, ...]) -> Fit:
        found = self._fits.get((dtype, shape))
        if found is None:
            try:
                found = fit(self.type, dtype, shape)
            except Misfit as misfit:
                raise self.refusal(misfit, f"{dtype} of shape {shape}") from None
            if len(self._fits) >= _REMEMBERED:
                self._fits.clear()
            self._fits[dtype, shape] = found
        return found

    def refusal(self, misfit: Misfit, given: str) -> ArgumentError:
        return ArgumentError(f"{self} is {self.type.text}, which takes {misfit}; it was given {given}")

    def refuse(self, misfit: Misfit, value: object) -> ArgumentError:
        return self.refusal(misfit, reprlib.repr(value))

    def lineage(self) -> list["Parameter"]:
        return [*self.parent.lineage(), self] if self.parent else [self]

    def __str__(self) -> str:
        return f"{self.name} ({self.slot.place})"


@dataclass
class Plan:
    """For each slot that is given, its parameters with the position of their values among the call's."""

    storage: list[tuple[Slot, list[tuple[Parameter, int]]]]
    constant: list[tuple[Slot, list[tuple[Parameter, int]]]]
    # Members that are not given, and whose values follow the call's.
    sides: list[tuple[Parameter, int]]


class Signature:
    def __init__(self, module: "_Module"):
        self.entry = module["entry"]
        self.slots: list[Slot] = []
        self.constants = frozenset(module["constants"])
        self._declared = set(module["declared"])
        self._names: dict[str, tuple[int, list[Parameter]]] = {}
        self._plans: dict[tuple[object, ...], Plan] = {}
        for index, (group, binding, register, is_uniform, is_writable, block) in enumerate(module["bindings"]):
            numbers = [binding] if register is None else [register, binding]
            places = [*numbers * (group == 0), *(f"{group}.{number}" for number in numbers)]
            place = f"set {group} binding {binding}" if register is None else f"register {register}"
            self._add(Slot(index, place, not is_uniform, is_writable, block[2][1]), block, places)
        self.binding_count = len(self.slots)
        if push := module["push"]:
            self._add(Slot(None, "push constants", False, False, push[2][1]), push, ["push"])

    def _add(self, slot: Slot, block: "_Block", places: list[str]) -> None:
        variable, type_name, layout = block
        whole = slot.whole = Parameter(slot, variable, 0, Type.of_shader(layout))
        whole.key = places[-1]
        self.slots.append(slot)
        # In falling rank, as for `gpufs run`. A wrapper's member has a name that no one wrote, or none.
        members = [name for name in whole.names[1:] if name.isidentifier()]
        ranks = [[variable], [type_name.removeprefix("type.")], members, places]
        names = [(rank, name) for rank, some in enumerate(ranks) for name in some if name]
        whole.name = next(name for name in [variable, *members, *ranks[1], *places] if name and "$" not in name)
        for rank, name in names:
            self._name(name, rank, whole)
        self._name_members(whole, ["", *(f"{name}." for _, name in names)])

    def _name_members(self, parent: Parameter, prefixes: list[str]) -> None:
        for wrapped in filter(str.isidentifier, parent.names[1:]):
            for prefix in filter(None, prefixes):
                self._name(prefix + wrapped, _MEMBER_RANK, parent)
            prefixes = [*prefixes, *(f"{prefix}{wrapped}." for prefix in prefixes)]
        for member in parent.members:
            own = member.name
            for prefix in prefixes:
                self._name(prefix + own, _MEMBER_RANK, member)
            if parent.parent or not own.isidentifier():
                member.name = f"{parent.name}.{own}"
            self._name_members(member, [f"{prefix}{own}." for prefix in prefixes])

    def _name(self, name: str, rank: int, parameter: Parameter) -> None:
        best, parameters = self._names.setdefault(name, (rank, []))
        if rank < best:
            self._names[name] = rank, [parameter]
        elif rank == best and parameter not in parameters:
            parameters.append(parameter)

    def has(self, name: str) -> bool:
        return name in self._names and name not in self.constants

    def find(self, name: str) -> Parameter:
        if name not in self._names:
            close = difflib.get_close_matches(name, [*self._names, *self.constants], 1)
            hint = f" (did you mean {close[0]}?)" if close else ""
            raise ArgumentError(f"{self.entry} has no parameter {name}{hint}; it takes:\n{self}")
        first, *others = self._names[name][1]
        if others:
            full = [f"{found.slot.whole.name}.{name}" if found.parent else str(found) for found in (first, *others)]
            raise ArgumentError(f"{name} could mean {' or '.join(full)}")
        return first

    def plan(self, positional: int, names: Iterable[str]) -> Plan:
        key = (positional, *names)
        found = self._plans.get(key)
        if found is None:
            found = self._plans[key] = self._plan(self._given(positional, list(names)), positional + len(key) - 1)
        return found

    def _given(self, positional: int, names: list[str]) -> dict[Parameter, int]:
        storage = [slot.whole for slot in self.slots if slot.is_storage]
        if positional > len(storage):
            raise ArgumentError(
                f"{self.entry} has {len(storage)} storage buffers, and got {positional} arguments by position; "
                f"give the rest by name:\n{self}"
            )
        given = {parameter: position for position, parameter in enumerate(storage[:positional])}
        for position, name in enumerate(names, positional):
            head = name.split(".")[0]
            if name in self.constants or (head in self._declared and head not in self._names):
                continue
            parameter = self.find(name)
            for other in given:
                if other in parameter.lineage() or parameter in other.lineage():
                    also = "" if other is parameter else f", since {other.name} is too"
                    raise ArgumentError(f"{parameter} is given twice{also}")
            given[parameter] = position
        return given

    def _plan(self, given: dict[Parameter, int], count: int) -> Plan:
        plan, missing = Plan([], [], []), []
        for slot in self.slots:
            for parameter in list(_missing(slot.whole, given)):
                axis = _SIDES.get(parameter.name) if not slot.is_storage and parameter.store else None
                if axis is None:
                    missing.append(f"  {parameter}: {parameter.type.text}")
                else:
                    given[parameter] = count + len(plan.sides)
                    plan.sides.append((parameter, axis))
            parts = [(parameter, position) for parameter, position in given.items() if parameter.slot is slot]
            (plan.storage if slot.is_storage else plan.constant).append((slot, parts))
        if missing:
            raise ArgumentError("\n".join([f"{self.entry} needs what was not given:", *missing]))
        return plan

    def __str__(self) -> str:
        lines = []
        for slot in self.slots:
            access = ("read-write " if slot.is_writable else "read-only ") * slot.is_storage
            lines.append(f"  {slot.whole}: {access}{slot.whole.type.text}")
        constants = sorted(name for name in self.constants if not name.isdigit())
        return "\n".join(lines + [f"  {name}: constant" for name in constants]) or "  nothing"


def flattened(values: dict[Any, Any], prefix: str = "") -> dict[str, Any]:
    """Turns `light={"pos": p}` into `light.pos=p`."""
    flat: dict[str, Any] = {}
    for name, value in values.items():
        flat |= flattened(value, f"{prefix}{name}.") if type(value) is dict else {f"{prefix}{name}": value}
    return flat


def _missing(parameter: Parameter, given: dict[Parameter, int]) -> Iterator[Parameter]:
    if parameter in given or (parameter.parent and is_padding(parameter.names[0])):
        return
    is_begun = any(parameter in other.lineage() for other in given)
    if not parameter.members or (parameter.slot.is_storage and not is_begun):
        yield parameter
    else:
        for member in parameter.members:
            yield from _missing(member, given)
