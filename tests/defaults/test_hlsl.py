"""HLSL means the same, and its buffers look the same, under every compiler."""

import importlib.util
import os
import re
import shutil
import signal
import subprocess
import time
from pathlib import Path

import numpy as np
import pytest
from command import PATIENCE, every_device

pytestmark = pytest.mark.long

DATA = Path(__file__).parent / "hlsl"
REFUSED = 3
OUT = "RWStructuredBuffer<float> r;\n"


def compiler_path(name):
    if name == "glslang":
        return shutil.which("glslang") or shutil.which("glslangValidator")
    # Only its program is used. Importing it would need PyTorch.
    return Path(importlib.util.find_spec("slangtorch").origin).parent / "bin/slangc"


@pytest.fixture
def install(tmp_path, monkeypatch):
    """Makes these compilers all that is on PATH."""

    def install(*names):
        (tmp_path / "bin").mkdir()
        for name in names:
            (tmp_path / "bin" / name).symlink_to(compiler_path(name))
        monkeypatch.setenv("PATH", str(tmp_path / "bin"))

    return install


@pytest.fixture(params=["glslang", "slangc"])
def compiler(request, install):
    install(request.param)
    return request.param


def write(declarations, body, name="s.hlsl", lanes=1):
    Path(name).write_text(f"{declarations}\n[numthreads({lanes}, 1, 1)] void main(uint i : SV_GroupIndex) {{ {body} }}")


def evaluate(gpufs, declarations, expressions, flags="", device="vulkan", name="s.hlsl"):
    """On vulkan, the validation layer also checks the module."""
    write(OUT + declarations, "".join(f"r[{at}] = {it};\n" for at, it in enumerate(expressions)), name)
    words = f"run {name} --device {device} -g 1 {flags} -p r:{4 * len(expressions)}"
    return gpufs.numbers(words, GPUFS_VULKAN_VALIDATE="1")


def check_offsets(gpufs, declarations, offsets, buffers):
    """Each word of each buffer holds its own offset, as a float."""
    # Every stride in these tests divides its size.
    np.arange(0, 64 * 9 * 13, 4, dtype="f4").tofile("offsets.bin")
    np.arange(0, 128, 4, dtype="f4").tofile("push.bin")
    flags = " ".join(f"-i '{it}={'push' if it == 'push' else 'offsets'}.bin'" for it in buffers.split())
    assert dict(zip(offsets, evaluate(gpufs, declarations, offsets, flags), strict=True)) == offsets


@pytest.mark.parametrize(("device", "flags"), [("check", ""), ("vulkan", ""), ("cpu", "-D FOLDED")])
def test_expressions(gpufs, compiler, device, flags):
    pattern = r"^(?!#)(?:(glslang|slangc): )?(.*; |)(.+) => (.+)$"
    cases = [
        it[1:] for it in re.findall(pattern, (DATA / "expressions.txt").read_text(), re.M) if it[0] in ("", compiler)
    ]
    assert len(cases) > 400
    lines = (f"{{ begin({at}); {before} put({value}); }}\n" for at, (before, value, _) in enumerate(cases))
    Path("cases.hlsl").write_text("".join(lines))
    shutil.copy(DATA / "expressions.hlsl", ".")
    scratch = " ".join(f"-o {it}=/dev/null:16" for it in ["words", "ints", "bytes"]) + " -s input=1"
    gpufs.ok(
        f"run expressions.hlsl --device {device} {flags} -g 1 {scratch} -o results=out.bin:{40 * len(cases)}",
        GPUFS_LLVM="none",
        GPUFS_VULKAN_VALIDATE="1",
    )
    wrong = []
    for (before, value, expected), (count, *found) in zip(cases, np.fromfile("out.bin").reshape(-1, 5), strict=True):
        wanted = [float(it) for it in expected.split()]
        # A large whole number is exact.
        if found[: int(count)] != [it if it > 1e6 else pytest.approx(it, rel=1e-3, abs=1e-4) for it in wanted]:
            wrong.append(f"{before}{value} => {' '.join(map(str, found[: int(count)]))}, not {expected}")
    assert not wrong, "\n".join(wrong)


