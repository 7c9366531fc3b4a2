"""An output of `run`, `stream`, `asm` or `dis` changes a file's contents and nothing else, or else changes nothing."""

import os
import re
import shlex
import shutil
import socket
import struct
import subprocess
from pathlib import Path

import numpy as np
import pytest
from command import PATIENCE

SIZE = 1 << 16
DATA = np.random.default_rng(5).bytes(SIZE)
OLD = b"the old contents\n"
KEEP = """@group(0) @binding(0) var<storage, read_write> v: array<u32>;
    @compute @workgroup_size(1) fn main() { v[0] += 0u; }"""
TABLE = """@group(0) @binding(0) var<storage, read_write> v: array<u32>;
    @group(0) @binding(1) var<storage> table: array<u32>;
    @compute @workgroup_size(1) fn main() { v[0] = table[0]; }"""
# Each writes at least SIZE bytes to the file whose name follows.
COMMANDS = {
    "run": "run keep.wgsl --device cpu -g 1 -i v=in.bin -o v=",
    "stream": "stream --device cpu -q -i in.bin --size 64x64 --format gray -o ",
    "asm": "asm in.spvasm -o ",
    "dis": "dis in.spv -o ",
}
every_command = pytest.mark.parametrize("command", COMMANDS)
both_writers = pytest.mark.parametrize("command", ["run", "stream"])
as_root = pytest.mark.skipif(os.geteuid() != 0, reason="only root can make a file of another user's")
# Root without its privileges, which is a user like any other and can still reach the test's folder.
UNPRIVILEGED = "setpriv --bounding-set=-all --inh-caps=-all --groups=4321"


@pytest.fixture(autouse=True)
def inputs(gpufs):
    Path("keep.wgsl").write_text(KEEP)
    Path("table.wgsl").write_text(TABLE)
    Path("in.bin").write_bytes(DATA)
    Path("in.spvasm").write_text(f'%1 = OpString "{"x" * SIZE}"')
    gpufs.ok("asm in.spvasm -o in.spv")
    Path("folder").mkdir()
    Path("folder/out").write_bytes(OLD)


def wanted(gpufs, command):
    return DATA if command in ("run", "stream") else gpufs(COMMANDS[command] + "-").stdout


def shell(gpufs, script, prefix=""):
    """In the script, `gpufs` is the command."""
    script = f'gpufs() {{ {shlex.quote(str(gpufs.binary))} "$@"; }}\n{script}'
    command = [*prefix.split(), "bash", "-ec", script]
    return subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, timeout=PATIENCE, check=False)


def succeeds(gpufs, script, prefix=""):
    done = shell(gpufs, script, prefix)
    assert done.returncode == 0, done.stderr


def described(path="folder/out"):
    file = Path(path).stat()
    return file.st_uid, file.st_gid, file.st_mode, {name: os.getxattr(path, name) for name in os.listxattr(path)}


def acl(user):
    """rw- for the owner and that user, and nothing for the group, though the mode shows the mask's rw- there."""
    entries = [(1, 6, -1), (2, 6, user), (4, 0, -1), (16, 6, -1), (32, 0, -1)]
    return struct.pack("<I", 2) + b"".join(struct.pack("<HHi", *entry) for entry in entries)


@pytest.mark.parametrize("way", ["{}", "./folder/../{}", "symbolic", "hard", "- >>{}", "/dev/fd/3 3<>{}"])
@pytest.mark.parametrize(
    ("words", "file", "role"),
    [
        ("asm in.spvasm", "in.spvasm", "the input"),
        ("asm <in.spvasm", "in.spvasm", "the input"),
        ("dis in.spv", "in.spv", "the input"),
        ("stream keep.wgsl -i in.bin", "keep.wgsl", "the shader"),
        ("stream -i in.bin", "in.bin", "the input"),
        ("stream <in.bin", "in.bin", "the input"),
        ("stream table.wgsl -i in.bin -b table=in.spv", "in.spv", "a file of --bind"),
    ],
)
def test_an_output_is_none_of_the_files_that_are_read(gpufs, words, file, role, way):
    before = Path(file).read_bytes()
    os.symlink(file, "symbolic")
    if way == "hard":
        os.link(file, "hard")
    flags = "--device cpu --size 64x64 --format gray" * words.startswith("stream")
    done = shell(gpufs, f"gpufs {words} {flags} -o {way.format(file)}")
    assert done.returncode == 2 and f"is {role}, and would be lost" in done.stderr.decode()
    assert Path(file).read_bytes() == before


