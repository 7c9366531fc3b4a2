"""`run` covers what it is given, asks where it cannot know, and needs just the members that a shader reads."""

import subprocess
from pathlib import Path

import numpy as np
import pytest
from command import every_device
from PIL import Image

pytestmark = pytest.mark.long

WORDS = "@group(0) @binding(0) var<storage, read_write> v: array<u32>;"
ID = "@builtin(global_invocation_id) id: vec3u"
SIDES = "struct Sides { width: u32, height: u32 } @group(0) @binding(1) var<uniform> sides: Sides;"


def wgsl(body, size=64, declarations=WORDS, ids=ID):
    Path("s.wgsl").write_text(f"{declarations} @compute @workgroup_size({size}) fn main({ids}) {{ {body} }}")
    return "run s.wgsl"


def glsl(declarations, body, size="local_size_x = 1"):
    Path("s.comp").write_text(f"#version 450\nlayout({size}) in;\n{declarations}\nvoid main() {{ {body} }}")
    return "run s.comp"


@every_device
@pytest.mark.parametrize("guard", ["if id.x >= arrayLength(&v) { return; }", ""])
def test_with_no_grid_every_element_is_done(gpufs, device, guard):
    np.save("v.npy", np.arange(1000, dtype="u4"))
    run = wgsl(f"{guard} v[id.x] *= 2;")
    assert gpufs.numbers(f"{run} --device {device} -i v=v.npy -p v") == list(range(0, 2000, 2))


@pytest.mark.parametrize(
    ("declaration", "output"),
    [
        ("array<u32>", "v:1000x"),
        ("array<u32, 1000>", "v"),
        ("Wrapped; struct Wrapped { count: u32, items: array<u32, 1000> }", "v"),
        ("Wrapped; struct Wrapped { count: u32, items: array<u32> }", "v:1000x"),
    ],
)
def test_an_output_of_any_kind_is_covered(gpufs, declaration, output):
    items = "v.items" if "Wrapped" in declaration else "v"
    run = wgsl(
        f"{items}[id.x] = id.x;", declarations=f"@group(0) @binding(0) var<storage, read_write> v: {declaration};"
    )
    gpufs.ok(f"{run} -o {output.replace('v', 'v=v.bin', 1)}")
    assert np.fromfile("v.bin", "u4")[-1000:].tolist() == list(range(1000))


def test_an_array_of_two_dimensions_gives_the_grid_and_the_sides(gpufs):
    np.save("v.npy", np.ones((11, 13), "u4"))
    run = wgsl("v[id.y * sides.width + id.x] += 100 * id.y + id.x + sides.height;", "8, 8", WORDS + SIDES)
    gpufs.ok(f"{run} -i v=v.npy -o v=v.npy")
    assert (np.load("v.npy") == 12 + 100 * np.arange(11)[:, None] + np.arange(13)).all()


@pytest.mark.parametrize(
    ("size", "body"),
    [
        ("64", "v[id.x] = 0xff000001u;"),
        ("8, 8", "if id.x < sides.width { v[id.y * sides.width + id.x] = 0xff000001u; }"),
        ("16", "if id.x < sides.width { v[id.y * sides.width + id.x] = 0xff000001u; }"),
        ("1", "v[id.y * sides.width + id.x] = 0xff000001u;"),
    ],
)
def test_the_output_picture_is_covered(gpufs, size, body):
    gpufs.ok(wgsl(body, size, WORDS + SIDES) + " -o v=v.png:21x13")
    assert Image.open("v.png").getcolors() == [(21 * 13, (1, 0, 0, 255))]


def test_a_picture_outranks_a_larger_input(gpufs):
    np.save("table.npy", np.arange(5000, dtype="u4") | 0xFF000000)
    run = wgsl("v[id.x] = table[id.x];", 8, WORDS + "@group(0) @binding(1) var<storage> table: array<u32>;")
    gpufs.ok(f"{run} -i table=table.npy -o v=v.png:8x4")
    assert np.asarray(Image.open("v.png"))[..., 0].ravel().tolist() == list(range(32))


