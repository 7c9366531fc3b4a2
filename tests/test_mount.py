"""What programs see through a mount, of this process's tree and of a server's."""

import errno
import mmap
import os
import random
import shutil
import signal
import subprocess
import sys
import time

import pytest
from harness import NUMBERS, PATIENCE, SQUARES, is_mounted, load, sh, until


@pytest.fixture(params=["local", "remote"])
def mount(request, gpufs):
    options = ["--connect", gpufs.serve()[1]] if request.param == "remote" else []
    return gpufs.mount("mount", *options)


@pytest.fixture
def gpu(mount):
    return mount[1]


def load_on(gpu, module, data):
    load(lambda path, contents: (gpu / path).write_bytes(contents), module, data)


def start_runs(gpufs, gpu, count=1, script="echo r main >$0/1/ctl"):
    runs = [gpufs.spawn("bash", "-c", script, gpu) for _ in range(count)]
    until(lambda: f"running {count}" in (gpu / "1/info").read_text())
    return runs


@pytest.mark.parametrize("shell", ["bash", "sh"])
def test_a_shell_runs_a_shader(gpu, spirv, shell):
    (gpu.parent / "square.spv").write_bytes(spirv["square"])
    (gpu.parent / "in.bin").write_bytes(NUMBERS)
    script = """
        echo n b 16 >ctl; cat ctl
        echo n s >>ctl; cat ctl
        cp -p ../square.spv 1/shader
        dd if=../in.bin of=0/buffer bs=3 status=none
        printf 'n p 1\\ns 0 0 1\\nb 0 0 0 0\\n' >ctl
        echo b 0 >1/ctl; echo c >1/ctl; echo r main >1/ctl
        cp 0/buffer ../out.bin
        echo r nosuch 2>/dev/null >1/ctl || grep -c nosuch 1/ctl
        cp ctl ../reply; cat ../reply; ls 0
    """
    assert sh(script, gpu, shell).split() == ["0", "1", "1", "buffer", "ctl", "image", "info", "marker"]
    assert (gpu.parent / "out.bin").read_bytes() == SQUARES


@pytest.mark.parametrize("shell", ["bash", "sh"])
def test_a_shell_reads_queued_replies_one_by_one(gpu, shell):
    script = """
        exec 3<>ctl
        echo n b >&3; echo n b >&3; echo n b >&3
        read a <&3; echo n b >&3; read b <&3; read c <&3; read d <&3
        echo $a $b $c $d; cat <&3
    """
    assert sh(script, gpu, shell) == "0 1 2 3\n"


def test_offsets_mean_nothing_to_a_ctl_file(gpu):
    with open(gpu / "ctl", "r+") as ctl:
        for expected, offset in enumerate([0, 0, 1, 5000]):
            os.pwrite(ctl.fileno(), b"n b\n", offset)
            assert os.pread(ctl.fileno(), 100, offset) == b"%d\n" % expected
        ctl.write("n b\n")
        ctl.flush()
        assert ctl.readline() == "4\n"


def test_large_sparse_and_appended_data(gpu):
    data, buffer = random.Random(3).randbytes((5 << 20) + 3), gpu / "0/buffer"
    (gpu / "ctl").write_text("n b")
    with buffer.open("ab", buffering=0) as appender:
        buffer.write_bytes(data)
        appender.write(b"end")
    assert buffer.read_bytes() == data + b"end"
    sh("printf x >../sparse; truncate -s 3M ../sparse; cp ../sparse 0/buffer; cmp ../sparse 0/buffer", gpu)
    assert buffer.stat().st_size == 3 << 20


def test_sendfile_copies_text_of_any_length(gpu):
    for bindings in (2, 5000):
        (gpu / "ctl").write_text(f"n p 1\ns 0 0 {bindings}")
        shutil.copyfile(gpu / "desc", gpu.parent / "copy")
        assert (gpu.parent / "copy").read_text() == (gpu / "desc").read_text() != ""


def test_a_reused_id_shows_nothing_of_its_last_owner(gpu):
    (gpu / "ctl").write_text("n b 100")
    (gpu / "0/ctl").write_text("name old")
    assert (gpu / "named/old/buffer").samefile(gpu / "0/buffer")
    with (gpu / "0/buffer").open("rb", buffering=0) as old:
        (gpu / "ctl").write_text("d 0\nn b 7")
        assert (gpu / "0/buffer").stat().st_size == 7
        assert not (gpu / "named/old").exists()
        with pytest.raises(OSError, match=os.strerror(errno.ESTALE)):
            old.read(1)
    (gpu / "ctl").write_text("d 0\nn s")
    assert "shader" in os.listdir(gpu / "0")
    assert not (gpu / "0/buffer").exists()


