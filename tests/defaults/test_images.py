"""Images through `run` and `stream`, against NumPy."""

import re
from pathlib import Path

import numpy as np
import pytest
from command import every_device
from PIL import Image

PIXELS = np.random.default_rng(3).integers(0, 256, (19, 45, 4), "u1")
FLAGS = Path("/proc/cpuinfo").read_text().split()
ISAS = [
    isa for isa, flag in [("sse", "sse2"), ("avx2", "avx2"), ("avx512", "avx512vl"), ("neon", "asimd")] if flag in FLAGS
]
# Each turns a picture upside down and swaps red with blue.
TURNS = {
    "turn.glsl": """#[compute]
        #version 450
        layout(local_size_x = 16, local_size_y = 4) in;
        layout(binding = 0, rgba8) readonly uniform image2D before;
        layout(binding = 1) writeonly uniform image2D after;
        void main() {
            ivec2 at = ivec2(gl_GlobalInvocationID), size = imageSize(before);
            if (at.x >= size.x || at.y >= size.y) return;
            imageStore(after, ivec2(at.x, size.y - 1 - at.y), imageLoad(before, at).bgra);
        }""",
    "turn.wgsl": """@group(0) @binding(0) var before: texture_2d<f32>;
        @group(0) @binding(0) var<uniform> for_another_entry_point: vec4f;
        @group(1) @binding(0) var how: sampler;
        @group(1) @binding(1) var after: texture_storage_2d<rgba8unorm, write>;
        fn at(image: texture_2d<f32>, filtering: sampler, place: vec2f) -> vec4f {
            return textureSampleLevel(image, filtering, vec2(place.x, 1 - place.y), 0);
        }
        @compute @workgroup_size(8, 8) fn main(@builtin(global_invocation_id) id: vec3u) {
            let size = textureDimensions(after);
            if any(id.xy >= size) { return; }
            textureStore(after, id.xy, at(before, how, (vec2f(id.xy) + 0.5) / vec2f(size)).bgra);
        }""",
    "turn.hlsl": """Texture2D<float4> before : register(t0);
        SamplerState how : register(s0);
        RWTexture2D<float4> after : register(u0);
        float4 at(Texture2D<float4> image, SamplerState filtering, float2 place) {
            return image.SampleLevel(filtering, place, 0);
        }
        [numthreads(8, 8, 1)] void main(uint2 id : SV_DispatchThreadID) {
            uint2 size;
            after.GetDimensions(size.x, size.y);
            if (all(id < size)) {
                Texture2D<float4> chosen = before;
                if (id.x < 999) after[uint2(id.x, size.y - 1 - id.y)] = at(chosen, how, (id + 0.5) / size).bgra;
            }
        }""",
}


def glsl(declarations, body, name="s.comp"):
    main = f"void main() {{ ivec2 at = ivec2(gl_GlobalInvocationID); {body} }}"
    Path(name).write_text(f"#version 450\nlayout(local_size_x = 4, local_size_y = 4) in;\n{declarations}\n{main}")
    return name


def copier(qualifier="", colour="texelFetch(source, at, 0)"):
    images = f"""layout(binding = 0) uniform sampler2D source;
        layout(binding = 1{qualifier and ", "}{qualifier}) writeonly uniform image2D result;"""
    return glsl(images, f"if (all(lessThan(at, imageSize(result)))) imageStore(result, at, {colour});")


@every_device
@pytest.mark.parametrize("name", TURNS)
def test_a_picture_goes_in_and_out(gpufs, device, name):
    Path(name).write_text(TURNS[name])
    Image.fromarray(PIXELS).save("in.png")
    gpufs.ok(f"run {name} --device {device} -i before=in.png -o after=out.png")
    assert np.array_equal(Image.open("out.png"), PIXELS[::-1, :, [2, 1, 0, 3]])


