"""`vulkan` gives what `cpu` gives: out of bounds, on any grid, and in subgroups."""

import math
import subprocess
from pathlib import Path

import numpy as np
import pytest
from gpu_client import Client, glsl, serve
from nine import Refused

pytestmark = pytest.mark.long

both_devices = pytest.mark.parametrize("device", ["cpu", "vulkan"])
# Some would wrap around to an element that is there, in an offset of 32 bits or when cut to 32.
KEYS = [0, 1, 2, 3, 4, 5, 64, -1, -4, 1 << 20, 0x40000001, 0x7FFFFFFF, -(1 << 31), 0x10000000, 0x7654321, 9]
WIDE_KEYS = [*KEYS[:11], (1 << 32) + 1, 1 << 50, -(1 << 32), -(1 << 50), (1 << 40) + 2]
# An invocation reads `r[i]` by its key `k`. Those with the keys 0 to 3 come first.
READS = {
    "workgroup": ("shared uint t[4];", "if (i < 4) t[i] = 10 + i; barrier(); r[i] = t[k];"),
    "private": ("uint t[4];", "for (uint n = 0; n < 4; n++) t[n] = 10 + n; r[i] = t[k];"),
    "function": ("", "uint t[4] = uint[](10, 11, 12, 13); t[i & 3] += r[i]; r[i] = t[k];"),
    "table": ("const uint t[4] = uint[](10, 11, 12, 13);", "r[i] = t[k];"),
    "vector": ("", "uvec4 t = uvec4(10, 11, 12, 13) + r[i]; r[i] = t[k];"),
    "value": ("", "r[i] = (uvec4(10, 11, 12, 13) + r[i])[k];"),
    "matrix": ("", "mat4x2 t = mat4x2(0, 10, 0, 11, 0, 12, 0, 13) + r[i]; r[i] = uint(t[k].y);"),
    "row": ("shared uint t[3][4];", "if (i < 12) t[i / 4][i % 4] = 6 + i; barrier(); r[i] = t[1][k];"),
    "column": ("shared uvec2 t[4][2];", "if (i < 4) t[i][1].y = 10 + i; barrier(); r[i] = t[k][1][r[i] + 1];"),
    "struct": (
        "struct S { uint a; vec2 b[2]; }; shared S t[4];",
        "if (i < 4) t[i].a = 10 + i; barrier(); S s = t[k]; r[i] = s.a;",
    ),
    "specialized": (
        "layout(constant_id = 0) const uint N = 100; shared uint t[N * 2];",
        "if (i < 4) t[i] = 10 + i; barrier(); r[i] = t[k];",
    ),
    "atomic": ("shared uint t[4];", "if (i < 4) t[i] = 10 + i; barrier(); r[i] = atomicAdd(t[k], 5);"),
    "push": ("layout(push_constant) uniform P { uint t[4]; uint after; };", "r[i] = t[k];"),
    "buffer": ("layout(binding = 2) buffer T { uint t[]; };", "r[i] = t[k];"),
    "inner": ("layout(binding = 2) buffer T { uint t[][2]; };", "r[i] = t[k >> 1 & 1][k < 4 && k >= 0 ? k & 1 : k];"),
    "call": ("uint f(inout uint t[4], int k) { return t[k]; }", "uint t[] = {10, 11, 12, 13}; r[i] = f(t, k);"),
}
# Each writes 7 by its key, and then `r[0]` to `r[5]` are the array and its neighbours.
WRITES = {
    "workgroup": "s.t[k] = 7;",
    "nested": "m[0][0] = 0; m[k >> 2][k & 3] = 7; barrier(); if (i < 4) s.t[i] = m[0][i];",
    "exchange": "atomicExchange(s.t[k], 7);",
    "compare": "atomicCompSwap(s.t[k], 0, 7);",
    "function": "uint t[] = {0, 0, 0, 0}; t[k] = 7; for (int n = 0; n < 4; n++) atomicAdd(s.t[n], t[n]);",
    "vector": "uvec4 t = uvec4(0); t[k] = 7; for (int n = 0; n < 4; n++) atomicAdd(s.t[n], t[n]);",
    "modf": "float t[] = {0, 0, 0, 0}; modf(7.5, t[k]); for (int n = 0; n < 4; n++) atomicAdd(s.t[n], uint(t[n]));",
    "loop": "int n = 0; do { s.t[k] += 1; } while (++n < 7);",
}
KEYED = """layout(local_size_x = 16) in;
    layout(binding = 0) buffer R {{ uint r[]; }}; layout(binding = 1) buffer K {{ int keys[]; }};
    {}
    void main() {{ uint i = gl_LocalInvocationIndex; int k = keys[i]; {} }}"""


