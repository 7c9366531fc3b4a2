"""Encrypted links, with a relay of the test's own between the command and its server."""

import contextlib
import os
import pty
import random
import socket
import struct
import subprocess
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from harness import PATIENCE, until
from nine import ERROR, Nine, Refused, dial, string
from test_users import ANN, BOB, said, serve

UP, DOWN = 0, 1
# The bytes of each direction's handshake, and of the record that follows it, which holds the version.
HANDSHAKE, VERSION = (71, 55), 60
CHANGED = ("changed on its way to the other end", "changed on its way here")


class Relay:
    """Records every connection. `edit` gets each piece of the first, with its direction and all that came before it."""

    def __init__(self, target, edit=None):
        self.listener, self.seen = socket.create_server(("127.0.0.1", 0)), []
        self.address = f"127.0.0.1:{self.listener.getsockname()[1]}"
        threading.Thread(target=self.accept, args=(target, edit), daemon=True).start()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.listener.shutdown(socket.SHUT_RDWR)
        self.listener.close()

    def accept(self, target, edit):
        with contextlib.suppress(OSError):
            while True:
                ends = self.listener.accept()[0], dial(target)
                self.seen.append((bytearray(), bytearray()))
                threading.Thread(target=self.link, args=(ends, self.seen[-1], edit), daemon=True).start()
                edit = None

    def link(self, ends, seen, edit):
        def copy(way):
            with contextlib.suppress(OSError):
                while piece := ends[way].recv(1 << 20):
                    edited = edit(way, seen[way], piece) if edit else piece
                    seen[way].extend(piece)
                    ends[1 - way].sendall(edited)
                    if len(edited) < len(piece):
                        break
            with contextlib.suppress(OSError):
                ends[1 - way].shutdown(socket.SHUT_WR)
                # Closing with bytes unread would reset the link, and might lose its last record.
                while ends[way].recv(1 << 20):
                    pass

        with ends[0], ends[1], ThreadPoolExecutor(2) as both:
            both.map(copy, (UP, DOWN))


def run(gpufs, address, *words, token=ANN, stdin=b""):
    # With no timeout of its own, a client that waits for what never comes fails the test.
    env = gpufs.env | {"GPUFS": str(address), "GPUFS_TOKEN": token, "GPUFS_TIMEOUT": "0"}
    return subprocess.run([gpufs.binary, *words], input=stdin, env=env, capture_output=True, timeout=PATIENCE)


def refusal(*args, **options):
    done = run(*args, **options)
    assert done.returncode == 1, done
    return done.stderr.decode()


def flip(way, at):
    def edit(its_way, before, piece):
        piece = bytearray(piece)
        if its_way == way and 0 <= at - len(before) < len(piece):
            piece[at - len(before)] ^= 0x10
        return piece

    return edit


def test_a_relay_sees_neither_token_nor_data(gpufs):
    server, tcp = serve(gpufs)
    data = b"a secret of ann's" * 200_000 + random.Random(1).randbytes(999)
    with Relay(tcp) as relay:
        assert run(gpufs, relay.address, "ctl", "ctl", "n", "b").stdout == b"0\n"
        assert run(gpufs, relay.address, "write", "0/buffer", stdin=data).returncode == 0
        assert run(gpufs, relay.address, "read", "0/buffer").stdout == data
        assert b"user bob\n" in run(gpufs, relay.address, "read", "info", f"--device=cpu:{BOB}").stdout
        program = run(gpufs, relay.address, "exec", f"--device=cpu:{BOB}", gpufs.binary, "read", "info")
        assert b"user bob\n" in program.stdout
        # A mount asks why its link has ended, and then dials again.
        gpufs.env["GPUFS_TOKEN"] = ANN
        _, mount = gpufs.mount("mount", "--connect", relay.address)
        worker = Nine(tcp, token=ANN).info()["worker"]
        assert f"worker {worker}\n" in (mount / "info").read_text()
        os.kill(int(worker), 9)

        def has_new_worker():
            with contextlib.suppress(OSError):
                return f"worker {worker}\n" not in (mount / "info").read_text()

        until(has_new_worker)
    assert len(relay.seen) >= 7
    assert all(sum(len(seen[way]) for seen in relay.seen) > len(data) for way in (UP, DOWN))
    recording = b"".join(up + down for up, down in relay.seen)
    for secret in ANN, BOB, "a secret of", "9P2000", "buffer", "user ann", "?ending=":
        assert secret.encode() not in recording
    assert "event=connect user=bob" in said(server)


