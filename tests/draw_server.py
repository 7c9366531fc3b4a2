"""A draw(3) device behind plain 9P2000, as exportfs would serve it. It is strict, and flushes as devdraw does."""

import contextlib
import re
import socket
import struct
import threading

import numpy as np

LETTERS = "rgbkamx"
NEW, WINNAME = "dev/draw/new", "dev/winname"
DATA = {f"dev/draw/{number}/data": number for number in range(1, 40)}
FOLDERS = ["", "dev", "dev/draw", *(path.removesuffix("/data") for path in DATA)]
# `gpufs mount` wants an info file of the trees that it mounts.
PATHS = [*FOLDERS, NEW, *DATA, WINNAME, "info"]


class Refusal(Exception):
    pass


def colours(chan, rows, width):
    """RGB of rows of bytes, for a channel string."""
    channels = [(letter, int(bits)) for letter, bits in re.findall(r"(\w)(\d)", chan)]
    depth = sum(bits for _, bits in channels)
    if depth < 8:
        bits = np.unpackbits(rows, axis=1)[:, : width * depth].reshape(len(rows), width, depth)
        values = bits @ (1 << np.arange(depth)[::-1])
    else:
        values = rows.reshape(len(rows), width, -1) @ (1 << 8 * np.arange(depth // 8))
    picture = np.zeros((len(rows), width, 3), np.uint8)
    for letter, bits in channels:
        depth -= bits
        level = ((values >> depth) % (1 << bits)) * 255 // ((1 << bits) - 1)
        if letter in "rgbk":
            picture[..., slice(3) if letter == "k" else slice("rgb".index(letter), "rgb".index(letter) + 1)] = level[
                ..., None
            ]
    return picture


def unloaded(chan, pixels):
    """The bytes of opaque RGB pixels, for a channel string whose channels have 8 bits."""
    assert set(chan[1::2]) == {"8"}
    full = np.full(pixels.shape[:2], 255, np.uint8)
    return np.dstack([full if it in "ax" else pixels[..., "rgb".index(it)] for it in chan[-2::-2]]).tobytes()


class Image:
    def __init__(self, chan, rectangle, replicates=False, fill=0):
        self.chan, self.rectangle, self.clip, self.replicates = chan, rectangle, rectangle, replicates
        self.is_window = False
        left, top, right, bottom = rectangle
        self.pixels = np.full((bottom - top, right - left, 3), fill, np.uint8)

    def part(self, left, top, right, bottom):
        x, y, most_x, most_y = self.rectangle
        if not (x <= left < right <= most_x and y <= top < bottom <= most_y):
            raise Refusal("rectangle outside image")
        return self.pixels[top - y : bottom - y, left - x : right - x]


class Client:
    """What one open of `new` gives."""

    def __init__(self, server):
        self.server, self.images, self.current, self.unread = server, {0: server.display}, 0, None

    def image(self, number):
        if number not in self.images:
            raise Refusal("unknown id for draw image")
        return self.images[number]

    def add(self, number, image):
        if number in self.images:
            raise Refusal("image id in use")
        self.images[number] = image

    def execute(self, data):
        """One write, which must hold whole messages."""

        def take(layout):
            nonlocal data
            if len(data) < (size := struct.calcsize("<" + layout)):
                raise Refusal("short draw message")
            values, data = struct.unpack("<" + layout, data[:size]), data[size:]
            return values

        while data:
            match take("c")[0]:
                case b"b":
                    number, screen, _, chan, replicates, *sides, colour = take("iiB4sB8iI")
                    name = "".join(f"{LETTERS[byte >> 4]}{byte & 15}" for byte in chan[::-1] if byte)
                    assert screen == 0
                    self.add(number, Image(name, sides[:4], replicates, colour >> 24))
                    self.images[number].clip = sides[4:]
                case b"y":
                    number, left, top, right, bottom = take("5i")
                    image = self.image(number)
                    depth = sum(map(int, image.chan[1::2]))
                    assert left * depth % 8 == 0
                    row = -(-(right - left) * depth // 8)
                    rows = np.frombuffer(take(f"{row * (bottom - top)}s")[0], np.uint8).reshape(-1, row)
                    image.part(left, top, right, bottom)[:] = colours(image.chan, rows, right - left)
                    self.server.loaded += rows.size
                case b"d":
                    target, source, mask, left, top, right, bottom, x, y, _, _ = take("11i")
                    mask = self.image(mask)
                    assert mask.replicates and mask.pixels.min() == 255 and min(mask.clip[2:]) >= right - left
                    pixels = self.image(source).part(x, y, x + right - left, y + bottom - top)
                    assert "a" not in self.image(source).chan
                    self.image(target).part(left, top, right, bottom)[:] = pixels
                    # The display under its name is neither of these, so what is drawn there is never flushed.
                    if target == 0 or self.image(target).is_window:
                        self.server.dirty.append((left, top, right, bottom))
                case b"O":
                    assert take("B") == (10,)
                case b"r":
                    number, *sides = take("5i")
                    self.unread = unloaded(self.image(number).chan, self.image(number).part(*sides))
                case b"n":
                    number, length = take("iB")
                    if (name := take(f"{length}s")[0].decode()) not in self.server.named:
                        raise Refusal("no image with that name")
                    self.add(number, self.server.named[name])
                    self.current = number
                case b"f":
                    self.image(number := take("i")[0])
                    del self.images[number]
                case b"v":
                    self.server.flush()
                case _:
                    raise Refusal("bad draw command")

    def status(self, number, count):
        """It tells of an image once."""
        if count < 144 or self.current is None:
            raise Refusal("draw read too short" if count < 144 else "unknown id for draw image")
        image = self.image(self.current) if self.current else self.server.display
        fields, self.current = [number, self.current, image.chan, 0, *image.rectangle, *image.clip], None
        return "".join(f"{field:>11} " for field in fields).encode()

    def pixels(self, count):
        if self.unread is None or count < len(self.unread):
            raise Refusal("draw read too short" if self.unread else "no draw data")
        pixels, self.unread = self.unread, None
        return pixels


class DrawServer:
    """`flushed` has what could be seen after each `v`."""

    def __init__(self, msize=8216, size=(300, 200)):
        self.msize, self.named, self.clients, self.displays = msize, {}, {}, 0
        self.flushed, self.loaded, self.refusals, self.connections = [], 0, [], []
        self.resize(size)
        self.listener = socket.create_server(("127.0.0.1", 0))
        self.address = f"tcp!127.0.0.1!{self.listener.getsockname()[1]}"
        threading.Thread(target=self.accept, daemon=True).start()

    def close(self):
        for end in [self.listener, *self.connections]:
            with contextlib.suppress(OSError):
                end.shutdown(socket.SHUT_RDWR)
            end.close()

    def resize(self, size):
        """A new display, with a new name. Clients keep the old one as their image 0."""
        self.displays += 1
        self.winname = f"noborder.screen.{self.displays}"
        self.display = self.named[self.winname] = Image("x8r8g8b8", (0, 0, *size), fill=77)
        self.visible, self.dirty = self.display.pixels.copy(), []

    def add_window(self, name, rectangle):
        window = self.named[name] = Image("x8r8g8b8", rectangle)
        window.pixels, window.is_window, self.winname = self.display.part(*rectangle), True, name

    def flush(self):
        while self.dirty:
            left, top, right, bottom = self.dirty.pop()
            self.visible[top:bottom, left:right] = self.display.pixels[top:bottom, left:right]
        self.flushed.append(self.visible.copy())

    def read(self, path, number, offset, count):
        if path == NEW:
            return self.clients[number].status(number, count)
        if path in DATA:
            return self.clients[DATA[path]].pixels(count)
        return (self.winname if path == WINNAME else "").encode()[offset : offset + count]

    def accept(self):
        with contextlib.suppress(OSError):
            while True:
                self.connections.append(self.listener.accept()[0])
                threading.Thread(target=self.converse, args=self.connections[-1:], daemon=True).start()

    def converse(self, connection):
        connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        fids, opened = {}, {}
        with contextlib.suppress(OSError), connection.makefile("rb") as stream:
            while len(head := stream.read(7)) == 7:
                size, kind, tag = struct.unpack("<IBH", head)
                try:
                    assert size <= self.msize
                    kind, body = kind + 1, self.answer(kind, stream.read(size - 7), fids, opened)
                except (Refusal, AssertionError) as refusal:
                    self.refusals += [repr(refusal)] * (kind != 110)
                    kind, body = 107, string(str(refusal))
                connection.sendall(struct.pack("<IBH", 7 + len(body), kind, tag) + body)

    def answer(self, kind, body, fids, opened):
        if kind == 108:  # Tflush
            return b""
        (fid,) = struct.unpack_from("<I", body)
        match kind:
            case 100:  # Tversion
                return struct.pack("<I", min(fid, self.msize)) + string("9P2000")
            case 104:  # Tattach
                assert b"secret" not in body
                fids[fid] = ""
                return qid("")
            case 110:  # Twalk
                new, count = struct.unpack_from("<IH", body, 4)
                path, rest, qids = fids[fid], body[10:], []
                for _ in range(count):
                    end = 2 + int.from_bytes(rest[:2], "little")
                    path, rest = f"{path}/{rest[2:end].decode()}".lstrip("/"), rest[end:]
                    if path not in PATHS or (path == WINNAME and not self.winname):
                        if not qids:
                            raise Refusal("file does not exist")
                        break
                    qids.append(qid(path))
                else:
                    fids[new] = path
                return struct.pack("<H", len(qids)) + b"".join(qids)
            case 112:  # Topen
                if fids[fid] == NEW:
                    opened[fid] = len(self.clients) + 1
                    self.clients[opened[fid]] = Client(self)
                return qid(fids[fid]) + struct.pack("<I", 0)
            case 116:  # Tread
                data = self.read(fids[fid], opened.get(fid), *struct.unpack_from("<QI", body, 4))
                return struct.pack("<I", len(data)) + data
            case 118:  # Twrite
                if fid in opened:
                    (self.clients[opened[fid]].current,) = struct.unpack("<i", body[16:])
                else:
                    assert DATA.get(fids[fid]) in opened.values()
                    self.clients[DATA[fids[fid]]].execute(body[16:])
                return body[12:16]
            case 120:  # Tclunk
                del fids[fid]
                opened.pop(fid, None)
                return b""
            case 124:  # Tstat
                path = fids[fid]
                mode = 0x80000000 | 0o555 if path in FOLDERS else 0o666
                names = b"".join(map(string, [path.rpartition("/")[2] or "/", "glenda", "glenda", ""]))
                entry = struct.pack("<HI", 0, 0) + qid(path) + struct.pack("<IIIQ", mode, 0, 0, 0) + names
                return struct.pack("<HH", len(entry) + 2, len(entry)) + entry
        raise Refusal("not supported")


def string(text):
    return struct.pack("<H", len(text)) + text.encode()


def qid(path):
    return struct.pack("<BIQ", 0x80 * (path in FOLDERS), 0, 1 + PATHS.index(path))
