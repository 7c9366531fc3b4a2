"""Arrays of every layout, and where their memory lies."""

import array
import copy
import ctypes
import gc
import os
import random

import numpy as np
import pytest
from kernels import SAXPY, glsl, python

import gpufs
from gpufs import _cuda

VEC3 = gpufs.Kernel("""
    @group(0) @binding(0) var<storage, read_write> points: array<vec3f>;
    @compute @workgroup_size(8) fn main(@builtin(global_invocation_id) id: vec3u) { points[id.x] = points[id.x].zxy; }
""")
BODIES = gpufs.Kernel("""
    struct Body { id: u32, pos: vec3f, turn: mat2x3f, _spare: f32 }
    @group(0) @binding(0) var<storage, read_write> bodies: array<Body>;
    @compute @workgroup_size(8) fn main(@builtin(global_invocation_id) id: vec3u) {
        bodies[id.x].id += 1u;
        bodies[id.x].pos += bodies[id.x].turn[1];
    }
""")
# It writes one array, and tells what then lies in the other: the same number only if they are one memory.
ALIAS = gpufs.Kernel("""
    @group(0) @binding(0) var<storage, read_write> a: array<atomic<u32>>;
    @group(0) @binding(1) var<storage, read_write> b: array<atomic<u32>>;
    @group(0) @binding(2) var<storage, read_write> seen: u32;
    @compute @workgroup_size(1) fn main() { let now = atomicAdd(&a[0], 1u) + 1u; seen = u32(atomicLoad(&b[0]) == now); }
""")


def is_in_place(one, other):
    ALIAS(one, other, seen := np.zeros(1, np.uint32), groups=1)
    return bool(seen[0])


class Lender:
    """Any library's array, known only by DLPack."""

    def __init__(self, source):
        self.__dlpack__, self.__dlpack_device__ = source.__dlpack__, source.__dlpack_device__


@pytest.mark.parametrize("name", ["cpu", "vulkan"])
def test_a_buffer_and_its_views_are_never_copied(name):
    buffer = gpufs.zeros((4, 64), np.uint32, device=name)
    views = [buffer.numpy(), np.asarray(buffer), np.from_dlpack(buffer), memoryview(buffer), buffer[:2]]
    for view in [buffer, *views, Lender(buffer), Lender(buffer.numpy())]:
        assert is_in_place(view, buffer)
    assert [np.asarray(view)[0, 0] for view in views] == [8] * 5
    assert is_in_place(buffer[1], buffer.part(1, 2))
    assert is_in_place(buffer[0, 2:], buffer[0, 2:]) == (name == "cpu")
    first = int(buffer.device.info("binding_alignment")) // 4
    assert first < 64
    assert is_in_place(buffer[0, first:], buffer[0, first:])
    ordinary = np.zeros(4, np.uint32)
    assert not is_in_place(ordinary, ordinary)
    assert ordinary[0] == 1


def test_a_view_keeps_its_memory_and_the_last_one_frees_it():
    device = gpufs.Device()
    gc.collect()
    SAXPY([1], gpufs.zeros(1), a=1)
    before = int(device.info("buffer_bytes"))
    view = np.from_dlpack(gpufs.array(np.arange(1000, dtype=np.float32)))
    SAXPY(view, view, a=1)
    assert view[999] == 1998
    assert int(device.info("buffer_bytes")) == before + 4000
    del view
    assert int(device.info("buffer_bytes")) == before


@pytest.mark.parametrize("host", [True, False])
def test_buffers_are_indexed_like_arrays(device, host):
    chooser, model = random.Random(1), np.arange(24, dtype=np.float32).reshape(6, 4)
    buffer = gpufs.array(model, host=host, device=device)
    keys = [..., 2, -1, slice(1, 4), slice(4, 1), slice(None, None, -2), (1, 2), (slice(2, 9), 1), [0, 3], model > 9]
    for key in keys * 2:
        buffer[key] = model[key] = chooser.random()
        np.testing.assert_array_equal(buffer[key], model[key])
    SAXPY(np.ones(8, np.float32), buffer.part(2, 4), a=1)
    model[2:4] += 1
    np.testing.assert_array_equal(buffer, model)
    twin = copy.deepcopy(buffer)
    buffer[...] = 0
    np.testing.assert_array_equal(list(twin), model)
    with pytest.raises(IndexError):
        buffer[6]


