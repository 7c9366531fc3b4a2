"""Cooperative matrices on each device, against NumPy."""

import os
import subprocess

import numpy as np
import pytest
from harness import PATIENCE
from matrices import BARRIER, COLUMNS, DTYPES, ROWS, shader

# .ci/run names Mesa 26's. Debian 12's has no matrices.
LAVAPIPE = os.environ.get("GPUFS_TEST_LAVAPIPE")
ON_LAVAPIPE = ["vulkan"] if LAVAPIPE else []
LANES = {"cpu": 32, "check": 32, "vulkan": 8}


@pytest.fixture
def attempt(gpufs):
    # Many GPUs do not check the bounds of a matrix themselves.
    if LAVAPIPE:
        gpufs.env.update(VK_DRIVER_FILES=LAVAPIPE, GPUFS_VULKAN_WITHOUT="robust_matrices", LP_NATIVE_VECTOR_WIDTH="256")

    def attempt(device, text, arrays, *options):
        (gpufs.folder / "x.spvasm").write_text(text)
        command = [gpufs.binary, "run", "x.spvasm", "--device", device, "-g", "1", *map(str, options)]
        for index, array in enumerate(arrays):
            array.tofile(gpufs.folder / f"{index}.bin")
            command += ["-i", f"{index}={index}.bin"]
        command += ["-o", f"{len(arrays) - 1}=out.bin"]
        options = {"cwd": gpufs.folder, "env": gpufs.env, "timeout": PATIENCE}
        return subprocess.run(command, capture_output=True, text=True, check=False, **options)

    return attempt


@pytest.fixture
def run(gpufs, attempt):
    def run(device, text, arrays, *options):
        """What the last buffer then holds."""
        done = attempt(device, text, arrays, *options)
        assert done.returncode == 0, done.stderr
        return np.fromfile(gpufs.folder / "out.bin", arrays[-1].dtype).reshape(arrays[-1].shape)

    return run


def numbers(shape, name, seed=0):
    """Floats are small and whole, so that sums are exact in any order. Integers have their whole range."""
    dtype, random = np.dtype(DTYPES[name]), np.random.default_rng(seed)
    least, most = (-5, 5) if dtype.kind == "f" else (np.iinfo(dtype).min, np.iinfo(dtype).max)
    return random.integers(least, most, shape, endpoint=True).astype(dtype)


def product(lanes, sizes, types, flags=""):
    """A is read by rows through words, B by columns, and C through bytes. The result is written by columns."""
    (m, n, k), (a, b, c) = sizes, types
    a_bytes, c_bytes = (np.dtype(DTYPES[name]).itemsize for name in (a, c))
    main = f"""
        %pa = OpAccessChain %StorageBuffer_u32 %b0 %_0 %_0
        %pb = OpAccessChain %StorageBuffer_{b} %b1 %_0 %_0
        %pc = OpAccessChain %StorageBuffer_u8 %b2 %_0 %_{n * c_bytes}
        %pd = OpAccessChain %StorageBuffer_{c} %b3 %_0 %_0
        %a = OpCooperativeMatrixLoadKHR %{a}_{m}x{k}_A %pa {ROWS} %_{k * a_bytes // 4}
        %b = OpCooperativeMatrixLoadKHR %{b}_{k}x{n}_B %pb {COLUMNS} %_{2 * k}
        %c = OpCooperativeMatrixLoadKHR %{c}_{m}x{n}_C %pc {ROWS} %_{n * c_bytes}
        %d = OpCooperativeMatrixMulAddKHR %{c}_{m}x{n}_C %a %b %c {flags}
        OpCooperativeMatrixStoreKHR %pd %d {COLUMNS} %_{m}"""
    return shader(lanes, ["u32__", f"{b}__", "u8__", f"{c}__"], main)


HALVES, MIXED = ("f16", "f16", "f16"), ("f16", "f16", "f32")
PRODUCTS = [
    *[
        (device, LANES[device], (8, 8, 8), types, False)
        for device in ON_LAVAPIPE
        for types in (MIXED, ("i8", "i8", "i32"))
    ],
    ("cpu", 32, (16, 8, 8), MIXED, False),
    ("cpu", 32, (8, 8, 8), ("i8", "u8", "i32"), True),
    ("check", 32, (16, 16, 16), HALVES, False),
    ("check", 64, (16, 8, 16), MIXED, False),
    ("check", 16, (16, 16, 32), ("i8", "i8", "i32"), False),
    ("check", 8, (8, 16, 32), ("u8", "i8", "i32"), True),
    ("check", 32, (16, 8, 32), ("u8", "u8", "u32"), True),
    # Fewer components than lanes, and sides that are longer than a subgroup.
    ("check", 32, (4, 4, 4), ("f32", "f32", "f32"), False),
    ("check", 16, (1, 16, 16), MIXED, False),
    ("check", 4, (16, 8, 8), MIXED, False),
]