@pytest.mark.parametrize("way", [UP, DOWN])
def test_a_changed_byte_ends_the_link(gpufs, way):
    server, tcp = serve(gpufs)
    ann, data = Nine(tcp, token=ANN), b"." * 300_000
    ann.write(f"{ann.ctl('ctl', 'n b')}/buffer", data)

    def outcome(at):
        with Relay(tcp, flip(way, at)) as relay:
            done = run(gpufs, relay.address, ("write", "read")[way], "0/buffer", stdin=data.replace(b".", b"!"))
        assert (done.returncode, done.stdout) == (1, b""), at
        return done.stderr.decode()

    start = HANDSHAKE[way]
    with ThreadPoolExecutor(8) as pool:
        for error in pool.map(outcome, [*range(8), *range(14, start, 8)]):
            assert "handshake" in error
        # A length, its tag, a message and its tag; then the attach, and what the worker takes over.
        for error in pool.map(outcome, [start + at for at in (0, 1, 17, 18, VERSION - 1, VERSION + 20, 150)]):
            assert CHANGED[way] in error
    # A client that is still sending may find the link closed before it reads why.
    assert ("connection to the server failed", CHANGED[DOWN])[way] in outcome(200_000)
    assert ann.read("0/buffer") == data
    assert (CHANGED[DOWN] in said(server)) == (way == UP)


@pytest.mark.parametrize("way", [UP, DOWN])
def test_a_record_cannot_be_repeated_moved_or_cut(gpufs, way):
    _, tcp = serve(gpufs)
    start = HANDSHAKE[way]
    for edit, cause in [
        (lambda before, piece: before[start:] + piece, CHANGED[way]),
        (lambda _, piece: piece[18:] + piece[:18], CHANGED[way]),
        (lambda _, piece: piece[:-1], "hung up"),
    ]:

        def at_the_attach(its_way, before, piece, edit=edit):
            return edit(before, piece) if (its_way, len(before)) == (way, start + VERSION) else piece

        with Relay(tcp, at_the_attach) as relay:
            assert cause in refusal(gpufs, relay.address, "ls")


def test_a_recording_passes_for_neither_side(gpufs):
    _, tcp = serve(gpufs)
    with Relay(tcp) as relay:
        assert run(gpufs, relay.address, "ctl", "ctl", "n", "b").returncode == 0
    [(up, down)] = relay.seen
    with dial(tcp) as again:
        again.sendall(up[: HANDSHAKE[UP] + VERSION])
        # A new handshake, and then only the empty record that ends a link.
        answer = again.makefile("rb").read()
    assert (len(answer), answer[:7]) == (HANDSHAKE[DOWN] + 34, down[:7])
    assert answer[7:39] != down[7:39]
    with Relay(tcp, lambda way, _, piece: down if way == DOWN else piece) as relay:
        assert "does not know the token" in refusal(gpufs, relay.address, "ls")
    assert len(relay.seen[0][UP]) == HANDSHAKE[UP]


def message(kind, body):
    return struct.pack("<IBH", 7 + len(body), kind, 0xFFFF) + body


@pytest.mark.parametrize("words", [(), (f"--device=cpu:{ANN}",)])
def test_a_server_that_declines_gets_no_token(gpufs, words):
    for answer, cause in [
        (message(ERROR, string("9P messages of type 212 are not supported")), "did not agree to encrypt"),
        (message(ERROR, string("unset GPUFS_TOKEN") + struct.pack("<I", 13)), "not valid here"),
        (message(101, struct.pack("<I", 8192) + string("9P2000.gpufs1")), "did not agree to encrypt"),
        (message(213, bytes(48)), "does not know the token"),
        (b"HTTP/1.1 400 Bad Request\r\n\r\n", "did not agree to encrypt"),
        (b"", "hung up"),
    ]:
        with socket.create_server(("127.0.0.1", 0)) as listener, ThreadPoolExecutor() as pool:
            error = pool.submit(refusal, gpufs, f"127.0.0.1:{listener.getsockname()[1]}", "ls", *words)
            with listener.accept()[0] as link, link.makefile("rb") as heard:
                first = heard.read(HANDSHAKE[UP])
                link.sendall(answer)
                link.shutdown(socket.SHUT_WR)
                with contextlib.suppress(ConnectionResetError):
                    assert heard.read() == b""
            assert ANN.encode() not in first
            assert cause in error.result()
            assert "unset" not in error.result()
            listener.setblocking(False)
            with pytest.raises(BlockingIOError):
                listener.accept()