@pytest.fixture
def client(gpufs, device):
    serve(gpufs)
    return Client(device)


def optimized(module):
    """With phis, and with accesses in the headers of loops."""
    return subprocess.run(["spirv-opt", "-O", "-", "-o", "-"], input=module, capture_output=True, check=True).stdout


@both_devices
def test_a_wild_workgroup_index_does_no_harm(gpufs, device):
    Path("s.wgsl").write_text("""@group(0) @binding(0) var<storage, read_write> v: array<u32>;
        var<workgroup> t: array<u32, 64>;
        @compute @workgroup_size(64) fn main(@builtin(local_invocation_index) i: u32) {
            t[v[i]] = i; workgroupBarrier(); v[i] = t[i]; }""")
    np.save("keys.npy", np.random.default_rng(1).integers(0, 1 << 32, 64, "u4"))
    assert len(gpufs.numbers(f"run s.wgsl --device {device} -i v=keys.npy -p v")) == 64


@both_devices
def test_a_wild_read_gives_zero(client):
    keys, table = client.buffer(KEYS, "i4"), client.buffer([10, 11, 12, 13])
    for name, parts in READS.items():
        result = client.buffer([0] * 16)
        setup = {"specialized": "spec 0 2", "push": "set t 10 11 12 13\nset after 99"}.get(name, "")
        client.run(client.shader(glsl(KEYED.format(*parts)), result, keys, table, setup=setup))
        assert client.values(result) == [10, 11, 12, 13] + [0] * 12, name


@both_devices
def test_a_wild_write_is_dropped(client):
    keys = client.buffer([*KEYS[1:], 77], "i4")
    memory = "struct S { uint before; uint t[4]; uint after; }; shared S s; shared uint m[1][4];"
    start = "if (i == 0) s = S(0, uint[](0, 0, 0, 0), 0); barrier();"
    end = "barrier(); if (i < 4) r[i + 1] = s.t[i]; r[0] = s.before; r[5] = s.after;"
    for name, write in WRITES.items():
        module = glsl(KEYED.format(memory, start + write + end))
        for form in [module, optimized(module)]:
            result = client.buffer([1] * 6)
            client.run(client.shader(form, result, keys))
            assert client.values(result) == [0, 0, 7, 7, 7, 0], name


@both_devices
def test_a_wild_index_picks_no_buffer_and_no_builtin(client):
    body = """r[i] = t[nonuniformEXT(k)].v[0] + 100 * t[nonuniformEXT(k)].v.length() + 1000 * gl_NumWorkGroups[k];
        t[nonuniformEXT(k)].v[1] += 5;"""
    source = KEYED.format("layout(binding = 2) buffer T { uint v[]; } t[2];", body)
    if client.info()["device"] == "vulkan" and "ShaderNonUniform" not in client.info()["capabilities"]:
        # One invocation for each workgroup makes the index uniform.
        source = source.replace("nonuniformEXT", "").replace("16", "1").replace("LocalInvocationIndex", "WorkGroupID.x")
    groups = 16 if "WorkGroupID" in source else 1
    module = glsl(source, *["EXT_nonuniform_qualifier"] * (groups == 1))
    result, first, second = client.buffer([9] * 16), client.buffer([10, 0]), client.buffer([11, 0])
    client.run(client.shader(module, result, client.buffer(KEYS, "i4"), f"{first} 2[0]", f"{second} 2[1]"), groups)
    assert client.values(result) == [210 + 1000 * groups, 1211, 1000] + [0] * 13
    assert client.values(first) + client.values(second) == [10, 5, 11, 5]


