# shellcheck shell=bash
fresh
# An instrumented build takes minutes, so this cargo makes fuzzers that only note how they were called.
# `cargo test -p gpufs-fuzz` runs the targets themselves.
mkdir bin
cat >bin/cargo <<'END'
#!/bin/bash -e
built=target/fuzz/$(rustc --print host-tuple)/fuzz
mkdir -p "$built"
for argument; do
    [[ $argument == --bin=* ]] || continue
    grep -qF "\"${argument#*=}\"" fuzz/Cargo.toml
    printf '#!/bin/sh\necho "#1: cov: 1"; echo "${0##*/} $*" >>calls\n' >"$built/${argument#*=}"
    chmod +x "$built/${argument#*=}"
done
END
chmod +x bin/cargo
PATH=$PWD/bin:$PATH
block scripts/fuzz.sh
same "$(grep -cE 'max_total_time=(600|5[0-9]{2}) ' calls)" "$(find fuzz/fuzz_targets -type f | wc -l)"
same "$(grep -E 'max_total_time=[0-9]{2} ' calls | cut -d' ' -f1 | xargs)" 'ctl spirv'

block crash-
grep -q '^ctl target/fuzz/ctl/findings/' calls
test -d target/fuzz/ctl/findings