@every_device
def test_waves(gpufs, compiler, device):
    expected = {
        "WavePrefixSum(v)": [0, 3, 5, 10],
        "WavePrefixSum(v * 0.5)": [0, 1.5, 2.5, 5],
        "WavePrefixSum(int2(1, -(int)v)).y": [0, -3, -5, -10],
        "WavePrefixProduct(v)": [1, 3, 6, 30],
        "WavePrefixProduct(v * 0.5)": [1, 1.5, 1.5, 3.75],
        "WavePrefixCountBits(v > 2)": [0, 1, 1, 2],
        "WaveActiveCountBits(v > 2)": [3] * 4,
        "WaveActiveSum(v)": [17] * 4,
        "WaveActiveProduct(v)": [210] * 4,
        "WaveActiveMin(4 - (int)v)": [-3] * 4,
        "WaveActiveMax(4 - v) > 9": [1] * 4,
        "WaveActiveMax(v * 0.5)": [3.5] * 4,
        "WaveActiveBitAnd(v | 8)": [8] * 4,
        "WaveActiveBitOr(v)": [7] * 4,
        "WaveActiveBitXor(v)": [3] * 4,
        "WaveActiveBallot(v > 2).x": [13] * 4,
        "WaveActiveAnyTrue(v > 6) + 2 * WaveActiveAllTrue(v > 2)": [1] * 4,
        "WaveActiveAllEqual(v) + 2 * WaveActiveAllEqual(v / 8)": [2] * 4,
        "WaveReadLaneFirst(v)": [3] * 4,
        "WaveReadLaneAt(v, 3 - i)": [7, 5, 2, 3],
        "WaveIsFirstLane()": [1, 0, 0, 0],
        "WaveGetLaneIndex()": [0, 1, 2, 3],
        "i > 0 ? WaveActiveSum(v) : 0": [0, 14, 14, 14],
        "i > 1 && WaveIsFirstLane()": [0, 0, 1, 0],
        "QuadReadAcrossX(v)": [2, 3, 7, 5],
        "QuadReadAcrossY(v)": [5, 7, 3, 2],
        "QuadReadAcrossDiagonal(v)": [7, 5, 2, 3],
        "QuadReadLaneAt(v, 2)": [5] * 4,
    }
    body = "".join(f"r[{4 * at} + i] = {it};\n" for at, it in enumerate(expected))
    write(OUT + "StructuredBuffer<uint> values;", "uint v = values[i];" + body, lanes=4)
    found = gpufs.numbers(f"run s.hlsl --device {device} -g 1 -s values=3,2,5,7 -p r:{16 * len(expected)}")
    assert dict(zip(expected, np.reshape(found, (-1, 4)).tolist(), strict=True)) == expected


def test_a_wave_compares_vectors_by_component(gpufs, compiler):
    write(OUT, "bool2 same = WaveActiveAllEqual(uint2(i, 1)); r[0] = same.x + 2 * same.y;", lanes=4)
    assert gpufs.numbers("run s.hlsl --device cpu -g 1 -p r:4") == [2]


def test_thread_ids_may_have_any_integer_type(gpufs, compiler):
    Path("s.hlsl").write_text(f"""{OUT} struct In {{ uint3 local : SV_GroupThreadID; }};
        [numthreads(2, 1, 1)] void main(int id : SV_DispatchThreadID, uint2 group : SV_GroupID, In given) {{
            r[id] = (id - 1) * 100 + (int)(group.x * 10 + given.local.x); }}""")
    assert gpufs.numbers("run s.hlsl --device vulkan -g 2 -p r:16", GPUFS_VULKAN_VALIDATE="1") == [-100, 1, 110, 211]


def test_a_guarded_read_is_no_finding_and_a_stray_one_has_its_line(gpufs, compiler):
    declarations = OUT + "StructuredBuffer<float> x; RWByteAddressBuffer bytes;"
    write(declarations, "r[i] = (i < 2 ? x[i] : 9) + (i < 2 && x[i] > 1) + (i >= 2 || x[i] > 1);", lanes=3)
    assert gpufs.numbers("run s.hlsl --device check -g 1 -s x=1,2 -p r:12") == [1, 4, 10]
    write(declarations, "\n\nbytes.Store2(4, uint2(i, i));")
    assert "s.hlsl:5" in gpufs.refusal("run s.hlsl --device check -g 1 -p bytes:8", status=6)


# The offsets in these tests were worked out from the rules in dxc's SPIR-V.rst and its AlignmentSizeCalculator.
STRUCTS = """
    struct Point { float mass; float2 at; float charge; };
    struct Tight { float a; float3 b; float2 c; float d; float2 e; };
    struct Straddle { float3 a; float2 b; float c; float3 d; };
    struct Outer { float a; Point points[2]; float b; Tight tight; float list[2]; float3 c; bool flag; float z; };
    struct Wide { float a; double b; float c; double2 d; float z; };
"""


def test_structured_buffers_have_relaxed_std430(gpufs, compiler):
    declarations = f"""{STRUCTS}
        StructuredBuffer<Point> p; StructuredBuffer<Tight> t; StructuredBuffer<Straddle> s; RWStructuredBuffer<Outer> o;
        StructuredBuffer<Wide> w; StructuredBuffer<float3> v;
        Outer whole() {{ Outer copy = o[1]; o[2] = copy; return copy; }}
        float stride(StructuredBuffer<Point> points) {{ uint n, bytes; points.GetDimensions(n, bytes); return bytes; }}
        float length() {{ uint n, bytes; p.GetDimensions(n, bytes); return n; }}"""
    offsets = {
        **{"p[0].at.x": 4, "p[0].charge": 12, "p[1].mass": 16, "stride(p)": 16, "length()": 468, "v[1].x": 16},
        **{"t[0].b.x": 4, "t[0].c.x": 16, "t[0].d": 24, "t[0].e.x": 32, "t[1].a": 48},
        **{"s[0].b.x": 16, "s[0].c": 24, "s[0].d.x": 32, "s[1].a.x": 48},
        **{"o[0].points[1].at.y": 32, "o[0].b": 40, "o[0].tight.a": 48, "o[0].list[1]": 100, "o[0].c.x": 112},
        **{"o[0].z": 128, "o[1].a": 144, "whole().points[1].charge": 180, "o[2].list[1]": 244},
        **{"w[0].c": 16, "w[0].z": 48, "w[1].a": 64},
    }
    check_offsets(gpufs, declarations, offsets, "p t s o w v")


