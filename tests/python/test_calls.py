"""Calling kernels: sources, names, constants and grids."""

import ast
import inspect
import pickle
import threading

import numpy as np
import pytest
from harness import ROOT
from kernels import SAXPY, glsl, python

import gpufs


def floats(*values):
    return np.array(values, np.float32)


@pytest.mark.parametrize("count", [0, 1, 100, 100_000])
def test_results_come_back_to_ordinary_arrays(device, count):
    kernel = gpufs.Kernel(ROOT / "examples/saxpy.hlsl", device=device)
    x, y = np.arange(count, dtype=np.float32), np.ones(count, np.float32)
    kernel(x, y, a=2)
    np.testing.assert_array_equal(y, 2 * x + 1)


def test_every_language_and_form_of_source(spirv, tmp_path):
    text = (ROOT / "tests/shaders/square.comp").read_text()
    (saved := tmp_path / "with {braces}.comp").write_bytes(text.replace("\n", "\r\n").encode("utf-16"))
    for source in [text, "\ufeff" + text, text.encode(), saved, str(saved), spirv["square"]]:
        numbers = np.uint32([2, 3, 4, 5])
        gpufs.Kernel(source)(numbers)
        assert numbers.tolist() == [4, 9, 16, 25]
    gpufs.Kernel(ROOT / "examples/square.spvasm")(numbers)
    assert numbers.tolist() == [16, 81, 256, 625]


def test_macros_includes_and_entry_points(tmp_path):
    (tmp_path / "base.h").write_text("const uint BASE = 40;")
    declarations = '#include "base.h"\nlayout(binding = 0) buffer B { uint v[]; };'
    glsl(declarations, "v[i] = BASE + MORE;", defines={"MORE": 2}, include=tmp_path)(v := np.zeros(1, np.uint32))
    assert v[0] == 42
    two = """@group(0) @binding(0) var<storage, read_write> v: u32; @group(0) @binding(1) var<storage> other: u32;
        @compute @workgroup_size(1) fn one() { v = 1u; } @compute @workgroup_size(1) fn two() { v = other; }"""
    gpufs.Kernel(two, "one")(v=v, other=5, groups=1)
    assert v[0] == 1
    with pytest.raises(gpufs.ArgumentError, match=r"several entry points \(one, two\); choose one with entry="):
        gpufs.Kernel(two)
    with pytest.raises(gpufs.ArgumentError, match="WGSL has no preprocessor"):
        gpufs.Kernel(two, "one", defines={"A": 1})
    with pytest.raises(gpufs.ArgumentError, match="of one line"):
        gpufs.Kernel(two, defines={"A": "1\n#error"})


SEVERAL = {
    "wgsl": (
        "enable f16;\nfn twice(x: u32) -> u32 { return 2 * x; }\nfn store(i: u32) { v[i] = twice(21); }",
        "enable f16;\n@group(0) @binding(0) var<storage, read_write> v: array<u32>;\n"
        "@compute @workgroup_size(1) fn main() { store(AT); }",
        "const AT = {}u;",
    ),
    "comp": (
        '#include "twice.h"\nlayout(binding = 0) buffer B { uint v[]; };\nvoid store(uint i) { v[i] = twice(21); }',
        "#version 450 // of the whole\nlayout(local_size_x = 1) in;\nvoid main() { store(AT); }",
        "#define AT {}",
    ),
    "hlsl": (
        '#include "twice.h"\nRWStructuredBuffer<uint> v;\nvoid store(uint i) { v[i] = twice(21); }',
        "\n[numthreads(1, 1, 1)]\nvoid main() { store(AT); }",
        "#define AT {}",
    ),
}


@pytest.mark.parametrize("ending", SEVERAL)
def test_several_sources_are_one_shader_and_keep_their_lines(ending, tmp_path):
    (folder := tmp_path / "a library").mkdir()
    (folder / "twice.h").write_text("uint twice(uint x) { return 2 * x; }\n")
    library, main, setting = folder / f"store.{ending}", tmp_path / f"main.{ending}", SEVERAL[ending][2]
    for path, text in zip([library, main], SEVERAL[ending], strict=False):
        path.write_text(text)
    kernel = gpufs.Kernel([setting.format(1), library, str(main)])
    pickle.loads(pickle.dumps(kernel))(v := np.zeros(2, np.uint32))
    assert v.tolist() == [0, 42]
    with pytest.raises(gpufs.FindingError, match=rf"out of bounds: .*a library/store\.{ending}:3\b"):
        gpufs.Kernel((setting.format(2), library, main), device="check")(v)
    with pytest.raises(gpufs.ArgumentError, match="give several files as a list"):
        gpufs.Kernel(library, str(main))
    main.write_text(SEVERAL[ending][1].replace("store(AT)", "nonsense(AT)"))
    with pytest.raises(gpufs.ShaderError, match=rf"/main\.{ending}[:(]3\b"):
        gpufs.Kernel([setting.format(1), library, main])


