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
(($#)) || set -- images y4m tokens users link assembly ctl ninep packets spirv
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
RUSTFLAGS=$flags cargo build --profile fuzz --package gpufs-fuzz --features libfuzzer --target "$host" --target-dir "$home" \
    "${@/#/--bin=}"

# libFuzzer stops at a finding, so it is started again. Its -fork would spend minutes on running slow seeds over and over.
search() {
    local name=$1 work=$2 end=$((SECONDS + seconds)) left
    while ((left = end - SECONDS, left > 0)); do
        GPUFS_FUZZ_SEEDS=$work/seeds TMPDIR=$work/tmp "$home/$host/fuzz/$name" \
            -max_total_time="$left" -timeout=200 -rss_limit_mb=3000 -max_len=16384 -entropic_scale_per_exec_time=1 \
            -print_final_stats=1 -artifact_prefix="$work/findings/" "$work/corpus" "$work/seeds" 2>&1 | tee "$work/last" &&
            return
        # What fails before the search begins would fail again.
        grep -q INITED "$work/last" || return
    done
}

status=0
for name; do
    work=$home/$name
    rm -rf "$work/seeds" "$work/tmp"
    mkdir -p "$work"/{corpus,findings,tmp}
    echo "== $name, for $seconds s; its log is $work/log"
    search "$name" "$work" >"$work/log" || { tail "$work/log"; status=1; }
    awk '/^stat::number_of_executed_units/ { runs += $2 } $3 == "cov:" { edges = $4 }
        END { print runs + 0, "executions,", edges + 0, "edges" }' "$work/log"
    if find "$work/findings" -type f -not -name 'slow-unit-*' | grep .; then
        status=1
    fi
done
exit $status
