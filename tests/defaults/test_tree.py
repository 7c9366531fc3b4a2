"""The tree does what was asked, once, for the user who asked."""

import errno
import os
import signal
import struct
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import py9p
import pytest
from harness import PATIENCE, load, sh, until
from nine import Nine, Refused

pytestmark = pytest.mark.long

FLUSH = 108
IMAGE = b"".join(b"%11s " % field for field in (b"k8", b"0", b"0", b"4", b"2")) + b"abcdefgh"
# Before it, a mount does not hear when an object's ctl file or a queue is closed.
LINUX_6_16 = tuple(map(int, os.uname().release.split(".")[:2])) >= (6, 16)


@pytest.fixture(params=["local", "remote"])
def gpu(request, gpufs):
    if request.param == "local":
        return gpufs.mount()
    gpufs.serve()
    return gpufs.mount("--connect ./s")


@pytest.fixture
def nine(gpufs):
    gpufs.serve()
    return Nine("s")


@pytest.fixture
def spawn():
    children = []

    def start(*command):
        pipe = subprocess.PIPE
        command = ["env", "--default-signal", *map(str, command)]
        children.append(subprocess.Popen(command, stdin=pipe, stdout=pipe, text=True, process_group=0))
        return children[-1]

    yield start
    for child in children:
        child.kill()
        child.communicate()


def fails(number):
    return pytest.raises(OSError, match=os.strerror(number))


def ids(gpu):
    return {int(name) for name in os.listdir(gpu) if name.isdigit()}


def cut_in(line, at, length=4096):
    """Two writes. The first has that length, and ends after `at` bytes of the line."""
    return b"\n" * (length - at) + line[:at], line[at:]


# Tokens


def test_an_unknown_token_is_nobody(gpufs):
    first = gpufs.serve()
    token = gpufs.ok("ctl --connect ./s users add ann").strip()
    first.terminate()
    first.wait()
    gpufs.serve()
    assert "token is not valid" in gpufs.refusal("read --connect ./s info", status=1, GPUFS_TOKEN=token)
    assert "token is not valid" in gpufs.refusal(f"read --connect ./s --device cpu:{token} info", status=1)
    with pytest.raises(Refused, match="not valid"):
        Nine("s", f":{token}")


def test_a_users_own_socket_takes_no_other_token(gpufs):
    gpufs.serve()
    gpufs.ok(f"ctl --connect ./s users add box socket={Path.cwd()}/box")
    assert "not valid" in gpufs.refusal("ls --connect ./box", status=1, GPUFS_TOKEN="unknown")
    gpufs.ok("ctl --connect ./s users add ann token=ann")
    gpufs.ok("ctl --connect ./s users set box token=box")
    assert "not valid" in gpufs.refusal("ls --connect ./box", status=1, GPUFS_TOKEN="ann")
    assert "\nuser box\n" in gpufs.ok("read --connect ./box info", GPUFS_TOKEN="box")


def test_mounts_stay_their_users_over_a_restart(gpufs):
    first, users = gpufs.serve(), ["ann", "bob"]
    gpufs.ok("write --connect ./s users", b"add ann token=ann\nadd bob token=bob\n")
    mounts = [gpufs.mount("--connect ./s", GPUFS_TOKEN=user) for user in users]
    first.terminate()
    first.wait()
    gpufs.serve()
    for gpu in mounts:
        with fails(errno.EACCES):
            (gpu / "ctl").write_text("n b\n")
    gpufs.ok("write --connect ./s users", b"add ann token=ann\nadd bob token=bob\n")
    for gpu, user in zip(mounts, users, strict=True):
        until(lambda gpu=gpu: os.access(gpu / "info", os.F_OK))
        assert f"\nuser {user}\n" in (gpu / "info").read_text()


# Commands that were cut

PRINT = f"""{sys.executable} -c 'import sys
for line in sys.stdin: print("d", int(line))'"""


