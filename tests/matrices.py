"""Writes shaders with cooperative matrices as SPIR-V assembly, since Debian 12's glslang does not know them.

A shader's text uses names that stand for their own declarations:

| `%f16`, `%u8`, `%i32`, `%u32x4` | a number or a vector |
| `%_12` | a constant `u32` |
| `%f16_16x8_A`, `_B`, `_C` | a matrix, and its use |
| `%TYPE__64`, `%TYPE__` | an array, and a runtime array, with the layout of a buffer; `%TYPE__64_` has no layout |
| `%Function_TYPE` | a pointer, and likewise `%Workgroup_TYPE` and `%StorageBuffer_TYPE` |
"""

import math
import re

import numpy as np

DTYPES = {"f16": "<f2", "f32": "<f4", "i8": "i1", "u8": "u1", "i32": "<i4", "u32": "<u4"}
ROWS, COLUMNS = "%_0", "%_1"

MODULE = """OpCapability Shader
OpCapability Float16
OpCapability Int8
OpCapability StorageBuffer16BitAccess
OpCapability StorageBuffer8BitAccess
OpCapability GroupNonUniform
OpCapability VulkanMemoryModel
OpCapability CooperativeMatrixKHR
OpExtension "SPV_KHR_cooperative_matrix"
OpMemoryModel Logical Vulkan
OpEntryPoint GLCompute %main "main" %local_id {interface}
OpExecutionMode %main LocalSize {invocations} 1 1
OpDecorate %local_id BuiltIn LocalInvocationIndex
{decorations}
%void = OpTypeVoid
%bool = OpTypeBool
%procedure = OpTypeFunction %void
{types}
%local_id = OpVariable %Input_u32 Input
{globals}
%main = OpFunction %void None %procedure
%start = OpLabel
{variables}
%local = OpLoad %u32 %local_id
{main}
OpReturn
OpFunctionEnd
{functions}
"""
BARRIER = "OpControlBarrier %_2 %_2 %_264"


def size_of(name: str) -> int:
    scalar, *counts = re.split("x|__", name)
    return np.dtype(DTYPES[scalar]).itemsize * math.prod(map(int, counts))


def declare(name: str, types: dict[str, str], decorations: list[str]) -> None:
    if found := re.fullmatch(r"(Function|Workgroup|StorageBuffer|Input)_(\w+)", name):
        text = f"OpTypePointer {found[1]} %{found[2]}"
    elif found := re.fullmatch(r"(\w+)__(\d*)(_?)", name):
        text = f"OpTypeArray %{found[1]} %_{found[2]}" if found[2] else f"OpTypeRuntimeArray %{found[1]}"
        decorations += [] if found[3] else [f"OpDecorate %{name} ArrayStride {size_of(found[1])}"]
    elif found := re.fullmatch(r"(\w+)_(\d+)x(\d+)_([ABC])", name):
        text = f"OpTypeCooperativeMatrixKHR %{found[1]} %_3 %_{found[2]} %_{found[3]} %_{'ABC'.index(found[4])}"
    elif found := re.fullmatch(r"(\w+\d)x(\d)", name):
        text = f"OpTypeVector %{found[1]} {found[2]}"
    elif name in DTYPES:
        text = f"OpTypeFloat {name[1:]}" if name[0] == "f" else f"OpTypeInt {name[1:]} {int(name[0] == 'i')}"
    elif re.fullmatch(r"_\d+", name):
        text = f"OpConstant %u32 {name[1:]}"
    else:
        return
    declare_all(text, types, decorations)
    types[name] = f"%{name} = {text}"


def declare_all(text: str, types: dict[str, str], decorations: list[str]) -> None:
    for name in re.findall(r"%(\w+)", text):
        if name not in types:
            declare(name, types, decorations)


def shader(invocations: int, buffers: list[str], main: str, tile: str = "", **parts: str) -> str:
    """`buffers` are the types of the one member of `%b0`, `%b1` and so on. `tile` is that of the shared `%tile`."""
    parts = {"globals": "", "variables": "", "functions": "", "main": main, **parts}
    decorations, interface = [], []
    for index, member in enumerate(buffers):
        name = f"%b{index}"
        decorations += [f"OpDecorate {name} DescriptorSet 0", f"OpDecorate {name} Binding {index}"]
        decorations += [f"OpDecorate {name}_type Block", f"OpMemberDecorate {name}_type 0 Offset 0"]
        parts["globals"] += f"""
            {name}_type = OpTypeStruct %{member}
            {name}_pointer = OpTypePointer StorageBuffer {name}_type
            {name} = OpVariable {name}_pointer StorageBuffer"""
        interface.append(name)
    if tile:
        parts["globals"] += f"\n%tile = OpVariable %Workgroup_{tile} Workgroup"
        interface.append("%tile")
    types: dict[str, str] = {}
    declare_all(" ".join(["%Input_u32", *parts.values()]), types, decorations)
    head = {"decorations": "\n".join(decorations), "types": "\n".join(types.values())}
    return MODULE.format(invocations=invocations, interface=" ".join(interface), **head, **parts)
