"""The crates are as docs/architecture.md draws them."""

import functools
import json
import subprocess
from pathlib import Path

from harness import ROOT

# What each floor may import from, besides its own crates.
BELOW = {
    "gpufs": {"faces", "client"},
    "fuzz": {"faces", "client", "server", "devices", "compiler", "base"},
    "faces": {"client", "server", "devices", "compiler", "base"},
    "client": {"base"},
    "server": {"devices", "compiler", "base"},
    "devices": {"compiler", "base"},
    "compiler": {"base"},
    "base": set(),
}
# Imports that only a feature makes.
OPTIONAL = {("gpufs-library", "gpufs-server"), ("gpufs-python", "gpufs")}


def cargo(*arguments):
    return subprocess.run(
        ["cargo", *arguments, "--locked"], cwd=ROOT, check=True, capture_output=True, text=True
    ).stdout


@functools.cache
def crates():
    return {
        crate["name"]: crate for crate in json.loads(cargo("metadata", "--no-deps", "--format-version=1"))["packages"]
    }


def folder(name):
    parts = Path(crates()[name]["manifest_path"]).parent.relative_to(ROOT).parts
    return parts[1:] if parts[0] == "crates" else parts


def imports(name):
    return [other for other in crates()[name]["dependencies"] if other["name"] in crates() and other["kind"] is None]


def test_imports_point_down():
    for name in crates():
        floor = folder(name)[0]
        for other in imports(name):
            if (name, other["name"]) in OPTIONAL:
                assert other["optional"], name
            else:
                assert folder(other["name"])[0] in {floor, *BELOW[floor]}, (name, other["name"])


def test_no_face_knows_another():
    faces = [name for name in crates() if folder(name)[0] == "faces"]
    assert {other["name"] for name in faces for other in imports(name)} & {*faces} == {"gpufs-directgma"}


def test_the_page_draws_every_crate_on_its_floor():
    drawing = (ROOT / "docs/architecture.md").read_text().split("## Crates")[1].split("```")[1]
    drawn, floor = set(), None
    for line in filter(str.strip, drawing.splitlines()):
        floor = line[:10].strip().rstrip("/") or floor
        drawn |= {(floor, *name.split("/")) for name in line[10:30].split()} or {(floor,)}
    assert drawn == {folder(name) for name in crates()}


def test_the_library_alone_brings_no_server():
    tree = cargo("tree", "--package=gpufs", "--no-default-features", "--edges=normal", "--prefix=none")
    names = {line.split()[0] for line in tree.splitlines()}
    assert not names & {"ash", "fuser", "clap", "naga"}
    assert {name for name in names & crates().keys() if folder(name)[0] != "base"} == {"gpufs", "gpufs-library"}