SUMS = "@group(0) @binding(1) var<storage, read_write> sums: array<atomic<u32>>;"
TOTAL = "@group(0) @binding(1) var<storage, read_write> sum: atomic<u32>;"
READ = "@group(0) @binding(2) var<storage>"


@pytest.mark.parametrize(
    ("size", "declarations", "body", "flags"),
    [
        (64, SUMS, "atomicAdd(&sums[0], v[id.x]);", "-p sums:1x"),
        (64, "@group(0) @binding(1) var<storage, read_write> r: array<u32, 4000>;", "r[id.x] = v[id.x / 4];", "-p r"),
        ("8, 8", "", "v[id.y * 100 + id.x] = 1;", "-p v"),
        (64, "", "v[id.y * 100 + id.x] = 1;", "-p v"),
        (64, f"{TOTAL} {READ} data: array<u32, 2000>;", "atomicAdd(&sum, v[data[id.x]]);", "-s data[0]=1 -p sum"),
    ],
)
def test_what_is_ambiguous_is_asked(gpufs, size, declarations, body, flags):
    np.save("v.npy", np.ones(1000, "u4"))
    assert "add -g" in gpufs.refusal(f"{wgsl(body, size, WORDS + declarations)} -i v=v.npy {flags}")


@pytest.mark.parametrize(
    ("members", "body", "flags"),
    [
        ("uint v[];", "v[gl_WorkGroupID.x] = 1;", "-p V:1000x"),
        ("uint v[20][30];", "v[i / 30][i % 30] = 1;", "-p V"),
        ("uint count, v[20][30];", "v[i / 30][i % 30] = 1;", "-p V"),
        ("uint v[500], more[];", "v[i] = more[0];", "-s more=3 -p V"),
    ],
)
def test_a_grid_that_could_fall_short_is_asked(gpufs, members, body, flags):
    run = glsl(f"buffer V {{ {members} }};", f"uint i = gl_GlobalInvocationID.x; {body}", "local_size_x = 64")
    assert "add -g" in gpufs.refusal(f"{run} {flags}")


@pytest.mark.parametrize(
    ("members", "size"), [("uint v[20][30];", ""), ("uint v[][30];", ":20x"), ("uint v[20][30], spare;", "")]
)
def test_an_array_of_arrays_has_two_dimensions(gpufs, members, size):
    body = "uvec3 at = gl_GlobalInvocationID; v[at.y][at.x] = 30 * at.y + at.x;"
    run = glsl(f"buffer V {{ {members} }};", body, "local_size_x = 8, local_size_y = 8")
    gpufs.ok(f"{run} -o V=v.bin{size}")
    assert np.fromfile("v.bin", "u4")[:600].tolist() == list(range(600))


def test_an_input_picture_does_not_settle_the_grid_of_a_larger_output(gpufs):
    Image.new("RGB", (16, 8)).save("p.png")
    body = "for (var plane = 0u; plane < 3; plane++) { v[128 * plane + 16 * id.y + id.x] = p[0] >> 24; }"
    run = wgsl(body, "8, 8", f"{WORDS} {READ} p: array<u32>;") + " -i p=p.png"
    assert gpufs.numbers(f"{run} -p v:3x8x16") == [255] * 384
    for size in ["16x32", "512x"]:
        assert "add -g" in gpufs.refusal(f"{run} -p v:{size}")


@pytest.mark.parametrize(
    ("body", "is_covered"),
    [
        ("v[group.x * 64 + own] = 2;", True),
        ("v[(group.x << 6) | own] = 2;", True),
        ("let at = vec3u(64, 1, 1) * group; v[at.x + own] = 2;", True),
        ("v[128 * group.x + own] = 2; v[128 * group.x + 64 + own] = 2;", True),
        ("if own == 0 { v[group.x] = 2; }", False),
        ("if own < 10 { v[10 * group.x + own] = 2; }", False),
    ],
)
def test_a_workgroup_for_each_element_or_row_is_not_guessed(gpufs, body, is_covered):
    np.save("v.npy", np.ones(1000, "u4"))
    ids = "@builtin(workgroup_id) group: vec3u, @builtin(local_invocation_index) own: u32"
    run = wgsl(body, ids=ids) + " --device cpu -i v=v.npy -p v"
    assert gpufs.numbers(run) == [2] * 1000 if is_covered else "add -g" in gpufs.refusal(run)


