"""The crates are as docs/architecture.md draws them."""

import tomllib

from harness import ROOT


def test_imports_point_down_and_one_crate_is_published():
    drawing = (ROOT / "docs/architecture.md").read_text().split("```")[1]
    rows = {name: row for row, line in enumerate(drawing.splitlines()) for name in line[:33].split()}
    crates = {path.parent.name: tomllib.loads(path.read_text()) for path in ROOT.glob("crates/*/Cargo.toml")}
    assert crates.keys() == rows.keys()
    for name, crate in crates.items():
        ours = [key.removeprefix("gpufs-") for key in crate.get("dependencies", {}) if key.startswith("gpufs")]
        assert [other for other in ours if rows[other] <= rows[name]] == [], name
    assert [name for name, crate in crates.items() if crate["package"].get("publish", True)] == ["gpufs"]
