"""A WGSL shader means what WGSL says, on every device, and `check` judges it by WGSL's rules."""

import math
import re
from pathlib import Path

import numpy as np
import pytest
from command import every_device

REFUSED, FINDINGS = 3, 6
WORDS = "@group(0) @binding(0) var<storage, read_write> v: array<u32>;\n"
RESULTS = "@group(0) @binding(1) var<storage, read_write> r: array<u32>;\n"
MAIN = "@compute @workgroup_size(1) fn main()"
# `v[0]` is zero, which no compiler can know.
UNKNOWN = """fn u(x: u32) -> u32 { return x + v[0]; } fn i(x: i32) -> i32 { return x + i32(v[0]); }
    fn f(x: f32) -> f32 { return bitcast<f32>(u(bitcast<u32>(x))); }
    fn nan() -> f32 { return bitcast<f32>(u(0x7fc00000)); }
"""
LEAST = -(1 << 31)


def write(text):
    Path("s.wgsl").write_text(text)


def evaluation(device, ty, expressions, before="", inside=""):
    body = "".join(f"r[{index}] = {ty}({expression});\n" for index, expression in enumerate(expressions))
    write(f"{before}\n{WORDS}{RESULTS.replace('u32', ty)}{UNKNOWN}{MAIN} {{ _ = v[0]; {inside}\n{body}}}")
    return f"run s.wgsl --device {device} -g 1 -s v=0 -p r:{len(expressions)}x"


@every_device
def test_integers(gpufs, device):
    cases = {
        "5u << u(32)": 5,
        "(5u << u(0)) | (5u >> (32u - u(0)))": 5,
        "1i << u(63)": LEAST,
        "i(-64) >> u(35)": -8,
        "(vec2(64u) >> vec2(u(1), u(0xffffffe2))).y": 16,
        "(1lu << u(100)) >> 34u": 4,
        "compound(3, 33)": 6,
        "i(7) / i(0)": 7,
        "u(7) / u(0)": 7,
        "i(7) % i(0)": 0,
        "u(7) % u(0)": 0,
        "(vec2(i(-7)) / vec2(2, i(0))).y": -7,
        "(7 % vec2(i(0), 4)).y": 3,
        f"i({LEAST}) / i(-1)": LEAST,
        f"i({LEAST}) % i(-1)": 0,
        "i(-7) % i(3)": -1,
        "i(7) % i(-3)": 1,
        f"abs(i({LEAST}))": LEAST,
        "clamp(i(0), i(5), i(2))": 2,
        "clamp(u(9), u(5), u(2))": 2,
        "extractBits(u(0xf0000000), u(28), u(9))": 15,
        "extractBits(i(-1), u(40), u(3))": 0,
        "extractBits(i(-2), u(0), u(99))": -2,
        "extractBits(i(-1), u(3), u(0))": 0,
        "insertBits(i(0), 255, u(31), u(8))": LEAST,
        "insertBits(u(1), 255u, u(32), u(8))": 1,
        "insertBits(u(1), 6u, u(0), u(33))": 6,
        "countLeadingZeros(u(0)) + countTrailingZeros(u(0))": 64,
        "firstLeadingBit(i(-1)) + firstTrailingBit(i(0))": -2,
        "i32(f(1e20))": 2147483520,
        "i32(f(-1e20))": LEAST,
        "u32(f(-1))": 0,
        "u32(f(1e20)) >> 8u": 0xFFFFFF,
        "i32(f(-3.9))": -3,
        "pack4xI8Clamp(vec4(i(-300), 300, 0, 0))": 0x7F80,
        "unpack4xI8(u(0x8000)).y": -128,
        "dot4I8Packed(u(0x80ff), u(0x8002))": 128 * 128 - 2,
        "i64(u(0xffffffff)) >> 31u": 1,
        "u64(i(-1)) >> 62u": 3,
        "nan() != nan()": 1,
    }
    compound = "fn compound(x: u32, by: u32) -> u32 { var y = x; y <<= u(by); return y; }"
    got = gpufs.numbers(evaluation(device, "i32", cases, compound))
    assert dict(zip(cases, got, strict=True)) == cases


