"""The cpu device gives what a GPU would, whatever the processor, the host program's mode and the process's limits."""

import json
import math
import os
import struct
import subprocess
from concurrent.futures import ThreadPoolExecutor
from fractions import Fraction
from pathlib import Path

import numpy as np
import pytest

pytestmark = pytest.mark.long

FLOATS = "#version 450\nlayout(binding = 0) buffer V { float v[]; };\n"
WORDS = "#version 450\nlayout(binding = 0) buffer V { uint v[]; };\n"
NARROWEST = {"GPUFS_ISA": "sse" if os.uname().machine == "x86_64" else "neon"}
every_backend = pytest.mark.parametrize(
    "env",
    [{}, NARROWEST, {"GPUFS_GANG": "0"}, {"GPUFS_LLVM": "none"}],
    ids=["widest", "narrowest", "scalar", "interpreter"],
)


@pytest.mark.parametrize("size", [1, 2, 3, 4, 32])
def test_a_lock_between_workgroups(gpufs, size):
    Path("s.comp").write_text(f"""#version 450
        layout(local_size_x = {size}) in; layout(binding = 0) coherent buffer S {{ uint v[]; }};
        void main() {{ if (gl_LocalInvocationIndex == 0) {{
            while (atomicCompSwap(v[0], 0, 1) != 0) {{}}
            memoryBarrierBuffer(); v[1]++; memoryBarrierBuffer(); atomicExchange(v[0], 0); }} }}""")
    assert gpufs.numbers("run s.comp --device cpu -g 64 -p v:2x") == [0, 64]


@pytest.mark.parametrize("env", [{}, NARROWEST, {"GPUFS_LLVM": "none"}], ids=["widest", "narrowest", "interpreter"])
@pytest.mark.parametrize("size", [3, 20, 32])
def test_every_invocation_of_a_small_workgroup_may_wait(gpufs, env, size):
    Path("s.comp").write_text(f"""{WORDS}layout(local_size_x = {size}) in;
        void main() {{ atomicAdd(v[0], 1); while (atomicAdd(v[0], 0) < {10 * size}) {{}} atomicAdd(v[1], 1); }}""")
    assert gpufs.numbers("run s.comp --device cpu -g 10 -p v:2x", **env) == [10 * size] * 2


MEETING = """@group(0) @binding(0) var<storage, read_write> v: array<atomic<u32>>;
    @compute @workgroup_size(1) fn main(@builtin(num_workgroups) n: vec3u) {
        atomicAdd(&v[0], 1u); while atomicLoad(&v[0]) < n.x {} atomicAdd(&v[1], 1u); }"""


@pytest.mark.parametrize("threads", [1, 5])
def test_as_many_workgroups_meet_as_info_says(gpufs, threads):
    Path("s.wgsl").write_text(MEETING)
    gpufs.serve(f"--device cpu --threads {threads}")
    assert "max_resident_workgroups 1024" in gpufs.ok("read --connect ./s info")
    assert gpufs.numbers("run s.wgsl --connect ./s -g 1024 -p v:2x") == [1024, 1024]


def test_runs_that_wait_share_a_server_s_cores(gpufs):
    Path("s.wgsl").write_text(MEETING)
    gpufs.serve("--device cpu --threads 2")
    with ThreadPoolExecutor(6) as threads:
        results = threads.map(gpufs.numbers, ["run s.wgsl --connect ./s -g 700 -p v:2x"] * 6)
    assert list(results) == [[700, 700]] * 6


def test_a_cached_kernel_still_waits(gpufs):
    Path("s.wgsl").write_text(MEETING)
    for _ in range(2):
        assert gpufs.numbers("run s.wgsl --device cpu -g 50 -p v:2x", GPUFS_CACHE=str(Path("cache").absolute())) == [
            50,
            50,
        ]


