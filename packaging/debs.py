"""Writes the Debian package."""

import gzip
import hashlib
import os
import subprocess
import tempfile
from pathlib import Path

import elf
from project import ROOT, Problem, crate_notices, version

# 17 comes last, as it does when the compiler looks for one.
LLVM_VERSIONS = [22, 21, 20, 19, 18, 16, 15, 17]
PACKAGES = {"libc": "libc6", "libm": "libc6", "libdl": "libc6", "libgcc_s": "libgcc-s1"}
COMPLETIONS = {
    "bash": "share/bash-completion/completions/gpufs",
    "zsh": "share/zsh/vendor-completions/_gpufs",
    "fish": "share/fish/vendor_completions.d/gpufs.fish",
}
CONTROL = """\
Package: gpufs
Version: {version}
Architecture: {architecture}
Maintainer: {maintainer}
Installed-Size: {kibibytes}
Depends: {depends}
Recommends: fuse3, glslang-tools, libvulkan1
Suggests: mesa-vulkan-drivers
Section: devel
Priority: optional
Description: GPU as a file tree
 Runs compute shaders on a GPU through Vulkan, or compiles them for the CPU.
 It has the gpufs command, its server, and the C library with its headers.
"""


def pack(built: Path, out: Path, compress: bool) -> Path:
    architecture = subprocess.check_output(["dpkg", "--print-architecture"], text=True).strip()
    deb = out / f"gpufs_{version()}_{architecture}.deb"
    with tempfile.TemporaryDirectory() as folder:
        root = Path(folder)
        _install(built, root / "usr")
        files = sorted(path for path in root.rglob("*") if path.is_file())
        control = CONTROL.format(
            version=version(),
            architecture=architecture,
            maintainer=_maintainer(),
            kibibytes=sum(-(-path.stat().st_size // 1024) for path in files),
            depends=_depends([root / "usr/bin/gpufs", *root.glob("usr/lib/*.so")]),
        )
        sums = (f"{hashlib.md5(path.read_bytes()).hexdigest()}  {path.relative_to(root)}\n" for path in files)
        _put(root / "DEBIAN/md5sums", "".join(sums).encode())
        _put(root / "DEBIAN/control", control.encode())
        _put(root / "DEBIAN/triggers", b"activate-noawait ldconfig\n")
        for path in [root, *root.rglob("*")]:
            path.chmod(0o755 if path.is_dir() or path.parent.name == "bin" else 0o644)
        method = "-Zxz" if compress else "-Znone"
        subprocess.run(["dpkg-deb", "--root-owner-group", method, "--build", root, deb], check=True, stdout=2)
    return deb


def _install(built: Path, prefix: Path) -> None:
    subprocess.run([ROOT / "scripts/install.sh", prefix, built], check=True)
    for page in list(prefix.glob("share/man/*/*")):
        _put(page.with_name(f"{page.name}.gz"), gzip.compress(page.read_bytes(), mtime=0))
        page.unlink()
    for shell, path in COMPLETIONS.items():
        _put(prefix / path, subprocess.check_output([built / "gpufs", "completions", shell]))
    _put(prefix / "lib/systemd/system/gpufs.service", (ROOT / "packaging/gpufs.service").read_bytes())
    licences = [(ROOT / name).read_bytes() for name in ("LICENSE-MIT", "LICENSE-APACHE")]
    head = b"gpufs is under the MIT or the Apache-2.0 licence, as you choose. Those of the crates in it follow.\n"
    _put(prefix / "share/doc/gpufs/copyright", b"\n".join([head, *licences, crate_notices()]))


def _put(path: Path, data: bytes) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(data)


def _depends(binaries: list[Path]) -> str:
    libraries = {name for binary in binaries for name in elf.needed(binary) if not name.startswith("ld-linux")}
    if unknown := sorted(name for name in libraries if name.split(".so")[0] not in PACKAGES):
        raise Problem(f"name the package of {', '.join(unknown)} in {__file__}")
    others = sorted({PACKAGES[name.split(".so")[0]] for name in libraries} - {"libc6"})
    llvm = " | ".join(
        f"libllvm{major}{suffix}" for major in LLVM_VERSIONS for suffix in ["", "t64"][: 1 + (major < 18)]
    )
    return ", ".join(["libc6 (>= {}.{})".format(*elf.glibc_version(binaries)), *others, llvm])


def _maintainer() -> str:
    name = os.environ.get("DEBFULLNAME", "The gpufs authors")
    return f"{name} <{os.environ['DEBEMAIL']}>" if "DEBEMAIL" in os.environ else name