@every_command
@pytest.mark.parametrize("kind", ["plain", "acl", "folder's acl"])
def test_an_output_is_replaced_in_one_step_and_keeps_its_attributes(gpufs, command, kind):
    os.setxattr("folder/out", "user.origin", b"camera 2")
    os.chmod("folder/out", 0o2646)
    if kind == "acl":
        os.setxattr("folder/out", "system.posix_acl_access", acl(os.getuid()))
    elif kind == "folder's acl":
        os.setxattr("folder", "system.posix_acl_default", acl(os.getuid()))
    os.symlink("folder/out", "link")
    before = described()
    with open("folder/out", "rb") as reader:
        gpufs.ok(COMMANDS[command] + "link")
        assert reader.read() == OLD
    assert described() == before and Path("folder/out").read_bytes() == wanted(gpufs, command)
    assert Path("link").is_symlink() and os.listdir("folder") == ["out"]


@as_root
@every_command
@pytest.mark.parametrize(
    ("owner", "mode", "folder_mode", "prefix"),
    [
        (1234, 0o600, 0o755, ""),
        (1234, 0o660, 0o777, UNPRIVILEGED),
        (1234, 0o620, 0o1777, UNPRIVILEGED),
        (0, 0o640, 0o777, UNPRIVILEGED),
        (0, 0o640, 0o755, UNPRIVILEGED),
    ],
)
def test_an_output_keeps_its_owner_and_its_group(gpufs, command, owner, mode, folder_mode, prefix):
    for path, user, bits in ("folder/out", owner, mode), ("folder", 1234, folder_mode):
        os.chown(path, user, 4321)
        os.chmod(path, bits)
    before = described()
    succeeds(gpufs, f"gpufs {COMMANDS[command]}folder/out", prefix)
    assert described() == before and Path("folder/out").read_bytes() == wanted(gpufs, command)
    assert os.listdir("folder") == ["out"]


@every_command
@pytest.mark.parametrize("old", [OLD, bytes(3 * SIZE)], ids=["shorter", "longer"])
def test_every_name_of_a_file_shows_the_output(gpufs, command, old):
    Path("folder/out").write_bytes(old)
    os.link("folder/out", "other")
    gpufs.ok(COMMANDS[command] + "folder/out")
    assert Path("other").samefile("folder/out") and Path("other").read_bytes() == wanted(gpufs, command)


def test_two_names_of_a_file_are_not_two_outputs(gpufs):
    os.link("folder/out", "other")
    assert "another -o" in gpufs.refusal(COMMANDS["run"] + "folder/out -o v=other")


@every_command
def test_an_output_is_synced_before_its_rename(gpufs, command):
    trace = "strace -f -y -o calls -e trace=fsync,fdatasync,rename,renameat,renameat2"
    subprocess.run([*trace.split(), gpufs.binary, *(COMMANDS[command] + "folder/out").split()], check=True)
    assert re.search(
        r"sync\(\d+<\S*/folder/.*rename.*/folder/out.*sync\(\d+<\S*/folder>", Path("calls").read_text(), re.S
    )


SMALL_DISK = "mkdir disk; mount -t tmpfs -o size=48k none disk; cp folder/out disk/out"
OWN_MOUNTS = "unshare --map-root-user --mount"


@every_command
@pytest.mark.parametrize(
    ("setup", "output"),
    [
        ("", "disk/out"),
        ("ln disk/out disk/other", "disk/out"),
        ("ln disk/out disk/other; truncate -s 1M disk/out", "disk/out"),
        ("mount --bind disk/out folder/out", "folder/out"),
        ("mount -o remount,nr_inodes=2 disk", "disk/out"),
    ],
    ids=["replaced", "linked", "sparse", "mount point", "no new files"],
)
def test_a_full_disk_leaves_the_old_file(gpufs, command, setup, output):
    state = "{ cksum disk/*; ls -Al --full-time disk folder; df disk; }"
    script = f"{SMALL_DISK}\n{setup}\n{state} >before; gpufs {COMMANDS[command]}{output} || echo $?; {state} >after"
    done = shell(gpufs, script, OWN_MOUNTS)
    assert done.stdout == b"1\n" and f"cannot write {output}: No space left" in done.stderr.decode()
    assert Path("after").read_text() == Path("before").read_text()


