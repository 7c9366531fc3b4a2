"""libgpufs as C programs meet it: installed, found with pkg-config, and used against a separate server."""

import re
import signal
from pathlib import Path

import pytest
from harness import ROOT, until
from installation import STRICT, run

# These two are the headers of other libraries.
FOREIGN = {"gpufs_gl.h", "gpufs_opencl.h"}
HEADERS = "".join(path.read_text() for path in sorted((ROOT / "include").rglob("*.h")) if path.name not in FOREIGN)
PROTOTYPES = re.findall(r"^(\w[\w ]*? \*?)(\w+)\(([^)]*)\);", HEADERS, re.MULTILINE)


def serve(gpufs, way="unix"):
    if way == "embedded":
        return ""
    return gpufs.serve("--device=cpu", *["--no-auth", "--listen=127.0.0.1:0"] * (way == "tcp"))[1]


def test_built_packets_match_hsa_and_every_rule_holds(c):
    c.run(c.build("tests/c/builder.c"))


def test_a_built_packet_runs_through_a_mapped_ring(c, gpufs):
    c.run(c.build("tests/c/ring.c"), server=serve(gpufs))


@pytest.mark.parametrize("way", ["embedded", "unix", "tcp"])
def test_the_library(c, gpufs, way):
    c.run(c.build("tests/c/library.c"), "copies" if way == "tcp" else "maps", server=serve(gpufs, way))


@pytest.mark.parametrize("count", [10_000, pytest.param(100_000, marks=pytest.mark.long)])
def test_a_buffer_takes_no_descriptor_and_no_mapping(c, count):
    c.run(c.build("tests/c/many.c"), str(count))


@pytest.mark.long
def test_static_linking(c):
    program = c.build("tests/c/library.c", static=True)
    assert "libgpufs" not in run("readelf", "--dynamic", program)
    c.run(program, "maps")


def test_a_busy_queue_costs_no_system_call(c, gpufs):
    trace = gpufs.folder / "trace"
    c.run("strace", "-o", trace, c.build("tests/c/busy.c"), server=serve(gpufs))
    _, busy, round_trips, _ = re.split(r'^\w*access\w*\(.*"stretch: .*\n', trace.read_text(), flags=re.M)

    def calls(text):
        # Most machines, but not all, can read the clock without the kernel.
        return set(re.findall(r"^\w+", text, re.MULTILINE)) - {"clock_gettime"}

    assert calls(busy) == set()
    assert calls(round_trips) <= {"futex", "futex_waitv", "syscall_0x1c1"}


@pytest.mark.parametrize("language", ["cc -xc -std=c99", "c++ -xc++ -std=c++98", "c++ -xc++ -std=c++20"])
def test_each_header_stands_alone_and_links(c, language):
    flags = [*STRICT, "-pedantic", "-o", c.prefix / "alone", "-", *c.pkg_config("--cflags", "--libs")]
    for header, call in [
        ("gpufs.h", "*gpufs_version()"),
        ("silk/silk.h", "silk_amdgpu_aql_dispatch_packet_build(0,0)"),
    ]:
        run(*language.split(), *flags, input=f"#include <{header}>\n" * 2 + f"int main(void) {{ return {call}; }}\n")


def test_the_headers_the_exports_and_the_manual_agree(c):
    declared = {name for _, name, _ in PROTOTYPES}
    assert set(run("nm", "-D", "--defined-only", "-j", c.prefix / "lib/libgpufs.so").split()) == declared
    manual = set(re.findall(r"`(\w+)\(", (ROOT / "man/libgpufs.3.md").read_text() + (ROOT / "docs/sdi.md").read_text()))
    assert {name for name in manual if name.startswith(("gpufs_", "AmdDx"))} == declared - {
        "silk_amdgpu_aql_dispatch_packet_build"
    }


def test_null_arguments_get_errors(c):
    """Each function in turn gets real arguments, but for one pointer."""
    may_be_null = {("gpufs_queue_submit", "ticket"), *((f"gpufs_device_{way}", "name") for way in ["open", "embed"])}
    may_be_null.add(("gpufs_frame_writer_create", "name"))
    handles = {
        "device",
        "buffer",
        "marker",
        "watch",
        "shader",
        "kernel",
        "batch",
        "queue",
        "frame_writer",
        "frame_reader",
    }
    lines = []
    for result, function, parameters in PROTOTYPES:
        if result == "void ":
            lines.append(f"{function}(NULL);")
        if result != "int " or function == "gpufs_device_connect":
            continue
        arguments = {}
        for parameter in parameters.split(","):
            kind, name = re.fullmatch(r"\s*(?:const )?(.*?)(\w+)(?:\[3\])?", parameter).groups()
            if (handle := kind.removeprefix("gpufs_").removesuffix(" *")) in handles:
                arguments[name] = handle
            elif kind == "char *":
                arguments[name] = '"cpu"'
            elif "*" in kind or "[" in parameter:
                arguments[name] = "spare"
            else:
                arguments[name] = {"ticket": "ticket", "count": "1", "size": "4"}.get(name, "0")
        for name, value in arguments.items():
            if value in {*handles, '"cpu"', "spare"} and (function, name) not in may_be_null:
                lines.append(f'FAILS({function}({", ".join({**arguments, name: "NULL"}.values())}), INVALID, "null");')
    assert len(lines) > 100
    (c.prefix / "calls.h").write_text("\n".join(lines))
    c.run(c.build("tests/c/null.c", f"-I{c.prefix}"))


def test_pkg_config_knows_the_version_and_the_checkout(c, gpufs):
    version, checkout = gpufs("--version").decode().split()[1], ROOT / "crates/faces/capi"
    assert c.pkg_config("--modversion") == c.pkg_config("--modversion", folder=checkout) == [version]
    paths = [Path(flag[2:]).resolve() for flag in c.pkg_config("--cflags", "--libs-only-L", folder=checkout)]
    assert paths == [ROOT / "include", (ROOT / "target/release").resolve()]


@pytest.mark.parametrize("way", ["unix", "tcp"])
def test_the_frame_grabber(c, gpufs, way):
    grabber, viewer = (c.build(f"examples/grabber/{name}.c", "-std=c99") for name in ["grabber", "viewer"])
    said = c.run("bash", "-o", "pipefail", "-c", '{ "$0" 20 | "$1"; } 2>&1', viewer, grabber, server=serve(gpufs, way))
    assert said == "viewer: 20 frames arrived intact\n"


def test_what_a_killed_client_made_dies_with_it(c, gpufs):
    serve(gpufs)
    viewer = gpufs.spawn(c.build("examples/grabber/viewer.c"))
    assert viewer.stdout.readline() and b"\nbuffers 3\n" in gpufs("read", "info")
    viewer.send_signal(signal.SIGKILL)
    until(lambda: b"\nbuffers 0\n" in gpufs("read", "info"))
