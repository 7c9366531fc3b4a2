"""The programs of examples/python, against what SciPy and NumPy make of the same jobs."""

import importlib
import subprocess
import sys

import numpy as np
import pytest
import scipy.ndimage
import scipy.sparse.linalg
from harness import ROOT
from PIL import Image

import gpufs

EXAMPLES = ROOT / "examples/python"


@pytest.fixture
def example(monkeypatch):
    monkeypatch.syspath_prepend(EXAMPLES)
    yield importlib.import_module
    gpufs.use(None)


def run(script, *arguments):
    command = [sys.executable, EXAMPLES / script, *map(str, arguments)]
    return subprocess.run(command, stdout=subprocess.PIPE, text=True, timeout=120, check=True).stdout


@pytest.mark.parametrize("name", ["cpu", "vulkan", "check"])
def test_the_filter_matches_scipy(name, tmp_path):
    photo = np.random.default_rng(1).integers(64, 192, (37, 70, 3), np.uint8)
    Image.fromarray(photo).save(tmp_path / "in.png")
    run("sharpen.py", tmp_path / "in.png", tmp_path / "out.png", "--sigma", 1.5, "--amount", 0.75, "--device", name)
    blurred = scipy.ndimage.gaussian_filter(photo.astype(float), (1.5, 1.5, 0), mode="nearest", truncate=3)
    np.testing.assert_allclose(Image.open(tmp_path / "out.png"), photo + 0.75 * (photo - blurred), atol=0.51)


@pytest.mark.parametrize(("name", "side"), [("cpu", 75), ("vulkan", 75), ("check", 5)])
def test_the_solver_matches_scipy_and_stops_when_it_does(example, name, side):
    poisson = example("poisson")
    gpufs.use(name)
    b, steps = poisson.charges(side), []
    x, iterations = poisson.solve(b)
    matrix = -scipy.sparse.linalg.LaplacianNd((side, side), boundary_conditions="dirichlet", dtype=float).tosparse()
    exact = scipy.sparse.linalg.spsolve(matrix, b.reshape(-1).astype(float))
    np.testing.assert_allclose(x.reshape(-1), exact, atol=1e-4 * abs(exact).max())
    scipy.sparse.linalg.cg(matrix, b.reshape(-1), rtol=1e-5, callback=steps.append)
    assert abs(iterations - len(steps)) <= 1 + len(steps) // 10
    assert poisson.solve(0 * b)[1] == 0


def test_the_galaxies_move_as_numpy_says_and_show_in_the_picture(example):
    galaxies = example("galaxies")
    bodies, velocities = galaxies.start(50)
    positions, velocities = bodies["position"].astype(float), velocities[:, :3].astype(float)
    for _ in range(10):
        towards = positions[None] - positions[:, None]
        weights = bodies["mass"] / ((towards**2).sum(-1) + galaxies.TIME["softening"] ** 2) ** 1.5
        velocities += galaxies.TIME["step"] * (weights[..., None] * towards).sum(1)
        positions += galaxies.TIME["step"] * velocities
    moved, picture = galaxies.run(50, 10, 90)
    np.testing.assert_allclose(moved["position"], positions, atol=1e-4)
    x, y = ((moved["position"][:, :2] / 9 + 0.5) * 90).astype(int).T
    assert (picture[y[:50], x[:50], 0] > picture[y[:50], x[:50], 2]).all()
    assert (picture[y[50:], x[50:], 0] < picture[y[50:], x[50:], 2]).all()
    assert picture[0, 0].tolist() == [0, 0, 0, 255]


def test_the_tracker_sees_every_frame_of_the_camera_in_order():
    assert run("camera.py", "--frames", 20).splitlines() == [
        f"frame {frame}: [255, 1, 0, 255] at {4 * frame}, 100" for frame in range(20)
    ]


def test_heat_spreads_as_scipy_says(example):
    import dask.array as da

    plate = np.random.default_rng(1).random((50, 70), np.float32)
    later = example("heat").spread(da.from_array(plate, chunks=(20, 32)), 3)
    for _ in range(3):
        plate = plate + 0.2 * scipy.ndimage.laplace(plate, mode="nearest")
    np.testing.assert_allclose(later.compute(), plate, atol=1e-6)