def test_constant_buffers_have_relaxed_std140(gpufs, compiler):
    declarations = f"""{STRUCTS}
        cbuffer C {{ float a; float3 b; float list[2]; float after; float2 c; Point inner; float z; float grid[2][2]; }}
        ConstantBuffer<Outer> o; ConstantBuffer<Point> p;
        float gain; uniform float3 tint; float unread; const float bias; static const float KEPT = 2; float2 shift;
        float charge(Point of) {{ return of.charge; }}
        struct Push {{ float a; float3 b; float list[2]; float z; }};
        [[vk::push_constant]] Push pushed;"""
    offsets = {
        **{"b.x": 4, "list[1]": 32, "after": 48, "c.x": 52, "inner.at.x": 68, "z": 80, "grid[1][0]": 128},
        **{"o.points[1].at.y": 40, "o.b": 48, "o.tight.e.x": 96, "o.list[1]": 128, "o.c.x": 144, "o.z": 160},
        **{"p.at.x": 4, "p.charge": 12, "charge(p)": 12},
        **{"gain + KEPT": 2, "tint.x": 4, "bias": 20, "shift.x": 24},
        **{"pushed.b.x": 4, "pushed.list[1]": 20, "pushed.z": 24},
    }
    check_offsets(gpufs, declarations, offsets, "C o p $Globals push")


def test_explicit_offsets(gpufs, compiler):
    declarations = """
        cbuffer C { float a : packoffset(c1.y); float3 b : packoffset(c2.y);
            float3 c : packoffset(c4); float2 d : packoffset(c0); };
        struct Spaced { float a; [[vk::offset(16)]] float2 b; float c; };
        StructuredBuffer<Spaced> s;
        static const int offset = 1; static const float table[2][2][2] = {{{0, 0}, {0, 0}}, {{0, 0}, {7, 0}}};"""
    offsets = {"a": 20, "b.x": 36, "c.x": 64, "d.y": 4, "s[0].b.x": 16, "s[0].c": 24, "s[1].a": 32}
    check_offsets(gpufs, declarations, offsets | {"table[1][offset][0]": 7}, "C s")
    write(OUT + "cbuffer C { float4 a : packoffset(c0); float b : packoffset(c0.w); };", "r[0] = a.x + b;")
    assert "overlap" in gpufs.refusal("run s.hlsl", status=REFUSED)


def test_majorness(gpufs, compiler):
    declarations = """
        typedef row_major float2x3 Rows;
        struct Pose { row_major float2x3 rows; float2x3 columns; row_major float4x4 list[2]; float z; };
        struct Rig { Pose poses[2]; };
        ConstantBuffer<Pose> pose; StructuredBuffer<Pose> poses; StructuredBuffer<Rig> rigs;
        cbuffer C { Pose inner; Rows named; column_major float3x2 tall; };
        StructuredBuffer<float2x3> plain; row_major float2x2 loose;
        #pragma pack_matrix(row_major)
        struct Later { float2x3 m; column_major float2x3 n; };
        cbuffer D { float2x2 square; Pose earlier; };
        #pragma pack_matrix(column_major)
        StructuredBuffer<Later> later;
        float3 row(float2x3 m) { return m[1]; }"""
    offsets = {
        **{"pose.rows[0][1]": 4, "pose.rows[1][0]": 16, "pose.columns[0][1]": 48, "pose.list[1][0][1]": 148},
        **{"pose.z": 208, "mul(pose.rows, float3(0, 0, 1)).y": 24, "row(pose.rows).z": 24, "row(pose.columns).z": 68},
        **{"poses[0].rows[1][0]": 16, "poses[0].columns[0][1]": 40, "poses[0].list[0][0][1]": 68, "poses[0].z": 192},
        **{"poses[1].rows[0][1]": 212, "rigs[1].poses[1].rows[0][1]": 628},
        **{"inner.rows[0][1]": 4, "named[0][1]": 228, "tall[0][1]": 272, "plain[1][0][1]": 32, "loose[0][1]": 4},
        **{"square[0][1]": 4, "earlier.columns[0][1]": 80, "later[0].m[0][1]": 4, "later[0].n[0][1]": 40},
    }
    check_offsets(gpufs, declarations, offsets, "pose poses rigs C plain $Globals D later")


