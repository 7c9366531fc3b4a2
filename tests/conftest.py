import os
import subprocess
import tempfile
from pathlib import Path

import driver_cases
import pytest
from harness import PATIENCE, ROOT, Gpufs, compile_glsl
from installation import Installation, run

LEFT_OUT = pytest.StashKey[int]()


@pytest.hookimpl(wrapper=True)
def pytest_collection_modifyitems(config, items):
    def count():
        return sum(item.get_closest_marker("long") is not None for item in items)

    before = count()
    yield
    # pytest-xdist's workers collect the tests, and do not pass on what they deselect.
    getattr(config, "workeroutput", {})["long"] = before - count()


@pytest.hookimpl(optionalhook=True)
def pytest_testnodedown(node):
    node.config.stash[LEFT_OUT] = getattr(node, "workeroutput", {}).get("long", 0)


def pytest_terminal_summary(terminalreporter, config):
    if count := config.stash.get(LEFT_OUT, 0):
        terminalreporter.write_line(f"{count} long Python tests were left out: scripts/test.sh --long runs them.")


@pytest.fixture(scope="session")
def binary():
    """`GPUFS_BIN`, or else a debug build. The C library and the examples lie beside it."""
    if given := os.environ.get("GPUFS_BIN"):
        return Path(given).resolve()
    subprocess.run(["cargo", "build", "--quiet", "--workspace", "--lib", "--bins", "--examples"], cwd=ROOT, check=True)
    return ROOT / os.environ.get("CARGO_TARGET_DIR", "target") / "debug/gpufs"


@pytest.fixture(scope="session")
def spirv(tmp_path_factory):
    """The modules of `shaders/`, by name."""
    output, modules = tmp_path_factory.mktemp("spirv") / "module.spv", {}
    for source in (ROOT / "tests/shaders").glob("*.comp"):
        subprocess.run(["glslangValidator", "--quiet", "-V", "-o", output, source], check=True)
        modules[source.stem] = output.read_bytes()
    return modules


@pytest.fixture
def gpufs(binary):
    # pytest's own folders are too deep for a socket's path.
    with tempfile.TemporaryDirectory(prefix="gpufs-test-") as folder:
        instance = Gpufs(binary, Path(folder).resolve())
        yield instance
        instance.close()


@pytest.fixture(scope="session")
def c(binary, spirv, tmp_path_factory):
    prefix = tmp_path_factory.mktemp("prefix")
    run(ROOT / "scripts/install.sh", prefix, binary.parent)
    for name, module in spirv.items():
        (prefix / f"{name}.spv").write_bytes(module)
    yield Installation(prefix)
    # These are large, and pytest keeps its folders.
    for path in [*prefix.glob("lib/lib*"), prefix / "bin/gpufs", prefix / "library"]:
        path.unlink(missing_ok=True)


@pytest.fixture(scope="session")
def vast(tmp_path_factory):
    """A small module that inlines to hundreds of thousands of instructions."""
    calls = "".join(f"uint f{n + 1}(uint x) {{ return f{n}(f{n}(x)); }}\n" for n in range(14))
    first = "uint f0(uint x) { return v[x] * x + 1u; }\n"
    main = "void main() { v[0] = f14(gl_GlobalInvocationID.x); }"
    return compile_glsl(first + calls + main, tmp_path_factory.mktemp("vast"))


@pytest.fixture(scope="session")
def built(tmp_path_factory):
    """A folder with the Vulkan programs of `driver/`, and their shaders."""
    return driver_cases.build(tmp_path_factory.mktemp("driver"))


@pytest.fixture
def execute(gpufs, built):
    """Runs `gpufs exec` in that folder."""

    def execute(*words, stdin="", **env):
        command = [gpufs.binary, "exec", *map(str, words)]
        options = {"cwd": built, "env": gpufs.env | env, "input": stdin, "timeout": 4 * PATIENCE}
        return subprocess.run(command, capture_output=True, text=True, check=False, **options)

    return execute