@every_device
def test_floats(gpufs, device):
    cases = {
        "clamp(f(0), f(5), f(2))": 2,
        "clamp(vec2(f(9)), vec2(f(5), 0), vec2(f(2))).x": 2,
        "smoothstep(f(1), f(0), f(0.25))": 0.84375,
        "smoothstep(1.0, 0.0, f(-3))": 1,
        "smoothstep(vec2(f(0), 4), vec2(4, f(0)), vec2(f(1))).x": 0.15625,
        "smoothstep(vec2(f(0), 4), vec2(4, f(0)), vec2(f(1))).y": 0.84375,
        "round(f(2.5)) + round(f(-0.5))": 2,
        "f(-7.5) % f(2)": -1.5,
        "max(log(f(0)), -100)": -100,
        "min(inverseSqrt(f(0)), 100)": 100,
        "pow(f(0), f(2))": 0,
        "ldexp(f(0.5), i(128)) / 1e38": 2.0**127 / 1e38,
        "atan2(f(1), f(0))": math.pi / 2,
    }
    got = gpufs.numbers(evaluation(device, "f32", cases))
    assert dict(zip(cases, got, strict=True)) == pytest.approx(cases, rel=1e-4)


@every_device
@pytest.mark.parametrize("override", ["", "override SIZE = 1u; var<workgroup> t: array<u32, SIZE>;"])
def test_a_let_is_not_a_constant(gpufs, device, override):
    lets = "let far = 33u; let zero = 0u; let both = vec2(1u, 34u); let none = vec2i();" + "_ = t[0];" * bool(override)
    cases = ["u(3) << far", "3u << far", "u(7) / zero", "7u % zero", "(vec2(3u) << both).y", "(vec2(5i) / none).x"]
    assert gpufs.numbers(evaluation(device, "u32", cases, override, lets)) == [6, 6, 7, 0, 12, 5]


@pytest.mark.parametrize("expression", ["u(1) << 32u", "u(1) / 0u", "u(1) << FAR"])
def test_a_constant_may_not_be_out_of_range(gpufs, expression):
    said = gpufs.refusal(evaluation("cpu", "u32", [expression], "override FAR = 32u;"), status=REFUSED)
    assert "s.wgsl:8" in said


def test_check_finds_what_wgsl_leaves_indeterminate(gpufs):
    cases = {
        "u32(nan())": "NaN",
        "smoothstep(f(1), f(1), 2)": "edges are equal",
        "pow(f(-1), 2)": "power",
        "sqrt(f(-1))": "square root",
        "acosh(f(0))": "acosh",
        "ldexp(f(0), i(129))": "ldexp",
        "quantizeToF16(f(70000))": "f16",
        "pack2x16float(vec2(0, f(-70000)))": "f16",
        "normalize(vec2(f(0))).x": "normalize",
    }
    said = gpufs.refusal(evaluation("check", "f32", cases), status=FINDINGS)
    for line, words in enumerate(cases.values(), 8):
        assert re.search(f"undefined arithmetic: s.wgsl:{line}: .*{words}", said), said


def neighbours(body):
    write(f"""{WORDS}{RESULTS} struct Big {{ a: array<u32, 40> }} const TABLE = array(1u, 2u, 3u);
        @group(0) @binding(2) var<storage, read_write> counts: array<atomic<u32>>;
        @group(0) @binding(3) var<storage, read_write> bigs: array<Big>;
        var<workgroup> tile: array<u32, 3>; var<private> own: array<vec2u, 3>;
        fn get_(p: ptr<storage, u32, read_write>) -> u32 {{ return *p; }}
        @compute @workgroup_size(4) fn main(@builtin(local_invocation_index) i: u32) {{
            _ = v[0]; _ = atomicLoad(&counts[0]); _ = bigs[0].a[0]; r[i] = 0;
            {body}
        }}""")
    Path("big.bin").write_bytes(bytes(160))
    return "run s.wgsl --device check -g 1 -s v=1,2,0 -s counts=0,0,0 -i bigs=big.bin -p r:4x"


@pytest.mark.parametrize(
    ("read", "values"),
    [
        ("v[i]", [1, 2, 0]),
        ("v[v[i]]", [2, 0, 1]),
        ("100 / v[i] + 1", [101, 51, 101]),
        ("get_(&v[i])", [1, 2, 0]),
        ("atomicLoad(&counts[i])", [0, 0, 0]),
        ("tile[i]", [0, 0, 0]),
        ("own[i].y", [0, 0, 0]),
        ("TABLE[i]", [1, 2, 3]),
        ("vec3(4u, 5, 6)[i]", [4, 5, 6]),
    ],
)
def test_a_stray_read_matters_only_if_it_is_used(gpufs, read, values):
    assert gpufs.numbers(neighbours(f"r[i] = select(9u, {read}, i < 3);")) == [*values, 9]
    said = gpufs.refusal(neighbours(f"r[i] = {read};"), status=FINDINGS)
    assert re.search("out of bounds: s.wgsl:.*invocation 3 of workgroup 0 writes to r", said), said