def test_half_has_16_bits_only_beside_the_16_bit_types(gpufs, compiler):
    declarations = "struct S { half a; min16float b; min16int c; float z; }; StructuredBuffer<S> s;"
    check_offsets(gpufs, declarations, {"s[0].b": 4, "s[0].z": 12, "s[1].a": 16}, "s")
    np.arange(16, dtype="f2").tofile("halves.bin")
    declarations = "struct S { float16_t a; float16_t3 b; uint16_t c; half z; }; StructuredBuffer<S> s;"
    expected = {
        **{"s[0].b.x": 1, "s[0].z": 5, "s[1].a": 8, "s[0].z / s[0].b.z": float(np.float16(5 / 3))},
        **{"dot(s[0].b, s[0].b)": 14, "max(s[0].z, s[1].a)": 8, "abs(-s[0].z)": 5, "sqrt(s[1].b.x)": 3},
        **{"(-s[0].z) % s[0].b.z": -2, "sign(-s[0].z)": -1},
        **{
            "lerp(s[0].z, s[1].b.x, s[0].b.x)": 9,
            "max(s[0].z, 0)": 5,
            "pow(s[0].z, 2)": 25,
            "length(s[0].b.xx * s[0].a)": 0,
        },
    }
    found = evaluate(gpufs, declarations, expected, "-i s=halves.bin", device="cpu")
    assert dict(zip(expected, found, strict=True)) == pytest.approx(expected, rel=1e-6)


NAMED = """
    struct Light { float2 at; float taps[2]; row_major float2x2 turn; };
    struct Pushed { float shift; };
    cbuffer Scene : register(b1) { float ambient; Light lamp; };
    ConstantBuffer<Light> sun : register(b2, space1);
    [[vk::push_constant]] ConstantBuffer<Pushed> pushed;
    [[vk::constant_id(3)]] const int BIAS = 4;
    float gain;
    StructuredBuffer<float> x : register(t4); StructuredBuffer<float> y : register(t5);
    [[vk::binding(7, 2)]] ByteAddressBuffer bytes;
    AppendStructuredBuffer<float> kept : register(u4);
    RWStructuredBuffer<float> unused : register(u9);
    static const bool DEBUG = false;"""


def test_buffers_and_members_have_the_same_names(gpufs, compiler):
    values = (
        "ambient lamp.taps[1] lamp.turn[0][1] sun.at.y sun.taps[0] pushed.shift -BIAS%3 gain x[0]+y[0] bytes.Load(0)"
    )
    write(NAMED, "".join(f"kept.Append({it});" for it in values.split()) + "if (DEBUG) unused[0] = 1;")
    members = "-s ambient=1 -s lamp=0,0,0,2,0,3,0,0 -s sun.at=0,4 -s sun.taps[0]=5 -s sun.taps[1]=0 -s sun.turn=0,0,0,0"
    run = f"run s.hlsl --device vulkan -g 1 {members} -s shift=6 -s gain=8"
    expected = [1, 2, 3, 4, 5, 6, -1, 8, 9, 10, 10]
    by_name = "-s BIAS=7 -s x=4 -s y=5 -s bytes=10 -i unused=/dev/null -p kept:40 -p kept@count"
    assert gpufs.numbers(f"{run} {by_name}", GPUFS_VULKAN_VALIDATE="1") == expected
    for name, value in [("four", np.float32(4)), ("five", np.float32(5)), ("ten", np.uint32(10))]:
        value.tofile(f"{name}.bin")
    by_place = "-s 3=7 -i t4=four.bin -i 5=five.bin -i 2.7=ten.bin -p u4:40 -p kept@count"
    assert gpufs.numbers(f"{run} {by_place}") == expected


def test_compilers_list_the_same_slots(gpufs, tmp_path):
    write(
        NAMED + "RWStructuredBuffer<Light> free;",
        "free[0] = lamp; free[1] = sun; kept.Append(gain + x[0] + pushed.shift);",
    )
    lists = []
    for name in "glslang", "slangc":
        (tmp_path / name).mkdir()
        (tmp_path / name / name).symlink_to(compiler_path(name))
        listed = gpufs.refusal("run s.hlsl --device cpu -i nothing=/dev/null", PATH=str(tmp_path / name))
        # Only a counter's signedness is the compiler's choice.
        lists.append(listed.replace("i32", "u32"))
    assert lists[0] == lists[1]
    assert all(name in lists[0] for name in ["Scene", "sun", "$Globals", "register u0 (free)", "kept@count"])


def test_a_buffer_with_no_register_does_not_take_anothers_number(gpufs, compiler):
    write("StructuredBuffer<float> a; float gain; RWStructuredBuffer<float> b : register(u0);", "b[0] = gain * a[0];")
    np.float32(3).tofile("a.bin")
    assert gpufs.numbers("run s.hlsl --device cpu -s gain=2 -i t0=a.bin -p 0:4") == [6]


