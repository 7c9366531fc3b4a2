"""9front's drawterm on an X server of its own, with its files served as plain 9P2000 on a unix socket.

drawterm only dials: it logs in to a cpu server, and then exports its devices over that link. This is that server's end.
"""

import contextlib
import ctypes
import itertools
import socket
import struct
import threading

import numpy as np
from draw_server import string
from harness import PATIENCE
from PIL import ImageGrab

USER, PASSWORD = b"glenda", b"8letters"
VERSION, ATTACH, ERROR, FLUSH, WALK, OPEN, READ, WRITE = 100, 104, 107, 108, 110, 112, 116, 118


def des(key, data, encrypts):
    """As encrypt(2): a key of 7 bytes, and blocks that overlap by one."""
    crypto, schedule = ctypes.CDLL("libcrypto.so.3"), ctypes.create_string_buffer(256)
    crypto.DES_set_key_unchecked(bytes(int.from_bytes(key) >> 49 - 7 * n << 1 & 255 for n in range(8)), schedule)
    text, starts = ctypes.create_string_buffer(data, len(data)), [*range(0, len(data) - 8, 7), len(data) - 8]
    for start in starts if encrypts else reversed(starts):
        crypto.DES_ecb_encrypt(ctypes.byref(text, start), ctypes.byref(text, start), schedule, encrypts)
    return text.raw


def listen():
    listener = socket.create_server(("127.0.0.1", 0))
    return listener, f"tcp!127.0.0.1!{listener.getsockname()[1]}"


def serve(listener, converse):
    def accept():
        with contextlib.suppress(OSError):
            for number in itertools.count(1):
                threading.Thread(target=converse, args=(listener.accept()[0], number), daemon=True).start()

    threading.Thread(target=accept, daemon=True).start()


def message(stream):
    size = stream.read(4)
    return bytearray(size + stream.read(int.from_bytes(size, "little") - 4)) if size else None


class Drawterm:
    def __init__(self, spawn, folder, size, screen):
        """`spawn` starts a process, which the caller ends."""
        x = spawn("Xvfb", "-displayfd", 1, "-noreset", "-nolisten", "tcp", "-screen", 0, "{}x{}x24".format(*screen))
        self.display, self.lock = f":{int(x.stdout.readline())}", threading.Lock()
        (cpu, cpu_address), (keys, keys_address) = listen(), listen()
        # Its files can run commands, so they are not served on a port that other users can reach.
        files, self.address = socket.create_server(f"{folder}.sock", family=socket.AF_UNIX), f"unix!{folder}.sock"
        self.listeners = [cpu, keys, files]
        # Where no key server answers, drawterm makes its own tickets from the password.
        serve(keys, lambda connection, _: connection.close())
        # It exports this folder too, and looks there for a factotum. `gpufs mount` wants an info file.
        folder.mkdir()
        (folder / "info").touch()
        variables = [f"DISPLAY={self.display}", f"NAMESPACE={folder}", f"PASS={PASSWORD.decode()}"]
        addresses = ["-h", cpu_address, "-a", keys_address, "-s", keys_address]
        flags = ["-O", "-e", "clear", "-u", USER.decode(), "-r", folder, "-g", "{}x{}+0+0".format(*size)]
        spawn("env", "-i", *variables, "/usr/bin/drawterm", *addresses, *flags)
        cpu.settimeout(PATIENCE)
        self.link = cpu.accept()[0]
        self.link.settimeout(PATIENCE)
        self.link.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self.replies = self.link.makefile("rb")
        self.log_in()
        serve(files, self.relay)

    def close(self):
        for end in [*self.listeners, self.link]:
            with contextlib.suppress(OSError):
                end.shutdown(socket.SHUT_RDWR)
            end.close()
        self.replies.close()

    def log_in(self):
        """The protocol of cpu(1), with authsrv(6)'s p9sk1."""

        def say(words):
            self.link.sendall(words)

        def hear():
            return b"".join(iter(lambda: self.replies.read(1).strip(b"\0"), b""))

        assert hear() == b"p9"
        say(b"\0p9sk1@test\0")
        assert hear() == b"p9sk1 test"
        challenge = self.replies.read(8)
        say(struct.pack("B28s48s8s28s28s", 1, USER, b"test", b"question", b"", b""))
        key = sum(letter << 7 * n for n, letter in enumerate(PASSWORD)).to_bytes(7, "little")
        session_key = des(key, self.replies.read(72), False)[-7:]
        assert des(session_key, self.replies.read(13), False)[1:9] == b"question"
        say(des(session_key, struct.pack("B8s4x", 66, challenge), True))
        hear()  # Its working directory.
        say(b"FS\0/\0")
        assert self.replies.read(2) == b"OK"

    def exchange(self, request):
        with self.lock:
            self.link.sendall(request)
            return message(self.replies)

    def relay(self, connection, number):
        """The clients share one link, so each has fids of its own on it."""
        with contextlib.suppress(OSError), connection, connection.makefile("rb") as stream:
            while request := message(stream):
                for high_byte in {VERSION: [], FLUSH: [], WALK: [10, 14]}.get(request[4], [10]):
                    request[high_byte] = number
                connection.sendall(self.exchange(request) or b"")

    def call(self, kind, layout, *values, tail=b""):
        body = struct.pack("<" + layout, *values) + tail
        reply = self.exchange(struct.pack("<IBH", 7 + len(body), kind, 0) + body)
        assert reply[4] != ERROR, reply[9:]
        return reply[7:]

    def add_window(self, name, rectangle):
        """What rio does: a screen on the display, and on that a grey window with a name. Only one can be added."""

        def open_file(fid, *path):
            self.call(WALK, "IIH", 0, fid, len(path), tail=b"".join(map(string, path)))
            self.call(OPEN, "IB", fid, 2)

        self.call(ATTACH, "Ii", 0, -1, tail=string("") * 2)
        open_file(1, "dev", "draw", "new")
        open_file(2, "dev", "draw", self.call(READ, "IQI", 1, 0, 144)[4:].split()[0].decode(), "data")
        screen = struct.pack("<c3iB", b"A", 1, 0, 0, 0)
        window = struct.pack("<c2iBIB8iI", b"b", 1, 1, 0, 0x68081828, 0, *rectangle, *rectangle, 0x888888FF)
        messages = screen + window + struct.pack("<ciBB", b"N", 1, 1, len(name)) + name.encode() + b"v"
        self.call(WRITE, "IQI", 2, 0, len(messages), tail=messages)

    def resize(self, width, height):
        """As a window manager would."""
        x, number, pointer = ctypes.CDLL("libX11.so.6"), ctypes.c_ulong, ctypes.c_void_p
        x.XOpenDisplay.restype, x.XDefaultRootWindow.restype = pointer, number
        display, children = pointer(x.XOpenDisplay(self.display.encode())), ctypes.POINTER(number)()
        answers = [number(), number(), children, ctypes.c_uint()]
        x.XQueryTree(display, number(x.XDefaultRootWindow(display)), *map(ctypes.byref, answers))
        x.XResizeWindow(display, number(children[0]), width, height)
        x.XCloseDisplay(display)

    def screenshot(self):
        return np.array(ImageGrab.grab(xdisplay=self.display))