@pytest.mark.parametrize(
    ("body", "words"),
    [
        ("if v[i] > 0 { r[i] = 1; }", "reads v[3] (byte 12), but v has 12 bytes; invocation 3 of workgroup 0 branches"),
        ("let x = v[i]; if i == 3 { r[x] = 1; }", "indexes r"),
        ("own[0] = vec2(1, v[i]); let both = own[i % 1]; r[i] = both.y;", "reads v[3]"),
        (
            "if i == 3 { tile[0] = v[i]; } workgroupBarrier(); if i == 0 { r[0] = tile[0]; }",
            "invocation 3 of workgroup 0 reads",
        ),
        ("if i == 3 { bigs[0] = bigs[i]; }", "reads bigs[3]"),
        ("v[i + 3] = 1;", "writes v[3]"),
        ("tile[i] = 1;", "writes tile with index 3"),
        ("atomicAdd(&counts[i], 1u);", "atomically writes counts[3]"),
    ],
)
def test_other_stray_accesses_are_found(gpufs, body, words):
    assert words in gpufs.refusal(neighbours(body), status=FINDINGS)


def test_no_barrier_orders_two_workgroups(gpufs):
    write(f"""{WORDS} @group(0) @binding(1) var<storage, read_write> done: atomic<u32>;
        @compute @workgroup_size(1) fn main(@builtin(workgroup_id) id: vec3u) {{
            v[id.x] = 1; storageBarrier(); if atomicAdd(&done, 1u) == 1 {{ v[2] = v[0] + v[1]; }} }}""")
    assert "race" in gpufs.refusal("run s.wgsl --device check -g 2 -s v=0,0,0 -s done=0", status=FINDINGS)


@pytest.mark.parametrize(
    ("generator", "source", "status"),
    [
        (0, "", FINDINGS),
        (0, "OpSource WGSL 0", 0),
        (28, "", 0),
        (23 << 16 | 1, "", 0),
        (28, "OpSource GLSL 450", FINDINGS),
    ],
)
def test_spirv_made_from_wgsl_keeps_its_rules(gpufs, generator, source, status):
    Path("s.spvasm").write_text(f"""OpCapability Shader OpMemoryModel Logical GLSL450
        OpEntryPoint GLCompute %main "main" %v OpExecutionMode %main LocalSize 1 1 1 {source}
        OpDecorate %block Block OpMemberDecorate %block 0 Offset 0 OpDecorate %words ArrayStride 4
        OpDecorate %v DescriptorSet 0 OpDecorate %v Binding 0
        %void = OpTypeVoid %function = OpTypeFunction %void %uint = OpTypeInt 32 0 %zero = OpConstant %uint 0
        %words = OpTypeRuntimeArray %uint %block = OpTypeStruct %words
        %to_block = OpTypePointer StorageBuffer %block %to_uint = OpTypePointer StorageBuffer %uint
        %v = OpVariable %to_block StorageBuffer
        %main = OpFunction %void None %function %start = OpLabel
        %first = OpAccessChain %to_uint %v %zero %zero %x = OpLoad %uint %first
        %far = OpAccessChain %to_uint %v %zero %x %unused = OpLoad %uint %far
        %y = OpShiftLeftLogical %uint %x %x OpStore %first %y OpReturn OpFunctionEnd""")
    gpufs.ok("asm s.spvasm -o s.spv")
    module = np.fromfile("s.spv", "u4")
    module[2] = generator
    module.tofile("s.spv")
    np.array([33], "u4").tofile("v.bin")
    done = gpufs("run s.spv --device check -g 1 -i 0=v.bin -p 0")
    assert done.returncode == status, done.stderr
    assert status or done.stdout.split()[-1] == b"66"


@every_device
def test_f16(gpufs, device):
    write(f"""enable f16; {WORDS} struct P {{ gain: f16, turn: mat2x2h }} @group(0) @binding(1) var<uniform> p: P;
        var<immediate> bias: f16; var<workgroup> t: array<vec2h, 3>;
        {MAIN} {{ t[v[1]] = p.turn * vec2(f16(v[0]) * p.gain, bias);
            v[0] = u32(t[1].y); v[1] = u32(t[1].x + t[2].x); }}""")
    command = f"run s.wgsl --device {device} -g 1 -s v=6,1 -s gain=1.5 -s turn=0,1,2,0 -s bias=4 -p v"
    assert gpufs.numbers(command) == [9, 8]


