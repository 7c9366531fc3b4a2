"""A root with Python, a shell and Vulkan's loader, but with no LLVM, no Rust, no Vulkan driver and no network."""

import platform
import subprocess
from pathlib import Path

import old_glibc

PYTHON = "3.11"
PACKAGES = [f"python={PYTHON}", "pip", "bash", "coreutils", "grep", "libvulkan-loader", "bubblewrap"]
GLIBC = ["ld-linux-*", *(f"lib{name}.so.[0-9]" for name in ["c", "dl", "m", "pthread", "rt", "util"])]
# What manylinux promises of every system and NumPy or libLLVM uses, and Vulkan's loader.
LIBRARIES = ["libgcc_s.so.1", "libstdc++.so.6", "libz.so.1", "libvulkan.so.1"]


def tools() -> Path:
    return old_glibc.conda_environment("root", platform.machine(), PACKAGES)


def old_libraries() -> Path:
    return old_glibc.libraries(tools(), platform.machine())


def own_libraries() -> Path:
    """Where this machine's glibc is."""
    return Path(subprocess.check_output(["cc", "-print-file-name=libc.so.6"], text=True).strip()).resolve().parent


def command(glibc: Path, writable: Path, readable: Path) -> list[str]:
    """Runs the command that follows it, with the glibc that is in that folder. It sees the other two folders too."""
    folder = tools()
    words: list[str | Path] = [folder / "bin/bwrap", "--unshare-net", "--unshare-pid", "--die-with-parent"]
    words += ["--proc", "/proc", "--dev", "/dev", "--tmpfs", "/tmp", "--ro-bind", "/sys", "/sys"]
    words += ["--ro-bind", folder, folder, "--ro-bind", readable, readable, "--bind", writable, writable]
    files = [file for pattern in GLIBC for file in glibc.glob(pattern)] + [folder / "lib" / name for name in LIBRARIES]
    for file in files:
        words += ["--ro-bind", file, f"/usr/lib/{file.name}"]
    for link in "/lib", "/lib64", "/usr/lib64":
        words += ["--symlink", "/usr/lib", link]
    words += ["--symlink", folder / "bin", "/usr/bin", "--symlink", "/usr/bin/bash", "/bin/sh"]
    return [*map(str, words)]
