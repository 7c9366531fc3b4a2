"""Seeded images and samplers on `cpu` and `check`, against a Vulkan driver.

The driver is GPUFS_TEST_LAVAPIPE's, or else the machine's first. GPUFS_TEST_SEEDS=FIRST..END runs other seeds.
"""

import functools
import itertools
import os
import subprocess
import tempfile

import numpy as np
import pytest
from textures import BORDERS, COMPARISONS, FORMATS, MODES, QUALIFIERS, SHAPES, Texture, shader, vector

import gpufs

pytestmark = pytest.mark.long

SEEDS = range(*map(int, os.environ.get("GPUFS_TEST_SEEDS", "0..2").split("..")))
each_seed = pytest.mark.parametrize("seed", SEEDS)
POINTS = 48
# Vulkan lets a driver be off by 1/16 of a texel and of a level. These are the 8 bits that real ones keep of a texel.
TEXEL_SLACK, LEVEL_SLACK = 1 / 128, 1 / 16
# A driver may approximate a gradient's length and its logarithm. On a cube it may leave out the turn of the face.
GRADIENT_SLACK, CUBE_GRADIENT_SLACK = 0.15, 1.0


@pytest.fixture(scope="module")
def devices(servers):
    if lavapipe := os.environ.get("GPUFS_TEST_LAVAPIPE"):
        servers.env["VK_DRIVER_FILES"] = lavapipe
    peer = gpufs.Device(connect=servers.serve("--device", "vulkan")[1])
    return {"cpu": gpufs.Device("cpu"), "check": gpufs.Device("check"), "vulkan": peer}


def generator(*keys):
    return np.random.default_rng(list(repr(keys).encode()))


@functools.lru_cache(1)
def spirv_of(source):
    with tempfile.NamedTemporaryFile() as module:
        command = [
            "glslangValidator",
            "--quiet",
            "--stdin",
            "-S",
            "comp",
            "--target-env",
            "vulkan1.2",
            "-o",
            module.name,
        ]
        subprocess.run(command, input=source, text=True, check=True)
        return module.read()


@functools.lru_cache(3)
def kernel_of(source, device):
    return gpufs.Kernel(spirv_of(source), device=device)


def run(device, source, points, dtype, **slots):
    results = np.zeros((len(points), source.count("r[i *"), 4), dtype)
    kernel_of(source, device)(points, results.reshape(-1, 4), invocations=len(points), **slots)
    return results


def random_sampler(rng, texture):
    filters = [f"{key}={rng.choice(['nearest', 'linear', 'linear'])}" for key in ("mag", "min", "mipmap")]
    words = [*filters, *(f"{axis}={rng.choice(MODES)}" for axis in "uvw"), f"border={rng.choice(BORDERS)}"]
    if rng.random() < 0.3:
        words += [f"lod-bias={rng.choice([-0.75, 0.5, 1.25])}", f"lod-min={rng.choice([0, 0.25])}", "lod-max=2.25"]
    return "nearest " + " ".join(words[3:] if texture.prefix else words)


def random_points(rng, texture):
    """Coordinates and a layer in `p`. In `q` a level, a gradient's length in level 0's width, and a depth."""
    points = np.zeros((POINTS, 2, 4), "f4")
    points[:, 0] = rng.uniform(-1, 1, (POINTS, 4)) if "Cube" in texture.shape else rng.uniform(-1.5, 2.5, (POINTS, 4))
    if "Cube" in texture.shape:
        points[:, 0] /= abs(points[:, 0, :3]).max(1, keepdims=True)
    if "Array" in texture.shape:
        points[:, 0, texture.axes + ("Cube" in texture.shape)] = rng.integers(-1, 5, POINTS) + rng.uniform(-0.4, 0.4)
    points[:, 1, 0] = rng.uniform(-1, texture.levels, POINTS)
    points[:, 1, 1] = 2 ** points[:, 1, 0] / texture.size[0]
    points[:, 1, 2] = rng.uniform(-0.1, 1.1, POINTS)
    return points