def test_wrong_short_changed_and_deleted_tokens(gpufs):
    short = "fifteen-letters"
    server, tcp = serve(gpufs, "--no-auth", tokens=f"ann {ANN}\ncy {short}\n")
    assert "token is not valid" in refusal(gpufs, tcp, "ls", token=BOB)
    with Relay(tcp) as relay:
        assert "gpufs ctl users add" in refusal(gpufs, relay.address, "ls", token=short)
        assert "under 16 bytes" in refusal(gpufs, relay.address, "ls", f"--device=:{short}")
    assert relay.seen == []
    assert b"user cy\n" in run(gpufs, gpufs.socket, "read", "info", token=short).stdout
    assert Nine(tcp, f":{short}").info()["user"] == "cy"

    def change_it_after_the_handshake(way, before, piece):
        if (way, len(before)) == (UP, HANDSHAKE[UP]):
            gpufs("ctl", "users", "set", "ann", f"token={BOB}")
        return piece

    with Relay(tcp, change_it_after_the_handshake) as relay:
        assert "token is not valid" in refusal(gpufs, relay.address, "ls")
    assert "token is not valid" in refusal(gpufs, tcp, "ls")
    gpufs.env["GPUFS_TOKEN"] = BOB
    _, mount = gpufs.mount("mount", "--connect", tcp)
    assert "user ann\n" in (mount / "info").read_text()
    assert run(gpufs, gpufs.socket, "ctl", "users", "del", "ann", token="").returncode == 0
    with pytest.raises(PermissionError):
        (mount / "info").read_text()
    assert "token is not valid" in refusal(gpufs, tcp, "ls", token=BOB)
    assert "event=refused" in said(server)


def test_a_users_own_socket_takes_only_their_encrypted_links(gpufs):
    """As under Firecracker, where a guest's vsock ends in a unix socket."""
    serve(gpufs)
    gpufs("ctl", "users", "set", "ann", f"socket={gpufs.folder}/ann.sock")
    with Relay(gpufs.folder / "ann.sock") as relay:
        done = run(gpufs, relay.address, "bench", "transfer", "--time=1", "--size=1")
        assert (done.returncode, done.stdout.splitlines()[2].split()) == (0, [b"mapped", b"no"])
        assert "token is not valid" in refusal(gpufs, relay.address, "ls", token=BOB)


def test_a_token_makes_even_the_owner_its_user_and_a_refusal_says_so(gpufs):
    serve(gpufs)
    assert "with GPUFS_TOKEN set, you are that token's user" in refusal(
        gpufs, gpufs.socket, "ctl", "users", "add", "cy"
    )


def test_plain_clients_are_refused_on_request_before_they_give_a_token(gpufs):
    _, tcp = serve(gpufs, "--require-encryption")
    assert b"user ann\n" in run(gpufs, tcp, "read", "info").stdout
    assert Nine(gpufs.socket, token=ANN, version="9P2000.gpufs1").info()["user"] == "ann"
    assert "only encrypted links" in refusal(gpufs, tcp, "ls", token="")
    with pytest.raises(Refused, match="only encrypted links"):
        Nine(tcp, f":{ANN}")
    with Relay(tcp) as relay:
        diod = subprocess.run(["/usr/sbin/diodcat", "-s", relay.address, "-a", f":{ANN}", "info"], capture_output=True)
    assert (diod.returncode, diod.stdout) == (1, b"")
    assert b"9P2000.L" in relay.seen[0][UP]
    assert ANN.encode() not in relay.seen[0][UP]


def test_users_add_says_all_that_a_client_needs(gpufs):
    serve(gpufs)
    captured = run(gpufs, gpufs.socket, "ctl", "users", "add", "cy", token="")
    assert len(captured.stdout) == 33
    assert captured.stdout.strip() not in captured.stderr
    assert b"export GPUFS=127.0.0.1:" in captured.stderr

    screen, terminal = pty.openpty()
    with open(screen), open(terminal):
        command = [gpufs.binary, "ctl", "users", "add", "di", f"socket={gpufs.folder}/di's", "mode=600"]
        for user, words in [("di", command), ("ed", [*command[:4], "ed"])]:
            told = subprocess.run(words, env=gpufs.env, stdout=terminal, stderr=subprocess.PIPE, check=True).stderr
            script = told.decode().split("\n", 1)[1] + '"$0" read info'
            assert f"user {user}\n" in subprocess.check_output(["sh", "-c", script, gpufs.binary], text=True)