def test_overrides_and_refusals_of_several_sources(spirv):
    parts = ["override N: u32;", "@group(0) @binding(0) var<storage, read_write> v: u32;"]
    kernel = gpufs.Kernel(["", *parts, "@compute @workgroup_size(1) fn main() { v = N; }"])
    pickle.loads(pickle.dumps(kernel))(v := np.zeros(1, np.uint32), N=5)
    assert v[0] == 5
    with pytest.raises(gpufs.ShaderError, match=r"<shader 3>:1:41"):
        gpufs.Kernel([*parts, "@compute @workgroup_size(1) fn main() { w = N; }"])
    with pytest.raises(gpufs.ShaderError, match="<shader 2>: only text in WGSL, GLSL, HLSL or Slang"):
        gpufs.Kernel([parts[0], spirv["square"]])
    with pytest.raises(gpufs.ArgumentError, match="at least one source"):
        gpufs.Kernel([])


def test_counts_in_a_buffer_are_read_at_each_call():
    counts, y = gpufs.array([1], np.uint32), floats(0, 0)
    for counts[0] in (1, 2):
        SAXPY(floats(1, 1), y, a=1, invocations=counts)
    assert y.tolist() == [2, 1]


def test_a_bad_shader_is_placed_and_an_impossible_one_is_refused_by_name():
    with pytest.raises(gpufs.ShaderError, match=r"<shader>:2:\d+"):
        gpufs.Kernel("@compute @workgroup_size(1)\nfn main() { nonsense(); }")
    with pytest.raises(FileNotFoundError):
        gpufs.Kernel("absent.wgsl")
    with pytest.raises(gpufs.ShaderError, match="multisampled"):
        glsl("layout(binding = 0, r32f) uniform image2DMS it;", "imageStore(it, ivec2(0), 0, vec4(1));")(groups=1)
    with pytest.raises(gpufs.Error, match='there is no device "tpu"; there is: '):
        gpufs.Device("tpu")


PARAMETERS = """
    struct Light { vec3 pos; float power; };
    layout(binding = 0) uniform U { Light light; mat2 turn; float taps[2]; layout(row_major) mat2 rows; } u;
    layout(push_constant) uniform P { int shift; bool flip; uint pad0; };
    layout(constant_id = 3) const uint TILE = 7;
    layout(binding = 1) buffer Out { float o[]; };
"""
SHOW = """float all[] = {u.light.pos.y, u.light.power, u.turn[0][1], u.taps[1], u.rows[0][1], shift, float(flip), TILE};
    o[i] = all[i];"""
GIVEN = {"turn": [[1, 2], [3, 4]], "taps": np.array([5.0, 6.0]), "rows": np.array([[7, 8], [9, 10]]), "shift": -3}


