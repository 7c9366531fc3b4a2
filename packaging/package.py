#!/usr/bin/env python3
"""Makes every file of a release: a wheel and a Debian package for each processor."""

import argparse
import importlib
import json
import os
import platform
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

import old_glibc
from contents import ROOT, python_package

HOST = platform.machine()
# x86-64 builds for Arm too, but Arm only for itself.
MACHINES = list(dict.fromkeys([HOST, "aarch64"]))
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


def build(machine: str) -> Path:
    """One release build serves both packages."""
    variables = [f"{name}={value}" for name, value in old_glibc.compiler_variables(machine).items()]
    # The module is for every CPython from 3.11, whichever one is installed here.
    command = ["env", *variables, "PYO3_NO_PYTHON=1", "cargo", "build", "--locked", "--release", "--workspace"]
    cross = ["scripts/arm_tools.sh"] * (machine != HOST)
    run(*cross, *command, "--exclude=gpufs-fuzz", f"--target={target(machine)}")
    return Path(cargo_metadata(machine)["target_directory"], target(machine), "release")


def wheel(built: Path, machine: str, toolchain: Path | None, out: Path, portable: bool, trial: bool) -> None:
    """With a Rust toolchain's libLLVM, which unlike a system's needs little else."""
    import gpufs_backend

    files, licences = {}, {"CRATES.txt": crate_notices(machine)}
    if toolchain:
        llvm, licences["LLVM.txt"] = llvm_with_notice(toolchain)
        files[f"gpufs/llvm/{llvm.name}"] = llvm
    with tempfile.TemporaryDirectory() as folder:
        packed = gpufs_backend.pack(built, Path(folder), machine, files, licences)
        # It tags the wheel for the oldest system that everything in it runs on. Its --plat knows only this processor.
        run("auditwheel", "repair", "--wheel-dir", Path(folder, "tagged"), f"-z{0 if trial else 6}", packed)
        (tagged,) = Path(folder, "tagged").iterdir()
        if portable and old_glibc.manylinux(machine) not in tagged.name:
            raise OSError(f"{tagged.name} is not for glibc {old_glibc.VERSION}")
        out.mkdir(parents=True, exist_ok=True)
        shutil.move(tagged, out / tagged.name)


def deb(built: Path, machine: str, out: Path, portable: bool, trial: bool) -> None:
    """crates/gpufs/Cargo.toml has its fields, and takes its files from `stage`."""
    stage = Path("packaging/stage")
    shutil.rmtree(stage, ignore_errors=True)
    try:
        run("scripts/install.sh", stage / "usr", built)
        for place, file in python_package(built).items():
            mode = "755" if os.access(file, os.X_OK) and file.suffix != ".so" else "644"
            run("install", "-D", f"--mode={mode}", file, stage / "usr/lib/python3/dist-packages" / place)
        emulator = ["scripts/arm_tools.sh", "qemu-aarch64"] * (machine != HOST)
        for shell, path in COMPLETIONS.items():
            put(stage / "usr" / path, subprocess.check_output([*emulator, built / "gpufs", "completions", shell]))
        head = b"gpufs is under the MIT or the Apache-2.0 licence, as you choose. Those of the crates in it follow.\n"
        ours = (Path(name).read_bytes() for name in ("LICENSE-MIT", "LICENSE-APACHE"))
        put(stage / "copyright", head, *ours, crate_notices(machine))
        options = ["--fast", "--compress-type=gz", "--compress-system"] * trial
        options += [f"--target={target(machine)}"] * (machine != HOST) + ["--variant=portable"] * portable
        if email := os.environ.get("DEBEMAIL"):
            options.append(f"--maintainer={os.environ.get('DEBFULLNAME', 'The gpufs authors')} <{email}>")
        run("cargo-deb", "--package=gpufs", "--no-build", "--no-strip", f"--output={out}/", *options)
    finally:
        shutil.rmtree(stage, ignore_errors=True)


def llvm_with_notice(toolchain: Path) -> tuple[Path, bytes]:
    llvm = max(toolchain.glob("lib/libLLVM*.so*"), key=lambda path: path.stat().st_size, default=None)
    licences = [toolchain / "share/doc/rust/licenses" / name for name in LLVM_LICENCES]
    if llvm is None or not all(path.exists() for path in licences):
        raise OSError(f"{toolchain} has no libLLVM with its licences; use a current toolchain from rustup")
    return llvm, b"\n".join([LLVM_NOTICE.format(llvm.name).encode(), *map(Path.read_bytes, licences)])


