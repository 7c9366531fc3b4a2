#!/usr/bin/env python3
"""Installs gpufs in each way, by the very commands of docs/install.md, and runs the README's examples on each.

It works on a clone of HEAD, and changes nothing else: the wheel goes into a bare root, and the Debian package into a
mount namespace's own overlay. The packages, `pip` and `cargo` are a release build each. Set CARGO_TARGET_DIR to let
them share what they can.
"""

import argparse
import os
import platform
import re
import shlex
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import bare_root
import old_glibc
from contents import ROOT

# What the block of commands for each has in it.
WAYS = {"wheel": ".whl", "deb": ".deb", "pip": "git+file", "cargo": "cargo install"}
# What the README's examples import.
IMPORTED = ["numpy", "wgpu"]

# The pip of the Python that made the environment serves it, which is quicker than a copy of its own.
VENV = """
"$BASE_PYTHON" -m venv --without-pip "$WORK"
pip() { "$BASE_PYTHON" -m pip --python "$WORK/bin/python" "$@"; }
"""
INSTALL_IMPORTED = f"pip install --quiet --no-compile {shlex.join(IMPORTED)}\n"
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
export PATH=$WORK/unpacked/usr/bin:/usr/bin PYTHONPATH=$WORK/unpacked/usr/lib/python3/dist-packages
"""

CHECK_COMMAND = r"""
[ "$(head -c 4 "$(command -v gpufs)")" = $'\x7fELF' ]
gpufs devices --device cpu | grep llvm
"""
NO_DRIVER = "{ gpufs exec true 2>&1 || true; } | grep 'cargo build --release --workspace'\n"
CHECK_PYTHON = """
python -c 'import gpufs; print(gpufs.Device("cpu").info("backend"))' | grep ^llvm
python=$(command -v python)
PATH=/usr/bin "$python" -c 'import gpufs; print(gpufs.Device("cpu", connect=True).info("backend"))' | grep ^llvm
"""
CHECK_PLUGIN = """
python -c 'import importlib.metadata as m; print(*m.entry_points(group="pytest11"))' | grep gpufs.pytest_plugin
"""
# The compiler was the wheel's own, since the root has no other.
CHECK_ROOT = """
[ -z "$(command -v cargo rustc cc)" ]
rm -r lib/python*/site-packages/gpufs/llvm
gpufs devices 2>&1 | grep 'missing: libLLVM'
"""
CHECK_OLD_GLIBC = f"""
python -c 'import os; print(os.confstr("CS_GNU_LIBC_VERSION"))' | grep -x 'glibc {old_glibc.VERSION}'
"""
CHECK_DEB = """
usr=$(dirname "$(command -v gpufs)")/..
export PKG_CONFIG_PATH=$usr/lib/pkgconfig LD_LIBRARY_PATH=$usr/lib
printf '#include <gpufs.h>\\nint main(void) { gpufs_device *d; return gpufs_device_open("cpu", &d); }' >open.c
cc open.c $(pkg-config --cflags --libs gpufs) -o open
./open
gpufs directgma -- cc examples/directgma/opencl.c -o opencl -lOpenCL
gpufs directgma -- python -c 'import ctypes; ctypes.CDLL("libatiadlxx.so").ADL_Main_Control_Create'
OCL_ICD_VENDORS=pocl.icd POCL_CACHE_DIR=$WORK/pocl gpufs directgma -- sh -c './opencl sink | ./opencl source' 2>&1 |
    grep 'frames arrived intact'