def nearby(points, texture, is_unnormalised):
    """Each point, and then as far from it as a driver may take it to be."""
    is_cube, moved = "Cube" in texture.shape, [points]
    sides = [1] * 3 if is_unnormalised else texture.extent(texture.levels - 1)
    steps = [2 * TEXEL_SLACK / sides[0]] * 3 if is_cube else [TEXEL_SLACK / side for side in sides[: texture.axes]]
    for *signs, level in itertools.product(*[(-1, 1)] * len(steps), np.linspace(-1, 1, 41 if is_cube else 9)):
        moved.append(points.copy())
        moved[-1][:, 0, : len(steps)] += np.multiply(signs, steps)
        moved[-1][:, 1, 0] += level * LEVEL_SLACK
        moved[-1][:, 1, 1] *= 2 ** (level * (CUBE_GRADIENT_SLACK if is_cube else GRADIENT_SLACK))
    return np.concatenate(moved)


def assert_samples_agree(devices, texture, declaration, uses, points, given, is_unnormalised=False):
    """The driver's result must lie among those that `cpu` gets nearby, and `check` must get just what `cpu` does."""
    source, case = shader(declaration, texture.prefix, "", uses), f"{texture}, {given.sampler}"
    around = run(devices["cpu"], source, nearby(points, texture, is_unnormalised), texture.dtype, t=given)
    around = around.reshape(-1, POINTS, len(uses), 4).astype("f8")
    checked = run(devices["check"], source, points, texture.dtype, t=given)
    np.testing.assert_allclose(checked, around[0], atol=1e-3 * (not texture.prefix), err_msg=case)
    theirs = run(devices["vulkan"], source, points, texture.dtype, t=given)
    # A driver may blend in fixed point, at about the format's own precision and never finer than 8 bits.
    slack = 0 if texture.prefix else 3 / 255
    is_wrong = ~((around.min(0) - slack <= theirs) & (theirs <= around.max(0) + slack))
    for point, use, _ in np.argwhere(is_wrong)[:1]:
        pytest.fail(
            f"{case}: {uses[use]} at {points[point].tolist()} is {around[0, point, use]}, and the driver's is "
            f"{theirs[point, use]}; wrong for each use: {is_wrong.any(2).sum(0)}"
        )


def coordinates(texture):
    count = texture.axes + ("Cube" in texture.shape) + ("Array" in texture.shape)
    return "p." + "xyzw"[:count]


def random_offset(rng, texture):
    return f"{vector('i', texture.axes)}({', '.join(map(str, rng.integers(-8, 8, texture.axes)))})"


@each_seed
@pytest.mark.parametrize("format", FORMATS)
def test_sampling(devices, format, seed):
    rng = generator("sampling", format, seed)
    shapes = [shape for shape in SHAPES if shape != "3D" or not format.startswith(("depth", "stencil"))]
    texture = Texture.random(
        rng, format, shapes[(seed + list(FORMATS).index(format)) % len(shapes)], rng.random() < 0.7
    )
    at, offset, count = coordinates(texture), random_offset(rng, texture), texture.axes + ("Cube" in texture.shape)
    gradient = f"{vector('', count)}(q.y{', 0' * (count - 1)})"
    uses = [f"textureLod(t, {at}, q.x)"]
    if "Cube" in texture.shape:
        # Along the face, whichever it is.
        along = "q.y * vec3(lessThan(abs(p.xyz), vec3(0.9))) * 1.7"
        uses.append(f"textureGrad(t, {at}, {along}, {along})")
    else:
        uses += [f"textureLodOffset(t, {at}, q.x, {offset})", f"textureGrad(t, {at}, {gradient}, {gradient} / 4)"]
    if texture.axes == 2:
        uses.append(f"textureGather(t, {at}, {rng.integers(4)})")
    if texture.shape in ("2D", "2DArray"):
        offsets = ", ".join(random_offset(rng, texture) for _ in range(4))
        uses += [f"textureGatherOffset(t, {at}, {offset})", f"textureGatherOffsets(t, {at}, ivec2[]({offsets}))"]
    if texture.shape in ("1D", "2D", "3D"):
        uses.append(f"textureProjLod(t, vec{count + 1}({at} * 4, 4), q.x)")
    declaration = f"layout(binding = 2) uniform {texture.prefix}sampler{texture.shape} t;"
    given = gpufs.Texture(texture.texels(rng), str(texture), random_sampler(rng, texture))
    assert_samples_agree(devices, texture, declaration, uses, random_points(rng, texture), given)


