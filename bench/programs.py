#!/usr/bin/env python3
"""Draws the table of real programs in docs/performance.md as a chart, on standard output."""

import argparse
import html
from pathlib import Path
from typing import NamedTuple

HEADER = "| program | gpufs | lavapipe | its own CPU path |"
SERIES = (("gpufs", "#2da44e"), ("lavapipe", "#8c959f"), ("the program's own CPU path", "#0969da"))
COLUMNS, COLUMN_WIDTH, BAR_WIDTH, BAR_PITCH, ROW_PITCH, TOP = 2, 350, 270, 13, 68, 58


class Program(NamedTuple):
    name: str
    times: list[str]


def programs(page: str) -> list[Program]:
    table = page[page.index(HEADER) :].partition("\n\n")[0].splitlines()[2:]
    rows = [[cell.strip() for cell in line.strip("|").split("|")] for line in table]
    return [Program(name, cells[: len(SERIES)]) for name, *cells in rows]


def bars(program: Program, left: int, top: int) -> list[str]:
    """Each program has a scale of its own."""
    parts = [f'<text x="{left}" y="{top + 10}" font-size="13">{html.escape(program.name)}</text>']
    longest = max(map(float, program.times))
    for index, (time, (_, colour)) in enumerate(zip(program.times, SERIES, strict=True)):
        y, length = top + 16 + BAR_PITCH * index, BAR_WIDTH * float(time) / longest
        parts += [
            f'<rect x="{left}" y="{y}" width="{length:.1f}" height="{BAR_PITCH - 2}" fill="{colour}"/>',
            f'<text x="{left + length + 5:.1f}" y="{y + 10}">{time}</text>',
        ]
    return parts


def chart(rows: list[Program]) -> str:
    height = TOP + ROW_PITCH * -(-len(rows) // COLUMNS)
    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{COLUMNS * COLUMN_WIDTH}" height="{height}" '
        'font-family="sans-serif" font-size="11" fill="#24292f">',
        '<rect width="100%" height="100%" fill="white"/>',
        '<text x="12" y="20" font-size="13" font-weight="bold">Milliseconds on two cores; shorter is better</text>',
    ]
    for index, (label, colour) in enumerate(SERIES):
        parts += [
            f'<rect x="{12 + 90 * index}" y="31" width="11" height="11" fill="{colour}"/>',
            f'<text x="{28 + 90 * index}" y="41">{html.escape(label)}</text>',
        ]
    for index, program in enumerate(rows):
        parts += bars(program, 12 + COLUMN_WIDTH * (index % COLUMNS), TOP + ROW_PITCH * (index // COLUMNS))
    return "\n".join([*parts, "</svg>"])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("page", type=Path)
    print(chart(programs(parser.parse_args().page.read_text())))


if __name__ == "__main__":
    main()