def test_buffers_are_passed_to_functions(gpufs, compiler):
    declarations = """StructuredBuffer<float> a, b; ByteAddressBuffer bytes; ConsumeStructuredBuffer<float> stack;
        float at(uint k, StructuredBuffer<float> from) { return k < 2 ? from[k] : -1; }
        float sum(StructuredBuffer<float> from) {
            float s = 0; for (uint k = 0; k < 2; k++) s += at(k, from); return s; }
        float size(ByteAddressBuffer of) { uint n; of.GetDimensions(n); return n; }"""
    flags = "-s a=1,2 -s b=10,20 -s bytes=0,0,0 -s stack=5,6,7 -s stack@count=2"
    assert evaluate(gpufs, declarations, ["sum(a)", "sum(b)", "size(bytes)", "stack.Consume()"], flags) == [
        3,
        30,
        12,
        6,
    ]


def test_methods_work_on_objects_anywhere(gpufs, compiler):
    declarations = """struct S {
            float a; bool on; float list[2];
            float get() { return on ? a + list[1] : -1; }
            MUTATING void step() { a++; on = true; }
            MUTATING void twice() { step(); step(); }
        };
        RWStructuredBuffer<S> some; StructuredBuffer<S> fixed; ConstantBuffer<S> given;
        static S kept; groupshared S tile;
        float changed() { kept = fixed[0]; tile = kept; kept.step(); tile.twice(); some[1].twice(); return 0; }"""
    np.array([5, 0, 0, 10, 6, 0, 0, 20, 30, 0, 0, 0], "f4").tofile("s.bin")
    flags = f"-D 'MUTATING={'[mutating]' * (compiler == 'slangc')}' -i some=s.bin -i fixed=s.bin -i given=s.bin"
    expressions = [
        "changed()",
        "kept.get()",
        "tile.get()",
        "some[0].get()",
        "some[1].get()",
        "fixed[1].get()",
        "given.get()",
    ]
    assert evaluate(gpufs, declarations, expressions, flags) == [0, 16, 17, -1, 28, -1, -1]


def test_lanes_share_memory_without_a_race(gpufs, compiler):
    declarations = (
        """RWStructuredBuffer<float4> v; groupshared int4 tile; globallycoherent RWStructuredBuffer<int2> n;"""
    )
    body = """if (i == 0) v[0].xy = 1; else if (i == 1) v[0].wz = float2(2, 3);
        tile[i] = i;
        GroupMemoryBarrierWithGroupSync();
        InterlockedAdd(n[0].y, tile[3 - i]);
        AllMemoryBarrierWithGroupSync();
        v[1][i] = n[0].y;
        DeviceMemoryBarrierWithGroupSync();
        v[2][i] += v[1][3 - i];"""
    write(declarations, body, lanes=4)
    assert gpufs.numbers("run s.hlsl --device check -g 1 -o n=/dev/null:8 -p v:48") == [1, 1, 3, 2] + [6] * 8


def test_statics_start_as_zero(gpufs, compiler):
    declarations = "static int n; static float list[2]; int next() { static int calls; return calls++; }"
    assert evaluate(gpufs, declarations, ["n++", "list[n]", "next()", "next()"], device="check") == [0, 0, 0, 1]


def test_a_global_may_start_from_a_call(gpufs, install):
    install("glslang")
    declarations = """static const float3 L = {1, 2, 3}; static const float SQUARE = dot(L, L), HALF = SQUARE / 2;
        static const float2x2 M = {1, 2, 3, 4}; static const float2x2 MM = mul(M, M);
        float two() { return 2; } static float called = two();
        namespace Inner { static const int SIGN = sign(-4.0); }"""
    assert evaluate(gpufs, declarations, ["HALF", "MM[0][1]", "called", "Inner::SIGN"]) == [7, 10, 2, -1]


def test_a_function_may_have_the_name_of_an_intrinsic(gpufs, compiler):
    declarations = """struct Q { float a; };
        Q mul(Q x, Q y) { x.a *= y.a; return x; } float mul(Q x, float y) { return x.a * y; }
        void mul(inout Q x, uint2 y) { x.a *= y.y; }
        float2x2 square(float2x2 m) { Q unused = {1}; mul(unused, uint2(1, 2)); return mul(m, m); }
        struct Ray {
            float d; float dot(float x, float y) { return x - y; } float own() { return dot(d, 1.0); }
            float Store(uint at, float x) { return x; }
        };
        bool any(uint mask, uint bits) { return (mask & bits) != 0; }
        RWByteAddressBuffer bytes;
        uint GetDimensions() { uint size; bytes.GetDimensions(size); return size; }
        float stored() { bytes.Store(0, 1.5); return asfloat(bytes.Load(0)); }
        static float2x2 m = {1, 2, 3, 4}; static Q q = {3}; static Ray ray = {5};"""
    expected = {
        **{"mul(m, m)[0][1]": 10, "(m * m)[0][1]": 4, "mul(mul(q, q), 2.0)": 18, "square(m)[0][1]": 10},
        **{"ray.own()": 4, "dot(int2(16777217, 0), int2(1, i)) - 16777216": 1, "ray.Store(0, 2.5)": 2.5},
        **{"any(6u, 2u)": 1, "any(uint2(i, 0))": 0, "GetDimensions()": 8, "stored()": 1.5},
    }
    assert evaluate(gpufs, declarations, expected, "-s bytes=0,0") == list(expected.values())