@pytest.mark.parametrize(("device", "lanes", "sizes", "types", "saturates"), PRODUCTS, ids=str)
def test_products(run, device, lanes, sizes, types, saturates):
    m, n, k = sizes
    a, b, c = numbers((m, k), types[0], 1), numbers((n, 2 * k), types[1], 2), numbers((m + 1, n), types[2], 3)
    if saturates:
        c[1], c[2] = np.iinfo(c.dtype).max - 9, np.iinfo(c.dtype).min + 9
    exact = a.astype(np.int64) @ b[:, :k].T.astype(np.int64) + c[1:].astype(np.int64)
    expected = exact.clip(np.iinfo(c.dtype).min, np.iinfo(c.dtype).max) if saturates else exact
    assert saturates == (expected != exact).any()
    signs = zip(["A", "B", "C", "Result"], [*types, types[2]], strict=True)
    flags = [f"Matrix{role}SignedComponentsKHR" for role, name in signs if name[0] == "i"]
    text = product(lanes, sizes, types, "|".join(flags + ["SaturatingAccumulationKHR"] * saturates))
    options = ["--subgroup", lanes] if device == "check" else []
    result = run(device, text, [a, b, c, np.zeros((n, m), c.dtype)], *options)
    np.testing.assert_array_equal(result.T, expected.astype(c.dtype))


@pytest.mark.parametrize("device", ["cpu", "check", *ON_LAVAPIPE])
def test_matrices_are_values_like_others(run, device):
    """Each turn of the loop squares one component, through an array that is indexed by a number from a buffer."""
    main = f"""
        %px = OpAccessChain %StorageBuffer_f16x4 %b0 %_0 %_0
        %pi = OpAccessChain %StorageBuffer_u32 %b1 %_0 %_0
        %which = OpLoad %u32 %pi
        %halves = OpCooperativeMatrixLoadKHR %f16_8x8_C %px {ROWS} %_2
        %x = OpFConvert %f32_8x8_C %halves
        %pair = OpCompositeConstruct %f32_8x8_C__2_ %threes %x
        OpStore %both %pair
        %length = OpCooperativeMatrixLengthKHR %u32 %f32_8x8_C
        OpBranch %head
        %head = OpLabel
        %i = OpPhi %u32 %_0 %start %next %turn
        %negated = OpPhi %f32_8x8_C %x %start %again %turn
        %more = OpULessThan %bool %i %length
        OpLoopMerge %end %turn None
        OpBranchConditional %more %turn %end
        %turn = OpLabel
        %part = OpAccessChain %Function_f32 %both %which %i
        %old = OpLoad %f32 %part
        %new = OpFMul %f32 %old %old
        OpStore %part %new
        %again = OpFNegate %f32_8x8_C %x
        %next = OpIAdd %u32 %i %_1
        OpBranch %head
        %end = OpLabel
        %whole = OpLoad %f32_8x8_C__2_ %both
        %first = OpCompositeExtract %f32_8x8_C %whole 0
        %squares = OpCompositeExtract %f32_8x8_C %whole 1
        %own = OpCompositeExtract %f32 %first 1
        %filled = OpCompositeConstruct %f32_8x8_C %own
        %same = OpCompositeInsert %f32_8x8_C %own %filled 0
        %scaled = OpFunctionCall %f32_8x8_C %scale %squares %same
        %sum = OpFAdd %f32_8x8_C %scaled %negated
        %integers = OpConvertFToS %i32_8x8_C %sum
        %times = OpMatrixTimesScalar %i32_8x8_C %integers %seven
        %less = OpISub %i32_8x8_C %times %integers
        %bits = OpBitcast %u32_8x8_C %less
        %shared = OpAccessChain %Workgroup_u32 %tile %_0 %_0
        OpCooperativeMatrixStoreKHR %shared %bits {COLUMNS} %_8 MakePointerAvailable|NonPrivatePointer %_2
        {BARRIER}
        %turned = OpCooperativeMatrixLoadKHR %u32_8x8_C %shared {ROWS} %_8 MakePointerVisible|NonPrivatePointer %_2
        %out = OpAccessChain %StorageBuffer_u32 %b2 %_0 %_0 %_0
        OpCooperativeMatrixStoreKHR %out %turned {ROWS} %_8"""
    text = shader(
        LANES[device],
        ["f16x4__", "u32__", "u32__8__8"],
        main,
        tile="u32__8___8_",
        globals="""%three = OpConstant %f32 3
            %seven = OpConstant %i32 7
            %threes = OpConstantComposite %f32_8x8_C %three
            %binary = OpTypeFunction %f32_8x8_C %f32_8x8_C %f32_8x8_C""",
        variables="%both = OpVariable %Function_f32_8x8_C__2_ Function",
        functions="""%scale = OpFunction %f32_8x8_C None %binary
            %left = OpFunctionParameter %f32_8x8_C
            %right = OpFunctionParameter %f32_8x8_C
            %body = OpLabel
            %each = OpFMul %f32_8x8_C %left %right
            %result = OpMatrixTimesScalar %f32_8x8_C %each %three
            OpReturnValue %result
            OpFunctionEnd""",
    )
    x = numbers((8, 8), "f16")
    result = run(device, text, [x, np.array([1], "<u4"), np.zeros((8, 8), "<i4")])
    np.testing.assert_array_equal(result.T, 6 * (9 * x.astype(int) ** 2 - x.astype(int)))


