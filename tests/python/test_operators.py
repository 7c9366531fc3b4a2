"""A buffer in NumPy's operators and functions, and in a notebook."""

import io
import operator
from collections import deque

import numpy as np
import pytest
from PIL import Image
from scipy import sparse

import gpufs

MODEL = np.arange(1, 7, dtype=np.float32).reshape(2, 3)


@pytest.fixture(params=[True, False], ids=["host", "device"])
def buffer(request):
    return gpufs.array(MODEL, host=request.param, device="cpu")


def test_what_reads_a_buffer_gives_what_it_gives_for_an_array(buffer):
    for use in [
        lambda a: 2 * a + a / MODEL - 1,
        lambda a: MODEL**a,
        lambda a: a @ a.T,
        lambda a: (-a < -3) | (a == 1),
        lambda a: divmod(a, 4),
        np.sqrt,
        np.add.reduce,
        np.fft.fft,
        np.zeros_like,
        lambda a: np.concatenate([a, MODEL, a]),
        lambda a: np.stack(deque([a, a])),
        lambda a: np.block([[a], [a]]),
        lambda a: np.where(a > 2, a, 0),
        lambda a: np.average(MODEL, weights=a),
        lambda a: np.linalg.norm(a, axis=0),
        lambda a: np.sum(a, where=a > 1),
        lambda a: [a.sum(), a.mean(), a.argmax(), a.ndim, a.size, a.item(4)],
        lambda a: [3 in a, 7 in a],
        lambda a: a @ sparse.eye_array(3),
        lambda a: (a * sparse.csr_array(MODEL)).toarray(),
        lambda a: a == "text",
        lambda a: a.astype(int).reshape(3, 2).tolist(),
    ]:
        result, expected = use(buffer), use(MODEL)
        assert type(result) is type(expected)
        np.testing.assert_array_equal(result, expected, strict=True)
    np.testing.assert_array_equal(buffer, MODEL)


def test_each_operator_is_an_arrays():
    model = np.array([[1, 5], [3, 2]])
    names = "eq ne lt le gt ge add sub mul matmul pow truediv floordiv mod and_ or_ xor lshift rshift"
    for function in operator.attrgetter(*names.split())(operator):
        result = function(gpufs.array(model), gpufs.array(model.T))
        np.testing.assert_array_equal(result, function(model, model.T), strict=True)
    records = np.array([(1, 2), (1, 3)], "u4, f4")
    assert (gpufs.array(records) == records[0]).tolist() == [True, False]


def test_what_writes_an_array_writes_the_buffer(buffer):
    model = MODEL.copy()
    for change in [
        lambda a: operator.iadd(a, a),
        lambda a: np.multiply(a, 3, out=a, where=a > 4),
        lambda a: np.negative(a, a),
        lambda a: np.cumsum(MODEL, axis=1, out=a),
        lambda a: np.divmod(a, 4, out=(None, a))[1],
        lambda a: np.add.at(a, ([0, 0], [1, 1]), 5),
        lambda a: np.copyto(a, 9, where=MODEL > 4),
        lambda a: np.put(a=a, ind=[0], v=[-1]),
        lambda a: np.fill_diagonal(a, 8),
    ]:
        assert change(buffer) is (buffer if change(model) is model else None)
        np.testing.assert_array_equal(buffer, model)


def test_a_write_that_would_reach_only_a_copy_fails():
    buffer = gpufs.array(MODEL, host=False, device="cpu")
    with pytest.raises(ValueError, match="read-only"):
        np.cumsum(MODEL, 1, None, buffer)
    with pytest.raises(ValueError, match="read-only"):
        np.reshape(buffer, -1)[0] = 5


def test_a_buffer_of_one_number_is_that_number_and_any_is_a_key(buffer):
    assert (float(gpufs.array(2.5)), int(gpufs.array(3)), complex(gpufs.array(1j))) == (2.5, 3, 1j)
    assert not gpufs.zeros(1)
    with pytest.raises(ValueError, match="ambiguous"):
        bool(buffer)
    assert {buffer: 1, gpufs.array(MODEL): 2}[buffer] == 1


@pytest.mark.parametrize(("shape", "mode"), [((3, 5), "L"), ((3, 5, 1), "L"), ((3, 5, 3), "RGB"), ((3, 5, 4), "RGBA")])
def test_a_picture_is_a_png_for_a_notebook(shape, mode):
    pixels = np.random.default_rng(1).integers(0, 256, shape, np.uint8)
    for values in [pixels, np.float32(pixels / 255)] if mode != "L" else [pixels]:
        picture = Image.open(io.BytesIO(gpufs.array(values, host=mode == "RGB")._repr_png_()))
        assert picture.mode == mode
        np.testing.assert_array_equal(picture, pixels.squeeze())


def test_floats_are_clipped_and_other_buffers_are_no_pictures():
    glaring = gpufs.array([[[-1, np.nan, np.inf]]], np.float16)
    assert Image.open(io.BytesIO(glaring._repr_png_())).getpixel((0, 0)) == (0, 0, 255)
    for shape, dtype in [(9, "u1"), ((3, 3), "f4"), ((3, 3, 2), "u1"), ((3, 3, 4), "u4"), ((0, 3), "u1")]:
        assert gpufs.zeros(shape, dtype)._repr_png_() is None
