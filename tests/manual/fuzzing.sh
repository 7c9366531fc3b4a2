# shellcheck shell=bash
fresh
# An instrumented build takes minutes, so this cargo makes fuzzers that only say how they were called.
# `cargo test -p gpufs-fuzz` runs the targets themselves.
mkdir bin
cat >bin/cargo <<'END'
#!/bin/bash -e
built=target/fuzz/$(rustc --print host-tuple)/release
mkdir -p "$built"
for argument; do
    [[ $argument == --bin=* ]] || continue
    grep -qF "\"${argument#*=}\"" fuzz/Cargo.toml
    printf '#!/bin/sh\necho "#1: cov ${0##*/} $*"\n' >"$built/${argument#*=}"
    chmod +x "$built/${argument#*=}"
done
END
chmod +x bin/cargo
PATH=$PWD/bin:$PATH
block scripts/fuzz.sh
same "$(grep -c 'max_total_time=600 ' "${printed:?}")" "$(find fuzz/fuzz_targets -type f | wc -l)"
said 'cov spirv .*max_total_time=60 '

block crash-
said 'cov ctl target/fuzz/ctl/findings/'
test -d target/fuzz/ctl/findings
