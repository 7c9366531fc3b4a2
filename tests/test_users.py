"""Tokens, the `users` file, and what a server tells whoever runs it."""

import fcntl
import json
import os
import re
import signal
import socket
import struct
import subprocess

import pytest
from harness import NUMBERS, PATIENCE, ROOT, SQUARES, is_mounted, load, sh, until
from nine import ATTACH, NO_FID, Nine, Refused, dial, string
from prometheus_client.parser import text_string_to_metric_families

ANN, BOB = "ann-0123456789abcdef", "Ym9iLWJvYi1ib2I=:+/="
OWNER = str(os.geteuid())
UNIT = (ROOT / "packaging/gpufs.service").read_text()


def serve(gpufs, *flags, tokens=f"ann {ANN}\nbob {BOB}\n"):
    path = gpufs.folder / "tokens"
    path.write_bytes(tokens.encode())
    path.chmod(0o600)
    return gpufs.serve("--device=cpu", "--listen=127.0.0.1:0", f"--listen={gpufs.socket}", "--tokens", path, *flags)


def as_user(gpufs, token, *args):
    gpufs.env["GPUFS_TOKEN"] = token
    try:
        return gpufs(*args).decode()
    finally:
        del gpufs.env["GPUFS_TOKEN"]


def said(server):
    server.terminate()
    log = server.stderr.read().decode()
    assert server.wait(PATIENCE) == 0
    return log


def test_a_token_names_its_user_in_every_way_and_is_never_logged(gpufs):
    server, tcp = serve(gpufs)
    assert "user ann\n" in as_user(gpufs, ANN, "read", "info", "--connect", tcp)
    assert "user bob\n" in as_user(gpufs, f"\ufeff{BOB}\r\n", "read", "info")
    assert f"user {OWNER}\n" in gpufs("read", "info").decode()
    assert Nine(tcp, "cpu", token=ANN + "\n").info()["user"] == "ann"
    assert Nine(tcp, f":{BOB}").info()["user"] == "bob"
    port = tcp.split("!")[-1]
    assert "user ann\n" in sh(f"/usr/sbin/diodcat -s 127.0.0.1:{port} -a 'cpu:{ANN}' info", gpufs.folder)

    assert "needs a token" in gpufs.refusal("ls", "--connect", tcp)
    for wrong in (ANN[:-1], ANN + "0", ANN.upper(), "x" * 300):
        for address in (tcp, gpufs.socket):
            with pytest.raises(Refused, match="not valid"):
                Nine(address, f"cpu:{wrong}")
    with pytest.raises(Refused, match="not valid"):
        Nine(tcp, token="")
    with pytest.raises(Refused, match="one user's"):
        Nine(tcp, token=ANN).attach(9, f"cpu:{BOB}")
    log = said(server)
    assert re.search(r"level=info event=connect user=ann peer=tcp!127\.0\.0\.1!\d+\n", log)
    assert "level=warn event=refused" in log
    assert ANN[4:-1] not in log.lower()
    assert BOB[:12] not in log


def test_our_client_keeps_its_token_out_of_the_attach_name(gpufs):
    serve(gpufs)
    gpufs.env["GPUFS_TOKEN"] = ANN
    trace = gpufs.folder / "trace"
    command = ["strace", "-o", trace, "-s200", "-esendmsg", gpufs.binary, "ls", "--device=cpu"]
    subprocess.run(command, env=gpufs.env, check=True, capture_output=True)
    assert [f'iov_base="{ANN}"' in line for line in trace.read_text().splitlines() if ANN in line] == [True]


def test_a_server_with_no_tokens_refuses_one_and_no_auth_admits_both(gpufs):
    plain, _ = gpufs.serve("--device=cpu")
    with pytest.raises(AssertionError, match="knows no tokens"):
        as_user(gpufs, ANN, "read", "info")
    said(plain)
    _, tcp = serve(gpufs, "--no-auth")
    assert [Nine(tcp, name).info()["user"] for name in ("", f":{ANN}")] == ["none", "ann"]


