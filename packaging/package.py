#!/usr/bin/env python3
"""Builds the wheel and the Debian package, and prints their paths."""

import argparse
import json
import subprocess
import sys
from pathlib import Path

import debs
import wheels
from project import ROOT, Problem

KINDS = {"wheel": wheels.pack, "deb": debs.pack}


def build() -> Path:
    subprocess.run(["cargo", "build", "--locked", "--release", "--workspace"], cwd=ROOT, check=True)
    metadata = subprocess.check_output(["cargo", "metadata", "--no-deps", "--format-version", "1"], cwd=ROOT)
    return Path(json.loads(metadata)["target_directory"], "release")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=KINDS, help="make just this one")
    parser.add_argument("--built", type=Path, metavar="DIR", help="pack what `cargo build --workspace` left there")
    parser.add_argument("--out", type=Path, metavar="DIR", default=ROOT / "dist", help="[default: dist]")
    parser.add_argument("--no-compress", action="store_true", help="quicker, for a trial")
    args = parser.parse_args()
    try:
        built = args.built.resolve() if args.built else build()
        if missing := [name for name in ("gpufs", "libgpufs.so", "libgpufs_python.so") if not (built / name).exists()]:
            raise Problem(f"{built} has no {missing[0]}; run `cargo build --release --workspace` first")
        args.out.mkdir(parents=True, exist_ok=True)
        for kind in [args.only] if args.only else KINDS:
            print(KINDS[kind](built, args.out.resolve(), not args.no_compress), flush=True)
    except (Problem, OSError, subprocess.CalledProcessError) as error:
        sys.exit(f"{parser.prog}: {error}")


if __name__ == "__main__":
    main()
