"""The crates, as a Rust program or a registry gets them."""

import json
import shutil
import subprocess
import tarfile

import pytest
from harness import PATIENCE, ROOT

pytestmark = pytest.mark.long

MANIFEST = f"""
[package]
name = "alone"
edition = "2024"

[dependencies]
gpufs = {{ path = {json.dumps(str(ROOT / "crates/gpufs"), ensure_ascii=False)}, default-features = false }}

[profile.dev]
debug = false
incremental = false
"""
PROGRAM = """
use gpufs::{Batch, Device};

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let device = Device::open()?;
    let data = device.upload(&[2u32, 3, 4, 5])?;
    let mut square = device.shader(include_bytes!("square.spv"))?.kernel("main")?;
    square.bind("data", &data)?;
    device.queue()?.run(Batch::new().dispatch_items(&square, [4, 1, 1])?)?;
    println!("{:?}", data.to_vec()?);
    Ok(())
}
"""


def cargo(*arguments, cwd=ROOT):
    return subprocess.check_output(["cargo", *arguments, "--quiet"], cwd=cwd)


def test_the_library_alone_runs_a_kernel_on_a_server_and_says_that_it_needs_one(gpufs, tmp_path):
    (tmp_path / "src").mkdir()
    (tmp_path / "Cargo.toml").write_text(MANIFEST)
    (tmp_path / "src/main.rs").write_text(PROGRAM)
    shutil.copy(ROOT / "Cargo.lock", tmp_path)
    gpufs("asm", ROOT / "examples/square.spvasm", "-o", tmp_path / "src/square.spv")
    target = gpufs.binary.parent / "alone"
    cargo("build", "--offline", "--target-dir", target, cwd=tmp_path)

    def run(server):
        env = gpufs.env | {"GPUFS": server}
        return subprocess.run(target / "debug/alone", env=env, capture_output=True, text=True, timeout=PATIENCE)

    refused = run("")
    assert (refused.returncode, refused.stdout) == (1, "")
    assert "feature `embedded`" in refused.stderr
    for listen in [], ["--no-auth", "--listen=127.0.0.1:0"]:
        done = run(gpufs.serve("--device=cpu", *listen)[1])
        assert (done.stdout, done.stderr) == ("[4, 9, 16, 25]\n", "")


def test_every_crate_packages_and_those_to_publish_have_what_a_registry_asks(tmp_path):
    cargo("package", "--workspace", "--locked", "--offline", "--no-verify", "--allow-dirty", "--target-dir", tmp_path)
    crates = json.loads(cargo("metadata", "--no-deps", "--format-version=1"))["packages"]
    published = {crate["name"]: crate for crate in crates if crate["publish"] is None}
    assert "gpufs" in published
    for name, crate in published.items():
        stem = f"{name}-{crate['version']}"
        file = tmp_path / f"package/{stem}.crate"
        assert crate["description"] and crate["license"] and file.stat().st_size < 1 << 20, name
        with tarfile.open(file) as archive:
            for licence in "LICENSE-APACHE", "LICENSE-MIT":
                assert archive.extractfile(f"{stem}/{licence}").read() == (ROOT / licence).read_bytes()