def test_a_tokens_file_works_however_it_was_saved(gpufs):
    text = f"\ufeff# staff\r\n\r\n\tann\t{ANN}  # laptop\r\nann second-token-of-ann\r\nbob {BOB} memory=1M"
    _, tcp = serve(gpufs, tokens=text)
    assert [Nine(tcp, token=token).info()["user"] for token in (ANN, "second-token-of-ann")] == ["ann", "ann"]
    assert Nine(tcp, token=BOB).info()["max_memory_bytes"] == "1048576"


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (f"\n{ANN}\n".encode(), "tokens:2: a line is USER TOKEN"),
        (b"ann # no token yet\n", "no token starts with #"),
        (f"ann {ANN}\r\nbob {ANN}\r\n".encode(), "tokens:2: line 1 gives this token to another user"),
        (f"ann smith {ANN}\n".encode(), "tokens:1: a limit is NAME=VALUE"),
        (f"a/b {ANN}\n".encode(), "a user's name"),
        (f"ann {ANN}\n".encode("utf-16"), "UTF-16"),
    ],
)
def test_a_bad_tokens_file_is_explained_and_not_quoted(gpufs, text, cause):
    (gpufs.folder / "tokens").write_bytes(text)
    refusal = gpufs.refusal("serve", "--tokens", gpufs.folder / "tokens")
    assert cause in refusal
    assert ANN not in refusal


def test_the_users_file_is_the_owners_alone(gpufs):
    _, tcp = serve(gpufs)
    ann = Nine(tcp, token=ANN)
    assert "users" in Nine(gpufs.socket).names()
    assert "users" not in ann.names()
    with pytest.raises(Refused, match="No such file"):
        ann.ctl("users", "del bob")


def test_users_are_added_changed_and_deleted(gpufs):
    server, tcp = serve(gpufs)
    owner, path = Nine(gpufs.socket), gpufs.folder / "box.sock"
    token = gpufs("ctl", "users", "add", "cat", "objects=5").decode().strip()
    assert len(token) == 32
    assert Nine(tcp, token=token).info()["max_objects"] == "5"
    assert owner.ctl("users", f"add box socket={path} mode=666 memory=1M") == ""
    assert path.stat().st_mode & 0o777 == 0o666
    listing = [OWNER, "ann token", "bob token", f"box socket={path} memory_bytes=1048576", "cat token objects=5"]
    assert owner.read("users").decode().splitlines() == listing

    for command, cause in [
        ("add cat", "already"),
        (f"add dog token={ANN}", "another user has that token"),
        (f"add dog socket={path}", "already listening"),
        ("add dog socket=dog.sock", "must start with /"),
        (f"add dog {token}", "NAME=VALUE"),
        ("set dog files=1", "no user dog"),
        ("del dog", "no user dog"),
        (f"del {OWNER}", "own user"),
        (token, "usage"),
    ]:
        with pytest.raises(Refused, match=cause):
            owner.ctl("users", command)
        assert token not in owner.read("error").decode()
    with pytest.raises(Refused, match="would be lost"):
        owner.write("users", b"add dog")
    assert owner.read("users").decode().splitlines() == listing

    owner.ctl("users", "set cat token=new-token objects=default")
    assert Nine(tcp, token="new-token").info()["max_objects"] == "1048576"
    with pytest.raises(Refused, match="not valid"):
        Nine(tcp, token=token)
    with pytest.raises(Refused, match="not valid"):
        Nine(path, f":{ANN}")
    assert token not in said(server)
    assert not path.exists()


def test_deleting_a_user_disconnects_them_and_frees_everything(gpufs, spirv):
    server, _ = serve(gpufs)
    owner, path = Nine(gpufs.socket), gpufs.folder / "box.sock"
    owner.ctl("ctl", "n b 4K host")
    surface, _ = owner.ctl("0/ctl", "resident box").split()
    descriptors = len(os.listdir(f"/proc/{server.pid}/fd"))
    owner.ctl("users", f"add box socket={path}")
    box = Nine(path)
    load(box.write, spirv["spin"], bytes(4))
    box.ctl("ctl", "n b 4K host\nn q")
    box.ctl("2/ctl", "name gift\nresident " + OWNER)
    window = owner.ctl("ctl", "n x " + owner.ctl("ctl", "lookup box/gift"))
    assert box.read("bus", int(surface, 16), 4) == bytes(4)
    box.start(box.open("1/ctl"), b"r main")
    until(lambda: 'gpufs_running{user="box",device="cpu"} 1' in owner.read("stats").decode())

    owner.ctl("users", "del box")
    with pytest.raises((ConnectionResetError, Refused)):
        [box.receive(), box.receive()]
    assert not path.exists()
    assert "box" not in owner.read("stats").decode()
    assert owner.info(f"{window}/info")["reach"] == "gone"
    owner.ctl("ctl", f"d {window}")
    until(lambda: len(os.listdir(f"/proc/{server.pid}/fd")) == descriptors)

    owner.ctl("users", f"add box socket={path}")
    heir = Nine(path)
    assert heir.info()["buffers"] == "0"
    with pytest.raises(Refused, match="nothing that this user may reach"):
        heir.read("bus", int(surface, 16), 4)


