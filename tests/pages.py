"""The manual's pages: their blocks of code, their links and their headings."""

import re
from collections import Counter
from dataclasses import dataclass
from pathlib import Path

from harness import ROOT

PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
FENCED = re.compile(
    r"^(?:<!-- needs (?P<needs>[^\n]+) -->\n)? *```(?P<language>[^\n]*)\n(?P<text>.*?)^ *```$", re.M | re.S
)


@dataclass(frozen=True)
class Block:
    line: int
    language: str
    text: str
    # What it takes that a test cannot have.
    needs: str | None

    @property
    def code(self):
        if self.language != "console":
            return self.text
        commands = "\n".join(re.findall(r"^\$ (.*)", self.text, re.M))
        return f"(\nset +e; trap - ERR\n{commands}\ntrue\n) 2>&1\n"

    @property
    def transcript(self):
        return re.sub(r"^\$ .*\n", "", self.text, flags=re.M)

    @property
    def promises(self):
        """A pattern for each line that a comment says is printed."""
        comment = r"print\(.*\)  # (.*)" if self.language == "python" else r" # (?:.*: )?prints (.*)"
        for said in re.findall(comment, self.text):
            exact = said.removesuffix(", or the like")
            yield re.escape(said) if exact == said else re.sub("0x[0-9a-f]+", "0x[0-9a-f]+", exact)


def blocks(page: Path) -> list[Block]:
    text = page.read_text()
    return [Block(text.count("\n", 0, it.start("text")), **it.groupdict()) for it in FENCED.finditer(text)]


def prose(page: Path) -> str:
    return FENCED.sub("", page.read_text())


def links(page: Path) -> list[str]:
    text = re.sub(r"`[^`\n]+`", "", prose(page))
    return re.findall(r'(?:\]\(|src=")([^)"]+)', text)


def anchors(page: Path) -> set[str]:
    """As GitHub makes them."""
    headings = re.findall(r"^#+ (.*)", prose(page), re.M)
    counts = Counter(re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings)
    return {f"{name}-{n}" if n else name for name, count in counts.items() for n in range(count)}