@every_device
@pytest.mark.parametrize(("flag", "mode"), [("", "edge"), ("--sampler source=repeat", "wrap")])
def test_a_sampler_is_linear_and_clamps_unless_it_is_told(gpufs, device, flag, mode):
    values = np.random.default_rng(4).random((8, 16), "f4")
    np.save("in.npy", values)
    shader = copier("r32f", "textureLod(source, vec2(at.x, at.y + 0.5) / vec2(16, 8), 0)")
    gpufs.ok(f"run {shader} --device {device} -i source=in.npy -o result=out.npy {flag}")
    padded = np.pad(values, [(0, 0), (1, 0)], mode)
    np.testing.assert_allclose(np.load("out.npy"), (padded[:, 1:] + padded[:, :-1]) / 2, atol=0.005)


@pytest.mark.parametrize("device", ["cpu", "vulkan"])
def test_hlsl_writes_three_channels_to_any_format(gpufs, device):
    Path("s.hlsl").write_text("""Texture2D<float3> source; RWTexture2D<float3> result;
        [numthreads(8, 8, 1)] void main(uint2 id : SV_DispatchThreadID) { result[id] = source[id]; }""")
    Image.fromarray(PIXELS).save("in.png")
    gpufs.ok(f"run s.hlsl --device {device} -i t0=in.png -o u0=out.png --texture u0=rgba16float")
    assert np.array_equal(Image.open("out.png").convert("RGBA"), Image.fromarray(PIXELS[..., :3]).convert("RGBA"))


def test_an_image_that_a_run_chooses_is_for_the_cpu_alone(gpufs):
    Path("s.hlsl").write_text("""Texture1D<float> first, second; RWBuffer<float> r;
        [numthreads(2, 1, 1)] void main(uint i : SV_DispatchThreadID) {
            Texture1D<float> chosen = first;
            if (i == 1) chosen = second;
            r[i] = chosen[0];
        }""")
    np.save("3.npy", np.array([3], "f4"))
    np.save("4.npy", np.array([4], "f4"))
    words = "run s.hlsl -i first=3.npy -i second=4.npy -p r:2x -g 1"
    assert gpufs.numbers(f"{words} --device cpu") == [3, 4]
    assert "in a variable" in gpufs.refusal(f"{words} --device vulkan", status=3)


def test_devices_may_differ_by_a_step_and_a_difference_is_placed(gpufs):
    Image.fromarray(PIXELS).save("in.png")
    shader = copier("rgba8", "textureLod(source, (at + 0.83) / textureSize(source, 0), 0) / 3")
    words = f"run {shader} -i source=in.png -o result=out.png --device cpu --compare vulkan"
    gpufs.ok(words)
    assert re.search(r"result\(\d+, 0\)\.[rgba] is", gpufs.refusal(f"{words} --tolerance 0", status=4))


@pytest.mark.parametrize("isa", ISAS)
@pytest.mark.parametrize("mode", ["clamp", "repeat", "border", "mirror"])
def test_whole_rows_give_what_single_texels_do(gpufs, isa, mode):
    """The invocations go in step with the texels, but for one band of rows and at the edges."""
    np.save("in.npy", np.random.default_rng(8).integers(0, 256, (23, 70, 4), "u1"))
    colour = """texelFetch(source, at, 0) + textureLod(source, (at + vec2(-2.5, 1.5)) / vec2(70, 23), 0)
        + textureLod(source, (at * vec2(at.y / 8 == 1 ? 1.5 : 1, 1) + vec2(3.75, -0.25)) / vec2(70, 23), 0)
        + textureGather(source, (at + 1.0) / vec2(70, 23), 1)"""
    words = f"run {copier('rgba32f', colour)} -i source=in.npy --sampler source={mode} -o result=out.npy"
    gpufs.ok(f"{words} --device cpu --compare check", GPUFS_ISA=isa)


def test_a_stream_on_check_takes_rules(gpufs):
    images = "layout(binding = 0, r8) uniform image2D frame;"
    words = f"stream -q {glsl(images, 'imageStore(frame, at, vec4(1));')} --device check --size 3x1 --format gray"
    assert "but frame is 3x1" in gpufs.refusal(words, b"abc", status=6)
    assert gpufs(f"{words} --allow out-of-bounds", b"abc").stdout == bytes([255] * 3)