@every_device
@pytest.mark.parametrize("size", [1, 32, 200])
def test_workgroup_memory_starts_as_zeroes(gpufs, device, size):
    write(f"""{WORDS} struct Odd {{ flag: bool, rows: array<vec3f, 5>, total: atomic<u32> }}
        var<workgroup> bins: array<atomic<u32>, 4096>; var<workgroup> odd: Odd;
        @compute @workgroup_size({size})
        fn main(@builtin(workgroup_id) group: vec3u, @builtin(local_invocation_index) i: u32) {{
            for (var at = i; at < 4096; at += {size}) {{ atomicAdd(&odd.total, atomicAdd(&bins[at], 7u) + 1); }}
            workgroupBarrier();
            if i == 0 {{ v[group.x] = atomicLoad(&odd.total) + u32(odd.flag) + u32(odd.rows[4].z);
                odd.flag = true; odd.rows[4].z = 9; }}
        }}""")
    assert gpufs.numbers(f"run s.wgsl --device {device} -g 8 -p v:8x", MESA_SHADER_CACHE_DISABLE="1") == [4096] * 8


@pytest.mark.parametrize("parameters", ["", "ids: Ids", "@builtin(local_invocation_id) id: vec3u"])
def test_workgroup_memory_of_any_shape_is_zeroed(gpufs, parameters):
    write(f"""{WORDS} struct Ids {{ @builtin(workgroup_id) group: vec3u, @builtin(local_invocation_index) i: u32 }}
        override N = 2; struct Row {{ a: array<mat2x3f, 3>, b: atomic<i32> }}
        var<workgroup> rows: array<Row, N * 2 + 1>; var<workgroup> one: vec2u;
        fn sum() -> u32 {{ return u32(rows[N * 2].a[2][1].z) + u32(atomicLoad(&rows[N].b)) + one.y; }}
        @compute @workgroup_size(N, 2) fn main({parameters}) {{ v[0] = sum() + 1; }}
        @compute @workgroup_size(1) fn other() {{ v[0] = 9; }}""")
    assert gpufs.numbers("run s.wgsl --device check -g 2 -s N=3 -p v:1x") == [1]


@every_device
def test_pointers_to_every_address_space(gpufs, device):
    write(f"""requires unrestricted_pointer_parameters; {WORDS}
        struct Cell {{ pad: u32, hits: array<atomic<u32>, 2>, turn: mat2x2f }}
        struct Grid {{ n: u32, cells: array<Cell> }}
        struct Params {{ pad: f32, rows: array<vec4u, 2>, turn: mat3x2f }}
        @group(0) @binding(1) var<storage, read_write> grid: Grid;
        @group(0) @binding(2) var<storage> table: array<u32>;
        @group(0) @binding(3) var<uniform> params: Params;
        var<workgroup> a: array<u32, 4>; var<workgroup> b: array<array<u32, 4>, 2>; var<private> seeds: array<u32, 2>;
        fn last(p: ptr<storage, array<u32>>) -> u32 {{ return (*p)[arrayLength(p) - 1]; }}
        fn count(p: ptr<storage, array<Cell>, read_write>) -> u32 {{ return arrayLength(p); }}
        fn hit(p: ptr<storage, atomic<u32>, read_write>) {{ atomicAdd(p, 1u); }}
        fn hit_cell(k: u32, cell: ptr<storage, Cell, read_write>) {{ let hits = &cell.hits; hit(&hits[k]); }}
        fn hit_grid(g: ptr<storage, Grid, read_write>, at: i32) {{ hit_cell(1, &g.cells[at]); }}
        fn column(p: ptr<uniform, vec2f>) -> f32 {{ return p.y; }}
        fn row(p: ptr<uniform, Params>, k: u32) -> u32 {{ return p.rows[k].z + u32(column(&p.turn[k])); }}
        fn put(p: ptr<workgroup, u32>, x: u32) {{ *p = x; }}
        fn total(p: ptr<workgroup, array<u32, 4>>, i: u32, x: u32) -> u32 {{
            put(&p[i], x); workgroupBarrier(); return workgroupUniformLoad(&p[0]) + p[1] + p[2] + p[3]; }}
        fn swap(p: ptr<function, u32>, q: ptr<private, u32>) {{ let t = *p; *p = *q; *q = t; }}
        fn store(p: ptr<storage, u32, read_write>, x: u32) {{ *p = x; }}
        fn never_called(p: ptr<workgroup, f32>) {{ *p = 1; }}
        @compute @workgroup_size(4) fn main(@builtin(local_invocation_index) i: u32) {{
            hit_grid(&grid, 1);
            let sums = total(&a, i, i) + 100 * total(&b[arrayLength(&table) - 2], i, 2);
            storageBarrier();
            if i > 0 {{ return; }}
            var own = array(1u, 2u);
            var k = 1u;
            let second = &own[k];
            k = 0;
            swap(second, &seeds[k + 1]);
            let all = array(last(&table), count(&grid.cells), atomicLoad(&grid.cells[1].hits[1]),
                row(&params, i + 1), sums, own[1], seeds[1]);
            for (var n = 0; n < 7; n++) {{ store(&v[n], all[n]); }}
        }}""")
    Path("grid.bin").write_bytes(bytes(8 + 2 * 32))
    values = "-s table=5,6,7 -s rows=0,0,0,0,0,0,30,0 -s params.turn=0,0,0,4,0,0 -s params.pad=0"
    command = f"run s.wgsl --device {device} -g 1 -i grid=grid.bin {values} -p v:7x"
    assert gpufs.numbers(command) == [7, 2, 4, 34, 806, 0, 2]


