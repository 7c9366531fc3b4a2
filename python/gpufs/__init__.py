"""Compute shaders on NumPy arrays: on a GPU, or compiled for the CPU.

    scale = gpufs.Kernel("scale.wgsl")
    scale(values, gain=2.5)

The manual is docs/python.md.
"""

from . import _fork, _native
from ._buffer import Buffer, array, window, zeros
from ._device import Device, use
from ._errors import ArgumentError, Error, FindingError, GoneError, ShaderError, TimedOutError
from ._kernel import Kernel
from ._marker import Marker
from ._queue import Queue
from ._storage import Address
from ._texture import Texture

__version__ = _native.VERSION
_fork.register()

__all__ = [
    "Address",
    "ArgumentError",
    "Buffer",
    "Device",
    "Error",
    "FindingError",
    "GoneError",
    "Kernel",
    "Marker",
    "Queue",
    "ShaderError",
    "Texture",
    "TimedOutError",
    "array",
    "use",
    "window",
    "zeros",
]

# Tracebacks and pickles should have the names that will last.
for _name in __all__:
    globals()[_name].__module__ = __name__