def test_unmapped_memory_is_not_lent_and_its_copies_cannot_mislead():
    buffer = gpufs.array([1, 2], np.float32, host=False, device="cpu")
    with pytest.raises(ValueError, match="read-only"):
        buffer[:][0] = 5
    with pytest.raises(ValueError, match="without a copy"):
        np.asarray(buffer, copy=False)
    with pytest.raises(BufferError, match="only a host buffer"):
        memoryview(buffer)
    with pytest.raises(BufferError, match="only to CUDA, but this device is no GPU"):
        np.from_dlpack(buffer)
    with pytest.raises(BufferError, match="only to CUDA, but"):
        np.from_dlpack(gpufs.zeros(4, host=False, device="vulkan"))
    assert np.from_dlpack(buffer, device="cpu").tolist() == [1, 2]


@pytest.mark.parametrize("max_version", [None, (1, 0)])
def test_numpy_reads_a_relabelled_capsule_as_cudas(max_version):
    class Tensor:
        def __dlpack__(self, **_):
            capsule = np.zeros(2).__dlpack__(max_version=max_version)
            _cuda.relabel(capsule, 0)
            return capsule

    with pytest.raises((RuntimeError, BufferError), match="Unsupported device"):
        np.from_dlpack(Tensor())


def test_strided_and_foreign_arrays_are_written_back():
    chooser = np.random.default_rng(2)
    for make in [np.array, lambda values: gpufs.array(values).numpy()]:
        for pick in [np.transpose, lambda a: a[::2], lambda a: a[::-1, 1:], lambda a: a.reshape(-1)[1:]]:
            model = chooser.integers(0, 99, (5, 6)).astype(np.float32)
            whole = make(model)
            x = np.arange(pick(model).size, dtype=">f4").reshape(pick(model).shape)
            SAXPY(x, pick(whole), a=2)
            pick(model)[...] += 2 * x
            np.testing.assert_array_equal(whole, model)
    for y in [array.array("f", [1]), (ctypes.c_float * 1)(1), bytearray(np.float32(1).tobytes())]:
        SAXPY(np.float32(3).tobytes(), y, a=1)
        assert bytes(y) == np.float32(4).tobytes()
    SAXPY(np.broadcast_to(np.float32(3), 2), Lender(y := np.ones(2, np.float32)), a=1)
    assert y.tolist() == [4, 4]


def test_what_the_shader_could_write_but_does_not_is_left_alone():
    declarations = "layout(binding = 0) buffer Y { int y[]; }; layout(binding = 1) buffer X { int x[]; };"
    kernel, both = glsl(declarations, "y[i] = x[i] + 10;"), np.arange(4, dtype=np.int32)
    kernel(both[1:], both[:-1])
    assert both.tolist() == [0, 10, 11, 12]
    kernel(both, [1, 2, 3, 4])
    assert both.tolist() == [11, 12, 13, 14]
    frozen = gpufs.array(both).numpy()
    frozen.flags.writeable = False
    for y in [frozen, [0] * 4, bytes(16)]:
        with pytest.raises(gpufs.ArgumentError, match=r"the shader wrote to y \(set 0 binding 0\), which was given as"):
            kernel(y, both)
    assert frozen.tolist() == [11, 12, 13, 14]


def test_vec3_with_or_without_its_padding(device):
    dense = np.arange(6, dtype=np.float32).reshape(2, 3)
    padded = gpufs.zeros(2, VEC3.dtype("points"), device=device)
    padded[:, :3] = dense
    VEC3(on_device := gpufs.array(dense, host=False, device=device))
    VEC3(padded)
    VEC3(flat := dense.flatten())
    VEC3(dense)
    assert padded.shape == (2, 4)
    for result in [dense, flat.reshape(2, 3), padded[:, :3], on_device]:
        np.testing.assert_array_equal(result, [[2, 0, 1], [5, 3, 4]])


def test_a_view_without_the_padding_is_used_in_place():
    padded = gpufs.array([[1, 2, 3, 4]] * 2, np.float32)
    with gpufs.Queue() as queue:
        queue.run(VEC3, padded[:, :3])
    assert padded[1].tolist() == [3, 1, 2, 4]