def samples(client):
    families = text_string_to_metric_families(client.read("stats").decode())
    return {(s.name, *sorted(s.labels.values())): s.value for family in families for s in family.samples}


def test_stats_count_each_user_and_show_others_only_to_the_owner(gpufs, spirv):
    _, tcp = serve(gpufs, tokens=f'ann {ANN} objects=2\nb"o\\b {BOB}\n')
    ann = Nine(tcp, token=ANN)
    load(ann.write, spirv["square"], NUMBERS + bytes(1 << 20))
    ann.ctl("1/ctl", "r main\nr main")
    with pytest.raises(Refused, match="max_objects"):
        ann.ctl("ctl", "n s")
    counts = samples(ann)
    assert counts["gpufs_runs_total", "ann", "cpu"] == 2
    assert counts["gpufs_device_seconds_total", "ann", "cpu"] == int(ann.info("1/info")["total_ns"]) / 1e9
    assert 1 << 20 < counts["gpufs_memory_bytes", "ann"] < 2 << 20
    assert counts["gpufs_refusals_total", "ann", "objects"] == 1
    assert all("ann" in key for key in counts)
    everybody = samples(Nine(gpufs.socket))
    assert (everybody["gpufs_connections", "ann"], everybody["gpufs_connections", 'b"o\\b']) == (1, 0)


def test_a_json_log_keeps_users_text_on_its_line(gpufs):
    path = gpufs.folder / "tokens"
    path.write_text(f'é"\\ {ANN} objects=0\n')
    server, _ = gpufs.serve("--device=cpu", "--log=json", "--tokens", path)
    with pytest.raises(Refused):
        Nine(gpufs.socket, f":{ANN}").ctl("ctl", "n s")
    events = [json.loads(line) for line in said(server).splitlines()]
    assert [event["user"] for event in events if event["event"] == "limit"] == ['é"\\']
    assert "stop" in [event["event"] for event in events]


def test_neither_strangers_nor_an_unread_log_hold_the_server_up(gpufs):
    server, tcp = serve(gpufs)
    subprocess.run(["prlimit", f"--pid={server.pid}", "--nofile=1400"], check=True)
    strangers = [dial(tcp) for _ in range(800)]
    assert strangers[0].recv(1) == b""
    # A pipe of one page is soon full.
    fcntl.fcntl(server.stderr, fcntl.F_SETPIPE_SZ, 4096)
    for _ in range(100):
        Nine(gpufs.socket).close()
    assert Nine(tcp, token=ANN).info()["user"] == "ann"
    server.terminate()
    assert server.wait(PATIENCE) == 0


def test_wrong_tokens_end_with_their_connection(gpufs):
    _, tcp = serve(gpufs, "--log=off")
    guesser = Nine(tcp, token=ANN)
    for _ in range(1000):
        guesser.send(ATTACH, struct.pack("<II", 9, NO_FID) + string("") + string(":wrong"))
    guesser.close()
    until(lambda: samples(Nine(gpufs.socket))["gpufs_connections", "ann"] == 0)


def test_a_killed_server_is_replaced_and_tells_systemd(gpufs, spirv):
    first, directory = gpufs.mount("serve", "--device=cpu", "--mount")
    first.kill()
    first.wait()
    assert is_mounted(directory)
    assert gpufs.socket.exists()
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as systemd:
        systemd.bind(gpufs.env.setdefault("NOTIFY_SOCKET", str(gpufs.folder / "notify")))
        systemd.settimeout(PATIENCE)
        second = gpufs.spawn(gpufs.binary, "serve", "--device=cpu", "--mount", directory)
        assert systemd.recv(99) == b"READY=1"
        load(lambda path, data: (directory / path).write_bytes(data), spirv["square"], NUMBERS)
        gpufs("ctl", "1", "r", "main")
        assert (directory / "0/buffer").read_bytes() == SQUARES
        second.send_signal(signal.SIGTERM)
        assert (systemd.recv(99), second.wait(PATIENCE)) == (b"STOPPING=1", 0)
    assert not is_mounted(directory)
    assert not gpufs.socket.exists()


def test_the_unit_starts_a_server(gpufs):
    command = re.findall(r"^ExecStart=/usr/bin/gpufs serve (.*) \$GPUFS_OPTIONS$", UNIT, re.MULTILINE)[0]
    gpufs.serve(*command.replace("/run/gpufs", str(gpufs.folder)).split())
    assert gpufs.socket.stat().st_mode & 0o777 == 0o666
    assert b"stats" in gpufs("ls")