def test_one_workgroup_runs_if_it_covers_every_array(gpufs):
    run = wgsl("atomicAdd(&sums[0], 100 + select(0, v[id.x], id.x < arrayLength(&v)));", 64, WORDS + SUMS)
    assert gpufs.numbers(f"{run} -s v=1,2,3 -p sums:1x") == [6406]


def test_totals_of_a_fixed_length_and_tables_do_not_count(gpufs):
    np.save("v.npy", np.arange(100, dtype="u4"))
    run = glsl(
        "buffer V { uint v[]; }; buffer T { uint table[]; }; buffer H { uint bins[256]; };",
        "atomicAdd(bins[table[v[gl_GlobalInvocationID.x] % 2]], 1);",
    )
    assert gpufs.numbers(f"{run} -i v=v.npy -s table=0,2 -p bins")[:4] == [50, 0, 50, 0]


@pytest.mark.parametrize("ids", ["", ID, "@builtin(local_invocation_index) i: u32"])
def test_a_shader_that_cannot_tell_workgroups_apart_runs_once(gpufs, ids):
    np.save("v.npy", np.ones(100, "u4"))
    run = wgsl("for (var at = 0u; at < arrayLength(&v); at++) { v[at] += 1; }", 1, ids=ids)
    assert gpufs.numbers(f"{run} -i v=v.npy -p v") == [2] * 100


def test_an_id_that_goes_unused_tells_nothing(gpufs):
    np.save("v.npy", np.ones(100, "u4"))
    Path("s.hlsl").write_text("""RWStructuredBuffer<uint> v; [numthreads(4, 1, 1)]
        void main(uint id : SV_DispatchThreadID, uint own : SV_GroupIndex) {
            for (uint i = own; i < 100; i += 4) v[i] += 1;
        }""")
    assert gpufs.numbers("run s.hlsl -i v=v.npy -p v") == [2] * 100


def test_an_atomics_result_tells_workgroups_apart(gpufs):
    np.save("v.npy", np.ones(100, "u4"))
    declarations = WORDS + "@group(0) @binding(1) var<storage, read_write> next: atomic<u32>;"
    assert (
        gpufs.numbers(wgsl("v[atomicAdd(&next, 1)] += 1;", 4, declarations, "") + " -i v=v.npy -s next=0 -p v")
        == [2] * 100
    )
    assert gpufs.numbers(wgsl("atomicAdd(&next, v[0]);", 4, declarations, "") + " -i v=v.npy -p next") == [4]


def test_hlsl_copies_its_ids_about_and_still_uses_only_x(gpufs):
    np.save("v.npy", np.zeros((10, 10), "u4"))
    Path("s.hlsl").write_text("""RWStructuredBuffer<uint> v;
        void put(int3 at) { v[at.x] = at.x; }
        [numthreads(8, 1, 1)]
        void main(uint3 group : SV_GroupID, uint3 own : SV_GroupThreadID) { put(8 * group + own); }""")
    assert gpufs.numbers("run s.hlsl -i v=v.npy -p v") == list(range(100))


def test_more_invocations_than_a_packet_counts(gpufs):
    said = gpufs.refusal(
        wgsl("v[0] = id.x;", 1024) + " --device cpu -g 4000000000,1000 -p v:1x --timeout 0.2", status=5
    )
    assert "timed out" in said


LIGHTS = """struct Light { vec3 pos; float power, unused; }; layout(binding = 0) buffer V { float v[]; };"""