def test_a_compound_assignment_reads_its_target_last(gpufs, install):
    install("glslang")
    declarations = """static float3 v; static int n; static float list[2];
        float two() { v = 10; n = 9; list[1] = 7; return 2; }"""
    expressions = ["(v.zx /= two()).x", "(n = 0, n -= two() / 4)", "(list[1] = 0, list[i + 1] %= i ? 5 : two())"]
    assert evaluate(gpufs, declarations, [*expressions, "(n = 0, n -= (v.y -= two()))"]) == [5, 8, 1, 1]


def test_a_choice_between_structs_of_a_buffer(gpufs, compiler):
    declarations = """struct S { float a; bool on; }; StructuredBuffer<S> s;
        S made() { S it = {7, true}; return it; } float get(S it) { return it.on ? it.a : -it.a; }"""
    np.array([2, 0, 3, 1], "f4").tofile("s.bin")
    expressions = ["get(i == 0 ? s[0] : made())", "get(i != 0 ? made() : s[1])", "get(i != 0 ? s[9] : s[0])"]
    assert evaluate(gpufs, declarations, expressions, "-i s=s.bin") == [-2, 3, -2]


@pytest.mark.parametrize("compilers", [["glslang"], ["glslang", "slangc"]])
def test_a_byte_address_buffer_compares_by_the_type_of_the_value(gpufs, install, compilers):
    install(*compilers)
    body = """int n = i + 5; uint old; b.InterlockedMax(0, n); b.InterlockedMin(4, -1, old);
        b.InterlockedMin(8, 5); b.InterlockedMax(12, i + 5); b.InterlockedMin(16, asint(old) - 9);"""
    write("RWByteAddressBuffer b;", body)
    np.array([-2, 3, -2, -2, 3], "i4").tofile("b.bin")
    gpufs.ok("run s.hlsl --device vulkan -g 1 -i b=b.bin -o b=b.bin", GPUFS_VULKAN_VALIDATE="1")
    assert np.fromfile("b.bin", "i4").tolist() == [5, -1, 5, -2, -6]


def test_check_lets_a_shader_use_infinities(gpufs, compiler):
    assert evaluate(gpufs, "", ["exp(log(float(i)))", "min(rsqrt(float(i)), 3)"], device="check") == [0, 3]


def test_a_condition_may_have_64_bits(gpufs, compiler):
    declarations = "#extension GL_EXT_any : enable\n" * (compiler == "glslang")
    declarations += "uint64_t high() { uint64_t x = 1; return x << 40; }"
    assert evaluate(gpufs, declarations, ["high() ? r[1] + 2 : 0", "high() && r[0] > 0"]) == [2, 1]


def test_records_are_appended_and_flags_are_words(gpufs, compiler):
    declarations = (
        """struct S { bool2 on; float3 at; }; cbuffer C { bool flag; S first; }; AppendStructuredBuffer<S> kept;"""
    )
    write(declarations, "S s = first; s.on.y = flag; s.at += i; kept.Append(s);")
    np.array([7, 0, 0, 0, 0, 0, 0, 0, 0x3F800000, 0, 0, 0], "u4").tofile("c.bin")
    gpufs.ok("run s.hlsl --device vulkan -g 1 -i C=c.bin -o kept=out.bin:32 -p kept@count", GPUFS_VULKAN_VALIDATE="1")
    assert np.fromfile("out.bin", "u4")[:7].tolist() == [0, 1, 0, 0, 0x3F800000, 0, 0]


def test_specialization_constants(gpufs, compiler):
    declarations = """[[vk::constant_id(0)]] const int N = 2; [[vk::constant_id(1)]] const float GAIN = 1;
        [[vk::constant_id(2)]] const bool ON = false; [[vk::constant_id(3)]] const uint BITS = 1;
        static const int TWICE = 2 * N;"""
    expressions = ["TWICE", "N % 3", "GAIN % 2", "ON ? GAIN / 2 : 0", "ON && N < 0", "1u << BITS", "max(N, -9)"]
    flags = "-s N=-7 -s GAIN=-5 -s ON=true -s BITS=4"
    assert evaluate(gpufs, declarations, expressions, flags, device="check") == [-14, -1, -1, -2.5, 1, 16, -7]