@every_device
def test_a_typed_buffer(gpufs, device):
    Path("s.hlsl").write_text("""Buffer<float> halves : register(t0); RWBuffer<int> whole : register(u0);
        [numthreads(3, 1, 1)] void main(uint i : SV_DispatchThreadID) { whole[i] = int(2 * halves[i]); }""")
    np.save("in.npy", np.array([0.5, -1.5, 4], "f2"))
    assert gpufs.numbers(f"run s.hlsl --device {device} -i halves=in.npy -p whole") == [1, -3, 8]


@pytest.mark.parametrize("dtype", ["u1", "u2", "f2", "f4"])
def test_an_image_with_no_format_loses_nothing(gpufs, dtype):
    values = (np.random.default_rng(5).random((5, 9, 4)) * {"u1": 255, "u2": 65535}.get(dtype, -7)).astype(dtype)
    np.save("in.npy", values)
    gpufs.ok(f"run {copier()} -i source=in.npy -o result=out.npy")
    scale = {"u1": 255, "u2": 65535}.get(dtype, 1) if np.load("out.npy").dtype != dtype else 1
    np.testing.assert_allclose(np.load("out.npy"), values.astype("f8") / scale, rtol=1e-6)


@every_device
def test_levels_are_made_and_srgb_is_decoded(gpufs, device):
    Image.fromarray(np.array([[[0] * 4, [255] * 4]] * 2, "u1")).save("in.png")
    shader = copier("rgba32f", "texelFetch(source, at, 1)")
    words = f"run {shader} --device {device} -i source=in.png --texture source=rgba8unorm-srgb,levels,all -p result:1x1"
    assert gpufs.numbers(words) == pytest.approx([0.5] * 4, abs=0.005)


@pytest.mark.parametrize("device", ["cpu", "vulkan"])
def test_out_of_bounds_a_read_is_zero_and_a_write_is_dropped(gpufs, device):
    np.save("in.npy", np.arange(1, 7, dtype="u4").reshape(2, 3))
    images = "layout(binding = 0, r32ui) uniform uimage2D source; layout(binding = 1, r32ui) uniform uimage2D result;"
    shader = glsl(images, "imageStore(result, at, imageLoad(source, at + ivec2(1, -1)) + 10);")
    assert gpufs.numbers(f"run {shader} --device {device} -i source=in.npy -p result") == [10, 10, 10, 12, 13, 10]


@pytest.mark.parametrize(
    ("body", "words"),
    [
        ("if (at.y == 0) imageStore(it, ivec2(at.x, 0), uvec4(1));", "texel (3, 0) of it, but it is 3x2"),
        ("if (at.y == 0) imageStore(it, ivec2(2, 1), uvec4(at.x));", "texel (2, 1) of it"),
    ],
    ids=["stray", "race"],
)
def test_check_names_the_texel(gpufs, body, words):
    shader = glsl("layout(binding = 0, r32ui) uniform uimage2D it;", body)
    assert words in gpufs.refusal(f"run {shader} --device check -p it:2x3", status=6)


