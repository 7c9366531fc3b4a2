"""A bare 9P2000 client, for what others will not do: tokens by Tauth, another uid, and requests out of turn."""

import os
import socket
import struct

from harness import PATIENCE

NO_FID = 2**32 - 1
VERSION, AUTH, ATTACH, ERROR, WALK, OPEN, READ, WRITE, CLUNK = 100, 102, 104, 107, 110, 112, 116, 118, 120
IOUNIT = 1 << 20


class Refused(Exception):
    pass


def string(text):
    return struct.pack("<H", len(text.encode())) + text.encode()


def dial(address, uid=None):
    network, *place = str(address).split("!") if "!" in str(address) else ("unix", str(address))
    link = socket.socket(socket.AF_UNIX if network == "unix" else socket.AF_INET)
    link.settimeout(PATIENCE)
    # A change of uid waits for every thread, and so for one that a mount holds up.
    own, become = os.geteuid(), (lambda _: None) if uid is None else os.seteuid
    become(uid)
    try:
        link.connect(place[0] if network == "unix" else (place[0], int(place[1])))
    finally:
        become(own)
    return link


class Nine:
    def __init__(self, address, name="", token=None, uid=None, version="9P2000"):
        self.socket, self.fids, self.tag = dial(address, uid), 1, 0
        self.replies = self.socket.makefile("rb")
        self.call(VERSION, struct.pack("<I", IOUNIT + 24) + string(version))
        if token is not None:
            self.call(AUTH, struct.pack("<I", 1) + string("") + string(name))
            self.put(1, token.encode())
        self.attach(0, name, NO_FID if token is None else 1)

    def close(self):
        self.replies.close()
        self.socket.close()

    def attach(self, fid, name, afid=NO_FID):
        self.call(ATTACH, struct.pack("<II", fid, afid) + string("ignored") + string(name))

    def send(self, kind, body):
        self.tag = (self.tag + 1) % 65000
        self.socket.sendall(struct.pack("<IBH", 7 + len(body), kind, self.tag) + body)

    def receive(self):
        header = self.replies.read(7)
        if len(header) < 7:
            raise ConnectionResetError("the server hung up")
        size, kind, _ = struct.unpack("<IBH", header)
        body = self.replies.read(size - 7)
        if kind == ERROR:
            raise Refused(body[2 : 2 + struct.unpack_from("<H", body)[0]].decode())
        return body

    def call(self, kind, body):
        self.send(kind, body)
        return self.receive()

    def walk(self, path):
        self.fids += 1
        names = [name for name in path.split("/") if name]
        reply = self.call(WALK, struct.pack("<IIH", 0, self.fids, len(names)) + b"".join(map(string, names)))
        if struct.unpack_from("<H", reply)[0] < len(names):
            raise Refused("No such file or directory")
        return self.fids

    def open(self, path, mode=2):
        fid = self.walk(path)
        try:
            self.call(OPEN, struct.pack("<IB", fid, mode))
        except Refused:
            self.clunk(fid)
            raise
        return fid

    def clunk(self, fid):
        self.call(CLUNK, struct.pack("<I", fid))

    def start(self, fid, data, offset=0):
        """A write, whose reply is left for `receive`."""
        self.send(WRITE, struct.pack("<IQI", fid, offset, len(data)) + data)

    def put(self, fid, data, offset=0):
        for at in range(0, len(data), IOUNIT):
            self.start(fid, data[at : at + IOUNIT], offset + at)
            self.receive()

    def get(self, fid, offset=0, count=IOUNIT):
        return self.call(READ, struct.pack("<IQI", fid, offset, count))[4:]

    def read(self, path, offset=0, count=IOUNIT):
        fid = self.open(path, 0)
        try:
            return self.get(fid, offset, count)
        finally:
            self.clunk(fid)

    def write(self, path, data, offset=0):
        fid = self.open(path, 1)
        try:
            self.put(fid, data, offset)
        finally:
            self.clunk(fid)

    def ctl(self, path, command):
        fid = self.open(path)
        try:
            self.put(fid, command.encode())
            return self.get(fid).decode().strip()
        finally:
            self.clunk(fid)

    def names(self, path=""):
        entries, names = self.read(path), []
        while entries:
            size, length = struct.unpack_from("<H", entries)[0], struct.unpack_from("<H", entries, 41)[0]
            names.append(entries[43 : 43 + length].decode())
            entries = entries[2 + size :]
        return names

    def info(self, path="info"):
        return dict(line.split(" ", 1) for line in self.read(path).decode().splitlines())
