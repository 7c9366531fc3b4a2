#!/usr/bin/env bash
# Runs python_speed.py in an environment of its own, with a release build of the package and its peers.
# Usage: bench/python_peers.sh [ARGUMENTS OF python_speed.py]
set -euo pipefail
root=$(dirname "$0")/..
env=${PEERS_PREFIX:-${XDG_CACHE_HOME:-$HOME/.cache}/gpufs-peers}/python

[[ -e $env/bin/python ]] || python3 -m venv "$env"
"$env/bin/pip" install --quiet numba pillow scipy wgpu
"$env/bin/pip" install --quiet --force-reinstall --no-deps "$root"
exec "$env/bin/python" "$root/bench/python_speed.py" "$@"