def test_the_sine_of_a_large_angle(gpufs):
    Path("s.comp").write_text(FLOATS + "void main() { v[0] = sin(v[0]); }")
    assert gpufs.numbers("run s.comp --device cpu -s v=1e8 -p v") == pytest.approx([math.sin(1e8)], abs=1e-6)


@every_backend
@pytest.mark.parametrize(("name", "dtype", "error"), [("float", "f4", 3e-7), ("float16_t", "f2", 1e-3)])
def test_circular_functions_of_any_angle(gpufs, env, name, dtype, error):
    Path("s.comp").write_text(f"""#version 450
        #extension GL_EXT_shader_explicit_arithmetic_types : require
        layout(local_size_x = 64) in; layout(binding = 0) buffer V {{ {name} v[]; }};
        void main() {{ uint i = 3 * gl_GlobalInvocationID.x;
            v[i] = sin(v[i]); v[i + 1] = cos(v[i + 1]); v[i + 2] = tan(v[i + 2]); }}""")
    angles = np.frombuffer(np.random.default_rng(1).bytes(1 << 15), dtype)
    angles = angles[np.isfinite(angles)][:4096]
    angles.repeat(3).tofile("in.bin")
    gpufs.ok("run s.comp --device cpu -g 64 -i v=in.bin -o v=out.bin", **env)
    sines, cosines, tangents = np.fromfile("out.bin", dtype).reshape(-1, 3).T.astype("f8")
    angles = angles.astype("f8")
    np.testing.assert_allclose([sines, cosines], [np.sin(angles), np.cos(angles)], rtol=0, atol=error)
    np.testing.assert_allclose(tangents, np.tan(angles).astype(dtype), rtol=max(error, 2e-4))


def fma_module(bits, towards_zero):
    """v[3i] = fma(v[3i], v[3i + 1], v[3i + 2])."""
    loads = "".join(
        f"%i{k} = OpIAdd %uint %first %u{k}\n%p{k} = OpAccessChain %pointer %v %u0 %i{k}\n%x{k} = OpLoad %float %p{k}\n"
        for k in range(3)
    )
    return f"""OpCapability Shader
        OpCapability FMAKHR
        OpCapability Float16
        OpCapability Float64
        OpCapability StorageBuffer16BitAccess
        OpCapability RoundingModeRTZ
        OpExtension "SPV_KHR_fma"
        OpMemoryModel Logical GLSL450
        OpEntryPoint GLCompute %main "main" %id %v
        OpExecutionMode %main LocalSize 64 1 1
        {f"OpExecutionMode %main RoundingModeRTZ {bits}" if towards_zero else ""}
        OpDecorate %id BuiltIn GlobalInvocationId
        OpDecorate %array ArrayStride {bits // 8}
        OpDecorate %block Block
        OpMemberDecorate %block 0 Offset 0
        OpDecorate %v DescriptorSet 0
        OpDecorate %v Binding 0
        %void = OpTypeVoid
        %procedure = OpTypeFunction %void
        %uint = OpTypeInt 32 0
        %uvec3 = OpTypeVector %uint 3
        %float = OpTypeFloat {bits}
        %array = OpTypeRuntimeArray %float
        %block = OpTypeStruct %array
        %input = OpTypePointer Input %uvec3
        %buffer = OpTypePointer StorageBuffer %block
        %pointer = OpTypePointer StorageBuffer %float
        {"".join(f"%u{k} = OpConstant %uint {k} " for k in range(4))}
        %id = OpVariable %input Input
        %v = OpVariable %buffer StorageBuffer
        %main = OpFunction %void None %procedure
        %start = OpLabel
        %ids = OpLoad %uvec3 %id
        %x = OpCompositeExtract %uint %ids 0
        %first = OpIMul %uint %x %u3
        {loads}
        %result = OpFmaKHR %float %x0 %x1 %x2
        OpStore %p0 %result
        OpReturn
        OpFunctionEnd"""