@pytest.mark.parametrize(
    "writer",
    [
        "sed 's/^/d /'",
        "awk '{ print \"d\", $1 }'",
        "stdbuf -o1024 sed 's/.*/d &\\r/'",
        "sed 's/^/d /' | head -c -1 | dd iflag=fullblock bs=300 status=none",
        "sed 's/^/d /' | dd iflag=fullblock bs=128 status=none",
        f"env -u PYTHONUNBUFFERED {PRINT}",
    ],
    ids=["sed", "awk", "crlf", "dd", "small", "python"],
)
def test_a_command_that_a_buffer_cut_is_not_run_in_part(gpu, writer):
    (gpu / "ctl").write_text("n b 4\n" * 2500)
    sh(f"seq 996 2499 | {writer} >ctl", gpu)
    assert ids(gpu) == set(range(996))


def test_the_kernels_own_cuts_are_joined(gpu):
    (gpu / "ctl").write_bytes(b"".join(b"n b" + b" " * 100_000 + b"%d\n" % size for size in range(1, 31)))
    assert [(gpu / f"{number}/buffer").stat().st_size for number in range(30)] == list(range(1, 31))


def test_a_line_may_be_cut_anywhere(nine):
    nine.write("ctl", b"n b")
    line = "\ufeffname größe\r\n".encode()
    for at in range(1, len(line)):
        nine.write("0/ctl", b"name other")
        fid = nine.open("0/ctl")
        first, rest = cut_in(line, at, 8168)
        nine.put(fid, first)
        assert nine.get(fid) == b""
        for byte in rest:
            assert nine.names("named") in (["other"], ["größe"])
            nine.put(fid, bytes([byte]))
        assert nine.names("named") == ["größe"]


def test_users_and_markers_are_joined_too(nine):
    nine.write("ctl", b"n b")
    for path, line in [("users", b"add ann token=0123456789\n"), ("0/marker", b"1234567\n")]:
        fid = nine.open(path)
        first, rest = cut_in(line, len(line) - 4)
        nine.put(fid, first)
        assert (nine.read("0/marker"), b"ann" in nine.read("users")) == (b"0\n", path != "users")
        nine.put(fid, rest, len(first))
    assert (Nine("s", ":0123456789").info()["user"], nine.read("0/marker")) == ("ann", b"1234567\n")


def test_a_short_write_needs_no_newline(gpu):
    with open(gpu / "ctl", "wb", 0) as ctl, open(gpu / "ctl", "wb", 0) as other:
        ctl.write(b"n b")
        other.write(b"n b\nn b")
        assert ids(gpu) == {0, 1, 2}
    with open(gpu / "0/ctl", "wb", 0) as ctl:
        ctl.write(b"name " + b"x" * 255)
        assert os.listdir(gpu / "named") == ["x" * 255]


def test_a_long_scripts_last_line_runs_at_a_read_or_a_close(gpu):
    with open(gpu / "ctl", "r+b", 0) as ctl:
        ctl.write(b"\n".join([b"n b"] * 100))
        assert ctl.read().split() == [b"%d" % number for number in range(100)]
    (gpu / "ctl").write_bytes(cut_in(b"n s", 3)[0])
    assert (gpu / "ctl").read_text() == "100\n"
    with fails(errno.ENOENT):
        (gpu / "ctl").write_bytes(cut_in(b"d 999", 5)[0])
    assert (gpu / "error").read_text() == "no object 999\n"
    (gpu / "0/marker").write_bytes(cut_in(b"12", 2)[0])
    (gpu / "0/ctl").write_bytes(cut_in(b"size 5", 6)[0])
    until(lambda: LINUX_6_16 or (gpu / "0/buffer").stat().st_size)
    assert ((gpu / "0/marker").read_text(), (gpu / "0/buffer").read_bytes()) == ("12\n", bytes(5))


