#!/usr/bin/env python3
"""Makes crates/base/spirv/src/text/grammar.txt from Khronos's SPIRV-Headers.

Use the release that the `spirv` crate was made from; its version names it.
"""

import argparse
import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

OUTPUT = Path(__file__).resolve().parent.parent / "crates/base/spirv/src/text/grammar.txt"

PREAMBLE = """\
# Made by scripts/grammar.py from the grammar files of https://github.com/KhronosGroup/SPIRV-Headers, {release}.
# Do not edit. This is not the standard, whose normative text is at https://www.khronos.org/registry/.
#
# Copyright (c) 2014-2025 The Khronos Group Inc. Parts copyright (c) 2022-2025 Arm Ltd.
#
# Permission is hereby granted, free of charge, to any person obtaining a copy of this software and associated
# documentation files (the "Software"), to deal in the Software without restriction, including without limitation the
# rights to use, copy, modify, merge, publish, distribute, sublicense, and/or sell copies of the Software, and to permit
# persons to whom the Software is furnished to do so, subject to the following conditions:
#
# The above copyright notice and this permission notice shall be included in all copies or substantial portions of the
# Software.
#
# THE SOFTWARE IS PROVIDED "AS IS", WITHOUT WARRANTY OF ANY KIND, EXPRESS OR IMPLIED, INCLUDING BUT NOT LIMITED TO THE
# WARRANTIES OF MERCHANTABILITY, FITNESS FOR A PARTICULAR PURPOSE AND NONINFRINGEMENT. IN NO EVENT SHALL THE AUTHORS OR
# COPYRIGHT HOLDERS BE LIABLE FOR ANY CLAIM, DAMAGES OR OTHER LIABILITY, WHETHER IN AN ACTION OF CONTRACT, TORT OR
# OTHERWISE, ARISING FROM, OUT OF OR IN CONNECTION WITH THE SOFTWARE OR THE USE OR OTHER DEALINGS IN THE SOFTWARE.
#
# A table starts with `enum NAME`, `mask NAME` or `set NAME`, and has rows of `VALUE NAME[,ALIAS...] OPERAND...`.
# An operand is a kind in lower case or a table's name. `a+b` is a pair, `?` means optional, and `*` any number."""

# By the name that a module imports.
SETS = {
    "GLSL.std.450": "glsl.std.450",
    "OpenCL.std": "opencl.std.100",
    "DebugInfo": "debuginfo",
    "OpenCL.DebugInfo.100": "opencl.debuginfo.100",
    "SPV_AMD_gcn_shader": "spv-amd-gcn-shader",
    "SPV_AMD_shader_ballot": "spv-amd-shader-ballot",
    "SPV_AMD_shader_explicit_vertex_parameter": "spv-amd-shader-explicit-vertex-parameter",
    "SPV_AMD_shader_trinary_minmax": "spv-amd-shader-trinary-minmax",
    "NonSemantic.ClspvReflection": "nonsemantic.clspvreflection",
    "NonSemantic.DebugBreak": "nonsemantic.debugbreak",
    "NonSemantic.DebugPrintf": "nonsemantic.debugprintf",
    "NonSemantic.Shader.DebugInfo.100": "nonsemantic.shader.debuginfo.100",
    "NonSemantic.VkspReflection": "nonsemantic.vkspreflection",
}

KINDS = {
    "IdResultType": "type",
    "IdResult": "result",
    "IdRef": "id",
    "IdScope": "id",
    "IdMemorySemantics": "id",
    "LiteralInteger": "word",
    "LiteralFloat": "float",
    "LiteralString": "string",
    "LiteralContextDependentNumber": "value",
    "LiteralExtInstInteger": "extended",
    "LiteralSpecConstantOpInteger": "opcode",
    "PairLiteralIntegerIdRef": "case+id",
    "PairIdRefLiteralInteger": "id+word",
    "PairIdRefIdRef": "id+id",
}

Json = dict[str, Any]


def row(value: int, name: str, item: Json, kinds: dict[str, str]) -> str:
    operands = [*item.get("operands", []), *item.get("parameters", [])]
    words = [kinds.get(operand["kind"], operand["kind"]) + operand.get("quantifier", "") for operand in operands]
    return " ".join([str(value), ",".join([name, *item.get("aliases", [])]), *words])


def tables(grammar: Json, heading: str, prefix: str) -> Iterator[str]:
    """Its instructions, and then its enumerations, whose names get `prefix`."""
    enumerations = [kind for kind in grammar.get("operand_kinds", []) if "enumerants" in kind]
    kinds = KINDS | {kind["kind"]: prefix + kind["kind"] for kind in enumerations}
    yield heading
    for instruction in grammar["instructions"]:
        yield row(instruction["opcode"], instruction["opname"], instruction, kinds)
    for kind in enumerations:
        yield f"{'mask' if kind['category'] == 'BitEnum' else 'enum'} {kinds[kind['kind']]}"
        for enumerant in kind["enumerants"]:
            yield row(int(str(enumerant["value"]), 0), enumerant["enumerant"], enumerant, kinds)


def lines(headers: Path, release: str) -> Iterator[str]:
    def load(name: str) -> Json:
        grammar: Json = json.loads((headers / f"unified1/{name}.grammar.json").read_text())
        return grammar

    yield PREAMBLE.format(release=release)
    yield from tables(load("spirv.core"), "enum Op", "")
    for name, file in SETS.items():
        grammar = load(f"extinst.{file}")
        if name.startswith("NonSemantic."):
            # These take only ids, and their revisions differ in how many.
            ids = {"operands": [{"kind": "IdRef", "quantifier": "*"}]}
            grammar = {"instructions": [instruction | ids for instruction in grammar["instructions"]]}
        yield from tables(grammar, f"set {name}", f"{name}.")
    yield "enum Generator"
    for tool in ElementTree.parse(headers / "spir-v.xml").findall("ids[@type='vendor']/id"):
        # A row's name is one word.
        yield f"{tool.get('value')} " + "~".join(f"{tool.get('vendor')} {tool.get('tool', '')}".split())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("headers", type=Path, help="the include/spirv folder of SPIRV-Headers")
    parser.add_argument("release", help="its name, such as vulkan-sdk-1.4.341.0")
    args = parser.parse_args()
    OUTPUT.write_text("\n".join(lines(args.headers, args.release)) + "\n")


if __name__ == "__main__":
    main()