def copies(lanes, member, chain):
    """For each offset and stride in `%b1`, reads a matrix from `%b0`, and one from a copy of that in `%tile`."""
    main = f"""
        %first = OpAccessChain %StorageBuffer_f32 %b0 %_0 {chain.format("%_0")}
        %top = OpAccessChain %Workgroup_f32 %tile %_0
        %all = OpCooperativeMatrixLoadKHR %f32_8x8_C %first {ROWS} %_8
        OpCooperativeMatrixStoreKHR %top %all {ROWS} %_8 MakePointerAvailable|NonPrivatePointer %_2
        {BARRIER}"""
    for n in range(len(PLACES)):
        main += f"""
            %po{n} = OpAccessChain %StorageBuffer_u32 %b1 %_0 %_{2 * n}
            %ps{n} = OpAccessChain %StorageBuffer_u32 %b1 %_0 %_{2 * n + 1}
            %offset{n} = OpLoad %u32 %po{n}
            %stride{n} = OpLoad %u32 %ps{n}
            %buffer{n} = OpAccessChain %StorageBuffer_f32 %b0 %_0 {chain.format(f"%offset{n}")}
            %shared{n} = OpAccessChain %Workgroup_f32 %tile %offset{n}"""
        for index, (source, visible) in enumerate(
            [("buffer", ""), ("shared", "MakePointerVisible|NonPrivatePointer %_2")]
        ):
            main += f"""
                %{source}_read{n} = OpCooperativeMatrixLoadKHR %f32_8x8_C %{source}{n} {ROWS} %stride{n} {visible}
                %{source}_out{n} = OpAccessChain %StorageBuffer_f32 %b2 %_0 %_{64 * (2 * n + index)}
                OpCooperativeMatrixStoreKHR %{source}_out{n} %{source}_read{n} {ROWS} %_8"""
    return shader(lanes, [member, "u32__", "f32__"], main, tile="f32__64_")


# The first two fit in 64 numbers. Seven times the last stride is 24 more than a multiple of 2^32.
PLACES = [(0, 8), (28, 4), (4, 8), (0, 12), (2**32 - 4, 8), (0, 24 * pow(7, -1, 2**32) % 2**32)]


@pytest.mark.parametrize(
    ("device", "member", "chain"),
    [
        ("cpu", "f32__", "{}"),
        *[(device, "f32__", "{}") for device in ON_LAVAPIPE],
        # The binding is shorter than the first says, and a matrix runs through two elements of the second.
        *[(device, "f32__999", "{}") for device in ON_LAVAPIPE],
        *[(device, "f32__32__", "%_0 {}") for device in ON_LAVAPIPE],
    ],
)
def test_what_is_out_of_bounds_is_read_as_zeroes(run, device, member, chain):
    """`cpu` judges each component, and `vulkan` the whole matrix."""
    source, result = np.arange(1, 65, dtype="<f4"), np.full((len(PLACES), 2, 8, 8), -1, "<f4")
    result = run(device, copies(LANES[device], member, chain), [source, np.array(PLACES, "<u4"), result])
    for (offset, stride), read in zip(PLACES, result, strict=True):
        indices = offset + stride * np.arange(8)[:, None] + np.arange(8)
        is_read = indices < 64 if device == "cpu" else indices.max() < 64
        np.testing.assert_array_equal(read, 2 * [np.where(is_read, indices + 1, 0)], f"{offset} {stride}")