ASSEMBLY = """OpCapability Shader
OpCapability Int64
OpCapability Int16
OpCapability VariablePointers
OpMemoryModel Logical GLSL450
OpEntryPoint GLCompute %main "main" %index %results %keys %t %kept
OpExecutionMode %main LocalSize 16 1 1
OpDecorate %index BuiltIn LocalInvocationIndex
OpDecorate %words ArrayStride 4
OpDecorate %longs ArrayStride 8
OpDecorate %R Block
OpDecorate %K Block
OpMemberDecorate %R 0 Offset 0
OpMemberDecorate %K 0 Offset 0
OpDecorate %results DescriptorSet 0
OpDecorate %results Binding 0
OpDecorate %keys DescriptorSet 0
OpDecorate %keys Binding 1
%void = OpTypeVoid
%bool = OpTypeBool
%uint = OpTypeInt 32 0
%long = OpTypeInt 64 1
%short = OpTypeInt 16 1
%uvec4 = OpTypeVector %uint 4
%c0 = OpConstant %uint 0
%c1 = OpConstant %uint 1
%c2 = OpConstant %uint 2
%c3 = OpConstant %uint 3
%c4 = OpConstant %uint 4
%c10 = OpConstant %uint 10
%c264 = OpConstant %uint 264
%long0 = OpConstant %long 0
%long2 = OpConstant %long 2
%long4 = OpConstant %long 4
%words = OpTypeRuntimeArray %uint
%longs = OpTypeRuntimeArray %long
%R = OpTypeStruct %words
%K = OpTypeStruct %longs
%row = OpTypeArray %uint %c2
%rows = OpTypeArray %row %c2
%to_R = OpTypePointer StorageBuffer %R
%to_K = OpTypePointer StorageBuffer %K
%to_result = OpTypePointer StorageBuffer %uint
%to_key = OpTypePointer StorageBuffer %long
%to_index = OpTypePointer Input %uint
%to_rows = OpTypePointer Workgroup %rows
%pointer = OpTypePointer Workgroup %uint
%pointers = OpTypeArray %pointer %c2
%to_pointer = OpTypePointer Private %pointer
%to_pointers = OpTypePointer Private %pointers
%to_local = OpTypePointer Function %uint
%null = OpConstantNull %pointer
%zeroes = OpConstantNull %uvec4
%procedure = OpTypeFunction %void
%stepper = OpTypeFunction %pointer %pointer %long
%index = OpVariable %to_index Input
%results = OpVariable %to_R StorageBuffer
%keys = OpVariable %to_K StorageBuffer
%t = OpVariable %to_rows Workgroup
%kept = OpVariable %to_pointers Private
%main = OpFunction %void None %procedure
%entry = OpLabel
%local = OpVariable %to_local Function %c1
%i = OpLoad %uint %index
%high = OpShiftRightLogical %uint %i %c1
%low = OpBitwiseAnd %uint %i %c1
%own = OpAccessChain %pointer %t %high %low
%value = OpIAdd %uint %i %c10
OpStore %own %value
OpControlBarrier %c2 %c2 %c264
%key = OpAccessChain %to_key %keys %c0 %i
%k = OpLoad %long %key
%k_high = OpShiftRightArithmetic %long %k %c1
%first = OpAccessChain %pointer %t %c0 %c0
{}
%result = OpAccessChain %to_result %results %c0 %i
OpStore %result %r
OpReturn
OpFunctionEnd
%step = OpFunction %pointer None %stepper
%from = OpFunctionParameter %pointer
%by = OpFunctionParameter %long
%body = OpLabel
%to = OpPtrAccessChain %pointer %from %by
OpReturnValue %to
OpFunctionEnd"""
POINTERS = {
    "64 bits": "%p = OpAccessChain %pointer %t %k_high %low; %r = OpLoad %uint %p",
    "16 bits": """%ok = OpULessThan %bool %k %long4; %half = OpSConvert %short %k_high; %bad = OpNot %short %half
        %neg = OpSLessThan %bool %half %bad; %least = OpSelect %short %neg %half %bad
        %n = OpSelect %short %ok %half %least; %p = OpAccessChain %pointer %t %n %low; %r = OpLoad %uint %p""",
    "copy": "%p = OpAccessChain %pointer %t %k_high %low; OpCopyMemory %local %p; %r = OpLoad %uint %local",
    "insert": """%v = OpVectorInsertDynamic %uvec4 %zeroes %value %k; %n = OpBitwiseAnd %uint %i %c3
        %r = OpVectorExtractDynamic %uint %v %n""",
    "step": "%p = OpPtrAccessChain %pointer %first %k; %r = OpAtomicIAdd %uint %p %c2 %c0 %c10",
    "call": "%p = OpFunctionCall %pointer %step %first %k; %r = OpLoad %uint %p",
    "out and back": """%out = OpPtrAccessChain %pointer %first %c10; %ten = OpSConvert %long %c10
        %back = OpISub %long %k %ten; %p = OpFunctionCall %pointer %step %out %back; %r = OpLoad %uint %p""",
    "null": """%ok = OpULessThan %bool %k %long4; %p = OpSelect %pointer %ok %own %null
        %r = OpLoad %uint %p; OpStore %p %c1""",
    "stored": """%p = OpPtrAccessChain %pointer %first %k; %place = OpAccessChain %to_pointer %kept %low
        OpStore %place %p; %q = OpLoad %pointer %place; %r = OpLoad %uint %q""",
    # The header of the loop has the access, and branches two ways inside the loop.
    "header": """OpBranch %before; %before = OpLabel; OpBranch %loop; %loop = OpLabel
        %n = OpPhi %uint %c0 %before %m %next; %p = OpPtrAccessChain %pointer %first %k; %r = OpLoad %uint %p
        %is_first = OpIEqual %bool %n %c0; OpLoopMerge %after %next None; OpBranchConditional %is_first %one %other
        %one = OpLabel; OpBranch %next; %other = OpLabel; OpBranch %next
        %next = OpLabel; %m = OpIAdd %uint %n %c1; %done = OpIEqual %bool %m %c3
        OpBranchConditional %done %after %loop; %after = OpLabel""",
    # It walks up to one past the end, or to the key, in a loop of one block.
    "phi": """%end = OpPtrAccessChain %pointer %first %c4; OpBranch %before; %before = OpLabel; OpBranch %loop
        %loop = OpLabel; %p = OpPhi %pointer %first %before %next %loop; %n = OpPhi %uint %c0 %before %m %loop
        %r = OpLoad %uint %p; %next = OpPtrAccessChain %pointer %p %c1; %m = OpIAdd %uint %n %c1
        %found = OpIEqual %bool %n %i; %past = OpPtrEqual %bool %p %end; %done = OpLogicalOr %bool %found %past
        OpLoopMerge %after %loop None; OpBranchConditional %done %after %loop; %after = OpLabel""",
}


