"""A draw(3) device behind plain 9P2000, as exportfs would serve it. It follows the manual, and is strict."""

import contextlib
import re
import socket
import struct
import threading

import numpy as np

LETTERS = "rgbkamx"
NEW, DATA, WINNAME = "dev/draw/new", "dev/draw/7/data", "dev/winname"
FOLDERS = ["", "dev", "dev/draw", "dev/draw/7"]
# `gpufs mount` wants an info file of the trees that it mounts.
PATHS = [*FOLDERS, NEW, DATA, WINNAME, "info"]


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


class Image:
    def __init__(self, chan, rectangle, replicates=False, fill=0):
        self.chan, self.rectangle, self.replicates = chan, rectangle, replicates
        left, top, right, bottom = rectangle
        self.pixels = np.full((bottom - top, right - left, 3), fill, np.uint8)

    def part(self, left, top, right, bottom):
        x, y, most_x, most_y = self.rectangle
        if not (x <= left < right <= most_x and y <= top < bottom <= most_y):
            raise Refusal("rectangle outside image")
        return self.pixels[top - y : bottom - y, left - x : right - x]


class DrawServer:
    def __init__(self, msize=8216, size=(300, 200)):
        self.msize, self.images, self.windows = msize, {0: Image("x8r8g8b8", (0, 0, *size), fill=77)}, {}
        self.winname, self.current = None, 0
        self.flushed, self.loaded, self.refusals, self.connections = [], 0, [], []
        self.listener = socket.create_server(("127.0.0.1", 0))
        self.address = f"tcp!127.0.0.1!{self.listener.getsockname()[1]}"
        threading.Thread(target=self.accept, daemon=True).start()

    def close(self):
        for end in [self.listener, *self.connections]:
            with contextlib.suppress(OSError):
                end.shutdown(socket.SHUT_RDWR)
            end.close()

    def add_window(self, name, rectangle):
        window = self.windows[name] = Image("x8r8g8b8", rectangle)
        window.pixels, self.winname = self.images[0].part(*rectangle), name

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
                    assert screen == 0 and "a" not in name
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
                    self.loaded += rows.size
                case b"d":
                    target, source, mask, left, top, right, bottom, x, y, _, _ = take("11i")
                    mask = self.image(mask)
                    assert mask.replicates and mask.pixels.min() == 255 and min(mask.clip[2:]) >= right - left
                    pixels = self.image(source).part(x, y, x + right - left, y + bottom - top)
                    self.image(target).part(left, top, right, bottom)[:] = pixels
                case b"n":
                    number, length = take("iB")
                    if (name := take(f"{length}s")[0].decode()) not in self.windows:
                        raise Refusal("no image with that name")
                    self.add(number, self.windows[name])
                    self.current = number
                case b"f":
                    self.image(number := take("i")[0])
                    del self.images[number]
                case b"v":
                    self.flushed.append(self.images[0].pixels.copy())
                case _:
                    raise Refusal("bad draw command")

    def read(self, path, offset, count):
        if path == NEW:
            if count < 144:
                raise Refusal("draw read too short")
            image = self.image(self.current)
            fields = [7, self.current, image.chan, 0, *image.rectangle, *image.rectangle]
            return "".join(f"{field:>11} " for field in fields).encode()
        return (self.winname if path == WINNAME else "").encode()[offset : offset + count]

    def accept(self):
        with contextlib.suppress(OSError):
            while True:
                self.connections.append(self.listener.accept()[0])
                threading.Thread(target=self.converse, args=self.connections[-1:], daemon=True).start()

    def converse(self, connection):
        connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        fids, opened = {}, set()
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
                    opened.add(fid)
                return qid(fids[fid]) + struct.pack("<I", 0)
            case 116:  # Tread
                data = self.read(fids[fid], *struct.unpack_from("<QI", body, 4))
                return struct.pack("<I", len(data)) + data
            case 118:  # Twrite
                assert fids[fid] == DATA and opened
                self.execute(body[16:])
                return body[12:16]
            case 120:  # Tclunk
                del fids[fid]
                opened.discard(fid)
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