@each_seed
@pytest.mark.parametrize("comparison", COMPARISONS)
def test_depth_comparisons(devices, comparison, seed):
    rng = generator("depth", comparison, seed)
    shape = ["2D", "2DArray", "Cube", "CubeArray"][(seed + COMPARISONS.index(comparison)) % 4]
    texture = Texture.random(rng, rng.choice(["depth16unorm", "depth32float"]), shape, True)
    at = coordinates(texture)
    uses = {
        "2D": [f"textureLod(t, vec3({at}, q.z), q.x)", f"textureGatherOffset(t, {at}, q.z, ivec2(-3, 2))"],
        "2DArray": [f"textureGrad(t, vec4({at}, q.z), vec2(q.y, 0), vec2(0))"],
        "Cube": [f"textureGrad(t, vec4({at}, q.z), vec3(0), vec3(0))"],
    }.get(shape, [])
    uses.append(f"textureGather(t, {at}, q.z)")
    given = gpufs.Texture(texture.texels(rng), str(texture), f"{random_sampler(rng, texture)} compare={comparison}")
    declaration = f"layout(binding = 2) uniform sampler{shape}Shadow t;"
    assert_samples_agree(devices, texture, declaration, uses, random_points(rng, texture), given)


@each_seed
@pytest.mark.parametrize("filter", ["nearest", "linear"])
@pytest.mark.parametrize("mode", ["clamp-to-edge", "clamp-to-border"])
def test_unnormalised_coordinates(devices, mode, filter, seed):
    rng = generator("unnormalised", mode, filter, seed)
    texture = Texture.random(rng, rng.choice(["rgba8unorm", "rg16float", "r32float"]), rng.choice(["1D", "2D"]), False)
    points = random_points(rng, texture)
    points[:, 0, :3] *= texture.size
    given = gpufs.Texture(texture.texels(rng), str(texture), f"{filter} {mode} unnormalised")
    declaration, use = (
        f"layout(binding = 2) uniform sampler{texture.shape} t;",
        f"textureLod(t, {coordinates(texture)}, 0)",
    )
    assert_samples_agree(devices, texture, declaration, [use], points, given, is_unnormalised=True)


def every_texel(texture):
    """With its level in `q.x`."""
    places = [
        [[*at[::-1], 0, 0, 0][:4], [level, 0, 0, 0]]
        for level in range(texture.levels)
        for at in np.ndindex(*texture.extent(level)[::-1])
    ]
    return np.array(places, "i4")


def assert_alike(results, case, tolerance):
    for name in "check", "vulkan":
        np.testing.assert_allclose(results[name], results["cpu"], rtol=0, atol=tolerance, err_msg=f"{name}: {case}")


@each_seed
@pytest.mark.parametrize("format", FORMATS)
def test_fetches_and_sizes(devices, format, seed):
    rng = generator("fetch", format, seed)
    shapes = SHAPES[:4] + ["3D", "Buffer"] * (format in QUALIFIERS)
    shape = shapes[(seed + list(FORMATS).index(format)) % len(shapes)]
    texture = Texture.random(rng, format, shape, shape != "Buffer")
    level, count = ("" if shape == "Buffer" else ", q.x"), len(texture.extent())
    levels = "1" if shape == "Buffer" else "textureQueryLevels(t)"
    uses = [f"texelFetch(t, p.{'xyz'[:count]}{level})", f"textureSize(t{level}), {'0, ' * (3 - count)}{levels}"]
    source = shader(f"layout(binding = 2) uniform {texture.prefix}sampler{shape} t;", texture.prefix, "i", uses)
    given, points = gpufs.Texture(texture.texels(rng), str(texture)), every_texel(texture)
    results = {name: run(device, source, points, texture.dtype, t=given) for name, device in devices.items()}
    assert results["cpu"][0, 1].tolist() == [*texture.extent(), *[0] * (3 - count), texture.levels]
    # Vulkan's bound for sRGB is in the encoded value.
    assert_alike(results, texture, 0.005 if "srgb" in format else 0 if texture.prefix else 1e-6)


