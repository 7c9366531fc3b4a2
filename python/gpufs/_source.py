"""A shader's source, and the programs that its constants make of it."""

import hashlib
import os
import struct
import warnings
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from . import _native
from ._errors import ArgumentError, MissingOverride, ShaderError
from ._program import Program

# Each costs a compile, and a shader on the device.
_MAX_PROGRAMS = 256

Text = str | bytes | os.PathLike[str]


class Source:
    def __init__(
        self,
        source: Text | Sequence[Text],
        entry: str | None,
        language: str | None,
        defines: Mapping[str, object],
        include: Iterable[str | os.PathLike[str]],
    ):
        if entry is not None and Path(entry).suffix and os.path.isfile(entry):
            raise ArgumentError(
                f"the second argument names an entry point; give several files as a list: [..., {entry!r}]"
            )
        if isinstance(source, list | tuple):
            self._files = [_read(each, f"<shader {number}>") for number, each in enumerate(source, 1)]
        else:
            self._files = [_read(source, "<shader>")]
        self.path = " + ".join(path for path, _ in self._files)
        self._language = language
        macros = [_macro(name, value) for name, value in defines.items()]
        folders = [include] if isinstance(include, str | os.PathLike) else list(include)
        shader, self._required = self._load_first(entry, macros, folders)
        # WGSL's overrides are fixed while compiling. Any other source is done with, so a pickle needs no compiler.
        if not shader.has_overrides:
            self._files = []
        self._start(shader)
        self.digest = hashlib.sha256(repr((shader.state(), self._files)).encode()).hexdigest()

    def _start(self, shader: _native.Shader) -> None:
        self.first = Program(shader)
        self.constants = frozenset(shader.constants)
        self.programs: dict[object, Program] = {} if self._required else {(): self.first}

    def _load_first(
        self, entry: str | None, macros: list[str], folders: Sequence[str | os.PathLike[str]]
    ) -> tuple[_native.Shader, list[str]]:
        """Overrides with no default get a stand-in, just to learn what the shader takes."""
        required: list[str] = []
        stand_in = 1
        while True:
            settings = [(name, stand_in) for name in required]
            try:
                shader, said = _native.load(self._files, self._language, entry, macros, folders, settings)
                break
            except MissingOverride as missing:
                required.append(missing.args[0])
            except ShaderError:
                # A size such as `TILE / 4` must not come out as 0.
                if not required or stand_in != 1:
                    raise
                stand_in = 16
        if said:
            warnings.warn("\n".join(said), stacklevel=4)
        return shader, required

    def program(self, named: dict[str, Any]) -> Program:
        if not self._required and self.constants.isdisjoint(named):
            return self.first
        settings = [(name, named[name]) for name in sorted(self.constants.intersection(named))]
        key = tuple([(name, _exactly(value)) for name, value in settings])
        program = self.programs.get(key)
        if program is None:
            shader = self._specialized(settings)
            if len(self.programs) >= _MAX_PROGRAMS:
                self.programs.clear()
            program = self.programs.setdefault(key, Program(shader))
        return program

    def _specialized(self, settings: list[tuple[str, Any]]) -> _native.Shader:
        first = self.first.shader
        if not first.has_overrides:
            return first.specialize(settings)
        try:
            return _native.load(self._files, self._language, first.entry, [], [], settings)[0]
        except MissingOverride as missing:
            raise ArgumentError(f"the override {missing.args[0]} has no default, and was not given") from None

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "first": self.first.shader.state(), "programs": None}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        self._start(_native.Shader(*state["first"]))


def _read(source: object, name_of_text: str) -> tuple[str, bytes]:
    if isinstance(source, bytes | bytearray | memoryview):
        return name_of_text, bytes(source)
    if (
        isinstance(source, str)
        and (not source or any(sign in source for sign in ("\n", "{", ";", "#define")))
        and not os.path.isfile(source)
    ):
        return name_of_text, source.encode()
    if not isinstance(source, str | os.PathLike):
        raise ArgumentError(f"a shader is text, bytes or a path, not a {type(source).__name__}")
    return os.fspath(source), Path(source).read_bytes()


def _macro(name: str, value: object) -> str:
    text = f"{name}={int(value) if isinstance(value, bool) else value}"
    if not (name[:1].isalpha() or name.startswith("_")) or "=" in name or any(end in text for end in "\n\r\0"):
        raise ArgumentError(f"a macro has a name, and a value of one line, unlike {text!r}")
    return text


def _exactly(value: object) -> object:
    """A key that tells 1 from 1.0 and 0.0 from -0.0, and finds a NaN again. What is no plain number equals nothing."""
    if isinstance(value, int | np.integer | np.bool_):
        return int(value)
    return struct.pack("d", value) if isinstance(value, float | np.floating) else object()
