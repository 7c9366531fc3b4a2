"""Writes wheels."""

import base64
import csv
import hashlib
import io
import platform
import subprocess
import sys
import tempfile
import zipfile
from pathlib import Path

import elf
from project import ROOT, Problem, crate_notices

# What a manylinux wheel may count on, of all that we and a libLLVM might link to.
SYSTEM_LIBRARIES = {"libc", "libdl", "libgcc_s", "libm", "libpthread", "librt", "libutil", "libz"}
LLVM_LICENCES = ["Apache-2.0.txt", "LLVM-exception.txt", "NCSA.txt"]

# By name in the wheel: the contents, and whether it is a program.
Files = dict[str, tuple[bytes, bool]]


def add_command(wheel: Path, command: Path) -> None:
    with zipfile.ZipFile(wheel) as old:
        entries = [entry for entry in old.infolist() if not entry.is_dir()]
        files = {entry.filename: (old.read(entry), bool(entry.external_attr >> 16 & 0o100)) for entry in entries}
    _write(wheel, files | _command(files, command), compress=True)


def pack(built: Path, out: Path, compress: bool) -> Path:
    """From what cargo left in `built`, with the Rust toolchain's libLLVM, which unlike a system's needs little else."""
    sysroot = Path(subprocess.check_output(["rustc", "--print", "sysroot"], cwd=ROOT, text=True).strip())
    llvm = max(sysroot.glob("lib/libLLVM*.so*"), key=lambda path: path.stat().st_size, default=None)
    licences = [sysroot / "share/doc/rust/licenses" / name for name in LLVM_LICENCES]
    if llvm is None or not all(path.exists() for path in licences):
        raise Problem(f"{sysroot} has no libLLVM with its licences; use a current toolchain from rustup")
    module, command = built / "libgpufs_python.so", built / "gpufs"
    tag = f"cp311-abi3-{_platform([module, command, llvm])}"

    files = _metadata()
    info = _dist_info(files)
    header = f"Wheel-Version: 1.0\nGenerator: gpufs\nRoot-Is-Purelib: false\nTag: {tag}\n"
    files[f"{info}/WHEEL"] = header.encode(), False
    files[f"{info}/licenses/CRATES.txt"] = crate_notices(), False
    files[f"{info}/licenses/LLVM.txt"] = _llvm_notice(llvm, licences), False
    for path in sorted((ROOT / "python/gpufs").iterdir()):
        if path.is_file() and path.suffix != ".so":
            files[f"gpufs/{path.name}"] = path.read_bytes(), path.name == "gpufs"
    files["gpufs/_native.abi3.so"] = module.read_bytes(), True
    files[f"gpufs/llvm/{llvm.name}"] = llvm.read_bytes(), True
    wheel = out / f"{info.removesuffix('.dist-info')}-{tag}.whl"
    _write(wheel, files | _command(files, command), compress)
    return wheel


def _platform(binaries: list[Path]) -> str:
    for binary in binaries:
        extra = [name for name in elf.needed(binary) if name.split(".so")[0] not in SYSTEM_LIBRARIES]
        if extra := [name for name in extra if not name.startswith("ld-linux")]:
            raise Problem(f"{binary} needs {', '.join(extra)}, which a wheel cannot count on")
    major, minor = elf.glibc_version(binaries)
    return f"manylinux_{major}_{minor}_{platform.machine()}"


def _metadata() -> Files:
    with tempfile.TemporaryDirectory() as folder:
        command = ["-m", "maturin", "pep517", "write-dist-info", "--metadata-directory", folder, "-i", sys.executable]
        done = subprocess.run([sys.executable, *command], cwd=ROOT, capture_output=True, text=True, check=False)
        if done.returncode:
            raise Problem(f"maturin, which `pip install maturin` gives, failed:\n{done.stderr}")
        paths = sorted(path for path in Path(folder).rglob("*") if path.is_file())
        return {str(path.relative_to(folder)): (path.read_bytes(), False) for path in paths}


def _llvm_notice(llvm: Path, licences: list[Path]) -> bytes:
    notice = (
        f"gpufs/llvm/{llvm.name} is the LLVM Project's, as the Rust project builds it, unchanged.\n"
        "Its licence is Apache-2.0 WITH LLVM-exception, and NCSA for its older parts.\n"
    )
    return b"\n\n".join([notice.encode(), *(path.read_bytes() for path in licences)])


def _dist_info(files: Files) -> str:
    return next(folder for name in files if (folder := name.split("/")[0]).endswith(".dist-info"))


def _command(files: Files, command: Path) -> Files:
    return {f"{_dist_info(files).removesuffix('.dist-info')}.data/scripts/gpufs": (command.read_bytes(), True)}


def _write(wheel: Path, files: Files, compress: bool) -> None:
    info, record = _dist_info(files), io.StringIO()
    files = {name: files[name] for name in sorted(files, key=lambda name: name.startswith(info))}
    files.pop(f"{info}/RECORD", None)
    rows = csv.writer(record, lineterminator="\n")
    for name, (data, _) in files.items():
        digest = base64.urlsafe_b64encode(hashlib.sha256(data).digest()).rstrip(b"=").decode()
        rows.writerow([name, f"sha256={digest}", len(data)])
    rows.writerow([f"{info}/RECORD", "", ""])
    files[f"{info}/RECORD"] = record.getvalue().encode(), False
    partial = wheel.with_suffix(".partial")
    with zipfile.ZipFile(partial, "w") as archive:
        for name, (data, is_program) in files.items():
            entry = zipfile.ZipInfo(name)
            entry.external_attr = (0o100755 if is_program else 0o100644) << 16
            archive.writestr(entry, data, zipfile.ZIP_DEFLATED if compress else zipfile.ZIP_STORED)
    partial.replace(wheel)
