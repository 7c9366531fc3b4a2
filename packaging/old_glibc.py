"""The oldest glibc that the packages run on, and compilers that link to it. Both are conda-forge's."""

import os
import shutil
import subprocess
from pathlib import Path

VERSION = "2.28"
CONDA_PLATFORMS = {"x86_64": "linux-64", "aarch64": "linux-aarch64"}
CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "gpufs-peers", f"glibc-{VERSION}")


def manylinux(machine: str) -> str:
    return f"manylinux_{VERSION.replace('.', '_')}_{machine}"


def compiler_variables(machine: str) -> dict[str, str]:
    """With these, cargo compiles C and links for that processor against the old glibc."""
    tools = conda_environment(f"gcc-{machine}", machine, [f"gcc_impl_{CONDA_PLATFORMS[machine]}=15"])
    # All that this file adds to gcc's own rules is an RPATH, by which every user's programs would search this folder.
    for specs in tools.glob("lib/gcc/*/*/specs"):
        specs.unlink()
    prefix, target = tools / f"bin/{machine}-conda-linux-gnu", f"{machine}_unknown_linux_gnu"
    return {
        f"CARGO_TARGET_{target.upper()}_LINKER": f"{prefix}-gcc",
        f"CC_{target}": f"{prefix}-gcc",
        f"AR_{target}": f"{prefix}-ar",
    }


def libraries(environment: Path, machine: str) -> Path:
    return environment / f"{machine}-conda-linux-gnu/sysroot/lib64"


def conda_environment(name: str, machine: str, packages: list[str]) -> Path:
    """These packages, and that processor's glibc. It is kept, and is made anew when the list changes."""
    packages = [f"sysroot_{CONDA_PLATFORMS[machine]}={VERSION}", *packages]
    folder = CACHE / name
    record = folder / "packages.txt"
    if not record.exists() or record.read_text().split() != packages:
        shutil.rmtree(folder, ignore_errors=True)
        command = ["micromamba", "create", "--yes", "--quiet", f"--prefix={folder}", "--override-channels"]
        env = os.environ | {"CONDA_OVERRIDE_GLIBC": VERSION}
        subprocess.run([*command, "--channel=conda-forge", *packages], env=env, check=True)
        record.write_text("\n".join(packages))
    return folder