@pytest.mark.parametrize("block", ["layout(push_constant) uniform", "layout(binding = 1) uniform", "buffer"])
@pytest.mark.parametrize(
    ("members", "body", "enough", "missing"),
    [
        ("float gain, bias, spare;", "gain + bias", "bias=1 gain=2", "gain"),
        ("float _gain, pad0;", "_gain + pad0", "pad0=1 _gain=2", "_gain"),
        ("Light light;", "light.pos.y + light.power", "light.pos=0,1,0 light.power=2", "power"),
        ("Light light; int n;", "power(light) + n", "n=1 light.power=2", "light"),
        ("Light lights[4]; int n;", "lights[n].power + n", "n=1 lights[1].power=2", "lights"),
        ("Light lights[4];", "lights[0].power + lights[2].power", "lights[0].power=1 lights[2].power=2", "lights[2]"),
        ("vec3 a; float taps[4];", "a.y + taps[3]", "a.y=1 taps[3]=2", "taps"),
    ],
)
def test_just_the_members_that_are_read_must_be_set(gpufs, block, members, body, enough, missing):
    declarations = (
        f"{LIGHTS} {block} P {{ {members} }}; float power(Light of) {{ Light copy = of; return copy.power; }}"
    )
    run, (first, last) = glsl(declarations, f"v[0] = {body};"), enough.split()
    assert gpufs.numbers(f"{run} -s {first} -s {last} -p v:1x") == [3]
    assert missing in gpufs.refusal(f"{run} -s {first} -p v:1x").split("add")[1]


def test_a_struct_that_is_loaded_whole_needs_only_what_is_used(gpufs):
    parameters = "struct P { a: u32, spare: u32, b: u32 } @group(0) @binding(1) var<uniform> p: P;"
    run = wgsl(
        "let all = p; var copy = all; v[0] = sum(copy);",
        1,
        f"{WORDS} {parameters} fn sum(q: P) -> u32 {{ return q.a + q.b; }}",
    )
    assert gpufs.numbers(f"{run} -s a=1 -s b=2 -p v:1x") == [3]
    assert "--set b=VALUE" in gpufs.refusal(f"{run} -s a=1 -p v:1x")
    assert "--set a=VALUE --set b=VALUE" in gpufs.refusal(f"{run} -p p -p v:1x")


def test_a_member_is_read_through_the_copy_of_a_pointer(gpufs):
    run = glsl(LIGHTS + "layout(push_constant) uniform P { float gain; };", "float kept = gain; v[0] = kept;")
    subprocess.run(["glslangValidator", "-V", "s.comp", "-o", "s.spv"], check=True, capture_output=True)
    text = subprocess.check_output(["spirv-dis", "s.spv"], text=True)
    copying = text.replace("OpStore %kept", "%copy = OpCopyObject %_ptr_Function_float %kept\nOpStore %copy")
    assert copying != text
    Path("s.spvasm").write_text(copying)
    assert "--set gain=VALUE" in gpufs.refusal(run.replace("comp", "spvasm") + " -p v:1x")


@pytest.mark.parametrize("file", ["p.npy", "p.csv"])
@pytest.mark.parametrize("name", ["padding", "bias"])
def test_records_of_uniforms_need_just_what_is_read(gpufs, file, name):
    np.save("p.npy", np.array([(2,)], [("stride", "f4")]))
    Path("p.csv").write_text("stride,other\n2,3\n")
    block = LIGHTS + f"uniform P {{ float stride, {name}; }};"
    assert gpufs.numbers(glsl(block, "v[0] = stride;") + f" -i P={file} -p v:1x") == [2]
    assert name in gpufs.refusal(glsl(block, f"v[0] = stride + {name};") + f" -i P={file} -p v:1x")


def test_a_file_must_reach_the_last_member_that_is_read(gpufs):
    run = glsl(LIGHTS + "layout(push_constant) uniform P { float a; vec2 b; float spare; };", "v[0] = a + b.y;")
    for numbers, cause in [(1, "--set b=VALUE"), (3, "the shader reads 16")]:
        np.ones(numbers, "f4").tofile("p.bin")
        assert cause in gpufs.refusal(f"{run} -i push=p.bin -p v:1x")
    np.ones(4, "f4").tofile("p.bin")
    assert gpufs.numbers(f"{run} -i push=p.bin -p v:1x") == [2]


def test_outputs_start_as_zeroes_and_true_is_one(gpufs):
    run = glsl("buffer L { uint count; uint items[]; }; uniform P { bool flip; };", "count += items[1] + uint(flip);")
    assert gpufs.ok(f"{run} -s items=1,5 -s flip=true -p L").startswith("count: 6\n")


