"""What every package says about the project."""

import json
import subprocess
import tomllib
from functools import cache
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent


class Problem(Exception):
    """Something for the user to mend."""


def version() -> str:
    return str(tomllib.loads((ROOT / "Cargo.toml").read_text())["workspace"]["package"]["version"])


@cache
def crate_notices() -> bytes:
    """The licences of the crates that are linked in, each text once."""
    command = ["cargo", "metadata", "--locked", "--format-version", "1", "--filter-platform", "host-tuple"]
    metadata = json.loads(subprocess.check_output(command, cwd=ROOT))
    uses = {node["id"]: node["deps"] for node in metadata["resolve"]["nodes"]}
    linked, pending = set(), list(metadata["workspace_members"])
    while pending:
        if (crate := pending.pop()) not in linked:
            linked.add(crate)
            pending += [use["pkg"] for use in uses[crate] if any(kind["kind"] is None for kind in use["dep_kinds"])]
    holders: dict[bytes, list[str]] = {}
    for crate in metadata["packages"]:
        if crate["id"] in linked and crate["source"]:
            files = sorted(Path(crate["manifest_path"]).parent.iterdir())
            texts = [path.read_bytes() for path in files if path.is_file() and _is_licence(path.name)]
            for text in texts or [b"It comes with no licence file.\n"]:
                holders.setdefault(text, []).append(f"{crate['name']} {crate['version']} ({crate['license']})")
    return b"\n".join("\n".join(["=" * 80, *names, "\n"]).encode() + text for text, names in holders.items())


def _is_licence(name: str) -> bool:
    return name.upper().startswith(("LICENSE", "LICENCE", "COPYING", "NOTICE"))
