# shellcheck shell=bash
fresh
gpufs serve &
await gpufs ls
gpufs ctl ctl n b $((640 * 480 * 4)) >/dev/null
head -c $((640 * 480 * 4)) /dev/urandom >frame.rgba

# A draw device, which ends once it shows the frame.
PYTHONPATH=$ROOT/tests python - >address <<'END' &
import numpy as np
from draw_server import DrawServer
from harness import until
frame = np.fromfile("frame.rgba", np.uint8).reshape(480, 640, 4)[..., :3]
server = DrawServer(size=(640, 480))
print(server.address, flush=True)
until(lambda: server.flushed and (server.flushed[-1] == frame).all())
END
screen=$!
await test -s address
rehearse 'gpufs draw' /n/plan9/dev "$(<address)"
wait $screen