@pytest.mark.parametrize("length", [64, 128, 300, 2000])
def test_a_small_scripts_last_line_runs_before_its_writer_uses_another_file(gpu, length):
    (gpu / "ctl").write_text("n b")
    with open(gpu / "0/ctl", "wb", 0) as ctl:
        ctl.write(cut_in(b"size 5", 6, length)[0])
        assert (gpu / "0/buffer").read_bytes() == bytes(5)
        ctl.write(cut_in(b"size x", 6, length)[0])
        with fails(errno.EINVAL), open(gpu / "0/buffer", "r+b", 0) as buffer:
            buffer.write(b"abc")
    assert "'x'" in (gpu / "error").read_text() and (gpu / "0/buffer").read_bytes() == bytes(5)


@pytest.mark.parametrize("length", [1024, 8190])
def test_a_buffered_writer_may_use_other_files_in_the_middle_of_a_line(gpu, length):
    (gpu / "ctl").write_text("n b\n" * 200)
    first, rest = cut_in(b"d 158\n", 3, length)
    with open(gpu / "ctl", "wb", 0) as ctl:
        for piece in first, rest[:1], rest[1:]:
            ctl.write(piece)
            assert "size 0" in (gpu / "0/info").read_text()
    assert ids(gpu) == set(range(200)) - {158}


def test_a_clunk_runs_the_last_line_and_a_hang_up_does_not(nine):
    nine.write("ctl", cut_in(b"n b", 3)[0])
    with pytest.raises(Refused, match="no object 7"):
        nine.write("ctl", cut_in(b"d 7", 3)[0])
    leaver = Nine("s")
    leaver.put(leaver.open("ctl"), cut_in(b"d 0x10", 3)[0])
    leaver.close()
    until(lambda: b"left out" in nine.read("error"))
    assert nine.info()["buffers"] == "1"


def test_a_child_that_closes_its_copy_runs_nothing(gpu):
    (gpu / "ctl").write_text("n b\n" * 20)
    first, rest = cut_in(b"d 15\n", 3)
    with open(gpu / "ctl", "wb", 0) as ctl:
        ctl.write(first)
        subprocess.run("true", stdout=ctl, check=True)
        ctl.write(rest)
    assert ids(gpu) == set(range(20)) - {15}


@pytest.mark.parametrize("end", ["os.kill(os.getpid(), 9)", "os._exit(1)"])
def test_a_writer_that_dies_leaves_no_half_command(gpu, end):
    (gpu / "ctl").write_text("n b\n" * 20)
    script = f"import os; os.write(1, b'\\n' * 4093 + b'd 1'); {end}"
    with open(gpu / "ctl", "wb", 0) as ctl:
        subprocess.run([sys.executable, "-c", script], stdout=ctl, check=False)
        assert "left out" in (gpu / "error").read_text()
        ctl.write(b"\nd 19\n")
    assert ids(gpu) == set(range(19))


def test_the_rest_of_a_failed_script_is_no_command(nine):
    nine.write("ctl", b"n b\nn p 1\ns 0 0 1")
    fid = nine.open("ctl", 1)
    for piece in [b"d 9" + cut_in(b"x", 1)[0], b"d 0\n"]:
        with pytest.raises(Refused, match="no object 9"):
            nine.put(fid, piece)
    nine.put(fid, b"n b\n")
    assert nine.info()["buffers"] == "2"


def test_a_line_has_a_limit(nine):
    with pytest.raises(Refused, match="a line may have"):
        nine.write("ctl", b" " * (3 << 20))


# Signals


def set_up(gpu, spirv):
    load(lambda path, data: (gpu / path).write_bytes(data), spirv["gate"], bytes(8))


def starts(gpu):
    return struct.unpack("<2I", (gpu / "0/buffer").read_bytes())[1]


def open_gate(gpu):
    with open(gpu / "0/buffer", "r+b", 0) as buffer:
        buffer.write(b"\1")


def python(spawn, body):
    """It prints what it ends with."""
    head = "import os, signal\nfrom pathlib import Path\nsignal.signal(signal.SIGALRM, lambda *_: None)"
    tail = "except BaseException as error: print(getattr(error, 'errno', 'raised'))\nelse: print('done')"
    return spawn(sys.executable, "-c", f"{head}\ntry: {body}\n{tail}")