def test_includes_macros_and_entry_points(gpufs, compiler):
    Path("lib").mkdir()
    Path("lib/once.h").write_text("#pragma once\nstruct Pose { row_major float2x2 m; };\n")
    Path("lib/kernel.h").write_text('#include "once.h"\n#define KERNEL(NAME) [numthreads(1, 1, 1)] void NAME()\n')
    Path("s.hlsl").write_text(f"""#include "lib/once.h"
        #include "lib/kernel.h"
        {OUT} ConstantBuffer<Pose> pose;
        #if 0
        [numthreads(1, 1, 1)] void hidden() {{}}
        #endif
        KERNEL(go) {{ r[0] = pose.m[0][1] + EXTRA + 'a' + (1.#INF > 1) + 0.xx.y; }}""")
    np.arange(8, dtype="f4").tofile("pose.bin")
    done = gpufs("run s.hlsl --device cpu -g 1 -D EXTRA=100 -i pose=pose.bin -p r:4")
    assert (done.stdout, done.stderr) == (b"199.0\n", b"")
    assert "(it has: go)" in gpufs.refusal("run s.hlsl -D EXTRA --entry hidden")
    assert re.search(r"s\.hlsl[:(]8.*EXTRA", gpufs.refusal("run s.hlsl", status=REFUSED), re.S)


def test_glslang_only_forms(gpufs, install):
    install("glslang")
    declarations = """tbuffer T { float a; float2 b; float list[2]; float z; };
        float loose; float4 placed : register(c2);
        [[vk::push_constant]] struct { float a; float2 b; } pushed;
        StructuredBuffer<row_major float2x3> rows; RWStructuredBuffer<float> counted;
        float next(RWStructuredBuffer<float> buffer) { return buffer[buffer.IncrementCounter()]; }"""
    offsets = {
        "b.x": 4,
        "list[1]": 16,
        "z": 20,
        "pushed.b.x": 4,
        "rows[1][0][1]": 36,
        "next(counted) + next(counted)": 4,
    }
    check_offsets(
        gpufs, declarations, offsets | {"placed.x": 32, "loose": 48}, "$Globals T push rows counted counted@count"
    )


@pytest.mark.parametrize(
    ("declarations", "body", "cause"),
    [
        (
            "float1x3 m;",
            "r[0] = m[0][1];",
            "s.hlsl:2: glslang cannot translate a matrix of one row or column (float1x3)",
        ),
        ("int2x2 m;", "r[0] = m[0][1];", "in $Globals, m: glslang cannot put a matrix of integers in a buffer"),
        ("float2x2 m, n;", "r[0] = any(m == n);", "s.hlsl:3"),
        ("float2x2 m, n;", "bool b = m == n; r[0] = b;", "s.hlsl:3: glslang cannot translate a comparison of matrices"),
        ("void f(inout int x) { x++; }", "f(r[0]);", "s.hlsl:3: glslang cannot translate an inout argument"),
        ("void f() { r[0]++; }", "i > 0 ? f() : f();", "s.hlsl:3: glslang cannot translate ?: with no value"),
        ("RWByteAddressBuffer b; double d;", "b.Store(0, d);", "Store"),
        ("struct S { static const int K = 3; float a; };", "", "cannot translate a static variable in a struct"),
        ("cbuffer C { float a; static float k = 3; }", "", "cannot translate a static variable in a cbuffer"),
        ("", "int64_t n = i; r[0] = n;", "glslang cannot translate int64_t"),
    ],
)
def test_what_glslang_cannot_do_is_refused_by_name(gpufs, install, declarations, body, cause):
    install("glslang")
    write(OUT + declarations, body)
    message = gpufs.refusal("run s.hlsl --device cpu", status=REFUSED)
    assert cause in message and "slangc" in message


NOT_FOR_SLANGC = [
    ("struct S { float a, b; };", "((S)2).b", 2, "cast to S"),
    ('#include "rows.h"\nstatic const float2x2 m = {1, 2, 3, 4};', "m[0][1]", 2, "pack_matrix"),
    ("static const double d = 0.1;", "(d - 0.1L) * 1e9", 0, "0.1"),
    ("static const float3 v = {1, 2, 3};", "((float2)v).y", 2, "s.hlsl:3"),
]


@pytest.mark.parametrize(("declarations", "expression", "value", "cause"), NOT_FOR_SLANGC)
def test_glslang_takes_what_slangc_cannot(gpufs, install, declarations, expression, value, cause):
    install("glslang", "slangc")
    Path("rows.h").write_text("#pragma pack_matrix(row_major)\n")
    assert evaluate(gpufs, declarations, [expression], device="cpu") == [value]
    Path("bin/glslang").unlink()
    assert cause in gpufs.refusal("run s.hlsl --device cpu", status=REFUSED)


def test_slangc_comes_before_glslang(gpufs, install):
    install("glslang", "slangc")
    assert evaluate(gpufs, "", ["(int)(((int64_t)(i + 3) << 40) >> 39)"], device="cpu") == [6]