@pytest.mark.parametrize(
    ("parameter", "argument"),
    [
        ("ptr<storage, u32, read_write>", "&fixed[0]"),
        ("ptr<storage, u32>", "&v[0]"),
        ("ptr<workgroup, u32>", "&v[0]"),
        ("ptr<storage, i32, read_write>", "&v[0]"),
        ("ptr<storage, u32, read_write>", "v[0]"),
        ("ptr<storage, u32, read_write>", "&v[0], 1"),
        ("ptr<storage, u32, read_write>", "&v[f32(v[0])]"),
    ],
)
def test_a_pointer_must_fit_its_parameter(gpufs, parameter, argument):
    fixed = "@group(0) @binding(1) var<storage> fixed: array<u32>;"
    write(f"{WORDS}{fixed} fn f(p: {parameter}) {{}}\n{MAIN} {{\nf({argument}); }}")
    assert "s.wgsl:4" in gpufs.refusal("run s.wgsl --device cpu", status=REFUSED)


@every_device
def test_a_uniform_buffer_keeps_its_members_and_its_layout(gpufs, device):
    write(f"""{WORDS.replace("u32", "f32")}
        struct P {{ m: mat3x2f, after: f32, more: array<mat2x2f, 2>, taps: array<f32, 3> }}
        @group(0) @binding(1) var<uniform> p: P; @group(1) @binding(0) var<uniform> turn: mat2x2f;
        {MAIN} {{ let k = u32(v[0]); let whole = p;
            v[0] = p.m[2].y; v[1] = p.m[k].x; v[2] = p.after;
            v[3] = whole.more[k][0].y; v[4] = p.taps[k]; v[5] = turn[k].x; }}""")
    np.arange(20, dtype="f4").tofile("p.bin")
    command = f"run s.wgsl --device {device} -g 1 -s v=1,0,0,0,0,0 -s turn=1,2,3,4 -i p=p.bin -p v"
    assert gpufs.numbers(command) == [5, 2, 6, 13, 17, 3]
    assert gpufs.numbers(command + " -s m=10,20,30,40,50,60") == [60, 30, 6, 13, 17, 3]


@pytest.mark.parametrize("declaration", ["p: u32; fn f() { p = 1; }", "p: array<u32>;", "p: atomic<u32>;"])
def test_a_uniform_buffer_is_not_storage(gpufs, declaration):
    write(f"{WORDS}@group(0) @binding(1) var<uniform> {declaration}\n{MAIN} {{ v[0] = 1; }}")
    assert "s.wgsl:2" in gpufs.refusal("run s.wgsl --device cpu -p v:1x", status=REFUSED)


@pytest.mark.parametrize(
    "directives",
    [
        "enable subgroups;",
        "/* enable /* nested */ nothing; */ enable // why\n subgroups , f16 , ;",
        "diagnostic(off, derivative_uniformity);"
        "enable f16, subgroups;\nrequires subgroup_id, pointer_composite_access;",
    ],
)
def test_directives_that_naga_lacks(gpufs, directives):
    write(f"""{directives}\n{WORDS} var < /**/ push_constant > push_constant: u32; // fn subgroupElect
        {MAIN} {{ let subgroups = push_constant; v[0] = subgroups + u32(subgroupElect ()); }}""")
    assert gpufs.numbers("run s.wgsl --device cpu -g 1 -s push_constant=4 -p v:1x") == [5]


