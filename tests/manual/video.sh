# shellcheck shell=bash
fresh
ffmpeg() { command ffmpeg -loglevel error "$@"; }
ffplay() { tee "$(mktemp played.XXX)" | SDL_VIDEODRIVER=dummy command ffplay -loglevel error -autoexit "$@"; }
ffmpeg -f lavfi -i testsrc=size=64x48:duration=0.12 -pix_fmt yuv420p in.mp4
ffmpeg -i in.mp4 -f rawvideo -pix_fmt uyvy422 in.uyvy

block edges.comp
block in.uyvy 3840x2160 64x48
block ring:camera
same "$(wc -c <out.rgba)" $((3 * 64 * 48 * 4))
for played in played.*; do
    same "$(ffmpeg -i "$played" -f rawvideo - | wc -c)" $((3 * 64 * 48 * 3 / 2))
done

# At time 0, each channel is halfway to the next.
text '#version' >filter.comp
same "$(printf '\0\144\310\377' | gpufs stream -q filter.comp --size 1x1 --format rgba | od -An -tu1 | xargs)" '50 150 100 255'
