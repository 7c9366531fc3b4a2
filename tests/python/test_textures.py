"""Arrays and Pillow's images in image slots."""

import numpy as np
import pytest
from kernels import glsl
from PIL import Image

import gpufs

SHIFT = """
    @group(0) @binding(0) var source: texture_2d<f32>;
    @group(0) @binding(1) var how: sampler;
    @group(0) @binding(2) var result: texture_storage_2d<rgba8unorm, write>;
    @compute @workgroup_size(8, 8) fn main(@builtin(global_invocation_id) id: vec3u) {
        let at = (vec2f(id.xy) + vec2(1.5, 0.5)) / vec2f(textureDimensions(result));
        textureStore(result, id.xy, textureSampleLevel(source, how, at, 0));
    }
"""
PIXELS = np.random.default_rng(7).integers(0, 256, (8, 16, 4), np.uint8)
CLAMPED, REPEATED = PIXELS[:, [*range(1, 16), 15]], np.roll(PIXELS, -1, 1)


def test_arrays_and_a_sampler_by_name(device):
    shift, result = gpufs.Kernel(SHIFT, device=device), np.zeros_like(PIXELS)
    for words, expected in [({}, CLAMPED), ({"how": "nearest repeat"}, REPEATED), ({}, CLAMPED)] * 2:
        shift(PIXELS, result, **words)
        assert np.array_equal(result, expected)


def test_other_dtypes_and_strides_are_converted(device):
    shift, result = gpufs.Kernel(SHIFT, device=device), np.zeros((8, 16, 3), np.float32)
    shift(np.asfortranarray(PIXELS[..., :3] / np.float32(255)), result)
    np.testing.assert_allclose(result * 255, CLAMPED[..., :3], atol=1e-4)


@pytest.mark.parametrize("mode", ["RGBA", "RGB", "L"])
def test_pillows_images(mode):
    source, result = Image.fromarray(PIXELS).convert(mode), Image.new(mode, (16, 8))
    gpufs.Kernel(SHIFT)(source, result, how="repeat")
    assert np.array_equal(result, np.roll(source, -1, 1))


def test_buffers_are_used_where_they_lie_in_a_queue(device):
    shift = gpufs.Kernel(SHIFT, device=device)
    first, second = gpufs.array(PIXELS, device=device), gpufs.zeros(PIXELS.shape, np.uint8, host=False, device=device)
    with gpufs.Queue(device) as queue:
        for _ in range(3):
            queue.run(shift, first, second, how="repeat")
            queue.run(shift, source=second, result=first, how="repeat")
    assert np.array_equal(first.numpy(), np.roll(PIXELS, -6, 1))


def test_an_array_of_images_takes_any_index(device):
    declarations = "layout(binding = 0) buffer R { float r[]; }; layout(binding = 1) uniform sampler1D lines[2];"
    kernel, results = (
        glsl(
            declarations, "r[i] = textureLod(lines[gl_WorkGroupID.x & 1], 0.5, 0).r;", "local_size_x = 1", device=device
        ),
        np.zeros(4, "f4"),
    )
    kernel(results, np.array([2, 4], "f4"), np.array([255], "u1"), invocations=4)
    assert results.tolist() == [3, 1, 3, 1]


def test_a_misfit_is_named():
    shift, result = gpufs.Kernel(SHIFT), np.zeros_like(PIXELS)
    for arguments, words, cause in [
        ((PIXELS.astype("f8"), result), {}, "takes one of .*float32"),
        ((PIXELS.ravel(), result), {}, r"the shape \(height, width, 1 to 4\)"),
        ((PIXELS, result[..., :2].copy()), {}, r"the shape \(height, width, 4\)"),
        ((gpufs.Texture(PIXELS, "bc1-rgba-unorm"), result), {}, "BC is not supported"),
        ((PIXELS, result), {"how": "cubic"}, "nearest, linear"),
        ((PIXELS, result), {"how": 3}, "is a sampler"),
    ]:
        with pytest.raises(gpufs.ArgumentError, match=cause):
            shift(*arguments, **words)
    assert not result.any()


def copier(source, result):
    images = f"""layout(binding = 0{source}) uniform sampler2D source;
        layout(binding = 1, {result}) writeonly uniform image2D result;"""
    body = "ivec2 at = ivec2(gl_GlobalInvocationID); imageStore(result, at, texelFetch(source, at, 0));"
    return glsl(images, body, "local_size_x = 1")


def test_a_result_replaces_numbers_that_round_to_it():
    result = np.full((2, 2), 0.001, "f4")
    copier("", "r8")(np.zeros((2, 2), "u1"), result)
    assert not result.any()


@pytest.mark.parametrize("mode", ["I;16", "I;16B"])
def test_pillows_16_bits_in_either_order(mode):
    source, result = Image.frombytes(mode, (16, 8), PIXELS[..., :2].tobytes()), Image.new(mode, (16, 8))
    copier("", "r16")(source, result)
    assert result.tobytes() == source.tobytes()


def test_a_textures_words_go_with_a_picture_and_with_a_first_level():
    kernel, result = copier("", "r8"), np.zeros((8, 16), "u1")
    kernel(gpufs.Texture(Image.fromarray(PIXELS[..., 0]), "r8unorm 16 8 levels all"), result)
    assert np.array_equal(result, PIXELS[..., 0])
    for arguments, cause in [
        ((gpufs.Texture(PIXELS, "rgba8unorm 8 16"), result), "rows as long as"),
        ((PIXELS, Image.new("P", (16, 8))), "palette"),
        (("nearest", result), r"Texture\(image, sampler="),
    ]:
        with pytest.raises(gpufs.ArgumentError, match=cause):
            kernel(*arguments)
