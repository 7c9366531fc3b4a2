#!/usr/bin/env python3
"""Installs gpufs in each way, by the very commands of docs/install.md, and runs the README's examples on each.

It works on a clone of HEAD, and changes nothing else: the Debian package goes into a mount namespace's own overlay.
Each of `pip` and `cargo` is a release build. Set CARGO_TARGET_DIR to let them share what they can.
"""

import argparse
import os
import re
import shlex
import subprocess
import sys
import tempfile
import venv
from pathlib import Path

from package import ROOT

# What the block of commands for each has in it.
WAYS = {"wheel": ".whl", "deb": ".deb", "pip": "git+file", "cargo": "cargo install"}
NAMESPACE = ["unshare", "--mount", *([] if os.geteuid() == 0 else ["--map-root-user"])]

HIDE_LLVM = r"""
for library in $(PATH=$PATH:/sbin ldconfig -p | sed -n '/libLLVM/s/.* => //p'); do
    mount --bind /dev/null "$library"
done
for folder in "$(rustc --print sysroot)" "${RUSTUP_HOME:-$HOME/.rustup}"; do
    [ ! -d "$folder" ] || mount -t tmpfs none "$folder"
done
"""
OVERLAY = """
mkdir "$WORK/layers"; mount -t tmpfs none "$WORK/layers"
for top in usr etc var; do
    mkdir "$WORK/layers/$top" "$WORK/layers/$top.work"
    mount -t overlay overlay -o "lowerdir=/$top,upperdir=$WORK/layers/$top,workdir=$WORK/layers/$top.work" "/$top"
done
sudo() { "$@" --yes --quiet --reinstall; }
PATH=/usr/bin:/usr/sbin
"""
# Only root can run dpkg.
UNPACK = """
sudo() { dpkg-deb --extract "$3" "$WORK/unpacked"; }
PATH=$WORK/unpacked/usr/bin:/usr/bin
"""
CHECK_DRIVER = "gpufs exec -- vulkaninfo --summary | grep 'driverInfo.*llvm'\n"
NO_DRIVER = "{ gpufs exec true 2>&1 || true; } | grep 'cargo build --release --workspace'\n"
CHECK_PYTHON = """
python example.py
python -c 'import gpufs; print(gpufs.Device("cpu").info("backend"))' | grep ^llvm
python -c 'import importlib.metadata as m; print(*m.entry_points(group="pytest11"))' | grep gpufs.pytest_plugin
PATH=/usr/bin bin/python -c 'import gpufs; print(gpufs.Device("cpu", connect=True).info("backend"))' | grep ^llvm
"""
CHECK_DEB = """
usr=$(dirname "$(command -v gpufs)")/..
export PKG_CONFIG_PATH=$usr/lib/pkgconfig LD_LIBRARY_PATH=$usr/lib
printf '#include <gpufs.h>\\nint main(void) { gpufs_device *d; return gpufs_device_open("cpu", &d); }' >open.c
cc open.c $(pkg-config --cflags --libs gpufs) -o open
./open
grep ExecStart=/usr/bin/gpufs "$usr/lib/systemd/system/gpufs.service"
grep '^naga ' "$usr/share/doc/gpufs/copyright"
source "$usr/share/bash-completion/completions/gpufs"
COMP_WORDS=(gpufs devi) COMP_CWORD=1; _gpufs gpufs devi gpufs; [ "${COMPREPLY[*]}" = devices ]
"""


def blocks(page: str, language: str) -> list[str]:
    return re.findall(rf"^```{language}\n(.*?)^```", (ROOT / page).read_text(), re.S | re.M)


def commands(word: str) -> str:
    return next(block for block in blocks("docs/install.md", "sh") if word in block)


def bash(script: str, folder: Path, env: dict[str, str], namespace: bool = False) -> None:
    subprocess.run([*NAMESPACE * namespace, "bash", "-eo", "pipefail", "-c", script], cwd=folder, env=env, check=True)


def try_way(way: str, checkout: Path, work: Path, env: dict[str, str]) -> None:
    work.mkdir()
    (work / "examples").symlink_to(ROOT / "examples")
    (work / "example.py").write_text(blocks("README.md", "python")[0])
    first_shader = re.findall(r"\brun examples/.*", (ROOT / "README.md").read_text())[0]
    env = env | {"WORK": str(work), "XDG_RUNTIME_DIR": str(work), "CARGO_INSTALL_ROOT": str(work)}
    env["PATH"] = f"{work}/bin:{env['PATH']}"
    script = ""
    if way in ("wheel", "pip"):
        venv.create(work, symlinks=True)
        script += f'pip() {{ {shlex.quote(sys.executable)} -m pip --python "$WORK/bin/python" "$@" --no-compile; }}\n'
    if way == "cargo":
        # cargo looks for no changes in what it got by git, and would take our crates from an older build.
        script += "cargo clean --release --workspace\n"
    if way == "deb":
        script += OVERLAY if os.geteuid() == 0 else UNPACK
    script += commands(WAYS[way]) + 'cd "$WORK"\n' + HIDE_LLVM * (way == "wheel")
    script += f"""
        [ "$(head -c 4 "$(command -v gpufs)")" = $'\\x7fELF' ]
        gpufs devices --device cpu | grep llvm
        gpufs {first_shader}
        ls *.png
    """
    script += commands("gpufs devices") + commands("gpufs completions")
    script += NO_DRIVER if way == "cargo" else CHECK_DRIVER
    script += {"wheel": CHECK_PYTHON, "pip": CHECK_PYTHON, "deb": CHECK_DEB, "cargo": ""}[way]
    bash(script, checkout, env, namespace=way == "wheel" or (way == "deb" and os.geteuid() == 0))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=WAYS, action="append", help="try this way; may be repeated")
    parser.add_argument("--debug", type=Path, metavar="DIR", help="rehearse with this build, and do not optimise")
    args = parser.parse_args()
    ways = args.only or list(WAYS)
    env = {name: value for name, value in os.environ.items() if not name.startswith(("GPUFS", "PYTHONPATH", "CONDA"))}
    env |= {"GPUFS_CACHE": "none", "PATH": f"{Path(sys.executable).parent}:{env['PATH']}"}
    with tempfile.TemporaryDirectory() as folder:
        checkout, packing = Path(folder, "checkout"), commands("package.py")
        if args.debug and {"wheel", "deb"} >= {*ways}:
            checkout.mkdir()
        else:
            subprocess.run(["git", "clone", "--quiet", ROOT, checkout], check=True)
        if args.debug:
            options = [ROOT / "packaging/package.py", "--built", args.debug.resolve(), "--out", "dist", "--trial"]
            packing = packing.replace("packaging/package.py", shlex.join(map(str, options)))
            # maturin builds for itself, and must not replace the files of a build that tests are using.
            env |= {"CARGO_PROFILE_RELEASE_OPT_LEVEL": "0", "CARGO_TARGET_DIR": str(args.debug.resolve() / "packages")}
        try:
            if {"wheel", "deb"} & {*ways}:
                bash(packing + "ls -l dist", checkout, env)
            for way in ways:
                try_way(way, checkout, Path(folder, way), env)
                print(f"== {way} works", flush=True)
        except subprocess.CalledProcessError as error:
            sys.exit(f"{parser.prog}: one of these commands failed:\n{error.cmd[-1]}")


if __name__ == "__main__":
    main()
