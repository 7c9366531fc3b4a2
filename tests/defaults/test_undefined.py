"""`check` knows each argument that GLSL.std.450 leaves undefined, and takes no defined one for such."""

import math
import re
import struct
from pathlib import Path

import pytest
from command import numbers_in

pytestmark = pytest.mark.long

FINDINGS = 6
# The compiler cannot fold what passes through `f`, `h`, `d`, `i` or `u`.
HEAD = """#version 450
#extension GL_EXT_spirv_intrinsics : require
#extension GL_EXT_shader_explicit_arithmetic_types : require
layout(binding = 0) buffer R { float r[]; };
float f(float x) { return x; } float16_t h(float x) { return float16_t(x); } double d(double x) { return x; }
int i(int x) { return x; } uint u(uint x) { return x; }
#define INF uintBitsToFloat(u(0x7f800000u))
#define NAN uintBitsToFloat(u(0x7fc00000u))
spirv_instruction(set = "GLSL.std.450", id = 79) float nmin(float x, float y);
spirv_instruction(set = "GLSL.std.450", id = 80) float nmax(float x, float y);
spirv_instruction(set = "GLSL.std.450", id = 81) float nclamp(float x, float low, float high);
spirv_instruction(set = "GLSL.std.450", id = 51) float frexp_to(float x, spirv_by_reference int exponent);
int exponent(float x) { int e; frexp(x, e); return e; } float significand(float x) { int e; return frexp(x, e); }
int exponent_by_pointer(float x) { int e; frexp_to(x, e); return e; }
float whole(float x) { float w; modf(x, w); return w; }
void main() {
"""
# For each instruction: words of its finding, the undefined calls, and the defined ones with their values.
CASES = {
    "FSign": ("sign", ["sign(NAN)"], {"sign(-INF)": -1, "sign(f(0))": 0}),
    "Asin": ("asin", ["asin(f(1.001))", "asin(f(-2))"], {"asin(f(-1))": -math.pi / 2}),
    "Acos": ("acos", ["acos(f(-1.001))", "acos(h(2))"], {"acos(f(1))": 0, "acos(f(-1))": math.pi}),
    "Acosh": ("acosh", ["acosh(f(0.999))", "acosh(f(-3))", "acosh(h(0))"], {"acosh(f(1))": 0}),
    "Atanh": ("atanh", ["atanh(f(1))", "atanh(f(-1))", "atanh(f(1.5))"], {"atanh(f(-0.99))": math.atanh(-0.99)}),
    "Atan2": (
        "atan",
        ["atan(f(0), f(0))", "atan(-f(0), f(0))", "atan(vec2(1, f(0)), vec2(0)).y"],
        {"atan(f(1), f(0))": math.pi / 2, "atan(f(0), f(-1))": math.pi, "atan(vec2(1, f(0)), vec2(0)).x": math.pi / 2},
    ),
    "Pow": (
        "power",
        ["pow(f(-2), 2)", "pow(f(0), f(0))", "pow(f(0), -1)", "pow(-f(0), 0)", "pow(h(0), h(0))"],
        {"pow(f(0), 0.5)": 0, "pow(f(2), f(0))": 1, "pow(f(2), -1)": 0.5},
    ),
    "Log": ("logarithm", ["log(f(-1))", "log(f(0))"], {"log(f(1e-30))": math.log(1e-30), "log(f(1))": 0}),
    "Log2": ("logarithm", ["log2(f(-1))", "log2(-f(0))"], {"log2(f(0.25))": -2}),
    "Sqrt": ("square root", ["sqrt(f(-1e-30))", "sqrt(d(-1))"], {"sqrt(f(0))": 0, "sqrt(-f(0))": 0}),
    "InverseSqrt": ("square root", ["inversesqrt(f(-1))", "inversesqrt(f(0))"], {"inversesqrt(f(0.25))": 2}),
    "MatrixInverse": (
        "singular",
        [
            "inverse(mat2(f(1), 2, 2, 4))[0][0]",
            "inverse(mat3(f(0.1), 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9))[1][2]",
            "inverse(mat4(f(0)))[3][3]",
            "inverse(dmat2(d(3), 1, 6, 2))[0][1]",
        ],
        {
            "inverse(mat2(f(1), 2, 3, 4))[0][0]": -2,
            "inverse(mat2(f(1), 1, 1, 1 + 1.0 / 1024))[1][1]": 1024,
            "inverse(mat3(f(1e-6), 0, 0, 0, 1e6, 0, 0, 0, 1))[0][0]": 1e6,
            "inverse(mat4(f(1), 0, 0, 0, 0, 1, 0, 0, 0, 0, 1, 0, 1e8, 1e8, 1e8, 1))[3][0]": -1e8,
            "determinant(mat2(f(1), 2, 2, 4))": 0,
        },
    ),
    "FMin": ("NaN", ["min(NAN, 1)", "min(1, NAN)"], {"min(INF, 1)": 1, "isnan(min(NAN, NAN))": 1, "nmin(1, NAN)": 1}),
    "FMax": ("NaN", ["max(NAN, 1)", "max(1, NAN)"], {"max(-INF, 1)": 1, "nmax(NAN, 1)": 1}),
    "FClamp": ("clamp", ["clamp(f(0), 2, 1)", "clamp(NAN, 0, 1)"], {"clamp(f(0), 2, 2)": 2, "clamp(INF, 0, 1)": 1}),
    "NClamp": ("clamp", ["nclamp(f(0), 2, 1)"], {"nclamp(NAN, 2, 3)": 2}),
    "SClamp": ("clamp", ["clamp(i(0), 1, -1)"], {"clamp(i(5), -1, 1)": 1}),
    "UClamp": ("clamp", ["clamp(u(0), 0x80000000u, 1u)"], {"clamp(u(0), 1u, 0x80000000u)": 1}),
    "SmoothStep": (
        "smoothstep",
        ["smoothstep(f(1), 0, 0.5)", "smoothstep(f(1), 1, 2)", "smoothstep(0, 1, NAN)"],
        {"smoothstep(f(0), 1, 0.5)": 0.5, "smoothstep(f(0), 1, -9)": 0},
    ),
    "Frexp": (
        "frexp",
        ["exponent(INF)", "exponent(NAN)", "significand(-INF)", "exponent_by_pointer(INF)"],
        {"exponent(0)": 0, "significand(-3)": -0.75, "exponent_by_pointer(3e38)": 128},
    ),
    "Ldexp": (
        "ldexp",
        ["ldexp(f(1e-30), 129)", "ldexp(f(1), 128)", "ldexp(h(0.01), 17)", "ldexp(d(0), 1025)"],
        {"ldexp(f(0.5), 128)": 2.0**127, "ldexp(f(1), -1000)": 0, "ldexp(h(0.5), 16)": 32768, "ldexp(d(0), 1024)": 0},
    ),
    "Pack": (
        "NaN",
        [
            f"pack{kind}norm{form}(vec{form[0]}(0, NAN{', 0, 0' * (form[0] == '4')}))"
            for kind in "SU"
            for form in ("4x8", "2x16")
        ],
        {"packUnorm4x8(vec4(INF, -3, 0, 0))": 255, "packHalf2x16(vec2(f(1e9), 0))": 0x7C00},
    ),
    "PackDouble2x32": (
        "double",
        ["packDouble2x32(uvec2(0, u(0x7ff00000u)))", "packDouble2x32(uvec2(1, u(0xfff00000u)))"],
        {"packDouble2x32(uvec2(0, u(0x3ff00000u)))": 1},
    ),
    "Normalize": ("normalize", ["normalize(vec3(f(0))).z", "normalize(f(0))"], {"normalize(vec3(f(0), 0, -2)).z": -1}),
    "the rest": (
        "",
        [],
        {
            "round(f(0.5)) * 0 + roundEven(f(2.5)) + trunc(f(-0.5)) + floor(f(0)) + ceil(f(0)) + fract(f(-1))": 2,
            "abs(i(-2147483647 - 1)) == -2147483647 - 1 && sign(i(0)) == 0 && isinf(abs(-INF))": 1,
            "sin(f(0)) + cos(f(0)) + tan(f(0)) + radians(f(0)) + degrees(f(0)) + atan(INF)": 1 + math.pi / 2,
            "sinh(f(0)) + cosh(f(0)) + tanh(INF) + asinh(f(0)) + exp(-INF) + exp2(f(-1000))": 2,
            "isinf(exp(f(1000))) && isinf(whole(INF))": 1,
            "mix(f(1), 2, 3) + step(f(1), 1) + fma(f(2), 3, 4)": 15,
            "findLSB(u(0)) + findMSB(u(0)) + findMSB(i(-1))": -3,
            "length(vec2(f(0))) + distance(f(1), 1) + cross(vec3(f(0)), vec3(0)).x": 0,
            "faceforward(f(1), 0, 0) + reflect(f(1), 3) + refract(vec2(f(1), 0), vec2(0, 1), 2).x": -18,
            "isnan(unpackHalf2x16(u(0x7e00)).x) && unpackSnorm4x8(u(0x80)).x == -1 && unpackDouble2x32(d(0)).y == 0": 1,
            "mix(0, pow(f(0), 0) + log(f(0)) + atan(f(0), 0), u(0) == 1)": 0,
        },
    ),
}