BODIES = """struct Inner { p: f32, q: f32 } struct S { x: f32, y: f32, inner: array<Inner, 2>, _pad: f32 }
    @group(0) @binding(0) var<storage, read_write> a: array<S>;"""
INNER = ("inner", [("q", ">f4"), ("p", "f4")], 2)


def test_records_go_by_name_at_every_depth(gpufs):
    run = wgsl("a[id.x].x += 10 * a[id.x].inner[1].p;", declarations=BODIES)
    np.save("a.npy", np.array([(1, [(3, 4), (5, 6)], 2)], [("y", "f4"), INNER, ("x", "f4")]))
    gpufs.ok(f"{run} -i a=a.npy -o a=b.npy")
    result = np.load("b.npy")
    assert (result["x"], result["y"], result["inner"]["q"].tolist()) == (62, 1, [[3, 5]])
    np.save("a.npy", np.zeros(1, [("u", "f4"), ("y", "f4"), INNER]))
    assert "the field x: float32" in gpufs.refusal(f"{run} -i a=a.npy -p a")


def test_a_field_that_the_shader_lacks_is_not_lost(gpufs):
    run = wgsl("a[id.x].x += 1;", declarations=BODIES)
    np.save("a.npy", np.zeros(2, [("name", "S3"), ("x", "f4"), ("y", "f4"), INNER]))
    assert "would lose the field name" in gpufs.refusal(f"{run} -i a=a.npy -o a=a.npy")
    gpufs.ok(f"{run} -i a=a.npy -o a=b.npy")
    assert np.load("b.npy")["x"].tolist() == [1, 1]


def test_arrays_fit_as_they_do_in_python(gpufs):
    run = wgsl("v[id.x] = v[id.x].zxy;", declarations=WORDS.replace("u32", "vec3f"))
    np.save("v.npy", np.float32([[1, 2, 3, 4]]))
    gpufs.ok(f"{run} -i v=v.npy -o v=v.npy")
    assert np.load("v.npy").tolist() == [[3, 1, 2, 4]]
    np.save("v.npy", np.array([(1, 2, 3)], [("z", "f4"), ("y", "f4"), ("x", "f4")]))
    assert gpufs.numbers(f"{run} -i v=v.npy -p v") == [1, 3, 2]
    np.save("v.npy", np.zeros((4, 4, 3), "f4"))
    assert "does not fit" in gpufs.refusal(wgsl("v[0].x = 1;", 1, WORDS.replace("u32", "vec4f")) + " -i v=v.npy -p v")
    np.save("v.npy", np.uint8([[1, 2, 0, 0]]))
    assert gpufs.numbers(wgsl("v[0] += 1;", 1) + " -i v=v.npy -p v") == [514]


def test_raw_bytes_that_end_within_an_element(gpufs):
    Path("v.bin").write_bytes(bytes([1, 0, 0, 0, 2, 1]))
    run = wgsl("r[id.x] = v[id.x];", 1, WORDS + "@group(0) @binding(1) var<storage, read_write> r: array<u32>;")
    assert gpufs.numbers(f"{run} -i v=v.bin -p r") == [1, 258]
    np.zeros((3, 3), "f4").tofile("v.bin")
    run = wgsl("v[0].x = 1;", 1, WORDS.replace("u32", "vec3f"))
    assert "16 bytes for each vec3<f32>, not 36" in gpufs.refusal(f"{run} -i v=v.bin -p v")


def test_a_stream_is_bound_by_the_same_rules(gpufs):
    frame, flags = bytes(range(64)), "--size 8x8 --format gray"
    declarations = "buffer V { float v[]; }; uniform P { uint width; float gain, spare; };"
    glsl(declarations, "uvec3 at = gl_GlobalInvocationID; v[at.y * width + at.x] *= gain;")
    assert "--set gain=VALUE" in gpufs.refusal(f"stream s.comp {flags}", frame)
    assert gpufs(f"stream s.comp {flags} -s gain=2", frame).stdout == bytes(range(0, 128, 2))
    glsl(declarations, "for (int i = 0; i < v.length(); i++) v[i] *= 2;")
    assert gpufs(f"stream s.comp {flags}", frame).stdout == bytes(range(0, 128, 2))