def test_records_in_any_order_and_with_any_padding(device):
    own = [("turn", ">f4", (2, 3)), ("name", "S3"), ("pos", "f4", 3), ("id", "u4")]
    exact = BODIES.dtype("bodies")
    assert (exact.itemsize, exact.fields["pos"][1], exact["turn"].shape) == (80, 16, (2, 4))
    for bodies in [np.zeros(3, own), np.zeros(6, own)[::2], np.zeros(3, exact), gpufs.zeros(3, exact, device=device)]:
        bodies["id"] = [5, 6, 7]
        turn = bodies["turn"].copy()
        turn[:, 1, :3] = [1, 2, 3]
        bodies["turn"] = turn
        BODIES(bodies)
        assert np.asarray(bodies)["id"].tolist() == [6, 7, 8]
        assert bodies["pos"].tolist() == [[1, 2, 3]] * 3


@pytest.mark.parametrize("dtype", ["c8", ">c8"])
def test_complex_numbers_are_vectors_of_two(device, dtype):
    declarations = "layout(binding = 0) buffer Z { vec2 z[]; }; layout(push_constant) uniform P { vec2 c; };"
    kernel = glsl(declarations, "z[i] = mat2(c.x, c.y, -c.y, c.x) * z[i];", device=device)
    model = (np.arange(6) + 1j * np.arange(6, 0, -1)).reshape(2, 3)
    for z in [model.astype(dtype), model.astype(dtype, order="F"), gpufs.array(model, dtype, device=device)]:
        for c in [2j, np.complex64(1 - 1j), np.array(3 + 0j), (0, 1)]:
            kernel(z, c=c)
        np.testing.assert_array_equal(z, model * 2j * (1 - 1j) * 3 * 1j)
    with pytest.raises(gpufs.ArgumentError, match="takes float32; it was given complex128"):
        kernel(model, c=1j)


def test_complex_numbers_in_doubles_records_lists_and_images():
    declarations = """struct Wave { vec2 height; uint id; }; layout(binding = 0) readonly buffer W { Wave waves[]; };
        layout(binding = 1) readonly buffer L { vec2 list[]; }; layout(binding = 2, rg32f) uniform image1D texels;
        layout(binding = 3) buffer Z { dvec2 z[]; };"""
    kernel = glsl(declarations, "z[i] = waves[i].height + list[i] + imageLoad(texels, int(i)).xy;")
    waves = np.array([(7, 1 + 2j)], [("id", "u4"), ("height", "c8")])
    kernel(waves, [10 + 20j], np.complex64([100 + 200j]), z := np.zeros(1, np.complex128), invocations=1)
    assert z[0] == 111 + 222j


def test_a_header_before_the_array():
    kernel = glsl("layout(binding = 0) buffer List { uint count; uint items[]; };", "atomicAdd(count, items[i]++);")
    kernel(count=(count := np.zeros(1, np.uint32)), items=(items := np.uint32([1, 2, 3])))
    assert (count[0], items.tolist()) == (6, [2, 3, 4])
    kernel(flat := gpufs.array([0, 1, 2, 3], np.uint32))
    assert flat[:].tolist() == [6, 2, 3, 4]
    kernel(record := np.array((0, [5, 6]), [("count", "u4"), ("items", "u4", 2)]))
    assert (record["count"], record["items"].tolist()) == (11, [6, 7])
    with pytest.raises(gpufs.ArgumentError, match=r"takes its members by name \(count, items\), or a flat uint32"):
        kernel(np.zeros(3))


def test_pixels_and_arrays_of_buffers():
    kernel = glsl("layout(binding = 0) buffer P { uint v[]; } parts[2];", "parts[1].v[i] = parts[0].v[i] >> 8;")
    kernel(np.uint8([[[1, 2, 3, 4]]]), **{"parts[1]": (out := np.zeros((1, 1, 4), np.uint8))})
    assert out.tolist() == [[[2, 3, 4, 0]]]


