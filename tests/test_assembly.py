"""`gpufs asm` and `gpufs dis` as commands. The syntax is tested in crates/base/spirv."""

import os
import pty
import subprocess

from harness import PATIENCE, ROOT

SQUARE = ROOT / "examples/square.spvasm"


def test_files_and_standard_streams_give_the_same(gpufs):
    module, text = gpufs.folder / "a.spv", gpufs.folder / "a.spvasm"
    assert gpufs("asm", SQUARE, "-o", module) == gpufs("dis", module, "-o", text) == b""
    subprocess.run(["spirv-val", "--target-env", "vulkan1.1", module], check=True)
    assert gpufs("dis", stdin=module.read_bytes()) == text.read_bytes()
    assert gpufs("asm", "-", "-o", "-", stdin=text.read_bytes()) == module.read_bytes()


def test_flags(gpufs):
    module = gpufs("asm", "--target-env", "vulkan1.0", "--preserve-numeric-ids", stdin=b"%9 = OpTypeVoid")
    assert b"; Version: 1.0\n" in gpufs("dis", stdin=module)
    assert gpufs("dis", "--raw-id", "--no-header", "--no-indent", stdin=module) == b"%9 = OpTypeVoid\n"


def test_a_failure_names_its_cause_and_spoils_no_output(gpufs):
    bad, module = gpufs.folder / "bad.spvasm", gpufs.folder / "a.spv"
    bad.write_text("OpNop\nOpCapability Shade\n")
    gpufs("asm", SQUARE, "-o", module)
    before = module.read_bytes()
    said = gpufs.refusal("asm", bad, "-o", module)
    assert f"{bad}:2:14: " in said and said.endswith("\nOpCapability Shade\n             ^\n")
    assert "gpufs asm" in gpufs.refusal("dis", SQUARE, "-o", module)
    assert "gpufs dis" in gpufs.refusal("asm", module, "-o", module)
    assert "cannot read" in gpufs.refusal("dis", gpufs.folder / "missing", "-o", module)
    assert module.read_bytes() == before


def test_a_terminal_gets_text_but_no_binary(binary, spirv):
    ours, terminal = pty.openpty()
    options = {"stdout": terminal, "stderr": subprocess.PIPE, "timeout": PATIENCE}
    refused = subprocess.run([binary, "asm", SQUARE], check=False, **options)
    assert refused.returncode == 2 and b"-o FILE" in refused.stderr
    subprocess.run([binary, "dis"], input=spirv["square"], check=True, **options)
    assert os.read(ours, 8) == b"; SPIR-V"
    os.close(ours)
    os.close(terminal)