def outcome(child):
    return child.communicate(timeout=PATIENCE)[0].strip()


@pytest.mark.parametrize("number", [signal.SIGALRM, signal.SIGINT], ids=["alarm", "ctrl-c"])
@pytest.mark.parametrize("buffering", [0, -1])
def test_a_signal_does_not_run_a_shader_twice(gpu, spirv, spawn, number, buffering):
    set_up(gpu, spirv)
    child = python(
        spawn, f"\n with open('{gpu}/1/ctl', 'wb', {buffering}) as ctl: ctl.write(b'r main\\n'); ctl.flush()"
    )
    until(lambda: starts(gpu))
    child.send_signal(number)
    assert outcome(child) == ("raised" if (number, buffering) == (signal.SIGINT, 0) else str(errno.ECANCELED))
    assert starts(gpu) == 1 and "running 0" in (gpu / "1/info").read_text()


def test_a_deliberate_second_run_is_not_refused(gpu, spirv, spawn):
    set_up(gpu, spirv)
    body = f"""
 ctl = open('{gpu}/1/ctl', 'r+b', 0)
 for _ in range(2):
  try: ctl.write(b'r main')
  except KeyboardInterrupt: ctl.read()"""
    child = python(spawn, body)
    until(lambda: starts(gpu))
    child.send_signal(signal.SIGINT)
    until(lambda: starts(gpu) == 2)
    open_gate(gpu)
    assert outcome(child) == "done"


def test_ctrl_z_does_not_end_a_run(gpu, spirv, spawn):
    set_up(gpu, spirv)
    child = python(spawn, f"Path('{gpu}/1/ctl').write_text('r main')")
    until(lambda: starts(gpu))
    child.send_signal(signal.SIGTSTP)
    with pytest.raises(subprocess.TimeoutExpired):
        child.wait(0.2)
    open_gate(gpu)
    os.waitpid(child.pid, os.WUNTRACED)
    child.send_signal(signal.SIGCONT)
    assert (outcome(child), starts(gpu)) == ("done", 1)


def test_a_buffered_file_does_not_repeat_what_failed_as_it_closes(gpu, spirv, spawn):
    set_up(gpu, spirv)
    child = python(spawn, f"Path('{gpu}/1/ctl').write_text('r main')")
    until(lambda: starts(gpu))
    (gpu / "ctl").write_text("stop 1")
    assert (outcome(child), starts(gpu)) == (str(errno.ECANCELED), 1)
    with fails(errno.ENOENT):
        (gpu / "ctl").write_text("n b\nd 99\n")
    assert ids(gpu) == {0, 1, 2}


@pytest.mark.parametrize("script", [b"wait 1 10\n", b"wait 0\nwait 1 10\n", b"wait 1 10\nsize 4\n"])
def test_a_loop_that_polls_is_not_taken_for_a_retry(gpu, script):
    (gpu / "ctl").write_text("n b")
    with open(gpu / "0/ctl", "wb", 0) as ctl:
        for _ in range(2):
            with fails(errno.ETIMEDOUT):
                ctl.write(script)
        sh("echo 1 >0/marker", gpu)
        assert ctl.write(script) == len(script)


def test_a_script_that_did_no_work_may_come_again_once_the_cause_is_mended(gpu, spirv):
    set_up(gpu, spirv)
    open_gate(gpu)
    Path("good.spv").write_bytes(spirv["gate"])
    (gpu / "1/shader").write_bytes(b"junk")
    with open(gpu / "1/ctl", "wb", 0) as ctl:
        with fails(errno.EINVAL):
            ctl.write(b"b 0\nc\nr main\n")
        sh("cp ../good.spv 1/shader", gpu)
        ctl.write(b"b 0\nc\nr main\n")
    assert starts(gpu) == 1