def copy(before="", offset="%_0", stride="%_8", barrier=BARRIER, after="", invocations=32, matrix="f32_8x8_C"):
    """From `%b0` to `%b1`, by way of `%tile`, which turns it over."""
    main = f"""{before}
        %in = OpAccessChain %StorageBuffer_f32 %b0 %_0 %_0
        %out = OpAccessChain %StorageBuffer_f32 %b1 %_0 {offset}
        %shared = OpAccessChain %Workgroup_f32 %tile %_0
        %x = OpCooperativeMatrixLoadKHR %{matrix} %in {ROWS} %_8
        OpCooperativeMatrixStoreKHR %shared %x {COLUMNS} {stride} MakePointerAvailable|NonPrivatePointer %_2
        {barrier}
        %y = OpCooperativeMatrixLoadKHR %{matrix} %shared {ROWS} %_8 MakePointerVisible|NonPrivatePointer %_2
        OpCooperativeMatrixStoreKHR %out %y {ROWS} %_8
        {after}"""
    return shader(invocations, ["f32__", "f32__"], main, tile="f32__128_")


SQUARES = [numbers((8, 8), "f32"), np.zeros((8, 8), "<f4")]
SOME_LANES = """%some = OpULessThan %bool %local %_20
    OpSelectionMerge %rest None
    OpBranchConditional %some %then %rest
    %then = OpLabel"""


@pytest.mark.parametrize("device", ["cpu", *ON_LAVAPIPE])
def test_a_write_out_of_bounds_is_dropped(run, device):
    result = run(device, copy(offset="%_8", invocations=LANES[device]), SQUARES)
    np.testing.assert_array_equal(result, [8 * [0], *SQUARES[0].T[:7]] if device == "cpu" else SQUARES[1])


@pytest.mark.parametrize(
    ("bug", "finding"),
    [
        ({"offset": "%_8"}, "out of bounds: invocation 24 of workgroup 0 writes byte 256"),
        ({"barrier": ""}, "race: "),
        ({"stride": "%_16"}, "uninitialised: "),
        ({"before": SOME_LANES, "barrier": "", "after": "OpBranch %rest\n%rest = OpLabel"}, "with 20 of the 32 lanes"),
        ({"invocations": 40}, "matrix: invocation 32 of workgroup 0 uses a cooperative matrix with 8 of the 32 lanes"),
        ({"before": "%own = OpBitwiseAnd %u32 %local %_16", "offset": "%own"}, "another offset than invocation 16"),
        ({"stride": "%_9"}, "whose stride is 36 bytes, which is not a multiple of 16"),
    ],
)
def test_check_finds(attempt, bug, finding):
    done = attempt("check", copy(**bug), SQUARES)
    assert (done.returncode, finding in done.stderr) == (6, True), done.stderr


@pytest.mark.parametrize("device", ["cpu", *ON_LAVAPIPE])
def test_a_stride_may_have_any_width(run, device):
    text = copy(before="%narrow = OpUConvert %u8 %_8", stride="%narrow", invocations=LANES[device])
    np.testing.assert_array_equal(run(device, text, SQUARES), SQUARES[0].T)


def test_check_passes_the_same_shader_without_the_bugs(run):
    np.testing.assert_array_equal(run("check", copy(), SQUARES), SQUARES[0].T)


@pytest.mark.parametrize(
    ("device", "text", "cause"),
    [
        ("cpu", copy(matrix="f32_8x12_C"), "a cooperative matrix of 8x12"),
        ("cpu", copy().replace("%f32 %_3", "%f32 %_0"), "whose scope is not the subgroup"),
        ("cpu", product(32, (8, 8, 8), MIXED).replace("%a %b %c", "%b %a %c"), "is not given an A matrix of MxK"),
        ("cpu", product(32, (8, 8, 8), ("i8", "i8", "f32")), "mixes floats and integers"),
        ("cpu", copy(after="%z = OpMatrixTimesScalar %f32_8x8_C %x %y"), "has a factor that is no scalar"),
        *[
            (device, text, cause)
            for device in ON_LAVAPIPE
            for text, cause in [
                (product(8, (16, 8, 8), MIXED), "of the shape 16x8x8:f16,f16,f32,f32, which llvmpipe"),
                (product(8, (8, 8, 8), ("i8", "u8", "i32"), "MatrixASignedComponentsKHR"), "shape 8x8x8:i8,u8,u32,u32"),
                (copy(matrix="f32_8x8_A"), "a cooperative matrix of 8x8 f32 for the use MatrixAKHR, which llvmpipe"),
                (copy(invocations=12), "need full subgroups of 8, and the workgroup has 12"),
                (copy().replace("OpTypeFunction %void", "OpTypeFunction %void %u32"), "does not match its type"),
            ]
        ],
    ],
    ids=lambda value: value[:40] if "\n" not in value else "",
)
def test_refusals(attempt, device, text, cause):
    done = attempt(device, text, (2 * SQUARES)[: text.count(" Binding ")])
    assert (done.returncode, cause in done.stderr) == (3, True), done.stderr
