#!/usr/bin/env bash
# Installs Wine and mingw-w64, if they are missing, and tests Direct3D programs under Wine. scripts/test.sh leaves these
# out, since installing takes long. Arguments go to pytest. Without apt-get, install the equivalents of `packages` first.
set -euo pipefail
cd "$(dirname "$0")/.."
# shellcheck source=scripts/tools.sh
source scripts/tools.sh

packages=(
    g++-mingw-w64-x86-64-win32 gcc libc6-dev libgl1 libgl1-mesa-dri libglx-mesa0 libwine-dev ocl-icd-opencl-dev
    pocl-opencl-icd python3-venv wine wine64 wine64-tools xvfb
)
install_packages "${packages[@]}"
install_python_tools
step cargo build --quiet --locked --workspace
GPUFS_CACHE=none GPUFS_BIN=${CARGO_TARGET_DIR:-target}/debug/gpufs step .venv/bin/python -m pytest tests/under_wine.py "$@"