def test_a_full_disk_leaves_the_other_outputs_too(gpufs):
    os.link("folder/out", "other")
    script = f"{SMALL_DISK}; ln disk/out disk/other; gpufs {COMMANDS['run']}folder/out -o v=disk/out"
    assert b"No space left" in shell(gpufs, script, OWN_MOUNTS).stderr
    assert Path("other").read_bytes() == OLD and Path("other").stat().st_blocks * 512 < SIZE


def test_a_new_recording_keeps_the_whole_frames_that_fit(gpufs):
    words = COMMANDS["stream"].replace("64x64", "100x100")
    done = shell(gpufs, f"{SMALL_DISK}; gpufs {words}disk/new -n 6 || cat disk/new", OWN_MOUNTS)
    assert b"No space left" in done.stderr and done.stdout == DATA[:40000]


@both_writers
def test_a_mount_point_is_written(gpufs, command):
    Path("inside").touch()
    succeeds(gpufs, f"mount --bind folder/out inside; gpufs {COMMANDS[command]}inside", OWN_MOUNTS)
    assert Path("folder/out").read_bytes() == DATA


@pytest.mark.parametrize("setup", ["", "ln folder/out other"])
def test_a_limit_on_file_sizes_is_like_a_full_disk(gpufs, setup):
    done = shell(gpufs, f"{setup}\nulimit -f 16; gpufs {COMMANDS['asm']}folder/out")
    assert done.returncode == 1 and b"File too large" in done.stderr
    assert os.listdir("folder") == ["out"] and Path("folder/out").read_bytes() == OLD


@every_command
@pytest.mark.parametrize("way", ["- ", "/dev/stdout ", "/dev/fd/7 7", "/proc/self/fd/7 7", "/dev/stderr 2", "link "])
def test_a_redirection_appends(gpufs, command, way):
    os.symlink("/dev/stdout", "link")
    succeeds(gpufs, f"gpufs {COMMANDS[command]}{way}>>folder/out")
    assert Path("folder/out").read_bytes() == OLD + wanted(gpufs, command)


@both_writers
def test_a_descriptor_is_written_where_it_stands(gpufs, command):
    succeeds(gpufs, f"{{ echo a; gpufs {COMMANDS[command]}/dev/stdout; echo z; }} >folder/out")
    assert Path("folder/out").read_bytes() == b"a\n" + DATA + b"z\n"
    assert b"Bad file descriptor" in shell(gpufs, f"gpufs {COMMANDS[command]}/dev/fd/7 7<folder/out").stderr


def test_standard_output_may_be_a_socket(gpufs):
    ours, theirs = socket.socketpair()
    with ours, theirs:
        subprocess.run([gpufs.binary, "asm", "-o", "/dev/stdout"], input=b"OpNop", stdout=theirs, check=True)
        assert ours.recv(99) == gpufs("asm", b"OpNop").stdout


def test_a_file_of_a_mounted_tree_is_written(gpufs):
    tree = gpufs.mount()
    succeeds(gpufs, f"exec 3<>{tree}/ctl; echo n s >&3; read -r id <&3; gpufs asm in.spvasm -o {tree}/$id/shader")
    assert [file.read_bytes() for file in tree.glob("*/shader")] == [Path("in.spv").read_bytes()]


def test_a_stream_that_fails_at_once_leaves_the_old_file(gpufs):
    for name in "out", "new":
        assert "short" in gpufs.refusal(COMMANDS["stream"].replace("64x64", "512x512") + f"folder/{name}", status=1)
    assert os.listdir("folder") == ["out"] and Path("folder/out").read_bytes() == OLD
    assert "short" in gpufs.refusal(COMMANDS["stream"].replace("64x64", "200x200") + "folder/out", status=1)
    assert Path("folder/out").read_bytes() == DATA[:40000]


