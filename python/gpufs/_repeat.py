"""A short way for a call that differs from an earlier one only in its numbers, and in where its arrays lie.

It judges nothing itself. Whatever is unusual about a call sends that the long way, by `Call`, which has the messages.
"""

from typing import TYPE_CHECKING, Any

import numpy as np

from ._arguments import is_plain_number
from ._buffer import Buffer
from ._link import Span, Workspace
from ._native import Outliner, pack
from ._program import Call
from ._storage import mappings

if TYPE_CHECKING:
    from ._native import _Binding, _Grid


# Gives all about a call's values that decides how they are passed; and each one's buffer and offset, if it lies in one.
outline = Outliner(mappings, Buffer, np.ndarray).outline


class Recipe:
    """What a call worked out. It holds on to none of that call's arrays."""

    def __init__(self, call: Call):
        self.link, self.code = call.link, call.code
        self.binding_count = call.program.binding_count
        # An indirect dispatch has none.
        self.grid = None if len(call.grid) == 3 else call.grid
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
            if argument.storage is None and argument.lent(call.arguments) is None:
                return False
            is_lost = call.is_queued and argument.parameter.is_writable and argument.storage is None
            if not argument.has_shaders_layout() or is_lost:
                return False
        return True


class Repeat:
    """Stands in for a `Call`. `values` end with `groups`."""

    __slots__ = ("code", "copies", "link", "places", "recipe", "values")

    def __init__(self, recipe: Recipe, values: list[Any], places: list[Any]):
        self.recipe, self.link, self.code = recipe, recipe.link, recipe.code
        self.values, self.places = values[:-1] + recipe.sides if recipe.sides else values, places
        self.copies: list[tuple[Span, Any]] = []

    def bind(self, workspace: Workspace) -> tuple[list["_Binding"], bytes | bytearray, "_Grid"]:
        recipe, values, lends = self.recipe, self.values, workspace.caller
        push: bytes | bytearray = b""
        spans: list[Any] = [None] * recipe.binding_count
        for index, position, size, is_writable in recipe.arrays:
            if place := self.places[position]:
                spans[index] = place[0].memory(), place[1], size
            elif lends:
                spans[index] = values[position]
            else:
                spans[index] = workspace.place(values[position], size)
                if is_writable:
                    self.copies.append((spans[index], values[position]))
        for index, descriptor in recipe.descriptors:
            spans[index] = spans[index], descriptor
        for slot, size, parts in recipe.blocks:
            block = pack(size, parts, values)
            if slot is None:
                push = block
            else:
                spans[slot] = block if lends else workspace.place(block, size)
        if recipe.grid is None:
            storage, offset = self.places[-1]
            return spans, push, (storage.memory(), offset, 12)
        return spans, push, recipe.grid

    def copy_out(self) -> None:
        for (memory, offset, _), array in self.copies:
            memory.read(offset, array)
