# shellcheck shell=bash
# What the script of each page may use. test_manual.py has put the page's blocks in $SCRATCH, as LINE.block.
set -Eeuo pipefail
shopt -s inherit_errexit
trap 'echo "${BASH_SOURCE[0]}:$LINENO: failed: $BASH_COMMAND" >&2' ERR
ip link set lo up
export PYTHONDONTWRITEBYTECODE=1

# Goes to a new home, which looks like a checkout that has been built. Nothing is written to the real one.
fresh() {
    HOME=$(mktemp -d)
    export HOME XDG_RUNTIME_DIR=$HOME
    cd
    mkdir crates docs target
    cp -r "$ROOT"/{bench,examples,fuzz,scripts,Cargo.lock} .
    ln -s "$ROOT"/{include,man} .
    mkdir crates/faces
    cp -r "$ROOT/crates/faces/capi" crates/faces
    ln -s "$BUILT" target/release
}

# Goes to a new mount in a new home.
fresh_mount() {
    fresh
    mkdir gpu
    gpufs mount gpu "$@" &
    await test -e gpu/ctl
    cd gpu
}

await() { until "$@" >/dev/null 2>&1; do sleep 0.02; done; }

same() { [[ $1 == "$2" ]] || { echo "got '$1', not '$2'" >&2; false; }; }

words() { od -An -v -tu4 "$@" | xargs; }

# compile STEM: from GLSL on standard input to STEM.comp and STEM.spv.
compile() {
    cat >"$1.comp"
    glslangValidator --quiet -V --target-env vulkan1.2 -o "$1.spv" "$1.comp" >&2
}

# In a fresh mount: buffer 0 holds 2, 3, 4 and 5, and is bound for shader 1, which is this file.
load() {
    printf 'n b\nn s\nn p 1\ns 0 0 1\nb 0 0 0 0\n' >ctl
    printf '\2\0\0\0\3\0\0\0\4\0\0\0\5\0\0\0' >0/buffer
    cp "$1" 1/shader
    printf 'b 0\nc\n' >1/ctl
}

# Builds the Rust program on standard input against the library, and runs it.
rust() {
    rustc --edition 2024 -C strip=debuginfo -L "dependency=$BUILT/deps" --extern "gpufs=$BUILT/libgpufs.rlib" -o program -
    ./program
}

# The debug build stands for the release build.
cargo() {
    case "$*" in
    'build --release --workspace') ;;
    'run --release -- '*) gpufs "${@:4}" ;;
    *) false ;;
    esac
}

# The path, less its ending, of the one block that has these words.
place() {
    local file found=()
    for file in "$SCRATCH"/*.block; do
        [[ $(<"$file") != *"$1"* ]] || found+=("${file%.block}")
    done
    ((${#found[@]} == 1)) || { echo "'$1' is in ${#found[@]} blocks" >&2; false; }
    echo "${found[0]}"
}

# text WORDS [OLD NEW]...: that block, with these changes. The caller must put it to the test.
text() {
    local at code
    at=$(place "$1")
    code=$(<"$at.block")
    shift
    while (($#)); do
        [[ $code == *"$1"* ]] || { echo "$at.block has no '$1'" >&2; false; }
        code=${code//"$1"/"$2"}
        shift 2
    done
    # No namespace holds vsock in.
    [[ $code != *vsock!* ]] || exit 1
    touch "$at.out"
    echo "$code"
}

# block WORDS [OLD NEW]...: runs it in this shell. $printed then names its output.
block() {
    printed=$(place "$1").out
    text "$@" >"${printed%.out}.sh"
    # shellcheck source=/dev/null
    source "${printed%.out}.sh" >"$printed"
}

# The same, for a block that has stand-ins for what its page says that it needs.
rehearse() {
    [[ -e $(place "$1").needs ]]
    block "$@"
}

said() { grep -qE -- "$1" "$printed" || { echo "no '$1' in: $(<"$printed")" >&2; false; }; }