def test_errnos_and_sentences_arrive(gpu):
    (gpu / "ctl").write_text("n b 4")
    for action, expected in [
        (lambda: (gpu / "new").touch(), errno.EPERM),
        (lambda: (gpu / "0/buffer").unlink(), errno.EPERM),
        (lambda: (gpu / "9/ctl").read_text(), errno.ENOENT),
        (lambda: (gpu / "info").write_text("x"), errno.EACCES),
        (lambda: (gpu / "0/buffer").write_bytes(bytes(5)), errno.ENOSPC),
        (lambda: (gpu / "ctl").write_text("frobnicate"), errno.EINVAL),
    ]:
        with pytest.raises(OSError, match=os.strerror(expected)):
            action()
    assert "frobnicate" in (gpu / "error").read_text()


def test_autofree_follows_close(gpu):
    (gpu / "ctl").write_text("autofree\nn b")
    until(lambda: not (gpu / "0").exists())


def test_a_mapping_is_never_stale(gpu, spirv):
    load_on(gpu, spirv["square"], NUMBERS)
    with (gpu / "0/buffer").open("r+b") as file:
        with pytest.raises(OSError, match=os.strerror(errno.ENODEV)):
            mmap.mmap(file.fileno(), 0)
        with mmap.mmap(file.fileno(), 0, mmap.MAP_PRIVATE) as private:
            assert private[:] == NUMBERS
            (gpu / "1/ctl").write_text("r main")
            assert private[:] == SQUARES


def test_blocked_runs_hold_up_nothing(gpufs, gpu, spirv):
    load_on(gpu, spirv["spin"], bytes(4))
    runs = start_runs(gpufs, gpu, count=6)
    sh("echo name busy >1/ctl; cat 1/ctl named/busy/info; ls -lR; echo stop 1 >ctl", gpu)
    assert [run.wait(PATIENCE) for run in runs] == [1] * 6


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGKILL])
def test_a_signal_ends_an_endless_shader_and_the_next_one_runs(gpufs, gpu, spirv, number):
    load_on(gpu, spirv["spin"], bytes(4))
    write = "import sys; open(sys.argv[1], 'wb', 0).write(b'r main')"
    (run,) = start_runs(gpufs, gpu, script=f'exec env --default-signal {sys.executable} -c "{write}" $0/1/ctl')
    run.send_signal(number)
    assert run.wait(PATIENCE) == -number
    assert "running 0" in (gpu / "1/info").read_text()
    sh("printf x >0/buffer; echo r main >1/ctl", gpu)


@pytest.mark.parametrize("ending", ["finish", "signal"])
def test_a_child_that_exits_does_not_cancel_a_run(gpufs, gpu, spirv, ending):
    load_on(gpu, spirv["spin"], bytes(4))
    (run,) = start_runs(gpufs, gpu, script="trap : CHLD; trap 'exit 9' TERM; echo r main >$0/1/ctl")
    run.send_signal(signal.SIGCHLD)
    time.sleep(0.2)
    assert "running 1" in (gpu / "1/info").read_text()
    if ending == "finish":
        (gpu / "0/buffer").write_bytes(b"\1")
    else:
        run.terminate()
    assert run.wait(PATIENCE) == (0 if ending == "finish" else 9)


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_unmounts_with_runs_under_way_and_files_open(gpufs, mount, spirv, number):
    process, gpu = mount
    load_on(gpu, spirv["spin"], bytes(4))
    held = os.open(gpu / "0/buffer", os.O_RDONLY)
    (run,) = start_runs(gpufs, gpu)
    process.send_signal(number)
    assert (process.wait(PATIENCE), run.wait(PATIENCE), is_mounted(gpu)) == (0, 1, False)
    os.close(held)


def test_umount_ends_the_process(mount):
    process, gpu = mount
    subprocess.run(["fusermount3", "-u", gpu], check=True)
    assert process.wait(PATIENCE) == 0


def test_a_mount_outlives_its_server_with_errors(gpufs, spirv):
    server, address = gpufs.serve()
    process, gpu = gpufs.mount("mount", "--connect", address)
    load_on(gpu, spirv["spin"], bytes(4))
    (run,) = start_runs(gpufs, gpu)
    server.kill()
    assert run.wait(PATIENCE) == 1
    with pytest.raises(ConnectionResetError):
        (gpu / "info").read_text()
    process.terminate()
    assert process.wait(PATIENCE) == 0


def test_a_server_shows_one_tree_on_its_mount_and_its_socket(gpufs):
    process, gpu = gpufs.mount("serve", "--mount")
    gpufs("ctl", "ctl", "n b 12")
    assert (gpu / "0/buffer").stat().st_size == 12
    process.terminate()
    assert (process.wait(PATIENCE), is_mounted(gpu), gpufs.socket.exists()) == (0, False, False)


def test_bad_directories_are_named(gpufs):
    assert "does not exist" in gpufs.refusal("mount", gpufs.folder / "missing")
    assert "not a directory" in gpufs.refusal("mount", gpufs.binary)
    process, gpu = gpufs.mount("mount")
    assert "already mounted" in gpufs.refusal("mount", gpu)
    process.kill()
    process.wait()
    gpufs.spawn(gpufs.binary, "mount", gpu)
    until(lambda: os.path.exists(gpu / "ctl"))
