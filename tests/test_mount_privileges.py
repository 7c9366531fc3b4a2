"""Who can mount, and with what installed. Each case has a mount namespace and a /dev of its own."""

import os
import shutil

import pytest
from harness import sh

pytestmark = pytest.mark.skipif(os.geteuid() != 0, reason="only root can set up a private /dev")

PRIVATE_DEV = "mount -t tmpfs none /dev; mknod -m 666 /dev/null c 1 3"
FUSE_FOR_ALL = "mknod -m 666 /dev/fuse c 10 229"
NO_HELPER = f"mount --bind /dev/null {os.path.realpath(shutil.which('fusermount3') or '/bin/fusermount3')}"
PLAIN_USER = "setpriv --reuid=65534 --regid=65534 --clear-groups"
SESSION = """
    ./gpufs mount gpu 2>gpu.d/log & mount=$!
    until grep -qs mounted gpu.d/log; do kill -0 $mount 2>/dev/null || { cat gpu.d/log; exit; }; sleep 0.05; done
    exec 3<>gpu/ctl; echo n b 4 >&3; grep -e ^user -e ^buffers gpu/info
    kill $mount; wait $mount; grep -c " $PWD/gpu " /proc/self/mounts || true
"""


@pytest.fixture
def session(gpufs):
    def run(*setup, user=""):
        gpufs.folder.chmod(0o755)
        shutil.copy(gpufs.binary, gpufs.folder / "gpufs")
        (gpufs.folder / "session.sh").write_text(SESSION)
        steps = [PRIVATE_DEV, *setup, "install -d -o 65534 gpu gpu.d", f"{user} env -u GPUFS sh -e session.sh"]
        return sh(f"exec unshare --mount --propagation private sh -ec '{'; '.join(steps)}'", gpufs.folder)

    return run


def test_root_needs_no_fusermount(session):
    assert session(FUSE_FOR_ALL, NO_HELPER) == "user 0\nbuffers 1\n0\n"


def test_a_plain_user_mounts_through_fusermount(session):
    assert session(FUSE_FOR_ALL, user=PLAIN_USER) == "user 65534\nbuffers 1\n0\n"


def test_a_plain_user_is_told_to_install_fusermount(session):
    assert "fusermount3 is not installed" in session(FUSE_FOR_ALL, NO_HELPER, user=PLAIN_USER)


def test_a_missing_device_is_named(session):
    assert "there is no /dev/fuse" in session()


def test_a_closed_device_is_named(session):
    assert "cannot open /dev/fuse: Permission denied" in session("mknod -m 600 /dev/fuse c 10 229", user=PLAIN_USER)