def test_another_process_on_the_same_open_file_is_no_retry_and_hides_none(gpu, spirv, spawn):
    set_up(gpu, spirv)
    body = f"""
 ctl = os.open('{gpu}/1/ctl', os.O_WRONLY)
 def let_a_child_run(*_):
  if not os.fork():
   try: os.write(ctl, b'r main')
   finally: os._exit(0)
  os.wait()
 signal.signal(signal.SIGALRM, let_a_child_run)
 os.write(ctl, b'r main')"""
    child = python(spawn, body)
    until(lambda: starts(gpu))
    child.send_signal(signal.SIGALRM)
    until(lambda: starts(gpu) == 2)
    open_gate(gpu)
    assert (outcome(child), starts(gpu)) == (str(errno.ECANCELED), 2)
    assert "taken for a retry" in (gpu / "error").read_text()


def test_a_write_that_did_nothing_may_come_again(gpu, spawn):
    (gpu / "ctl").write_text("n b")
    child = python(spawn, f"Path('{gpu}/0/ctl').write_text('wait 1')")
    until(lambda: "waiting 1" in (gpu / "0/info").read_text())
    child.send_signal(signal.SIGALRM)
    until(lambda: "interrupted" in (gpu / "error").read_text())
    (gpu / "0/marker").write_text("1")
    assert outcome(child) == "done"


def test_commands_before_an_interrupted_wait_are_not_repeated(gpu, spawn):
    (gpu / "ctl").write_text("n b 4")
    child = python(spawn, f"Path('{gpu}/0/ctl').write_text('name first\\nwait 1\\n')")
    until(lambda: "waiting 1" in (gpu / "0/info").read_text())
    (gpu / "0/ctl").write_text("name second")
    child.send_signal(signal.SIGALRM)
    assert (outcome(child), os.listdir(gpu / "named")) == (str(errno.ECANCELED), ["second"])


def test_a_child_can_exit_while_its_parent_waits_for_a_run(gpu, spirv):
    set_up(gpu, spirv)
    script = """
        exec 3<>1/ctl
        echo r main >&3 &
        until grep -q 'running 1' 1/info; do sleep 0.01; done
        echo stop 1 >ctl; wait $! || cat <&3
    """
    assert "stopped" in sh(script, gpu)


# Whose reply


@pytest.mark.parametrize(
    "step",
    [
        "echo n b >ctl; cat ctl",
        "echo n b >ctl; read id <ctl; echo $id",
        "/bin/echo n b >ctl; echo $(cat ctl)",
        "(echo n b | tee ctl >/dev/null); head -1 ctl",
    ],
    ids=["cat", "read", "child", "grandchild"],
)
def test_two_scripts_read_their_own_ids(gpu, step):
    loop = f"for i in $(seq 60); do {step}; done"
    with ThreadPoolExecutor(2) as pool:
        said = "".join(pool.map(sh, [loop, f"({loop}) & {loop}; wait"], [gpu] * 2, ["sh", "bash"]))
    assert sorted(map(int, said.split())) == list(range(180))


def test_a_script_reads_its_own_reply_and_error_after_anothers(gpu, spawn):
    script = f"cd {gpu}; echo n b >ctl; echo 1x 2>&- >0/marker; echo ready; read go; cat ctl error ctl"
    other = spawn("sh", "-c", script)
    assert other.stdout.readline() == "ready\n"
    assert sh("echo d 9 2>&- >ctl || cat ctl error", gpu) == "error: no object 9\nno object 9\n"
    first, error, again = other.communicate("\n", PATIENCE)[0].splitlines()
    assert (first, again) == ("0", "0") and "'1x'" in error


def test_the_latest_command_counts_whoever_ran_it(gpu):
    script = """
        echo n b >ctl; /bin/echo n b >ctl; cat ctl
        (echo n b >ctl); echo n b >ctl; cat ctl
        mkfifo ../go; { read go <../go; echo n b >ctl; } &
        echo n b >ctl; echo >../go; wait; cat ctl
        printf 'n b\\nd 0\\n' >ctl; cat ctl
    """
    assert sh(script, gpu).split() == ["1", "3", "4"]