def run(gpufs, expressions):
    lines = [f"r[{index}] = float({expression});\n" for index, expression in enumerate(expressions)]
    Path("s.comp").write_text(HEAD + "".join(lines) + "}")
    return gpufs(f"run s.comp --device check -g 1 -p r:{len(lines)}x")


@pytest.mark.parametrize("name", CASES)
def test_an_instruction(gpufs, name):
    words, undefined, defined = CASES[name]
    done = run(gpufs, defined)
    assert done.returncode == 0, done.stderr.decode()
    assert numbers_in(done.stdout.decode()) == pytest.approx(list(defined.values()), rel=1e-4, abs=1e-6)
    # A finding is given once for each line, and some of these share a function.
    for batch in [[one] for one in undefined] if name == "Frexp" else [undefined] * bool(undefined):
        done = run(gpufs, batch)
        found = re.findall(rf"undefined arithmetic: .*{words}.* at s.comp:(\d+)", done.stderr.decode())
        assert done.returncode == FINDINGS
        assert [int(line) - HEAD.count("\n") for line in found] == list(range(1, len(batch) + 1)), done.stderr.decode()


def apply(function, source, mode):
    Path("s.spvasm").write_text(f"""
        OpCapability Shader
        {'OpCapability FloatControls2 OpExtension "SPV_KHR_float_controls2"' if mode else ""}
        %std = OpExtInstImport "GLSL.std.450"
        OpMemoryModel Logical GLSL450
        OpEntryPoint GLCompute %main "main" %v
        OpExecutionMode %main LocalSize 1 1 1
        {source}
        OpDecorate %block Block OpMemberDecorate %block 0 Offset 0
        OpDecorate %v DescriptorSet 0 OpDecorate %v Binding 0
        {f"OpDecorate %y FPFastMathMode {mode}" if mode else ""}
        %void = OpTypeVoid %function = OpTypeFunction %void
        %float = OpTypeFloat 32 %int = OpTypeInt 32 1 %zero = OpConstant %int 0
        %block = OpTypeStruct %float
        %to_block = OpTypePointer StorageBuffer %block %to_float = OpTypePointer StorageBuffer %float
        %v = OpVariable %to_block StorageBuffer
        %main = OpFunction %void None %function %start = OpLabel
        %at = OpAccessChain %to_float %v %zero
        %x = OpLoad %float %at
        %y = OpExtInst %float %std {function} %x
        OpStore %at %y
        OpReturn OpFunctionEnd""")


