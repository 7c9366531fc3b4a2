"""image(6) files and draw(3) messages, against bytes worked out from the manuals and against a device that paints."""

import os
import signal
import subprocess

import numpy as np
import pytest
from draw_server import DrawServer, colours
from draw_server import Image as DrawImage
from harness import PATIENCE, ROOT, sh, until
from PIL import Image

RANDOM = np.random.default_rng(9)
COPY = """#version 450
layout(local_size_x = 8, local_size_y = 8) in;
layout(push_constant) uniform Picture { uint width, height; };
layout(binding = 0) readonly buffer A { PIXEL a[]; };
layout(binding = 1) writeonly buffer B { PIXEL b[]; };
void main() {
    uvec2 at = gl_GlobalInvocationID.xy;
    if (at.x < width && at.y < height) b[at.y * width + at.x] = a[at.y * width + at.x];
}"""


def fields(*words):
    return "".join(f"{word:>11} " for word in words).encode()


def compress(chan, rectangle, rows):
    """Blocks of two rows, with the longest match among the last few pixels at each step."""
    file = b"compressed\n" + fields(chan, *rectangle)
    for top in range(0, len(rows), 2):
        block, codes = b"", b""
        for row in map(bytes, rows[top : top + 2]):
            at, block = len(block), block + row
            while at < len(block):
                ahead = block[at : at + 34]
                matches = [
                    (next((n for n, byte in enumerate(ahead) if block[at - back + n] != byte), len(ahead)), back)
                    for back in (1, 3, 4, len(row))
                    if back <= min(at, 1024)
                ]
                length, back = max(matches, default=(0, 0))
                if length >= 3:
                    codes += bytes([(length - 3) << 2 | (back - 1) >> 8, (back - 1) & 255])
                else:
                    length = len(ahead[:5])
                    codes += bytes([0x80 | length - 1]) + ahead[:5]
                at += length
        file += fields(rectangle[1] + min(top + 2, len(rows)), len(codes)) + codes
    return file