def test_constants_of_every_kind_go_by_name(device):
    kernel, o = glsl(PARAMETERS, SHOW, device=device), np.zeros(8, np.float32)
    kernel(o, light={"pos": (0, 0.5, 0), "power": 9}, flip=True, **GIVEN)
    assert o.tolist() == [0.5, 9, 2, 6, 8, -3, 1, 7]
    kernel(**{"0.1": o, "u.light.pos": [0, 1, 0], "light.power": np.float16(2), "push.flip": 0}, TILE=16, **GIVEN)
    assert o.tolist() == [1, 2, 2, 6, 8, -3, 0, 16]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"shift": 1.5}, r"shift \(push constants\) is i32, which takes integers; it was given 1.5"),
        ({"shift": 2**31}, "takes integers from -2147483648 to 2147483647"),
        ({"shift": 2**70}, "takes integers from"),
        ({"shift": "1"}, "takes numbers"),
        ({"shift": None}, "takes integers; it was given None"),
        ({"shift": [1, 2]}, "takes 1 element, not 2"),
        ({"taps": [1e39, 0]}, "takes numbers up to 3.40282e"),
        ({"taps": [1, 2, 3]}, r"is array<f32,2>, which takes 2 elements, not 3"),
        ({"turn": [[1, 2], [3]]}, "lists of equal length"),
        (
            {"turn": np.eye(3)},
            r"is mat2x2<f32>, which takes 4 numbers for each mat2x2<f32>, as in the shape \(..., 2, 2\)",
        ),
        ({"light": {"pos": (0, 0, 0)}}, r"needs what was not given:\n  light.power \(set 0 binding 0\): f32"),
        ({"shfit": 1}, r"no parameter shfit \(did you mean shift\?\); it takes:\n  u \(set 0 binding 0\)"),
        ({"device": "check"}, r"no parameter device \(a device is chosen by Kernel"),
        ({"u": b""}, "given twice"),
        ({"TILE": -1}, "TILE: -1 is out of range for u32"),
        ({"TILE": [1]}, "takes one number"),
        ({"groups": (1, 2, 3, 4)}, "groups is one to three counts"),
        ({"invocations": -1}, "invocations is one to three counts"),
        ({"invocations": 1.0}, "invocations is one to three counts"),
        ({"groups": 1, "invocations": 1}, "not both"),
        ({"timeout": -1}, "a timeout is seconds"),
    ],
)
def test_a_bad_constant_is_explained_and_nothing_runs(parameters, change, message):
    o = np.zeros(8, np.float32)
    with pytest.raises(gpufs.ArgumentError, match=message):
        parameters(o, **{**GIVEN, "light": {"pos": (0, 0, 0), "power": 1}, "flip": False, **change})
    assert not o.any()


@pytest.fixture(scope="module")
def parameters():
    return glsl(PARAMETERS, SHOW)


def test_too_many_too_few_and_ambiguous_arguments():
    x = floats(1)
    with pytest.raises(TypeError, match="2 storage buffers, and got 3"):
        SAXPY(x, x, 2.0)
    with pytest.raises(ValueError, match=r"not given:\n  a \(set 0 binding 0\): f32\n  y \(set 0 binding 2\)"):
        SAXPY(x)
    with pytest.raises(gpufs.ArgumentError, match=r"x \(set 0 binding 1\) is given twice"):
        SAXPY(x, x, x=x, a=1)
    blocks = "layout(binding = 0) uniform A { float n, m; } a; layout(binding = 1) buffer B { float n, k; } b;"
    with pytest.raises(gpufs.ArgumentError, match=r"n could mean a\.n or b\.n"):
        glsl(blocks, "b.n = a.n;")(n=1)


def test_overrides_need_no_default_and_shape_the_workgroup():
    kernel = gpufs.Kernel("""
        override width: u32; override gain = 1.5; override on: bool;
        @group(0) @binding(0) var<storage, read_write> o: array<f32>;
        @compute @workgroup_size(width) fn main(@builtin(local_invocation_index) i: u32) { o[i] = gain * f32(on); }
    """)
    o = np.zeros(4, np.float32)
    kernel(o, width=2, on=True, groups=1)
    assert o.tolist() == [1.5, 1.5, 0, 0]
    pickle.loads(pickle.dumps(kernel))(o, width=3, gain=0.25, on=True, groups=1)
    assert o.tolist() == [0.25, 0.25, 0.25, 0]
    with pytest.raises(gpufs.ArgumentError, match="the override width has no default"):
        kernel(o, on=True)


def test_a_pickled_kernel_needs_no_compiler():
    kernel = glsl("layout(constant_id = 0) const int N = 1; layout(binding = 0) buffer B { int v[]; };", "v[i] = N;")
    script = """
        import os, pickle, sys, numpy as np
        os.environ["PATH"] = ""
        pickle.loads(bytes.fromhex(sys.argv[1]))(v := np.zeros(2, np.int32), N=5)
        print(v)
    """
    assert python(script, pickle.dumps(kernel).hex()) == "[5 5]\n"


