"""Random textures in every format, and shaders that use them in every way."""

from dataclasses import dataclass

import numpy as np

ARRAYS = {
    f"{channels}{bits}{kind}": (f"{letter}{bits // 8}", len(channels))
    for channels in ("r", "rg", "rgba")
    for bits in (8, 16, 32)
    for kind, letter in {"unorm": "u", "snorm": "i", "uint": "u", "sint": "i", "float": "f"}.items()
    if (bits, kind) not in [(8, "float"), (32, "unorm"), (32, "snorm")]
}
# Each format's bytes, as a dtype and a count.
FORMATS = ARRAYS | {
    **dict.fromkeys(["rgba8unorm-srgb", "bgra8unorm", "bgra8unorm-srgb"], ("u1", 4)),
    **dict.fromkeys(["rgb10a2unorm", "rgb10a2uint", "rg11b10ufloat", "rgb9e5ufloat", "depth24unorm"], ("u4", 1)),
    **dict.fromkeys(["argb4unorm", "b5g6r5unorm", "bgr5a1unorm", "depth16unorm"], ("u2", 1)),
    "depth32float": ("f4", 1),
    "stencil8": ("u1", 1),
}
# What GLSL calls those that a storage image can declare.
SUFFIXES = {"unorm": "", "snorm": "_snorm", "uint": "ui", "sint": "i", "float": "f"}
QUALIFIERS = {name: name.rstrip("unormsitfla") + SUFFIXES[name.lstrip("rgba0123456789")] for name in ARRAYS}
QUALIFIERS |= {"rgb10a2unorm": "rgb10_a2", "rgb10a2uint": "rgb10_a2ui", "rg11b10ufloat": "r11f_g11f_b10f"}
SHAPES = ["1D", "1DArray", "2D", "2DArray", "3D", "Cube", "CubeArray"]
MODES = ["repeat", "mirror-repeat", "clamp-to-edge", "clamp-to-border", "mirror-clamp-to-edge"]
BORDERS = ["transparent-black", "opaque-black", "opaque-white"]
COMPARISONS = ["never", "less", "equal", "less-equal", "greater", "not-equal", "greater-equal", "always"]


@dataclass
class Texture:
    format: str
    shape: str
    size: list
    layers: int
    levels: int

    @classmethod
    def random(cls, rng, format, shape, has_levels):
        axes = {"1": 1, "3": 3}.get(shape[0], 1 if shape == "Buffer" else 2)
        size = [int(rng.choice([1, 2, 3, 4, 5, 7, 8, 13, 16, 37])) for _ in range(axes)] + [1] * (3 - axes)
        layers = int(rng.integers(1, 4)) if "Array" in shape else 1
        if "Cube" in shape:
            size[1], layers = size[0], 6 * layers
        return cls(format, shape, size, layers, int(rng.integers(max(size).bit_length())) + 1 if has_levels else 1)

    def __str__(self):
        return "{} {} {} {} layers {} levels {}".format(self.format, *self.size, self.layers, self.levels)

    @property
    def prefix(self):
        """Of GLSL's types."""
        return "u" if self.format.endswith(("uint", "stencil8")) else "i" if self.format.endswith("sint") else ""

    @property
    def dtype(self):
        return {"": "f4", "u": "u4", "i": "i4"}[self.prefix]

    @property
    def axes(self):
        return {"1": 1, "B": 1, "3": 3}.get(self.shape[0], 2)

    def extent(self, level=0):
        """As a fetch's coordinates count."""
        sides = [max(side >> level, 1) for side in self.size[: self.axes]]
        return sides + [self.layers] * ("Array" in self.shape or "Cube" in self.shape)

    def texels(self, rng):
        """Floats are between -1 and 1, or 0 and 1, as the normalised formats are."""
        dtype, channels = FORMATS[self.format]
        count = channels * sum(int(np.prod(self.extent(level))) for level in range(self.levels))
        if dtype[0] == "f":
            return rng.uniform(0 if "depth" in self.format else -1, 1, count).astype(dtype).tobytes()
        numbers = np.frombuffer(rng.bytes(count * int(dtype[1])), dtype)
        # These clear the top bit of each exponent. The second also keeps it from being tiny.
        if self.format == "rg11b10ufloat":
            numbers = numbers & 0x7FDFFBFF
        elif self.format == "rgb9e5ufloat":
            numbers = numbers & 0x7FFFFFFF | 0x60000000
        elif self.format == "depth24unorm":
            numbers = numbers & 0xFFFFFF
        return numbers.tobytes()


def vector(prefix, count):
    return f"{prefix}vec{count}" if count > 1 else {"": "float", "i": "int"}[prefix]


def shader(declarations, prefix, point, results):
    """Each invocation takes its `p` and `q`, and gives one vector for each of `results`."""
    stores = "".join(f"r[i * {len(results)} + {index}] = {prefix}vec4({it});\n" for index, it in enumerate(results))
    return f"""#version 450
        #extension GL_EXT_shader_image_load_formatted : require
        layout(local_size_x = 32) in;
        layout(binding = 0) readonly buffer Points {{ {point}vec4 points[][2]; }};
        layout(binding = 1) buffer Results {{ {prefix}vec4 r[]; }};
        {declarations}
        void main() {{
            uint i = gl_GlobalInvocationID.x;
            if (i >= points.length()) return;
            {point}vec4 p = points[i][0], q = points[i][1];
            {stores}
        }}"""
