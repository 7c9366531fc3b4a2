"""What an image slot takes beside a plain array: a Texture, or one of Pillow's images."""

import sys
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

# Pillow's modes of 16 bits, with their dtypes.
_WIDE_MODES = {"I;16": "<u2", "I;16L": "<u2", "I;16B": ">u2", "I;16N": "=u2"}


@dataclass(frozen=True)
class Texture:
    """An array or a Pillow image, with what its shape and its dtype do not say.

    `format` is a format's name, which a size, levels and a part may follow: "rgba8unorm-srgb levels all". `sampler` is
    for a slot that is an image and a sampler in one, as GLSL's `sampler2D` is: "nearest repeat".
    """

    data: Any
    format: str | None = None
    sampler: str | None = None


def is_picture(value: Any) -> bool:
    pillow = sys.modules.get("PIL.Image")
    return pillow is not None and isinstance(value, pillow.Image)


def pixels_of(picture: Any, channels: int | None) -> NDArray[Any]:
    """A copy, with as many channels as the shader declares. Grey is in red, green and blue alike."""
    if picture.mode in ("I", "F"):
        return np.array(picture)
    if picture.mode in _WIDE_MODES:
        numbers = np.array(picture).astype(np.uint16)
        return numbers if channels == 1 else np.dstack([numbers] * 3)
    return np.array(picture.convert({1: "L", 2: "LA"}.get(channels or 4, "RGBA")))


def paste(pixels: NDArray[Any], picture: Any) -> None:
    """The other way."""
    if picture.mode in _WIDE_MODES:
        grey = np.rint(pixels @ [0.299, 0.587, 0.114]) if pixels.ndim == 3 else pixels
        numbers = grey.astype(_WIDE_MODES[picture.mode]).tobytes()
        picture.paste(sys.modules["PIL.Image"].frombytes(picture.mode, picture.size, numbers))
    else:
        picture.paste(sys.modules["PIL.Image"].fromarray(pixels))
