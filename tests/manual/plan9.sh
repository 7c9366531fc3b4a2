# shellcheck shell=bash
fresh
gpufs serve &
await gpufs ls
gpufs ctl ctl n b $((640 * 480 * 4)) >/dev/null
head -c $((640 * 480 * 4)) /dev/urandom >frame.rgba

# A draw device, which ends once it has shown the frame, and then the picture in edges.bit.
PYTHONPATH=$ROOT/tests python - >address <<'END' &
from pathlib import Path
import numpy as np
from draw_server import DrawServer
from harness import until
def shows(file, offset):
    if server.flushed and Path(file).exists():
        pixels = np.fromfile(file, np.uint8)[offset:]
        return pixels.size == 480 * 640 * 4 and (server.flushed[-1] == pixels.reshape(480, 640, 4)[..., :3]).all()
server = DrawServer(size=(640, 480))
print(server.address, flush=True)
until(lambda: shows("frame.rgba", 0))
Path("shown").touch()
until(lambda: Path("drawn").exists())
assert shows("edges.bit", 60) and not shows("frame.rgba", 0)
END
screen=$!
await test -s address
rehearse 'gpufs draw 0' /n/plan9/dev "$(<address)"
await test -e shown
rehearse 'gpufs grab' /n/plan9/dev "$(<address)"
touch drawn
wait $screen