def crate_notices(machine: str) -> bytes:
    """The licences of the crates that are linked in, each text once."""
    command = ["cargo", "tree", "--locked", "--workspace", "--edges=normal", "--prefix=none"]
    tree = subprocess.check_output([*command, f"--target={target(machine)}"], text=True)
    linked = {tuple(line.split()[:2]) for line in tree.splitlines()}
    holders: dict[bytes, list[str]] = {}
    for crate in cargo_metadata(machine)["packages"]:
        if crate["source"] and (crate["name"], f"v{crate['version']}") in linked:
            files = sorted(path for path in Path(crate["manifest_path"]).parent.iterdir() if path.is_file())
            files = [path for path in files if path.name.upper().startswith(("LICEN", "COPYING", "NOTICE"))]
            for text in [*map(Path.read_bytes, files)] or [b"It comes with no licence file.\n"]:
                holders.setdefault(text, []).append(f"{crate['name']} {crate['version']} ({crate['license']})")
    return b"\n".join("\n".join(["=" * 80, *names, "\n"]).encode() + text for text, names in holders.items())


def cargo_metadata(machine: str) -> Any:
    command = ["cargo", "metadata", "--locked", "--format-version=1", f"--filter-platform={target(machine)}"]
    return json.loads(subprocess.check_output(command))


def target(machine: str) -> str:
    return f"{machine}-unknown-linux-gnu"


def put(path: Path, *parts: bytes) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(b"\n".join(parts))
    path.chmod(0o644)


def run(*command: str | Path) -> None:
    subprocess.run(command, check=True)


def make(args: argparse.Namespace) -> None:
    machines = [args.machine] if args.machine else [HOST] if args.built else MACHINES
    toolchains = {"aarch64": args.arm_toolchain}
    toolchains[HOST] = Path(subprocess.check_output(["rustc", "--print", "sysroot"], text=True).strip())
    # Builds are long, so what would fail after one is found first.
    tools = {"wheel": ["maturin", "auditwheel", "patchelf"], "deb": ["cargo-deb", "dpkg-shlibdeps"]}
    kinds = [args.only] if args.only else list(tools)
    needed = [tool for kind in kinds for tool in tools[kind]] + ["micromamba"] * (not args.built)
    if missing := [tool for tool in needed if not shutil.which(tool)]:
        raise OSError(f"these are not installed: {', '.join(missing)}")
    for name in ["gpufs", "libgpufs_python.so", "libgpufs_vulkan.so"] if args.built else []:
        if not (args.built / name).is_file():
            raise OSError(f"{args.built} has no {name}: run `cargo build --release --workspace` first")
    if "wheel" in kinds:
        importlib.import_module("gpufs_backend")
        for toolchain in filter(None, map(toolchains.get, machines)):
            llvm_with_notice(toolchain)
    for machine in machines:
        built = args.built or build(machine)
        if "wheel" in kinds:
            wheel(built, machine, toolchains[machine], args.out, portable=not args.built, trial=args.trial)
        if "deb" in kinds:
            deb(built, machine, args.out, portable=not args.built, trial=args.trial)
    if "wheel" in kinds and not all(map(toolchains.get, machines)):
        print("The Arm wheel has no libLLVM, and will use the system's: --arm-toolchain gives it one.", file=sys.stderr)


def main() -> None:
    def path(text: str) -> Path:
        return Path(text).resolve()

    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=["wheel", "deb"], help="make just this kind of package")
    parser.add_argument("--machine", choices=MACHINES, help="make just this processor's packages")
    parser.add_argument("--arm-toolchain", type=path, metavar="DIR", help="Rust for Arm, whose libLLVM that wheel gets")
    parser.add_argument("--built", type=path, metavar="DIR", help="pack the build that is there, whatever its glibc")
    parser.add_argument("--out", type=path, metavar="DIR", default=ROOT / "dist", help="[default: dist]")
    parser.add_argument("--trial", action="store_true", help="quicker, with little compression")
    args = parser.parse_args()
    os.chdir(ROOT)
    try:
        make(args)
    except (ImportError, OSError, subprocess.CalledProcessError) as error:
        sys.exit(f"{parser.prog}: {error} (docs/install.md says what the packages need)")


if __name__ == "__main__":
    main()