@both_devices
def test_a_wild_pointer_reaches_nothing(client):
    keys = client.buffer(WIDE_KEYS, "i8")
    for name, text in POINTERS.items():
        module = "; Version: 1.4\n" + ASSEMBLY.format(text.replace(";", "\n"))
        result = client.buffer([1] * 16)
        client.run(client.shader(module.encode(), result, keys))
        assert client.values(result) == [10, 11, 12, 13] + [0] * 12, name


@both_devices
def test_numbers_that_are_only_stored_are_bounded_too(client):
    table = "layout(binding = 2) buffer T { uint16_t t[][4]; };"
    module = glsl(KEYED.format(table, "r[i] = uint(t[r[i]][k]);"), "EXT_shader_16bit_storage")
    result = client.buffer([0] * 16)
    client.run(client.shader(module, result, client.buffer(KEYS, "i4"), client.buffer(range(10, 26), "u2")))
    assert client.values(result) == [10, 11, 12, 13] + [0] * 12


# Counts the runs of each item, in a grid that is `size` items wide and high, and the items whose ids disagree.
CENSUS = """layout(local_size_x = 2, local_size_y = 2) in;
    layout(binding = 0) buffer R { uvec3 groups; uint wrong; uint runs[]; };
    layout(push_constant) uniform P { uvec2 size; };
    void main() {
        uvec3 id = gl_GlobalInvocationID;
        atomicAdd(runs[id.x + size.x * (id.y + size.y * id.z)], 1);
        if (id != gl_WorkGroupID * gl_WorkGroupSize + gl_LocalInvocationID) atomicAdd(wrong, 1);
        if (id == uvec3(0)) groups = gl_NumWorkGroups;
        MORE
    }"""
LONG_GRIDS = [(70000, 1, 1), (1, 70000, 1), (1, 1, 131073), (65536, 2, 1), (2, 65537, 2), (65535, 1, 2)]


@both_devices
def test_more_workgroups_than_one_dispatch_takes(gpufs, device):
    Path("s.wgsl").write_text("""@group(0) @binding(0) var<storage, read_write> r: array<atomic<u32>>;
        @compute @workgroup_size(2)
        fn main(@builtin(global_invocation_id) id: vec3u, @builtin(num_workgroups) n: vec3u) {
            atomicAdd(&r[0], 1u); atomicMax(&r[1], id.x); atomicMax(&r[2], n.x); }""")
    assert gpufs.numbers(f"run s.wgsl --device {device} -g 70000 -p r:3x") == [140000, 139999, 70000]