def test_the_grid_and_the_sides_follow_the_arrays(device):
    declarations = """layout(push_constant) uniform P { uint width, height; };
        layout(binding = 0) readonly buffer T { uint table[]; }; layout(binding = 1) buffer B { uvec2 v[]; };"""
    body = "uint y = gl_GlobalInvocationID.y; v[y * width + i] += uvec2(i + table[0], y + height);"
    kernel, v = glsl(declarations, body, "local_size_x = 4, local_size_y = 2", device=device), np.zeros((3, 5, 2), "u4")
    kernel([10], v)
    np.testing.assert_array_equal(v, np.stack(np.meshgrid(np.arange(10, 15), np.arange(3, 6)), axis=-1))
    with pytest.raises(gpufs.ArgumentError, match=r"add invocations= or groups=.* table \(1,\), v \(15,\)"):
        kernel([10], v.reshape(15, 2), width=5, height=3)
    with pytest.raises(gpufs.ArgumentError, match=r"width .* and height .* must be given"):
        kernel([10], v.reshape(15, 2), invocations=(5, 3))


def test_a_shader_with_barriers_gets_whole_workgroups_and_a_reduction_is_not_guessed():
    declarations = "layout(binding = 0) readonly buffer A { uint a[]; }; layout(binding = 1) buffer B { uint sums[]; };"
    kernel, sums = glsl(declarations, "barrier(); atomicAdd(sums[0], a[0]);"), np.zeros(1, np.uint32)
    kernel([1] * 5, sums, invocations=5)
    assert sums[0] == 8
    with pytest.raises(gpufs.ArgumentError, match="add invocations= or groups="):
        kernel([1] * 5, sums)


@pytest.mark.parametrize("block", ["layout(push_constant) uniform", "layout(binding = 1) uniform"])
def test_a_whole_block_may_lack_what_is_never_read(device, block):
    declarations = f"layout(binding = 0) buffer V {{ float v[]; }}; {block} P {{ float a, b, spare; }};"
    kernel, v = glsl(declarations, "v[i] += a - b;", device=device), np.zeros(1, np.float32)
    kernel(v, P=np.float32([3, 1]).tobytes())
    kernel(v, P=np.array([(10, 30)], [("b", "f4"), ("a", "f4")]))
    assert v[0] == 22
    with pytest.raises(gpufs.ArgumentError, match="at least 8 bytes, not 4"):
        kernel(v, P=bytes(4))


def test_a_call_like_an_earlier_one_is_as_careful():
    declarations = """layout(push_constant) uniform P { int gain; };
        layout(binding = 0) buffer Y { int y[]; }; layout(binding = 1) buffer X { int x[]; };"""
    kernel, chooser = glsl(declarations, "y[i] = gain * x[i] + 1;"), np.random.default_rng(3)
    buffers = [gpufs.zeros(8, np.int32, device=name).numpy() for name in ("cpu", "cpu", "check")]
    arrays = [np.zeros(8, np.int32), np.zeros(8, np.int32), *buffers]
    for gain in range(300):
        one, other = chooser.choice(len(arrays), 2, replace=gain % 2 == 0)
        y, x = (arrays[at][start : start + 4] for at, start in zip((one, other), chooser.choice(3, 2), strict=True))
        if np.may_share_memory(x, y) and one >= 2:
            continue
        x[:] = chooser.integers(0, 99, 4)
        expected = gain * x + 1
        kernel(y, x, gain=gain)
        np.testing.assert_array_equal(y, expected)
    y, x = arrays[0][:4], arrays[1][:4]
    with pytest.raises(gpufs.ArgumentError, match="takes integers from"):
        kernel(y, x, gain=1 << 31)
    y.flags.writeable = False
    for _ in range(2):
        with pytest.raises(gpufs.ArgumentError, match="the shader wrote to y"):
            kernel(y, x, gain=-1)
        with pytest.raises(gpufs.ArgumentError, match="not in a gpufs buffer"):
            gpufs.Queue().run(kernel, x, buffers[0][:4], gain=1)