def test_subgroups_do_not_bring_f16(gpufs):
    write(f"enable subgroups; {WORDS}{MAIN} {{ v[0] = u32(1h); }}")
    assert "f16" in gpufs.refusal("run s.wgsl --device cpu -p v:1x", status=REFUSED)


@pytest.mark.parametrize("line", [255, 256, 257, 70_000])
def test_a_finding_has_its_line(gpufs, line):
    write(WORDS + MAIN + " { for (var n = 0; n < 1; n++) {" + "\n" * (line - 2) + "v[1] = 1; } }")
    assert f"out of bounds: s.wgsl:{line}: " in gpufs.refusal("run s.wgsl --device check -g 1 -s v=0", status=FINDINGS)


@pytest.mark.parametrize(
    ("fault", "words"),
    [
        ("v[0] = nonsense;", "nonsense"),
        ("v[0] = 1u << v;", "v"),
        ("v[0] = é" + "x" * 100_000 + ";", "éxx"),
        ("v[0] = ;", ";"),
    ],
    ids=["unknown", "invalid", "long name", "syntax"],
)
def test_an_error_shows_little_of_a_long_line(gpufs, fault, words):
    padding = "/* é */ " * 50_000
    write(f"{WORDS}{MAIN} {{ {padding}{fault}{padding} }}")
    said = gpufs.refusal("run s.wgsl --device cpu", status=REFUSED)
    assert len(said) < 2000
    assert words in said
    assert re.search(r"s.wgsl:2:4000\d\d:", said), said


def long_shader(locals_, last):
    """A function of 300 statements, each on a line of its own from line 4 on, and the value that it ends with."""
    steps, x, y = [], 5, 1
    for n in range(100):
        steps += [
            f"let t{n} = x * K + {n}u; // }}",
            f"if t{n} % 2 == 0 {{ y.y += t{n} >> 20u; }} else if early {{ return {n}u; }}"
            " else { let x = 1u; y.y ^= x; }",
            f"for (var i = 0u; i < 2; i++) {{ x = t{n} ^ (t{n // 2} + y.y + i); }}",
        ]
    ts = []
    for n in range(100):
        ts.append((x * 3 + n) % 2**32)
        y = y + (ts[n] >> 20) if ts[n] % 2 == 0 else y ^ 1
        x = ts[n] ^ (ts[n // 2] + y + 1) % 2**32
    body = "\n".join(steps)
    write(f"""{WORDS}{MAIN} {{ v[0] = long(v[0], false); v[1] = long(v[1], true); }}
        fn long(start: u32, early: bool) -> u32 {{ const K = 3; var x = start; var<function> y = vec2(1u); {locals_}
        {body}
        return {last}; }}""")
    return x


@pytest.mark.parametrize(
    ("locals_", "last"),
    [("", "x"), ("let p = &x;", "*p"), ("var all = array(start, 0u); let far = 33u;", "x + all[(1u << far) / 2]")],
)
@pytest.mark.long
def test_a_long_function(gpufs, locals_, last):
    x = long_shader(locals_, last)
    assert gpufs.numbers("run s.wgsl --device check -g 1 -s v=5,4 -p v") == [x, 1]


def test_a_long_function_keeps_its_lines_and_columns(gpufs):
    long_shader("", "v[start]")
    assert "out of bounds: s.wgsl:304: " in gpufs.refusal("run s.wgsl --device check -g 1 -s v=5,4", status=FINDINGS)
    long_shader("", "nonsense")
    assert "s.wgsl:304:16:" in gpufs.refusal("run s.wgsl --device check", status=REFUSED)


@pytest.mark.long
def test_many_variables_and_many_branches(gpufs):
    steps = "".join(f"var x{n} = a; if a % 2 == 0 {{ x{n} += {n}u; }} a ^= x{n} >> 1;\n" for n in range(3000))
    write(f"{WORDS}{MAIN} {{ var a = v[0]; {steps} v[0] = a; }}")
    a = 12345
    for n in range(3000):
        a ^= (a + n * (a % 2 == 0)) >> 1
    assert gpufs.numbers("run s.wgsl --device check -g 1 -s v=12345 -p v") == [a]