grep ExecStart=/usr/bin/gpufs "$usr/lib/systemd/system/gpufs.service"
grep '^naga ' "$usr/share/doc/gpufs/copyright"
source "$usr/share/bash-completion/completions/gpufs"
COMP_WORDS=(gpufs devi) COMP_CWORD=1; _gpufs gpufs devi gpufs; [ "${COMPREPLY[*]}" = devices ]
"""
# Python takes any folder that is left for a package.
CHECK_REMOVAL = """
sudo apt remove gpufs
[ ! -e /usr/lib/python3/dist-packages/gpufs ]
"""


def block(page: str, words: str, language: str = "sh") -> str:
    blocks: list[str] = re.findall(rf"^```{language}\n(.*?)^```", (ROOT / page).read_text(), re.S | re.M)
    return next(block for block in blocks if words in block)


def commands(words: str) -> str:
    return block("docs/install.md", words)


def example(code: str, promise: str = r" # prints (.*)", wrapper: str = "{{\n{}}}") -> str:
    """Commands that run it, and fail unless it prints each line that its comments promise."""
    checks = [f"grep -xF {shlex.quote(line)} printed\n" for line in re.findall(promise, code)]
    if not checks:
        raise ValueError(f"this example does not say what it prints:\n{code}")
    return f"{wrapper.format(code)} >printed\n{''.join(checks)}"


def script(way: str, old: bool) -> str:
    """It starts in the checkout, and leaves that when it has installed gpufs."""
    is_root = os.geteuid() == 0
    before = {"cargo": "", "deb": OVERLAY if is_root else UNPACK}.get(way, VENV + INSTALL_IMPORTED)
    if way == "cargo":
        # cargo looks for no changes in what it got by git, and would take our crates from an older build.
        before += "cargo clean --release --workspace\n"
    timer = f"TIMEFORMAT='-- {way}: installed in %1R s, with %1U s of user and %1S s of system time'\n"
    text = f'{before}{timer}time {{\n{commands(WAYS[way])}}}\ncd "$WORK"\n'
    text += CHECK_COMMAND + commands("gpufs devices") + commands("gpufs completions")
    text += example(block("README.md", "gpufs run"))
    if way == "cargo":
        return text + NO_DRIVER
    if way == "deb":
        text += commands("system-site-packages") + INSTALL_IMPORTED
    text += example(block("README.md", "gpufs exec"))
    text += example(
        block("README.md", "gpufs.Kernel", "python"), r"print\(.*\)  # (.*)", "{{ python <<'END'\n{}END\n}}"
    )
    checks = {
        "wheel": CHECK_PLUGIN + CHECK_OLD_GLIBC * old + CHECK_ROOT,
        "pip": CHECK_PLUGIN,
        "deb": CHECK_DEB + CHECK_REMOVAL * is_root,
    }
    return text + CHECK_PYTHON + checks[way]


def try_way(way: str, checkout: Path, work: Path, env: dict[str, str], old: bool) -> None:
    """`old` says that the packages were built for the old glibc."""
    shutil.copytree(ROOT / "examples", work / "examples")
    env = env | {"BASE_PYTHON": sys.executable, "CARGO_INSTALL_ROOT": str(work)}
    prefix = ["unshare", "--mount"] * (way == "deb" and os.geteuid() == 0)
    if way == "wheel":
        download(work / "wheels", env)
        prefix = bare_root.command(bare_root.old_libraries() if old else bare_root.own_libraries(), work, checkout)
        env = {"PATH": "/usr/bin", "HOME": str(work), "BASE_PYTHON": "/usr/bin/python3", "PIP_NO_INDEX": "1"}
        env |= {"PIP_FIND_LINKS": str(work / "wheels"), "PIP_ROOT_USER_ACTION": "ignore"}
    # `gpufs exec` and `gpufs directgma` leave files in TMPDIR.
    env |= dict.fromkeys(["WORK", "TMPDIR", "XDG_RUNTIME_DIR"], str(work)) | {"PATH": f"{work}/bin:{env['PATH']}"}
    bash(script(way, old), checkout, env, prefix)


def download(folder: Path, env: dict[str, str]) -> None:
    """What the examples need in the bare root, which has no network."""
    machine = platform.machine()
    options = [f"--platform={tag}" for tag in (old_glibc.manylinux(machine), f"manylinux2014_{machine}")]
    options += [f"--python-version={bare_root.PYTHON}", "--only-binary=:all:", f"--dest={folder}"]
    subprocess.run([sys.executable, "-m", "pip", "download", "--quiet", *options, *IMPORTED], env=env, check=True)


def bash(text: str, folder: Path, env: dict[str, str], prefix: list[str]) -> None:
    trap = """trap 'echo "failed: $BASH_COMMAND" >&2' ERR\n"""
    subprocess.run([*prefix, "bash", "-eo", "pipefail", "-c", trap + text], cwd=folder, env=env, check=True)


def pack(checkout: Path, ways: list[str], built: Path | None, env: dict[str, str]) -> None:
    words = ["packaging/package.py", f"--machine={platform.machine()}"]
    if built:
        words = [str(ROOT / "packaging/package.py"), f"--built={built}", "--out=dist", "--trial"]
    kinds = {"wheel", "deb"} & {*ways}
    words += [f"--only={kind}" for kind in kinds if len(kinds) == 1]
    if kinds:
        bash(
            commands("package.py").replace("packaging/package.py", shlex.join(words)) + "ls -l dist", checkout, env, []
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=WAYS, action="append", help="try this way; may be repeated")
    source = parser.add_mutually_exclusive_group()
    source.add_argument("--dist", type=Path, metavar="DIR", help="try the release files that are there")
    source.add_argument("--built", type=Path, metavar="DIR", help="the packages and pip take this build, and make none")
    args = parser.parse_args()
    ways, built = args.only or list(WAYS), args.built and args.built.resolve()
    env = {name: value for name, value in os.environ.items() if not name.startswith(("GPUFS", "PYTHONPATH", "CONDA"))}
    env |= {"GPUFS_CACHE": "none", "PATH": f"{Path(sys.executable).parent}:{env['PATH']}"}
    with tempfile.TemporaryDirectory() as folder:
        checkout = Path(folder, "checkout")
        # The versions that the tests use. It is a URL because pip would split a path at its spaces.
        env["PIP_CONSTRAINT"] = (ROOT / "tests/requirements.txt").as_uri()
        if built:
            env["GPUFS_BUILT"] = str(built)
        try:
            subprocess.run(["git", "clone", "--quiet", ROOT, checkout], check=True)
            if args.dist:
                shutil.copytree(args.dist, checkout / "dist")
            else:
                pack(checkout, ways, built, env)
            for way in ways:
                try_way(way, checkout, Path(folder, way), env, old=not built)
                print(f"== {way} works", flush=True)
        except subprocess.CalledProcessError as error:
            sys.exit(f"{parser.prog}: {error.cmd[0]} ended with status {error.returncode}")
        except OSError as error:
            sys.exit(f"{parser.prog}: {error}")


if __name__ == "__main__":
    main()