def test_slang(gpufs, install):
    install("slangc")
    Path("src").mkdir()
    Path("src/shapes.slang").write_text(
        "module shapes; public struct Point { public float mass; public float2 at; public float charge; }"
    )
    Path("src/s.slang").write_text("""import shapes;
        StructuredBuffer<Point> points; StructuredBuffer<Point, ScalarDataLayout> packed; RWStructuredBuffer<float> r;
        T twice<T : IArithmetic>(T x) { return x + x; }
        [shader("compute")] [numthreads(2, 1, 1)]
        void go(uint i : SV_GroupIndex, uniform float gain) {
            let p = points[i]; r[i] = gain * twice(p.charge) + packed[i].mass; }""")
    np.arange(8, dtype="f4").tofile("points.bin")
    flags = "--device vulkan -g 1 -s gain=10 -i points=points.bin -i packed=points.bin -p r:8"
    assert gpufs.numbers(f"run src/s.slang {flags}", GPUFS_VULKAN_VALIDATE="1") == [60, 144]
    assert gpufs.numbers(f"run - -I src {flags}", Path("src/s.slang").read_bytes()) == [60, 144]
    Path("b.slang").write_text("""struct Params { float gain; float2 at; RWStructuredBuffer<float> y; };
        ParameterBlock<Params> params;
        [numthreads(1, 1, 1)] void main(uniform StructuredBuffer<float> x) { params.y[0] = x[0] * params.at.x; }""")
    assert gpufs.numbers("run b.slang --device cpu -s x=3 -i params=points.bin -p params.y:4") == [3]
    Path("buffers.slang").write_text(
        "StructuredBuffer<float> x : register(t2); RWStructuredBuffer<float> y : register(u2);"
    )
    write("import buffers;", "y[0] = 2 * x[0];", "c.slang")
    done = gpufs("run c.slang --device cpu -s x=3 -p u2:4")
    assert (done.stdout, done.stderr) == (b"6.0\n", b"")
    assert "needs slangc" in gpufs.refusal("run src/s.slang", status=1, PATH="/nonexistent")


def test_contents_outrank_a_comp_name_and_the_flag_outranks_both(gpufs):
    sources = {
        "hlsl": f"// Not #version 450.\n{OUT}{'//' * 40000}\n[NumThreads(1, 1, 1)] void go() {{ r[0] = 1; }}",
        "wgsl": "@group(0) @binding(0) var<storage, read_write> r: f32; @compute @workgroup_size(1) fn go() { r = 1; }",
        "glsl": "#version 450\nbuffer B { float r; }; const int numthreads = 1; void main() { r = numthreads; }",
    }
    for language, text in sources.items():
        Path("s.comp").write_text(text)
        assert gpufs.numbers("run s.comp --device cpu -p r:4") == [1]
        misnamed = Path("s.wgsl" if language == "glsl" else "s.glsl")
        misnamed.write_text(text)
        gpufs.refusal(f"run {misnamed} --device cpu -p r:4", status=REFUSED)
        assert gpufs.numbers(f"run {misnamed} --language {language.upper()} --device cpu -p r:4") == [1]
    gpufs.refusal("run s.comp --language hlsl --device cpu -p r:4", status=REFUSED)
    assert "wgsl, glsl, hlsl, slang and spvasm" in gpufs.refusal("run s.comp --language cuda")


def script(name, text):
    Path("bin", name).write_text(f"#!/bin/sh\nPATH={os.defpath}\n{text}\n")
    Path("bin", name).chmod(0o755)


def test_dxc_comes_first_and_its_names_are_mapped(gpufs, install):
    """No package that the tests can install has dxc, so a script answers with a module in its style."""
    install("glslang", "slangc")
    gpufs.ok(f"asm {DATA / 'dxc.spvasm'} -o module.spv")
    script("dxc", 'echo "$@" >arguments; while [ "$1" != -Fo ]; do shift; done; cp module.spv "$2"')
    write("AppendStructuredBuffer<uint> kept : register(u2); uint wanted;", "kept.Append(wanted);")
    assert gpufs.numbers("run s.hlsl --device cpu -s '$Globals.wanted=7' -p u2:4 -p kept@count") == [7, 1]
    assert "-spirv -T cs_6_6" in Path("arguments").read_text()


def is_running(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[0] != "Z"
    except OSError:
        return False


def wait_until(condition):
    deadline = time.monotonic() + PATIENCE
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


@pytest.mark.parametrize("ending", [signal.SIGKILL, signal.SIGTERM, signal.SIGINT])
@pytest.mark.parametrize(("name", "shader"), [("glslang", "s.comp"), ("slangc", "s.hlsl"), ("dxc", "s.hlsl")])
def test_a_compiler_and_its_children_end_with_the_command(gpufs, install, name, shader, ending):
    install()
    script(name, "sleep 600 & echo $$ $! >pids.new; mv pids.new pids; wait")
    Path("s.comp").write_text("#version 450\nvoid main() {}")
    write("", "")
    Path("scratch").mkdir()
    command = subprocess.Popen(
        [gpufs.binary, "run", shader, "--device", "cpu"],
        env=os.environ | {"TMPDIR": "scratch"},
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    )
    gpufs.servers.append(command)
    wait_until(Path("pids").exists)
    pids = [int(it) for it in Path("pids").read_text().split()]
    try:
        command.send_signal(ending)
        assert command.wait(PATIENCE) == -ending
        wait_until(lambda: not any(map(is_running, pids)))
        assert not os.listdir("scratch")
    finally:
        for pid in filter(is_running, pids):
            os.kill(pid, signal.SIGKILL)