@both_devices
@pytest.mark.parametrize("way", ["direct", "indirect", "packet"])
def test_a_long_grid_runs_each_item_once(client, way):
    module = glsl(CENSUS.replace("MORE", "" if way == "packet" else "barrier();"), target="vulkan1.2")
    for groups in LONG_GRIDS:
        # A packet's grid ends inside its last workgroups.
        items = [2 * groups[0] - (way == "packet"), 2 * groups[1] - (way == "packet"), groups[2]]
        result = client.buffer(np.zeros(4 + math.prod(items) + 64))
        shader = client.shader(module, result, setup=f"set size {items[0]} {items[1]}")
        if way == "packet":
            client.complete([client.packet(shader, [result], (2, 2, 1), items, np.array(items[:2], "u4").tobytes())])
        else:
            client.run(shader, f"@{client.buffer(groups)}" if way == "indirect" else " ".join(map(str, groups)))
        assert client.values(result) == [*groups, 0] + [1] * math.prod(items) + [0] * 64, groups


@pytest.mark.parametrize("device", ["vulkan"])
def test_an_indirect_grid_too_large_to_fold_is_named(client):
    result = client.buffer([0] * 8)
    shader = client.shader(glsl(CENSUS.replace("MORE", "")), result, setup="set size 2 2")
    client.run(shader, f"@{client.buffer([2**32 - 1, 0, 2**32 - 1])}")
    with pytest.raises(Refused, match="65536x65536x1 workgroups, and the device's limit is 4294836225"):
        client.run(shader, f"@{client.buffer([65536, 65536, 1])}")
    assert client.values(result) == [0] * 8


@both_devices
@pytest.mark.parametrize("size", [(64, 1, 1), (4, 4, 4), (3, 5, 2), (1, 1, 40), (12, 8, 1)])
def test_subgroups_are_full_and_of_the_size_that_is_reported(client, size):
    source = """layout(local_size_x = {}, local_size_y = {}, local_size_z = {}) in;
        layout(binding = 0) buffer R {{ uvec4 r[]; }};
        void main() {{
            uvec3 id = gl_GlobalInvocationID, size = gl_WorkGroupSize;
            r[id.x + size.x * (id.y + size.y * id.z)] = uvec4(gl_SubgroupSize, subgroupAdd(1), gl_NumSubgroups,
                gl_SubgroupID * gl_SubgroupSize + gl_SubgroupInvocationID);
        }}"""
    lanes, count = int(client.info()["subgroup_size"]), math.prod(size)
    group = [[lanes, min(lanes, count - index // lanes * lanes), -(-count // lanes), index] for index in range(count)]
    module = glsl(source.format(*size), "KHR_shader_subgroup_arithmetic")
    for grid in ["1 1 2", f"@{client.buffer([1, 1, 2])}"]:
        result = client.buffer([0] * 8 * count)
        client.run(client.shader(module, result), grid)
        assert client.values(result) == np.ravel([group, group]).tolist()


@both_devices
@pytest.mark.parametrize("target", ["vulkan1.0", "vulkan1.2"])
def test_a_long_loop_is_right_or_refused(client, target):
    source = """layout(local_size_x = 4) in;
        layout(binding = 0) buffer R { uint outer, inner, r[]; };
        void main() {
            uint x = 0;
            for (uint a = 0; a < outer; a++) for (uint b = 0; b < inner; b++) x = 3 * x + 1;
            r[gl_LocalInvocationIndex] = x;
            if (x != 0) return;
            r[gl_LocalInvocationIndex] = 1;
        }"""
    module = glsl(source, target=target)
    for outer, inner in [(1, 60000), (1, 70000), (300, 300), (5, 5)]:
        result = client.buffer([outer, inner, 0, 0, 0, 0])
        shader = client.shader(module, result)
        try:
            client.run(shader)
        except Refused as refusal:
            assert outer * inner > 65535 and "lavapipe's limit of 65535 turns" in str(refusal)
            assert client.info()["driver"].startswith("llvmpipe")
        else:
            assert client.values(result)[2:] == [(pow(3, outer * inner, 1 << 33) - 1) // 2] * 4