def test_check_takes_a_fence_for_images_and_atomics_as_order(gpufs):
    body = """imageAtomicAdd(it, at / 2, 1); memoryBarrierImage(); barrier();
        if (at.x < 2 && at.y < 2) imageStore(it, at, imageLoad(it, at) + at.x);"""
    declaration = "layout(binding = 0, r32ui) coherent uniform uimage2D it;"
    assert gpufs.numbers(f"run {glsl(declaration, body)} --device check -p it:2x2") == [4, 5, 4, 5]
    unfenced = glsl(declaration, body.replace("memoryBarrierImage();", ""))
    assert "no fence for images" in gpufs.refusal(f"run {unfenced} --device check -p it:2x2", status=6)


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        ("-i source=in.png --texture source=bc7-rgba-unorm", "BC is not supported"),
        ("-i source=in.png --texture source=rgba8uint", "does not fit a texture_2d<f32>"),
        ("-i source=in.png --sampler result=nearest", "that is no sampler"),
        ("-i source=in.png --sampler source=cubic", "nearest, linear"),
        ("-i source=in.raw", "declares no format"),
        ("-i source=in.raw --texture source=r8unorm", "--texture source=r8unorm,WIDTH,HEIGHT"),
        ("-i source=in.raw --texture source=r8unorm,4,4", "is given 8 texels"),
        ("-i source=in.npy", "it holds float64"),
        ("-i source=in.png --texture source=rgba8unorm,19,45", "has rows of 45 texels"),
    ],
)
def test_a_mistake_is_named_and_writes_nothing(gpufs, flags, cause):
    Image.fromarray(PIXELS).save("in.png")
    Path("in.raw").write_bytes(bytes(8))
    np.save("in.npy", np.zeros((2, 2)))
    assert cause in gpufs.refusal(f"run {copier('rgba8')} {flags} -o result=out.png:4x4")
    assert not Path("out.png").exists()


def test_a_histogram_in_an_image_counts_every_pixel(gpufs):
    Image.fromarray(PIXELS).save("in.png")
    images = "layout(binding = 0) uniform sampler2D source; layout(binding = 1, r32ui) uniform uimage2D counts;"
    body = "if (all(lessThan(at, textureSize(source, 0)))) imageAtomicAdd(counts, at & 1, 1);"
    assert gpufs.numbers(f"run {glsl(images, body)} -i source=in.png -p counts:2x2") == [230, 220, 207, 198]