def blotches(height, row_bytes):
    return RANDOM.integers(0, 256, (height, row_bytes // 12), "u1").repeat(12, axis=1)


@pytest.mark.parametrize("way", ["cp in.bit 0/image", "dd if=in.bit of=0/image bs=61", "cat in.bit >0/image"])
def test_images_go_through_a_mount(gpufs, way):
    _, mount = gpufs.mount("mount", "--device=cpu")
    rows, source = blotches(21, 600), gpufs.folder / "in.bit"
    plain = fields("r8g8b8", 0, 0, 200, 21) + rows.tobytes()
    for file in [plain, compress("r8g8b8", (-7, 30, 193, 51), rows)]:
        source.write_bytes(file)
        sh(f"echo n b >ctl; {way.replace('in.bit', str(source))}", mount)
        assert (mount / "0/buffer").read_bytes() == rows.tobytes() and (mount / "0/image").read_bytes() == plain
        sh("echo d 0 >ctl", mount)
    assert len(file) < len(plain)


def test_an_image_of_many_messages_and_a_short_one_over_9p(gpufs):
    gpufs.serve("--device=cpu")
    gpufs("ctl", "ctl", "n b")
    file = fields("k8", 0, 0, 3000, 1000) + RANDOM.bytes(3000 * 1000)
    gpufs("write", "0/image", stdin=file)
    cut = subprocess.run([gpufs.binary, "write", "0/image"], input=file[:6100], env=gpufs.env, capture_output=True)
    assert cut.returncode == 1 and b"ends after 2 of its 1000 rows" in cut.stderr
    assert gpufs("read", "0/image") == file
    gpufs("ctl", "0", "image 2 1 x8b8g8r8")
    assert gpufs("read", "0/image") == b"   x8b8g8r8           0           0           2           1 " + file[60:68]


def test_run_reads_writes_and_expects_images(gpufs, monkeypatch):
    monkeypatch.chdir(gpufs.folder)
    (gpufs.folder / "copy.comp").write_text(COPY)
    rows = blotches(5, 36) + np.tile(np.array([0, 1, 2], "u1"), 12)
    rgb = rows.reshape(5, 12, 3)[..., ::-1]
    (gpufs.folder / "a.bit").write_bytes(compress("r8g8b8", (3, 3, 15, 8), rows))
    gpufs("run", "copy.comp", "-DPIXEL=uint", "-ia=a.bit", "-ob=b.png", "-ob=b.bit", "--expect=b=a.bit")
    rgba = np.asarray(Image.open("b.png"))
    assert (rgba[..., :3] == rgb).all() and (rgba[..., 3] == 255).all()
    assert (gpufs.folder / "b.bit").read_bytes() == fields("a8b8g8r8", 0, 0, 12, 5) + rgba.tobytes()
    gpufs("run", "copy.comp", "-DPIXEL=vec3", "-ia=b.png", "-ob=c.bit")
    assert (gpufs.folder / "c.bit").read_bytes() == fields("b8g8r8", 0, 0, 12, 5) + rgb.tobytes()

    (gpufs.folder / "bits.bit").write_bytes(fields("k1", 0, 0, 3, 2) + bytes([0b1010_0000, 0b0100_0000]))
    gpufs("run", "copy.comp", "-DPIXEL=float", "-ia=bits.bit", "-ob=grey.bit")
    assert (gpufs.folder / "grey.bit").read_bytes() == fields("k8", 0, 0, 3, 2) + bytes([255, 0, 255, 0, 255, 0])

    (gpufs.folder / "other.bit").write_bytes(fields("k8", 0, 0, 3, 2) + bytes([255, 0, 255, 0, 255, 9]))
    command = [gpufs.binary, "run", "copy.comp", "-DPIXEL=float", "-ia=bits.bit", "--expect=b=other.bit"]
    wrong = subprocess.run(command, env=gpufs.env, capture_output=True)
    assert wrong.returncode == 4 and b"x 2, y 1 is [0], expected [9]" in wrong.stderr
    (gpufs.folder / "cut.bit").write_bytes(fields("k8", 0, 0, 1 << 30, 1 << 30))
    assert "ends after 0 of its" in gpufs.refusal("run", "copy.comp", "-DPIXEL=uint", "-ia=cut.bit", "-ob=b.bit")


def new_picture(gpufs, chan, width, height, depth):
    rows = RANDOM.integers(0, 256, (height, -(-width * depth // 8)), "u1")
    gpufs("write", "0/image", stdin=fields(chan, 0, 0, width, height) + rows.tobytes())
    return colours(chan, rows, width)


@pytest.fixture
def tree(gpufs):
    gpufs.serve("--device=cpu")
    gpufs("ctl", "ctl", "n b")
    return gpufs


@pytest.fixture
def device(request):
    server = DrawServer(getattr(request, "param", 8216))
    yield server
    server.close()


def screen(*pictures):
    expected = np.full((200, 300, 3), 77, "u1")
    for x, y, picture in pictures:
        expected[y : y + len(picture), x : x + picture.shape[1]] = picture
    return expected


def test_the_messages_are_the_manuals(tree):
    folder = tree.folder / "draw"
    (folder / "5").mkdir(parents=True)
    (folder / "new").write_bytes(fields(5, 0, "x8r8g8b8", 0, 0, 0, 1024, 768, 0, 0, 1024, 768))
    (folder / "5/data").touch()
    tree("write", "0/buffer", stdin=bytes(range(16)))
    tree("ctl", "0", "image 2 2 x8b8g8r8")
    tree("draw", 0, "--to", folder, "--at=10,256", "--once")
    assert (folder / "5/data").read_bytes() == bytes.fromhex(
        # b: id, screen, refresh, chan, repl, r, clipr, colour. First a white k1 pixel that repeats, then the picture.
        "62 01000000 00000000 00 31000000 01 00000000 00000000 01000000 01000000"
        "   010000c0 010000c0 ffffff3f ffffff3f ffffffff"
        "62 02000000 00000000 00 08182868 00 00000000 00000000 02000000 02000000"
        "   00000000 00000000 02000000 02000000 ffffffff"
        # y: id, r, pixels
        "79 02000000 00000000 00000000 02000000 02000000 00010203 04050607 08090a0b 0c0d0e0f"
        # d: the display, the picture, the mask, r, the picture's point, the mask's. Then v.
        "64 00000000 02000000 01000000 0a000000 00010000 0c000000 02010000 00000000 00000000 00000000 00000000"
        "76"
    )


@pytest.mark.parametrize("way", ["9p", "mount"])
@pytest.mark.parametrize("device", [8216, 600], indirect=True)
def test_a_device_paints_each_marker_pixel_exact(tree, device, way):
    to = tree.mount("mount", "--connect", device.address)[1] / "dev" if way == "mount" else device.address
    picture = new_picture(tree, "a8b8g8r8", 257, 60, 32)
    tree("ctl", "0", "name frame")
    draw = tree.spawn(tree.binary, "draw", "frame", "--to", to, "--at=5,7")
    painted = []
    for count, shape in enumerate([("r8g8b8", 280, 21, 24), ("k1", 99, 9, 1), ("r5g6b5", 9, 9, 16), None], 1):
        until(lambda count=count: len(device.flushed) == count)
        painted.append((5, 7, picture))
        assert (device.flushed[-1] == screen(*painted)).all()
        if shape:
            picture = new_picture(tree, *shape)
            tree("write", "0/marker", stdin=b"%d" % count)
    # Only a write that was cut in two may have been refused, on the way to a size that is not.
    assert set(device.refusals) <= ({"Refusal('short draw message')"} if device.msize < 8000 else set())
    tree("ctl", "ctl", "d 0")
    assert (draw.wait(PATIENCE), draw.stderr.read()) == (0, b"gpufs: buffer frame has gone\n")


@pytest.mark.parametrize("device", [600], indirect=True)
def test_it_follows_a_window_and_sends_only_what_changed(tree, device):
    tree("ctl", "users", "set", os.geteuid(), "token=secret")
    tree.env["GPUFS_TOKEN"] = "secret"
    device.add_window("window.3.0", (20, 30, 70, 190))
    picture = new_picture(tree, "k8", 100, 100, 8)
    draw = tree.spawn(tree.binary, "draw", 0, "--to", device.address, "--iounit=576", "--at=-2,0")
    until(lambda: len(device.flushed) == 1)
    first = (24, 34, picture[:, 2:44])
    assert (device.flushed[-1] == screen(first)).all() and device.loaded == 100 * 100

    device.add_window("window.3.1", (100, 0, 300, 50))
    tree("write", "0/marker", stdin=b"-5")
    until(lambda: len(device.flushed) == 2)
    assert (device.flushed[-1] == screen(first, (104, 4, picture[:42, 2:]))).all() and device.loaded == 100 * 100
    draw.send_signal(signal.SIGINT)
    assert draw.wait(PATIENCE) == 0 and not device.refusals


@pytest.mark.parametrize("has_winname", [True, False])
def test_it_follows_a_display_that_is_resized(tree, device, has_winname):
    def resize(size):
        device.resize(size)
        device.winname = device.winname if has_winname else None

    resize((20, 10))
    picture = new_picture(tree, "k8", 50, 50, 8)
    tree.spawn(tree.binary, "draw", 0, "--to", device.address)
    until(lambda: len(device.flushed) == 1)
    assert (device.flushed[-1] == picture[:10, :20]).all()
    resize((300, 200))
    tree("write", "0/marker", stdin=b"1")
    until(lambda: len(device.flushed) == 2)
    assert (device.flushed[-1] == screen((0, 0, picture))).all() and not device.refusals


@pytest.mark.parametrize(("way", "device"), [("9p", 8216), ("9p", 600), ("mount", 600)], indirect=["device"])
def test_grab_reads_the_display_a_window_and_a_named_image(tree, device, way):
    source = tree.mount("mount", "--connect", device.address)[1] / "dev" if way == "mount" else device.address

    def grabs(pixels, *flags):
        tree("grab", "shot", "--from", source, "--chan=b8g8r8", *flags)
        return tree("read", "named/shot/image") == fields("b8g8r8", 0, 0, *pixels.shape[1::-1]) + pixels.tobytes()

    display, icon = device.display.pixels, DrawImage("r8g8b8", (-5, 7, 4, 12))
    for pixels in [display, icon.pixels]:
        pixels[:] = RANDOM.integers(0, 256, pixels.shape, "u1")
    device.named["icon"] = icon
    assert grabs(display)
    device.add_window("window.3.0", (20, 30, 70, 190))
    assert grabs(display[34:186, 24:66])
    assert grabs(display[36:40, 25:28], "--window=window.3.0", "--at=1,2", "--size=3x4")
    assert grabs(display[190:, 10:], "--display", "--at=10,190")
    assert grabs(icon.pixels, "--image=icon")
    assert tree("read", "named/shot/marker") == b"5\n"
    assert set(device.refusals) <= ({"Refusal('draw read too short')"} if device.msize < 8000 else set())


def test_a_window_goes_through_a_stream_and_back(tree, device):
    device.add_window("window.3.0", (20, 30, 38, 44))
    inside = device.display.pixels[34:40, 24:34]
    inside[:] = picture = RANDOM.integers(0, 256, inside.shape, "u1")
    tree("ctl", "0", "size 240")
    place = ",".join(["240", *tree("ctl", "0", "resident").decode().split()])
    tree("grab", place, "--from", device.address)
    assert tree("read", "0/marker") == b"1\n"
    negative = ["stream", ROOT / "examples/video/negative.comp", "--size=10x6", "--format=rgba"]
    tree("write", "0/buffer", stdin=tree(*negative, stdin=tree("read", "0/buffer")))
    tree("draw", 0, "--to", device.address, "--size=10x6", "--once")
    assert (device.flushed[-1] == screen((24, 34, ~picture))).all()


def test_grab_names_what_is_wrong(tree, device):
    def refusal(*flags):
        return tree.refusal("grab", "--from", device.address, *flags)

    assert 'image "lost": no image with that name' in refusal("shot", "--image=lost")
    assert "9x9 at 295,0 is not within the image, which is 300x200" in refusal("shot", "--at=295,0", "--size=9x9")
    assert "at -1,0 is not within" in refusal("shot", "--at=-1,0")
    assert "at 0,200 is not within" in refusal("shot", "--at=0,200")
    device.display.clip = (10, 0, 300, 100)
    assert "which is 290x100 at 10,0" in refusal("shot")
    device.display.clip = device.display.rectangle
    assert "no buffer has that name" in refusal("glenda/shot", "--size=1x1")
    assert "name" in refusal("sh\N{DEGREE SIGN}t", "--size=1x1")
    assert tree("ctl", "ctl", "n s") == b"1\n", "a grab that failed left a buffer behind"
    assert "it is not a buffer" in refusal(1, "--size=1x1")
    tree("ctl", "0", "size 8")
    assert "buffer 0: a picture of 2 2 a8b8g8r8: " in refusal(0, "--size=2x2")
    assert tree("read", "0/marker") == b"0\n"


def test_video_reaches_the_screen_by_way_of_a_bus_address(tree, device):
    tree("ctl", "0", "size 240")
    surface, marker = tree("ctl", "0", "resident").decode().split()
    place = f"240,{surface},{marker}"
    draw = tree.spawn(tree.binary, "draw", place, "--to", device.address, "--size=10x6")
    frames = RANDOM.integers(0, 256, (3, 6, 10, 3), "u1")
    flags = ["--size=10x6", "--format=rgb24", "--out-format=rgba", f"-obus:{place}"]
    tree("stream", ROOT / "examples/video/negative.comp", "--rgba", *flags, stdin=frames.tobytes())
    until(lambda: device.flushed and (device.flushed[-1] == screen((0, 0, ~frames[-1]))).all())

    device.close()
    tree("write", "0/marker", stdin=b"9")
    assert draw.wait(PATIENCE) == 1 and b"cannot draw on tcp!" in draw.stderr.read()


def test_draw_names_what_is_wrong(tree, device):
    def refusal(*flags):
        return tree.refusal("draw", "--once", *flags)

    to = f"--to={device.address}"
    assert "no such folder or socket" in refusal(0, "--to", tree.folder / "none")
    assert "holds no new" in refusal(0, "--to", tree.folder)
    (tree.folder / "new").write_text("moon")
    assert "no draw device" in refusal(0, "--to", tree.folder)
    assert "it has no shape; add --size" in refusal(0, to)
    assert "it has 0 bytes, and a picture of 2 2 k8 needs 4" in refusal(0, to, "--size=2x2", "--chan=k8")
    assert "no buffer has that name" in refusal("nobody", to)
    new_picture(tree, "k8", 2, 2, 8)
    assert "no image with that name" in refusal(0, to, "--window=lost")