def test_threads_share_a_kernel():
    def work(y, a):
        for _ in range(200):
            SAXPY(np.ones_like(y), y, a=a)

    results = np.zeros((4, 50), np.float32)
    threads = [threading.Thread(target=work, args=(y, a)) for a, y in enumerate(results)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert (results == 200 * np.arange(4)[:, None]).all()


def test_findings_and_prints():
    with pytest.raises(gpufs.FindingError, match=r"^race: .*racy\.comp:11"):
        gpufs.Kernel(ROOT / "examples/racy.comp", device="check")(np.zeros(64, np.uint32))
    kernel = glsl("#extension GL_EXT_debug_printf : enable", 'debugPrintfEXT("item %u", i);', device="cpu")
    kernel(invocations=2)
    assert "printf: item 0\nprintf: item 1\n" in kernel.log


def test_a_finding_is_told_by_its_type_and_has_the_others_as_notes():
    kernel = glsl("layout(binding = 0) buffer B { uint v[]; };", "v[0] = i; v[99] = 1;", device="check")
    with pytest.raises(gpufs.FindingError, match=r"^(race|out of bounds): ") as first:
        kernel(np.zeros(4, np.uint32), invocations=2)
    kinds = [text.partition(":")[0] for text in [str(first.value), *first.value.__notes__]]
    assert sorted(kinds) == ["out of bounds", "race"]


@pytest.mark.parametrize("count", [3, 4, 6])
def test_a_first_call_compiles_once(count):
    kernel = glsl("layout(binding = 0) buffer B { uint v[]; };", "v[i] = i;", device="cpu")
    kernel(values := np.zeros(count, np.uint32))
    assert values.tolist() == list(range(count))
    assert kernel.log.count("compiled main") == 1


def test_the_stubs_have_the_modules_functions_and_their_parameters():
    def declared(body, prefix=""):
        for node in body:
            if isinstance(node, ast.ClassDef) and not node.name.startswith("_"):
                yield from declared(node.body, f"{node.name}.")
            elif isinstance(node, ast.FunctionDef) and not node.name.startswith("_"):
                yield prefix + node.name, [argument.arg for argument in node.args.args]

    def defined(owner, prefix=""):
        for name, value in vars(owner).items():
            if callable(value) and not name.startswith("_"):
                is_class = isinstance(value, type)
                yield from (
                    defined(value, f"{name}.")
                    if is_class
                    else [(prefix + name, [*inspect.signature(value).parameters])]
                )

    stubs = ast.parse((ROOT / "python/gpufs/_native.pyi").read_text())
    assert dict(declared(stubs.body)) == dict(defined(gpufs._native))


def test_just_the_members_that_are_read_must_be_given():
    declarations = (
        "layout(binding = 0) buffer B { float v[]; }; layout(push_constant) uniform P { float _gain, spare; };"
    )
    kernel, v = glsl(declarations, "v[i] *= _gain;"), floats(1, 2)
    kernel(v, _gain=3)
    assert v.tolist() == [3, 6]
    with pytest.raises(gpufs.ArgumentError, match=r"not given:\n  _gain \(push constants\): f32$"):
        kernel(v, spare=1)


def test_names_reach_as_far_as_those_of_run():
    declarations = (
        "layout(binding = 0) buffer B { float v[]; }; layout(binding = 1) uniform U { vec3 pos; float taps[4]; };"
    )
    glsl(declarations, "v[i] = pos.y + taps[3];")(v := floats(0), **{"pos.y": 1, "taps[3]": 2})
    assert v[0] == 3


def test_one_workgroup_runs_if_it_covers_every_array_or_is_all_that_the_shader_can_tell():
    declarations = "layout(binding = 0) buffer A { uint a[]; }; layout(binding = 1) buffer B { uint sums[]; };"
    glsl(declarations, "if (i < a.length()) atomicAdd(sums[0], a[i]);")([1, 2, 3], sums := np.zeros(1, np.uint32))
    assert sums[0] == 6
    serial = gpufs.Kernel("""@group(0) @binding(0) var<storage, read_write> v: array<u32>;
        @compute @workgroup_size(1) fn main() { for (var i = 0u; i < arrayLength(&v); i++) { v[i] += 1; } }""")
    serial(v := np.zeros(100, np.uint32))
    assert (v == 1).all()


def test_constants_keep_every_bit_and_a_language_can_be_named():
    source = """#version 450
        layout(constant_id = 0) const double X = 1; buffer B { double v[]; }; void main() { v[0] = X; }"""
    kernel, v = gpufs.Kernel(source, language="glsl", device="cpu"), np.ones(1)
    for value in [0.0, -0.0, np.float32(0.1), 2**53 + 2, 10**40]:
        kernel(v, X=value)
        assert v.tobytes() == np.float64(value).tobytes()
    with pytest.raises(gpufs.ShaderError):
        gpufs.Kernel(source, language="wgsl")
    with pytest.raises(gpufs.ArgumentError, match="language"):
        gpufs.Kernel(source, language="cobol")
