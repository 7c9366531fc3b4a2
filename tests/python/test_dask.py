"""gpufs.dask: on threads for what it computes, and on a cluster of processes for the rest."""

import os
import signal
import zlib

import dask
import dask.array as da
import numpy as np
import pytest
import scipy.ndimage
from distributed import Client, LocalCluster, as_completed
from kernels import SAXPY, glsl

import gpufs
from gpufs.dask import map_chunks

# Cells past the edge of what it is given count as 0. No two neighbours weigh the same.
STENCIL = gpufs.Kernel("""
    struct Size { width: i32, height: i32 }
    var<immediate> size: Size;
    @group(0) @binding(0) var<storage> cells: array<u32>;
    @group(0) @binding(1) var<storage, read_write> sums: array<u32>;
    fn cell(x: i32, y: i32) -> u32 {
        if x < 0 || y < 0 || x >= size.width || y >= size.height { return 0u; }
        return cells[y * size.width + x];
    }
    @compute @workgroup_size(64, 2) fn main(@builtin(global_invocation_id) id: vec3u) {
        let at = vec2i(id.xy);
        let around = cell(at.x, at.y - 1) + 2 * cell(at.x - 2, at.y) + 3 * cell(at.x + 1, at.y);
        sums[at.y * size.width + at.x] = around + 5 * cell(at.x, at.y + 1);
    }
""")
WEIGHTS = [[0, 0, 1, 0, 0], [2, 0, 0, 3, 0], [0, 0, 5, 0, 0]]
CELLS = np.random.default_rng(1).integers(0, 99, (11, 14), np.uint32)


@pytest.mark.parametrize(
    ("boundary", "mode"),
    [("reflect", "reflect"), ("nearest", "nearest"), ("periodic", "wrap"), ("none", "constant"), (7, "constant")],
)
@pytest.mark.parametrize("chunks", [(4, 5), ((1, 9, 1), (13, 1)), -1])
def test_halos_give_scipys_answer(boundary, mode, chunks):
    sums = map_chunks(STENCIL, da.from_array(CELLS, chunks), halo=(1, 2), boundary=boundary)
    expected = scipy.ndimage.correlate(CELLS, WEIGHTS, mode=mode, cval=7 * (boundary == 7))
    np.testing.assert_array_equal(sums.compute(), expected, strict=True)
    np.testing.assert_array_equal(sums[3:9, 2:].compute(), expected[3:9, 2:])


def test_in_place_it_leaves_its_input_alone_and_chunks_need_not_agree():
    x, y = np.arange(20, dtype=np.float32), np.ones(20, np.float32)
    lazy = da.from_array(x, 7), da.from_array(y, 4)
    one, two = da.compute(map_chunks(SAXPY, *lazy, a=1), map_chunks(SAXPY, *lazy, a=2))
    assert (one.tolist(), two.tolist(), y.sum()) == ((x + 1).tolist(), (2 * x + 1).tolist(), 20)
    assert map_chunks(SAXPY, *lazy, a=1).name == map_chunks(SAXPY, *lazy, a=1).name


def test_vectors_tables_several_results_and_a_chunks_place():
    declarations = """layout(push_constant) uniform P { int first; };
        layout(binding = 0) buffer A { vec3 points[]; }; layout(binding = 1) buffer T { float table[]; };
        layout(binding = 2) buffer B { vec3 turned[]; }; layout(binding = 3) buffer C { int places[]; };"""
    kernel = glsl(declarations, "turned[i] = points[i].zxy * table[1]; places[i] = first + int(i);")
    points = np.arange(30, dtype=np.float32).reshape(10, 3)
    turned, places = map_chunks(
        kernel,
        da.from_array(points, (4, 2)),
        table=np.float32([0, 2]),
        halo=1,
        first=lambda chunk: chunk.origin[0],
        invocations=lambda chunk: chunk.shape[0],
    )
    assert (turned.chunks, places.dtype) == (((4, 4, 2), (3,)), np.int32)
    np.testing.assert_array_equal(turned.compute(), 2 * points[:, [2, 0, 1]])
    assert places.compute().tolist() == list(range(10))


