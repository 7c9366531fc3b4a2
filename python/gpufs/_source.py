"""A shader's source, and the programs that its constants make of it."""

import hashlib
import os
import warnings
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from . import _native
from ._errors import ArgumentError, MissingOverride, ShaderError
from ._program import Program

Settings = tuple[tuple[str, str], ...]

# Each costs a compile, and a shader on the device.
_MAX_PROGRAMS = 256


class Source:
    def __init__(
        self,
        source: str | bytes | os.PathLike[str],
        entry: str | None,
        defines: Mapping[str, object],
        include: Iterable[str | os.PathLike[str]],
    ):
        self.path, self._bytes = _read(source)
        self._entry = entry
        macros = [_macro(name, value) for name, value in defines.items()]
        folders = [include] if isinstance(include, str | os.PathLike) else list(include)
        self.first, self._required = self._load_first(macros, folders)
        module = self.first.module
        if module["warnings"]:
            warnings.warn("\n".join(module["warnings"]), stacklevel=3)
        # WGSL's overrides are fixed while compiling. Any other source is done with, so a pickle needs no compiler.
        if _native.load(module["spirv"], "", module["entry"], [], [], [])["constants"] == module["constants"]:
            self._bytes = module["spirv"]
        self.programs: dict[Settings, Program] = {} if self._required else {(): self.first}
        self.digest = hashlib.sha256(repr((self.path, module)).encode() + self._bytes).hexdigest()

    def _load_first(self, macros: list[str], folders: Sequence[str | os.PathLike[str]]) -> tuple[Program, list[str]]:
        """Overrides with no default get a stand-in, just to learn what the shader takes."""
        required: list[str] = []
        stand_in = "1"
        while True:
            settings = [(name, stand_in) for name in required]
            try:
                return Program(_native.load(self._bytes, self.path, self._entry, macros, folders, settings)), required
            except MissingOverride as missing:
                required.append(missing.args[0])
            except ShaderError:
                # A size such as `TILE / 4` must not come out as 0.
                if not required or stand_in != "1":
                    raise
                stand_in = "16"

    def program(self, named: dict[str, Any]) -> Program:
        constants = self.first.signature.constants
        if not self._required and constants.isdisjoint(named):
            return self.first
        settings = tuple(sorted([(name, _text(name, named[name])) for name in constants.intersection(named)]))
        program = self.programs.get(settings)
        if program is None:
            try:
                module = _native.load(self._bytes, self.path, self.first.module["entry"], [], [], settings)
            except MissingOverride as missing:
                raise ArgumentError(f"the override {missing.args[0]} has no default, and was not given") from None
            if len(self.programs) >= _MAX_PROGRAMS:
                self.programs.clear()
            # SPIR-V has forgotten HLSL's registers.
            registers = {binding[:2]: binding[2] for binding in self.first.module["bindings"]}
            module["bindings"] = [(*each[:2], registers.get(each[:2]), *each[3:]) for each in module["bindings"]]
            program = self.programs.setdefault(settings, Program(module))
        return program

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "first": self.first.module, "programs": None}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state, first=Program(state["first"]))
        self.programs = {} if self._required else {(): self.first}


def _read(source: str | bytes | os.PathLike[str]) -> tuple[str, bytes]:
    if isinstance(source, bytes | bytearray | memoryview):
        return "<shader>", bytes(source)
    if isinstance(source, str) and ("\n" in source or "{" in source) and not os.path.isfile(source):
        return "<shader>", source.encode()
    if not isinstance(source, str | os.PathLike):
        raise ArgumentError(f"a shader is text, bytes or a path, not a {type(source).__name__}")
    return os.fspath(source), Path(source).read_bytes()


def _macro(name: str, value: object) -> str:
    text = f"{name}={int(value) if isinstance(value, bool) else value}"
    if not (name[:1].isalpha() or name.startswith("_")) or "=" in name or any(end in text for end in "\n\r\0"):
        raise ArgumentError(f"a macro has a name, and a value of one line, unlike {text!r}")
    return text


def _text(name: str, value: object) -> str:
    if isinstance(value, (int, np.integer, np.bool_)):
        return str(int(value))
    if isinstance(value, float | np.floating):
        return repr(float(value))
    raise ArgumentError(f"the constant {name} takes one number, not {value!r}")