def test_threads_read_their_own_ids(gpu):
    def create(_):
        (gpu / "ctl").write_text("n b")
        return int((gpu / "ctl").read_text())

    with ThreadPoolExecutor(4) as pool:
        assert sorted(pool.map(create, range(200))) == list(range(200))


def test_a_program_may_hand_each_request_to_any_thread(gpu):
    with ThreadPoolExecutor(1) as one, ThreadPoolExecutor(1) as other:
        for writer, opener in [(one, other), (other, one)]:
            ctl = opener.submit(open, gpu / "ctl", "wb", 0).result()
            writer.submit(ctl.write, b"n b").result()
            ctl.close()
        assert one.submit((gpu / "ctl").read_text).result() == "1\n"


def test_a_reply_outlasts_a_crowd_of_others(gpu):
    script = "echo n b >ctl; cat ctl; mkfifo ../go; (read go <../go; for i in $(seq 700); do (echo n s >ctl); done) &"
    assert sh(f"{script} echo n b >ctl; echo >../go; wait; cat ctl", gpu) == "0\n1\n"


def test_a_mount_also_shows_what_came_another_way(gpufs):
    gpufs.serve()
    gpu = gpufs.mount("--connect ./s")
    assert sh(f"echo n b >ctl; cat ctl; {gpufs.binary} ctl --connect ../s ctl n b; cat ctl", gpu) == "0\n1\n1\n"


# Files that stop short


@pytest.mark.parametrize("shell", ["sh", "bash"])
def test_an_image_that_stops_short_fails_its_close(gpu, shell):
    (gpu / "ctl").write_text("n b")
    with fails(errno.EINVAL):
        (gpu / "0/image").write_bytes(IMAGE[:-1])
    for name, data in {"short": IMAGE[:-3], "header": IMAGE[:60], "rows": IMAGE[60:]}.items():
        Path(name).write_bytes(data)
    script = "cp ../short 0/image || cat error; cat ../short >0/image || cat error; wc -c <0/buffer"
    assert sh(script, gpu, shell).splitlines() == ["the image ends after 1 of its 2 rows"] * 2 + ["0"]
    sh("{ cat ../header; cat ../rows; } >0/image", gpu, shell)
    assert (gpu / "0/image").read_bytes() == IMAGE


def test_half_an_image_or_a_packet_fails_on_every_wire(gpufs, nine):
    nine.write("ctl", b"n b\nn q")
    gpu = gpufs.mount("--connect ./s")
    for path, data, cause in [("0/image", IMAGE[:-1], "1 of its 2 rows"), ("1/queue", b"half\n", "not 5 bytes")]:
        with pytest.raises(Refused, match=cause):
            nine.write(path, data)
        assert cause in gpufs.refusal(f"write --connect ./s {path}", data, status=1)
        try:
            (gpu / path).write_bytes(data)
        except OSError:
            assert cause in (gpu / "error").read_text()
        else:
            assert path == "1/queue" and not LINUX_6_16
    assert "within its header" in gpufs.refusal("write --connect ./s 0/image", status=1)
    assert (nine.info("0/info")["size"], nine.info("1/info")["write_index"]) == ("0", "0")


def test_the_rest_of_an_interrupted_stream_of_packets_is_no_packet(nine):
    nine.write("ctl", b"n q 2\nn b 8\n")
    marker = int(nine.ctl("1/ctl", "resident").split()[1], 16)
    nine.write("1/marker", b"1")
    barrier = struct.pack("<H6xQ", 3, marker).ljust(64, b"\0")
    packets, fid = barrier * 16, nine.open("0/queue", 1)
    nine.start(fid, packets[:1000])
    until(lambda: Nine("s").info("0/info")["write_index"] != "0")
    nine.send(FLUSH, struct.pack("<H", nine.tag))
    with pytest.raises(Refused, match="interrupted after"):
        nine.receive()
    nine.receive()
    with pytest.raises(Refused, match="interrupted after"):
        nine.put(fid, packets[1000:] + packets)