@pytest.mark.parametrize(
    ("kernel", "value", "message"),
    [
        (VEC3, np.zeros((2, 3)), r"points \(set 0 binding 0\) is array<vec3<f32>>, which takes float32; .* float64"),
        (VEC3, np.zeros((6, 2), "f4"), r"shape \(..., 3\), or 4 with its padding, as its stride is 16 bytes"),
        (VEC3, np.zeros(7, "f4"), r"takes 3 numbers for each vec3<f32>.* float32 of shape \(7,\)"),
        (VEC3, np.zeros(3, object), "it was given object"),
        (VEC3, np.zeros(3, "M8[s]"), "it was given datetime64"),
        (VEC3, np.zeros(3, "f4,f4,f4"), "takes float32"),
        (VEC3, "points", "takes numbers"),
        (BODIES, np.zeros(20, "f4"), r"takes records with the fields id: uint32, pos: float32 \(3,\), turn"),
        (BODIES, np.zeros(1, [("id", "i4")]), "takes records with the field id: uint32, not id: int32"),
        (BODIES, np.zeros(1, [("id", "u4")]), r"takes records with the field pos: float32 \(3,\);"),
        (BODIES, [1, 2], "a dict of its members, or records"),
    ],
)
def test_a_wrong_array_is_explained_in_the_shaders_terms(kernel, value, message):
    with pytest.raises(gpufs.ArgumentError, match=message):
        kernel(value)


def test_a_fixed_array_has_its_length():
    kernel = glsl("layout(binding = 0) buffer H { uint bins[8]; };", "bins[i] = i;")
    kernel(bins := np.zeros((2, 4), np.uint32))
    assert bins.reshape(-1).tolist() == list(range(8))
    for wrong, message in [(np.zeros(7, "u4"), "takes 8 elements, not 7"), (bytearray(4), "at least 32 bytes, not 4")]:
        with pytest.raises(gpufs.ArgumentError, match=message):
            kernel(wrong)


def test_bad_shapes_and_dtypes_make_no_buffer():
    for shape, dtype in [(-1, "f4"), (1 << 62, "f4"), (1, object), (1, "S0")]:
        with pytest.raises(gpufs.ArgumentError):
            gpufs.zeros(shape, dtype)
    with pytest.raises(gpufs.Error, match="bytes"):
        gpufs.zeros(1 << 58)
    assert gpufs.zeros((0, 3)).numpy().shape == (0, 3)
    assert gpufs.array(5).numpy() == 5


def test_a_buffer_of_another_device_is_copied():
    kernel = gpufs.Kernel(SAXPY._source.first.shader.state()[1], device="check")
    for host in [True, False]:
        kernel([1], y := gpufs.array([2], np.float32, host=host, device="cpu"), a=3)
        assert y[0] == 5


@pytest.mark.parametrize("name", ["cpu", "vulkan"])
def test_buffers_and_markers_take_no_descriptor_and_no_socket(name):
    script = """
        import os, resource, sys, gpufs
        from kernels import SAXPY
        limit = 128, resource.getrlimit(resource.RLIMIT_NOFILE)[1]
        resource.setrlimit(resource.RLIMIT_NOFILE, limit)
        gpufs.use(sys.argv[1])
        buffers = [gpufs.array([n], "f4") for n in range(1000)]
        for n, y in enumerate(buffers):
            y.marker.set(n)
        SAXPY(buffers[7], buffers[999].numpy(), a=2)
        assert resource.getrlimit(resource.RLIMIT_NOFILE) == limit
        opened = [os.path.realpath(entry) for entry in os.scandir("/proc/self/fd") if int(entry.name) > 2]
        assert not any("socket" in name for name in opened)
        print(buffers[999][0], buffers[999].marker.value)
    """
    assert python(script, name) == "1013.0 999\n"


def test_a_client_keeps_no_descriptor_for_what_it_has_mapped(servers):
    script = """
        import resource, sys, gpufs
        resource.setrlimit(resource.RLIMIT_NOFILE, (64, 64))
        buffers = [gpufs.zeros(1, device=gpufs.Device(connect=sys.argv[1])) for _ in range(100)]
        print(sum(y.marker.value + y.numpy().flags.writeable for y in buffers))
    """
    assert python(script, servers.serve("--listen", servers.folder / "many", "--device", "cpu")[1]) == "100\n"


def test_with_no_llvm_it_warns_and_interprets():
    script = """
        import warnings, gpufs
        with warnings.catch_warnings(record=True) as said:
            print(gpufs.Device("cpu").info("backend"), said[0].message)
    """
    assert python(script, env={**os.environ, "GPUFS_LLVM": "none"}).startswith("interpreter gpufs device cpu: GPUFS_")
