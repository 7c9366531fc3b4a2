"""What both the wheel and the Debian package hold."""

from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent


def python_package(built: Path) -> dict[str, Path]:
    """Its files, by their places in site-packages."""
    sources = ROOT / "python"
    # Importing and `pip install --editable` leave these among the sources.
    files = (path for path in sorted(sources.rglob("*")) if path.is_file() and path.suffix not in (".pyc", ".so"))
    module = {"gpufs/_native.abi3.so": built / "libgpufs_python.so"}
    return {str(path.relative_to(sources)): path for path in files} | module