@each_seed
@pytest.mark.parametrize("format", [*QUALIFIERS, "bgra8unorm"])
def test_loads_and_stores(devices, format, seed):
    """One texture is copied to another, and floats are changed on the way, so that they round and clamp."""
    rng = generator("store", format, seed)
    texture = Texture.random(rng, format, [*SHAPES, "Buffer"][(3 * seed + list(FORMATS).index(format)) % 8], False)
    qualifier = f", {QUALIFIERS[format]}" if format in QUALIFIERS and (seed + list(FORMATS).index(format)) % 2 else ""
    kind, at = f"{texture.prefix}image{texture.shape}", "p." + "xyz"[: len(texture.extent())]
    declarations = f"""layout(binding = 2{qualifier}) readonly uniform {kind} t;
        layout(binding = 3{qualifier}) writeonly uniform {kind} u;
        {texture.prefix}vec4 copy(ivec4 p) {{
            imageStore(u, {at}, imageLoad(t, {at}){"" if texture.prefix else " * 1.37 - 0.21"});
            return imageLoad(t, {at});
        }}"""
    source, points, texels = (
        shader(declarations, texture.prefix, "i", ["copy(p)"]),
        every_texel(texture),
        texture.texels(rng),
    )

    def copied(device, texels):
        stored = bytearray(len(texels))
        slots = {"t": gpufs.Texture(texels, str(texture)), "u": gpufs.Texture(stored, str(texture))}
        return run(device, source, points, texture.dtype, **slots), bytes(stored)

    results = {name: copied(device, texels) for name, device in devices.items()}
    assert_alike({name: it[0] for name, it in results.items()}, texture, 0 if texture.prefix else 1e-6)
    # A store may round either way.
    steps = {"8unorm": 1 / 255, "8snorm": 1 / 127, "16unorm": 1 / 65535, "16snorm": 1 / 32767, "16float": 2**-10}
    steps |= {"32float": 1e-6, "10a2unorm": 1 / 1023, "11b10ufloat": 2**-4}
    stored = {name: copied(devices["cpu"], it[1])[0] for name, it in results.items()}
    assert_alike(stored, texture, 1.01 * steps.get(format.lstrip("rgba"), 0))
    assert not texture.prefix or results["cpu"][1] == texels


@pytest.mark.parametrize("shape", [*SHAPES, "Buffer"])
@pytest.mark.parametrize("format", ["r32uint", "r32sint"])
def test_atomics(devices, format, shape):
    rng = generator("atomics", format, shape)
    texture, operations = Texture.random(rng, format, shape, False), ["Add", "Min", "Max", "And", "Or", "Xor"]
    at, scalar = "p." + "xyz"[: len(texture.extent())], {"u": "uint", "i": "int"}[texture.prefix]
    names = [f"t{operation}" for operation in operations]
    kind = f"{QUALIFIERS[format]}) uniform {texture.prefix}image{shape}"
    declarations = "".join(f"layout(binding = {2 + index}, {kind} {name};" for index, name in enumerate(names))
    uses = [f"imageAtomic{operation}(t{operation}, {at}, {scalar}(q.y)) * 0" for operation in operations]
    points = rng.choice(every_texel(texture), 500)
    points[:, 1, 1] = rng.integers(-(2**31), 2**31, len(points))
    source, texels, results = shader(declarations, texture.prefix, "i", uses), texture.texels(rng), {}
    for name, device in devices.items():
        results[name] = [bytearray(texels) for _ in names]
        slots = {slot: gpufs.Texture(it, str(texture)) for slot, it in zip(names, results[name], strict=True)}
        run(device, source, points, texture.dtype, **slots)
    assert results["cpu"] == results["check"] == results["vulkan"] and results["cpu"][0] != texels
