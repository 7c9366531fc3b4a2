"""What a suite hands to run.py.

A suite is a Python file with a list KERNELS of builders. A builder takes a seeded generator and the scale
and returns a Case; its name picks kernels/NAME.comp and kernels/NAME.cl beside the suite file.
Inputs, then outputs, are bindings 0, 1, ... of set 0; in OpenCL they are the first arguments and the push
constants follow. Compile time is taken on one workgroup with zeroed push constants and zeroed 64 KiB
buffers, so a kernel must stay in bounds on those.
"""

import struct
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from devices import Job
from numpy.typing import NDArray

Array = NDArray[Any]
Rng = np.random.Generator


@dataclass
class Case:
    inputs: list[bytes]
    expected: list[Array]  # one per output, in the output's element type
    groups: tuple[int, int, int]
    push: tuple[int | float, ...] = ()  # 32 bits each
    copies: int = 1  # each output holds its expected array this many times
    tolerance: float = 0.0  # absolute
    outliers: float = 0.0  # share of elements that may miss the tolerance, where rounding steers branches
    accumulates: bool = False  # outputs are zeroed before every dispatch

    @property
    def outputs(self) -> dict[int, Array]:
        return dict(enumerate(self.expected, len(self.inputs)))

    def job(self, spirv: bytes) -> Job:
        """Outputs start as all ones (NaN as floats), so that an element never written shows."""
        fill = b"\0" if self.accumulates else b"\xff"
        buffers = self.inputs + [fill * (array.nbytes * self.copies) for array in self.expected]
        push = b"".join(struct.pack("<f" if isinstance(value, float) else "<I", value) for value in self.push)
        return Job(spirv, buffers, self.groups, push=push)

    def check(self, read: Callable[[int], bytes]) -> None:
        """Raises ValueError unless every output matches."""
        for slot, array in self.outputs.items():
            want = array.ravel()
            for got in np.frombuffer(read(slot), want.dtype).reshape(self.copies, want.size):
                wrong = np.flatnonzero(~(np.maximum(got, want) - np.minimum(got, want) <= self.tolerance))
                if wrong.size > self.outliers * want.size:
                    raise ValueError(
                        f"wrong result in binding {slot}: {wrong.size} of {want.size} elements, "
                        f"first [{wrong[0]}] = {got[wrong[0]]}, expected {want[wrong[0]]}"
                    )


Builder = Callable[[Rng, int], Case]


def floats(rng: Rng, low: float, high: float, *shape: int) -> Array:
    return rng.random(shape, np.float32) * (high - low) + low


def repeat(times: int, *arrays: Array) -> list[bytes]:
    return [array.tobytes() * times for array in arrays]


def cover(items: int, group_size: int) -> int:
    """The number of workgroups that covers `items`."""
    return -(-items // group_size)