@pytest.mark.parametrize(("ending", "left"), [("terminate", DATA[:4096]), ("kill", OLD)], ids=["terminate", "kill"])
def test_a_stream_that_is_ended_leaves_one_whole_file(gpufs, ending, left):
    command = [gpufs.binary, "stream", "--device=cpu", "--size=64x64", "--format=gray", "-ofolder/out"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stderr=subprocess.PIPE, bufsize=0) as stage:
        stage.stdin.write(DATA[:5000])
        assert any(line.startswith(b"gpufs: 1 frame,") for line in stage.stderr)
        getattr(stage, ending)()
        stage.wait(PATIENCE)
    assert os.listdir("folder") == ["out"] and Path("folder/out").read_bytes() == left


FRAMES = "stream --device cpu --size 4x4 --format gray"
NAMES = {"a.mp4": "MP4", "a.MKV": "Matroska", "a.png": "PNG", "a.jpg": "JPEG", "a.npy": "NumPy", "a.txt": "text"}


@pytest.mark.parametrize("name", NAMES)
def test_raw_frames_do_not_pass_for_another_format(gpufs, name):
    for flags in "", "--y4m", "--raw":
        said = gpufs.refusal(f"{FRAMES} {flags} -o {name}", DATA[:16])
        assert NAMES[name] in said and f"| ffmpeg -i - {name}" in said and not Path(name).exists()
    gpufs.ok(f"{FRAMES} -o raw:{name}", DATA[:16])
    assert NAMES[name] in gpufs.refusal(f"{FRAMES} -i {name} -o folder/out")
    assert gpufs(f"{FRAMES} -i raw:{name}").stdout == DATA[:16] and Path("folder/out").read_bytes() == OLD


def test_raw_outranks_y4m_and_contents_outrank_a_name(gpufs):
    clip = b"YUV4MPEG2 W3 H2 F1:1 Cmono\nFRAME\nabcdef"
    Path("a.mp4").write_bytes(clip)
    gpufs.ok("stream --device cpu -i a.mp4 -o raw:a.y4m")
    assert Path("a.y4m").read_bytes() == b"abcdef"
    assert gpufs(f"stream --device cpu -i raw:- --size {len(clip)}x1 --format gray", clip).stdout == clip
    assert "not png" in gpufs.refusal(f"{FRAMES} -o png:a")


def test_other_formats_are_known_by_their_first_bytes(gpufs):
    made = {"mp4": "MP4", "mov": "QuickTime", "mkv": "Matroska", "webm": "WebM", "avi": "AVI", "flv": "Flash"}
    made |= {"ts": "MPEG", "mpg": "MPEG", "nut": "NUT", "h264": "compressed video", "gif": "GIF", "png": "PNG"}
    made |= {"jpg": "JPEG", "bmp": "BMP", "ppm": "Netpbm", "pgm": "Netpbm", "webp": "WebP", "exr": "OpenEXR"}
    outputs = " ".join(f"-frames:v 1 a.{extension}" for extension in made)
    succeeds(gpufs, f"ffmpeg -v error -f lavfi -i testsrc=s=32x32 {outputs}")
    succeeds(gpufs, "ffmpeg -v error -f lavfi -i sine=d=0.1 a.wav a.flac a.mp3 a.ogg")
    made |= {"wav": "WAV", "flac": "FLAC", "mp3": "sound", "ogg": "Ogg", "npy": "NumPy array", "npz": "NumPy archive"}
    np.save("a.npy", np.arange(8))
    np.savez("a.npz", np.arange(8))
    for format_ in "zip", "tar", "gztar", "bztar", "xztar":
        shutil.make_archive("a", format_, "folder")
    made |= {"zip": "ZIP", "tar": "tar", "tar.gz": "gzip", "tar.bz2": "bzip2", "tar.xz": "xz"}
    for extension, kind in made.items():
        said = gpufs.refusal(f"{FRAMES} -o new", Path(f"a.{extension}").read_bytes())
        assert kind in said and "ffmpeg -i - -f yuv4mpegpipe" in said and not Path("new").exists(), extension


@pytest.mark.parametrize(
    "start", [b"BM", b"\xff\xd8\xff", b"\x1f\x8b\x08", b"P5", b"PK", b"ID3", b"GGGG", b"1 2 3 4\n"]
)
def test_frames_may_start_a_little_like_another_format(gpufs, start):
    assert gpufs(FRAMES, start.ljust(32, b"\0")).stdout == start.ljust(32, b"\0")
