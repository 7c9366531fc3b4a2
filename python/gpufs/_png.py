"""An array as a PNG file, for a notebook to show. It needs no Pillow."""

import struct
import zlib
from typing import Any

import numpy as np

# PNG's colour types, by the number of channels.
_COLOUR_TYPES = {1: 0, 3: 2, 4: 6}


def png_of(array: Any) -> bytes | None:
    """None unless it is a picture: grey, RGB or RGBA in uint8, or RGB or RGBA in floats from 0 to 1."""
    if len(array.shape) not in (2, 3) or 0 in array.shape:
        return None
    height, width, channels = (*array.shape, 1)[:3]
    is_float = array.dtype.kind == "f" and channels > 1
    if channels not in _COLOUR_TYPES or not (is_float or array.dtype == np.uint8):
        return None
    pixels = np.asarray(array).reshape(height, -1)
    # Each row starts with its filter, which is none.
    rows = np.zeros((height, 1 + width * channels), np.uint8)
    rows[:, 1:] = np.rint(255 * np.nan_to_num(pixels).clip(0, 1)) if is_float else pixels
    header = struct.pack(">2I5B", width, height, 8, _COLOUR_TYPES[channels], 0, 0, 0)
    chunks = [b"IHDR" + header, b"IDAT" + zlib.compress(rows.tobytes()), b"IEND"]
    framed = (struct.pack(">I", len(chunk) - 4) + chunk + struct.pack(">I", zlib.crc32(chunk)) for chunk in chunks)
    return b"\x89PNG\r\n\x1a\n" + b"".join(framed)