@pytest.mark.parametrize(("qualifier", "pixels"), [("r8ui", PIXELS[..., 0]), ("r16ui", PIXELS.view("u2")[..., 0])])
def test_an_image_of_integers_holds_a_pictures_levels(gpufs, qualifier, pixels):
    Image.fromarray(pixels).save("in.png")
    body = "if (all(lessThan(at, imageSize(it)))) imageStore(it, at, imageLoad(it, at) / 2);"
    gpufs.ok(f"run {glsl(f'layout(binding = 0, {qualifier}) uniform uimage2D it;', body)} -i it=in.png -o it=out.png")
    assert np.array_equal(Image.open("out.png"), pixels // 2)


@pytest.mark.parametrize("device", ["cpu", "vulkan"])
def test_past_an_array_of_images_a_read_is_zero_and_a_write_is_dropped(gpufs, device):
    np.save("in.npy", np.full((2, 2), 5, "u4"))
    declarations = """layout(binding = 0, r32ui) uniform uimage2D all[2];
        layout(binding = 1) uniform usampler2D more[1];
        layout(binding = 2) buffer R { uint r[5]; }; layout(push_constant) uniform P { int k; };"""
    body = """if (at != ivec2(0)) return;
        imageStore(all[k], at, uvec4(77));
        r = uint[](imageLoad(all[k], at).x, imageAtomicAdd(all[k], at, 1), textureLod(more[k], vec2(0), 0).x,
            textureSize(more[k], 0).x, imageLoad(all[0], at).x + imageLoad(all[1], at).x);"""
    words = f"run {glsl(declarations, body)} --device {device} -i all[0]=in.npy -i all[1]=in.npy -i more[0]=in.npy -p r"
    assert gpufs.numbers(f"{words} -g 1 -s k=5") == [0, 0, 0, 0, 10]
    assert gpufs.numbers(f"{words} -g 1 -s k=0") == [77, 77, 5, 2, 83]


def test_a_binding_holds_floats_or_integers(gpufs):
    images = "layout(binding = 0, r32f) uniform image2D a; layout(binding = 0, r32ui) uniform uimage2D b;"
    shader = glsl(images, "imageStore(a, at, vec4(imageLoad(b, at)));")
    assert "two different kinds" in gpufs.refusal(f"run {shader} -p 0:4x4", status=3)


def test_a_gpu_takes_no_offset_with_an_unnormalised_sampler(gpufs):
    np.save("in.npy", np.ones((4, 4), "f4"))
    shader = copier("r32f", "textureLodOffset(source, vec2(at), 0, ivec2(1))")
    words = f"run {shader} --device vulkan -i source=in.npy --sampler source=unnormalised -p result"
    assert "with an offset" in gpufs.refusal(words, status=1)


# The bytes of a frame of 38x10 in each.
FRAMES = {"yuv420p": 570, "yuv420p10le": 1140, "nv12": 570, "uyvy422": 760, "gray": 380, "gray16le": 760, "rgb24": 1140}
FRAMES |= {"rgba": 1520, "bgr0": 1520, "yuva444p": 1520, "yuvj444p": 1140, "rgba64le": 3040}


@pytest.mark.parametrize("device", ["cpu", pytest.param("vulkan", marks=pytest.mark.long)])
@pytest.mark.parametrize("pixels", FRAMES)
def test_a_filter_that_changes_nothing_changes_no_byte(gpufs, device, pixels):
    frames = np.random.default_rng(6).bytes(3 * FRAMES[pixels])
    shader = copier(colour="textureLod(source, (at + 0.5) / textureSize(source, 0), 0)")
    done = gpufs(f"stream -q {shader} --device {device} --size 38x10 --format {pixels}", frames)
    assert (done.stdout, done.stderr) == (frames, b"")


@every_device
@pytest.mark.parametrize("name", TURNS)
def test_a_filter_on_images_takes_frames(gpufs, device, name):
    Path(name).write_text(TURNS[name])
    rgb = PIXELS[..., :3]
    done = gpufs(f"stream -q {name} --device {device} --size 45x19 --format rgb24", rgb.tobytes() * 2)
    assert done.stdout == rgb[::-1, :, ::-1].tobytes() * 2, done.stderr


def test_a_filter_scales_and_takes_a_table(gpufs):
    np.save("table.npy", np.array([1, 0], "f4"))
    images = """layout(binding = 0) uniform sampler1D table; layout(binding = 1) uniform sampler2D source;
        layout(binding = 2, r8) writeonly uniform image2D result;"""
    body = """float grey = textureLod(source, (at + 0.5) / imageSize(result), 0).r;
        imageStore(result, at, textureLod(table, 0.25 + grey / 2, 0));"""
    words = f"stream -q {glsl(images, body)} --size 2x1 --format gray --out-size 4x1 -b table=table.npy"
    assert list(gpufs(f"{words} --sampler source=nearest", bytes([55, 255])).stdout) == [200, 200, 0, 0]


IN_PLACE = "#extension GL_EXT_shader_image_load_formatted : require\nlayout(binding = 0) uniform image2D it;"


def test_grey_floats_are_grey_and_one_image_changes_format(gpufs):
    words, grey = "--size 2x1 --format grayf32le", np.array([0.2, 1], "f4").tobytes()
    assert gpufs(f"stream -q {copier(colour='texelFetch(source, at, 0).gggg')} {words}", grey).stdout == grey
    assert list(gpufs(f"stream -q {copier()} {words} --out-format rgb24", grey).stdout) == [51] * 3 + [255] * 3
    shader = glsl(IN_PLACE, "imageStore(it, at, imageLoad(it, at).bgra);")
    done = gpufs(f"stream -q {shader} --size 1x1 --format rgba --out-format rgb24", bytes([1, 2, 3, 255]))
    assert list(done.stdout) == [3, 2, 1]


def test_a_frame_is_the_image_that_is_written_and_has_no_size(gpufs):
    images = """layout(binding = 0, r8) uniform image2D last; layout(binding = 1, r8) uniform image2D result;
        layout(binding = 2, r8) uniform image2D source;"""
    body = "imageStore(result, at, imageLoad(last, at)); imageStore(last, at, imageLoad(source, at));"
    words = f"stream -q {glsl(images, body)} --size 2x1 --format gray --texture last=r8unorm,2,1"
    assert gpufs(words, b"abcd").stdout == b"\0\0ab"
    assert "only a format" in gpufs.refusal(f"{words} --texture source=r8unorm,levels,all", b"ab")