def exact_fma(operands, info, towards_zero):
    a, b, c = map(float, operands)
    if not all(map(math.isfinite, (a, b, c))):
        return c if math.isfinite(a) and math.isfinite(b) else a * b + c
    exact = Fraction(a) * Fraction(b) + Fraction(c)
    if exact == 0:
        return a * b + c
    size = abs(exact)
    exponent = size.numerator.bit_length() - size.denominator.bit_length()
    unit = Fraction(2) ** (max(exponent, info.minexp) - info.nmant)
    size = (math.floor if towards_zero else round)(size / unit) * unit
    beyond = float(info.max) if towards_zero else math.inf
    return (float(size) if size <= Fraction(float(info.max)) else beyond) * (1 if exact > 0 else -1)


def fma_operands(info):
    """Any bits; products that the addend cancels; ties that a tiny addend decides; and every triple of edges."""
    random, dtype = np.random.default_rng(2), info.dtype
    anything = np.frombuffer(random.bytes(3 * 512 * dtype.itemsize), dtype).reshape(-1, 3)
    a, b = random.uniform(-4, 4, (2, 512)).astype(dtype)
    odd = random.integers((1 << info.nmant + 1) // 3, (1 << info.nmant + 2) // 3, 512) | 1
    ties = [odd, np.full(512, 3.0), random.choice([-1, 1], 512) * info.smallest_subnormal]
    edges = [0.0, -0.0, 1, -info.max, info.smallest_subnormal, -info.tiny, np.inf, np.nan]
    parts = [anything, np.c_[a, b, -(a * b)], np.transpose(ties), np.reshape(np.meshgrid(*[edges] * 3), (3, -1)).T]
    return np.concatenate([part.astype(dtype) for part in parts])


@every_backend
@pytest.mark.parametrize(("bits", "towards_zero"), [(16, False), (32, False), (64, False), (16, True), (32, True)])
def test_fma_rounds_once(gpufs, env, bits, towards_zero):
    info = np.finfo(f"f{bits // 8}")
    operands = fma_operands(info)
    operands.tofile("in.bin")
    Path("s.spvasm").write_text(fma_module(bits, towards_zero))
    gpufs.ok(f"run s.spvasm --device cpu -g {len(operands) // 64} -i 0=in.bin -o 0=out.bin", **env)
    got = np.fromfile("out.bin", info.dtype)[::3]
    wanted = np.array([exact_fma(row, info, towards_zero) for row in operands], info.dtype)
    np.testing.assert_array_equal(got, wanted)
    assert (np.signbit(got) == np.signbit(wanted))[~np.isnan(wanted)].all()


@pytest.mark.parametrize("device", ["cpu", "check"])
def test_the_host_program_flushes_denormals(gpufs, device):
    Path("flush.c").write_text("""__attribute__((constructor)) static void flush(void) {
        #ifdef __x86_64__
            __builtin_ia32_ldmxcsr(0x9fc0);
        #else
            __builtin_aarch64_set_fpcr(1 << 24);
        #endif
        }""")
    subprocess.run(["cc", "-shared", "-fPIC", "flush.c", "-o", "flush.so"], check=True)
    Path("s.comp").write_text(FLOATS + "void main() { v[0] *= v[1]; }")
    got = gpufs.numbers(
        f"run s.comp --device {device} -g 1 -s v=3e-40,2 -p v", LD_PRELOAD=str(Path("flush.so").absolute())
    )
    assert got == pytest.approx([6e-40, 2], rel=1e-4, abs=0)


def limited(gpufs, option):
    """From here on the command runs under `prlimit`, which is `ulimit` as a program."""
    Path("limited").write_text(f'#!/bin/sh\nexec prlimit {option} "{gpufs.binary}" "$@"\n')
    Path("limited").chmod(0o755)
    gpufs.binary = Path("limited").absolute()


def module(source):
    Path("m.comp").write_text(WORDS + source)
    subprocess.run(["glslangValidator", "--quiet", "-V", "m.comp", "-o", "m.spv"], check=True)
    return Path("m.spv").read_bytes()


@pytest.mark.parametrize("device", ["cpu", "check"])
@pytest.mark.parametrize("option", [f"--as={600 << 20}", f"--as={1500 << 20}", f"--data={300 << 20}"])
@pytest.mark.parametrize("wire", ["serve", "mount"])
def test_compiles_wait_their_turn_under_ulimit(gpufs, wire, option, device):
    spirv, count = module("void main() { v[0] = v[0] * 3u + 1u; }"), 12
    limited(gpufs, option)
    started = getattr(gpufs, wire)(f"--device {device}")

    def write(path, data):
        return (started / path).write_bytes(data) if wire == "mount" else gpufs.ok(f"write --connect ./s {path}", data)

    def read(path):
        return (started / path).read_bytes() if wire == "mount" else gpufs(f"read --connect ./s {path}").stdout

    for k in range(count):
        write("ctl", b"n b 4\nn s\nn p 1\ns %d 0 1\nb %d %d 0 0\n" % (k, 2 * k, k))
        write(f"{2 * k + 1}/shader", spirv)
    with ThreadPoolExecutor(count) as threads:
        list(threads.map(lambda k: write(f"{2 * k + 1}/ctl", b"b %d\nc\nr main\nr main\n" % k), range(count)))
    assert [read(f"{2 * k}/buffer") for k in range(count)] == [struct.pack("<I", 4)] * count


@pytest.mark.parametrize("mebibytes", [400, 700, 1000])
def test_a_run_under_ulimit(gpufs, mebibytes):
    limited(gpufs, f"--as={mebibytes << 20}")
    Path("s.wgsl").write_text(MEETING)
    assert gpufs.numbers("run s.wgsl --device cpu -g 100 -p v:2x") == [100, 100]


@pytest.mark.parametrize("device", ["cpu", "check"])
def test_a_low_compile_bytes_is_named(gpufs, device):
    calls = "".join(f"uint f{n + 1}(uint x) {{ return f{n}(f{n}(x)); }}\n" for n in range(5))
    module("uint f0(uint x) { return x + v[x % 2u]; }\n" + calls + "void main() { v[0] = f5(0u); }")
    gpufs.serve(f"--device {device}")
    outcomes = []
    for size in "0", "4K", "100K", "300K", "1M", "2M", "4M", "16M", "100M":
        gpufs.ok(f"ctl --connect ./s users add u{size} socket={Path(size).absolute()} compile_bytes={size}")
        done = gpufs(f"run m.spv --connect ./{size} -g 1 -s v=1,2 -p v")
        outcomes.append(done.returncode == 0)
        assert done.stdout.split()[-2:] == [b"63", b"2"] or b"the limit max_compile_bytes" in done.stderr, done.stderr
    assert outcomes == sorted(outcomes) and not outcomes[0] and outcomes[-1]


def test_a_server_compiles_with_the_libllvm_that_its_driver_brought(gpufs):
    """A driver from conda has its own, where the dynamic linker does not look. The Vulkan loader loads this one."""
    name = "libLLVM.so.40.1"
    options = f"-Wl,-soname,{name},-z,nodelete,--no-as-needed"
    subprocess.run(["cc", "-shared", "-xc", "/dev/null", options, "-l:libLLVM-15.so.1", "-o", name], check=True)
    driver = {"library_path": str(Path(name).absolute()), "api_version": "1.3.0"}
    Path("driver.json").write_text(json.dumps({"file_format_version": "1.0.0", "ICD": driver}))
    gpufs.serve("", VK_DRIVER_FILES=str(Path("driver.json").absolute()), GPUFS_CACHE="none", GPUFS_LLVM="")
    assert f"libllvm {name}" in gpufs.ok("read --connect ./s --device cpu info")
    module("void main() { v[0] *= 3u; }")
    assert gpufs.numbers("run m.spv --connect ./s --device cpu -g 1 -s v=5 -p v") == [15]
