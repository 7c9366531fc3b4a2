"""A short way for a call that differs from an earlier one only in its numbers, and in where its arrays lie.

It judges nothing itself. Whatever is unusual about a call sends that the long way, by `Call`, which has the messages.
"""

from typing import TYPE_CHECKING, Any

import numpy as np

from ._arguments import is_plain_number
from ._buffer import Buffer
from ._link import GPU_ALIGNMENT, Span, Workspace
from ._native import address_of, pack
from ._program import Call
from ._storage import locate

if TYPE_CHECKING:
    from ._native import _Binding, _Grid


def outline(values: list[Any]) -> tuple[list[Any], list[Any]]:
    """All about each value that decides how it is passed; and its buffer and offset, if it lies in one."""
    forms: list[Any] = []
    places: list[Any] = []
    for value in values:
        kind, place = type(value), None
        if kind is Buffer:
            place = value._storage, value._offset
            forms.append((value.dtype, value.shape, value._storage.device, value._offset % GPU_ALIGNMENT))
        elif kind is np.ndarray:
            place, flags = locate(address_of(value)), value.flags
            where = place and (place[0].device, place[1] % GPU_ALIGNMENT)
            forms.append((value.dtype, value.shape, where, flags.c_contiguous, flags.writeable))
        else:
            forms.append(value if kind is str else kind)
        places.append(place)
    return forms, places


class Recipe:
    """What a call worked out. It holds on to none of that call's arrays."""

    def __init__(self, call: Call):
        self.link, self.code = call.link, call.code
        self.binding_count = call.program.binding_count
        # The position of an indirect dispatch's counts, or else the grid.
        self.grid: int | _Grid = -1 if len(call.grid) == 3 else call.grid
        self.sides = call.values[len(call.values) - len(call.plan.sides) :]
        self.arrays = [
            (whole.slot, at, argument.fit.size, whole.is_writable)
            for (whole, [(_, at)]), argument in zip(call.plan.storage, call.arguments, strict=True)
        ]
        images = [(each.parameter.slot, each.descriptor) for each in call.arguments if each.descriptor is not None]
        self.descriptors = images + call.samplers
        self.blocks = [
            (None if whole.is_push else whole.slot, whole.slot_size, parts) for whole, parts in call.plan.constant
        ]

    @staticmethod
    def suits(call: Call) -> bool:
        if any(len(parts) != 1 for _, parts in call.plan.storage):
            return False
        for _, parts in call.plan.constant:
            if not all(is_plain_number(parameter, call.values[at]) for parameter, at in parts):
                return False
        for argument, (_, [(_, at)]) in zip(call.arguments, call.plan.storage, strict=True):
            value = call.values[at]
            if type(value) is not Buffer and not (type(value) is np.ndarray and value.flags.c_contiguous):
                return False
            if argument.storage is not None and argument.in_place(call.device, call.link.alignment) is None:
                return False
            is_frozen = argument.parameter.is_writable and type(value) is np.ndarray and not value.flags.writeable
            is_lost = call.is_queued and argument.parameter.is_writable and argument.storage is None
            if not argument.has_shaders_layout() or is_frozen or is_lost:
                return False
        return True


class Repeat:
    """Stands in for a `Call`."""

    __slots__ = ("blocks", "code", "copies", "link", "places", "recipe", "values")

    def __init__(self, recipe: Recipe, values: list[Any], places: list[Any], blocks: list[tuple[int | None, Any]]):
        self.recipe, self.link, self.code = recipe, recipe.link, recipe.code
        self.values, self.places, self.blocks = values, places, blocks
        self.copies: list[tuple[Span, Any]] = []

    def bind(self, workspace: Workspace) -> tuple[list["_Binding"], bytes | bytearray, "_Grid"]:
        recipe, push = self.recipe, b""
        spans: list[Any] = [None] * recipe.binding_count
        for index, position, size, is_writable in recipe.arrays:
            if place := self.places[position]:
                spans[index] = place[0].memory(), place[1], size
            else:
                spans[index] = span = workspace.take(size)
                span[0].write(span[1], self.values[position])
                if is_writable:
                    self.copies.append((span, self.values[position]))
        for index, descriptor in recipe.descriptors:
            spans[index] = spans[index], descriptor
        for slot, block in self.blocks:
            if slot is None:
                push = block
            else:
                spans[slot] = span = workspace.take(len(block))
                span[0].write(span[1], block)
        if isinstance(recipe.grid, int):
            storage, offset = self.places[recipe.grid]
            return spans, push, (storage.memory(), offset, 12)
        return spans, push, recipe.grid

    def copy_out(self) -> None:
        for (memory, offset, _), array in self.copies:
            memory.read(offset, array)


def repeat(recipe: Recipe, values: list[Any], places: list[Any]) -> Repeat | None:
    """`values` end with `groups`."""
    if recipe.link.is_inherited or not recipe.link.connection.is_alive():
        return None
    for _, written, _, is_writable in recipe.arrays:
        if is_writable and places[written] is None:
            for _, other, _, _ in recipe.arrays:
                if other != written and places[other] is None and np.may_share_memory(values[written], values[other]):
                    return None
    numbers = values[:-1] + recipe.sides if recipe.sides else values
    blocks = [(index, pack(size, parts, numbers)) for index, size, parts in recipe.blocks]
    return Repeat(recipe, values, places, blocks)