def test_mistakes_are_found_before_anything_is_computed():
    cells, x = da.from_array(CELLS, 4), da.zeros(8, dtype="f4", chunks=4)
    for call, message in [
        (lambda: map_chunks(STENCIL, cells.astype(float)), "takes uint32; it was given float64"),
        (lambda: map_chunks(STENCIL, CELLS), "must be a Dask array"),
        (lambda: map_chunks(STENCIL, cells, cells=cells), "given twice"),
        (lambda: map_chunks(STENCIL, cells, halo=12), "halo is a number of elements"),
        (lambda: map_chunks(STENCIL, cells, halo=(1,)), "one for each axis"),
        (lambda: map_chunks(STENCIL, cells, boundary="wrap"), "boundary is a number or one of"),
        (lambda: map_chunks(STENCIL, cells, CELLS), "has no result"),
        (lambda: map_chunks(SAXPY, x), r"needs what was not given:\n  a "),
        (lambda: map_chunks(SAXPY, x, x[:4], a=1), r"arranged alike, unlike x \(8,\) and y \(4,\)"),
        (lambda: map_chunks(SAXPY, x[x > 0], a=1), "unknown sizes"),
    ]:
        with pytest.raises(gpufs.ArgumentError, match=message):
            call()


WORKERS, WORKER_BYTES = 2, 384 << 20
# Four times what all the workers may hold together.
ROWS, COLUMNS, CHUNK_ROWS = 4 * WORKERS * WORKER_BYTES // 4 // 4096, 4096, 512


def make(rows):
    return (rows[:, None] * np.uint32(2654435761)) ^ np.arange(COLUMNS, dtype=np.uint32)


def checksum(block):
    return np.array([[zlib.crc32(np.ascontiguousarray(block))]], np.uint32)


@pytest.fixture(scope="module")
def numpys_checksums():
    checksums = []
    for start in range(0, ROWS, CHUNK_ROWS):
        crc = 0
        # A few rows at a time stay in the caches.
        for top in range(start, start + CHUNK_ROWS, 32):
            cells = make((np.arange(top - 1, top + 33) % ROWS).astype(np.uint32))
            sums = cells[:-2] + 5 * cells[2:]
            sums[:, 2:] += 2 * cells[1:-1, :-2]
            sums[:, :-1] += 3 * cells[1:-1, 1:]
            crc = zlib.crc32(sums, crc)
        checksums.append(crc)
    return checksums


@pytest.fixture(scope="module")
def client(tmp_path_factory):
    options = {
        "threads_per_worker": 1,
        "dashboard_address": "127.0.0.1:0",
        "local_directory": tmp_path_factory.mktemp("dask"),
    }
    # Whoever wants something of a dead worker goes on trying to connect until that timeout.
    with (
        dask.config.set({"distributed.worker.profile.enabled": False, "distributed.comm.timeouts.connect": "5s"}),
        LocalCluster(WORKERS, memory_limit=WORKER_BYTES, **options) as cluster,
        Client(cluster) as client,
    ):
        yield client


def large_checksums():
    rows = da.arange(ROWS, chunks=CHUNK_ROWS, dtype=np.uint32)
    cells = rows.map_blocks(make, new_axis=1, chunks=(CHUNK_ROWS, COLUMNS), meta=np.empty((0, 0), np.uint32))
    assert cells.nbytes == 4 * WORKERS * WORKER_BYTES
    sums = map_chunks(STENCIL, cells, halo=(1, 0), boundary="periodic")
    return sums.map_blocks(checksum, chunks=(1, 1), meta=np.empty((0, 0), np.uint32))


@pytest.mark.long
def test_an_array_four_times_a_workers_limit_and_one_compile_each(client, numpys_checksums):
    processes, part = client.run(os.getpid), len(numpys_checksums) // WORKERS
    assert large_checksums()[:part].compute()[:, 0].tolist() == numpys_checksums[:part]
    assert client.run(os.getpid) == processes
    assert list(client.run(lambda: gpufs.Device().info("shaders")).values()) == ["1"] * WORKERS


@pytest.mark.long
def test_four_times_all_their_limits_and_a_worker_is_killed_halfway(client, numpys_checksums):
    victim, *_ = client.run(os.getpid).values()
    checksums = large_checksums().persist()
    futures = client.futures_of(checksums)
    for done, _ in enumerate(as_completed(futures)):
        if done == len(futures) // 2:
            os.kill(victim, signal.SIGKILL)
            break
    assert checksums.compute()[:, 0].tolist() == numpys_checksums
    assert victim not in client.run(os.getpid, on_error="ignore").values()
