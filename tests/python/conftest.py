"""Makes `import gpufs` find the sources and the build's module, in this process and in those that it starts."""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest
from harness import ROOT, Gpufs


def lay_out_package() -> Path:
    if given := os.environ.get("GPUFS_BIN"):
        built = Path(given).resolve().parent
    else:
        subprocess.run(["cargo", "build", "--quiet", "--workspace"], cwd=ROOT, check=True)
        built = ROOT / os.environ.get("CARGO_TARGET_DIR", "target") / "debug"
    package = built / "python/gpufs"
    package.mkdir(parents=True, exist_ok=True)
    links = {path.name: path for path in (ROOT / "python/gpufs").iterdir() if path.is_file()}
    for name, target in (links | {"_native.abi3.so": built / "libgpufs_python.so"}).items():
        if (package / name).resolve() != target.resolve():
            # Other processes of the test run may be doing the same.
            (link := package.parent / f"link{os.getpid()}").symlink_to(target)
            link.replace(package / name)
    return package.parent


sys.path.insert(0, str(lay_out_package()))
os.environ["PYTHONPATH"] = os.pathsep.join([sys.path[0], str(Path(__file__).parent)])
os.environ.pop("GPUFS", None)


@pytest.fixture(scope="module")
def servers(binary):
    """The command, with a default socket of its own."""
    with tempfile.TemporaryDirectory(prefix="gpufs-test-") as folder:
        instance = Gpufs(binary, Path(folder).resolve())
        yield instance
        instance.close()


@pytest.fixture(scope="module", params=["cpu", "vulkan", "tcp"])
def device(request, servers):
    """In this process, and then across a network, where nothing is mapped."""
    import gpufs

    if request.param != "tcp":
        return gpufs.Device(request.param)
    return gpufs.Device(connect=servers.serve("--listen", "127.0.0.1:0", "--no-auth", "--device", "cpu")[1])
