#!/usr/bin/env python3
"""4K UYVY to RGBA through three processes: a camera, `gpufs stream` and a reader that checks each frame.

It exits with 1 unless the chain holds the rate with no frame lost, with the example's shader. Beside that, it runs the
kernel suite's plainer shader, and ffmpeg between pipes.
"""

import argparse
import os
import shlex
import shutil
import subprocess
import tempfile
import time
from pathlib import Path

HERE = Path(__file__).resolve().parent
FRAME_BYTES = 3840 * 2160 * 2
EXAMPLE = [f"{HERE.parent}/examples/video/uyvy_to_rgba.comp"]
# Its workgroups are 16 by 16, and make two pixels in each invocation.
SUITE = [f"{HERE}/kernels/uyvy_to_rgba.comp", "-g120,135"]


def chain(
    gpufs: Path, peer: Path, env: dict[str, str], shader: list[str], frames: int, rate: int
) -> tuple[float, bool]:
    """Frames a second, and whether all came intact."""
    flags = ["-iring:camera", "-oring:rgba", "--out-format=rgba", "--quiet"]
    stages = [
        subprocess.Popen([peer, "capture", "camera", str(frames), str(rate)], env=env),
        subprocess.Popen([gpufs, "stream", *shader, *flags], env=env),
    ]
    try:
        said = subprocess.check_output([peer, "check", "rgba"], env=env, timeout=60 + frames)
    finally:
        for stage in stages:
            stage.kill()
            stage.wait()
    got, damaged, seconds, mean, worst = map(float, said.split())
    label = ("example, " if shader == EXAMPLE else "suite, ") + (f"at {rate}" if rate else "flat out")
    print(
        f"{label:20}{got / seconds:6.1f} frames a second, {frames - got:.0f} lost, "
        f"{damaged:.0f} damaged, latency {mean:.1f} ms, at most {worst:.1f}"
    )
    return got / seconds, (got, damaged) == (frames, 0)


def ffmpeg_rate(frames: int) -> float:
    convert = "ffmpeg -v error -f rawvideo -pix_fmt uyvy422 -s 3840x2160 -i - -pix_fmt rgba -f rawvideo -"
    start = time.perf_counter()
    script = f"dd if=/dev/zero bs={FRAME_BYTES} count={frames} status=none | {convert} | cat >/dev/null"
    subprocess.run(["bash", "-o", "pipefail", "-c", script], check=True)
    return frames / (time.perf_counter() - start)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("gpufs", type=Path, help="the program, with libgpufs.so beside it")
    parser.add_argument("--rate", type=int, default=120)
    parser.add_argument("--seconds", type=int, default=10)
    parser.add_argument("--device", default="cpu")
    args = parser.parse_args()
    gpufs = args.gpufs.resolve()
    os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:2])
    with tempfile.TemporaryDirectory() as folder:
        peer, env = Path(folder, "video_peer"), {**os.environ, "GPUFS": f"{folder}/gpufs.sock"}
        libraries = [f"-L{gpufs.parent}", "-lgpufs", f"-Wl,-rpath,{gpufs.parent}"]
        build = [*shlex.split(os.environ.get("CC", "cc")), "-O3", f"-I{HERE.parent}/include", f"{HERE}/video_peer.c"]
        subprocess.run([*build, "-o", peer, *libraries], check=True)
        serve = [gpufs, "serve", "--notify-stdout", "--log=off", "--device", args.device, "--listen", env["GPUFS"]]
        with subprocess.Popen(serve, stdout=subprocess.PIPE) as server:
            try:
                if not (server.stdout and server.stdout.readline()):
                    raise SystemExit(f"`{gpufs} serve` failed")
                held, is_whole = chain(gpufs, peer, env, EXAMPLE, args.rate * args.seconds, args.rate)
                best, is_sound = chain(gpufs, peer, env, EXAMPLE, args.rate * args.seconds // 2, 0)
                chain(gpufs, peer, env, SUITE, args.rate * args.seconds // 2, 0)
            finally:
                server.terminate()
    if shutil.which("ffmpeg"):
        theirs = ffmpeg_rate(60)
        print(f"{'ffmpeg and pipes':20}{theirs:6.1f} frames a second; the example is {best / theirs:.1f} times that")
    if not (is_whole and is_sound and held >= 0.99 * args.rate):
        raise SystemExit(f"the chain does not hold {args.rate} frames a second")


if __name__ == "__main__":
    main()
