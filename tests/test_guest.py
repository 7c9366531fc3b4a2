"""A virtual machine as a client: Linux's own 9P in both dialects, our mount, and vsock."""

import os
import platform
import re
import shutil
import subprocess
from pathlib import Path

import pytest
from harness import NUMBERS, PATIENCE, ROOT, sh

pytestmark = pytest.mark.long

KERNEL = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "gpufs-peers/guest"


def initramfs(gpufs, spirv, tokens):
    root = gpufs.folder / "root"
    shutil.copytree(KERNEL, root / "modules", ignore=shutil.ignore_patterns("vmlinuz"))
    for folder in ("bin", "dev", "proc"):
        (root / folder).mkdir()
    shutil.copy(shutil.which("busybox"), root / "bin")
    shutil.copy(ROOT / "tests/guest.sh", root / "init")
    shutil.copy(tokens, root)
    (root / "square.spv").write_bytes(spirv["square"])
    (root / "numbers.bin").write_bytes(NUMBERS)
    libraries = " ".join(re.findall(r"/\S+", sh(f"ldd {gpufs.binary}", root)))
    sh(f"strip -o bin/gpufs {gpufs.binary}; cp --parents {libraries} .", root)
    sh("find . | busybox cpio -o -H newc >../initrd", root)
    return gpufs.folder / "initrd"


@pytest.mark.skipif(platform.machine() != "x86_64", reason="the guest is x86-64")
@pytest.mark.skipif(not (KERNEL / "vmlinuz").exists(), reason=f"scripts/guest_kernel.sh {KERNEL} has not been run")
def test_a_guest_runs_the_papers_session_by_every_way_in(gpufs, spirv):
    tokens, own = gpufs.folder / "tokens", gpufs.folder / "vm.sock"
    tokens.write_text("ann ann-0123456789abcdef\nbob bob-0123456789abcdef\n")
    gpufs.serve("--device=cpu", "--tokens", tokens, "--log=off")
    gpufs("ctl", "users", "add", "vm", f"socket={own}")
    ends = {564: own, 565: gpufs.socket, 566: gpufs.socket}
    forwards = ",".join(f"guestfwd=tcp:10.0.2.100:{port}-unix:{end}" for port, end in ends.items())
    command = [
        *["qemu-system-x86_64", "-accel", "tcg", "-m", "512", "-nographic", "-no-reboot"],
        *["-kernel", KERNEL / "vmlinuz", "-initrd", initramfs(gpufs, spirv, tokens)],
        *["-append", "console=ttyS0 quiet panic=-1 mitigations=off", "-device", "e1000,netdev=n,romfile="],
        *["-netdev", f"user,id=n,restrict=on,{forwards}"],
    ]
    console = subprocess.run(command, input=b"", capture_output=True, timeout=8 * PATIENCE, check=True).stdout
    works = re.findall(rb"works: (\S+)", console)
    assert works == [b"9P2000", b"9P2000.L", b"fuse", b"vsock"], console.decode(errors="replace")