def test_write_gives_a_queue_its_packets_as_they_are(gpufs, nine):
    nine.write("ctl", b"n q")
    barrier = struct.pack("<H", 3).ljust(64, b"\0")
    gpufs.ok("write --connect ./s 0/queue", barrier * 3)
    until(lambda: nine.info("0/info")["completed"] == "3")


# The rest


def test_a_short_directory_read_is_no_error(gpufs):
    """Linux asks again for whatever room is left in its buffer, and fails the listing on an error."""
    gpufs.serve()
    with py9p.Client.connect_unix("s") as client:
        client.negotiate()
        client.attach(0)
        client.walk(0, 1, [])
        client.open(1, 0)
        assert client.read(1, 20) == b""
        first = client.read(1, 100)
        assert client.read(1, 20, len(first)) == b""
        assert b"ctl" in first and b"info" in client.read(1, 100, len(first))


def test_compile_and_run_are_the_long_forms(gpufs, spirv):
    gpu = gpufs.mount()
    set_up(gpu, spirv)
    open_gate(gpu)
    (gpu / "ctl").write_text("n b")
    (gpu / "2/buffer").write_bytes(struct.pack("<3I", 2, 2, 1))
    (gpu / "1/ctl").write_text("spec 9 0\ncompile\nrun main 3\nrun main @2\n")
    assert starts(gpu) == 7
    with fails(errno.EINVAL):
        (gpu / "1/ctl").write_text("run")
    assert (gpu / "error").read_text().startswith("usage: r ENTRY")


def test_set_reaches_every_entry_point_in_its_own_layout(gpufs, nine):
    def entry(name, gain_at):
        return f"""
            %{name} = OpFunction %void None %function
            %{name}_start = OpLabel
            %{name}_at = OpAccessChain %push_word %{name}_push %{gain_at}
            %{name}_gain = OpLoad %uint %{name}_at
            %{name}_to = OpAccessChain %data_word %data %zero
            OpStore %{name}_to %{name}_gain
            OpReturn
            OpFunctionEnd"""

    module = f"""
        OpCapability Shader
        OpMemoryModel Logical GLSL450
        OpEntryPoint GLCompute %a "a" %a_push %data
        OpEntryPoint GLCompute %b "b" %b_push %data
        OpExecutionMode %a LocalSize 1 1 1
        OpExecutionMode %b LocalSize 1 1 1
        OpMemberName %A 0 "gain"
        OpMemberName %B 0 "bias"
        OpMemberName %B 1 "gain"
        OpDecorate %A Block
        OpDecorate %B Block
        OpDecorate %Data Block
        OpMemberDecorate %A 0 Offset 0
        OpMemberDecorate %B 0 Offset 0
        OpMemberDecorate %B 1 Offset 4
        OpMemberDecorate %Data 0 Offset 0
        OpDecorate %data DescriptorSet 0
        OpDecorate %data Binding 0
        %void = OpTypeVoid
        %function = OpTypeFunction %void
        %uint = OpTypeInt 32 0
        %zero = OpConstant %uint 0
        %one = OpConstant %uint 1
        %A = OpTypeStruct %uint
        %B = OpTypeStruct %uint %uint
        %Data = OpTypeStruct %uint
        %to_A = OpTypePointer PushConstant %A
        %to_B = OpTypePointer PushConstant %B
        %to_Data = OpTypePointer StorageBuffer %Data
        %push_word = OpTypePointer PushConstant %uint
        %data_word = OpTypePointer StorageBuffer %uint
        %a_push = OpVariable %to_A PushConstant
        %b_push = OpVariable %to_B PushConstant
        %data = OpVariable %to_Data StorageBuffer
        {entry("a", "zero")}
        {entry("b", "one")}"""
    load(nine.write, module.encode(), bytes(4))

    def gains():
        return [(nine.write("1/ctl", b"r " + name), nine.read("0/buffer")[0])[1] for name in (b"a", b"b")]

    nine.write("1/ctl", b"set gain 7\nset bias 9")
    assert gains() == [7, 7]
    nine.write("1/push", struct.pack("<2I", 1, 2))
    assert gains() == [1, 2]
