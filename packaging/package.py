#!/usr/bin/env python3
"""Builds the wheel, with maturin and auditwheel, and the Debian package, with cargo-deb."""

import argparse
import json
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

ROOT = Path(__file__).resolve().parent.parent
LLVM_LICENCES = ["Apache-2.0.txt", "LLVM-exception.txt", "NCSA.txt"]
LLVM_NOTICE = """\
gpufs/llvm/{} is the LLVM Project's, as the Rust project builds it, unchanged.
Its licence is Apache-2.0 WITH LLVM-exception, and NCSA for its older parts.
"""
COMPLETIONS = {
    "bash": "share/bash-completion/completions/gpufs",
    "zsh": "share/zsh/vendor-completions/_gpufs",
    "fish": "share/fish/vendor_completions.d/gpufs.fish",
}


def wheel(out: Path, trial: bool) -> None:
    """With the Rust toolchain's libLLVM, which unlike a system's needs little else."""
    import gpufs_backend
    import maturin

    sysroot = Path(subprocess.check_output(["rustc", "--print", "sysroot"], text=True).strip())
    llvm = max(sysroot.glob("lib/libLLVM*.so*"), key=lambda path: path.stat().st_size, default=None)
    licences = [sysroot / "share/doc/rust/licenses" / name for name in LLVM_LICENCES]
    if llvm is None or not all(path.exists() for path in licences):
        raise OSError(f"{sysroot} has no libLLVM with its licences; use a current toolchain from rustup")
    with tempfile.TemporaryDirectory() as folder:
        info = Path(folder, maturin.prepare_metadata_for_build_wheel(folder))
        put(info / "licenses/CRATES.txt", crate_notices())
        put(info / "licenses/LLVM.txt", LLVM_NOTICE.format(llvm.name).encode(), *map(Path.read_bytes, licences))
        settings = {"build-args": ["--compression-method=stored", f"--profile={'dev' if trial else 'release'}"]}
        name = gpufs_backend.build_wheel(folder, settings, str(info), {f"platlib/gpufs/llvm/{llvm.name}": llvm})
        # maturin would choose the manylinux tag by the module alone.
        run("auditwheel", "repair", "--wheel-dir", out, f"-z{0 if trial else 6}", Path(folder, name))


def deb(out: Path, built: Path | None, trial: bool) -> None:
    """crates/gpufs/Cargo.toml has its fields, and takes its files from `stage`."""
    if not built:
        run("cargo", "build", "--locked", "--release", "--workspace")
        built = Path(cargo_metadata()["target_directory"], "release")
    stage = Path("packaging/stage")
    shutil.rmtree(stage, ignore_errors=True)
    try:
        run("scripts/install.sh", stage / "usr", built)
        for shell, path in COMPLETIONS.items():
            put(stage / "usr" / path, subprocess.check_output([built / "gpufs", "completions", shell]))
        head = b"gpufs is under the MIT or the Apache-2.0 licence, as you choose. Those of the crates in it follow.\n"
        ours = (Path(name).read_bytes() for name in ("LICENSE-MIT", "LICENSE-APACHE"))
        put(stage / "copyright", head, *ours, crate_notices())
        options = ["--fast", "--compress-type=gz", "--compress-system"] * trial
        if email := os.environ.get("DEBEMAIL"):
            options.append(f"--maintainer={os.environ.get('DEBFULLNAME', 'The gpufs authors')} <{email}>")
        run("cargo-deb", "--package=gpufs", "--no-build", "--no-strip", f"--output={out}/", *options)
    finally:
        shutil.rmtree(stage, ignore_errors=True)


def crate_notices() -> bytes:
    """The licences of the crates that are linked in, each text once."""
    command = ["cargo", "tree", "--locked", "--workspace", "--edges=normal", "--prefix=none"]
    linked = {tuple(line.split()[:2]) for line in subprocess.check_output(command, text=True).splitlines()}
    holders: dict[bytes, list[str]] = {}
    for crate in cargo_metadata()["packages"]:
        if crate["source"] and (crate["name"], f"v{crate['version']}") in linked:
            files = sorted(path for path in Path(crate["manifest_path"]).parent.iterdir() if path.is_file())
            files = [path for path in files if path.name.upper().startswith(("LICEN", "COPYING", "NOTICE"))]
            for text in [*map(Path.read_bytes, files)] or [b"It comes with no licence file.\n"]:
                holders.setdefault(text, []).append(f"{crate['name']} {crate['version']} ({crate['license']})")
    return b"\n".join("\n".join(["=" * 80, *names, "\n"]).encode() + text for text, names in holders.items())


def cargo_metadata() -> Any:
    command = ["cargo", "metadata", "--locked", "--format-version=1", "--filter-platform=host-tuple"]
    return json.loads(subprocess.check_output(command))


def put(path: Path, *parts: bytes) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(b"\n".join(parts))
    path.chmod(0o644)


def run(*command: str | Path) -> None:
    subprocess.run(command, check=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=["wheel", "deb"], help="make just this one")
    parser.add_argument("--built", type=Path, metavar="DIR", help="make the Debian package of the build that is there")
    parser.add_argument("--out", type=Path, metavar="DIR", default=ROOT / "dist", help="[default: dist]")
    parser.add_argument("--trial", action="store_true", help="quicker: a debug build for the wheel, little compression")
    args = parser.parse_args()
    out, built = args.out.resolve(), args.built and args.built.resolve()
    os.chdir(ROOT)
    try:
        if args.only != "deb":
            wheel(out, args.trial)
        if args.only != "wheel":
            deb(out, built, args.trial)
    except (ImportError, OSError, subprocess.CalledProcessError) as error:
        sys.exit(f"{parser.prog}: {error} (docs/install.md says what the packages need)")


if __name__ == "__main__":
    main()
