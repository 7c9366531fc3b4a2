#!/usr/bin/env python3
"""Generates the roff pages in man/ from the Markdown beside them. With --check, only says whether they are current.

A source starts with `# name(N)`. A line `<!-- include PATH -->` brings in another page, whose title becomes a section.
"""

import re
import sys
from collections.abc import Iterator
from functools import cache
from pathlib import Path

MAN = Path(__file__).resolve().parent.parent / "man"
# A page needs a date, and the day of generation would make every page look stale the next day.
DATE = "2026-12-25"
ESCAPES = str.maketrans({"\\": r"\e", "-": r"\-", "'": r"\(aq", "`": r"\(ga", '"': r"\(dq", "^": r"\(ha", "~": r"\(ti"})
SPAN = re.compile(r"`([^`]+)`|\*\*(.+?)\*\*|(?<![\w*])\*(\w[^*]*)\*|\[([^\]]+)\]\([^)]+\)|\b([\w-]+)\(([1-8])\)")
ITEM = re.compile(r"(-|\d+\.) ")
INCLUDE = re.compile(r"<!-- include (\S+) -->")


def escape(text: str) -> str:
    return "".join(c if c.isascii() else rf"\[u{ord(c):04X}]" for c in text.translate(ESCAPES))


@cache
def pages_by_included_file() -> dict[str, str]:
    sources = ((source.stem.rsplit(".", 1), INCLUDE.findall(source.read_text())) for source in MAN.glob("*.md"))
    return {Path(path).name: f"{name}({section})" for (name, section), paths in sources for path in paths}


def inline(text: str) -> str:
    result, end = "", 0
    for span in SPAN.finditer(text):
        code, strong, emphasis, link, page, section = span.groups()
        result += escape(text[end : span.start()])
        end = span.end()
        if link:
            result += inline(pages_by_included_file().get(link, link))
        elif emphasis:
            result += rf"\fI{escape(emphasis)}\fR"
        else:
            result += rf"\fB{escape(code or strong or page)}\fR" + (f"({section})" if section else "")
    return result + escape(text[end:])


def literal(line: str) -> str:
    """Keeps a line from being read as a request."""
    return rf"\&{line}" if line.startswith(".") else line


def filled(text: str) -> Iterator[str]:
    line = ""
    for word in inline(text).split():
        if line and len(line) + len(word) > 76:
            yield literal(line)
            line = ""
        line = f"{line} {word}".lstrip()
    if line:
        yield literal(line)


def table(lines: list[str]) -> Iterator[str]:
    """A terminal is too narrow for these tables, so each row becomes a tagged paragraph."""
    heads, _, *rows = (
        [cell.strip().replace(r"\|", "|") for cell in re.split(r"(?<!\\)\|", row)[1:-1]] for row in lines
    )
    for tag, *cells in rows:
        yield from [".TP 7", literal(inline(f"{heads[0]} {tag}" if tag.isdigit() else tag)) or r"\&"]
        parts = [(head, cell) for head, cell in zip(heads[1:], cells, strict=True) if cell]
        for index, (head, cell) in enumerate(parts):
            yield from [".br"] * (index > 0)
            yield from filled(f"{head}: {cell}" if head and len(heads) > 2 else cell)


def items(lines: list[str]) -> Iterator[str]:
    for item in re.split(r"\n(?=\S)", "\n".join(lines)):
        mark, text = item.split(" ", 1)
        yield r".IP \(bu 2" if mark == "-" else f".IP {mark} 3"
        yield from filled(text)


def blocks(path: Path) -> Iterator[list[str]]:
    """Runs of lines between blank ones. A fenced block is one, whatever it holds."""
    for block in re.finditer(
        r"^```.*?^```$|(?:^[^\n]+\n?)+?(?=^$|^```|\Z)", path.read_text(), re.MULTILINE | re.DOTALL
    ):
        yield block[0].rstrip("\n").split("\n")


def body(path: Path, section_level: int) -> Iterator[str]:
    """Headings of `section_level` become sections, and deeper ones subsections."""
    after_heading = False
    for lines in blocks(path):
        first, paragraph = lines[0], [] if after_heading else [".PP"]
        after_heading = first.startswith("#")
        if after_heading:
            marks, title = first.split(" ", 1)
            title = title.replace("`", "")
            if len(marks) >= section_level:
                yield f".SH {escape(title.upper())}" if len(marks) == section_level else f".SS {escape(title)}"
        elif included := INCLUDE.fullmatch(first):
            yield from body(path.parent / included[1], 1)
        elif first.startswith("<!--"):
            after_heading = not paragraph
        elif first.startswith("```"):
            yield from [*paragraph, ".EX", *(literal(escape(line.expandtabs())) for line in lines[1:-1]), ".EE"]
        elif first.startswith("|"):
            yield from table(lines)
        elif ITEM.match(first):
            yield from items(lines)
        else:
            yield from [*paragraph, *filled(" ".join(lines))]


def page(source: Path) -> str:
    name, section = source.stem.rsplit(".", 1)
    head = [rf".\" Generated from {source.name} by scripts/man.py.", f".TH {name.upper()} {section} {DATE} gpufs"]
    return "\n".join([*head, *body(source, 2), ""])


def main() -> int:
    if sys.argv[1:] not in ([], ["--check"]):
        print(__doc__, file=sys.stderr)
        return 2
    pages = {source.with_suffix(""): page(source) for source in sorted(MAN.glob("*.[1-8].md"))}
    stale = [path for path, text in pages.items() if not path.exists() or path.read_text() != text]
    for path in stale:
        if sys.argv[1:]:
            print(f"man/{path.name} is out of date: run scripts/man.py", file=sys.stderr)
        else:
            path.write_text(pages[path])
    return int(bool(stale and sys.argv[1:]))


if __name__ == "__main__":
    sys.exit(main())