@pytest.mark.parametrize(
    ("source", "mode", "infinity_is_defined", "nan_is_defined"),
    [
        ("", "", False, False),
        ("OpSource HLSL 600", "", True, False),
        ("", "NotNaN", True, False),
        ("", "NotInf", False, True),
    ],
)
def test_a_module_may_count_on_infinities_and_nans(gpufs, source, mode, infinity_is_defined, nan_is_defined):
    cases = [("Log", 0, infinity_is_defined), ("Log", -1, nan_is_defined), ("Atanh", 1, nan_is_defined)]
    for function, x, is_defined in cases:
        apply(function, source, mode)
        Path("x.bin").write_bytes(struct.pack("f", x))
        done = gpufs("run s.spvasm --device check -g 1 -i 0=x.bin -p 0")
        assert done.returncode == (0 if is_defined else FINDINGS), done.stderr.decode()


@pytest.mark.parametrize("size", [2, 40])
def test_an_undefined_result_is_not_taken_for_padding(gpufs, size):
    Path("s.comp").write_text(f"""#version 450
        struct S {{ float a[{size}]; }}; layout(binding = 0) buffer R {{ S r; }}; shared S s;
        void main() {{ s.a[0] = 1; s.a[1] = sqrt(r.a[0]); r = s; }}""")
    Path("zeroes.bin").write_bytes(bytes(4 * size))
    command = "run s.comp --device check -g 1 -i 0=zeroes.bin -p 0 -s r.a[0]="
    gpufs.ok(command + "4")
    assert "square root" in gpufs.refusal(command + "-4", status=FINDINGS)
