"""`gpufs draw` and `gpufs grab` on 9front's drawterm, judged by screenshots of its X server."""

import shutil
import signal

import numpy as np
import pytest
from drawterm import Drawterm
from harness import PATIENCE, compile_glsl, until

pytestmark = pytest.mark.long
RANDOM = np.random.default_rng(9)
# Red, green and blue each change in a way of their own.
FILTER = "layout(local_size_x = 1) in; void main() { v[gl_GlobalInvocationID.x] ^= 0x0f55ffu; }"


@pytest.fixture
def term(gpufs):
    assert shutil.which("drawterm"), "install drawterm-9front"
    gpufs.serve("--device=cpu")
    term = Drawterm(gpufs.spawn, gpufs.folder / "exported", size=(320, 240), screen=(400, 300))
    yield term
    term.close()


def test_drawterm_shows_a_buffer_its_update_and_a_filtered_window(gpufs, term):
    def new_frame(height, width, marker):
        frame = RANDOM.integers(0, 256, (height, width, 4), "u1")
        gpufs("write", "0/buffer", stdin=frame.tobytes())
        gpufs("ctl", "0", f"image {width} {height} a8b8g8r8")
        gpufs("write", "0/marker", stdin=b"%d" % marker)
        return frame[..., :3]

    def shows(expected):
        until(lambda: (term.screenshot() == expected).all())

    def grab(*flags, source=term.address):
        gpufs("grab", "shot", "--from", source, *flags)
        return gpufs("read", "named/shot/buffer")

    # With no window system, on the display. drawterm's console has a blue margin.
    until(lambda: term.screenshot()[239, 319].any())
    expected = term.screenshot()
    gpufs("ctl", "ctl", "n b")
    expected[7:207, 5:305] = new_frame(200, 300, 1)
    draw = gpufs.spawn(gpufs.binary, "draw", 0, "--to", term.address, "--at=5,7")
    shows(expected)
    expected[7:207, 5:305] = new_frame(200, 300, 2)
    shows(expected)

    opaque = np.dstack([expected[:240, :320], np.full((240, 320), 255, "u1")])
    assert grab() == opaque.tobytes()
    mount = gpufs.mount("mount", "--connect", term.address)[1]
    assert grab("--display", source=mount / "dev") == opaque.tobytes()
    assert grab("--at=9,8", "--size=33x5", "--chan=b8g8r8", "--iounit=64") == expected[8:13, 9:42].tobytes()

    # A display that is resized is another image, with another name.
    term.resize(400, 300)
    until(lambda: gpufs("read", "--connect", term.address, "dev/winname") == b"noborder.screen.2")
    until(lambda: term.screenshot()[299, 399].any())
    expected = term.screenshot()
    expected[7:287, 5:385] = new_frame(280, 380, 3)
    shows(expected)
    draw.send_signal(signal.SIGINT)
    assert (draw.wait(PATIENCE), draw.stderr.read()) == (0, b"")

    term.add_window("window.1.0", (50, 40, 158, 128))
    window, inside = "--window=window.1.0", np.s_[44:124, 54:154]
    expected[40:128, 50:158] = 0x88
    expected[inside] = new_frame(80, 100, 4)
    gpufs("draw", 0, "--to", term.address, window, "--once")
    shows(expected)
    assert grab("--image=window.1.0", "--chan=b8g8r8") == expected[40:128, 50:158].tobytes()
    assert grab("--image=window.1.0", "--size=108x4", "--chan=k4", "--iounit=64") == b"\x88" * 54 * 4

    # The shader changes the buffer in place.
    grab(window)
    gpufs("write", "ctl", stdin=b"n s\nn p 1\ns 0 0 1\nb 1 0 0 0\n")
    gpufs("write", "2/shader", stdin=compile_glsl(FILTER, gpufs.folder))
    gpufs("write", "2/ctl", stdin=b"b 0\nc\nr main 8000 1 1\n")
    gpufs("draw", "shot", "--to", term.address, window, "--once")
    expected[inside] ^= np.array([0xFF, 0x55, 0x0F], "u1")
    shows(expected)
