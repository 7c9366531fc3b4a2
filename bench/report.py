#!/usr/bin/env python3
"""Turns run.py's JSON, at scale 1, into a Markdown table with this machine's floors, and into a chart."""

import argparse
import html
import json
import subprocess
import tempfile
from pathlib import Path
from typing import Any, NamedTuple

import more
import numpy as np
import suite


class Work(NamedTuple):
    """The arithmetic of a kernel's source: a fused multiply and add is one operation, and `exp` or `log` is twelve."""

    in_lanes: float
    one_by_one: float = 0


WORK = {
    "saxpy": Work(16e6),
    "mandelbrot": Work(7 * 53e6),
    "nbody": Work(13 * 6144**2),
    "matmul": Work(512**3),
    "reduce": Work(2**22),
    "scan": Work(8 * 2**21),
    "histogram": Work(0, 2**23),
    "blur": Work(25 * 2 * 1920 * 1080),
    "blackscholes": Work(90 * 8e6),
    "sha256": Work(1700 * 2**17),
    "spmv": Work(0, 12.8e6),
    "uyvy_to_rgba": Work(45 * 4 * 960 * 1080),
    "transpose": Work(0),
    "life": Work(12 * 2000**2),
    "softmax": Work(28 * 4096 * 1000),
    "matvec": Work(4096 * 2048),
    "matvec_q4": Work(5 * 4096**2),
    "bitonic": Work(36 * 2**19),
    "kmeans": Work(19 * 64 * 2**18),
}


def machine() -> list[float]:
    with tempfile.TemporaryDirectory() as folder:
        program, source = Path(folder, "machine"), Path(__file__).with_name("machine.c")
        subprocess.run(["cc", "-O2", "-march=native", "-fopenmp", "-o", program, source], check=True)
        return [float(word) for word in subprocess.check_output([program]).split()]


def table(kernels: dict[str, Any]) -> None:
    lanes, operations, bandwidth = machine()
    print(f"{lanes:.0f} lanes, {operations / 1e9:.1f} G vector operations a second, {bandwidth / 1e9:.1f} GB/s\n")
    builders = {build.__name__: build for build in suite.KERNELS + more.KERNELS}
    labels = list(next(iter(kernels.values()))["devices"])
    print("| kernel | floor | set by |", *(f"{label} |" for label in labels), "ratio |")
    print("|---" * (len(labels) + 4) + "|")
    for name, row in kernels.items():
        case = builders[name](np.random.default_rng(1), 1)
        moved = sum(map(len, case.inputs)) + case.copies * sum(array.nbytes for array in case.expected)
        steps = WORK[name].in_lanes / lanes + WORK[name].one_by_one
        floor, cause = max((moved / bandwidth, "memory"), (steps / operations, "arithmetic"))
        times = (f"{result['ms']:.1f} |" for result in row["devices"].values())
        print(f"| `{name}` | {1e3 * floor:.1f} | {cause} |", *times, f"{row['ratio']:.1f} |")


def chart(kernels: dict[str, Any]) -> str:
    """A bar for each kernel: how many times as fast as its fastest peer."""
    left, width, pitch, top = 110, 440, 22, 36
    rows = sorted(kernels.items(), key=lambda item: -item[1]["ratio"])
    unit, bottom = width / rows[0][1]["ratio"], top + pitch * len(rows)
    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" width="700" height="{bottom + 24}" font-family="sans-serif" '
        'font-size="13" fill="#24292f">',
        '<rect width="100%" height="100%" fill="white"/>',
        f'<text x="{left}" y="20" font-weight="bold">gpufs\'s speed, as a multiple of the fastest peer\'s</text>',
    ]
    for i, (name, row) in enumerate(rows):
        peer = min(list(row["devices"])[1:], key=lambda label: row["devices"][label]["ms"])
        y, length = top + pitch * i, unit * row["ratio"]
        label = f"{row['ratio']:.1f} &#215; {html.escape(peer)}"
        parts += [
            f'<text x="{left - 8}" y="{y + 13}" text-anchor="end">{html.escape(name)}</text>',
            f'<rect x="{left}" y="{y}" width="{length:.1f}" height="17" fill="#2da44e"/>',
            f'<text x="{left + max(length, unit) + 6:.1f}" y="{y + 13}">{label}</text>',
        ]
    parts += [
        f'<path d="M{left + unit:.1f} {top - 4}V{bottom}" stroke="#24292f" stroke-dasharray="3"/>',
        f'<text x="{left + unit:.1f}" y="{bottom + 14}" text-anchor="middle">1</text>',
    ]
    return "\n".join([*parts, "</svg>\n"])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("results", type=Path, nargs="+", metavar="JSON")
    parser.add_argument("--chart", type=Path, metavar="SVG")
    options = parser.parse_args()
    kernels = {name: row for path in options.results for name, row in json.loads(path.read_text())["kernels"].items()}
    if unknown := [name for name, row in kernels.items() if name not in WORK or row["ratio"] is None]:
        parser.error(f"no floor or no ratio for {', '.join(unknown)}")
    table(kernels)
    if options.chart:
        options.chart.write_text(chart(kernels))


if __name__ == "__main__":
    main()
