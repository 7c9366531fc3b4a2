"""9P clients that we did not write: python-9p speaks 9P2000, and diod's tools 9P2000.L."""

import os
import random
import shutil
import socket
from concurrent.futures import ThreadPoolExecutor

import py9p
import pytest
from harness import NUMBERS, PATIENCE, SQUARES, load, sh, until

READ, WRITE, READ_WRITE, TRUNCATE = 0, 1, 2, 0x10


class Session:
    def __init__(self, address, aname=""):
        network, *place = address.split("!")
        self.socket = socket.socket(socket.AF_UNIX if network == "unix" else socket.AF_INET)
        self.socket.settimeout(PATIENCE)
        self.socket.connect(place[0] if network == "unix" else (place[0], int(place[1])))
        self.client, self.last_fid = py9p.Client(self.socket), 0
        assert self.client.negotiate().version == "9P2000"
        self.client.attach(0, uname="ignored", aname=aname)

    def open(self, path, mode):
        self.last_fid += 1
        self.client.walk(0, self.last_fid, path)
        self.client.open(self.last_fid, mode)
        return self.last_fid

    def read(self, path):
        fid, data = self.open(path, READ), b""
        while piece := self.client.read(fid, offset=len(data)):
            data += piece
        self.client.clunk(fid)
        return data

    def write(self, path, data):
        fid = self.open(path, WRITE | TRUNCATE)
        for offset in range(0, len(data), 8000):
            self.client.write(fid, data[offset : offset + 8000], offset)
        self.client.clunk(fid)


@pytest.fixture(params=["unix", "tcp"])
def address(request, gpufs):
    return gpufs.serve(*(["--listen", "127.0.0.1:0", "--no-auth"] if request.param == "tcp" else []))[1]


def test_python_9p_runs_a_shader(address, spirv):
    session = Session(address)
    load(session.write, spirv["square"], NUMBERS)
    session.write("1/ctl", b"r main")
    assert session.read("0/buffer") == SQUARES


def test_the_transport_decides_the_user(address):
    user = os.geteuid() if address.startswith("unix") else "none"
    assert f"\nuser {user}\n".encode() in Session(address, aname="cpu").read("info")
    with pytest.raises(py9p.RemoteError, match="nosuch"):
        Session(address, aname="nosuch")


def test_sizes_and_large_files(address):
    session, data = Session(address), random.Random(1).randbytes(100_001)
    session.write("ctl", b"n b")
    session.write("0/buffer", data)
    assert session.read("0/../0/buffer") == data
    stat = session.client.stat(session.open("0/buffer", READ))
    assert (stat.name, stat.length) == ("buffer", len(data))


def test_failures_give_their_sentences_and_change_nothing(address, spirv):
    session = Session(address)
    load(session.write, spirv["square"], NUMBERS)
    session.write("ctl", b"b -1 0 0 0\nn s")
    session.write("2/shader", spirv["square"][:102])
    state = [session.read(path) for path in ("info", "desc", "0/buffer", "1/info", "2/info")]
    for path, command, sentence in [
        ("ctl", b"frobnicate", "frobnicate"),
        ("1/ctl", b"r main", r"set 0 binding 0 \(Numbers\) is not bound"),
        ("2/ctl", b"c", "cut|short|truncated"),
    ]:
        with pytest.raises(py9p.RemoteError, match=sentence) as failure:
            session.write(path, command)
        assert str(failure.value).encode() in session.read("error")
    assert [session.read(path) for path in ("info", "desc", "0/buffer", "1/info", "2/info")] == state


@pytest.mark.parametrize("ending", ["flush", "stop", "hang-up"])
def test_an_endless_shader_ends_and_the_next_one_runs(address, spirv, ending):
    runner, other = Session(address), Session(address)
    load(other.write, spirv["spin"], bytes(4))
    py9p.write_message(runner.socket, py9p.Twrite(fid=runner.open("1/ctl", WRITE), data=b"r main", tag=900))
    until(lambda: b"running 1" in other.read("1/info"))
    assert b"running 1" in runner.read("1/info")

    if ending == "flush":
        py9p.write_message(runner.socket, py9p.Tflush(oldtag=900, tag=901))
        replies = [py9p.read_message(runner.socket) for _ in range(2)]
        assert [(type(reply), reply.tag) for reply in replies] == [(py9p.Rerror, 900), (py9p.Rflush, 901)]
    elif ending == "stop":
        other.write("ctl", b"stop 1")
        assert "stopped" in py9p.read_message(runner.socket).ename
    else:
        runner.client.close()
    until(lambda: b"running 0" in other.read("1/info"))
    other.write("0/buffer", b"\1")
    other.write("1/ctl", b"r main")
    assert b"runs 1" in other.read("1/info")


def test_a_hang_up_closes_files(address):
    leaver, other = Session(address), Session(address)
    leaver.client.write(leaver.open("ctl", READ_WRITE), b"autofree\nn b")
    assert b"buffers 1" in other.read("info")
    leaver.client.close()
    until(lambda: b"buffers 0" in other.read("info"))


def test_diod_reads_the_tree(gpufs):
    gpufs.serve()
    data = random.Random(2).randbytes(150_000).hex()
    gpufs("write", "ctl", stdin=b"n b\n" * 3000)
    gpufs("write", "7/buffer", stdin=data.encode())

    def diod(tool, arguments):
        program = shutil.which(tool) or f"/usr/sbin/{tool}"
        return sh(f"{program} -s {gpufs.socket} -a / {arguments}", gpufs.folder)

    names = [name for name in diod("diodls", "").split() if not name.startswith(".")]
    assert names == gpufs("ls").decode().split()
    assert len(names) > 3000
    assert any(line.endswith("buffer") and " 300000 " in line for line in diod("diodls", "-l 7").splitlines())
    assert diod("diodcat", "info").startswith("device cpu\n")
    assert diod("diodcat", "7/buffer") == data


def test_python_9p_writes_over_the_bus_and_wakes_a_waiter(address):
    consumer, producer = Session(address), Session(address)
    consumer.write("ctl", b"n b 5")
    consumer.write("0/ctl", b"name frame\nresident")
    producer.write("ctl", b"lookup frame")
    _, surface, marker = (int(word, 0) for word in producer.read("ctl").split())
    with ThreadPoolExecutor() as threads:
        waiter = threads.submit(consumer.write, "0/ctl", b"wait eq 7")
        until(lambda: b"waiting 1" in producer.read("0/info"))
        bus = producer.open("bus", READ_WRITE | TRUNCATE)
        producer.client.write(bus, b"hello", surface)
        producer.client.write(bus, (7).to_bytes(8, "little"), marker)
        waiter.result()
    assert consumer.read("0/buffer") == producer.client.read(bus, offset=surface) == b"hello"
    with pytest.raises(py9p.RemoteError, match="nothing that this user may reach"):
        producer.client.write(bus, b"x", surface - 1)
