#!/usr/bin/env bash
# Usage: scripts/fuzz.sh [SECONDS] [TARGET...]
# Runs each fuzz target for that long, by default all of them for ten minutes each. See docs/fuzzing.md.
set -euo pipefail
cd "$(dirname "$0")/.."

seconds=600
if [[ ${1:-} =~ ^[0-9]+$ ]]; then
    seconds=$((10#$1))
    shift
fi
((seconds > 0)) || { echo "fuzz.sh: SECONDS must be at least 1" >&2; exit 2; }
(($#)) || set -- images assembly ctl ninep packets spirv
for name; do
    [[ -f fuzz/fuzz_targets/$name.rs ]] || { echo "fuzz.sh: fuzz/fuzz_targets has no target '$name'" >&2; exit 2; }
done
for tool in c++ glslc; do
    command -v $tool >/dev/null || { echo "fuzz.sh: $tool is missing; scripts/test.sh installs it" >&2; exit 2; }
done

# What cargo-fuzz passes with no sanitizer. Naming the host as the target keeps the flags from build scripts.
flags=-Cpasses=sancov-module
for option in level=4 inline-8bit-counters pc-table trace-compares; do
    flags+=" -Cllvm-args=-sanitizer-coverage-$option"
done
host=$(rustc --print host-tuple)
home=$(realpath -m "${CARGO_TARGET_DIR:-target}/fuzz")
# The fuzzers get the versions that the product has.
[[ fuzz/Cargo.lock -nt Cargo.lock ]] || cp Cargo.lock fuzz/
RUSTFLAGS=$flags cargo build --release --manifest-path fuzz/Cargo.toml --target "$host" --target-dir "$home" "${@/#/--bin=}"

status=0
for name; do
    work=$home/$name
    rm -rf "$work/seeds" "$work/tmp"
    mkdir -p "$work"/{corpus,findings,tmp}
    echo "== $name, for $seconds s; its log is $work/log"
    # With -fork it goes on after a finding. Its status is that of its last child, so the findings decide instead.
    GPUFS_FUZZ_SEEDS=$work/seeds TMPDIR=$work/tmp "$home/$host/release/$name" \
        -fork=1 -ignore_crashes=1 -max_total_time="$seconds" -timeout=200 -rss_limit_mb=3000 -max_len=16384 \
        -entropic_scale_per_exec_time=1 -artifact_prefix="$work/findings/" "$work/corpus" "$work/seeds" \
        >"$work/log" 2>&1 || true
    grep '^#[0-9]*: cov' "$work/log" | tail -1 || { tail "$work/log"; status=1; }
    if find "$work/findings" -type f -not -name 'slow-unit-*' | grep .; then
        status=1
    fi
done
exit $status
